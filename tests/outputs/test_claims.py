"""No output claims more than is known, or outlives what it describes. Runs are scored as a user would score them."""

import csv
import html
import json
import re
import shlex
import shutil

import onnxruntime
import pytest

from isaac_eval.viewer.checkpoint_loader import BEST, MAIN
from isaac_eval.viewer.page.header import header
from tests import toys
from tests.outputs.report.runs import page_of, rewrite, succeed, verdict_in, words_in
from tests.support import answer_of, run_cli, scores
from tests.viewer.viewing import serve_until, session_on

QUICK = ("headless=True", "eval.episodes=8", "eval.num_envs=8", "eval.retest_episodes=16", "eval.confirm_episodes=16")


def play(run, *settings):
    return succeed("play", f"dir_to_monitor={run}", *QUICK, *settings)


def new_run(folder, actions, first_epoch=1, **env_config):
    """A checkpoint's return is five times its action."""
    run = toys.toy_run(folder, length=5, **env_config)
    for epoch, action in enumerate(actions, first_epoch):
        toys.save_constant(run, epoch, action)
    return run


def best_of(run):
    return json.loads((run / "eval/best.json").read_text())


def says_ship(text):
    return bool(re.search(r"(?<!Do not )\bship\b", text, re.IGNORECASE))


def metadata_of(path):
    return onnxruntime.InferenceSession(str(path)).get_modelmeta().custom_metadata_map


def paste(command):
    words = shlex.split(command)
    return succeed(*words[words.index("play") :])


def check_every_output_shows(run, caveat):
    """Returns its note."""
    (reported, report), (exported, export) = answer_of("report", run), answer_of("export", run)
    assert not says_ship(words_in(page_of(run / "eval")) + report + export)
    metadata = metadata_of(run / "eval/best.onnx")
    assert json.loads(metadata["caveats"]) == [caveat]
    note = json.loads(metadata["caveat_notes"])[caveat]
    assert exported["best"]["caveats"] == reported["rankings"][0][0]["best"]["caveats"] == [caveat]
    with session_on(run, imports=["tests.toys"]) as session:
        session.choose(MAIN, BEST)
        serve_until(session, lambda: session.playing[MAIN].choice == BEST)
        viewer = words_in(header(session))
    for text in (verdict_in(run / "eval"), report, export, viewer):
        assert f"({caveat}): {note}" in text
    return note


def interrupt_after_the_first_score(run, monkeypatch):
    def press_ctrl_c(_):
        if (run / "eval/best.json").exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(toys.Toy, "_misbehave", press_ctrl_c)
        assert run_cli("play", f"dir_to_monitor={run}", *QUICK)[0] == 130


def test_after_ctrl_c_report_and_export_give_the_command_that_finishes_the_work(tmp_path, monkeypatch):
    run = new_run(tmp_path / "my run", [0.9, 0.5, 0.1])
    interrupt_after_the_first_score(run, monkeypatch)
    early = best_of(run)
    assert early["epoch"] == 3

    paste(check_every_output_shows(run, "incomplete").rpartition(": ")[2])
    assert best_of(run)["settings_id"] == early["settings_id"]
    assert "Best, not checked: epoch 1" in verdict_in(run / "eval")
    assert "Caveat" not in succeed("export", run)
    assert metadata_of(run / "eval/best.onnx")["caveats"] == "[]"


def test_a_ranking_is_not_final_while_any_run_is_unfinished(tmp_path, monkeypatch):
    play(new_run(tmp_path / "done", [0.5]))
    interrupt_after_the_first_score(new_run(tmp_path / "cut", [0.9, 0.1]), monkeypatch)
    assert re.search(r"Best so far \(cut\).*Caveat \(incomplete\)", succeed("report", tmp_path), re.S)
    assert not says_ship(words_in(page_of(tmp_path)))
    assert re.search(r"not final.*Best so far: epoch 2 of cut.*Caveat \(incomplete\)", verdict_in(tmp_path))


COLLAPSES = ("sigma=3", "eval.scenarios.shaky.sampled=True", "eval.episodes=32")


def test_a_best_that_collapses_under_a_scenario_has_that_in_its_verdict(tmp_path):
    run = new_run(tmp_path / "run", [0.2, 0.9])
    console = play(run, *COLLAPSES)
    note = check_every_output_shows(run, "stress")
    assert "shaky" in note
    assert note in console

    play(new_run(tmp_path / "other", [0.1]), *COLLAPSES)
    assert note in play(tmp_path, *COLLAPSES)
    assert note in succeed("report", tmp_path)
    assert note in verdict_in(tmp_path)
    assert not says_ship(words_in(page_of(tmp_path)))
    assert note in succeed("export", run / "eval/best.pth", f"out={tmp_path / 'by name.onnx'}")


