"""Small files and calls that 1.0.0 misread, each with its right result in tests/data/misreadings.json.

A case's `files` are written to the home folder. A step makes a repository ("git"), runs a command ("run"), sends a
hook event ("hook") or calls a tool ("tool"), and "as" names its output. A check is a list of alternatives,
[name, "has" or "lacks", pattern], of which one must hold. The name "tree" stands for the paths of all databases.
"""

import json
import re

import pytest

from support.importing import write
from support.product import TESTS, here, run
from support.stdio_server import StdioServer

CASES = json.loads((TESTS / "data" / "misreadings.json").read_text("utf-8"))


def output_of(step, session, home):
    cwd = home / step.get("cwd", "")
    cwd.mkdir(exist_ok=True)
    options = {"cwd": cwd, "env": step.get("env")}
    if "git" in step:
        return run(["git", "init", "-q", step["git"]], **options).ok().stdout
    if "tool" in step:
        with StdioServer(**options) as server:
            return server.call(step["tool"], **step["args"])
    if "hook" in step:
        told = here("hook", stdin={"session_id": session, "cwd": str(cwd), **step["hook"]}, **options).ok().stdout
        return json.loads(told or "{}").get("hookSpecificOutput", {}).get("additionalContext", "")
    done = here(*step["run"], **options)
    if step["run"][0] in ("search", "list"):  # a key repeats words of the content
        return re.sub(r"(?m)^\[[^\]\n]+\] ", "", done.ok().stdout)
    return done.stdout + done.stderr


@pytest.mark.parametrize("name", CASES)
def test_the_right_result(home, name):
    case = CASES[name]
    for path, text in case["files"].items():
        write(home / path, text.encode(case.get("encoding", "utf-8")))
    seen = {step.get("as"): output_of(step, f"s{number}", home) for number, step in enumerate(case["steps"])}
    seen["tree"] = "\n".join(str(path.relative_to(home)) for path in home.parent.rglob("*.db"))

    def holds(output, how, pattern):
        return bool(re.search(pattern, seen[output], re.IGNORECASE | re.MULTILINE)) == (how == "has")

    for alternatives in case["checks"]:
        assert any(holds(*alternative) for alternative in alternatives), f"{case['right']}\n{seen}"
