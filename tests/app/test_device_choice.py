"""eval.device=auto. torch's count of devices and the timings are stand-ins."""

import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.run.device_choice import choose_device, decide, keep_choice
from isaac_eval.settings import EvalSettings
from tests.stand_in_gpu import plan_for, relabel_as_the_release, score_as_planned
from tests.support import make_run, save_untrained
from tests.toys import save_constant, toy_run


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path / "run")


@pytest.fixture
def said(caplog):
    def lines(resolved):
        caplog.set_level("INFO", "isaac_eval")
        caplog.clear()
        resolved.explain()
        return caplog.messages

    return lines


def timings(**seconds):
    """A stand-in for timing a simulator. Timing a kind of device that is not named fails the test."""

    def seconds_per_score(resolved):
        outcome = seconds.get(resolved.device.partition(":")[0])
        if outcome is None:
            pytest.fail(f"{resolved.device} was timed")
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return seconds_per_score


def keep(run, device):
    (run / "eval").mkdir(exist_ok=True)
    keep_choice(plan_for(run, gpus=2, device=device))


@pytest.mark.parametrize(
    ("gpu_seconds", "cpu_seconds", "device", "phrase", "warns"),
    [
        (1.2, 1, "cuda:0", "60 s at eval.gpu_share=0.02, within eval.target_lag=60", False),
        (3, 8, "cpu", "8 s there, and on cuda:0 150 s", False),
        (3, 90, "cpu", "needs eval.device=cuda:0 eval.gpu_share=0.05.", True),
        (3, 200, "cuda:0", "on the CPU it takes 200 s. The target needs eval.gpu_share=0.05.", True),
        (90, math.inf, "cuda:0", "Even the whole GPU would miss it", True),
    ],
)
def test_the_decision_and_its_reason(gpu_seconds, cpu_seconds, device, phrase, warns):
    chosen, reason = decide("cuda:0", gpu_seconds, cpu_seconds, EvalSettings())
    assert chosen == device
    assert phrase in reason.text
    assert reason.warns == warns


@given(st.floats(1.21, 60))
def test_the_share_that_is_offered_is_enough_and_little_more(gpu_seconds):
    _, reason = decide("cuda:0", gpu_seconds, math.inf, EvalSettings())
    share = float(re.search(r"needs eval.gpu_share=(.+)\.$", reason.text)[1])
    assert share <= min(1, 1.1 * gpu_seconds / 60)
    assert not decide("cuda:0", gpu_seconds, math.inf, EvalSettings(gpu_share=share))[1].warns


@pytest.mark.parametrize("device", ["auto", ""])
def test_without_a_gpu_nothing_is_timed_or_said(run, said, device):
    resolved = choose_device(plan_for(run, gpus=0, follow=True, device=device), timings())
    assert [line.partition(":")[0] for line in said(resolved)] == ["Scoring Cartpole in mujoco on cpu"]


@pytest.mark.parametrize(
    ("given", "seconds", "device", "phrase"),
    [
        ({"follow": False}, {}, "cuda:0", "eval.gpu_share does not apply"),
        ({"training_device": "cpu"}, {}, "cpu", "training's simulator runs there"),
        ({"training_device": "cuda:1"}, {"cuda": 1}, "cuda:1", "within eval.target_lag"),
        ({}, {"cuda": 3, "cpu": 8}, "cpu", "misses eval.target_lag"),
        ({"device": "cuda:0"}, {"cuda": 3}, "cuda:0", "needs eval.gpu_share=0.05"),
        ({}, {"cuda": RuntimeError("out of memory\nmore"), "cpu": 8}, "cpu", "failed: RuntimeError: out of memory"),
        ({}, {"cuda": 3, "cpu": UsageError("no such env")}, "cuda:0", "the CPU failed (no such env)"),
    ],
)
def test_one_line_names_the_device_and_why(run, said, given, seconds, device, phrase):
    resolved = choose_device(plan_for(run, gpus=2, **{"follow": True, **given}), timings(**seconds))
    assert resolved.device == device
    what, where = said(resolved)
    assert device not in what
    assert re.fullmatch(f"Scoring on {device}: .*{re.escape(phrase)}.*", where)


def test_a_gpu_that_warp_cannot_use_is_not_timed(run, caplog):
    resolved = plan_for(run, follow=True, warp_problem="This stand-in has an old driver.")
    assert choose_device(resolved, timings()).device == "cpu"
    assert "This stand-in has an old driver." in caplog.text


