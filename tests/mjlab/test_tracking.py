"""mjlab's own tracking task, against the task that is rebuilt from its env.yaml, and followed as it trains."""

import dataclasses
import json
import signal
import subprocess

import mujoco
import numpy as np
import pytest
import torch
from mjlab.asset_zoo.robots.unitree_g1.g1_constants import G1_XML
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers import TerminationTermCfg
from mjlab.tasks.registry import load_env_cfg
from mjlab.tasks.tracking import mdp
from mjlab.tasks.tracking.mdp import metrics
from mjlab.utils.os import dump_yaml

from tests.mjlab.motions import g1_model, write_states
from tests.mjlab.shared import COMPILING, as_arrays, state_of, training
from tests.robots.peer import OUR_PYTHON, ask, assert_same
from tests.support import REPO, scores, wait_until

pytestmark = pytest.mark.slow

TASK, ENVS, STEPS, FRAMES = "Mjlab-Tracking-Flat-Unitree-G1", 6, 14, 30

# Each of its terminations, with a threshold that a few random actions pass.
ENDS = {
    mdp.bad_anchor_pos: {"threshold": 0.05},
    mdp.bad_anchor_pos_z_only: {"threshold": 0.02},
    mdp.bad_anchor_ori: {"threshold": 0.02},
    mdp.bad_motion_body_pos: {"threshold": 0.15},
    mdp.bad_motion_body_pos_z_only: {"threshold": 0.06},
}


def write_motion(path):
    """The G1 drifts, turns and waves all its joints."""
    model, states = g1_model(), []
    swing = np.random.default_rng(0).uniform(-1, 1, model.nv - 6)
    pose = np.clip(0, *(model.jnt_range[1:] @ [[0.8, 0.2], [0.2, 0.8]]).T)
    qpos = np.r_[0.5, -0.3, 0.8, 0.9, 0.03, -0.05, 0.43, pose]
    qpos[3:7] /= np.linalg.norm(qpos[3:7])
    for frame in range(FRAMES):
        qvel = np.r_[0.3, 0.1, 0.0, 0.2, -0.3, 0.8, swing * np.cos(frame / 5)]
        states.append((qpos.copy(), qvel))
        mujoco.mj_integratePos(model, qpos, qvel, 0.02)
    return write_states(path, states)


def settings(motion):
    cfg = load_env_cfg(TASK, play=True)
    cfg.seed, cfg.scene.num_envs, cfg.rewards, cfg.events, cfg.episode_length_s = 0, ENVS, {}, {}, 10.0
    cfg.commands["motion"].motion_file, cfg.commands["motion"].joint_position_range = str(motion), (0.0, 0.0)
    for name in ("body_pos", "body_ori"):
        cfg.observations["actor"].terms[name] = cfg.observations["critic"].terms[name]
    stock = {term.func: term.params for term in cfg.terminations.values()}
    cfg.terminations = {
        function.__name__: TerminationTermCfg(
            func=function, params={"command_name": "motion", **stock.get(function, {}), **params}
        )
        for function, params in ENDS.items()
    }
    return cfg


def in_own_env(env, observation):
    """The state, with positions from each env's origin."""
    state = state_of(env, observation)
    return {**state, "position": state["position"] - env.scene.env_origins}


