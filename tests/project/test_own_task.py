"""A project's task is built from its checkout, and scored as its own code would play it."""

import json
import sys

import pytest
import torch

import isaac_eval
from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.envs.project import accounting
from isaac_eval.envs.protocol import Instrumented, Steerable, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.gym_api.install import install
from isaac_eval.rollout.scenarios import apply_scenario
from isaac_eval.run import project_simulator, project_task
from isaac_eval.settings import Scenario
from tests.project.walking import QUICK, files_in, network, resolved, save, write_checkout
from tests.support import answer_of, run_cli, run_program, scores

ROBOT, CONFIG, REGISTRY = "walker/envs/robot.py", "walker/envs/config.py", "walker/utils/task_registry.py"
LIMP = {"asset": {"terminate_after_contacts_on": []}, "control": {"stiffness": {"joint": 0.1}}}


def score(checkpoint, checkout, task="plain", **settings):
    return isaac_eval.evaluate(checkpoint, source=checkout, task=task, episodes=4, **settings)


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    return save(tmp_path_factory.mktemp("run"), 1)


def played(env, steps, seed=0):
    actor, observation = network(num_envs=1), env.reset(seed)
    for _ in range(steps):
        step = env.step(actor.act_inference(observation))
        observation = step.observation
        yield step


def test_a_run_is_scored_by_the_projects_reward_and_nothing_is_written_or_printed(checkout, tmp_path):
    save(tmp_path, 0, strength=0.0)
    save(tmp_path, 9)
    before, installed = files_in(checkout), sys.modules.get("rsl_rl")
    status, output = run_cli("play", tmp_path, f"source={checkout}", "task=plain", *QUICK)
    assert status == 0, output
    idle, walking = sorted(scores(tmp_path), key=lambda line: line["epoch"])
    assert walking["return"]["mean"] > 1.5 * idle["return"]["mean"]
    assert (walking["metrics"]["fall_rate"], walking["length"]["mean"]) == (0, 50)
    assert walking["metrics"]["velocity_error"] < 0.3 < idle["metrics"]["velocity_error"]
    terms = [value for name, value in walking["metrics"].items() if name.startswith("reward/")]
    assert sum(terms) == pytest.approx(walking["return"]["mean"], rel=1e-4)
    assert walking["metrics"]["reward/other"] == pytest.approx(0, abs=1e-3)
    best = json.loads((tmp_path / "eval" / "best.json").read_text())
    assert best["epoch"] == 9
    assert any("ground is flat" in sentence for sentence in best["assumptions"])
    assert "The envs are ready" not in output
    assert files_in(checkout) == before
    assert sys.modules.get("rsl_rl") is installed
    assert "walker" not in sys.modules

    status, output = run_cli("play", tmp_path, *QUICK)
    assert status == 2
    assert f"scored with code from {checkout}. If you trust that, name it in source=" in output
    assert "(0 new)" in run_cli("play", tmp_path, f"source={checkout}", *QUICK)[1]


def test_its_steps_are_those_of_the_projects_own_loop(checkout, walker):
    env = resolved(walker, checkout).make_env()
    rewards = torch.stack([step.reward.clone() for step in played(env, 50, seed=3)])
    env.reset(3)
    own, actor = env.own, network(num_envs=1)
    expected = torch.stack([own.step(actor.act_inference(own.obs_buf))[2].clone() for _ in range(50)])
    assert torch.equal(rewards, expected)
    assert not own.cfg.noise.add_noise
    assert not own.cfg.domain_rand.push_robots
    assert own.cfg.commands.ranges.lin_vel_x == [0.4, 0.8]
    assert env.spec.step_time == pytest.approx(0.02)


def test_a_b_a_gives_the_first_score_twice_though_the_task_never_clears_its_history(checkout, tmp_path):
    files = [save(tmp_path, index, "estimator", strength) for index, strength in enumerate((1.0, -1.0))]
    spec = resolved(files[0], checkout, "estimator", episode_seconds=0.4)
    evaluator = make_evaluator(spec)
    a, b = (evaluator.verify(spec.run.format.read(file, spec.job.eval.limits)) for file in files)
    first, other, again = (evaluator.play(weights, 4, 0).returns.tolist() for weights in (a, b, a))
    assert first == again != other


