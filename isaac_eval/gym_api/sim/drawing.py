"""What the outputs draw of a simulation: its actors' looks, its terrain, and their poses."""

from __future__ import annotations

import dataclasses
import functools
from typing import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.gym_api.sim.grounds import Plane, Terrain
from isaac_eval.gym_api.sim.layout import body_name
from isaac_eval.gym_api.sim.world import World
from isaac_eval.scene.ground import Ground
from isaac_eval.scene.shapes import Scene


class Drawing:
    """Bodies go in Isaac Gym's order. A configuration is `qpos`, the poses of fixed actors, and a shift of it all."""

    def __init__(self, world: World, grounds: Sequence[Plane | Terrain], tile: Ground | None) -> None:
        self._world, self._model = world, world.built.model
        self._data = mujoco.MjData(self._model)
        terrain = next((ground for ground in grounds if isinstance(ground, Terrain)), None)
        self._ground, self._raised = terrain.as_tile() if terrain and not tile else (tile, 0.0)

    @functools.cached_property
    def scene(self) -> Scene:
        actors, model = self._world.actors, self._model
        rows = {model.body(body).name: row for row, body in enumerate(self._world.built.layout.bodies)}
        shapes = []
        for index, actor in enumerate(actors):
            looks = actor.asset.looks()
            shapes += [
                dataclasses.replace(shape, body=rows[body_name(index, looks.bodies[shape.body])])
                for shape in looks.shapes
            ]
        robot = self._world.robot
        names = [
            name if index == robot else f"{actor.name}_{index}_{name}"
            for index, actor in enumerate(actors)
            for name in actor.asset.body_names
        ]
        base = rows[body_name(robot, actors[robot].asset.body_names[0])]
        return Scene(tuple(names), tuple(shapes), base, self._ground)

    def configuration(self, origins: Tensor | None = None) -> Tensor:
        """(num_envs, n): all that decides the poses. On flat ground, each env is moved from its origin to zero."""
        physics = self._world.physics
        shift = physics.state.qpos.new_zeros(len(physics.diverged), 3)
        shift[:, 2] = self._raised
        if origins is not None and self._ground is None:
            shift[:, :2] -= origins[:, :2].to(shift)
        fixed = physics.inputs.mocap_pos.flatten(1), physics.inputs.mocap_quat.flatten(1)
        return torch.cat((physics.state.qpos, *fixed, shift), 1)

    def poses_at(self, configurations: np.ndarray) -> np.ndarray:
        """From (rows, n) to (rows, bodies, 7), as `scene` has them."""
        model, data, bodies = self._model, self._data, self._world.built.layout.bodies
        poses = np.empty((len(configurations), len(bodies), 7), np.float32)
        parts = np.split(configurations, np.cumsum([model.nq, 3 * model.nmocap, 4 * model.nmocap]), axis=1)
        for pose, qpos, positions, rotations, shift in zip(poses, *parts):
            data.qpos, data.mocap_pos.flat, data.mocap_quat.flat = qpos, positions, rotations
            mujoco.mj_kinematics(model, data)
            pose[:, :3], pose[:, 3:] = data.xpos[bodies] + shift, data.xquat[bodies]
        return poses
