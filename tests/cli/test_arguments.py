"""The one parser: a run or a file in each of its forms, and the words that the first release took."""

from pathlib import Path

import pytest

import isaac_eval
from isaac_eval import UsageError
from isaac_eval.cli import play, train
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import job_for, targets
from isaac_eval.cli.usage import COMMANDS, FORMS
from tests.support import make_run, run_cli, run_program, save_untrained, scores

FILE = "run/nn/last_ep_1.pth"
SMALL = ("headless=True", "eval.episodes=2", "eval.max_steps=5", "eval.retest_episodes=0")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    save_untrained(make_run(folder / "run"), 1)
    for name in ("lr=3e-4", "seed=1", "eval.episodes=16", "out=page.html", "sweep/lr=1"):
        (folder / name).mkdir(parents=True)
    return folder


@pytest.fixture(autouse=True)
def _at_home(home, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))


def job_of(command, *words):
    arguments = sort_arguments(words, command)
    if command == "play":
        return play.configure(arguments)[0]
    (target,) = targets(arguments.paths, arguments.verbatim)
    return job_for(target, arguments)


@pytest.mark.parametrize("command", ["play", "view", "report", "export"])
def test_a_bare_word_is_the_same_as_its_key(command, home):
    run, file = job_of(command, "run"), job_of(command, FILE)
    assert run == job_of(command, "dir_to_monitor=~/run")
    assert file == job_of(command, f"checkpoint={FILE}")
    assert [Path(run.target), Path(file.target)] == [home / "run", home / FILE]
    assert file.single
    assert not run.single


def test_every_command_reads_the_shared_settings_alike():
    words = ("eval.episodes=7", "run", "eval.out=2024_01", "imports=[a.b,c]", "trainer=rl_games", "simulator=mujoco")
    first, *others = (job_of(command, *words) for command in ("play", "view", "report", "export"))
    assert (first.eval.episodes, Path(first.eval.out).name, first.imports) == (7, "2024_01", ["a.b", "c"])
    assert others == [first] * 3


def test_train_resumes_from_a_bare_word():
    assert train.configure(sort_arguments([FILE, "task=Cartpole"])).checkpoint == FILE


def test_a_run_is_played_and_a_checkpoint_exported_and_reported_in_the_other_form(tmp_path):
    pytest.importorskip("onnxruntime")
    file = save_untrained(make_run(tmp_path / "run"), 1)
    assert run_cli("play", tmp_path / "run", *SMALL)[0] == 0
    assert len(scores(tmp_path / "run")) == 1
    for command, written in (("export", "last_ep_1.onnx"), ("report", "report.html")):
        status, output = run_cli(command, f"checkpoint={file}")
        assert status == 0, output
        assert (tmp_path / "run" / "eval" / written).is_file()


@pytest.mark.parametrize(
    ("command", "word"),
    [
        *[(command, word) for command in FORMS for word in ("lr=3e-4", "./seed=1", "sweep/lr=1", "sweep/to=come")],
        ("report", "seed=1"),
        ("report", "./eval.episodes=16"),
        ("export", "./eval.episodes=16"),
        ("view", "seed=1"),
        ("view", "./lr=not_there_yet"),
    ],
)
def test_a_path_may_hold_an_equals_sign(command, word):
    assert sort_arguments([word], command).paths == [word]


@pytest.mark.parametrize(
    ("command", "word", "verbatim"),
    [
        ("play", "eval.episodes=16", {"eval.episodes": 16}),  # though a folder has that name
        ("view", "eval.episodes=16", {"eval.episodes": 16}),
        ("report", "eval.episodes=16", {"eval.episodes": 16}),
        ("report", "out=page.html", {"out": "page.html"}),
        ("export", "out=a/b,c.onnx", {"out": "a/b,c.onnx"}),
        ("export", "imports=a, b", {"imports": ["a", "b"]}),
        ("view", "sigma=-1", {"sigma": -1}),
        ("play", "task.env.gravity=[0,0,-1]", {"task.env.gravity": [0, 0, -1]}),
        ("play", r"checkpoint=lr\=3e-4", {"checkpoint": "lr=3e-4"}),
        ("train", "experiment=2024_01", {"experiment": "2024_01"}),
        ("train", "++experiment='a b'", {"experiment": "a b"}),
        ("train", "eval={episodes:3}", {"eval": {"episodes": 3}}),
    ],
)
def test_our_own_settings_are_kept_from_hydra(command, word, verbatim):
    arguments = sort_arguments([word], command)
    assert (arguments.verbatim, arguments.paths, arguments.overrides) == (verbatim, [], [])


@pytest.mark.parametrize("command", ["train", "play"])
@pytest.mark.parametrize(
    "word",
    ["seed=1", "+a/b=c", "++x=1", "~train.params.seed", "hydra/job_logging=none", "train@train=AntPPO", "task=a/b"],
)
def test_hydras_own_forms_reach_it(command, word):
    assert sort_arguments([word], command).overrides == [word]


def test_a_config_folder_is_given_in_any_of_hydras_ways(home):
    for words in (["--config-dir", "run"], ["--config-dir=run"], ["-cd", "~/run"]):
        assert sort_arguments(words).config_folders == [home / "run"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("play run sweep", "at once"),
        (f"play sweep {FILE}", "is not in"),
        ("play checkpoint=run", "use dir_to_monitor="),
        (f"export dir_to_monitor={FILE}", "use checkpoint="),
        ("export gone", "gone does not exist"),
        ("view gone.pth", "gone.pth does not exist"),
        ("report run viewer.port=1", "has no setting viewer.port"),
        ("report run --out", "written key=value"),
        ("export run json=yes", "json must be True or False"),
    ],
)
def test_a_mistake_in_the_words_is_named(words, message):
    with pytest.raises(UsageError, match=message):
        job_of(*words.split())


@pytest.mark.parametrize("command", FORMS)
def test_each_command_has_help_and_a_version(command):
    assert run_cli(command, "--version") == run_cli("--version") == (0, f"isaac-eval {isaac_eval.__version__}\n")
    status, output = run_cli(command, "-h")
    assert status == 0
    assert FORMS[command] in output
    assert "json=True" in output
    assert COMMANDS[command].summary in run_cli("--help")[1]


@pytest.mark.parametrize("script", ["train.py", "player.py"])
def test_the_scripts_tell_the_version(script, home):
    assert run_program(script, "--version", cwd=home) == f"isaac-eval {isaac_eval.__version__}\n"


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("play run +episodes=8", "eval.episodes"),
        ("play run episodes=8", "eval.episodes"),
        ("train ++port=0", "viewer.port"),
        ("train +limits.config_mb=8", "eval.limits.config_mb"),
    ],
)
def test_a_setting_without_its_group_is_pointed_to_it(words, meant):
    status, output = run_cli(*words.split(), "headless=True")
    assert status == 2, output
    assert output.endswith(f"Did you mean {meant}?\n")


def test_an_added_key_is_warned_of_unless_something_refers_to_it(caplog):
    words = ["task=Cartpole", "+episodes=8", "task.env.episodeLength=${episodes}", "+note=x"]
    assert train.configure(sort_arguments(words)).config["task"]["env"]["episodeLength"] == 8
    assert caplog.messages == ["+note has no effect, since nothing reads that key."]


@pytest.mark.parametrize("spelling", ["True", "true", "TRUE"])
def test_deterministic_training_draws_no_seed(spelling):
    settings = train.configure(sort_arguments([f"torch_deterministic={spelling}", "seed=-1"]))
    assert settings.seed == settings.config["train"]["params"]["seed"] == 42
    assert settings.torch_deterministic