def test_a_robot_that_lies_down_has_fallen_though_the_task_does_not_say_so(checkout, walker):
    env = resolved(walker, checkout, episode_seconds=4, **LIMP).make_env(num_envs=2)
    events = []
    for step in played(env, 80):
        events.append([name for name in ("terminated", "truncated", "first") if getattr(step, name)[0]])
        assert ability(env, Instrumented).terminations()[0].tolist() == [False, "terminated" in events[-1]]
    fell = events.index(["terminated"])
    assert events[fell + 1] == ["first"]
    assert not any(events[:fell])


@pytest.mark.slow
def test_the_replayed_accounting_equals_the_plain_one_through_collapses_and_restarts(checkout, walker, monkeypatch):
    spec, recorded = resolved(walker, checkout, episode_seconds=4, **LIMP), []

    def figures(capture):
        monkeypatch.setattr(accounting, "cpu_capture", capture)
        steps = played(spec.make_env(num_envs=2), 80)
        return torch.stack([torch.stack([*step[1:5], *step.metrics.values()]) for step in steps])

    def recording(work):
        recorded.append(cpu_capture(work))
        return recorded[-1]

    replayed, plain = figures(recording), figures(lambda work: work)
    assert recorded
    assert plain[:, 1].any()
    assert torch.equal(replayed, plain)


@pytest.mark.slow
def test_a_robot_on_a_fixed_base_is_not_taken_to_withstand_pushes(walker, tmp_path):
    checkout = write_checkout(tmp_path, (ROBOT, "gymapi.AssetOptions()", "gymapi.AssetOptions(fix_base_link=True)"))
    with pytest.raises(UsageError, match="needs pushes, which this simulator cannot apply"):
        apply_scenario(resolved(walker, checkout).make_env(num_envs=2), "pushed", Scenario(push=1))


def test_steering_reaches_the_observation_until_it_is_handed_back(checkout, walker):
    env = resolved(walker, checkout, commands={"resampling_time": 0.1}).make_env(num_envs=2)
    assert [(each.low, each.high) for each in env.spec.task.controls] == [(0.4, 0.8), (-0.3, 0.3), (-0.5, 0.5)]
    ability(env, Steerable).steer((-0.5, 0.0, 0.25))
    assert all(step.observation[:, 9:12].tolist() == [[-0.5, 0.0, 0.25]] * 2 for step in played(env, 12))
    ability(env, Steerable).steer(None)
    assert (env.step(torch.zeros(2, 12)).observation[:, 9] >= 0.4).all()
    assert ability(env, Visible).poses()[:, 0, :2].abs().max() < 0.5  # each env has its origin at zero


@pytest.mark.slow
def test_each_scenario_acts_and_leaves_nothing_behind(checkout, walker):
    env = resolved(walker, checkout).make_env(num_envs=2)

    def after(**changes):
        return list(played(apply_scenario(env, "tried", Scenario(**changes)), 12))[-1].observation.clone()

    nominal = after()
    for changes in (
        {"friction": 0.1},
        {"motor": 0.5},
        {"payload": 2},
        {"delay_ms": 5},
        {"push": 1, "push_seconds": 0.1},
    ):
        assert not torch.allclose(after(**changes), nominal), changes
    assert torch.equal(after(), nominal)
    assert env.spec.physics_step == pytest.approx(0.005)


@pytest.mark.parametrize(("terrain", "height"), [("saved", 0.1), ("rough", 0.06)])
def test_the_ground_is_the_projects_own_or_ours_on_request(checkout, walker, terrain, height):
    env = resolved(walker, checkout).make_env({"terrain": terrain}, num_envs=2)
    assert ability(env, Visible).scene().ground.heights.max() == pytest.approx(height, abs=0.002)
    assert not any(step.terminated.any() for step in played(env, 10))
    assert not env.own.cfg.terrain.curriculum


