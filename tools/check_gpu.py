"""python -m tools.check_gpu [--further] [--rehearse] [--budget SECONDS] [STEP ...]

Checks the CUDA path, most important first; --further runs the benchmarks and the remaining tests. Each step is a
process with a time limit, so one that fails or hangs loses no other.
The exit status is 0 only if every step ran and passed.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.metadata
import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

import psutil

REPO = Path(__file__).resolve().parents[1]
PASSED = "passed"
_BUDGET_SECONDS = 580
_GRACE_SECONDS = 5  # for a step that is interrupted, in which pytest prints the failures so far
_SHORTEST_STEP_SECONDS = 10
_SECOND_RANK = "Humanoid or self_collisions or TestQuadruped"  # tests that have kernels of their own to compile
_PACKAGES = ("torch", "warp-lang", "mujoco", "mujoco-warp", "rl-games")
_TEST_PACKAGES = {"pytest": "pytest", "pytest_timeout": "pytest-timeout", "hypothesis": "hypothesis"}


class Step(NamedTuple):
    name: str
    seconds: float
    arguments: Sequence[str]  # to Python


def _tests(files: str, chosen: str) -> list[str]:
    options = ["-m", "gpu", "-v", "-rs", "--tb=short", "--no-header", "-p", "no:cacheprovider"]
    return ["-m", "pytest", *options, *(f"tests/gpu/{file}" for file in files.split()), "-k", chosen]


def steps(rehearse: bool) -> list[Step]:
    """The checks that results are right. Their limits, with the time to stop each, fit the budget."""
    usual = f"not ({_SECOND_RANK} or ant_learns)"
    return [
        Step("machine", 25, ["-c", f"from tools.check_gpu import describe_machine; describe_machine({rehearse})"]),
        Step("physics", 150, _tests("test_warp_physics.py", usual)),  # with the first compilation
        Step("robots", 200, _tests("test_rebuilt_task.py", usual)),  # with that of the terrain's kernels
        Step(
            "scoring", 60, _tests("test_training_on_warp.py test_policy_graphs.py test_batch.py test_exports.py", usual)
        ),
        Step("training", 30, _tests("test_training_graphs.py", usual)),
        Step("learning", 85, _tests("test_training_on_warp.py", "ant_learns")),
    ]


def further_steps(rehearse: bool) -> list[Step]:
    """The benchmarks and the remaining tests, which take a budget of their own."""
    bench = ["-m", "tools.bench", *(["--rehearse"] if rehearse else ["--device", "cuda:0"])]
    return [
        Step("batch", 60, [*bench, "batch", "exports-batch"]),
        Step("first-score", 100, [*bench, "first-score"]),
        Step("overhead", 130, [*bench, "overhead", "--load", "worker", "--rounds", "40"]),
        Step("gpu-memory", 50, [*bench, "gpu-memory"]),
        Step("other-tests", 185, _tests(".", _SECOND_RANK)),
    ]


def describe_machine(rehearse: bool) -> None:
    """Exits with the remedy if torch or Warp cannot use the first GPU."""
    print(f"Python {platform.python_version()} on {platform.platform()}, {psutil.cpu_count()} CPU threads")
    for package in _PACKAGES:
        try:
            print(package, importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            sys.exit(f"{package} is not installed. Run: {sys.executable} -m pip install -e '{REPO}'")
    if shutil.which("nvidia-smi"):
        subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version,memory.total,memory.used", "--format=csv"])

    import torch
    import warp as wp

    from isaac_eval.physics.warp_driver import cuda_problem

    problem, versions = cuda_problem(0), (wp.get_cuda_toolkit_version(), wp.get_cuda_driver_version())
    toolkit, driver = (".".join(map(str, version)) if version else None for version in versions)
    print(f"CUDA: torch's {torch.version.cuda}, Warp's {toolkit}, the driver's {driver}")
    if rehearse:
        return
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. Install a torch for this driver's CUDA, or add --rehearse.")
    major, minor = torch.cuda.get_device_capability(0)
    print(f"cuda:0 is {torch.cuda.get_device_name(0)}, sm_{major}{minor}")
    if problem:
        sys.exit(problem)


def run_steps(planned: Sequence[Step], budget: float, environment: Mapping[str, str]) -> dict[str, str]:
    """Each step's verdict, which is also printed as it comes."""
    deadline, verdicts = time.monotonic() + budget, {}
    for step in planned:
        started = time.monotonic()
        left = deadline - started - _GRACE_SECONDS
        print(f"\n## {step.name}", flush=True)
        if left < min(step.seconds, _SHORTEST_STEP_SECONDS):
            verdicts[step.name] = "not run: no time was left"
        else:
            verdicts[step.name] = _run(step.arguments, min(step.seconds, left), environment)
        print(f"{step.name}: {verdicts[step.name]} ({time.monotonic() - started:.0f} s)", flush=True)
    return verdicts


