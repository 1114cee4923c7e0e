"""Two digests of a robot, by which stored scores are tied to it."""

from __future__ import annotations

import hashlib
import json

import mujoco
import numpy as np

from isaac_eval.tasks.robots.source import RobotSource

_LENGTH = 12
_DECIMALS = 10  # so that another machine's rounding gives the same digest
_PHYSICS = ("body_", "jnt_", "dof_", "geom_", "site_", "eq_", "exclude_", "tendon_", "wrap_", "flex_", "qpos", "plugin")
_LOOKS = ("_rgba", "_matid", "_group", "_user", "_width", "site_size", "site_type")
_DERIVED = ("_dataid", "_bvhadr", "_bvhnum", "_invweight0", "_M0", "dof_length")


def short_digest(source: RobotSource, model: mujoco.MjModel) -> str:
    """The digest in a run's `settings_id`. It is frozen, since a change would orphan every stored score."""
    text = f"{source.spec.to_xml()} {model.nmeshvert} {source.effort_limits}"
    return hashlib.sha256(text.encode()).hexdigest()[:_LENGTH]


def full_digest(source: RobotSource, model: mujoco.MjModel) -> str:
    """A digest of all that decides the robot's physics, and of neither its looks nor the paths of its files."""
    fields = [name for name in dir(model) if name.startswith(_PHYSICS) and not name.endswith(_LOOKS + _DERIVED)]
    named = {"body": model.nbody, "joint": model.njnt, "geom": model.ngeom, "site": model.nsite}
    described = {
        "model": {name: getattr(model, name) for name in fields},
        "options": {name: getattr(model.opt, name) for name in dir(model.opt) if not name.startswith("_")},
        "names": {kind: [getattr(model, kind)(index).name for index in range(count)] for kind, count in named.items()},
        "meshes": [_mesh_digest(model, mesh) for mesh in model.geom_dataid if mesh >= 0],
        "limits": [source.effort_limits, source.velocity_limits],
        "servos": source.servos,
        "link masses": source.link_masses,
        "pose": source.pose,
        "frames": [source.fused_links, source.sensors],
        "fixed joints": [source.merged_joints, source.kept_joints],
    }
    text = json.dumps(described, sort_keys=True, default=lambda numbers: _rounded(numbers).tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:_LENGTH]


def _mesh_digest(model: mujoco.MjModel, mesh: int) -> str:
    start = model.mesh_vertadr[mesh]
    digest = hashlib.sha256(_rounded(model.mesh_vert[start : start + model.mesh_vertnum[mesh]]).tobytes())
    if (hull := model.mesh_graphadr[mesh]) >= 0:
        digest.update(model.mesh_graph[hull].tobytes())  # the hull's vertex count, which `maxhullvert` lowers
    return digest.hexdigest()


def _rounded(numbers: np.ndarray) -> np.ndarray:
    return np.round(np.asarray(numbers, float), _DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0
