"""A team keeps one project's memory in its repository, with real git."""

import pytest

from support import outside
from support.chat import everything_on_disk
from support.product import run
from syncing.machines import in_step, later


def git(folder, *arguments):
    who = ["-c", "user.name=Mei", "-c", "user.email=mei@example.com", "-c", "init.defaultBranch=main"]
    return run([outside.need("git"), *who, "-C", folder, *arguments]).ok().stdout


@pytest.fixture
def origin(tmp_path):
    (path := tmp_path / "shop" / ".memory").mkdir(parents=True)
    (path / "README").write_text("The project's memory\n")
    git(path.parent, "init")
    git(path.parent, "add", "-A")
    git(path.parent, "commit", "-m", "Start")
    git(tmp_path, "clone", "--bare", "shop", "shop.git")
    return tmp_path / "shop.git"


def commit(machine):
    """Sync with the clone, and commit that. Returns whether there was anything to commit."""
    clone = machine.home / "shop"
    assert not machine.run("sync", ".memory", "--only", "shop", "--json", cwd=clone).json()["skipped"]
    git(clone, "add", "-A")
    return bool(git(clone, "status", "--porcelain") and git(clone, "commit", "-m", "Memory"))


def exchange(*machines):
    """All commit, and only then merge. A conflict would make git fail."""
    for machine in machines:
        commit(machine)
    for machine in machines * 2:
        git(machine.home / "shop", "pull", "--no-rebase", "--no-edit")
        git(machine.home / "shop", "push")
    return [commit(machine) for machine in machines]


@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_two_clones_sync_commit_and_merge_without_a_conflict(laptop, desktop, origin, autocrlf):
    git(laptop.home, "clone", origin)
    git(desktop.home, "clone", "-c", f"core.autocrlf={autocrlf}", origin)
    laptop.memory.remember("zqxprivate", "[default:me]")
    laptop.memory.remember("The tills close at six", "[shop:tills]")
    desktop.memory.remember("The alarm code is zqxsecret", "[shop:alarm]")
    exchange(laptop, desktop)
    laptop.memory.remember("The tills close at seven", "[shop:tills]")
    laptop.memory.purge("[shop:alarm]")
    with later():
        desktop.memory.remember("The tills close at eight", "[shop:tills]")
    exchange(laptop, desktop)
    assert exchange(laptop, desktop) == [False, False]
    assert desktop.texts() == {"[shop:tills]": "The tills close at eight"}
    for machine in (laptop, desktop):
        assert machine.rivals("[shop:tills]") == ["The tills close at seven"]
        assert b"zqx" not in everything_on_disk(machine.home / "shop" / ".memory")


def test_one_edit_changes_one_line_between_the_header_and_the_checksum(laptop, origin):
    git(laptop.home, "clone", origin)
    laptop.memory.import_entries({"key": f"[{number}]", "namespace": "shop", "content": "x"} for number in range(30))
    laptop.memory.remember("The tills close at six", "[shop:tills]")
    commit(laptop)
    laptop.memory.remember("The tills close at seven", "[shop:tills]")
    commit(laptop)
    assert git(laptop.home / "shop", "diff", "--numstat", "HEAD~").split()[:2] == ["3", "3"]


def test_branches_of_one_clone_merge_without_a_conflict(laptop, origin):
    git(laptop.home, "clone", origin)
    clone = laptop.home / "shop"
    laptop.memory.remember("The tills close at six", "[shop:tills]")
    commit(laptop)
    git(clone, "switch", "-c", "feature")
    laptop.memory.remember("Refunds need approval", "[shop:refunds]")
    commit(laptop)
    git(clone, "switch", "main")
    laptop.memory.remember("Bins go out on Monday", "[shop:bins]")
    commit(laptop)
    git(clone, "merge", "--no-edit", "feature")
    commit(laptop)
    assert len(laptop.texts()) == 3


def note_in_clone(machine, name, remote, key):
    (clone := machine.home / name).mkdir()
    git(clone, "init")
    git(clone, "remote", "add", "origin", remote)
    machine.run("remember", f"Said on the {machine.name}", "--key", key, cwd=clone).ok()
    return clone


def test_a_repository_has_one_namespace_whatever_its_folder_is_called(laptop, desktop):
    note_in_clone(laptop, "shop", "https://git.example.com/acme/shop.git", "a")
    clone = note_in_clone(desktop, "shop-main", "git@git.example.com:acme/shop.git", "b")
    assert in_step(laptop, desktop).keys() == {"[shop:a]", "[shop:b]"}
    assert "[shop:c]" in desktop.run("remember", "Later", "--key", "c", cwd=clone).ok().stdout


def test_two_repositories_of_one_name_are_not_mixed(laptop, desktop):
    note_in_clone(laptop, "api", "https://git.example.com/acme/api.git", "a")
    note_in_clone(desktop, "api", "https://git.example.com/other/api.git", "b")
    laptop.sync()
    assert "rename" in " ".join(desktop.sync()["notes"])
    assert desktop.texts().keys() == {"[api:b]"}
    desktop.memory.rename("api", "other-api")
    assert in_step(desktop, laptop).keys() == {"[api:a]", "[other-api:b]"}
