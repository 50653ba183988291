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
BEHIND_THE_VIEW = ("store", "ledger", "projects", "searcher", "backups", "scheduler", "counters", "metrics")
# What entrances may name of the Memory layer: the ways in, the values that pass through them, and the file formats.
WAYS_IN = {"Runtime", "Caller", "View", "ImportOptions", "Turn", "ReviewBatch"}
PURE_SECTIONS = ("Formats", "Quoting")
PURE_HELPERS = {"records_to_import", "captured_text", "LOGGED_SESSION", "TURN_KINDS", "CUT_NOTE"}
PURE_HELPERS |= {"BATCH_KINDS", "is_open", "review_material"}
TABLE_OWNERS = {
    "entries": "EntryTable",
    "versions": "EntryTable",
    "links": "LinkTable",
    "sources": "SourceTable",
    "tags": "TextIndex",
    "texts": "TextIndex",
    "words": "TextIndex",
    "grams": "TextIndex",
    "vectors": "VectorTable",
    "registry": "Register",
}
WRITES = r"\b(?:INSERT (?:OR \w+ )?INTO|UPDATE|DELETE FROM) (\w+)"
SQL = (
    r"\b(SELECT\s.*\bFROM|SELECT \w+\(|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA \w|WHERE \w|ORDER BY"
    r"|(CREATE|DROP|ALTER) (VIRTUAL |UNIQUE )?(TABLE|INDEX|TRIGGER|VIEW)|BEGIN IMMEDIATE)|^(BEGIN|COMMIT|VACUUM)$"
)
RUNS_SQL = ("execute", "executemany", "executescript", "rows")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def layers_in(docstring):
    """The map in the module's docstring: each layer's sections, in order."""
    blocks = re.findall(r"(?m)^(\w+)\b.*:\n((?: {4}[A-Z].*\n)+)", docstring)
    return {layer: re.findall(r"(?m)^ {4}([A-Z][a-z]+(?: [a-z]+)?) {2,}", lines) for layer, lines in blocks}


LAYERS = layers_in(ast.get_docstring(ast.parse(SOURCE)))
SECTIONS = [section for sections in LAYERS.values() for section in sections]


def statements(source):
    """Each top-level statement, with the number of its section: -1 above the first banner."""
    starts = [source.count("\n", 0, banner.start()) + 1 for banner in re.finditer(BANNER, source, re.MULTILINE)]
    return [(sum(start < node.lineno for start in starts) - 1, node) for node in ast.parse(source).body]


def statements_in(source, sections):
    return [node for section, node in statements(source) if section >= 0 and SECTIONS[section] in sections]


def names_in(source, sections):
    return {name for node in statements_in(source, sections) for name in bound_by(node)}


def nodes_of(statements, kind):
    """Each node of a kind, with the name of the top-level class or function that it stands in."""
    return [(getattr(top, "name", ""), node) for top in statements for node in ast.walk(top) if isinstance(node, kind)]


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
    """Uses of a name that only a later section defines, other than the long data."""
    numbered = statements(source)
    home = {name: section for section, node in reversed(numbered) for name in bound_by(node)}
    return [
        f"{name.id}, line {name.lineno}"
        for section, node in numbered
        for name in globals_used(node)
        if home.get(name.id, -1) > section and SECTIONS[home[name.id]] not in LAYERS["Data"]
    ]


def is_sql(node):
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr in RUNS_SQL or ast.unparse(node.func) == "sqlite3.connect"
    if isinstance(node, ast.JoinedStr):
        return re.search(SQL, ast.unparse(node))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and re.search(SQL, node.value)


def sql_outside_storage(source):
    outside = statements_in(source, set(SECTIONS) - set(LAYERS["Storage"]))
    return [f"line {node.lineno}" for statement in outside for node in ast.walk(statement) if is_sql(node)]


def private_members_of_others(source):
    """Private members reached through anything but the object itself. Those of named tuples only look private."""
    allowed = ("_replace", "_asdict", "_make", "_fields", "_field_defaults", "_tool_manager")
    return [
        f"{ast.unparse(node)}, line {node.lineno}"
        for _, node in nodes_of(ast.parse(source).body, ast.Attribute)
        if re.fullmatch(r"_[a-z]\w*", node.attr)
        and node.attr not in allowed
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]


def reaches_behind_the_view(source):
    entrances = statements_in(source, LAYERS["Entrances"])
    inner = [section for section in LAYERS["Storage"] + LAYERS["Memory"] if section not in PURE_SECTIONS]
    hidden = names_in(source, inner) - WAYS_IN - PURE_HELPERS
    found = [name for statement in entrances for name in globals_used(statement) if name.id in hidden]
    found += [node for _, node in nodes_of(entrances, ast.Attribute) if node.attr in BEHIND_THE_VIEW]
    return [f"{ast.unparse(node)}, line {node.lineno}" for node in found]


def undocumented_view_methods(source):
    return [
        f"{node.name}.{method.name}"
        for node in ast.parse(source).body
        if isinstance(node, ast.ClassDef) and {node.name, *map(ast.unparse, node.bases)} & {"View", "Scoped"}
        for method in node.body
        if isinstance(method, ast.FunctionDef) and method.name[0] != "_" and not ast.get_docstring(method)
    ]


def tables_written_by(node):
    texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str))
    return {table for text in texts for table in re.findall(WRITES, text) if table in TABLE_OWNERS}


