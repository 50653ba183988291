"""Each client's hook events. Those of Cursor, VS Code and Cline follow documents, as none runs without a screen."""

import itertools
import json
import uuid

from support.product import here

KINDS = ("start", "prompt", "reply", "end", "subagent")


class Speaker:
    """One conversation in a folder. Each event returns the text that was injected, or ""."""

    NAMES = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd", "SubagentStart")

    def __init__(self, folder):
        self.folder = folder
        self.session = str(uuid.uuid4())
        self.turn = 0
        self.clock = (f"2026-12-25T16:44:{second:02}.000Z" for second in itertools.count())
        self.output = {}  # the whole answer to the last event

    def env(self):
        return {}

    def event(self, kind, text="", source="startup"):
        self.turn += kind == "prompt"
        return self.fields(self.NAMES[KINDS.index(kind)], kind, text, source)

    def deliver(self, event):
        """Hooks of user-level settings may run in any folder."""
        self.output = json.loads(here("hook", stdin=event, env=self.env()).ok().stdout or "{}")
        return self.injected(event) if self.output else ""

    def injected(self, event):
        name = event.get("hook_event_name") or event["hookEventName"]
        assert self.output["hookSpecificOutput"]["hookEventName"] == name
        return self.output["hookSpecificOutput"]["additionalContext"]

    def start(self, source="startup"):
        return self.deliver(self.event("start", source=source))

    def say(self, text):
        return self.deliver(self.event("prompt", text))

    def reply(self, text):
        return self.deliver(self.event("reply", text))

    def end(self):
        return self.deliver(self.event("end"))

    def delegate(self):
        return self.deliver(self.event("subagent"))


class ClaudeCode(Speaker):
    TURN = "prompt_id"

    def env(self):
        return {"CLAUDE_PROJECT_DIR": self.folder}

    def fields(self, name, kind, text, source):
        own = {
            "start": {"source": source},
            "prompt": {self.TURN: f"turn-{self.turn}", "prompt": text},
            "reply": {self.TURN: f"turn-{self.turn}", "stop_hook_active": False, "last_assistant_message": text},
            "end": {"reason": "other"},
            "subagent": {self.TURN: f"turn-{self.turn}", "agent_id": uuid.uuid4().hex, "agent_type": "general-purpose"},
        }
        return {"session_id": self.session, "cwd": str(self.folder), "hook_event_name": name, **own[kind]}


class Codex(ClaudeCode):
    TURN = "turn_id"

    def env(self):
        return {}


class Qwen(ClaudeCode):
    def env(self):
        return {"QWEN_CODE_SESSION_ID": self.session, "CLAUDE_PROJECT_DIR": self.folder}

    def fields(self, name, kind, text, source):
        typed = {"submitted_prompt": text} if kind == "prompt" else {}
        return {**super().fields(name, kind, text, source), "timestamp": next(self.clock), **typed}

    def go_on(self, text):
        """A prompt that it does not vouch for: an empty one after a tool call, or one recalled from the history."""
        event = self.fields("UserPromptSubmit", "prompt", text, "")
        del event["submitted_prompt"]
        return self.deliver(event)


class Gemini(Speaker):
    NAMES = ("SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd")

    def env(self):
        return {"GEMINI_SESSION_ID": self.session, "GEMINI_PROJECT_DIR": self.folder, "CLAUDE_PROJECT_DIR": self.folder}

    def fields(self, name, kind, text, source):
        own = {
            "start": {"source": source},
            "prompt": {"prompt": text},
            "reply": {"prompt": "what the user said", "prompt_response": text},
            "end": {"reason": "exit"},
        }
        common = {"session_id": self.session, "cwd": str(self.folder), "timestamp": next(self.clock)}
        return {**common, "hook_event_name": name, **own[kind]}


class Cursor(Speaker):
    NAMES = ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "sessionEnd")

    def env(self):
        return {"CLAUDE_PROJECT_DIR": self.folder}

    def fields(self, name, kind, text, source):
        own = {"prompt": {"prompt": text}, "reply": {"text": text}}.get(kind, {"session_id": self.session})
        common = {"conversation_id": self.session, "generation_id": f"turn-{self.turn}" if self.turn else ""}
        place = {"workspace_roots": [str(self.folder)], "cwd": "", "transcript_path": None}
        return {**common, **place, "hook_event_name": name, "cursor_version": "3.20.17", **own}

    def injected(self, event):
        assert self.output.get("continue") is (True if "prompt" in event else None)
        return self.output["additional_context"]


class VsCode(Speaker):
    """As its documents of June 2026 have it."""

    EVENT, SESSION = "hookEventName", "sessionId"

    def fields(self, name, kind, text, source):
        own = {"prompt": {"prompt": text}, "reply": {"stop_hook_active": False}}.get(kind, {})
        return {
            "timestamp": next(self.clock),
            "cwd": str(self.folder),
            self.SESSION: self.session,
            self.EVENT: name,
            **own,
        }


class LaterVsCode(VsCode):
    EVENT, SESSION = "hook_event_name", "session_id"


class Cline(Speaker):
    NAMES = ("TaskStart", "UserPromptSubmit", "TaskComplete", "SessionShutdown")

    def fields(self, name, kind, text, source):
        own = {
            "prompt": {"userPromptSubmit": {"prompt": text}},
            "reply": {"taskComplete": {"taskMetadata": {"result": text}}},
        }
        common = {"taskId": self.session, "workspaceRoots": [str(self.folder)], "timestamp": next(self.clock)}
        return {**common, "hookName": name, **own.get(kind, {})}
