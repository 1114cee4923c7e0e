"""IsaacGymEnvs' task Anymal, from its config. Its reward is known, so scores can be compared with training's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import ANYMAL, Reading
from isaac_eval.tasks.rebuilt.readers.harmless import ANYMAL_CONFIG
from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved, source_in_config
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


def read(draft: Draft, saved: Saved) -> Reading:
    config = draft.account_for(saved.document, ANYMAL_CONFIG)
    env, sim = config["env"], config["sim"]
    if lookup(env, "urdfAsset.fixBaseLink"):
        draft.refuse_fixed_base("fixBaseLink")
    if lookup(config, "task.randomize"):
        draft.notes.append("The run has task.randomize=True, and the task here leaves out its randomization_params.")
    ignore("Either it is switched off, or that is reported.", config.get("task"), "randomization_params")
    control, learn = env["control"], env["learn"]
    ranges, start = env["randomCommandVelocityRanges"], env["baseInitState"]
    linear, angular, seconds = learn["linearVelocityScale"], learn["angularVelocityScale"], learn["episodeLength_s"]
    period, (x, y, z, w) = sim["dt"] * env.get("controlFrequencyInv", 1), start["rot"]
    substep = sim["dt"] / sim["substeps"]
    touching = draft.touching(["base", ".*THIGH"])  # of which Isaac Gym reports the last physics step
    terms = {
        "base_lin_vel": {"scale": linear},
        "base_ang_vel": {"scale": angular},
        "projected_gravity": {"params": {"frame": "inverse"}},
        "command": {"scale": [linear, linear, angular]},
        "joint_pos_rel": {"scale": learn["dofPositionScale"]},
        "joint_vel": {"scale": learn["dofVelocityScale"]},
        "last_action": {},
    }
    if not (pose := draft.by_joint(draft.robot.joints, env["defaultJointAngles"])):
        raise UsageError(
            f"{draft.robot.path.name} has none of the task's joints, such as {next(iter(env['defaultJointAngles']))}. "
            "Name an ANYmal's model with robot=, or train another robot with task=Velocity."
        )
    draft.put(
        default_pose=pose,
        action_scale=control["actionScale"],
        action_clip=env.get("clipActions"),
        stiffness=control["stiffness"],
        damping=control["damping"],
        observations=[{"name": name, "term": name, **rest} for name, rest in terms.items()],
        observation_clip=env.get("clipObservations"),
        control_period=period,
        physics_step=substep / sim["physx"]["num_position_iterations"],  # each of which moves time on
        episode_seconds=seconds,
        commands={"x": ranges["linear_x"], "y": ranges["linear_y"], "yaw": ranges["yaw"], "seconds": [seconds] * 2},
        reset={
            "height": start["pos"][2],
            "rotation": [w, x, y, z],
            "velocity": _start_velocity(start),
            "joint_scale": [0.5, 1.5],
            "joint_velocity": [-0.1, 0.1],
        },
        friction=(env["plane"]["staticFriction"] + 1) / 2,  # PhysX averages it with the robot's own
        gravity=sim["gravity"],
        rewards={
            "tracking": learn["linearVelocityXYRewardScale"],
            "yaw_tracking": learn["angularVelocityZRewardScale"],
            "torque": learn["torqueRewardScale"],
        },
    )
    draft.put(
        "preset",
        joint_order="isaacgym",
        motor="implicit",
        terminations=[{"name": "contact", "term": "contact", "params": {"bodies": touching, "substeps": 1}}],
        reward_floor=0.0,
        is_training_reward=True,
    )
    # PhysX's spring is implicit too, which damps by its stiffness times a step: a substep, or one of its iterations.
    damping = round(control["stiffness"] * substep / 2, 6)
    draft.put(joint_damping=damping)
    draft.assume("joint_damping", f"A joint damping of {damping:g} stands in for that of PhysX's implicit spring.")
    return draft.finish()


def _start_velocity(start: Tree) -> Tree:
    speeds = (*start.get("vLinear", (0, 0, 0)), *start.get("vAngular", (0, 0, 0)))
    return {axis: [speed, speed] for axis, speed in zip(("x", "y", "z", "roll", "pitch", "yaw"), speeds) if speed}


READER: Reader = Reader(read, find=lambda run: source_in_config(run, ANYMAL, READER), is_trainable=True)
