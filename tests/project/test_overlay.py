"""Whatever a project's code does to the files of its checkout, they stay as they are."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
import torch

from isaac_eval.envs.project.running.overlay import Overlay
from tests.project.walking import files_in

CHANGES = {
    "rename": lambda: os.rename("logs/model.pt", "logs/old.pt"),
    "rename a folder": lambda: os.rename("logs", "old"),
    "replace": lambda: (Path("new").write_text("new"), Path("new").replace("logs/model.pt")),
    "move out": lambda: shutil.move("logs/model.pt", "../elsewhere"),
    "remove": lambda: os.remove("logs/model.pt"),
    "remove a tree": lambda: shutil.rmtree("logs"),
    "remove all": lambda: shutil.rmtree(os.getcwd()),
    "remove a folder": lambda: os.rmdir("empty"),
    "truncate": lambda: os.truncate("logs/model.pt", 0),
    "touch": lambda: Path("logs/started").touch(),
    "link": lambda: os.symlink("logs", "latest"),
    "copy a tree": lambda: shutil.copytree("logs", "backup"),
    "temporary file": lambda: os.close(tempfile.mkstemp(dir="logs")[0]),
    "save": lambda: torch.save(1, f="logs/model.pt"),
}


@pytest.fixture
def overlay(tmp_path, monkeypatch):
    for folder in ("checkout/logs", "checkout/empty", "scratch"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "checkout/logs/model.pt").write_text("weights")
    monkeypatch.chdir(tmp_path / "checkout")
    return Overlay([tmp_path / "checkout"], tmp_path / "scratch")


@pytest.mark.parametrize("name", CHANGES)
def test_the_checkout_stays_as_it_is(name, overlay, tmp_path):
    before = files_in(tmp_path / "checkout")
    with overlay.active():
        CHANGES[name]()
    assert files_in(tmp_path / "checkout") == before


def test_the_project_reads_back_what_it_has_changed(overlay):
    with overlay.active():
        with open("logs/model.pt", "a") as file:
            file.write(" and more")
        os.makedirs("out/run")
        os.rename("logs/model.pt", "out/run/moved.pt")
        assert os.listdir("out/run") == ["moved.pt"]
        with open("out/run/moved.pt") as file:
            assert file.read() == "weights and more"
        with pytest.raises(FileNotFoundError):
            os.remove("logs/never.pt")
