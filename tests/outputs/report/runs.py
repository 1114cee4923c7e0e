"""Small scored runs for the tests of the report, and readers of what it writes."""

import csv
import html
import json
import re

import yaml

from isaac_eval.trees import merge
from tests import toys
from tests.support import run_cli

QUICK = ("headless=True", "eval.episodes=16", "eval.num_envs=16", "eval.retest_episodes=0", "eval.idle_priority=False")


def succeed(*arguments):
    status, output = run_cli(*arguments)
    assert status == 0, output
    return output


def scored(folder, actions, *settings, **params):
    """A toy run with a checkpoint for each action, whose return is five times that. `params` change its config."""
    run = toys.toy_run(folder, length=5)
    config = yaml.safe_load((run / "toy.yaml").read_text())
    (run / "toy.yaml").write_text(yaml.safe_dump(merge(config, {"params": params})))
    for epoch, action in enumerate(actions, 1):
        toys.save_constant(run, epoch, action)
    succeed("play", f"dir_to_monitor={run}", *QUICK, *settings)
    return run


def rewrite(run, change):
    """Applies `change` to best.json and to each result."""
    for path in (run / "eval/results.jsonl", run / "eval/best.json"):
        text = path.read_text()
        records = list(map(json.loads, text.splitlines() if path.suffix == ".jsonl" else [text]))
        path.write_text("".join(json.dumps({**record, **change(record)}) + "\n" for record in records))


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def page_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def words_in(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup, flags=re.S)).split())


def verdicts_in(folder):
    """The words of each verdict on the page: those of the rankings, and then that of each run."""
    return [words_in(each) for each in re.findall(r'<section class="verdict.*?</section>', page_of(folder), re.S)]


def verdict_in(folder):
    return verdicts_in(folder)[0]
