"""Only a passed check of the very weights and wiring earns "Ship", and every output says the same."""

import json
import random
import shutil

import pytest

from tests.deploy.runs import blind_env, blind_walker
from tests.robots.runs import ACTION_SCALE, STIFFNESS, isaaclab_env, walker, write_run
from tests.run.walking import (
    CHECK,
    FEW,
    IMPOSSIBLE,
    LOOSE,
    PLAY,
    exported,
    metadata,
    says_ship,
    scored_run,
    stored,
    succeeds,
)
from tests.support import answer_of, make_run, run_cli, save_untrained


def page(run):
    return (run / "eval" / "report.html").read_text()


def test_a_best_that_was_never_checked_is_not_shipped(run):
    assert "Best, not checked" in succeeds("report", run)
    assert not says_ship(page(run))


def test_a_failed_check_stands_in_every_output_though_an_earlier_one_passed(run):
    succeeds("check", run, LOOSE, *CHECK)
    succeeds("report", run)
    assert "Ship. It passed its check: max.fall_rate=0.9." in succeeds("export", run)
    assert run_cli("check", run, IMPOSSIBLE, *CHECK)[0] == 3
    assert not says_ship(page(run))
    assert exported(run, "verdict")["title"] == "Do not ship"
    for command in (("report",), ("export",), ("play", *PLAY)):
        assert "Do not ship. It failed its check: min.return=1000 is not met" in succeeds(*command, run)


@pytest.mark.parametrize("mistake", ["max.fall_rat=0.1", "episodes=8", "eval.task.stifness=3", "max.fall_rate=5"])
def test_a_check_that_is_refused_leaves_no_pass_standing(run, mistake):
    succeeds("check", run, LOOSE, *CHECK)
    assert run_cli("check", run, mistake, *CHECK)[0] == 2
    assert not stored(run, "check.json")["passed"]
    assert not says_ship(succeeds("report", run))


@pytest.mark.parametrize(
    "words",
    [(LOOSE, "eval.task.stiffness=17"), ("max.stiff.fall_rate=0.9", "eval.scenarios.stiff.task.stiffness=17")],
    ids=["the task", "a scenario"],
)
def test_a_check_of_other_wiring_ships_nothing(run, words):
    assert not says_ship(succeeds("check", run, *words, *CHECK))
    assert not says_ship(succeeds("report", run) + succeeds("export", run))


def test_a_check_of_another_checkpoint_leaves_the_bests_verdict(run, tmp_path):
    succeeds("check", run, LOOSE, *CHECK)
    other = write_run(tmp_path / "other", isaaclab_env(1.0), {1: walker(0.01)})[0] / "model_1.pt"
    (run / "aside").mkdir()
    robot, out = f"robot={tmp_path / 'other' / 'quadruped.urdf'}", f"eval.out={run / 'eval'}"
    assert run_cli("check", shutil.move(other, run / "model_1.pt"), robot, out, IMPOSSIBLE, *CHECK)[0] == 3
    assert says_ship(succeeds("report", run))


def test_the_verdict_says_first_that_the_best_falls_in_half_of_a_scenario(run):
    output = succeeds("play", run, *PLAY, "eval.scenarios.blind.task.observations.projected_gravity.scale=-1")
    assert "of its episodes under blind" in output.partition("Best:")[2]


def test_the_verdict_says_first_that_the_best_has_no_margin(tmp_path):
    run = make_run(tmp_path / "run", "Cartpole")
    save_untrained(run, 1)
    succeeds("margins", run, "axes=[noise]", *FEW)
    assert "It has no margin" in succeeds("report", run)


def test_the_verdict_says_that_the_best_cannot_be_told_from_the_untrained_policy(tmp_path):
    run, robot = write_run(tmp_path, isaaclab_env(1.0), {0: walker(0.001), 5: walker()})
    assert "untrained epoch 0" in succeeds("play", run, robot, *PLAY).partition("Best:")[2]


def test_assumptions_are_in_the_results_the_best_the_report_and_the_export(tmp_path):
    env = isaaclab_env(0.5)
    env["scene"]["robot"]["actuators"]["legs"]["joint_names_expr"].append("tail_joint")
    run, _ = scored_run(tmp_path, env=env)
    succeeds("report", run)
    succeeds("export", run)
    line = json.loads((run / "eval" / "results.jsonl").read_text().splitlines()[0])
    for assumptions in (line["assumptions"], stored(run, "best.json")["assumptions"], exported(run, "assumptions")):
        assert any("tail_joint" in sentence for sentence in assumptions)
    assert "tail_joint" in page(run)


