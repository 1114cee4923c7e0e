"""What the viewer's tests share."""

import contextlib
import threading

import numpy as np
import torch
import yaml

from isaac_eval.app.view import build_setup, open_viewer
from isaac_eval.envs.protocol import Step, Visible, ability
from isaac_eval.plain_data import from_plain
from isaac_eval.settings import Job
from isaac_eval.trees import merge
from isaac_eval.viewer.checkpoint_loader import MAIN
from isaac_eval.viewer.run_status import UNREAD
from isaac_eval.viewer.session import Session
from tests.support import run_cli, wait_until
from tests.toys import toy_run

FAST = {
    "eval": {"poll_seconds": 0.05, "settle_seconds": 0.2, "device": "cpu", "idle_priority": False},
    "viewer": {"port": 0, "num_envs": 4},
}


def job_for(run, **settings):
    return from_plain(Job, merge({**FAST, "target": str(run), "follow": True}, settings))


def pixel_run(folder):
    """A run with no checkpoint, on an env that gives only pictures. It needs imports=[tests.toys]."""
    config = toy_run(folder, sees="image") / "toy.yaml"
    layer = {"filters": 2, "kernel_size": 3, "strides": 2, "padding": 0}
    cnn = {"type": "conv2d", "activation": "relu", "initializer": {"name": "default"}, "convs": [layer]}
    config.write_text(yaml.safe_dump(merge(yaml.safe_load(config.read_text()), {"params": {"network": {"cnn": cnn}}})))
    return folder


def score(run, *settings):
    cheap = ("headless=True", "eval.episodes=8", "eval.retest_episodes=0", "eval.device=cpu", "eval.settle_seconds=0")
    status, output = run_cli("play", f"dir_to_monitor={run}", *cheap, *settings)
    assert status == 0, output


@contextlib.contextmanager
def serving(run, **settings):
    """The whole viewer, on a thread of this process. Yields its server."""
    with open_viewer(job_for(run, **settings)) as (server, loop):
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            yield server
        finally:
            loop.stop()
            thread.join()


@contextlib.contextmanager
def session_on(run, loaded=True, **settings):
    """A session that only the test steps."""
    with contextlib.closing(Session(job_for(run, **settings))) as session:
        session.loader.watched.set()
        session.use_setup(build_setup(session.job))
        serve_until(session, lambda: session.status is not UNREAD and (MAIN in session.playing or not loaded))
        yield session


def serve_until(session, condition):
    wait_until(lambda: [session.serve(0), condition()][1], lambda: session.status)


def advance(session, steps):
    for _ in range(steps):
        session.show.step()
    return session.frame()


class Daydream:
    """A stand-in for a learned world model: it gives pictures and observations, and has no state to take."""

    def __init__(self, first):
        self.spec = first.spec
        self.actions = []

    def reset(self, seed):
        self.actions.clear()
        return torch.zeros(self.spec.rows, *self.spec.observation_shape)

    def step(self, actions):
        self.actions.append(actions.clone())
        no = torch.zeros(self.spec.rows, dtype=torch.bool)
        return Step(torch.zeros(self.spec.rows, *self.spec.observation_shape), no.float(), no, no, no)

    def pixels(self, index):
        return np.full((10, 12, 3), 200, np.uint8)

    def close(self):
        pass


class FarAhead(Daydream):
    """Its robots are the first env's, 50 m farther along x."""

    def __init__(self, first):
        super().__init__(first)
        self._first = ability(first, Visible)

    def scene(self):
        return self._first.scene()

    def poses(self):
        return self._first.poses() + torch.tensor((50.0, 0, 0, 0, 0, 0, 0))


def not_an_env(first):
    return "a model"
