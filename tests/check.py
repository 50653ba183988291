#!/usr/bin/env python3
"""Run every check: ruff, mypy, then pytest, to which any arguments are passed.

The tests marked slow or heavy are left to .ci/run; -m "" selects them too.
Needs only Python. The first run makes an environment in .tools/, or in $MEMORY_TEST_TOOLS.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("MEMORY_TEST_TOOLS") or ROOT / ".tools").resolve()


def prepare_environment():
    """Return the interpreter of an environment that holds the development dependencies."""
    folder = TOOLS / "check-{}.{}".format(*sys.version_info)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "made-from"
    recipe = f"{sys.base_prefix}\n{sys.version}\n{(ROOT / 'pyproject.toml').read_text('utf-8')}"
    if not (python.exists() and stamp.exists() and stamp.read_text("utf-8") == recipe):
        print(f"Installing the development tools in {folder}", flush=True)
        same_python = stamp.exists() and stamp.read_text("utf-8").startswith(f"{sys.base_prefix}\n{sys.version}\n")
        venv.create(folder, with_pip=True, clear=not same_python, symlinks=os.name != "nt")
        for arguments in (["pip>=25.1,<26"], ["--group", "dev"]):  # knows dependency groups, and runs on 3.9
            subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], cwd=ROOT, check=True)
        stamp.write_text(recipe, "utf-8")
    return python


def main(pytest_arguments):
    python = prepare_environment()
    if pytest_arguments == ["--install-only"]:
        return 0
    failed = []
    for check in (
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "."],
        ["mypy"],
        # Three workers fill two cores, since tests also wait for servers and the disk.
        ["pytest", "--numprocesses=3", "--dist=worksteal", "-m", "not slow and not heavy", *pytest_arguments],
    ):
        print("$", *check, flush=True)
        if subprocess.run([python, "-m", *check], cwd=ROOT).returncode:
            failed.append(" ".join(check))
    if failed:
        print("Failed:", "; ".join(failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