class History:
    """Does at random what a user might, and notes what each check really played, from inside the simulator."""

    def __init__(self, folder, seed, monkeypatch, is_blind):
        """Only a policy that `is_blind` to its velocity can be exported for Unitree's controller."""
        from isaac_eval.robustness.trials import Trials

        self.env, self.walker = (blind_env(), blind_walker) if is_blind else (isaaclab_env(1.0), walker)
        self.run, robot = write_run(folder, self.env, {350: self.walker()})
        succeeds("play", self.run, robot, *PLAY)
        self.folder, self.random, self.monkeypatch = folder, random.Random(seed), monkeypatch
        self.model = folder / "quadruped.urdf"
        self.passed = {}  # by what was played: whether its last check passed
        self.file_passed = {}  # likewise, of a check of a deployment file alone that came after it
        self.at_export = {}  # by an export's path: the robot's file when it was written
        self.exports = [self.run / "eval" / name for name in ("best.onnx", "unitree/best/exported/policy.onnx")]
        self.played = set()
        play = Trials.play

        def spy(trials, *arguments, **more):
            contract = trials.evaluator.stepper().env.task.built.contract
            self.played.add((trials.weights.digest, contract.stiffness, contract.action_scale, self.model.read_text()))
            return play(trials, *arguments, **more)

        monkeypatch.setattr(Trials, "play", spy)

    def wiring(self):
        return self.random.choice(
            [(), (), (), ("fresh=True",), ("eval.task.episode_seconds=0.9",)]
            + [(f"eval.task.stiffness={value}",) for value in (STIFFNESS, 17.0)]
            + [(f"eval.task.action_scale={value}",) for value in (ACTION_SCALE, 0.68)]
        )

    def command(self, *words):
        """One in four is interrupted at one of its writes."""
        import os

        left, replace = [self.random.randrange(6) if self.random.random() < 0.25 else -1], os.replace

        def interrupting(*paths):
            left[0] -= 1
            if left[0] == -1:
                raise KeyboardInterrupt
            replace(*paths)

        with self.monkeypatch.context() as patch:
            patch.setattr(os, "replace", interrupting)
            return run_cli(*words)

    def play(self):
        return self.command("play", self.run, *PLAY, *self.wiring())

    def margins(self):
        return self.command("margins", self.run, "axes=[motor]", "eval.episodes=4", *self.wiring())

    def check(self):
        requirement = self.random.choice([LOOSE, LOOSE, LOOSE, IMPOSSIBLE, "max.nothing=1"])
        return self.checked(requirement, *self.wiring())

    def check_preflight(self):
        requirement = f"max.preflight/handover/chatter={self.random.choice([50, 50, 0])}"
        return self.checked(requirement, "eval.preflight_episodes=2", *self.wiring())

    def check_file(self):
        """The last export's deploy.yaml, as it is or with another control period."""
        path = self.exports[1].parents[1] / "params" / "deploy.yaml"
        if path.exists() and self.random.random() < 0.3:
            text, path = path.read_text(), self.folder / "edited.yaml"
            path.write_text(text.replace("step_dt: 0.02", "step_dt: 0.04"))
        return self.checked(f"deploy={path}", *self.wiring())

    def checked(self, requirement, *words):
        self.played = set()
        status, output = self.command("check", self.run, requirement, *CHECK, *words)
        if "passes the check" in output or status == 3:
            (played,) = self.played
            is_of_file = requirement.startswith("deploy=")
            self.file_passed[played] = status != 3 or not is_of_file
            if not is_of_file:
                self.passed[played] = status != 3
        return status, output

    def may_ship(self, played):
        return self.passed.get(played) and self.file_passed[played]

    def export(self, *words):
        file = self.exports[bool(words)]
        before = file.stat().st_ino if file.exists() else None
        outcome = self.command("export", self.run, *words, *self.wiring())
        if file.exists() and file.stat().st_ino != before:
            self.at_export[file] = self.model.read_text()
        return outcome

    def export_unitree(self):
        return self.export("format=unitree")

    def edit_robot(self):
        limit = self.random.choice(['velocity="1', 'velocity="2'])
        self.model.write_text(self.model.read_text().replace('velocity="', limit, 1))
        return 0, ""

    def train_on(self):
        epoch = self.random.randrange(400, 10_000)
        text = self.model.read_text()
        write_run(self.folder, self.env, {epoch: self.walker(epoch / 1e6)})
        self.model.write_text(text)
        return 0, ""

    def exports_that_ship(self):
        """Asserts that they may."""
        files = [file for file in self.exports if file.exists() and says_ship(str(metadata(file)))]
        for file in files:
            held = metadata(file)
            gains, scales = json.loads(held["stiffness"]), json.loads(held["action_scale"])
            assert self.may_ship((held["weights"], gains[0], scales[0], self.at_export[file]))
        return files


