"""Reads what `setup` wrote into each client's settings, and runs it as that client would."""

import json
import os
import sys
from pathlib import Path

from support import outside
from support.product import SCRIPT, here, run

APPLICATIONS = {"win32": "AppData/Roaming", "darwin": "Library/Application Support"}.get(sys.platform, ".config")
PLACES = {
    "claude-code": (".claude.json", "mcpServers"),
    "claude-desktop": (f"{APPLICATIONS}/Claude/claude_desktop_config.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (f"{APPLICATIONS}/Code/User/mcp.json", "servers"),
    "opencode": (".config/opencode/opencode.json", "mcp"),
    "cline": (".cline/data/settings/cline_mcp_settings.json", "mcpServers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "qwen": (".qwen/settings.json", "mcpServers"),
}
# The file, and the events for a start, a prompt, a reply and an end.
HOOKS = {
    "claude-code": (".claude/settings.json", ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"]),
    "codex": (".codex/hooks.json", ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"]),
    "gemini": (".gemini/settings.json", ["SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd"]),
    "cursor": (".cursor/hooks.json", ["sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "sessionEnd"]),
    "qwen": (".qwen/settings.json", ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"]),
}
BRIEF_SUBAGENTS = ["claude-code", "codex", "qwen"]  # these also get a SubagentStart hook
HOOKED_CLIENTS = [*HOOKS, "opencode"]
PLUGIN = ".config/opencode/plugins/memory-mcp.js"
_compiled = {}  # the bytecode that the first `setup` left, by its place in the home folder


def write(path, content):
    text = json.dumps(content, indent=2) if isinstance(content, dict) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def parse_toml(text):
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def read(path):
    return (parse_toml if path.suffix == ".toml" else json.loads)(path.read_bytes().decode("utf-8-sig"))


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def copy_script(path):
    return write(path, SCRIPT.read_bytes())


def set_up(*arguments, **options):
    """Run `setup` in this process. Later homes get the first one's bytecode, as compiling takes most of the time."""
    (Path.home() / ".memory-mcp").mkdir(0o700, exist_ok=True)
    for place, data in _compiled.items():
        if not (Path.home() / place).exists():
            write(Path.home() / place, data)
    done = here("setup", *arguments, **options)
    _compiled.update({path.relative_to(Path.home()): path.read_bytes() for path in Path.home().rglob("*.pyc")})
    return done


def clients_files():
    """A snapshot of the home folder, without our own folder in it."""
    return {path: state for path, state in snapshot(Path.home()).items() if ".memory-mcp" not in path.parts}


def set_up_from(script, *arguments, **options):
    return run([sys.executable, script, "setup", *arguments], **options).ok()


def launcher():
    return Path.home() / ".memory-mcp" / "launch.py"


def server_command(*flags):
    return [sys.executable, "-I", "-S", str(launcher()), *flags]


def config(client):
    return Path.home() / PLACES[client][0]


def entry(client):
    return read(config(client))[PLACES[client][1]]["memory"]


def command(entry):
    return entry["command"] if isinstance(entry["command"], list) else [entry["command"], *entry["args"]]


def hooks_file(client):
    return Path.home() / (PLUGIN if client == "opencode" else HOOKS[client][0])


def hooks(client, event):
    """Every hook of an event. Cursor lists them directly, and the others in groups."""
    listed = read(hooks_file(client))["hooks"].get(event, [])
    return listed if client == "cursor" else [hook for group in listed for hook in group["hooks"]]


def shell_command(shell):
    """The start of a command that has sh, bash or powershell run one line."""
    if shell != "powershell":
        return [outside.need(shell), "-c"]
    offline = ["env", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"]
    return [*offline, outside.need(shell), "-NoProfile", "-NonInteractive", "-Command"]


def hook_command(client, event):
    (hook,) = hooks(client, event)
    return ["sh", "-c", hook["command"]]


def fire(event, env=None, client="claude-code", **fields):
    """Run a client's hook for an event, with the fields that Claude Code gives every event."""
    message = {"hook_event_name": event, "session_id": "one", "cwd": os.getcwd(), **fields}
    return run(hook_command(client, event), stdin=message, env=env).ok()
