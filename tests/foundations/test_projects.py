"""Which project a folder belongs to, tried on real git repositories, and where entries go as a result."""

import itertools
import json
import shutil

import pytest

from memory_mcp import InputError, Memory, NotFoundError
from support.chat import ChatHere
from support.outside import need
from support.product import here, run
from support.reading import exported, keys


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    run([need("git"), *identity, *arguments], cwd=folder).ok()


@pytest.fixture
def repository(tmp_path):
    def make(path, remote=None):
        folder = tmp_path / path
        folder.mkdir(parents=True)
        git(folder, "init")
        git(folder, "commit", "--allow-empty", "--message", "Start")
        if remote:
            git(folder, "remote", "add", "origin", remote)  # only ever read, never contacted
        return folder

    return make


@pytest.fixture
def namespace_of(db, monkeypatch):
    """Where a decision that is saved from a folder goes."""

    def save(folder):
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            with Memory(db, upkeep=False) as memory:
                return memory.remember("We use SQLite", type="decision").entry.namespace

    return save


@pytest.fixture
def shop(db):
    with Memory(db, upkeep=False, project="shop") as memory:
        yield memory


def test_a_repository_is_named_after_its_top_folder(repository, namespace_of):
    deep = repository("张 三/我的 app") / "src" / "deep"
    deep.mkdir(parents=True)
    assert namespace_of(deep) == "我的 app"


def test_a_plain_folder_is_no_project(tmp_path, namespace_of):
    assert namespace_of(tmp_path) == "default"


def test_the_variables_come_before_the_working_directory(repository, namespace_of, tmp_path, monkeypatch):
    current, declared, plain = repository("here"), repository("declared") / "src", tmp_path / "plain"
    declared.mkdir()
    plain.mkdir()
    for name, value, expected in (
        ("CLAUDE_PROJECT_DIR", declared, "declared"),
        ("CLAUDE_PROJECT_DIR", plain, "plain"),
        ("MEMORY_MCP_PROJECT", "named", "named"),
    ):
        monkeypatch.setenv(name, str(value))
        assert namespace_of(current) == expected


@pytest.mark.parametrize("worktree_first", [False, True])
def test_worktrees_share_a_namespace(repository, namespace_of, tmp_path, worktree_first):
    main = repository("app")
    git(main, "worktree", "add", tmp_path / "feature")
    folders = sorted([main, tmp_path / "feature"], reverse=worktree_first)
    assert [namespace_of(folder) for folder in folders] == ["app", "app"]


def test_clones_of_one_remote_share_a_namespace(repository, namespace_of, tmp_path):
    origin = repository("origin")
    for name in ("first", "second"):
        git(tmp_path, "clone", origin, name)
    assert namespace_of(tmp_path / "first") == namespace_of(tmp_path / "second") == "first"


@pytest.mark.parametrize(
    "spelling",
    [
        "git@example.invalid:team/app.git",
        "ssh://git@example.invalid:2222/team/app",
        "https://example.invalid/Team/app/",
    ],
)
def test_the_spelling_of_a_remote_does_not_matter(repository, namespace_of, spelling):
    assert namespace_of(repository("app", "https://example.invalid/team/app.git")) == "app"
    assert namespace_of(repository("other", spelling)) == "app"


def test_a_password_in_a_remote_is_not_stored(repository, namespace_of, memory):
    namespace_of(repository("app", "https://someone:hunter2@example.invalid/team/app.git"))
    assert "hunter2" not in json.dumps(exported(memory))


@pytest.mark.parametrize("remote", [None, "https://example.invalid/{}/app"], ids=["no remote", "two remotes"])
def test_unrelated_folders_of_one_name_stay_apart(repository, namespace_of, remote):
    first, second = (repository(f"{owner}/app", remote and remote.format(owner)) for owner in "ab")
    names = [namespace_of(first), namespace_of(second)]
    assert names[0] == "app" != names[1]
    assert [namespace_of(first), namespace_of(second)] == names