USUAL = ["play", "check", "check", "check", "export", "export", "margins", "edit_robot", "train_on"]
TO_THE_ROBOT = ["play", "check", "edit_robot", "train_on", *["check_preflight", "export_unitree", "check_file"] * 3]
SLOW_HISTORIES = [*((seed, USUAL) for seed in range(1, 12)), *((seed, TO_THE_ROBOT) for seed in range(12, 18))]


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, USUAL), *(pytest.param(*each, marks=pytest.mark.slow) for each in SLOW_HISTORIES)]
)
def test_after_any_history_ship_stands_only_on_a_passed_check_of_what_the_export_holds(
    tmp_path, monkeypatch, seed, steps
):
    history = History(tmp_path, seed, monkeypatch, is_blind=steps is TO_THE_ROBOT)
    for step in history.random.choices(steps, k=14):
        status, output = getattr(history, step)()
        assert status in (0, 2, 3, 130), output
        history.exports_that_ship()
        best = answer_of("report", history.run)[0]["rankings"][0][0]["best"]
        assert says_ship(page(history.run)) == (best["verdict"]["title"] == "Ship")
        if best["verdict"]["title"] == "Ship":
            assert any(history.may_ship(played) for played in history.passed if played[0] == best["weights"])
    # And it does stand there.
    succeeds("play", history.run, *PLAY)
    history.played = set()
    succeeds("check", history.run, LOOSE, *CHECK)
    played = history.played.pop()
    history.passed[played] = history.file_passed[played] = True
    words = ["format=unitree"] if steps is TO_THE_ROBOT else []
    succeeds("export", history.run, *words)
    history.at_export[history.exports[bool(words)]] = history.model.read_text()
    assert history.exports[bool(words)] in history.exports_that_ship()


def test_an_export_is_checked_only_with_the_contract_that_it_holds(run):
    succeeds("export", run, "eval.task.action_scale=0.65")
    status, output = run_cli("check", run / "eval" / "best.onnx", LOOSE, *CHECK)
    assert status == 2
    assert "another action_scale" in output
    assert says_ship(succeeds("check", run / "eval" / "best.onnx", LOOSE, *CHECK, "eval.task.action_scale=0.65"))


def test_a_policy_that_stands_still_does_not_work_under_slow_commands_either(tmp_path):
    env, still = isaaclab_env(1.0), {key: value * (not key.startswith("mlp.4")) for key, value in walker().items()}
    env["commands"]["base_velocity"]["ranges"].update(lin_vel_x=(-0.3, 0.3), lin_vel_y=(-0.2, 0.2))
    run, robot = write_run(tmp_path, env, {1: still})
    best = answer_of("play", run, robot, *PLAY, "eval.episodes=32")[0]["best"]
    assert best["metrics"]["idle_tracking"] > 0.8
    assert "not_working" in best["caveats"]


def test_no_file_of_ours_keeps_a_ship_that_has_been_lost(run):
    succeeds("check", run, LOOSE, *CHECK)
    succeeds("export", run / "model_350.pt")
    succeeds("report", run.parent)
    assert says_ship((run.parent / "report.html").read_text())
    assert run_cli("check", run, IMPOSSIBLE, *CHECK)[0] == 3
    assert not (run.parent / "report.html").exists()
    succeeds("check", run, LOOSE, *CHECK)
    assert says_ship(str(metadata(run / "eval" / "model_350.onnx")))
    assert "Do not ship" in succeeds("play", run, *PLAY, "eval.scenarios.weak.motor=0.05")
    assert not (run / "eval" / "model_350.onnx").exists()
    assert says_ship(succeeds("play", run, *PLAY, "eval.scenarios.weak=null"))


def test_the_caveats_of_one_wiring_are_not_held_against_another(run):
    assert "not_working" in succeeds("play", run, *PLAY, "eval.task.action_scale=0.02")
    succeeds("check", run, LOOSE, *CHECK, "fresh=True")
    assert says_ship(succeeds("export", run, "fresh=True"))


@pytest.mark.parametrize(
    ("file", "key"),
    [("checks.jsonl", "limit"), ("checks.jsonl", "differs"), ("best.json", "assumptions"), ("best.json", "arguments")],
)
def test_a_damaged_record_stops_no_command_and_ships_nothing_more(run, file, key):
    assert run_cli("check", run, IMPOSSIBLE, *CHECK)[0] == 3
    path = run / "eval" / file
    path.write_text(path.read_text().replace(f'"{key}": ', f'"{key}": null, "was": '))
    assert not says_ship(succeeds("play", run, *PLAY) + succeeds("report", run))
