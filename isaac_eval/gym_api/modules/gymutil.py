"""`isaacgym.gymutil`: the command line, the parsers of a config, and debug shapes, which draw nothing."""

from __future__ import annotations

import argparse
from typing import Any, Callable, Mapping, NoReturn, Sequence
from xml.etree import ElementTree

import numpy as np

from isaac_eval.gym_api.backend import backend_for
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.values.enums import SimType
from isaac_eval.gym_api.values.options import PhysXParams, SimParams
from isaac_eval.gym_api.values.vectors import Vec3

_PLAIN_KEYS = ("dt", "substeps", "up_axis", "use_gpu_pipeline", "num_client_threads")


def parse_device_str(device_str: str) -> tuple[str, int]:
    """The kind and the index of `cpu`, `cuda` or `cuda:N`."""
    kind, colon, index = device_str.partition(":")
    if device_str != "cpu" and not (kind == "cuda" and (index.isdigit() or not colon)):
        raise ValueError(f"The device {device_str!r} should be cpu, cuda or cuda:N.")
    return kind, int(index or 0)


def parse_arguments(
    description: str = "Isaac Gym Example",
    headless: bool = False,
    no_graphics: bool = False,
    custom_parameters: Sequence[Mapping[str, Any]] = (),
) -> argparse.Namespace:
    """Reads Isaac Gym's flags and the project's own. A project's default of CUDA gives way where there is none."""
    device = backend_for(0).device
    parser = argparse.ArgumentParser(description=description)
    if headless:
        parser.add_argument("--headless", action="store_true", help="open no window")
    if no_graphics:
        parser.add_argument("--nographics", action="store_true", help="draw nothing")
    parser.add_argument("--sim_device", default=device, help="cpu or cuda:N")
    parser.add_argument("--pipeline", default="gpu", type=str.lower, choices=("cpu", "gpu", "cuda"))
    engines = parser.add_mutually_exclusive_group()
    engines.add_argument("--flex", action="store_true")
    engines.add_argument("--physx", action="store_true")
    for name in ("--graphics_device_id", "--num_threads", "--subscenes", "--slices"):
        parser.add_argument(name, type=int, default=None if name == "--slices" else 0)
    for parameter in custom_parameters:
        _add_custom(parser, parameter, device)

    args = parser.parse_args()
    args.sim_device_type, args.compute_device_id = parse_device_str(args.sim_device)
    args.use_gpu = args.sim_device_type == "cuda"
    args.use_gpu_pipeline = args.use_gpu and args.pipeline != "cpu"
    args.physics_engine = SimType.SIM_FLEX if args.flex else SimType.SIM_PHYSX
    if args.slices is None:
        args.slices = args.subscenes
    if no_graphics and args.nographics:
        args.headless = True
    return args


def _add_custom(parser: argparse.ArgumentParser, parameter: Mapping[str, Any], device: str) -> None:
    """As in Isaac Gym, a flag with an action has no default of its own, and all other keys are dropped."""
    if "name" not in parameter or not {"type", "action"} & parameter.keys():
        return
    keys = ("type", "default", "help") if "type" in parameter else ("action", "help")
    settings = {key: parameter[key] for key in keys if key in parameter}
    if str(settings.get("default")) in ("cuda", "cuda:0"):
        settings["default"] = device
    parser.add_argument(parameter["name"], **settings)


def parse_sim_config(sim_cfg: Mapping[str, Any], sim_options: SimParams) -> None:
    """Copies a config's `sim` into the parameters."""
    for key in sim_cfg.keys() & _PLAIN_KEYS:
        setattr(sim_options, key, sim_cfg[key])
    if "gravity" in sim_cfg:
        sim_options.gravity = Vec3(*sim_cfg["gravity"])
    parse_physx_config(sim_cfg.get("physx", {}), sim_options)
    parse_flex_config(sim_cfg.get("flex", {}), sim_options)


def parse_physx_config(physx_cfg: Mapping[str, Any], sim_options: SimParams) -> None:
    """Copies those keys of a config's `physx` that PhysX has."""
    for key in physx_cfg.keys() & PhysXParams.__dataclass_fields__:
        setattr(sim_options.physx, key, physx_cfg[key])


def parse_flex_config(flex_cfg: Mapping[str, Any], sim_options: SimParams) -> None:
    """Copies a config's `flex`."""
    vars(sim_options.flex).update(flex_cfg)


class LineGeometry:
    """A debug shape. It has no lines, since there is no window to draw them in."""

    def __init__(self, *_: object, **__: object) -> None:
        """Takes the arguments of any such shape."""

    def num_lines(self) -> int:
        return 0

    def vertices(self) -> np.ndarray:
        return np.zeros((0, 2), Vec3.dtype)

    def instance_verts(self, pose: object = None) -> np.ndarray:
        return self.vertices()

    def colors(self) -> np.ndarray:
        return np.zeros(0, Vec3.dtype)


AxesGeometry = WireframeBoxGeometry = WireframeBBoxGeometry = WireframeSphereGeometry = LineGeometry


def draw_lines(*_: object, **__: object) -> None:
    """Draws nothing."""


draw_line = draw_lines


def _indent_xml(elem: ElementTree.Element, level: int = 0) -> None:
    """Tasks that write an MJCF call this to lay it out, which no reader needs."""


def _refused(name: str) -> Callable[..., NoReturn]:
    def call(*_: object, **__: object) -> NoReturn:
        raise unsupported(f"gymutil.{name}", "Switch the task's randomisation off.")

    return call


# Early versions of IsaacGymEnvs import these at the top, and call them only to randomise.
get_property_setter_map = _refused("get_property_setter_map")
get_property_getter_map = _refused("get_property_getter_map")
get_default_setter_args = _refused("get_default_setter_args")
generate_random_samples = _refused("generate_random_samples")
get_bucketed_val = _refused("get_bucketed_val")
apply_random_samples = _refused("apply_random_samples")
check_buckets = _refused("check_buckets")