def test_a_namesake_cannot_read_the_other_project_before_its_first_write(repository, cli):
    first, second = repository("a/app"), repository("b/app")
    cli("remember", "We use SQLite", "--key", "db", "--type", "decision", cwd=first).ok()
    assert cli("recall", "db", cwd=second).returncode == 1


@pytest.mark.parametrize("remote", [None, "https://example.invalid/team/app"], ids=["no remote", "remote"])
def test_a_renamed_folder_keeps_its_namespace(repository, namespace_of, remote):
    folder = repository("app", remote)
    assert namespace_of(folder) == "app"
    assert namespace_of(folder.rename(folder.with_name("renamed"))) == "app"


def test_a_new_repository_in_the_place_of_a_renamed_one_is_another_project(repository, namespace_of):
    folder = repository("app")
    namespace_of(folder)
    moved = folder.rename(folder.with_name("legacy"))
    assert namespace_of(moved) == "app"
    assert namespace_of(repository("app")) != "app"


def test_a_fresh_clone_in_the_same_place_depends_on_its_remote(repository, namespace_of):
    names = []
    for owner in "aab":
        folder = repository("app", f"https://example.invalid/{owner}/app")
        names.append(namespace_of(folder))
        shutil.rmtree(folder)
    assert names[0] == names[1] != names[2]


def test_gaining_a_remote_keeps_the_namespace(repository, namespace_of):
    folder, remote = repository("app"), "https://example.invalid/team/published"
    namespace_of(folder)
    git(folder, "remote", "add", "origin", remote)
    assert namespace_of(folder) == namespace_of(repository("published", remote)) == "app"


STARTER = "https://example.invalid/templates/starter"


def point(folder, path):
    git(folder, "remote", "set-url", "origin", f"https://example.invalid/{path}")


def briefing_in(folder):
    return ChatHere(folder).start()


def decide_in(folder, text):
    here("remember", text, "--type", "decision", cwd=folder).ok()


def orders_of(*steps):
    """Every way to take turns in which each of two clones goes through these steps."""
    for turns in sorted(set(itertools.permutations("ab" * len(steps)))):
        left = {clone: iter(steps) for clone in "ab"}
        yield " ".join(f"{next(left[clone])}-{clone}" for clone in turns)


@pytest.mark.parametrize("folders", ["shop blog", "a/app b/app"])
@pytest.mark.parametrize("order", [order for order in orders_of("try", "point", "decide") if order.startswith("try-a")])
def test_clones_of_a_starter_part_when_each_gets_its_own_remote(repository, folders, order):
    clones = {clone: repository(path, STARTER) for clone, path in zip("ab", folders.split())}
    for step, clone in (word.split("-") for word in order.split()):
        if step == "point":
            point(clones[clone], f"me/project-{clone}")
        else:
            decide_in(clones[clone], f"({step}-{clone})")
    first, second = map(briefing_in, clones.values())
    assert "(decide-a)" in first and "(decide-b)" not in first
    assert "(decide-b)" in second and "(decide-a)" not in second
    assert folders != "shop blog" or "(try-a)" in first, "what came before stays with the clone that gave the name"


def test_a_later_clone_of_the_starter_inherits_nothing(repository):
    shop = repository("shop", STARTER)
    decide_in(shop, "(before)")
    point(shop, "me/shop")
    decide_in(shop, "(after)")
    assert "(before)" in briefing_in(shop) and "(after)" not in briefing_in(repository("blog", STARTER))


def test_a_clone_that_has_parted_is_told_nothing_even_before_it_writes(repository):
    shop, blog = repository("shop", STARTER), repository("blog", STARTER)
    for folder in (shop, blog):
        decide_in(folder, f"({folder.name})")
    for folder in (shop, blog):
        point(folder, f"me/{folder.name}")
    assert here("stats", "--json", cwd=blog).json()["project"] == "blog"
    assert "(shop)" in briefing_in(shop) and "(shop)" not in briefing_in(blog)


