"""Run with one version of the package on the path: prints its public interface and some of its scores, as JSON.

It uses only what the last release has, and makes its runs in the given folder unless they are there.
"""

import dataclasses
import inspect
import json
import sys
from pathlib import Path

import yaml

import isaac_eval
from isaac_eval import settings
from tests.support import make_run, save_untrained

_CASES = {
    "Cartpole": {"stress": True},
    "Ant": {"scenarios": {"hard": {"friction": 0.5, "push": 1.0, "push_seconds": 0.2, "sampled": True}}},
    "Humanoid": {"episodes": 6},
}


def parameters(function):
    return [[each.name, each.kind.name, repr(each.default)] for each in inspect.signature(function).parameters.values()]


def methods(owner):
    found = inspect.getmembers(type(owner) if not inspect.isclass(owner) else owner, inspect.isfunction)
    return {name: parameters(method) for name, method in found if not name.startswith("_")}


def defaults(group, prefix):
    return {f"{prefix}.{key}": value for key, value in dataclasses.asdict(group()).items()}


def main(folder):
    scores = {}
    for task, changes in _CASES.items():
        if not (folder / task).exists():
            save_untrained(make_run(folder / task, task, "task.env.episodeLength=40"), 1)
        (checkpoint,) = (folder / task / "nn").iterdir()
        scores[task] = isaac_eval.evaluate(checkpoint, **{"num_envs": 4, "episodes": 4, "device": "cpu", **changes})
    public = {name: getattr(isaac_eval, name) for name in isaac_eval.__all__}
    calls = {name: parameters(each) if inspect.isfunction(each) else [] for name, each in public.items()}
    for title, owner in (("Task", isaac_eval.Task), ("policy", isaac_eval.load_policy(checkpoint))):
        calls.update({f"{title}.{name}": each for name, each in methods(owner).items()})
    flags = yaml.safe_load((Path(isaac_eval.__file__).parents[1] / "cfg" / "config.yaml").read_text())
    groups = {"eval": settings.EvalSettings, "viewer": settings.ViewerSettings, "video": settings.VideoSettings}
    for prefix, group in {**groups, "scenario": settings.Scenario}.items():
        flags.update(defaults(group, prefix))
    print(json.dumps({"source": isaac_eval.__file__, "calls": calls, "flags": sorted(flags), "scores": scores}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
