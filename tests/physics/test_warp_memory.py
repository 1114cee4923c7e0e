"""A closed simulator must not keep a GPU's memory until Python happens to collect garbage."""

import weakref

from isaac_eval.capture.garbage import collection_paused
from tests.envs.contract import play
from tests.tasks.building import build


def test_warps_arrays_and_graph_go_with_the_last_reference():
    build("Ant", warp=True)  # compiling is no part of it
    with collection_paused():
        env = build("Ant", warp=True)
        play(env, 2)
        physics = env.physics
        parts = {
            "physics": physics,
            "graph": physics.stepping.graph,
            "state": physics._data.qpos,
            "constraints": physics._data.efc.J,
            "model": physics._model.body_mass,
            "reactions": physics._arrays.reactions,
        }
        references = {name: weakref.ref(part) for name, part in parts.items()}
        env.close()
        del env, physics, parts
        assert [name for name, reference in references.items() if reference() is not None] == []
