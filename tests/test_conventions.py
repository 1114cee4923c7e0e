"""Rules that keep the tests readable and the package in shape, checked on their source."""

import ast
import re
from collections import Counter

from isaac_eval.tasks.rebuilt.velocity.spec import METRICS
from tests.support import REPO

PACKAGE = REPO / "isaac_eval"
SOURCES = sorted(path for folder in ("tests", "tools") for path in (REPO / folder).rglob("*.py"))


def places(breaks_the_rule):
    return [
        f"{path.relative_to(REPO)}:{node.lineno}"
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text()))
        if breaks_the_rule(node)
    ]


def is_named_by_a_code(node):
    return isinstance(node, ast.FunctionDef) and bool(re.match(r"test_[a-z]\d+(_|$)", node.name))


def asserts_a_tuple_of_booleans(node):
    if not isinstance(node, ast.Assert):
        return False
    items = [item for part in ast.walk(node.test) if isinstance(part, ast.Tuple) for item in part.elts]
    constants = [item.value for item in items if isinstance(item, ast.Constant)]
    return any(isinstance(item, ast.Compare) for item in items) or any(isinstance(each, bool) for each in constants)


def imports_a_test_module(node):
    if not isinstance(node, (ast.Import, ast.ImportFrom)):
        return False
    names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
    return any(part.startswith("test_") for name in names for part in name.split("."))


def test_tests_are_named_for_behaviour():
    assert places(is_named_by_a_code) == [], "say what the test shows, in place of a code"


def test_no_assertion_is_on_a_tuple_of_booleans():
    assert places(asserts_a_tuple_of_booleans) == [], (
        "give each condition an assert, so that a failure shows its values"
    )


def test_nothing_imports_a_test_module():
    assert places(imports_a_test_module) == [], "move what is shared to a module whose name does not start with test_"


def test_no_folder_of_the_package_has_over_16_modules():
    modules = Counter(path.parent for path in PACKAGE.rglob("*.py") if path.name != "__init__.py")
    assert {folder: count for folder, count in modules.items() if count > 16} == {}, "group some in a package"


def test_only_the_velocity_family_and_the_reader_of_older_data_name_a_velocity_metric():
    # "tracking" is also a plain word, and the name of a reward in the family's task file.
    names = re.compile("|".join(rf"\b{metric.name}\b" for metric in METRICS if metric.name != "tracking"))
    sources = (path for suffix in ("py", "html", "js") for path in PACKAGE.rglob(f"*.{suffix}"))
    folders = {path.parent for path in sources if names.search(path.read_text(encoding="utf-8"))}
    assert folders == {PACKAGE / "tasks/rebuilt/velocity", PACKAGE / "results/older"}, "ask the task's TaskSpec"


def test_each_rule_finds_what_it_forbids():
    for rule, source in [
        (is_named_by_a_code, "def test_f7_a_torn_line(): pass"),
        (asserts_a_tuple_of_booleans, "assert (status, found) == (2, True)"),
        (asserts_a_tuple_of_booleans, "assert (status, 'x' in output) == expected"),
        (imports_a_test_module, "from tests.cli.test_play import SMALL"),
        (imports_a_test_module, "from tests.cli import test_play"),
        (imports_a_test_module, "import tests.cli.test_play"),
    ]:
        assert rule(ast.parse(source).body[0]), source