def test_an_explicit_cpu_is_not_timed(run):
    assert choose_device(plan_for(run, follow=True, device="cpu"), timings()).device == "cpu"


def test_an_explicit_gpu_that_fails_is_not_replaced(run):
    with pytest.raises(RuntimeError, match="out of memory"):
        choose_device(plan_for(run, follow=True, device="cuda"), timings(cuda=RuntimeError("out of memory")))


def test_a_mistake_that_fails_on_both_devices_is_reported_as_itself(run):
    mistake = UsageError("no such env")
    with pytest.raises(UsageError, match=r"^no such env$"):
        choose_device(plan_for(run, follow=True), timings(cuda=mistake, cpu=mistake))


def test_a_users_own_env_is_not_tried_on_the_cpu(tmp_path, said):
    resolved = choose_device(plan_for(toy_run(tmp_path / "run"), follow=True), timings(cuda=3))
    assert "is not moved to the CPU. The target needs eval.gpu_share=0.05." in said(resolved)[1]


@pytest.mark.parametrize("follow", [True, False])
@pytest.mark.parametrize(("gpu_seconds", "device"), [(1, "cuda:0"), (3, "cpu")])
def test_later_scorers_keep_the_choice_without_timing(run, gpu_seconds, device, follow):
    (run / "eval").mkdir()
    keep_choice(choose_device(plan_for(run, follow=True), timings(cuda=gpu_seconds, cpu=8)))
    assert json.loads((run / "eval" / "device.json").read_text()) == {"version": 1, "device": device}
    for target in (run, save_untrained(run, 1)):
        assert choose_device(plan_for(target, follow=follow), timings()).device == device


def test_auto_continues_with_the_explicit_device_that_was_used_last(run):
    for device in ("cpu", "cuda:1", "cpu"):
        keep(run, device)
        assert plan_for(run, gpus=2).device == device


@pytest.mark.parametrize("given", [{"gpus": 1}, {"gpus": 2, "training_device": "cuda:0"}])
def test_a_kept_gpu_may_be_another_card(run, given):
    keep(run, "cuda:1")
    assert plan_for(run, **given).device == "cuda:0"


def test_a_kept_gpu_gives_the_cpu_where_there_is_none_and_is_not_forgotten(run, said):
    keep(run, "cuda:0")
    resolved = plan_for(run, gpus=0)
    assert said(resolved)[1].startswith("Scoring on cpu: this run was scored on cuda:0, but no GPU")
    keep_choice(resolved)
    assert plan_for(run).device == "cuda:0"


@pytest.mark.parametrize(("gpu_epochs", "device"), [((), "cpu"), ((1, 2), "cuda:0"), ((2,), "cuda:0"), ((1,), "cpu")])
def test_in_a_folder_of_the_first_release_the_best_tells_the_device(tmp_path, gpu_epochs, device):
    run = toy_run(tmp_path / "run")
    for epoch in (1, 2):
        save_constant(run, epoch, epoch / 2)
    score_as_planned(plan_for(run, device="cpu"))
    relabel_as_the_release(run, gpu_epochs)
    assert choose_device(plan_for(run, follow=True), timings()).device == device


@pytest.mark.parametrize("content", ["", '{"version": 1, "device": "tpu"}', '{"version": 1, "device": []}'])
def test_a_damaged_choice_is_made_anew(run, content):
    (run / "eval").mkdir()
    (run / "eval" / "device.json").write_text(content)
    keep_choice(choose_device(plan_for(run, follow=True), timings(cuda=3, cpu=8)))
    assert plan_for(run).kept_device == "cpu"


def test_the_choice_of_a_later_version_is_left_alone(run):
    (run / "eval").mkdir()
    (run / "eval" / "device.json").write_text('{"version": 2}')
    with pytest.raises(UsageError, match="newer isaac-eval"):
        keep_choice(plan_for(run))


def test_keeping_the_choice_makes_no_folder_and_does_not_fail_without_one(run):
    keep_choice(plan_for(run))
    assert not (run / "eval").exists()


def test_evaluate_keeps_no_choice(run):
    (run / "eval").mkdir()
    isaac_eval.evaluate(save_untrained(run, 1), episodes=1)
    assert not list((run / "eval").iterdir())
