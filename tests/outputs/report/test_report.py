"""Runs are really scored, and their report is opened in a real browser that has no network."""

import json
import re
import shutil
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from tensorboardX import SummaryWriter

from isaac_eval.outputs.report import page as page_module
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.settings import Job
from tests import toys
from tests.outputs.report import runs
from tests.outputs.report.runs import rows
from tests.support import REPO, results, run_cli, scores

MARKUP = "=1+1 <img src=x onerror=alert(1)> {{7*7}} é\x1b"
EFFORT = ("eval.episodes=32", "eval.retest_episodes=128", "eval.confirm_episodes=64")


def scored(folder, actions, *settings, **params):
    return runs.scored(folder, actions, *EFFORT, *settings, **params)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a lone copy of the page, and fails the test if that asks for anything or logs an error."""
    context, troubles, copy = browser.new_context(offline=True), [], tmp_path / "lone copy.html"

    def opened(path):
        shutil.copy(path, copy)
        page = context.new_page()
        own = (copy.as_uri(), "data:")
        page.on("request", lambda request: request.url.startswith(own) or troubles.append(request.url))
        page.on("console", lambda message: message.type != "error" or troubles.append(message.text))
        page.goto(copy.as_uri())
        return page

    yield opened
    context.close()
    assert not troubles


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Epochs 2 and 3 are as good as each other, and 4 has collapsed."""
    settings = ("eval.stress=True", "eval.task.env_config.length=6")
    run = scored(tmp_path_factory.mktemp("one") / MARKUP, [0.3, 0.8, 0.8001, 0.1], *settings)
    (run / "nn" / f"{MARKUP}.pth").write_bytes(b"half")
    run_cli("play", f"dir_to_monitor={run}", *runs.QUICK, *EFFORT, *settings, "eval.settle_seconds=0")
    with SummaryWriter(str(run / "summaries")) as writer:
        for frame in range(0, 401, 50):
            writer.add_scalar("rewards/step", 3.25, frame)
    (run / "eval" / "videos").mkdir()
    for name in ("best", "timelapse"):
        video = imageio_ffmpeg.write_frames(str(run / "eval" / "videos" / f"{name}.mp4"), (64, 48))
        video.send(None)
        for shade in range(8):
            video.send(np.full((48, 64, 3), 30 * shade, np.uint8))
        video.close()
    weights = json.loads((run / "eval" / "best.json").read_text())["weights"]
    index = {"version": 1, "shows": {"best.mp4": [weights, "look"]}}  # as the first release wrote it
    (run / "eval" / "videos" / "index.json").write_text(json.dumps(index))
    assert run_cli("report", run)[0] == 0
    return run


def test_the_page_of_one_run_says_what_the_results_say(run, show):
    page, best = show(run / "eval" / "report.html"), json.loads((run / "eval" / "best.json").read_text())
    verdict = page.inner_text(".verdict")
    assert f"Best, not checked: epoch {best['epoch']}" in verdict
    assert page_module.with_interval(best["return"]["mean"], best["return"]["ci95"]) in verdict
    assert "64 fresh episodes" in verdict
    assert sorted(page.locator(".rivals td:first-child").all_inner_texts()) == ["2", "3"]
    assert "Epoch 4. The return collapsed" in page.inner_text(".notices")
    assert "where training logged 3.25" in page.inner_text(".notices")
    assert page.locator(".scenarios td:first-child").all_inner_texts() == ["nominal", "noisy", "delayed", "sampled"]
    assert "task.env_config.length\t5\t6" in page.inner_text(".differences")
    (sampled,) = scores(run, scenario="sampled", weights=best["weights"])
    trained, _, with_sampling = page.locator(".modes td.n").all_inner_texts()
    assert (trained, with_sampling) == ("3.25", page_module._score(sampled))

    # The dots stand where the axis says that their scores are.
    chart = page.locator(".plot").first
    ticks = chart.locator("text[text-anchor=end]").evaluate_all(
        "all => all.map(t => [t.y.baseVal[0].value, t.innerHTML])"
    )
    heights, values = np.array(ticks, float).T
    dots = chart.locator("circle:not(.best)").evaluate_all("all => all.map(dot => dot.cy.baseVal.value)")
    means = [line["return"]["mean"] for line in sorted(scores(run, scenario="nominal"), key=lambda line: line["epoch"])]
    np.testing.assert_allclose(np.polyval(np.polyfit(heights, values, 1), dots), means, atol=0.01)
    assert chart.locator("polyline.training").count() == 1

    playing = "all => Promise.all(all.map(video => video.play().then(() => video.videoWidth)))"
    assert page.locator("video").evaluate_all(playing) == [64, 64]


