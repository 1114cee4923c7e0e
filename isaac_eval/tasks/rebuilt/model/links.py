"""The bodies that a run's own simulator had, in its order, each with its place in the model here."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from isaac_eval.tasks.rebuilt.contract import SavedEnv
from isaac_eval.tasks.robots.patterns import is_match
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.tasks.robots.source import Frame
from isaac_eval.trees import lookup


def training_links(saved: SavedEnv, robot: Robot, of_sensor: bool = False) -> dict[str, Frame]:
    """The articulation's bodies. `of_sensor` lists them as Isaac Lab's contact sensor does, which goes depth first.

    A link that the model has fused into a body counts if training did not merge it, or if the run names it.
    """
    config, fused = saved.config, robot.source.fused_links
    links = {name: Frame(name, np.eye(4)) for name in robot.scene.bodies}
    is_merged = lookup(config, "scene.robot.spawn.merge_fixed_joints") is not False
    unmatched = [pattern for pattern in _named_bodies(config) if not any(is_match(pattern, name) for name in links)]
    links.update(
        {
            name: frame
            for name, frame in fused.items()
            if not is_merged or any(is_match(each, name) for each in unmatched)
        }
    )
    if saved.tool == "mjlab":
        return links
    stated = None if of_sensor else lookup(config, "scene.robot.body_ordering")
    if isinstance(stated, list) and set(stated) == links.keys():
        return {name: links[name] for name in stated}
    chains = {name: robot.chain_to(name, is_merged) for name in links}
    if not of_sensor and "physx" in str(stated or physics_of(saved)).lower():
        order = sorted(links, key=lambda name: (len(chains[name]), chains[name]))
    else:
        order = sorted(links, key=lambda name: [joint for _, joint in chains[name]])
    return {name: links[name] for name in order}


def physics_of(saved: SavedEnv) -> str:
    """What Isaac Lab calls the run's physics, in lower case."""
    return str(lookup(saved.config, "sim.physics.class_type") or "physx").lower()


def _named_bodies(value: object) -> Iterator[str]:
    """Each pattern of bodies anywhere in a config."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if key == "body_names" and each:
            yield from map(str, each if isinstance(each, list) else [each])
        else:
            yield from _named_bodies(each)
