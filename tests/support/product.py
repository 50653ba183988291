"""Where the program under test is, and how to run it. Importing this makes `import memory_mcp` find the same copy."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
SCRIPT = Path(os.environ.get("MEMORY_TEST_SCRIPT") or ROOT / "memory_mcp.py").resolve()
COMMAND = [sys.executable, str(SCRIPT)]
LONG = os.environ.get("MEMORY_TEST_LONG") == "1"
PATIENCE = 60  # seconds after which something counts as hung

if SCRIPT.name != "memory_mcp.py":
    raise SystemExit(f"MEMORY_TEST_SCRIPT must name a file called memory_mcp.py, not {SCRIPT}")
sys.path.insert(0, str(SCRIPT.parent))


def enter_scratch_home(home, *, setenv=os.environ.__setitem__, delenv=os.environ.__delitem__):
    """Change the environment so that nothing run from here on can see or touch the user's own memories or settings."""
    personal = ("MEMORY_", "CLAUDE_", "CODEX_", "XDG_", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    for name in list(os.environ):
        if name.startswith(personal) and not name.startswith("MEMORY_TEST_"):
            delenv(name)
    setenv("HOME", str(home))
    setenv("USERPROFILE", str(home))
    setenv("APPDATA", str(home / "AppData" / "Roaming"))


def environment(changes=None):
    """The current environment with some variables set, or with None removed."""
    merged = {**os.environ, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


class Finished(subprocess.CompletedProcess):
    """A finished command, its output decoded as UTF-8."""

    def ok(self):
        assert self.returncode == 0, f"{self.args} exited with {self.returncode}:\n{self.stdout}{self.stderr}"
        return self

    def json(self):
        return json.loads(self.ok().stdout)


def run(command, *, stdin="", env=None, cwd=None, timeout=PATIENCE):
    """Run any command to its end. `stdin` is text, bytes, or a dict to send as JSON."""
    if isinstance(stdin, dict):
        stdin = json.dumps(stdin)
    command = [str(part) for part in command]
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(command, input=data, env=environment(env), cwd=cwd, timeout=timeout, capture_output=True)
    return Finished(command, done.returncode, *(text.decode(errors="replace") for text in (done.stdout, done.stderr)))


def cli(*arguments, **options):
    return run([*COMMAND, *arguments], **options)


def python_command(code, *arguments):
    """A command that runs `code` in a new interpreter, where `import memory_mcp` finds the copy under test."""
    prelude = f"import sys; sys.path.insert(0, {str(SCRIPT.parent)!r})\n"
    return [sys.executable, "-c", prelude + code, *map(str, arguments)]


def wait_for(condition, timeout=PATIENCE):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)
    return value