def judged(env, ends, anchored):
    """Its terminations and errors on the state after a step, against the reference as it stood during that step."""
    command = env.command_manager.get_term("motion")
    following, command.body_pos_relative_w = command.body_pos_relative_w, anchored
    command.time_steps -= 1
    values = {
        "ended": torch.stack([function(env, **params) for function, params in ends], dim=1),
        "body_error": metrics.compute_root_relative_mpkpe(command),
        "global_body_error": metrics.compute_mpkpe(command),
        "joint_error": (command.joint_pos - command.robot_joint_pos).abs().mean(1),
    }
    command.time_steps += 1
    command.body_pos_relative_w = following
    return values


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracking")
    cfg = settings(write_motion(folder / "motion.npz"))
    env = ManagerBasedRlEnv(cfg, device="cpu")
    try:
        dump_yaml(folder / "env.yaml", dataclasses.asdict(cfg))
        terms = list(map(env.termination_manager.get_term_cfg, cfg.terminations))
        ends = [(term.func, dict(term.params)) for term in terms]
        for term in terms:
            term.params["threshold"] = 100.0  # so that no episode restarts
        names, command = list(env.scene["robot"].joint_names), env.command_manager.get_term("motion")
        steps = [as_arrays(in_own_env(env, env.reset()[0]))]
        for _ in range(STEPS):
            anchored = command.body_pos_relative_w.clone()
            values = {**in_own_env(env, env.step(torch.randn(ENVS, len(names)))[0]), **judged(env, ends, anchored)}
            steps.append(as_arrays(values))
    finally:
        env.close()
    theirs = {key: np.stack([step[key] for step in steps if key in step]) for key in steps[-1]}
    np.savez(folder / "states.npz", joint_names=names, **{key: theirs[key] for key in steps[0]})
    return theirs, {key: np.array(value) for key, value in ask("track", folder / "env.yaml", G1_XML).items()}


def test_an_episode_starts_in_the_same_state(both):
    theirs, ours = both
    assert_same({"start": theirs["observation"][0]}, ours, "start", 1e-4)


def test_every_observation_is_the_same(both):
    assert_same(*both, "observation", 1e-4)


def test_every_termination_holds_in_the_same_steps(both):
    shares = both[0]["ended"].mean(axis=(0, 1))
    assert ((shares > 0) & (shares < 1)).all(), shares
    assert_same(*both, "ended", 0)


@pytest.mark.parametrize("metric", ["body_error", "global_body_error", "joint_error"])
def test_the_mean_of_each_error_is_the_same_after_every_step(both, metric):
    theirs, ours = both
    assert_same({metric: theirs[metric].cumsum(0) / np.arange(1, STEPS + 1)[:, None]}, ours, metric, 1e-5)


def test_a_run_is_followed_as_it_trains_and_its_export_alone_gives_the_same_task(tmp_path):
    changes = {
        "env.commands.motion.motion-file": write_motion(tmp_path / "motion.npz"),
        "env.scene.num-envs": ENVS,
        "agent.num-steps-per-env": 8,
    }
    play = [OUR_PYTHON, "-m", "isaac_eval", "play", f"robot={G1_XML}", "headless=True", "eval.episodes=4"]
    play += ["eval.retest_episodes=0", "eval.idle_priority=False"]
    with training(TASK, changes, tmp_path) as (trainer, run):
        with subprocess.Popen([*play, run, "evaluation=True"], cwd=REPO) as player:
            try:
                is_done = lambda: len(scores(run)) == 3 and (run / "eval" / "best.pt").is_file()  # noqa: E731
                wait_until(lambda: is_done() or player.poll() is not None, lambda: trainer.output, COMPILING)
            finally:
                player.send_signal(signal.SIGINT)
        assert player.returncode == 0
        assert trainer.wait() == 0, trainer.output
    assert sorted(line["checkpoint"] for line in scores(run)) == ["model_0.pt", "model_2.pt", "model_4.pt"]
    assert len({line["settings_id"] for line in scores(run)}) == 1
    assert not [
        each for each in json.loads((run / "eval" / "best.json").read_text())["assumptions"] if "leaves out" in each
    ]

    alone = tmp_path / "alone"
    alone.mkdir()
    next(run.glob("*.onnx")).rename(alone / "policy.onnx")
    subprocess.run([*play, alone], cwd=REPO, check=True)
    (exported,), (last,) = scores(alone), scores(run, checkpoint="model_4.pt")
    for name in ("body_error", "joint_error"):
        assert exported["metrics"][name] == pytest.approx(last["metrics"][name], rel=0.1)
