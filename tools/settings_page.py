"""Writes the tables of docs/settings.md from the schema: python -m tools.settings_page"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterable

from isaac_eval.cli.usage import COMMANDS, SHARED, Entry, entries_under, flag_entries, scenario_entries
from isaac_eval.settings import setting_of

PAGE = Path(__file__).resolve().parents[1] / "docs" / "settings.md"
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _table(entries: Iterable[Entry]) -> str:
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for key, default, meaning in entries:
        setting = setting_of(key)
        mark = " †" if setting and setting.role == "task" and ".NAME." not in key else ""
        text = re.sub(r"\S*<\S*[^\s.]", r"`\g<0>`", meaning)  # or Markdown would take it for a tag
        rows.append(f"| `{key}`{mark} | {default and f'`{default}`'} | {text} |")
    return "\n".join(rows) + "\n"


def tables() -> dict[str, str]:
    commands = "".join(f"| [`{name}`]({each.page}) | {each.summary} |\n" for name, each in COMMANDS.items())
    own = [
        entry._replace(meaning=f"`{name}`: {entry.meaning}") for name, each in COMMANDS.items() for entry in each.own
    ]
    return {
        "commands": f"| Command | What it does |\n|---|---|\n{commands}",
        "shared": _table(SHARED),
        "own": _table(own),
        "flags": _table(flag_entries()),
        "scenario": _table(scenario_entries()),
        **{group: _table(entries_under(group)) for group in ("eval", "viewer", "video")},
    }


def rendered() -> str:
    """The page, with each table as the schema now gives it."""
    blocks = tables()
    page = _BLOCK.sub(lambda found: found[1] + blocks.pop(found[2]) + found[3], PAGE.read_text(encoding="utf-8"))
    if blocks:
        raise SystemExit(f"{PAGE} has no place for: {', '.join(blocks)}")
    return page


if __name__ == "__main__":
    PAGE.write_text(rendered(), encoding="utf-8")
