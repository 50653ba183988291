"""Plays Claude Code's side of a conversation through the real `hook` command."""

import json
import re
import time
import uuid
from unittest import mock

from support.product import here, python_command, run

MINUTE, DAY = 60, 86_400


def command_at(seconds_ahead, *arguments):
    """The command line with its clock set ahead."""
    code = (
        f"import time; real = time.time; time.time = lambda: real() + {seconds_ahead}\n"
        "import memory_mcp; sys.exit(memory_mcp.main(sys.argv[1:]))"
    )
    return python_command(code, *arguments)


class Chat:
    """One conversation in a project folder. Each event returns the text that was injected, or ""."""

    def __init__(self, folder, env=None, later=0):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.later = later  # seconds by which the hook's clock is ahead
        self.session = str(uuid.uuid4())
        self.env = {"CLAUDE_PROJECT_DIR": folder, **(env or {})}
        self.output = {}  # the whole answer to the last event

    def run_hook(self, event):
        return run(command_at(self.later, "hook"), stdin=event, env=self.env)

    def send(self, name, **fields):
        event = {"hook_event_name": name, "session_id": self.session, "cwd": str(self.folder), **fields}
        done = self.run_hook(event).ok()
        self.output = json.loads(done.stdout or "{}")
        specific = self.output.get("hookSpecificOutput")
        assert specific is None or specific["hookEventName"] == name
        return specific["additionalContext"] if specific else ""

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def say(self, prompt, **fields):
        return self.send("UserPromptSubmit", prompt=prompt, **fields)

    def reply(self, text, **fields):
        return self.send("Stop", last_assistant_message=text, stop_hook_active=False, **fields)

    def end(self):
        return self.send("SessionEnd", reason="prompt_input_exit")


class ChatHere(Chat):
    """The same in this process, for tests of what a hook answers and keeps rather than of how its process behaves."""

    def run_hook(self, event):
        real = time.time
        with mock.patch("time.time", lambda: real() + self.later):
            return here("hook", stdin=event, env=self.env)


def messages(memory, namespace=None):
    """The stored messages' texts, oldest first."""
    return [entry.content for entry in memory.list(type="message", namespace=namespace, sort="oldest")]


def noted_keys(injected):
    """The keys of the memories that a prompt was answered with."""
    return re.findall(r"(?m)^- .*?\[[^:\]]+:([^\]]+)\]", injected)


def everything_on_disk(folder):
    """Every byte under a folder: database, log, queue and backups."""
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