def check_readable_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    heights = page.locator("figure text:visible").evaluate_all("all => all.map(t => t.getBoundingClientRect().height)")
    assert min(heights) >= 12
    cut_off = "all => all.filter(cell => cell.getBoundingClientRect().right > 390).map(cell => cell.innerText)"
    assert page.locator("td:visible, th:visible, .verdict :visible").evaluate_all(cut_off) == []


def test_the_verdict_the_tables_and_the_charts_are_readable_on_a_phone(run, show):
    check_readable_on_a_phone(show(run / "eval" / "report.html"))


def test_files_of_one_epoch_can_be_told_apart_on_a_phone(tmp_path, show):
    run = toys.toy_run(tmp_path / "run", length=5)
    names = [f"last_a_long_name_of_an_experiment_ep_1_rew_{action}.pth" for action in (0.5, 0.5001)]
    for name, action in zip(names, (0.5, 0.5001)):
        toys.save_constant(run, 1, action, name)
    runs.succeed("play", f"dir_to_monitor={run}", *runs.QUICK), runs.succeed("report", run)
    page = show(run / "eval" / "report.html")
    page.click("text=The first score of every checkpoint")
    check_readable_on_a_phone(page)
    for table in ("rivals", "checkpoints"):
        assert sorted(page.locator(f".{table} td.name:visible").all_inner_texts()) == sorted(names)


def test_only_a_passed_check_is_green(tmp_path, show):
    def greens():
        runs.succeed("report", run)
        painted = "all => all.flatMap(each => ['color', 'stroke', 'fill'].map(key => getComputedStyle(each)[key]))"
        colours = set(show(run / "eval" / "report.html").locator("body *").evaluate_all(painted))
        channels = [list(map(int, re.findall(r"\d+", colour))) for colour in colours if colour.startswith("rgb(")]
        return [(red, green, blue) for red, green, blue in channels if green > max(red, blue) + 20]

    run = runs.scored(tmp_path / "run", [0.5])
    assert not greens()
    assert run_cli("check", run, "min.return=4")[0] == 3
    assert not greens()
    runs.succeed("check", run, "min.return=1")
    assert greens()


def test_names_stay_text(run, show):
    page, shown = show(run / "eval" / "report.html"), MARKUP.replace("\x1b", r"\x1b")
    assert page.inner_text("h1") == shown
    assert f"{shown}.pth" in page.inner_text(".notices")
    assert page.locator("img, script").count() == 0
    table = rows(run / "eval" / "report.csv")
    assert {row["run"] for row in table} == {f"'{shown}"}
    assert table[-1]["checkpoint"] == f"'{shown}.pth"
    exact = sorted(float(row["return_mean"]) for row in table[:-1])
    assert exact == sorted(line["return"]["mean"] for line in results(run, status="ok"))


