"""The README's examples work, it names everything that a user can type, and it stays short."""

import re
import shlex

import pytest

from releases.surface import tool_sets, usage_of, variables
from support.product import ROOT, python_command, run

README = (ROOT / "README.md").read_text(encoding="utf-8")
PROSE = re.sub(r"(?ms)^```.*?^```$", "", README)
CODE_SPANS = re.findall(r"`([^`]+)`", PROSE)


def blocks(language):
    found = re.findall(rf"(?ms)^```{language}\n(.*?)^```$", README)
    assert found, f"the README has no {language} block"
    return [pytest.param(block, id=f"{language} {number}") for number, block in enumerate(found, 1)]


@pytest.mark.parametrize("block", blocks("console"))
def test_a_console_example_prints_what_it_shows(block, cli):
    before, *steps = re.split(r"(?m)^\$ ", block)
    assert steps and not before
    for line, *expected in map(str.splitlines, steps):
        python, script, *arguments = shlex.split(line)
        assert (python, script) == ("python3", "memory_mcp.py")
        printed = cli(*arguments).ok().stdout.splitlines()
        for start in (re.sub(r"\d{4}-\d\d-\d\d\)$", "", shown) for shown in expected):
            assert any(output.startswith(start) for output in printed), f"{line} printed {printed}"


@pytest.mark.parametrize("block", blocks("python"))
def test_a_python_example_runs(block):
    assert run(python_command(block)).ok().stderr == ""


def test_every_command_and_core_tool_is_in_a_table(cli):
    commands = set(re.findall(r"(?m)^    (\w+)", cli("--help").ok().stdout))
    tools = {tool["name"] for tool in cli("tools", "--json").json()["tools"]}
    assert tools and commands > tools
    first_cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", PROSE))
    assert commands - set(re.findall(r"`(\w+)[^`]*`", first_cells)) == set()


def test_it_names_every_setting_variable_and_no_other():
    assert set(re.findall(r"MEMORY_MCP_\w+", README)) == {
        name for name in variables() if name.startswith("MEMORY_MCP_")
    }


def test_it_names_every_client_and_tool_set():
    named = {*CODE_SPANS, *re.findall(r"\bsetup ([a-z-]+)", README)}
    assert {*usage_of("setup")["options"]["client"]["choices"], *tool_sets()} - named == set()


def test_its_links_and_images_exist():
    targets = [target for target in re.findall(r"\]\(([^)#]+)", PROSE) if "://" not in target]
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_it_is_short():
    assert len(README.splitlines()) < 200