def test_a_stored_caveat_stays_text_in_every_output_and_no_other_run_is_shipped_over_it(tmp_path):
    run, note = new_run(tmp_path / "run", [0.5]), "It does <b>not</b> work in this stand-in."
    play(run)
    stored = {**best_of(run), "caveats": ["transfer"], "caveat_notes": {"transfer": note}}
    (run / "eval/best.json").write_text(json.dumps(stored))
    assert check_every_output_shows(run, "transfer") == note

    play(new_run(tmp_path / "higher", [0.9]))
    succeed("report", tmp_path)
    assert note in verdict_in(tmp_path)
    assert not says_ship(verdict_in(tmp_path))


def test_a_new_best_leaves_no_export_or_report_of_the_old_one_under_a_current_name(tmp_path):
    run = new_run(tmp_path, [0.1, 0.5])
    play(run), succeed("report", run), succeed("export", run)
    exported = (run / "eval/best.onnx").read_bytes()
    play(run)
    assert (run / "eval/best.onnx").read_bytes() == exported

    toys.save_constant(run, 3, 0.9)
    console = play(run)
    assert not (run / "eval/best.onnx").exists()
    assert (run / "eval/outdated/best.onnx").read_bytes() == exported
    assert "outdated/best.onnx" in console
    assert "Best, not checked: epoch 3" in verdict_in(run / "eval")


def test_scoring_a_folder_of_runs_renews_its_report_only_when_a_best_has_changed(tmp_path):
    new_run(tmp_path / "a", [0.5]), new_run(tmp_path / "b", [0.1])
    play(tmp_path), succeed("report", tmp_path)
    assert "out of date" not in play(tmp_path)
    toys.save_constant(tmp_path / "b", 2, 0.9)
    play(tmp_path)
    assert "Best, not checked: epoch 2 of b" in verdict_in(tmp_path)
    with (tmp_path / "report-ranking.csv").open(newline="") as file:
        assert [row["run"] for row in csv.DictReader(file)] == ["b", "a"]


