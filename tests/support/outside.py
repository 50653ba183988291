"""Finds the outside tools that .ci/install puts in $MEMORY_TEST_TOOLS, and the reference data in $MEMORY_TEST_DATA."""

import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

from support.child import Child
from support.product import ROOT, wait_for

TOOLS = Path(os.environ.get("MEMORY_TEST_TOOLS") or ROOT / ".tools").resolve()
DATA = Path(os.environ["MEMORY_TEST_DATA"]).resolve() if os.environ.get("MEMORY_TEST_DATA") else None
INSTALLED = {
    "node": "node/bin/node",
    "node_modules": "npm/node_modules",
    "mcp1": "mcp1/bin/python",
    "mcp2": "mcp2/bin/python",
    "embedding": "embedding/bin/python",
    "model2vec": "embedding/bin/python",
    "oldest": "oldest/bin/python",
    "newest": "newest/bin/python",
    "claude-code": "clients/node_modules/@anthropic-ai/claude-code-linux-x64/claude",
    "codex": "clients/node_modules/@openai/codex/bin/codex.js",
    "gemini": "clients/node_modules/@google/gemini-cli/bundle/gemini.js",
    "opencode": "clients/node_modules/opencode-linux-x64/bin/opencode",
    "opencode-2": "newer-clients/node_modules/@opencode/cli-linux-x64/bin/opencode",
    "qwen": "newer-clients/node_modules/@qwen-code/qwen-code/cli-entry.js",
    "windows-python": "windows/python.exe",
    "chinese-locale": "locales/zh_CN.UTF-8",
    "powershell": "powershell/bin/pwsh",
}
EMBEDDING_MODEL = "paraphrase-multilingual-MiniLM-L12-v2"
# Noted on import, before HOME is pointed at a scratch folder.
MODEL_CACHE = os.environ.get("HF_HOME") or Path(
    os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface"
)


def find(tool):
    """The path of a tool named in INSTALLED, or of any other program on PATH; None if it is missing."""
    if tool not in INSTALLED:
        return shutil.which(tool)
    if (TOOLS / INSTALLED[tool]).exists():
        return str(TOOLS / INSTALLED[tool])
    has_mcp2 = any(package.version.startswith("2.") for package in importlib.metadata.distributions(name="mcp"))
    return sys.executable if tool == "mcp2" and has_mcp2 else None


def need(tool):
    """Like `find`, in a test: a missing tool skips it, or fails it in CI, where everything is meant to be installed."""
    if path := find(tool):
        return path
    import pytest  # only now, since the benchmarks run without it

    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"{tool} is not installed: see .ci/install")


def loopback_only():
    """The start of a command that runs with no network but loopback, and whose descendants all end with it."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    namespaces = [need("unshare"), *user, "--net", "--pid", "--mount-proc", "--kill-child"]
    return [*namespaces, "/bin/sh", "-c", '"$0" link set lo up && exec "$@"', need("ip")]


def need_data(relative):
    """A path in the reference data, which is not distributed with the project; without it the test is skipped."""
    import pytest

    if DATA is None:
        pytest.skip("needs the reference data: set MEMORY_TEST_DATA")
    assert (DATA / relative).exists(), f"MEMORY_TEST_DATA holds no {relative}"
    return DATA / relative


class EmbeddingServer(Child):
    """The real model of embedding_server.py, listening at `.url`."""

    def __init__(self, python, cache=":memory:"):
        script = Path(__file__).with_name("embedding_server.py")
        super().__init__([python, script, "--cache", cache], env={"HF_HOME": MODEL_CACHE})
        lines = []
        self.read_lines(self.process.stdout, lines.append)
        try:
            self.url = wait_for(lambda: lines, timeout=240)[0].decode().strip()
        except BaseException:
            self.close()
            raise
        if not self.url:
            raise EOFError(f"the embedding server exited with {self.close()}; stderr:\n{self.stderr}")
