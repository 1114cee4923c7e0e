"""The saved keys that change no score, each with the reason. Any other key that a reader does not use is reported."""

from __future__ import annotations

import re

from isaac_eval.tasks.rebuilt.readers.ledger import Harmless

_STOCK_MODULE = re.compile(r"(omni\.isaac\.(lab|orbit)|isaaclab(_physx|_newton|_ov)?|mjlab)\.")
_NO_LIMIT = 100.0  # m/s or rad/s, which no robot's body reaches


def _is_stock(function: object) -> bool:
    return bool(_STOCK_MODULE.match(str(function)))


def _is_no_limit(speed: object) -> bool:
    return isinstance(speed, (int, float)) and speed >= _NO_LIMIT


def _is_zero(value: object) -> bool:
    return all(each == 0 for each in value) if isinstance(value, list) else value == 0


def _under(prefix: str, names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names.split())


_DRAWN = "It changes only what is drawn or logged."
_LEARNING = "It steers learning, and not what the policy meets in an episode."
_MANY_ENVS = "It lays out or speeds up many envs, which do not meet."
_SOLVER = "It tunes training's solver. The point of a rebuilt task is to play on another."
_MODEL = "It makes or finds the robot's model, for which robot= stands."
_ONE_FRICTION = (
    "MuJoCo has one coefficient of friction. The static one is taken, since it decides whether a foot holds."
)
_OF_MANAGERS = {
    _DRAWN: ("viewer", "recorders", "**.debug_vis", "scene.*.**.visual_material*", "scene.*.visual_material"),
    _LEARNING: ("seed", "rewards", "is_finite_horizon"),
    _MANY_ENVS: (*_under("scene.", "num_envs env_spacing"), *_under("scene.terrain.", "num_envs env_spacing")),
    "It says when an event comes, and each is either played throughout or not at all.": _under(
        "events.*.", "interval_range_s is_global_time resample_interval_on_reset domain_randomization"
    ),
    "The order of what an event or a termination picks has no effect.": (
        "events.*.params.**.preserve_order",
        "terminations.*.params.sensor_cfg.preserve_order",
    ),
    "It varies a delay within its range, which is played.": _under(
        "**.delay_", "hold_prob update_period per_env per_env_phase"
    ),
    "It shapes training's meshes, and terrain=saved has only their kinds, shares and heights.": (
        *_under("scene.terrain.", "max_init_terrain_level use_terrain_origins"),
        *_under("scene.terrain.terrain_generator.", "seed curriculum border_* num_* color_scheme *_scale"),
        *_under("scene.terrain.terrain_generator.", "slope_threshold use_cache cache_dir add_lights"),
    ),
}
_NEUTRAL_IN_MANAGERS = {
    "**class_type": _is_stock,
    "**.func": _is_stock,
    "**.asset_name": "robot",
    "**.entity_name": "robot",
    "**.preserve_order": False,
    "scene.**.init_state.lin_vel": _is_zero,
    "scene.**.init_state.ang_vel": _is_zero,
    "scene.**.init_state.joint_vel.**": 0,
    "observations.*.concatenate_terms": True,
    "observations.*.concatenate_dim": -1,
    "observations.**.history_order": "term",
    "events.*.min_step_count_between_reset": 0,
    "scene.terrain.terrain_generator.difficulty_range": [0, 1],
}