@pytest.mark.slow
def test_many_runs_are_ranked_only_where_comparable_and_pooled_only_where_trained_alike(tmp_path, show):
    sweep = tmp_path / "sweep"
    for seed, action in enumerate([0.5, 0.6, 0.7, 0.9]):
        scored(sweep / f"fast{seed}", [action], seed=seed, config={"name": f"fast{seed}"})
    scored(sweep / "slow0", [0.8999], config={"learning_rate": 1e-5})
    scored(sweep / "slow1", [-0.5], config={"learning_rate": 1e-5})
    scored(sweep / "longer", [1.0], config={"env_config": {"length": 9}})
    toys.toy_run(sweep / "unscored")
    status, output = run_cli("report", sweep)
    assert status == 0, output
    assert "no score: unscored" in output, output

    ranking = rows(sweep / "report-ranking.csv")
    assert [(row["ranking"], row["run"], row["tied_with_first"]) for row in ranking] == [
        ("1", "fast3", "0"),
        ("1", "slow0", "1"),
        *(("1", name, "0") for name in ("fast2", "fast1", "fast0", "slow1")),
        ("2", "longer", "0"),
    ]
    fast, slow = rows(sweep / "report-seeds.csv")
    assert (fast["settings"], fast["runs"]) == ("train.params.config.learning_rate=0.01", "4")
    assert float(fast["iqm"]) == pytest.approx(np.mean([float(row["mean"]) for row in ranking[2:4]]))
    assert float(fast["ci95_over_runs_low"]) < float(fast["iqm"]) < float(fast["ci95_over_runs_high"])
    assert slow["ci95_over_runs_low"] == ""

    page = show(sweep / "report.html")
    text = page.inner_text("body")
    for phrase in ("2 different settings", "over episodes", "over runs", "Some share a seed", "env_config.length=9"):
        assert phrase in text
    page.click(".ranking >> text=slow1")
    assert page.locator("details[open] .verdict").is_visible()
    assert "eval.scenarios.sampled.sampled=True" in page.inner_text("details[open]")
    check_readable_on_a_phone(page)


def test_runs_chosen_by_a_metric_are_ranked_by_it(tmp_path):
    settings = ("eval.rank_by=-return", "eval.episodes=1")
    both = [scored(tmp_path / "a", [0.5], *settings), scored(tmp_path / "b", [-0.5], *settings)]
    assert run_cli("report", *both, f"out={tmp_path / 'page.html'}")[0] == 0
    assert [row["run"] for row in rows(tmp_path / "page-ranking.csv")] == ["b", "a"]


def test_every_scenario_lies_on_the_trainers_axis(tmp_path):
    crowd = "eval.scenarios.crowd.task.env_config.agents=4"
    folder = scored(tmp_path / "run", [0.5], crowd, config={"env_config": {"agents": 2}})
    run = ScoredRun.read("run", Job(str(folder)))
    assert {line["scenario"]: run.step(line) for line in run.results} == {"nominal": 50, "crowd": 50}


def test_a_video_too_large_for_the_page_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "_VIDEO_BYTES", 10)
    assert run_cli("report", run, f"out={tmp_path / 'small.html'}")[0] == 0
    text = (tmp_path / "small.html").read_text(encoding="utf-8")
    assert "has no room" in text
    assert "<video" not in text


def test_an_output_folder_alone_will_do_and_torch_is_not_needed(run, tmp_path):
    shutil.copytree(run / "eval", tmp_path / "out")
    (tmp_path / "out" / "report.html").unlink()
    program = "import sys; sys.modules['torch'] = None; from isaac_eval.cli.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", program, "report", tmp_path / "out"], cwd=REPO, check=True)
    assert "Best, not checked: epoch" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_mistakes_get_a_cause_and_a_remedy(run, tmp_path):
    for arguments, message in [
        ([], "Give a run folder"),
        ([tmp_path / "nowhere"], "does not exist"),
        ([toys.toy_run(tmp_path / "new")], "Score it first"),
        ([f"dir_to_monitor={run / 'toy.yaml'}"], "is a file"),
        ([run, "--out"], "key=value"),
        ([run, f"out={run / 'toy.yaml'}"], "does not end in .html"),
        ([run, f"out={run / 'toy.yaml' / 'a.html'}"], "Write elsewhere"),
    ]:
        status, output = run_cli("report", *arguments)
        assert status == 2, output
        assert message in output, output
