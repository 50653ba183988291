"""The program exactly as it was released, taken from the repository's history."""

import atexit
import functools
import py_compile
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.product import ROOT

COMMITS = {"1.0.0": "65d46b1", "1.1.0": "2d245ab"}


@functools.cache
def script(version="1.0.0"):
    """The path of that release's memory_mcp.py, alone in a temporary folder. Without the history, the test skips."""
    show = ["git", "-c", f"safe.directory={ROOT}", "show", f"{COMMITS[version]}:memory_mcp.py"]
    shown = subprocess.run(show, cwd=ROOT, capture_output=True) if shutil.which("git") else None
    if shown is None or shown.returncode:
        pytest.skip(f"needs the git history that holds {version}")
    folder = tempfile.mkdtemp(prefix="memory-mcp-released-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, "memory_mcp.py")
    path.write_bytes(shown.stdout)
    py_compile.compile(str(path))
    return path


def python_command(code, *arguments, version="1.0.0"):
    """A command that runs `code` in a new interpreter, where `import memory_mcp` finds that release."""
    prelude = f"import sys; sys.path.insert(0, {str(script(version).parent)!r})\n"
    return [sys.executable, "-c", prelude + code, *map(str, arguments)]


def command(version="1.0.0"):
    """That release's command line: add arguments for `run`, or pass it to a server as `command`."""
    return python_command("import memory_mcp; sys.exit(memory_mcp.main())", version=version)
