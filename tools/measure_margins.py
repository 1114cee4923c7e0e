"""Whether margins hold up: each is scored afresh as a scenario, at 0.7 and at 1.5 times its harshness.

python -m tools.measure_margins MARGINS.JSON CHECKPOINT ROBOT [EPISODES]
"""

import json
import sys
from pathlib import Path

import isaac_eval
from isaac_eval.results.axes import AXES
from isaac_eval.trees import nest


def main(path, checkpoint, robot, episodes=64):
    scenarios = {}
    for name, margin in json.loads(Path(path).read_text())["margins"].items():
        for key, share in (("milder", 0.7), ("harsher", 1.5)):
            level = margin["value"] / share if AXES[name].is_multiple else margin["value"] * share
            scenarios[f"{name}_{key}"] = nest({margin["setting"]: round(level, 4)})
    played = isaac_eval.evaluate(checkpoint, robot=robot, scenarios=scenarios, episodes=int(episodes), seed=12345)
    for name, each in played["scenarios"].items():
        print(f"{name:18} {scenarios[name]} loses {each['metrics']['fall_rate']:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
