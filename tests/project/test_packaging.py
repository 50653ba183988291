"""The three ways to get the program: a wheel, a git URL, and the file alone. No test here uses a network."""

import os
import re
import shutil
import sys
import venv
import zipfile
from email import message_from_bytes
from pathlib import Path

import flit_core
import pytest

import memory_mcp
from support.outside import need
from support.product import ROOT, SCRIPT, run
from support.reading import addresses
from support.selection import slow_after

PROGRAMS = "Scripts" if os.name == "nt" else "bin"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for file in (SCRIPT, ROOT / "pyproject.toml", ROOT / "README.md", ROOT / "LICENSE"):
        shutil.copy(file, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source]).ok()
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return message_from_bytes(archive.read(f"memory_mcp-{memory_mcp.__version__}.dist-info/METADATA"))


def install(requirement, folder):
    """Install into an empty environment, lending pip only the build backend, and return the command."""
    venv.create(folder / "env", symlinks=os.name != "nt")
    shutil.copytree(Path(flit_core.__file__).parent, folder / "backend" / "flit_core")
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", folder / "env", "install"]
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    run([*pip, *offline, requirement], env={"PYTHONPATH": folder / "backend"}, timeout=240).ok()
    return [folder / "env" / PROGRAMS / "memory-mcp"]


def check_it_serves(command, start_stdio):
    server = start_stdio(command=command)
    server.call("remember", key="style", content="代码注释用中文")
    assert server.close() == 0
    assert addresses(run([*command, "search", "注释"]).ok().stdout) == ["[default:style]"]
    assert run([*command, "recall", "missing"]).returncode == 1


def test_the_wheel_holds_the_one_file_and_needs_nothing(wheel, metadata):
    with zipfile.ZipFile(wheel) as archive:
        assert [name for name in archive.namelist() if ".dist-info/" not in name] == ["memory_mcp.py"]
    assert metadata["Requires-Python"] == ">=3.9"
    assert metadata.get_all("Provides-Extra") == ["mcp"]
    assert all(re.search("extra == .mcp.", requirement) for requirement in metadata.get_all("Requires-Dist"))


def test_the_extra_asks_for_the_version_that_attach_does(metadata, memory, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(memory_mcp.MemoryMCPError) as refusal:
        memory_mcp.attach(object(), memory)
    assert re.search(r">=[\d.]+\d", str(refusal.value))[0] in metadata["Requires-Dist"]


def test_installed_from_a_wheel(wheel, tmp_path, start_stdio):
    command = install(wheel, tmp_path)
    check_it_serves(command, start_stdio)
    assert run([*command, "--help"]).ok().stdout.startswith("usage: memory-mcp ")


@pytest.mark.slow
def test_installed_from_a_git_url(source, tmp_path, start_stdio):
    repository = shutil.copytree(source, tmp_path / "repository")
    git = [need("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Start"]):
        run([*git, *arguments], cwd=repository).ok()
    check_it_serves(install(f"git+{repository.as_uri()}", tmp_path), start_stdio)


@pytest.mark.parametrize("name", slow_after(1, ["记忆 server.py", "mcp.py", "memory"]))
def test_the_file_alone_under_another_name_and_without_site_packages(name, tmp_path, start_stdio):
    command = [sys.executable, "-S", shutil.copy(SCRIPT, tmp_path / name)]
    check_it_serves(command, start_stdio)
    assert name in run([*command, "--help"]).ok().stdout
