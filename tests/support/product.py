"""Where the program under test is, and how to run it. Importing this makes `import memory_mcp` find the same copy."""

import contextlib
import json
import os
import py_compile
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
SCRIPT = Path(os.environ.get("MEMORY_TEST_SCRIPT") or ROOT / "memory_mcp.py").resolve()
COMMAND = [sys.executable, str(SCRIPT)]  # the bare script, which Python compiles anew on every run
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


def as_bytes(stdin):
    text = json.dumps(stdin) if isinstance(stdin, dict) else stdin
    return text.encode() if isinstance(text, str) else text


def run(command, *, stdin="", env=None, cwd=None, timeout=PATIENCE):
    """Run any command to its end. `stdin` is text, bytes, or a dict to send as JSON."""
    command = [str(part) for part in command]
    data = as_bytes(stdin)
    done = subprocess.run(command, input=data, env=environment(env), cwd=cwd, timeout=timeout, capture_output=True)
    return Finished(command, done.returncode, *(text.decode(errors="replace") for text in (done.stdout, done.stderr)))


def python_command(code, *arguments):
    """A command that runs `code` in a new interpreter, where `import memory_mcp` finds the copy under test."""
    prelude = f"import sys; sys.path.insert(0, {str(SCRIPT.parent)!r})\n"
    return [sys.executable, "-c", prelude + code, *map(str, arguments)]


CACHED = python_command("import memory_mcp; sys.exit(memory_mcp.main())")  # the same program, from its bytecode


def cache_bytecode():
    """Compile the program once for every process that imports it, even where Python is told to write no bytecode."""
    with contextlib.suppress(OSError):
        py_compile.compile(str(SCRIPT), invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)


def cli(*arguments, **options):
    return run([*CACHED, *arguments], **options)


def here(*arguments, stdin="", env=None, cwd=None):
    """Like `cli`, but in this process: for tests of what a command does rather than of how its process behaves."""
    import memory_mcp

    command = [str(part) for part in arguments]
    with contextlib.ExitStack() as changes:
        files = [changes.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]  # with real descriptors
        files[0].write(as_bytes(stdin))
        files[0].seek(0)
        streams = [
            changes.enter_context(open(file.fileno(), mode, encoding="utf-8", closefd=False))
            for file, mode in zip(files, "rww")
        ]
        changes.enter_context(mock.patch.dict(os.environ, environment(env), clear=True))
        changes.enter_context(mock.patch.multiple(sys, stdin=streams[0], stdout=streams[1], stderr=streams[2]))
        changes.callback(os.chdir, os.getcwd())
        os.chdir(cwd or ".")
        try:
            code = memory_mcp.main(command)
        except SystemExit as stop:  # argparse ends this way
            code = stop.code or 0
        for stream, file in zip(streams[1:], files[1:]):
            stream.flush()
            file.seek(0)
        return Finished(command, code, *(file.read().decode(errors="replace") for file in files[1:]))


def wait_for(condition, timeout=PATIENCE):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)
    return value
