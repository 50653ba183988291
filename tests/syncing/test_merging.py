"""Changes that were made apart meet by one rule, whether a folder or an export carries them."""

from datetime import datetime, timedelta, timezone

import pytest

from memory_mcp import NotFoundError
from support.chat import everything_on_disk
from support.importing import write
from syncing.machines import DAY, clock_off_by, later


@pytest.fixture(params=["folder", "export"])
def carry(request):
    """Takes one machine's changes to another, and returns the report that the user reads there."""

    def carry(source, target):
        if request.param == "export":
            return target.run("import", source.export()).ok().stdout
        source.sync()
        return target.run("sync", target.folder).ok().stdout

    return carry


@pytest.fixture
def meet(carry, laptop, desktop):
    """Carries changes both ways. Returns the notes, which must then be the same."""

    def meet():
        for _ in range(2):
            carry(laptop, desktop)
            carry(desktop, laptop)
        assert laptop.texts() == desktop.texts()
        return laptop.texts()

    return meet


@pytest.fixture
def _common(carry, laptop, desktop):
    laptop.memory.remember("eggs", "[home:list]")
    carry(laptop, desktop)


common = pytest.mark.usefixtures("_common")

# ---- Edits


@common
@pytest.mark.parametrize("days", [0, -400, 400])
def test_a_change_that_has_seen_ours_is_taken_whatever_its_clock(laptop, desktop, carry, meet, days):
    with clock_off_by(days * DAY):
        laptop.memory.remember("eggs, milk", "[home:list]")
    assert "conflict" not in carry(laptop, desktop)
    assert desktop.history("[home:list]") == ["eggs, milk", "eggs"]
    desktop.memory.remember("eggs, milk, tea", "[home:list]")
    assert meet() == {"[home:list]": "eggs, milk, tea"}
    assert laptop.rivals("[home:list]") == []


@common
def test_of_two_edits_the_later_holds_and_the_other_is_shown_until_a_save(laptop, desktop, carry, meet):
    laptop.memory.remember("eggs, milk", "[home:list]")
    with later():
        desktop.memory.remember("eggs, tea", "[home:list]")
    report = carry(laptop, desktop)
    assert "conflict" in report and "[home:list]" in report
    assert meet() == {"[home:list]": "eggs, tea"}
    for machine in (laptop, desktop):
        assert "eggs, milk" in machine.run("recall", "[home:list]").ok().stdout
        assert {"eggs, milk", "eggs, tea"} <= set(machine.history("[home:list]"))
        assert machine.memory.stats()["conflicts"] == 1
    laptop.memory.remember("eggs, milk, tea", "[home:list]")
    assert meet() == {"[home:list]": "eggs, milk, tea"}
    assert [machine.memory.stats()["conflicts"] for machine in (laptop, desktop)] == [0, 0]


@common
def test_saving_the_current_text_again_settles_a_conflict(laptop, desktop, meet):
    laptop.memory.remember("eggs, milk", "[home:list]")
    with later():
        desktop.memory.remember("eggs, tea", "[home:list]")
    meet()
    laptop.memory.remember("eggs, tea", "[home:list]")
    assert meet() == {"[home:list]": "eggs, tea"}
    assert laptop.rivals("[home:list]") == desktop.rivals("[home:list]") == []


@common
def test_the_same_edit_on_both_sides_is_no_conflict(laptop, desktop, carry):
    laptop.memory.remember("eggs, milk", "[home:list]")
    with later():
        desktop.memory.remember("eggs, milk", "[home:list]")
    assert "conflict" not in carry(laptop, desktop) + carry(desktop, laptop)
    assert desktop.rivals("[home:list]") == []


@common
def test_more_edits_than_the_history_keeps_are_no_conflict(laptop, desktop, meet):
    for number in range(25):
        laptop.memory.remember(f"{number} eggs", "[home:list]")
    assert meet() == {"[home:list]": "24 eggs"}
    assert laptop.rivals("[home:list]") == desktop.rivals("[home:list]") == []


@common
def test_a_forget_travels_and_can_be_undone_on_the_other_side(laptop, desktop, meet):
    laptop.memory.forget("[home:list]")
    assert meet() == {}
    desktop.memory.rollback("[home:list]")
    assert meet() == {"[home:list]": "eggs"}


@common
def test_a_later_forget_holds_and_the_edit_that_it_had_not_seen_is_kept(laptop, desktop, carry, meet):
    laptop.memory.remember("eggs, milk", "[home:list]")
    with later():
        desktop.memory.forget("[home:list]")
    assert "conflict" in carry(laptop, desktop)
    assert meet() == {}
    assert "eggs, milk" in desktop.history("[home:list]")