def test_a_setting_that_the_config_lacks_is_refused(checkout, walker):
    with pytest.raises(UsageError, match=r"eval\.task\.control\.action_skale is no setting.*control\.action_scale"):
        resolved(walker, checkout, control={"action_skale": 1})
    with pytest.raises(UsageError, match=r"no eval\.task\.terrain=hills"):
        resolved(walker, checkout, terrain="hills")
    with pytest.raises(UsageError, match=r"registers no task=plane\. Did you mean plain"):
        resolved(walker, checkout, "plane")
    with pytest.raises(UsageError, match=r"with task=\. Choose from: estimator, own_history, plain, two_parts"):
        resolved(walker, checkout, "")


def test_the_source_counts_toward_the_settings_but_its_place_and_its_logs_do_not(checkout, walker, tmp_path):
    moved = write_checkout(tmp_path / "moved")
    (moved / "logs" / "run").mkdir(parents=True)
    (moved / "logs" / "run" / "config.py").write_text("saved = True")
    edited = write_checkout(tmp_path / "edited", (ROBOT, "-4 * error", "-5 * error"))
    own, alike, other = (resolved(walker, each).settings_id for each in (checkout, moved, edited))
    assert own == alike != other


def test_a_source_that_has_moved_on_is_refused_with_both_sizes(walker, tmp_path):
    checkout = write_checkout(tmp_path, (ROBOT, "self.dof_vel, self.actions), dim=1", "self.dof_vel), dim=1"))
    status, output = run_cli("play", walker, f"source={checkout}", "task=plain", *QUICK)
    assert status == 2
    assert "takes 48 observations and gives 12 actions" in output
    assert "has 36 observations and 12 actions" in output


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("print(", "self.obs_buf = 0; self.plot(); print("), "a_package_for_plots is not installed. Run: pip install"),
        (("self.common_step_counter += 1", "self.counter += 1"), r"robot\.py, line \d+: AttributeError.*counter"),
        (("self.obs_buf, None, self.rew_buf,", "self.obs_buf, None, None,"), "without one reward and one done"),
    ],
)
def test_what_fails_in_the_projects_code_is_named(edit, message, walker, tmp_path):
    with pytest.raises(UsageError, match=message):
        resolved(walker, write_checkout(tmp_path, (ROBOT, *edit)))


@pytest.mark.slow
def test_a_task_that_needs_its_randomisation_and_names_cuda_still_plays(walker, tmp_path):
    checkout = write_checkout(
        tmp_path,
        (ROBOT, "        self.motor_strength = self._zeros(1) + 1\n", ""),
        (ROBOT, "torch.tensor([angles], device=self.device)", "torch.tensor([angles], device='cuda:0').cuda()"),
    )
    spec = resolved(walker, checkout)
    assert spec.project.sample.own.motor_strength.unique().tolist() == [1.0]
    assert any("each range at its middle" in sentence for sentence in spec.assumptions())


@pytest.mark.slow
def test_a_task_that_cannot_do_without_its_terrain_gets_it(walker, tmp_path):
    spec = resolved(walker, write_checkout(tmp_path, (ROBOT, "plane = gymapi.PlaneParams()", "plane = self.terrain")))
    assert any("ground is the project's own terrain" in sentence for sentence in spec.assumptions())


@pytest.mark.slow
def test_a_file_for_the_project_to_load_is_never_named_by_the_runs_folder(checkout, tmp_path):
    save(tmp_path, 1)
    (tmp_path / "eval").mkdir()
    named = {"asset": {"file": str(checkout / "resources" / "quadruped.urdf")}}
    for settings in ({"eval.task": named}, {"eval.scenarios": {"other": {"task": named}}}):
        (tmp_path / "eval" / "remembered.yaml").write_text(json.dumps({"version": 1, "settings": settings}))
        status, output = run_cli("play", tmp_path, f"source={checkout}", "task=plain", *QUICK)
        assert status == 2
        assert "asset.file may name a file" in output
    assert resolved(tmp_path / "model_1.pt", checkout, fresh=True, **named).project.sample


@pytest.mark.slow
def test_any_other_project_gives_a_function(checkout, walker, tmp_path, monkeypatch):
    (tmp_path / "my_walker_glue.py").write_text(
        "import walker.envs\n"
        "from walker.utils.task_registry import get_args, task_registry\n"
        "def make(num_envs, device):\n"
        "    cfg = task_registry.get_cfgs('plain')[0].__class__()\n"
        "    cfg.noise.add_noise = cfg.domain_rand.push_robots = cfg.domain_rand.randomize_motors = False\n"
        "    cfg.commands.curriculum, cfg.terrain.mesh_type = False, 'plane'\n"
        "    return task_registry.make_env('plain', get_args(), cfg)\n"
    )
    monkeypatch.chdir(tmp_path)
    by_function = score(walker, checkout, "my_walker_glue:make", activation="elu")
    assert by_function["return"] == score(walker, checkout)["return"]


