"""Sets, scales and adds to the masses of a robot's links."""

from __future__ import annotations

import mujoco
import numpy as np

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.contract import MASS_KEYS, Contract
from isaac_eval.tasks.robots.patterns import is_match
from isaac_eval.tasks.robots.robot import Robot

_MOST_MASS = 1e6  # kg


def set_masses(spec: mujoco.MjSpec, contract: Contract, robot: Robot) -> None:
    """Applies the contract's masses. A body's inertia scales along, and a fused link moves its centre of mass."""
    fixed, factors, added = (_by_link(contract, key, robot) for key in MASS_KEYS)
    for link in {**fixed, **factors, **added}:
        frame = robot.source.fused_links.get(link)
        body = spec.body(frame.body if frame else link)
        old = robot.source.link_masses.get(link, 0.0) if frame else float(robot.model.body(link).mass[0])
        new = fixed.get(link, old) * factors.get(link, 1.0) + added.get(link, 0.0)
        total = body.mass + new - old
        if not (0 <= new <= _MOST_MASS and total > 0):
            raise UsageError(f"The task gives {link} a mass of {new:g} kg. Correct {', '.join(MASS_KEYS)}.")
        if frame and new > old:  # its own centre is not kept, so what it gains lies at its origin
            body.ipos = np.average([body.ipos, frame.offset[:3, 3]], axis=0, weights=[body.mass, new - old])
        body.inertia, body.mass = body.inertia * total / (body.mass or total), total


def _by_link(contract: Contract, key: str, robot: Robot) -> dict[str, float]:
    """This key's value for each link. A pattern names whole bodies, or else fused links. The last match counts."""
    values: dict[str, float] = {}
    bodies, fused = robot.scene.bodies, robot.source.fused_links
    for pattern, value in getattr(contract, key).items():
        links = [name for name in bodies if is_match(pattern, name)] or [n for n in fused if is_match(pattern, n)]
        if not links:
            raise UsageError(
                f"{key} names {pattern}, and {robot.path.name} has no such link. {suggest(pattern, [*bodies, *fused])}"
            )
        values.update(dict.fromkeys(links, value))
    return values