def tables_written_by_others(source):
    return [
        f"{table}, by line {node.lineno}"
        for node in ast.parse(source).body
        for table in tables_written_by(node)
        if getattr(node, "name", "") != TABLE_OWNERS[table]
    ]


def writes_round_the_ledger(source):
    """Above Storage, calls of a table's writing methods by any class but the Ledger."""
    tables = {"EntryTable": "entries", "LinkTable": "links", "TextIndex": "index"}
    writers = {f"index.{name}" for name in ("compact", "remove")} | {"entries.delete"}
    for owner, method in nodes_of(ast.parse(SOURCE).body, ast.FunctionDef):
        if owner in tables and tables_written_by(method):
            writers.add(f"{tables[owner]}.{method.name}")
    return [
        f"{ast.unparse(node)}, line {node.lineno}"
        for owner, node in nodes_of(statements_in(source, LAYERS["Memory"] + LAYERS["Entrances"]), ast.Attribute)
        if owner != "Ledger" and ".".join(ast.unparse(node).replace("._", ".").split(".")[-2:]) in writers
    ]


def registers_with_two_owners(source):
    owners = {}
    for owner, call in nodes_of(ast.parse(source).body, ast.Call):
        if ast.unparse(call.func) == "Register":
            owners.setdefault(ast.unparse(call.args[1]), set()).add(owner)
    return [kind for kind in owners if len(owners[kind]) > 1]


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
        for top in ast.parse(source).body
        for statement in (top.body if isinstance(top, ast.ClassDef) else [top])
        for node in ast.walk(statement)
        for module in modules_imported(node)
        if not is_standard(module) and (module, bound_by(statement)) != ("mcp", {"attach"})
    ]


def planted(section, code):
    """Nearly empty sections, a late one of which defines `late`, with `code` in one of them."""
    bodies = {"Tables": "class Store: ...", "Commands": "def late(): ...", section: code}
    return "".join(f"# {'=' * 118}\n# {name}\n# {'=' * 118}\n{bodies.get(name, '')}\n" for name in SECTIONS)


def test_the_sections_stand_in_the_order_of_the_docstring():
    assert list(LAYERS) == ["Foundations", "Storage", "Memory", "Entrances", "Data"]
    assert re.findall(BANNER, SOURCE, re.MULTILINE) == SECTIONS


def test_every_section_opens_with_an_introduction():
    assert re.findall(BANNER + r"(?!# \S)", SOURCE, re.MULTILINE) == []


def test_every_public_parameter_is_explained():
    for owner, function in nodes_of(statements_in(SOURCE, ["Library"]), ast.FunctionDef):
        if function.name == owner or (ast.get_docstring(function) and owner == "Memory"):
            names = [arg.arg for _, arg in nodes_of([function.args], ast.arg) if arg.arg != "self"]
            assert set(re.findall(r":param (\w+):", ast.get_docstring(function))) == set(names), function.name


def test_every_section_has_code_and_none_stands_above_the_first():
    numbered = statements(SOURCE)
    assert {section for section, _ in numbered} == set(range(-1, len(SECTIONS)))
    assert not [node for section, node in numbered if section < 0 and isinstance(node, (*FUNCTIONS, ast.ClassDef))]


def test_no_top_level_name_is_defined_twice():
    names = [name for _, node in statements(SOURCE) for name in bound_by(node)]
    assert sorted({name for name in names if names.count(name) > 1}) == []


@pytest.mark.parametrize(
    "check",
    [
        upward_references,
        sql_outside_storage,
        foreign_imports,
        private_members_of_others,
        reaches_behind_the_view,
        undocumented_view_methods,
        tables_written_by_others,
        writes_round_the_ledger,
        registers_with_two_owners,
    ],
)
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
        (sql_outside_storage, "Editing", "def count(table): return f'SELECT {table}.id FROM {table}'"),
        (sql_outside_storage, "Project", "def run(connection, text): connection.execute(text)"),
        (foreign_imports, "Search", "def embed(): import pytest"),
        (foreign_imports, "Search", "from numpy.linalg import norm"),
        (foreign_imports, "Transports", "def serve(): from mcp import types"),
        (foreign_imports, "Transports", "def attach(): import anyio"),
        (private_members_of_others, "Tools", "def run(memory): memory._view.close()"),
        (private_members_of_others, "Editing", "class A:\n    def run(self): self._finder._near_keys()"),
        (reaches_behind_the_view, "Commands", "def run(): Store()"),
        (reaches_behind_the_view, "Tools", "def run(local): local.runtime.store.entries.count()"),
        (undocumented_view_methods, "Reading", "class Reader(Scoped):\n    def count(self): ..."),
        (tables_written_by_others, "Snapshots", "class Backups:\n    SQL = 'DELETE FROM entries'"),
        (writes_round_the_ledger, "Conversations", "class A:\n    def run(self): self._store.entries.update(1)"),
        (writes_round_the_ledger, "Transfer", "def run(store): store.links.add(1)"),
        (registers_with_two_owners, "Scope", "class A: a = Register(db, 'x')\nclass B: b = Register(db, 'x')"),
    ],
)
def test_a_planted_violation_is_caught(check, section, code):
    assert check(planted(section, code))


@pytest.mark.parametrize(
    ("check", "section", "code"),
    [
        (upward_references, "Text", "def early(late): return late, early.late, [late for late in 'ab']"),
        (sql_outside_storage, "Tables", "QUERY = 'SELECT id FROM entries'"),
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