def test_a_ranking_is_removed_with_the_runs_that_it_ranked_and_a_users_file_is_not(tmp_path):
    for name in "ab":
        play(new_run(tmp_path / name, [0.5]))
    succeed("report", tmp_path)
    assert (tmp_path / "report-ranking.csv").exists()
    (tmp_path / "report-seeds.csv").write_text("my own notes")
    shutil.rmtree(tmp_path / "a")
    succeed("report", tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.csv")) == ["report-seeds.csv", "report.csv"]


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_export_gives_the_weights_that_best_json_names_whatever_became_of_their_copy(tmp_path, fate):
    run = new_run(tmp_path, [0.1, 0.5])
    play(run)
    (run / "eval/best.pth").unlink()
    if fate == "replaced":
        shutil.copy(run / "nn/ep_1.pth", run / "eval/best.pth")
    succeed("export", run)
    assert metadata_of(run / "eval/best.onnx")["weights"] == best_of(run)["weights"]

    shutil.rmtree(run / "eval/kept")
    status, output = run_cli("export", run)
    assert status == 2
    assert f"play dir_to_monitor={run}" in output


@pytest.mark.slow
@pytest.mark.parametrize("written_by", ["today", "the first release"])
def test_the_commands_that_a_report_suggests_keep_the_settings_and_the_best(tmp_path, written_by):
    run = new_run(tmp_path / "it's a run", [0.1, 0.5])
    play(run, "eval.rank_by=-return", "eval.seed=3", "eval.task.env_config.length=7")
    before, content = best_of(run), (run / "eval/best.pth").read_bytes()
    if written_by != "today":
        old = {key: before[key] for key in before.keys() - {"scored_with", "file", "caveats", "caveat_notes"}}
        (run / "eval/best.json").write_text(json.dumps(old))
    succeed("report", run)
    codes = map(html.unescape, re.findall(r"<code>(.*?)</code>", page_of(run / "eval")))
    commands = [code for code in codes if " play " in code]
    for command in commands:
        paste(command)
        assert best_of(run)["settings_id"] == before["settings_id"], command
        assert (run / "eval/best.pth").read_bytes() == content, command
    assert len(commands) == 3
    assert len(scores(run, scenario="noisy", settings_id=before["settings_id"])) == 2


def test_runs_with_the_same_figure_are_called_a_tie(tmp_path):
    play(new_run(tmp_path / "a", [0.0], first_epoch=0), "eval.rank_by=-fall_rate")
    play(new_run(tmp_path / "b", [0.9], first_epoch=5), "eval.rank_by=-fall_rate")
    console = succeed("report", tmp_path)
    assert not says_ship(words_in(page_of(tmp_path)))
    assert "A tie between b, a" in verdict_in(tmp_path)
    assert "epoch 5 of b has the highest return" in verdict_in(tmp_path)
    assert "A tie" in console
    assert "Best:" not in console
    with (tmp_path / "report-ranking.csv").open(newline="") as file:
        assert [(row["run"], row["rank"]) for row in csv.DictReader(file)] == [("b", "1"), ("a", "1")]


@pytest.mark.parametrize(
    ("below", "above", "verdict"), [(2.0, 0.01, "A tie between b, a"), (0.01, 2.0, "epoch 1 of b")]
)
def test_a_tie_goes_by_the_side_of_the_leaders_interval_that_faces_the_other_run(tmp_path, below, above, verdict):
    def lopsided(line):
        mean = line["return"]["mean"]
        return {"return": {**line["return"], "ci95": [mean - below, mean + above]}}

    play(new_run(tmp_path / "a", [0.5]))
    play(new_run(tmp_path / "b", [0.9]))
    rewrite(tmp_path / "b", lopsided)
    console = succeed("report", tmp_path)
    assert verdict in verdict_in(tmp_path)
    assert "\N{PLUS-MINUS SIGN} 2.0" in verdict_in(tmp_path)
    assert "+- 2 " in console
    with session_on(tmp_path / "b", imports=["tests.toys"]) as session:
        assert "\N{PLUS-MINUS SIGN} 2<" in header(session)


@pytest.mark.parametrize(("fall_rate", "is_said"), [(0.5, True), (2 / 64, False)])
def test_a_tie_says_if_one_run_clearly_falls_more_often(tmp_path, fall_rate, is_said):
    for name, rate in (("a", 0.0), ("b", fall_rate)):
        play(new_run(tmp_path / name, [0.5]))
        rewrite(tmp_path / name, lambda line, rate=rate: {"episodes": 64, "metrics": {"fall_rate": rate}})
    for text in (succeed("report", tmp_path), verdict_in(tmp_path)):
        assert "A tie" in text
        assert ("They do differ in falls" in text) == is_said
        assert ("0% of episodes for a, and 50% for b" in text) == is_said


def test_the_page_shows_a_warning_of_any_kind_and_on_any_checkpoint(tmp_path):
    run = new_run(tmp_path, [0.1, 0.9])
    play(run)
    rewrite(run, lambda line: {"warnings": {"new_kind": "Mind this."}} if line["epoch"] == 1 else {})
    succeed("report", run)
    assert "Epoch 1. Mind this." in words_in(page_of(run / "eval"))


def test_the_verdict_says_when_the_return_tells_nothing(tmp_path, monkeypatch):
    real = toys.Toy.step
    monkeypatch.setattr(toys.Toy, "step", lambda toy, actions: real(toy, 0 * actions + 1))
    run = new_run(tmp_path, [0.1, 0.9], noise=0.0)
    play(run)
    succeed("report", run)
    assert "Every step earns 1, so the return tells nothing here" in verdict_in(run / "eval")


def test_the_page_has_no_negative_zero(tmp_path):
    run = new_run(tmp_path, [-1e-5, -2e-5], noise=0.0)
    play(run, "eval.rank_by=-timeout_rate", "eval.scenarios.near.task.env_config.noise=1e-9")
    succeed("report", run)
    assert "near" in page_of(run / "eval")
    assert re.findall(r"(?<![\w-])-0(?:\.0+)?(?![\w.])", words_in(page_of(run / "eval"))) == []


def test_the_page_shows_no_digest_and_no_path_of_a_deleted_file(tmp_path):
    for name, noise in (("a", 0.1), ("b", 0.2)):
        play(new_run(tmp_path / name, [0.5], noise=noise))
        (tmp_path / name / "toy.yaml").unlink()  # which would tell how their tasks differ
    (tmp_path / "a/eval/best.pth").unlink()
    console, text = succeed("report", tmp_path), words_in(page_of(tmp_path))
    assert "2 different settings" in text
    assert re.findall(r"digest=|\b[0-9a-f]{12,}\b", text) == []
    assert "a/eval/best.pth" not in text + console
    assert "b/eval/best.pth" in text


def test_cautions_point_down_where_the_lowest_is_preferred(tmp_path):
    for name, actions in (("a", [0.9, 0.1]), ("b", [0.9, 0.1001])):
        play(new_run(tmp_path / name, actions), "eval.rank_by=-return", "eval.retest_episodes=0")
    succeed("report", tmp_path)
    text = words_in(page_of(tmp_path))
    assert "likely a little low" in text
    assert "may be too low" in text
    assert re.findall(r"(?:too|little) high|collapsed|did worse", text) == []
    (first,) = scores(tmp_path / "a", epoch=2)
    assert f"worst episode {first['return']['max']:.3g}" in text
