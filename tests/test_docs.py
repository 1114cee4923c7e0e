"""The manual agrees with the schema, and whatever points to one of its pages finds it."""

import re

from tests.support import REPO
from tools import settings_page

PAGES = [*REPO.glob("*.md"), *(REPO / "docs").glob("*.md")]
SOURCES = [
    path
    for folder in ("isaac_eval", "cfg", "tools")
    for path in (REPO / folder).rglob("*")
    if path.suffix in (".py", ".yaml", ".html", ".sh")
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_settings_page_is_as_the_schema_renders_it():
    page = settings_page.PAGE.read_text(encoding="utf-8")
    assert page == settings_page.rendered(), "run python -m tools.settings_page"


def test_every_link_leads_to_a_file_and_its_heading():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert len(links) > 50
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []


def test_every_page_that_the_code_names_exists():
    named = {name for path in SOURCES for name in re.findall(r"docs/[\w-]+\.md", path.read_text(encoding="utf-8"))}
    assert "docs/task-file.md" in named
    assert [name for name in named if not (REPO / name).is_file()] == []
