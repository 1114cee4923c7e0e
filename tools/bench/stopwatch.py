"""Named in imports=, this prints when new weights first act, and at the end the process's peak memory."""

import atexit
import time
from pathlib import Path

from isaac_eval.policy.policy import Policy

_act, _acted = Policy.act, set()


def _timed_act(policy, *arguments, **options):
    actions = _act(policy, *arguments, **options)
    if policy.digest not in _acted:
        _acted.add(policy.digest)
        print("acted at", time.time(), flush=True)
    return actions


@atexit.register
def _print_peak():
    (peak,) = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")]
    print("peak MB", int(peak.split()[1]) / 1024, flush=True)


Policy.act = _timed_act