ISAAC_LAB = Harmless(
    {
        **_OF_MANAGERS,
        _DRAWN: (
            *_OF_MANAGERS[_DRAWN],
            *_under("", "ui_window_class_type rerender_on_reset num_rerenders_on_reset wait_for_textures"),
            *_under("", "xr teleop_devices isaac_teleop export_io_descriptors log_dir video_recorders"),
            *_under("", "sim.*visualizer_cfg* scene.*.*visualizer_cfg commands.*.*visualizer_cfg"),
            *_under("scene.*.", "spawn.visible spawn.semantic_tags *_debug_print"),
            *_under("sim.", "render render_interval logging_level save_logs_to_file log_dir"),
            *_under("commands.*.", "*_success_threshold marker_pos_offset cmd_kind element_names"),
            *_under("scene.ground.spawn.", "color size usd_path"),
        ),
        _LEARNING: (*_OF_MANAGERS[_LEARNING], "compute_final_obs"),
        _MANY_ENVS: (
            *_OF_MANAGERS[_MANY_ENVS],
            *_under("scene.", "lazy_sensor_update replicate_physics filter_collisions clone_in_fabric clone_cfg"),
            *_under("scene.*.", "collision_group cloning_contexts use_cuda_graph"),
            *_under("scene.*.spawn.", "copy_from_source spawn_path"),
            *_under("sim.", "device use_fabric use_gpu_pipeline create_stage_in_memory enable_scene_query_support"),
        ),
        _SOLVER: (
            *_under("sim.", "physx physics use_newton_actuators disable_contact_processing"),
            *_under("scene.robot.spawn.**.", "solver_*_iteration_count sleep_threshold stabilization_threshold"),
            *_under("scene.robot.spawn.**.", "max_depenetration_velocity retain_accelerations contact_offset"),
            "**.improve_patch_friction",
        ),
        _MODEL: (
            *_under("scene.robot.spawn.", "usd_* asset_path force_usd_conversion make_*instanceable ros_package_paths"),
            *_under("scene.robot.spawn.", "activate_contact_sensors *_create_if_missing ensure_drives_exist"),
            *_under("scene.robot.spawn.", "merge_mesh robot_type run_* debug_mode physics_variant"),
        ),
        "It names a place in the USD stage.": (
            *_under("scene.", "robot.*prim_path terrain.prim_path ground.prim_path robot.disable_shape_checks"),
            *_under("", "sim.physics_prim_path **._usd_* **.physics_material_path scene.robot.body_ordering"),
        ),
        "The run's actuators replace the importer's drives.": _under(
            "scene.robot.spawn.joint_drive.", "gains target_type"
        ),
        _ONE_FRICTION: (
            "events.*.params.dynamic_friction_range",
            "**.physics_material.dynamic_friction",
            "**.physics_material.*.dynamic_friction",
            "events.*.params.num_buckets",
            "events.*.params.make_consistent",
        ),
        "It combines a property that is reported if a material has it.": _under(
            "**.", "restitution_combine_mode damping_combine_mode"
        ),
        "It adds readings to a contact sensor, and leaves its net forces as they are.": _under(
            "scene.*.", "track_* force_threshold filter_*_expr max_contact_data_count_per_prim force_visualization_*"
        ),
        "A scan sees the ground, and the scene holds nothing else here.": _under(
            "scene.*.", "mesh_prim_paths global_world_only"
        ),
    },
    {
        **_NEUTRAL_IN_MANAGERS,
        "scene.robot.spawn.scale": [1, 1, 1],
        "scene.robot.spawn.**.linear_damping": 0,
        "scene.robot.spawn.**.angular_damping": 0,
        "scene.robot.spawn.**.max_linear_velocity": _is_no_limit,
        "scene.robot.spawn.**.max_angular_velocity": _is_no_limit,
        "scene.robot.spawn.**.rigid_body_enabled": True,
        "scene.robot.spawn.**.articulation_enabled": True,
        "scene.robot.spawn.**.collision_enabled": True,
        "scene.robot.spawn.**.enable_gyroscopic_forces": True,
        "scene.robot.spawn.**.rest_offset": 0,
        "scene.robot.spawn.link_density": 0,
        "scene.robot.spawn.merge_fixed_joints": True,
        "scene.robot.spawn.convert_mimic_joints_to_normal_joints": False,
        "scene.robot.spawn.collision_from_visuals": False,
        "scene.robot.spawn.replace_cylinders_with_capsules": False,
        "scene.robot.spawn.collider_type": "convex_hull",
        "scene.robot.spawn.collision_type": "Convex Hull",
        "scene.robot.spawn.joint_drive.drive_type": "force",
        "scene.robot.actuators.*.friction": 0,
        "scene.robot.actuators.*.min_delay": 0,
        "scene.terrain.disable_collider": False,
        "scene.ground.init_state.pos": _is_zero,
        "scene.ground.init_state.rot": lambda rotation: rotation in ([1, 0, 0, 0], [0, 0, 0, 1]),
        "scene.*.drift_range": _is_zero,
        "scene.*.ray_cast_drift_range.*": _is_zero,
        "**.restitution": 0,
        "events.*.params.restitution_range": _is_zero,
        "**.compliant_contact_*": 0,
    },
)

