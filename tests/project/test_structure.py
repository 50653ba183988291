"""The shape of the source, read from its syntax tree: a stack of sections, each using only those above it."""

import ast
import importlib.util
import re
import sys
import sysconfig
from pathlib import Path

import pytest

from support.outside import need
from support.product import ROOT, SCRIPT, run

SOURCE = SCRIPT.read_text("utf-8")
BANNER = r"^# ={20,}\n# (.+)\n# ={20,}\n"
SECTIONS = [
    "Basics",
    "Text",
    "Project",
    "Storage",
    "Search",
    "Formats",
    "Upkeep",
    "Memory",
    "Capture",
    "Tools",
    "Tool sets",
    "Protocol",
    "Dashboard",
    "Transports",
    "Commands",
]
SQL = (
    r"\b(SELECT\s.*\bFROM|SELECT \w+\(|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA \w|WHERE \w|ORDER BY"
    r"|(CREATE|DROP|ALTER) (VIRTUAL |UNIQUE )?(TABLE|INDEX|TRIGGER|VIEW)|BEGIN IMMEDIATE)|^(BEGIN|COMMIT|VACUUM)$"
)
RUNS_SQL = ("execute", "executemany", "executescript", "rows")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def statements(source):
    """Each top-level statement, with the number of its section: -1 above the first banner."""
    starts = [source.count("\n", 0, banner.start()) + 1 for banner in re.finditer(BANNER, source, re.MULTILINE)]
    return [(sum(start < node.lineno for start in starts) - 1, node) for node in ast.parse(source).body]


def bound_by(node):
    """The names that `node` binds in the scope where it stands."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {node.name}
    if isinstance(node, (ast.Lambda, *COMPREHENSIONS)):
        return set()
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    own = {node.arg} if isinstance(node, ast.arg) else {node.name} if isinstance(node, ast.ExceptHandler) else set()
    return own.union(*map(bound_by, ast.iter_child_nodes(node)))


def globals_used(node, local=frozenset(), fields=frozenset()):
    """The names that `node` reads from the module. A class's own `fields` are not seen from inside its methods."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id not in local | fields:
        yield node
    elif isinstance(node, ast.ClassDef):
        fields = set().union(*map(bound_by, node.body))
    elif isinstance(node, (*FUNCTIONS, *COMPREHENSIONS)):
        local, fields = local.union(*map(bound_by, children)), frozenset()
    for child in children:
        yield from globals_used(child, local, fields)


def upward_references(source):
    """Uses of a name that only a later section defines."""
    numbered = statements(source)
    home = {name: section for section, node in reversed(numbered) for name in bound_by(node)}
    return [
        f"{name.id}, line {name.lineno}"
        for section, node in numbered
        for name in globals_used(node)
        if home.get(name.id, -1) > section
    ]


def is_sql(node):
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr in RUNS_SQL or ast.unparse(node.func) == "sqlite3.connect"
    if isinstance(node, ast.JoinedStr):
        return re.search(SQL, ast.unparse(node))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and re.search(SQL, node.value)


def sql_outside_storage(source):
    outside = (node for section, node in statements(source) if section != SECTIONS.index("Storage"))
    return [f"line {node.lineno}" for statement in outside for node in ast.walk(statement) if is_sql(node)]


def is_standard(module):
    if sys.version_info >= (3, 10):
        return module in sys.stdlib_module_names
    if module in (*sys.builtin_module_names, "msvcrt", "winreg"):
        return True
    origin = Path(getattr(importlib.util.find_spec(module), "origin", None) or "")
    return Path(sysconfig.get_path("stdlib")) in origin.parents and "site-packages" not in origin.parts


def modules_imported(node):
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return [(node.module or ".").partition(".")[0]] if isinstance(node, ast.ImportFrom) else []


def foreign_imports(source):
    return [
        f"{module}, line {node.lineno}"
        for statement in ast.parse(source).body
        for node in ast.walk(statement)
        for module in modules_imported(node)
        if not is_standard(module) and (module, bound_by(statement)) != ("mcp", {"attach"})
    ]


def planted(section, code):
    """Empty sections, the last of which defines `late`, with `code` in one of them."""
    bodies = {"Commands": "def late(): ...", section: code}
    return "".join(f"# {'=' * 118}\n# {name}\n# {'=' * 118}\n{bodies.get(name, '')}\n" for name in SECTIONS)


def test_the_sections_stand_in_the_order_of_the_docstring():
    mapped = re.findall(r"^ {4}([A-Z][a-z]+(?: [a-z]+)?) {2,}\S", ast.get_docstring(ast.parse(SOURCE)), re.MULTILINE)
    assert re.findall(BANNER, SOURCE, re.MULTILINE) == mapped == SECTIONS


def test_every_section_has_code_and_none_stands_above_the_first():
    numbered = statements(SOURCE)
    assert {section for section, _ in numbered} == set(range(-1, len(SECTIONS)))
    assert not [node for section, node in numbered if section < 0 and isinstance(node, (*FUNCTIONS, ast.ClassDef))]


def test_no_top_level_name_is_defined_twice():
    names = [name for _, node in statements(SOURCE) for name in bound_by(node)]
    stand_ins = ["Any", "NamedTuple"]  # imported for the type checker, and defined for run time
    assert sorted({name for name in names if names.count(name) > 1}) == stand_ins


@pytest.mark.parametrize("check", [upward_references, sql_outside_storage, foreign_imports])
def test_the_source_has_no(check):
    assert check(SOURCE) == []


@pytest.mark.parametrize(
    ("check", "section", "code"),
    [
        (upward_references, "Text", "def early(): return late()"),
        (upward_references, "Transports", "def early(value: late): ..."),
        (upward_references, "Text", "class Early:\n    late = 1\n    def method(self): return late"),
        (upward_references, "Text", "def early(): return [late for late in 'ab'], late"),
        (upward_references, "Text", "EARLY = lambda: f'{late}'"),
        (sql_outside_storage, "Search", "QUERY = 'SELECT id FROM entries'"),
        (sql_outside_storage, "Memory", "def count(table): return f'SELECT {table}.id FROM {table}'"),
        (sql_outside_storage, "Project", "def run(connection, text): connection.execute(text)"),
        (foreign_imports, "Search", "def embed(): import pytest"),
        (foreign_imports, "Search", "from numpy.linalg import norm"),
        (foreign_imports, "Transports", "def serve(): from mcp import types"),
        (foreign_imports, "Transports", "def attach(): import anyio"),
    ],
)
def test_a_planted_violation_is_caught(check, section, code):
    assert check(planted(section, code))


@pytest.mark.parametrize(
    ("check", "section", "code"),
    [
        (upward_references, "Text", "def early(late): return late, early.late, [late for late in 'ab']"),
        (sql_outside_storage, "Storage", "QUERY = 'SELECT id FROM entries'"),
        (foreign_imports, "Transports", "def attach():\n    import os.path\n    from mcp import types"),
    ],
)
def test_what_only_looks_like_a_violation_is_not(check, section, code):
    assert check(planted(section, code)) == []


def test_the_top_level_has_five_names():
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    tracked = run([need("git"), "-c", f"safe.directory={ROOT}", "ls-files"], cwd=ROOT).ok().stdout.splitlines()
    names = {path.partition("/")[0] for path in tracked if not path.startswith(".")}
    assert names == {"memory_mcp.py", "tests", "pyproject.toml", "README.md", "LICENSE"}
