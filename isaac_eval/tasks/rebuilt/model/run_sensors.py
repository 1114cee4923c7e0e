"""The MuJoCo sensors from which a project's own terms get their contact sensors and their joints' accelerations."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, Sequence

import mujoco

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import SavedEnv
from isaac_eval.tasks.rebuilt.model.links import training_links
from isaac_eval.tasks.robots.patterns import is_match
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.trees import Tree, lookup

FIELDS = ("found", "force", "torque", "dist", "pos", "normal", "tangent")  # of a contact, as MuJoCo numbers them
_REDUCTIONS = ("none", "mindist", "maxforce", "netforce")
_KINDS = {"geom": mujoco.mjtObj.mjOBJ_GEOM, "body": mujoco.mjtObj.mjOBJ_BODY, "subtree": mujoco.mjtObj.mjOBJ_XBODY}
_MOST_SLOTS = 100
# A contact sensor's numbers, with the types and the largest value that each may have.
_NUMBERS = {
    "history_length": ((int,), 1000),
    "update_period": ((int, float), 1000),
    "force_threshold": ((int, float), 10**9),
}


class RunContactSensor(NamedTuple):
    """One contact sensor of the run."""

    parts: list[str]  # the bodies or geoms that it reports on
    sensors: dict[str, list[list[str]]]  # for each field and each part, the model's sensors whose sum it is
    fault: str = ""  # why the model cannot have it


class RunSensors(NamedTuple):
    """All that a model has for a project's terms."""

    contacts: dict[str, RunContactSensor]  # by the run's name for each
    recorded: list[str]  # their sensors, which lie together in `sensordata`
    velocities: list[str]  # of each joint, before the last physics step


NO_RUN_SENSORS = RunSensors({}, [], [])


def saved_sensors(saved: SavedEnv) -> dict[str, Tree]:
    """The sensors of the run's scene, by their names."""
    scene: Any = saved.config.get("scene") or {}
    if saved.tool == "mjlab":
        sensors = [each for each in scene.get("sensors") or () if isinstance(lookup(each, "name"), str)]
        named = ((each, lookup(each, "obj.entity") if "sensor_type" in each else "") for each in sensors)
        return {f"{entity}/{each['name']}" if entity else each["name"]: each for each, entity in named}
    parts = {name: part for name, part in scene.items() if isinstance(part, dict)}
    return {name: part for name, part in parts.items() if "prim_path" in part and not _is_object(name, part)}


def _is_object(name: str, part: Tree) -> bool:
    return name in ("robot", "terrain") or bool({"init_state", "terrain_type"} & part.keys())


def is_contact_sensor(sensor: Tree) -> bool:
    """mjlab saves no sensor's class, so its keys tell."""
    kind = str(sensor.get("class_type") or "")
    if kind:
        return kind.startswith(("isaaclab", "omni.isaac.")) and kind.endswith(":ContactSensor")
    return "primary" in sensor or sensor.keys() == {"prim_path"}


def link_pattern(sensor: Tree, saved: SavedEnv) -> str:
    """The pattern of the links at a sensor's `prim_path`. Empty if that leads to another object than the robot."""
    robot = str(lookup(saved.config, "scene.robot.prim_path") or "Robot").rpartition("/")[2]
    parts = re.split(r"/(?![^\[]*\])", sensor["prim_path"])
    return parts[-1] if robot in parts[:-1] else ""


