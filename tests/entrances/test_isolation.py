"""A host that embeds the library can shut out the settings of whoever runs it."""

import json
import os

import pytest

from memory_mcp import InputError, Memory


@pytest.fixture(params=["file", "variables"])
def configure(request, home, monkeypatch):
    def set_all(**settings):
        if request.param == "file":
            (home / ".memory-mcp").mkdir(exist_ok=True)
            (home / ".memory-mcp" / "settings.json").write_text(json.dumps(settings))
        else:
            for name, value in settings.items():
                monkeypatch.setenv(f"MEMORY_MCP_{name.upper()}", str(value))

    return set_all


def test_a_bad_setting_of_the_user_stops_only_a_memory_that_reads_it(configure):
    configure(backup_keep="many")
    with pytest.raises(InputError):
        Memory(":memory:")
    with Memory(":memory:", isolated=True) as memory:
        assert memory.remember("It works", "k").entry.address == "[default:k]"


def test_a_settings_file_that_is_not_json_is_not_read(home):
    (home / ".memory-mcp").mkdir()
    (home / ".memory-mcp" / "settings.json").write_text("{oops")
    with Memory(":memory:", isolated=True) as memory:
        assert memory.list() == []


def test_the_user_gets_none_of_the_backups_and_decides_no_namespace(configure, tmp_path):
    configure(backup_dir=str(tmp_path / "theirs"), user_namespace="ann")
    with Memory(tmp_path / "host" / "notes.db", isolated=True) as memory:
        assert memory.remember("The host's own", "k").entry.address == "[default:k]"
        assert os.path.dirname(memory.backup()) == str(tmp_path / "host" / "backups")
    assert not (tmp_path / "theirs").exists()


def test_no_project_is_detected_but_keywords_still_count(monkeypatch, tmp_path):
    os.mkdir(".git")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path))
    monkeypatch.setenv("MEMORY_STORAGE", "postgresql")
    with Memory(":memory:", isolated=True) as plain, Memory(":memory:", isolated=True, project="shop") as named:
        assert (plain.stats()["project"], named.stats()["project"]) == (None, "shop")
