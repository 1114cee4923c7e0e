"""The package as users get it. Its dependencies come from this environment, so that the test downloads little."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import REPO, scores


def call(*command, cwd, env=None):
    done = subprocess.run([str(word) for word in command], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", pytest.param("git URL", marks=pytest.mark.slow)])
def test_installed_outside_the_checkout_it_trains_and_plays(source, tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=REPO).splitlines():
        if (REPO / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, copy / name)
    if source == "wheel":
        call(sys.executable, "-m", "build", cwd=copy)  # from the sdist, which must hold all that it needs
        (target,) = (copy / "dist").glob("*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
        ):
            call("git", *words, cwd=copy)
        target = f"git+{copy.as_uri()}"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, target, cwd=tmp_path)

    shipped = {path.relative_to(site) for path in site.rglob("*")}
    assert {
        path.relative_to(copy) for path in (copy / "isaac_eval").rglob("*.*") if "__pycache__" not in path.parts
    } <= shipped
    shutil.rmtree(copy)
    env = {**os.environ, "PYTHONPATH": str(site)}
    where = call(
        sys.executable, "-c", "import isaac_eval.cli.config as c; print(c.CONFIG_FOLDER)", cwd=tmp_path, env=env
    )
    assert where.startswith(str(site))
    command = site / "bin" / "isaac-eval"
    call(command, "train", "task=Ant", "num_envs=4", "max_iterations=1", "experiment=x", cwd=tmp_path, env=env)
    call(
        command,
        "play",
        "dir_to_monitor=runs/x",
        "headless=True",
        "eval.episodes=2",
        "eval.max_steps=9",
        cwd=tmp_path,
        env=env,
    )
    assert len(scores(tmp_path / "runs" / "x")) == 1