def test_a_date_from_a_wrong_clock_is_not_passed_on(laptop, desktop, carry):
    with clock_off_by(400 * DAY):
        laptop.memory.remember("eggs", "list")
    carry(laptop, desktop)
    for machine in (laptop, desktop):
        saved = machine.memory.remember("eggs, milk", "list").entry
        assert saved.updated_at < datetime.now(timezone.utc) + timedelta(minutes=5)


# ---- Links


@common
def test_links_travel_and_a_removed_one_stays_away_until_it_is_made_again(laptop, desktop, meet):
    laptop.memory.remember("The shop shuts at six", "[town:shop]")
    laptop.memory.link("[home:list]", "[town:shop]", "impacts")
    meet()
    assert desktop.links() == [("list", "impacts", "shop")]
    desktop.memory.unlink("[home:list]", "[town:shop]")
    meet()
    assert laptop.links() == desktop.links() == []
    laptop.memory.link("[home:list]", "[town:shop]", "impacts")
    meet()
    assert laptop.links() == desktop.links() == [("list", "impacts", "shop")]


@common
def test_a_replaced_note_is_hidden_on_the_other_side(laptop, desktop, meet):
    laptop.memory.remember("tofu", "[home:new]", replaces="[home:list]")
    assert meet() == {"[home:new]": "tofu"}
    assert desktop.links() == [("new", "replaces", "list")]


# ---- Purges


@common
def test_a_purge_wins_over_a_later_edit_and_leaves_nothing_on_either_disk(laptop, desktop, carry, meet):
    laptop.memory.remember("the code is zqxsecret", "[home:zqxkey]")
    meet()
    laptop.memory.purge("[home:zqxkey]")
    with later():
        desktop.memory.remember("the code is still zqxsecret", "[home:zqxkey]")
    carry(desktop, laptop)
    assert laptop.texts() == {"[home:list]": "eggs"}
    assert "purged" in carry(laptop, desktop)
    assert meet() == {"[home:list]": "eggs"}
    for machine in (laptop, desktop):
        machine.memory.close()
        assert b"zqx" not in everything_on_disk(machine.home) + everything_on_disk(machine.folder)


@common
def test_a_save_that_has_seen_a_purge_is_a_new_note(laptop, desktop, meet):
    laptop.memory.purge("[home:list]")
    laptop.memory.remember("tea", "[home:list]")
    assert meet() == {"[home:list]": "tea"}
    assert desktop.history("[home:list]") == ["tea"]


def twins(machine):
    """Two notes that agree in all but their addresses, as one import makes them."""
    machine.memory.import_entries({"namespace": name, "key": "style", "content": "Use tabs"} for name in ("a", "b"))


def test_a_purge_spares_another_note_that_once_said_the_same(laptop, desktop, meet):
    twins(laptop)
    meet()
    desktop.memory.remember("Use spaces", "[b:style]")
    laptop.memory.purge("[a:style]")
    assert meet() == {"[b:style]": "Use spaces"}


# ---- Renames and moves


@common
def test_a_renamed_namespace_has_one_name_and_gets_what_was_saved_under_the_old(laptop, desktop, meet):
    laptop.memory.rename("home", "flat")
    desktop.memory.remember("eggs, milk", "[home:list]")
    desktop.memory.remember("Bins go out on Monday", "[home:bins]")
    assert meet() == {"[flat:list]": "eggs, milk", "[flat:bins]": "Bins go out on Monday"}
    desktop.memory.remember("A new start", "[home:list]")
    assert meet()["[home:list]"] == "A new start"


@common
def test_two_new_names_for_one_namespace_become_one(laptop, desktop, meet):
    laptop.memory.rename("home", "flat")
    desktop.memory.rename("home", "house")
    assert meet() in ({"[flat:list]": "eggs"}, {"[house:list]": "eggs"})


@common
def test_a_rename_and_its_reverse_leave_the_old_name(laptop, desktop, meet):
    laptop.memory.rename("home", "flat")
    laptop.memory.rename("flat", "home")
    desktop.memory.remember("eggs, milk", "[home:list]")
    assert meet() == {"[home:list]": "eggs, milk"}


@common
def test_a_rename_that_meets_a_key_in_use_on_the_other_side_doubles_nothing(laptop, desktop, carry, meet):
    laptop.memory.rename("home", "flat")
    desktop.memory.remember("a lamp", "[flat:list]")
    carry(desktop, laptop)
    shown = [text for address, text in meet().items() for text in (text, *laptop.rivals(address))]
    assert sorted(shown) == ["a lamp", "eggs"]


