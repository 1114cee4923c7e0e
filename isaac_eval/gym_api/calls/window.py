"""The calls for a window, for looks and for cameras. They do nothing, and reading a camera's image is refused."""

from __future__ import annotations

from typing import NoReturn

from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.values.vectors import Transform, Vec3


class Viewer:
    """What `create_viewer` gives. No window opens."""


class WindowCalls:
    """Part of the `Gym`."""

    def _nothing(self, *_: object, **__: object) -> None:
        """Does nothing."""

    destroy_viewer = draw_viewer = step_graphics = sync_frame_time = poll_viewer_events = _nothing
    subscribe_viewer_keyboard_event = subscribe_viewer_mouse_event = viewer_camera_look_at = _nothing
    add_lines = clear_lines = draw_env_rigid_contacts = write_viewer_image_to_file = debug_print_asset = _nothing
    set_rigid_body_color = set_rigid_body_texture = set_rigid_body_segmentation_id = _nothing
    set_light_parameters = reset_actor_materials = free_texture = _nothing
    set_camera_location = set_camera_transform = attach_camera_to_body = destroy_camera_sensor = _nothing
    render_all_camera_sensors = start_access_image_tensors = end_access_image_tensors = _nothing

    def _handle(self, *_: object, **__: object) -> int:
        return 0

    # Many tasks make a camera for videos that they never record.
    create_camera_sensor = get_viewer_camera_handle = create_texture_from_file = create_texture_from_buffer = _handle

    def create_viewer(self, *_: object) -> Viewer:
        return Viewer()

    def query_viewer_has_closed(self, viewer: Viewer) -> bool:
        return False

    def query_viewer_action_events(self, viewer: Viewer) -> list[object]:
        return []

    def get_viewer_camera_transform(self, *_: object) -> Transform:
        return Transform()

    def get_rigid_body_color(self, *_: object) -> Vec3:
        return Vec3(1.0, 1.0, 1.0)

    def get_camera_image(self, *_: object) -> NoReturn:
        raise unsupported("a camera's image (gym.get_camera_image)")

    def get_camera_image_gpu_tensor(self, *_: object) -> NoReturn:
        raise unsupported("a camera's image (gym.get_camera_image_gpu_tensor)")