def add_run_sensors(
    spec: mujoco.MjSpec, saved: SavedEnv, robot: Robot, joints: Sequence[str], ground: str, has_contacts: bool
) -> RunSensors:
    """Adds the sensors. `ground` is the name of its geom."""
    adder = _Adder(spec, robot, ground)
    contacts = {
        name: adder.add(sensor, saved)
        for name, sensor in saved_sensors(saved).items()
        if has_contacts and is_contact_sensor(sensor)
    }
    kind = {"type": mujoco.mjtSensor.mjSENS_JOINTVEL, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
    velocities = [spec.add_sensor(name=f"speed of {name}", objname=name, **kind).name for name in joints]
    return RunSensors(contacts, list(adder.added.values()), velocities)


class _Adder:
    def __init__(self, spec: mujoco.MjSpec, robot: Robot, ground: str) -> None:
        self._spec, self._robot, self._ground = spec, robot, ground
        self.added: dict[tuple[object, ...], str] = {}

    def _add(self, part: Sequence[str], other: Sequence[str], field: str, reduction: str, slots: int = 1) -> str:
        """The name of a sensor of the contacts between two parts, each a kind and a name. `other` may be empty."""
        key = (*part, *other, field, reduction, slots)
        if key not in self.added:
            self.added[key] = self._spec.add_sensor(
                name=f"contact for the source {len(self.added)}",
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=_KINDS[part[0]],
                objname=part[1],
                intprm=[1 << FIELDS.index(field), _REDUCTIONS.index(reduction), slots],
                **({"reftype": _KINDS[other[0]], "refname": other[1]} if other else {}),
            ).name
        return self.added[key]

    def add(self, sensor: Tree, saved: SavedEnv) -> RunContactSensor:
        """Adds one of the run's contact sensors. No reader has checked its settings, unless a standard term uses it."""
        for key, (kinds, most) in _NUMBERS.items():
            value = sensor.get(key)
            if value is not None and not (type(value) in kinds and 0 <= value <= most):
                return RunContactSensor([], {}, f"its {key} is {value!r:.40}, where 0 to {most:,} is known here")
        try:
            return self._of_mjlab(sensor) if saved.tool == "mjlab" else self._of_isaac_lab(sensor, saved)
        except UsageError as error:  # of a pattern
            return RunContactSensor([], {}, f"its bodies cannot be found. {error}")
        except (LookupError, TypeError, AttributeError):
            return RunContactSensor([], {}, "its saved settings have a form that is not known here")

    def _of_isaac_lab(self, sensor: Tree, saved: SavedEnv) -> RunContactSensor:
        links, pattern = training_links(saved, self._robot, of_sensor=True), link_pattern(sensor, saved)
        parts = [name for name in links if pattern and is_match(pattern, name)]
        if not parts:
            return RunContactSensor([], {}, f"{self._robot.path.name} has no body at {sensor['prim_path']}")
        forces = []
        for name in parts:
            body = links[name].body
            owners = [each if each in links else body for each in self._robot.source.solid_links.get(body, ())]
            if name == body and set(owners) <= {body}:
                forces.append([self._add(("body", body), (), "force", "netforce")])
                continue
            geoms = [geom for geom, owner in zip(self._spec.body(body).geoms, owners) if owner == name]
            for index, geom in enumerate(geoms):
                geom.name = geom.name or f"shape {index} of {name}"
            forces.append([self._add(("geom", geom.name), (), "force", "netforce") for geom in geoms])
        return RunContactSensor(parts, {"force": forces})

    def _of_mjlab(self, sensor: Tree) -> RunContactSensor:
        primary, secondary = sensor["primary"], sensor.get("secondary")
        fields, reduction = sensor.get("fields", FIELDS[:2]), sensor.get("reduce", "maxforce")
        slots, policy = sensor.get("num_slots", 1), sensor.get("secondary_policy", "first")
        is_known = {
            "fields": set(fields) <= set(FIELDS),
            "reduce": reduction in _REDUCTIONS,
            "num_slots": type(slots) is int and 1 <= slots <= _MOST_SLOTS,
            "secondary_policy": policy in ("first", "any", "error"),
        }
        if unknown := [key for key in is_known if not is_known[key]]:
            return RunContactSensor([], {}, f"its {unknown[0]} is {sensor[unknown[0]]!r:.40}, which is not known here")
        other: Sequence[str] = ()
        if secondary and policy != "any":
            if secondary["pattern"] == "terrain":
                other = "geom", self._ground
            elif found := self._matches(secondary):
                other = secondary["mode"], found[0]
            else:
                return RunContactSensor(
                    [], {}, f"{self._robot.path.name} has no {secondary['mode']} {secondary['pattern']}"
                )
        if not (parts := self._matches(primary)):
            return RunContactSensor([], {}, f"{self._robot.path.name} has no {primary['mode']} {primary['pattern']}")
        sensors = {
            field: [[self._add((primary["mode"], part), other, field, reduction, slots)] for part in parts]
            for field in fields
        }
        return RunContactSensor(parts, sensors)

    def _matches(self, match: Tree) -> list[str]:
        """The robot's parts that an mjlab sensor picks, in the model's order. Empty if any pattern picks none."""
        model, patterns = self._robot.model, match["pattern"]
        if (match.get("entity") or "robot") != "robot" or match["mode"] not in _KINDS:
            return []
        is_geom = match["mode"] == "geom"
        names = [model.geom(index).name for index in range(model.ngeom)] if is_geom else self._robot.scene.bodies
        picks = [
            {name for name in names if name and is_match(pattern, name)}
            for pattern in (patterns if isinstance(patterns, list) else [patterns])
        ]
        # What is excluded is a name, or a pattern that is searched for.
        excluded = [
            each if re.fullmatch(r"[\w/-]+", each) else f".*(?:{each}).*" for each in match.get("exclude") or ()
        ]
        picked = [name for name in names if all(picks) and any(name in each for each in picks)]
        return [name for name in picked if not any(is_match(each, name) for each in excluded)]