@common
def test_renames_that_were_made_apart_and_form_a_chain_double_nothing(laptop, desktop, meet):
    desktop.memory.remember("A lamp", "[flat:lamp]")
    laptop.memory.remember("eggs, milk", "[home:list]")
    laptop.memory.rename("home", "flat")
    desktop.memory.rename("flat", "house")
    assert sorted(meet().values()) == ["A lamp", "eggs, milk"]


def move(machine, address, namespace):
    number = machine.memory.recall(address).id
    machine.run("update_memory", number, "--bucket-id", namespace, env={"MEMORY_MCP_TOOLS": "all"}).ok()


@common
def test_a_moved_note_leaves_its_old_address_and_takes_an_edit_along(laptop, desktop, meet):
    move(laptop, "[home:list]", "flat")
    with later():
        desktop.memory.remember("eggs, milk", "[home:list]")
    assert meet() == {"[flat:list]": "eggs, milk"}


def test_a_note_that_is_moved_after_a_conflict_leaves_its_old_address(laptop, desktop, carry, meet):
    desktop.memory.remember("eggs", "[home:list]")
    with later():
        laptop.memory.remember("tea", "[home:list]")
    carry(desktop, laptop)
    move(laptop, "[home:list]", "flat")
    assert meet() == {"[flat:list]": "tea"}


def test_a_move_leaves_another_note_that_says_the_same_where_it_is(laptop, meet):
    twins(laptop)
    meet()
    move(laptop, "[a:style]", "c")
    assert meet() == {"[b:style]": "Use tabs", "[c:style]": "Use tabs"}


@common
def test_a_purge_finds_a_note_that_was_moved_meanwhile(laptop, desktop, meet):
    move(desktop, "[home:list]", "flat")
    laptop.memory.purge("[home:list]")
    assert meet() == {}


@common
def test_a_key_that_was_changed_in_the_dashboard_changes_on_the_other_side(laptop, start_server, meet):
    start_server(env=laptop.env).api("edit", key="[home:list]", version=1, newKey="shopping")
    assert meet() == {"[home:shopping]": "eggs"}


# ---- Files that say nothing of what they have seen


FILES = {
    "notes.md": "- The alarm code is zqxsecret\n- Bins go out on Monday\n",
    "rows.csv": "content,tags\nThe alarm code is zqxsecret,home\nBins go out on Monday,home\n",
    "keyed.json": '[{"key": "alarm", "content": "The alarm code is zqxsecret", "updatedAt": "2020-01-01T00:00:00Z"}]',
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("removal", ["forget", "purge"])
def test_a_file_does_not_bring_back_what_was_removed_and_says_how_to_have_it(laptop, name, removal):
    path = write(laptop.home / name, FILES[name])
    laptop.memory.import_file(path)
    getattr(laptop.memory, removal)(laptop.memory.search("zqxsecret")[0].entry.address)
    report = laptop.run("import", path).ok().stdout
    assert {"forget": "as forgotten", "purge": "as purged"}[removal] in report and "--overwrite" in report
    assert not laptop.memory.search("zqxsecret")
    laptop.run("import", path, "--overwrite").ok()
    assert len(laptop.memory.search("zqxsecret")) == 1


@pytest.mark.parametrize("name", FILES)
def test_nor_does_it_on_a_machine_that_has_heard_of_the_purge(laptop, desktop, meet, name):
    path = write(laptop.home / name, FILES[name])
    laptop.memory.import_file(path)
    meet()
    laptop.memory.purge(laptop.memory.search("zqxsecret")[0].entry.address)
    meet()
    desktop.memory.import_file(path)
    assert not desktop.memory.search("zqxsecret")


@common
def test_a_purged_note_is_had_again_from_an_export_with_overwrite_and_then_stays(laptop, desktop, meet):
    old = write(desktop.home / "old.json", desktop.export().read_bytes())
    laptop.memory.purge("[home:list]")
    report = laptop.run("import", old).ok().stdout
    assert "as purged" in report and "--overwrite" in report
    with pytest.raises(NotFoundError):
        laptop.memory.recall("[home:list]")
    laptop.run("import", old, "--overwrite").ok()
    assert meet() == {"[home:list]": "eggs"}


def test_a_later_date_in_a_foreign_file_wins_but_never_over_a_purge(laptop):
    def entries(text, year):
        return [{"key": "list", "content": text, "updatedAt": f"{year}-01-01T00:00:00Z"}]

    laptop.memory.import_entries(entries("eggs", 2020))
    laptop.memory.import_entries(entries("milk", 2021))
    laptop.memory.import_entries(entries("tea", 2019))
    assert laptop.texts() == {"[default:list]": "milk"}
    laptop.memory.purge("list")
    laptop.memory.import_entries(entries("milk", 2099))
    assert laptop.texts() == {}
