"""The tasks of legged_gym and unitree_rl_gym, whose runs save no config. Importing this loads no simulator."""

from __future__ import annotations

from statistics import mean
from typing import TYPE_CHECKING, Mapping, NamedTuple

from isaac_eval.tasks.rebuilt.motors.kinds import NETWORK
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, RunDescription, Saved, TaskSource
from isaac_eval.trees import Tree, merge

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.contract import Reading
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


class _Preset(NamedTuple):
    height: float
    pose: Mapping[str, float]
    gains: Mapping[str, tuple[float, float]]  # stiffness and damping of the joints that the policy drives
    observes: tuple[str, ...]
    touches: str  # the body whose contact is a fall
    ends_on_tilt: bool = False  # as in unitree_rl_gym
    self_collisions: bool = False
    friction: tuple[float, float] = (0.5, 1.25)  # training draws the robot's from this range
    more: Tree = {}  # noqa: RUF012 (never changed)


_TERMS: Tree = {
    "base_lin_vel": {"scale": 2.0},
    "base_ang_vel": {"scale": 0.25},
    "command": {"scale": [2.0, 2.0, 0.25]},
    "joint_vel": {"scale": 0.05},
    "gait_phase": {"params": {"period": 0.8}},
    "height_scan": {"params": {"ordering": "yx"}, "clip": [-1.0, 1.0], "scale": 5.0},
}
_NOISE = {  # uniform within these, before the scales
    **{"base_lin_vel": 0.1, "base_ang_vel": 0.2, "projected_gravity": 0.05},
    **{"joint_pos_rel": 0.01, "joint_vel": 1.5, "height_scan": 0.1},
}
_BODY = ("base_ang_vel", "projected_gravity", "command", "joint_pos_rel", "joint_vel", "last_action")
_QUADRUPED, _HUMANOID = ("base_lin_vel", *_BODY), (*_BODY, "gait_phase")
_COMMON: Tree = {
    "joint_order": "isaacgym",
    "action_scale": 0.25,
    "action_clip": 100.0,
    "observation_clip": 100.0,
    "control_period": 0.02,
    "physics_step": 0.005,
    "episode_seconds": 20.0,
    "commands": {"x": [-1, 1], "y": [-1, 1], "yaw": [-1, 1], "heading_share": 1.0, "dead_zone": 0.2},
    "reset": {
        "joint_scale": [0.5, 1.5],
        "velocity": dict.fromkeys(("x", "y", "z", "roll", "pitch", "yaw"), (-0.5, 0.5)),
    },
}
_UNITREE_POSE = {
    ".L_hip_joint": 0.1,
    ".R_hip_joint": -0.1,
    "F._thigh_joint": 0.8,
    "R._thigh_joint": 1.0,
    ".*_calf_joint": -1.5,
}
_UNITREE_GAINS = {".*_(hip|thigh|calf)_joint": (20.0, 0.5)}


def _legs(hip: float, knee: float, ankle: float) -> dict[str, float]:
    return {".*_hip_pitch_joint": hip, ".*_knee_joint": knee, ".*_ankle(_pitch)?_joint": ankle}


def _leg_gains(hip: tuple[float, float], knee: tuple[float, float]) -> dict[str, tuple[float, float]]:
    return {".*_hip_.*_joint": hip, ".*_knee_joint": knee, ".*_ankle.*_joint": (40.0, 2.0)}


_G1 = _Preset(
    height=0.8,
    pose=_legs(-0.1, 0.3, -0.2),
    gains=_leg_gains((100, 2), (150, 4)),
    observes=_HUMANOID,
    touches="pelvis",
    ends_on_tilt=True,
    self_collisions=True,
    friction=(0.1, 1.25),
)
PRESETS = {
    "g1": _G1,
    "h1": _G1._replace(height=1.0, gains=_leg_gains((150, 2), (200, 4))),
    "h1_2": _G1._replace(
        height=1.05,
        pose=_legs(-0.16, 0.36, -0.2),
        gains=_leg_gains((200, 2.5), (300, 4)),
        more={"physics_step": 0.0025, "armature": 0.001},
    ),
    "go2": _Preset(0.42, _UNITREE_POSE, _UNITREE_GAINS, _QUADRUPED, "base", ends_on_tilt=True),
    "a1": _Preset(0.42, _UNITREE_POSE, _UNITREE_GAINS, (*_QUADRUPED, "height_scan"), "base"),
    "anymal_c_flat": _Preset(
        height=0.6,
        pose={".F_HFE": 0.4, ".H_HFE": -0.4, ".F_KFE": -0.8, ".H_KFE": 0.8},
        gains={".*_(HAA|HFE|KFE)": (80.0, 2.0)},
        observes=_QUADRUPED,
        touches="base",
        self_collisions=True,
        friction=(0.0, 1.5),
        more={"action_scale": 0.5, "commands": {"yaw": [-1.5, 1.5], "heading_share": 0.0, "seconds": [4.0, 4.0]}},
    ),
}


def read(draft: Draft, saved: Saved) -> Reading:
    name, draft.source = saved.document["name"], "preset"
    preset, joints = PRESETS[name], draft.robot.joints
    struck = {"bodies": draft.touching(preset.touches), "substeps": 1}  # Isaac Gym reports the last physics step
    terminations = [{"name": "contact", "term": "contact", "params": struck}]
    if preset.ends_on_tilt:
        terminations.append({"name": "tilt", "term": "roll_or_pitch", "params": {"roll": 0.8, "pitch": 1.0}})
    draft.put(
        **merge(merge(_COMMON, {"reset": {"height": preset.height}}), preset.more),
        observations=[{"name": term, "term": term, **_TERMS.get(term, {})} for term in preset.observes],
        saved_noise={term: {"uniform": _NOISE[term]} for term in preset.observes if term in _NOISE},
        terminations=terminations,
        default_pose={},
        self_collisions=preset.self_collisions,
        friction=round((mean(preset.friction) + 1) / 2, 6),  # PhysX averages it with the ground's 1
    )
    draft.put_for(joints, "default_pose", preset.pose)
    # legged_gym's PD controller is explicit. On a humanoid's light feet that is stable in PhysX, and not in MuJoCo.
    is_humanoid = preset.observes is _HUMANOID
    for pattern, (stiffness, damping) in preset.gains.items():
        names = draft.joints(pattern)
        draft.put_for(names, "motor", "implicit" if is_humanoid else "ideal")
        draft.put_for(names, "stiffness", stiffness)
        draft.put_for(names, "damping", damping)
    if is_humanoid:
        draft.assume("motor", "Implicit motors stand in for training's explicit ones, which are unstable in MuJoCo.")
    if name == "anymal_c_flat" and draft.changes.get("actuator_network"):
        draft.put_for(list(draft.get("motor")), "motor", NETWORK)
    elif name == "anymal_c_flat":
        draft.assume(
            "motor",
            "A PD controller with the task's gains stands in for training's actuator network. To play that, name "
            "legged_gym's resources/actuator_nets/anydrive_v3_lstm.pt with actuator_network=FILE.",
        )
    return draft.finish(name)


def _find(run: RunDescription) -> TaskSource | None:
    return TaskSource(READER, {"name": run.preset}, f"the preset task={run.preset}") if run.preset in PRESETS else None


READER = Reader(read, find=_find)