MJLAB = Harmless(
    {
        **_OF_MANAGERS,
        _DRAWN: (
            *_OF_MANAGERS[_DRAWN],
            *_under("", "metrics scene.extent sim.nan_guard scene.sensors.*.debug scene.sensors.*.viz commands.*.viz"),
            *_under("scene.terrain.", "lights cameras textures materials"),
            *_under("scene.entities.*.", "lights cameras textures materials"),
        ),
        _LEARNING: (*_OF_MANAGERS[_LEARNING], "scale_rewards_by_dt", "auto_reset", "observations.*.nan_*"),
        _SOLVER: (
            *_under("sim.", "nconmax njmax ls_parallel contact_sensor_maxmatch broadphase*"),
            *_under("sim.mujoco.", "integrator impratio jacobian solver *iterations *tolerance multiccd"),
            *_under("scene.entities.robot.collisions.*.", "solref solimp solmix"),
        ),
        _MODEL: ("scene.entities.robot.spec_fn",),
        "It decides whose friction and condim count, and is read with those.": (
            "scene.entities.robot.collisions.*.priority",
        ),
        "It orders MuJoCo's controls, and actions go by the joints.": ("scene.**.sort_actuators",),
        "It adds the encoders' bias, which is reported unless it lies about zero.": ("observations.**.params.biased",),
        "It shares one draw among several parts, and the middle is played.": ("events.*.params.shared_random",),
        "It lays out a contact sensor's readings, of which any ends the episode.": _under(
            "scene.sensors.*.", "fields reduce num_slots secondary_policy track_air_time global_frame"
        ),
        "A scan sees the ground, and the scene holds nothing else here.": _under(
            "scene.sensors.*.", "exclude_parent_body include_geom_groups"
        ),
    },
    {
        **_NEUTRAL_IN_MANAGERS,
        "**.transmission_type": lambda kind: kind in ("joint", ["joint"]),
        "**.delay_min_lag": 0,
        "scene.sensors.**.entity": "robot",
        "scene.terrain.spec_fn": _is_stock,
        "scene.terrain.init_state.pos": _is_zero,
        "scene.terrain.init_state.rot": [1, 0, 0, 0],
        "scene.terrain.init_state.joint_pos.**": 0,
        "commands.*.init_velocity_prob": 0,
    },
)

DEPLOY = Harmless(
    {
        "The robot's controller does not read it.": (
            "actions.*.joint_names",
            "commands.base_velocity.ranges.heading",
            *_under("observations.*.params.", "command_name asset_cfg.name asset_cfg.*_names asset_cfg.preserve_order"),
        )
    },
    {},
)

RL_SAR = Harmless(
    {
        "It acts only while the robot gets up or lies down, and not under the policy.": _under(
            "**.", "fixed_kp fixed_kd"
        ),
        "It names the topics of the robot's motors.": ("**.joint_controller_names",),
        "It names the policy's file. Each one in the folder is scored.": ("**.model_name",),
        "The controller does not read it, and the network's own size is checked.": ("**.num_observations",),
    },
    {},
)

_OF_TRAINING_RUN = {
    "It names the task or the robot's model, by which they were found.": ("name", "robot"),
    _MANY_ENVS: ("env.numEnvs", "env.envSpacing"),
}

VELOCITY = Harmless(_OF_TRAINING_RUN, {})

ANYMAL_CONFIG = Harmless(
    {
        **_OF_TRAINING_RUN,
        _DRAWN: _under("env.", "viewer enableCameraSensors enableDebugVis renderFPS"),
        _SOLVER: (
            "sim.use_gpu_pipeline",
            *_under("sim.physx.", "num_* solver_type use_gpu contact_offset bounce_threshold_velocity"),
            *_under("sim.physx.", "max_depenetration_velocity default_buffer_size_multiplier max_gpu_contact_pairs"),
        ),
        "IsaacGymEnvs does not read it, or overwrites it.": (
            *_under("env.", "control.controlFrequencyInv numObservations numActions"),
            *_under("env.urdfAsset.", "collapseFixedJoints defaultDofDriveMode"),
        ),
        _ONE_FRICTION: ("env.plane.dynamicFriction",),
    },
    {
        "physics_engine": "physx",
        "env.plane.restitution": 0,
        "sim.up_axis": "z",
        "sim.physx.rest_offset": 0,
        "sim.physx.contact_collection": 1,  # the last substep's
    },
)
