"""The `Gym`, with the calls that create and step a simulation."""

from __future__ import annotations

import copy
import time
from typing import Callable, NoReturn

import numpy as np

from isaac_eval.gym_api.backend import backend_for, note_created
from isaac_eval.gym_api.calls.actors import ActorCalls
from isaac_eval.gym_api.calls.assets import AssetCalls
from isaac_eval.gym_api.calls.matrices import MatrixCalls
from isaac_eval.gym_api.calls.properties import PropertyCalls
from isaac_eval.gym_api.calls.states import StateCalls
from isaac_eval.gym_api.calls.tensors import TensorCalls
from isaac_eval.gym_api.calls.window import WindowCalls
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.grounds import Plane, from_heightfield, from_mesh
from isaac_eval.gym_api.sim.sim import Sim
from isaac_eval.gym_api.values.enums import SimType
from isaac_eval.gym_api.values.options import HeightFieldParams, PlaneParams, SimParams, TriangleMeshParams


class Gym(AssetCalls, ActorCalls, PropertyCalls, TensorCalls, MatrixCalls, StateCalls, WindowCalls):
    """Isaac Gym's interface. Methods and their parameters have its names, and one that is not here is refused."""

    def __init__(self) -> None:
        self._started = time.monotonic()

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(name)

        def refuse(*_: object, **__: object) -> NoReturn:  # only once called, since tasks keep tables of methods
            raise unsupported(f"gym.{name}")

        return refuse

    def create_sim(
        self,
        compute_device: int = 0,
        graphics_device: int = 0,
        type: int = SimType.SIM_PHYSX,
        params: SimParams | None = None,
    ) -> Sim:
        if type != SimType.SIM_PHYSX:
            raise unsupported("the Flex engine", "Choose PhysX in its config.")
        params = params or SimParams()
        sim = Sim(params, backend_for(compute_device if params.use_gpu_pipeline or params.physx.use_gpu else None))
        note_created(sim)
        return sim

    def prepare_sim(self, sim: Sim) -> bool:
        return sim.tensors is not None

    def destroy_sim(self, sim: Sim) -> None:
        sim.close()

    def get_sim_params(self, sim: Sim) -> SimParams:
        return copy.deepcopy(sim.params)

    def set_sim_params(self, sim: Sim, params: SimParams) -> None:
        sim.set_params(params)

    def add_ground(self, sim: Sim, params: PlaneParams) -> None:
        sim.add_ground(Plane.of(params))

    def add_heightfield(self, sim: Sim, samples: np.ndarray, params: HeightFieldParams) -> None:
        sim.add_ground(from_heightfield(samples, params))

    def add_triangle_mesh(
        self, sim: Sim, vertices: np.ndarray, triangles: np.ndarray, params: TriangleMeshParams
    ) -> None:
        sim.add_ground(from_mesh(vertices, triangles, params))

    def simulate(self, sim: Sim) -> None:
        sim.simulate()

    def fetch_results(self, sim: Sim, wait: bool) -> None:
        """There is nothing to wait for."""

    def get_frame_count(self, sim: Sim) -> int:
        return sim.frames

    def get_sim_time(self, sim: Sim) -> float:
        return sim.frames * sim.params.dt

    def get_elapsed_time(self, sim: Sim) -> float:
        return time.monotonic() - self._started