@pytest.mark.parametrize("new", ["company/app", "team/renamed"])
@pytest.mark.parametrize("order", ["remote folder", "remote use folder", "folder use remote"])
def test_a_repository_that_only_moved_keeps_its_memories(repository, namespace_of, new, order):
    folder = repository("app", "https://example.invalid/team/app")
    for step in ["use", *order.split()]:
        if step == "remote":
            point(folder, new)
        elif step == "folder":
            folder = folder.rename(folder.with_name("moved"))
        else:
            assert namespace_of(folder) == "app"
    assert namespace_of(folder) == namespace_of(repository("fresh", f"https://example.invalid/{new}")) == "app"


@pytest.mark.parametrize("new", ["company/app", "team/renamed"])
@pytest.mark.parametrize("order", list(orders_of("point", "use")))
def test_two_clones_of_a_moved_repository_end_up_together_with_its_memories(repository, new, order):
    clones = {clone: repository(path, "https://example.invalid/team/app") for clone, path in zip("ab", ("app", "copy"))}
    for clone, folder in clones.items():
        decide_in(folder, f"(before-{clone})")
    for step, clone in (word.split("-") for word in order.split()):
        point(clones[clone], new) if step == "point" else decide_in(clones[clone], f"(after-{clone})")
    for briefing in map(briefing_in, clones.values()):
        assert all(f"({when}-{clone})" in briefing for when in ("before", "after") for clone in "ab"), briefing


@pytest.mark.parametrize("name", ["default", "unfiled"])
def test_a_folder_cannot_take_a_reserved_namespace(repository, namespace_of, name):
    assert namespace_of(repository(name)) not in ("default", "unfiled")


def test_the_instructions_name_the_current_project(repository, start_stdio, era):
    assert "webshop" in start_stdio(cwd=repository("webshop"), version=era).hello["instructions"]


def test_project_identities_travel_with_an_export(repository, namespace_of, cli, tmp_path):
    first, second = repository("a/app"), repository("b/app")
    names = [namespace_of(first), namespace_of(second)]
    cli("import", "-", "--db", tmp_path / "new.db", stdin=cli("export").ok().stdout).ok()
    assert cli("stats", "--json", "--db", tmp_path / "new.db", cwd=second).json()["project"] == names[1]


@pytest.mark.parametrize("type", [None, "decision", "preference", "rule", "anything"])
def test_a_new_note_of_any_type_goes_to_the_project(shop, memory, type):
    assert shop.remember("text", type=type).entry.namespace == "shop"
    assert shop.remember("text", type=type, namespace="default").entry.namespace == "default"
    assert memory.remember("other text", type=type).entry.namespace == "default"


def test_one_key_in_two_projects_is_two_notes(shop, db):
    shop.remember("Port 5433", "staging-db")
    with Memory(db, upkeep=False, project="blog") as blog:
        blog.remember("Port 3306", "staging-db")
        assert [own.recall("staging-db").content for own in (shop, blog)] == ["Port 5433", "Port 3306"]


def test_a_stored_note_stays_where_it_is(shop, memory):
    memory.remember("Tabs", "indent")
    assert shop.remember("Spaces", "indent").entry.address == "[default:indent]"
    assert shop.remember("Two spaces", replaces="indent").entry.namespace == "default"


def test_the_tool_says_when_to_name_default(stdio):
    (tool,) = (tool for tool in stdio.result("tools/list")["tools"] if tool["name"] == "remember")
    assert "`default`" in tool["inputSchema"]["properties"]["namespace"]["description"]


@pytest.mark.parametrize("type", ["message", "episode"])
def test_conversations_never_go_to_default(shop, memory, type):
    assert shop.remember("text", type=type).entry.namespace == "shop"
    assert memory.remember("text", type=type).entry.namespace == "unfiled"


