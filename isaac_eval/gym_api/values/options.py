"""The parameters of a simulation, its ground, its assets and its sensors, with Isaac Gym's defaults."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import SimpleNamespace

from isaac_eval.gym_api.values.enums import ContactCollection, DofDriveMode, MeshNormalMode, UpAxis
from isaac_eval.gym_api.values.struct import Struct
from isaac_eval.gym_api.values.vectors import Transform, Vec3


class FlexParams(SimpleNamespace):
    """The settings of Flex. They are kept and never read, since `create_sim` refuses that engine."""


class VhacdParams(SimpleNamespace):
    """The settings of a convex decomposition. They are kept and never read, since a mesh collides by its hull."""


@dataclass
class AttractorProperties(Struct):
    """What `create_rigid_body_attractor` takes, which is refused."""

    rigid_handle: int = -1
    axes: int = 0
    stiffness: float = 0.0
    damping: float = 0.0
    target: Transform = field(default_factory=Transform)
    offset: Transform = field(default_factory=Transform)


@dataclass
class PhysXParams(Struct):
    """The settings of PhysX's own solver, which MuJoCo's replaces."""

    always_use_articulations: bool = False
    bounce_threshold_velocity: float = 0.2
    contact_collection: int = ContactCollection.CC_ALL_SUBSTEPS
    contact_offset: float = 0.02
    default_buffer_size_multiplier: float = 2.0
    friction_correlation_distance: float = 0.025
    friction_offset_threshold: float = 0.04
    max_depenetration_velocity: float = 100.0
    max_gpu_contact_pairs: int = 2**20
    num_position_iterations: int = 4
    num_subscenes: int = 0
    num_threads: int = 4
    num_velocity_iterations: int = 1
    rest_offset: float = 0.001
    solver_type: int = 1
    use_gpu: bool = False


@dataclass
class SimParams(Struct):
    """The timing and the gravity of a simulation."""

    dt: float = 1 / 60
    substeps: int = 2
    up_axis: int = UpAxis.UP_AXIS_Y
    gravity: Vec3 = field(default_factory=lambda: Vec3(0.0, -9.8, 0.0))
    use_gpu_pipeline: bool = False
    num_client_threads: int = 0
    enable_actor_creation_warning: bool = True
    stress_visualization: bool = False
    stress_visualization_min: float = 0.0
    stress_visualization_max: float = 1e5
    physx: PhysXParams = field(default_factory=PhysXParams)
    flex: FlexParams = field(default_factory=FlexParams)


@dataclass
class GroundParams(Struct):
    """The material of any kind of ground."""

    static_friction: float = 1.0
    dynamic_friction: float = 1.0
    restitution: float = 0.0
    segmentation_id: int = 0


@dataclass
class PlaneParams(GroundParams):
    """A plane, on which `normal . x + distance` is zero."""

    normal: Vec3 = field(default_factory=lambda: Vec3(0.0, 1.0, 0.0))
    distance: float = 0.0


@dataclass
class HeightFieldParams(GroundParams):
    """The size and the place of a height field. Its columns lie along x."""

    nbRows: int = 0
    nbColumns: int = 0
    row_scale: float = 1.0
    column_scale: float = 1.0
    vertical_scale: float = 1.0
    transform: Transform = field(default_factory=Transform)


@dataclass
class TriangleMeshParams(GroundParams):
    """The size and the place of a terrain's mesh."""

    nb_vertices: int = 0
    nb_triangles: int = 0
    transform: Transform = field(default_factory=Transform)


@dataclass
class AssetOptions(Struct):
    """How a file becomes an asset."""

    angular_damping: float = 0.5
    armature: float = 0.0
    collapse_fixed_joints: bool = False
    convex_decomposition_from_submeshes: bool = False
    default_dof_drive_mode: int = DofDriveMode.DOF_MODE_NONE
    density: float = 1000.0
    disable_gravity: bool = False
    enable_gyroscopic_forces: bool = True
    fix_base_link: bool = False
    flip_visual_attachments: bool = False
    linear_damping: float = 0.0
    max_angular_velocity: float = 64.0
    max_linear_velocity: float = 1000.0
    mesh_normal_mode: int = MeshNormalMode.FROM_ASSET
    min_particle_mass: float = 1e-12
    override_com: bool = False
    override_inertia: bool = False
    replace_cylinder_with_capsule: bool = False
    slices_per_cylinder: int = 20
    tendon_limit_stiffness: float = 1.0
    thickness: float = 0.02
    use_mesh_materials: bool = False
    use_physx_armature: bool = True
    vhacd_enabled: bool = False
    vhacd_params: VhacdParams = field(default_factory=VhacdParams)


@dataclass
class ForceSensorProperties(Struct):
    """Which forces a sensor feels, and in which frame."""

    enable_forward_dynamics_forces: bool = True
    enable_constraint_solver_forces: bool = True
    use_world_frame: bool = False


@dataclass
class CameraProperties(Struct):
    """The picture of a window or a camera. Neither draws anything."""

    width: int = 1600
    height: int = 900
    horizontal_fov: float = 90.0
    near_plane: float = 0.001
    far_plane: float = 2e6
    supersampling_horizontal: int = 1
    supersampling_vertical: int = 1
    use_collision_geometry: bool = False
    enable_tensors: bool = False
