"""source= is one folder or several, however they are named, and comes back as it was given."""

import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.checkouts import source_digest
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.errors import UsageError
from isaac_eval.run.request import make_job
from isaac_eval.run.words import as_word

FOLDERS = st.text(f"{string.ascii_letters}_ ,=()ü", min_size=1, max_size=8).map(lambda name: f"/nowhere/{name}")


@settings(max_examples=40)
@given(st.lists(FOLDERS, min_size=1, max_size=3))
def test_a_suggested_command_names_the_same_folders(folders):
    assert sort_arguments([as_word("source", folders)], "check").verbatim["source"] == folders


def test_in_a_settings_file_it_starts_at_that_file(tmp_path):
    (tmp_path / "all.yaml").write_text("source: [gym, 'rsl, rl']")
    arguments = sort_arguments([f"settings={tmp_path / 'all.yaml'}"], "play")
    assert arguments.verbatim["source"] == [str(tmp_path / "gym"), str(tmp_path / "rsl, rl")]


def test_a_folder_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"source=.*gone does not exist"):
        make_job(tmp_path, {"source": [str(tmp_path / "gone")]})


def test_line_endings_environments_and_outputs_leave_the_digest_alone(tmp_path):
    trees = {
        "clean": {"task.py": "a = 1\n"},
        "used": {"task.py": "a = 1\r\n", "env/pyvenv.cfg": "", "env/b.py": "", "out/results.jsonl": "", "out/c.py": ""},
        "edited": {"task.py": "a = 1\n", "robot.urdf": "<robot/>"},
    }
    for name, files in trees.items():
        for file, text in files.items():
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_bytes(text.encode())
    clean, used, edited = (source_digest([str(tmp_path / name)]) for name in trees)
    assert clean == used != edited
