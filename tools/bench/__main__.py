"""python -m tools.bench [--device cuda:0 | --rehearse] [--run RUN] [PART ...]"""

from __future__ import annotations

import argparse
import os
import tempfile
import warnings
from pathlib import Path

from tests.support import make_run, save_untrained
from tools.bench import (
    exports,
    first_answer,
    gpu_robots,
    keeping_up,
    margins,
    overhead,
    processes,
    robot,
    silence,
    source,
    speed,
    tracking,
    trainers,
    workstation,
)
from tools.bench.setup import BenchSetup

PARTS = {
    "physics": speed.against_physics,
    "backlog": speed.backlog_against_physics,
    "exports": exports.backlog,
    "robot": robot.scoring,
    "tracking": tracking.scoring,
    "mjlab": tracking.against_mjlab,
    "workstation": workstation.model,
    "source": source.scoring,
    "margins": margins.against_release,
    "cpu-graph": speed.cpu_graph,
    "batch": speed.batched_against_single,
    "exports-batch": exports.batched_against_single,
    "player": speed.against_player,
    "policy": speed.policy_step,
    "trainers": trainers.policy_steps,
    "latency": processes.latency,
    "memory": processes.memory,
    "growth": processes.growth,
    "gpu-flat": gpu_robots.on_ground,
    "gpu-terrain": gpu_robots.on_terrain,
    "gpu-tracking": gpu_robots.on_a_clip,
    "gpu-source": gpu_robots.from_source,
    "gpu-memory": processes.gpu_memory,
    "silence": silence.silences,
    "start": silence.first_score,
    "first-answer": first_answer.peaking_midway,
    "busy": keeping_up.busy_machine,
    "first-score": keeping_up.first_score,
    "whole-runs": keeping_up.whole_runs,
}
_ON_THE_CPU = (
    "physics",
    "backlog",
    "exports",
    "robot",
    "tracking",
    "source",
    "margins",
    "cpu-graph",
    "player",
    "policy",
    "trainers",
    "latency",
    "memory",
    "growth",
    "silence",
    "start",
    "first-answer",
    "busy",
    "whole-runs",
)
_GPU_ROBOTS = ("gpu-flat", "gpu-terrain", "gpu-tracking", "gpu-source")
_ON_A_GPU = ("batch", "exports-batch", *_GPU_ROBOTS, "first-score", "player", "gpu-memory")
_NEED_NO_TRAINED_RUN = {
    "trainers",
    "robot",
    "tracking",
    "source",
    "margins",
    "batch",
    "exports",
    "exports-batch",
    "first-score",
    "gpu-memory",
    "silence",
    "start",
    "whole-runs",
    *_GPU_ROBOTS,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"of overhead, {', '.join(PARTS)}; by default all that suit the device"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rehearse", action="store_true", help="run the GPU rows' code on Warp's CPU device")
    parser.add_argument("--run", type=Path, help="an Ant run of your own to use, in place of `overhead`'s")
    parser.add_argument("--rounds", type=int, default=200, help="times that each load is switched on")
    parser.add_argument("--load", action="append", choices=overhead.SETTINGS, help="of `overhead`; by default all")
    options = parser.parse_args()
    for part in set(options.parts) - {"overhead", *PARTS}:
        parser.error(f"{part} is no part. Choose from overhead, {', '.join(PARTS)}.")
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # for rl_games' reload, of files that this made
    warnings.filterwarnings("ignore", "Environment variable TORCH_FORCE")
    print("Rehearsal: these figures mean nothing." if options.rehearse else f"On {options.device}:")
    print("| Figure | Measured | Target | |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = BenchSetup(
            Path(folder) / "ant", options.device, options.rehearse, 1 if options.rehearse else options.rounds
        )
        if options.run:
            bench.run.symlink_to(options.run.resolve())
        elif options.parts and set(options.parts) <= _NEED_NO_TRAINED_RUN:
            save_untrained(make_run(bench.run, "Ant"), 1)
        if "overhead" in options.parts or not bench.run.exists():
            overhead.measure(bench, options.load)
        for part in options.parts or (_ON_A_GPU if bench.for_gpu else _ON_THE_CPU):
            if part != "overhead":
                PARTS[part](bench)


if __name__ == "__main__":
    main()