def run_sharing(planned: Sequence[Step], budget: float, environment: Mapping[str, str]) -> dict[str, str]:
    """As `run_steps`, but a step may take all the time that the limits of those after it leave."""
    deadline, verdicts = time.monotonic() + budget, {}
    for index, step in enumerate(planned):
        left = deadline - time.monotonic()
        reserved = sum(later.seconds + _GRACE_SECONDS for later in planned[index + 1 :])
        longest = max(step.seconds, left - reserved - _GRACE_SECONDS)
        verdicts.update(run_steps([step._replace(seconds=longest)], left, environment))
    return verdicts


def _run(arguments: Sequence[str], seconds: float, environment: Mapping[str, str]) -> str:
    process = psutil.Popen([sys.executable, *arguments], cwd=REPO, env=environment, stdin=subprocess.DEVNULL)
    try:
        status = process.wait(seconds)
    except psutil.TimeoutExpired:
        _stop(process)
        return "stopped at its time limit"
    except KeyboardInterrupt:
        _stop(process)
        raise
    return f"FAILED with status {int(status)}" if status else PASSED


def _stop(process: psutil.Process) -> None:
    """With all that it started: a trainer left behind would spoil the next step's figures."""
    family = [process]
    with contextlib.suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
        process.send_signal(signal.SIGINT)
    survivors = psutil.wait_procs(family, _GRACE_SECONDS)[1]
    for survivor in sorted(survivors, key=family.index):  # parents first, or one may carry on as its child ends
        with contextlib.suppress(psutil.NoSuchProcess):
            survivor.kill()


def main() -> int:
    names = [step.name for step in (*steps(False), *further_steps(False))]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(names)}")
    parser.add_argument("--further", action="store_true", help="run the benchmarks and the remaining tests")
    parser.add_argument("--rehearse", action="store_true", help="run the same code on Warp's CPU device")
    parser.add_argument("--budget", type=float, default=_BUDGET_SECONDS, help="seconds for all steps together")
    options = parser.parse_args()
    for name in set(options.steps) - set(names):
        parser.error(f"{name} is no step. Choose from {', '.join(names)}.")
    missing = [package for module, package in _TEST_PACKAGES.items() if not importlib.util.find_spec(module)]
    if missing:
        print(f"The tests will fail until you run: {sys.executable} -m pip install {' '.join(missing)}")
    if options.rehearse:
        print("Rehearsal on Warp's CPU device: it says nothing about a GPU.")

    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(REPO), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
        "ISAAC_EVAL_REHEARSE": str(int(options.rehearse)),
    }
    started = time.monotonic()
    (machine, *checks), further = steps(options.rehearse), further_steps(options.rehearse)
    verdicts = run_steps([machine], options.budget, environment)
    if verdicts[machine.name].startswith("FAILED"):  # the tests would only skip, and seem to pass
        return 1
    chosen = further if options.further else checks
    if options.steps:
        chosen = [step for step in (*checks, *further) if step.name in options.steps]
    verdicts.update(run_sharing(chosen, options.budget - (time.monotonic() - started), environment))
    print("\n| Step | Result |\n|---|---|")
    for name, verdict in verdicts.items():
        print(f"| {name} | {verdict} |")
    again = [name for name, verdict in verdicts.items() if verdict != PASSED]
    if again:
        flags = ["--rehearse"] if options.rehearse else []
        print("\nTo repeat only those that did not pass: python -m tools.check_gpu", *flags, *again)
    elif not (options.further or options.steps):
        print("\nThe benchmarks and the remaining tests: python -m tools.check_gpu --further")
    return 1 if again else 0


if __name__ == "__main__":
    sys.exit(main())
