"""The examples in the README and the docs of a source tree."""

import re
import shlex

import yaml

_SCRIPTS = {"train.py": "train", "player.py": "play"}
_STARTS = ("python train.py", "python player.py", "isaac-eval ")


def pages(tree):
    return [tree / "README.md", *sorted((tree / "docs").glob("*.md"))]


def blocks(pages, *languages):
    """The code blocks in these languages. "" is a block that names none."""
    texts = [page.read_text(encoding="utf-8") for page in pages]
    found = [each for text in texts for each in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M)]
    return [text for language, text in found if language in languages]


def files(pages):
    """The blocks whose first line is a comment with a file's name, by that name."""
    named = [(re.match(r"(?:#|<!--) (\w+\.\w+)", text), text) for text in blocks(pages, "xml", "text", "python")]
    return {match[1]: text for match, text in named if match}


def commands(pages):
    """Our commands in shell blocks and in jobs for CI, each as the words that follow `isaac-eval`."""
    lines = [line for text in blocks(pages, "", "bash") for line in text.replace("\\\n", " ").splitlines()]
    for job in (text for text in blocks(pages, "yaml") if "runs-on:" in text):
        lines += [step.get("run", "") for each in yaml.safe_load(job).values() for step in each["steps"]]
    split = [shlex.split(line.partition(" | ")[0], comments=True)[1:] for line in lines if line.startswith(_STARTS)]
    return [(_SCRIPTS.get(first, first), *rest) for first, *rest in split]