@pytest.mark.slow
def test_a_refusal_inside_a_checkout_suggests_it(tmp_path):
    checkout = write_checkout(tmp_path)
    for task, words in (("plain", ()), ("estimator", ()), ("plain", ("task=plain",)), ("plain", ("task=go2",))):
        run = save(checkout / "logs" / task / "Jan01", 1, task).parent
        answer, _ = answer_of("play", run, *words, *QUICK)
        assert f"add source={checkout}." in answer["error"]


@pytest.mark.slow
def test_a_projects_own_script_runs_on_our_physics_and_its_checkpoints_are_scored(tmp_path):
    checkout = write_checkout(tmp_path)
    words = ("--task=estimator", "--num_envs=2", f"--log_root={tmp_path / 'run'}")
    script = checkout / "walker/scripts/train.py"
    assert "Iteration 1" in run_program("-m", "isaac_eval.script", f"source={checkout}", script, *words, cwd=tmp_path)
    assert run_cli("play", tmp_path / "run", f"source={checkout}", "task=estimator", *QUICK)[0] == 0
    assert {line["epoch"] for line in scores(tmp_path / "run")} <= {0, 1}
    assert len(scores(tmp_path / "run")) >= 1


@pytest.mark.slow
def test_the_viewer_races_and_steers_a_network_of_the_projects_own(checkout, tmp_path):
    from isaac_eval.app.view import build_setup
    from isaac_eval.viewer.checkpoint_loader import GHOST, MAIN

    files = [save(tmp_path, index, "own_history", strength) for index, strength in enumerate((1.0, 0.0))]
    spec = resolved(files[0], checkout, "own_history")
    simulation = build_setup(spec.job).simulation
    for role, file in zip((MAIN, GHOST), files):
        simulation.load(role, simulation.verify(spec.run.format.read(file, spec.job.eval.limits)))
    simulation.steer((0.6, 0.0, 0.0))
    for _ in range(40):
        simulation.step()
    frame = simulation.frame(beside=True)
    assert frame.robots.poses[0, 0, 0] > 0.25 > frame.ghosts.poses[0, 0, 0]
    assert simulation.command_and_actual()[0].tolist() == pytest.approx([0.6, 0.0, 0.0])


@pytest.mark.slow
def test_its_usd_stage_opens_and_shows_the_robot_walking(checkout, tmp_path):
    from pxr import Usd, UsdGeom

    save(tmp_path, 1)
    assert run_cli("play", tmp_path, f"source={checkout}", "task=plain", "usd=True", *QUICK)[0] == 0
    stage = Usd.Stage.Open(str(tmp_path / "eval" / "usd" / "latest.usdc"))
    shapes = [UsdGeom.Xformable(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Gprim)]
    first, last = (
        shapes[len(shapes) // 2].ComputeLocalToWorldTransform(time).ExtractTranslation()
        for time in (stage.GetStartTimeCode(), stage.GetEndTimeCode())
    )
    assert last[0] - first[0] > 0.25


@pytest.mark.slow
def test_in_isaac_gym_itself_one_env_serves_for_all(checkout, tmp_path, monkeypatch):
    """Our API stands in for it here."""
    install()
    monkeypatch.setattr(project_simulator, "real_one_exists", lambda: True)
    monkeypatch.setattr(project_task, "_samples", {})
    file = save(tmp_path, 1, "estimator")
    result = score(file, checkout, "estimator", num_envs=4)
    assert result["settings"]["simulator"] == "isaacgym"
    assert result["length"]["mean"] == 50
    with pytest.raises(UsageError, match="one simulator in a process"):
        score(file, checkout, "estimator", scenarios={"short": {"task": {"episode_seconds": 0.5}}})
    assert score(file, checkout, "estimator", simulator="mujoco")["settings"]["simulator"] == "mujoco"
