"""`Memory` as a library: its public names, threads and lifetime."""

import inspect
import os
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import pytest

import memory_mcp
from memory_mcp import InputError, Memory, MemoryMCPError, NotFoundError, StoreError
from support.product import python_command, run
from support.reading import keys

WATCHED_IMPORT = """
import json, threading
events = []
sys.addaudithook(lambda name, _: name.startswith(("sqlite3.", "socket.", "subprocess.")) and events.append(name))
import memory_mcp
slow = {"argparse", "asyncio", "dataclasses", "http.server", "logging", "mcp", "urllib.request"} & set(sys.modules)
print(json.dumps([events, threading.active_count(), sorted(slow)]))
"""

WATCHED_USE = """
events = []
sys.addaudithook(lambda name, _: name.startswith("socket.") and events.append(name))
import memory_mcp
for command in (["remember", "text"], ["search", "text"], ["doctor"]):
    assert memory_mcp.main(command) == 0
assert not events, events
"""


@pytest.fixture(params=["file", ":memory:"])
def anywhere(request, db):
    with Memory(db if request.param == "file" else ":memory:") as memory:
        yield memory


def test_the_example_in_the_docstring():
    with Memory("notes.db") as memory:
        memory.remember("代码注释用中文", key="style", namespace="project")
        assert memory.search("注释")[0].entry.content == "代码注释用中文"
    assert os.path.exists("notes.db")


def test_importing_starts_nothing(home):
    assert run(python_command(WATCHED_IMPORT)).json() == [[], 1, []]
    assert os.listdir(home) == os.listdir() == []


def test_no_connection_is_opened_unless_a_url_is_set():
    run(python_command(WATCHED_USE)).ok()


def test_the_public_names_are_few_and_documented():
    assert {"Memory", "attach"} <= set(memory_mcp.__all__)
    assert len(memory_mcp.__all__) <= 15
    public = {name: getattr(memory_mcp, name) for name in memory_mcp.__all__}
    public |= {name: value for name, value in vars(Memory).items() if not name.startswith("_")}
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_errors_share_a_base_and_fit_the_built_in_ones():
    assert all(issubclass(error, MemoryMCPError) for error in (InputError, NotFoundError, StoreError))
    assert issubclass(InputError, ValueError)
    assert issubclass(NotFoundError, LookupError)


def test_stores_in_memory_are_separate_and_leave_no_file(home):
    with Memory(":memory:") as one, Memory(":memory:") as two:
        one.remember("text", "k")
        assert (keys(one.list()), keys(two.list()), one.stats()["lastBackup"]) == (["k"], [], None)
        assert one.purge("k")["complete"]
    assert os.listdir(home) == os.listdir() == []


def test_a_relative_path_stays_put_when_the_folder_changes(tmp_path, monkeypatch):
    with Memory("notes.db") as memory:
        monkeypatch.chdir(tmp_path)
        memory.remember("text")
    assert os.listdir(tmp_path) == []


def test_many_threads_share_one_instance(anywhere):
    def work(thread):
        for number in range(10):
            key = f"t{thread}-{number}"
            anywhere.remember(f"walrus {key}", key)
            anywhere.remember(key, "shared")
            assert key in keys(anywhere.search(key))
            assert anywhere.recall(key).content == f"walrus {key}"

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert len(anywhere.list()) == 81
    assert anywhere.recall("shared").version == 80


def test_threads_that_save_the_same_fact_make_one_entry(anywhere):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(anywhere.remember, ["Likes green tea"] * 16))
    assert sum(saved.created for saved in results) == len(anywhere.list()) == 1


def test_upkeep_threads_run_unless_declined_and_close_joins_them(db):
    before = set(threading.enumerate())
    with Memory(db, upkeep=False) as memory:
        memory.remember("text")
        assert set(threading.enumerate()) <= before
    with Memory(db):
        started = set(threading.enumerate()) - before
    assert started
    assert set(threading.enumerate()) <= before


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="reads the open files from /proc")
def test_close_leaves_no_file_open(db):
    with Memory(db) as memory, ThreadPoolExecutor(4) as pool:
        list(pool.map(memory.remember, "abcdefgh"))
    still_open = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    assert [path for path in still_open if path.startswith(str(db.parent))] == []


def test_a_closed_memory_says_so_and_may_be_closed_again(anywhere):
    anywhere.close()
    anywhere.close()
    for action in (anywhere.remember, anywhere.search):
        with pytest.raises(StoreError, match="closed"):
            action("text")


def test_a_program_that_never_closes_it_still_exits_and_loses_nothing(memory):
    done = run(python_command("from memory_mcp import Memory; Memory().remember('text', 'k')")).ok()
    assert (done.stderr, keys(memory.list())) == ("", ["k"])


def test_a_failed_call_leaves_it_usable(anywhere):
    def entries():
        yield {"content": "first"}
        raise RuntimeError("the caller's own")

    with pytest.raises(RuntimeError):
        anywhere.import_entries(entries())
    anywhere.remember("text", "k")
    assert keys(anywhere.list()) == ["k"]


def test_tags_may_be_any_iterable(memory):
    for tags in (("a",), {"a"}, {"a": 1}.keys(), (tag for tag in "a"), map(str.lower, "A")):
        assert memory.remember("text", "k", tags=tags).entry.tags == ("a",)


def test_times_may_be_dates_or_datetimes(memory):
    memory.import_entries([{"key": "k", "content": "text", "updatedAt": datetime(2025, 5, 6, 12)}])
    moment = memory.recall("k").updated_at.astimezone(timezone(timedelta(hours=-7)))
    for time in (date(2025, 5, 6), datetime(2025, 5, 6, 12), moment):
        assert keys(memory.list(since=time, until=time)) == ["k"]
    assert memory.list(since=date(2025, 5, 7)) == memory.list(until=moment - timedelta(seconds=1)) == []


def test_changing_a_returned_entry_changes_nothing_else(memory):
    memory.remember("one", "a").entry.meta["leak"] = True
    memory.import_entries([{"key": "b", "content": "two"}])
    memory.remember("three", "c")
    assert [entry.meta for entry in memory.list()] == [{}, {}, {}]


@pytest.mark.parametrize(
    "arguments",
    [{"content": None}, {"content": b"bytes"}, {"key": 1.5}, {"tags": 5}, {"details": {"a": object()}}, {"meta": [1]}],
    ids=lambda arguments: next(iter(arguments)),
)
def test_a_wrong_type_is_an_input_error_that_names_it(memory, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        memory.remember(**{"content": "text", **arguments})


def test_a_misspelt_setting_is_refused(db):
    with pytest.raises(InputError, match="backup_hour"):
        Memory(db, backup_hour=1)


@pytest.mark.skipif(sys.version_info < (3, 10), reason="Python 3.9 cannot evaluate `X | None`")
def test_the_type_hints_of_everything_public_can_be_evaluated():
    public = [getattr(memory_mcp, name) for name in memory_mcp.__all__]
    members = [
        member for kind in public if inspect.isclass(kind) for member in inspect.getmembers(kind, inspect.isfunction)
    ]
    methods = [method for name, method in members if name == "__init__" or not name.startswith("_")]
    hints = {item: typing.get_type_hints(item) for item in public + methods}
    assert {"target", "namespace", "format"} <= hints[Memory.export].keys()
