"""The sensors of a task's model. Each costs time in every physics step, so it has only those that a term may read."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import mujoco

from isaac_eval.physics.recordings import record
from isaac_eval.tasks.rebuilt.contract import Contract, Termination
from isaac_eval.tasks.rebuilt.model.motors import Motors
from isaac_eval.tasks.rebuilt.model.run_sensors import NO_RUN_SENSORS, RunSensors, add_run_sensors
from isaac_eval.tasks.rebuilt.registry import has_users_terms, sourced_terms
from isaac_eval.tasks.robots.robot import Robot

GROUND = "the ground"
_BODY, _GEOM = mujoco.mjtObj.mjOBJ_BODY, mujoco.mjtObj.mjOBJ_GEOM
# The sum of all of a part's contacts, in the world's frame.
_NET_FORCE = [1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1]


class Sensors(NamedTuple):
    """The names of a model's contact sensors. Those of each group lie together in `sensordata`."""

    contacts: list[str]
    feet: list[str]
    of_run: RunSensors = NO_RUN_SENSORS  # for terms from the source


def contact_sensor(body: str, ground_only: bool) -> str:
    """The name of the sensor of the force on a body."""
    return f"contact of {body} with {GROUND}" if ground_only else f"contact of {body}"


def contact_bodies(term: Termination, robot: Robot) -> list[str]:
    """The bodies that a `contact` termination asks about."""
    named = term.params.get("bodies") or robot.base
    patterns = named if isinstance(named, list) else [named]
    return list(dict.fromkeys(frame.body for pattern in patterns for frame in robot.frames(str(pattern))))


def add_sensors(
    spec: mujoco.MjSpec,
    contract: Contract,
    motors: Motors,
    robot: Robot,
    feet: Sequence[int],
    joints: Sequence[str],
    has_run_contacts: bool,
) -> Sensors:
    """Adds the motors' sensors, then those of the bodies' contacts, then the ground's force on these geoms."""
    motors.add_sensors(spec)
    contacts = [
        _add_force_sensor(spec, contact_sensor(body, ground_only), _BODY, body, ground_only)
        for body, ground_only in _needed_contacts(contract, robot)
    ]
    saved = contract.saved_env if sourced_terms(contract) else None
    of_run = add_run_sensors(spec, saved, robot, joints, GROUND, has_run_contacts) if saved else NO_RUN_SENSORS
    if (contacts and _looks_at_earlier_substeps(contract)) or (of_run.recorded and contract.substeps > 1):
        record(spec, [*contacts, *of_run.recorded], contract.substeps)
    parts = _foot_parts(spec, robot.model, feet)
    loads = [_add_force_sensor(spec, f"load on {name}", kind, name, True) for kind, name in parts]
    return Sensors(contacts, loads, of_run)


def _add_force_sensor(spec: mujoco.MjSpec, name: str, kind: mujoco.mjtObj, part: str, ground_only: bool) -> str:
    other = {"reftype": _GEOM, "refname": GROUND} if ground_only else {}
    spec.add_sensor(
        name=name, type=mujoco.mjtSensor.mjSENS_CONTACT, objtype=kind, objname=part, intprm=_NET_FORCE, **other
    )
    return name


def _needed_contacts(contract: Contract, robot: Robot) -> list[tuple[str, bool]]:
    if has_users_terms(contract):  # which might ask about any body
        return [(body, each) for body in robot.scene.bodies for each in sorted({False, contract.self_collisions})]
    felt = [
        (body, bool(term.params.get("ground_only") and contract.self_collisions))
        for term in contract.terminations
        if term.term == "contact"
        for body in contact_bodies(term, robot)
    ]
    return list(dict.fromkeys(felt))


def _looks_at_earlier_substeps(contract: Contract) -> bool:
    asked = any(term.term == "contact" and term.params.get("substeps") != 1 for term in contract.terminations)
    return contract.substeps > 1 and (asked or has_users_terms(contract))


def _foot_parts(spec: mujoco.MjSpec, model: mujoco.MjModel, feet: Sequence[int]) -> list[tuple[mujoco.mjtObj, str]]:
    """Each body that is all foot, and the feet's other geoms one by one, which get names for that."""
    parts = []
    for body in map(model.body, dict.fromkeys(model.geom_bodyid[list(feet)].tolist())):
        geoms = spec.body(body.name).geoms
        own = [geom for index, geom in enumerate(geoms, int(body.geomadr[0])) if index in feet]
        if len(own) == len(geoms):
            parts.append((_BODY, body.name))
            continue
        for index, geom in enumerate(own):
            geom.name = geom.name or f"foot {index} of {body.name}"
            parts.append((_GEOM, geom.name))
    return parts
