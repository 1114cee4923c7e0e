"""A report replaces the files of an earlier report, and no others."""

import codecs

import pytest

from tests.outputs.report.runs import scored, succeed
from tests.support import run_cli

NAMES = ("notes.html", "notes.csv", "notes-ranking.csv", "notes-seeds.csv")
# How the files began in the first release, whose columns later ones have only added to.
FIRST_RELEASE = (
    '<!doctype html>\n<html lang="en">\n<head>\n<title>old \N{MIDDLE DOT} isaac-eval report</title>\n<style>\n',
    '"run","checkpoint","epoch","frame","kind","purpose","status","scenario","episodes","best","return_mean"\r\n',
    '"ranking","rank","run","seed","checkpoint","epoch","rank_by","mean"\r\n',
    '"ranking","settings","runs","iqm","ci95_over_runs_low","ci95_over_runs_high","names"\r\n',
)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for seed in (1, 2):
        scored(folder / f"seed{seed}", [0.5], seed=seed)
    return folder


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.html", "<!doctype html><title>Mine</title><style></style><p>On the isaac-eval report</title>"),
        ("notes.csv", '"run","checkpoint","my opinion"\n'),
        ("notes-ranking.csv", '"ranking","rank","team"\n'),
        ("notes-seeds.csv", "tomato,basil\n"),
    ],
    ids=NAMES,
)
def test_a_users_file_is_named_and_nothing_is_written(sweep, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    status, output = run_cli("report", sweep, f"out={tmp_path / 'notes.html'}")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}
    assert status == 2
    assert name in output
    assert "out=FILE" in output


def test_a_users_link_and_a_users_ranking_that_is_not_needed_stay(sweep, tmp_path):
    (tmp_path / "notes.csv").symlink_to(tmp_path / "not yet there")
    assert run_cli("report", sweep, f"out={tmp_path / 'notes.html'}")[0] == 2
    assert (tmp_path / "notes.csv").is_symlink()
    (tmp_path / "one-ranking.csv").write_text('"ranking","rank","team"\n')
    succeed("report", sweep / "seed1", f"out={tmp_path / 'one.html'}")
    assert (tmp_path / "one-ranking.csv").exists()


@pytest.mark.parametrize("earlier", ["today's", "with a byte order mark", "the first release's", "empty"])
def test_the_files_of_an_earlier_report_are_replaced(sweep, tmp_path, earlier):
    out, paths = f"out={tmp_path / 'notes.html'}", [tmp_path / name for name in NAMES]
    succeed("report", sweep, out)
    fresh = [path.read_bytes() for path in paths]
    contents = {
        "today's": [content + b"old" for content in fresh],
        "with a byte order mark": [fresh[0], *(codecs.BOM_UTF8 + content for content in fresh[1:])],
        "the first release's": [start.encode() for start in FIRST_RELEASE],
        "empty": [b""] * 4,
    }
    for path, content in zip(paths, contents[earlier]):
        path.write_bytes(content)
    succeed("report", sweep, out)
    assert [path.read_bytes() for path in paths[1:]] == fresh[1:]
    assert paths[0].read_bytes().endswith(b"</html>")