def test_a_key_is_sought_in_the_project_then_in_default(shop):
    for address in ("[default:both]", "[shop:both]", "[default:mine]", "[blog:theirs]"):
        shop.remember("text", address)
    assert [shop.recall(key).namespace for key in ("both", "mine")] == ["shop", "default"]
    with pytest.raises(NotFoundError):
        shop.recall("theirs")


def test_a_repeated_forget_cannot_hit_a_namesake(shop):
    for namespace in ("default", "shop"):
        shop.remember(f"style of {namespace}", "style", namespace=namespace)
    assert shop.forget("style").namespace == "shop"
    with pytest.raises(NotFoundError):
        shop.forget("style")
    assert shop.recall("[default:style]").version == 1
    assert shop.rollback("style").namespace == "shop"


def test_search_covers_everything_and_favours_the_project_and_default(shop):
    for namespace in ("shop", "default", "blog", "wiki"):
        shop.remember("Releases go out on Tuesday", "release", namespace=namespace)
    found = [hit.entry.namespace for hit in shop.search("releases")]
    assert (set(found[:2]), set(found[2:])) == ({"shop", "default"}, {"blog", "wiki"})
    assert len(shop.list()) == 4


def test_inside_a_project_the_messages_of_others_must_be_asked_for(shop, memory):
    for namespace in ("shop", "blog"):
        memory.remember(f"we talked about walruses in the {namespace}", namespace, namespace=namespace, type="message")
    assert keys(shop.search("walruses")) == keys(shop.list(type="message")) == ["shop"]
    assert keys(shop.search("walruses", namespace="blog")) == ["blog"]
    assert len(memory.search("walruses")) == 2


def test_the_user_namespace_plays_the_part_of_default(memory, db):
    memory.remember("Someone else", "name")
    with Memory(db, upkeep=False, user_namespace="team-a") as own:
        with pytest.raises(NotFoundError):
            own.recall("name")
        assert own.remember("Me", "name").entry.address == "[team-a:name]"


def test_rename_takes_the_project_along(repository, namespace_of, cli):
    folder = repository("app")
    namespace_of(folder)
    assert "1 entry" in cli("rename", "app", "shop").ok().stdout
    assert namespace_of(folder) == "shop"


def test_rename_moves_history_tombstones_and_links(memory):
    for key, content in (("a", "first"), ("a", "walrus"), ("b", "other"), ("gone", "deleted")):
        memory.remember(content, key, namespace="old")
    memory.link("a", "b", namespace="old")
    memory.forget("[old:gone]")
    memory.rename("old", "new")
    assert memory.stats()["namespaces"] == {"new": 2}
    assert keys(memory.search("walrus", namespace="new")) == ["a"]
    assert memory.links("[new:a]")[0].target.address == "[new:b]"
    assert memory.rollback("[new:a]")[1:3] == ("new", "a")
    assert memory.rollback("[new:gone]").content == "deleted"


def test_rename_into_an_existing_namespace_loses_nothing(memory):
    memory.remember("from old", "[old:k]")
    memory.remember("from new", "[new:k]")
    rekeyed = memory.rename("old", "new")["rekeyed"]
    assert memory.recall("[new:k]").content == "from new"
    assert memory.recall(rekeyed["k"], namespace="new").content == "from old"


def test_a_merge_does_not_displace_keys_that_had_no_rival(memory):
    for address in ("[new:k]", "[old:k]", "[old:k-2]"):
        memory.remember(f"was {address}", address)
    memory.rename("old", "new")
    assert memory.recall("[new:k-2]").content == "was [old:k-2]"


def test_rename_needs_a_real_namespace_and_a_new_name(memory):
    memory.remember("text", namespace="old")
    with pytest.raises(NotFoundError):
        memory.rename("missing", "new")
    for new in ("old", "", "x" * 257):
        with pytest.raises(InputError):
            memory.rename("old", new)
