"""Each of Isaac Lab's own velocity tasks is read from its env.yaml, or refused by name. Their robots are online."""

import gymnasium
import pytest
from isaaclab.utils.io import dump_yaml
from isaaclab_tasks.utils import parse_env_cfg

from tests.robots import actuator_nets, quadruped
from tests.robots.peer import ask

pytestmark = pytest.mark.slow

TASKS = sorted(name for name in gymnasium.registry if name.startswith("Isaac") and "-Velocity-" in name)
GO2 = "Isaac-Velocity-Flat-UnitreeGo2"
MOTORS = {"Anymal": "network", "Go1": "network", "Spot": "remotized"}  # by a word in the task's name
BODIES = ("base", "trunk", "body", "pelvis", "torso_link", "torso_base", "lleg")


def stand_in(cfg, path):
    """A robot with a joint for each pattern in the task, a servo on each, and the bodies that tasks name."""
    patterns = []
    if robot := getattr(cfg.scene, "robot", None):
        for actuator in robot.actuators.values():
            patterns += actuator.stiffness if isinstance(actuator.stiffness, dict) else actuator.joint_names_expr
        patterns += cfg.actions.joint_pos.joint_names if hasattr(cfg, "actions") else []
    names = dict.fromkeys(pattern.replace(".*", "_L").replace("[xy]", "x") for pattern in patterns if pattern != ".*")
    ball = '<geom size="0.05"/>'
    parts = [f'<body name="{name}" pos="0 0 0.2">{ball}</body>' for name in BODIES[1:]]
    parts += [f'<body pos="{at / 8} 0 -0.5"><joint name="{name}"/>{ball}</body>' for at, name in enumerate(names)]
    servos = "".join(f'<position joint="{name}" kp="50" kv="1"/>' for name in names)
    world = f'<worldbody><body name="base">{ball}{"".join(parts)}</body></worldbody>'
    path.write_text(f"<mujoco>{world}<actuator>{servos}</actuator></mujoco>")
    return path


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder, cases = tmp_path_factory.mktemp("stock"), {}
    networks = {name: actuator_nets.save(getattr(actuator_nets, name)(), folder / name) for name in ("lstm", "mlp")}
    for task, preset in [*((task, "") for task in TASKS), (GO2, "isaacsim_physx")]:
        cfg, path = parse_env_cfg(task, overrides=[f"presets={preset}"] * bool(preset)), folder / f"{task}{preset}.yaml"
        for actuator in cfg.scene.robot.actuators.values() if hasattr(cfg.scene, "robot") else ():
            if hasattr(actuator, "network_file"):  # which is online too
                actuator.network_file = str(networks["mlp" if hasattr(actuator, "input_idx") else "lstm"])
        dump_yaml(str(path), cfg)
        is_like_ours = "Go2" in task or "A1" in task
        cases[task, preset] = path, quadruped.write(folder) if is_like_ours else stand_in(cfg, path.with_suffix(".xml"))
    return dict(zip(cases, ask("read", *(path for pair in cases.values() for path in pair))))


@pytest.mark.parametrize("task", TASKS)
def test_a_task_is_read_or_refused_by_name(answers, task):
    answer = answers[task, ""]
    print(task, answer.get("refused") or (answer["sizes"], answer["notes"]))
    if "Direct" in task:
        assert "direct task" in answer["refused"]
        return
    assert "refused" not in answer, answer["refused"]
    if motor := next((motor for word, motor in MOTORS.items() if word in task), None):
        assert motor in answer["motor_params"]
    observations, actions = answer["sizes"]
    assert observations == 12 + 3 * actions + 187 * ("Rough" in task)
    assert answer["reset"]["rotation"] == [1, 0, 0, 0]
    assert answer["terminations"][0]["term"] == "contact"
    assert {patch["kind"] for patch in answer["saved_terrain"]} <= {"stairs", "boxes", "rough", "slope", "flat"}


def test_all_but_the_two_direct_tasks_are_read(answers):
    assert (len(TASKS), sum("refused" not in answers[task, ""] for task in TASKS)) == (23, 21)


def test_the_physics_decides_the_order_of_joints_and_the_friction(answers):
    newton, physx = answers[GO2, ""], answers[GO2, "isaacsim_physx"]
    assert (physx["joint_order"], physx["friction"], physx["friction_cone"]) == ("isaaclab", 0.8, "elliptic")
    assert (newton["joint_order"], newton["friction"], newton["friction_cone"]) == ("isaacgym", 1.0, "pyramidal")
    for answer in (newton, physx):
        assert answer["motor"] == "dc"
        assert answer["effort_limit"]["FL_calf_joint"] == answer["saturation_effort"]["FL_calf_joint"] == 45.43
        assert answer["velocity_limit"]["FL_hip_joint"] == 30.1
        assert not answer["self_collisions"]
