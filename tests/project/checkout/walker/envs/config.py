# ruff: noqa: RUF012
import inspect


class Nested:
    """Makes an instance of each class inside it."""

    def __init__(self):
        for name, kind in inspect.getmembers(self, inspect.isclass):
            if not name.startswith("_"):
                setattr(self, name, type(name, (kind, Nested), {})())


class Config(Nested):
    class env:
        num_envs = 4096
        num_observations = 48
        num_actions = 12
        history_length = 3
        episode_length_s = 1.0

    class terrain:
        mesh_type = "heightfield"
        curriculum = True
        height = 0.1

    class commands:
        curriculum = True
        resampling_time = 10.0

        class ranges:
            lin_vel_x = [0.4, 0.8]
            lin_vel_y = [-0.3, 0.3]
            ang_vel_yaw = [-0.5, 0.5]

    class control:
        stiffness = {"joint": 16.0}
        damping = {"joint": 0.4}
        action_scale = 0.7
        decimation = 4

    class init_state:
        height = 0.3
        default_joint_angles = {"hip": 0.0, "thigh": 0.71, "calf": -1.43}

    class asset:
        file = "{ROOT_DIR}/resources/quadruped.urdf"
        terminate_after_contacts_on = ["base"]

    class domain_rand:
        randomize_motors = True
        motor_range = [0.5, 1.5]
        push_robots = True

    class noise:
        add_noise = True

    class rewards:
        class scales:
            tracking = 1.0
            effort = -1e-4

    class normalization:
        clip_actions = 1.0
        clip_observations = 100.0


class Training(Nested):
    seed = 1

    class policy:
        activation = "elu"

    class runner:
        policy_class_name = "ActorCritic"
        resume = False


class EstimatorTraining(Training):
    class runner(Training.runner):
        policy_class_name = "WithEstimator"


class TwoPartTraining(Training):
    class runner(Training.runner):
        policy_class_name = "WithoutItsEncoder"


class HistoryTraining(Training):
    class runner(Training.runner):
        policy_class_name = "WithOwnHistory"
