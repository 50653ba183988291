"""The pinned command-line clients, run with an empty environment, a scratch home and only a mock model to reach."""

import json
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from support import outside
from support.product import ROOT, run

MODEL_URL = "http://127.0.0.1:8000"
ANSWER = "Noted. 已完成."
TASK = "Remember that the subagent counts the walruses."


class Talk(NamedTuple):
    """One run of a client: what it printed, and each request that the model got, as JSON."""

    output: str
    requests: list

    @property
    def last(self):
        return self.requests[-1]


class CodingClient:
    """A user who has installed the client, chosen a model and trusted their folders, and has done nothing else."""

    name = ""
    known_as = property(lambda self: self.name)  # to `setup`
    delegating = ()  # the calls that give TASK to a subagent, and wait for it

    def __init__(self, home, folder):
        self.home, self.folder = home, folder
        self.node = outside.need("node")
        self.program = outside.need(self.name)
        self.env = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "LANG": "C.UTF-8", "npm_config_offline": "true"}
        self.env["PATH"] = f"{Path(self.node).parent}:/usr/bin:/bin"
        (home / "tmp").mkdir(exist_ok=True)
        self.prepare()

    def write(self, relative, text):
        (self.home / relative).parent.mkdir(parents=True, exist_ok=True)
        (self.home / relative).write_text(text, "utf-8")

    def run(self, command, *, calls=(), answer=ANSWER, tokens=10):
        plan = {"command": command, "env": self.env, "calls": calls, "answer": answer, "tokens": tokens}
        isolated = [*outside.loopback_only(), sys.executable, ROOT / "tests/clients/mock_model.py"]
        done = run(isolated, stdin=plan, cwd=self.folder, timeout=150).json()
        assert done["code"] == 0, f"{self.name} exited with {done['code']}:\n{done['output']}"
        return Talk(done["output"], [json.dumps(request, ensure_ascii=False) for request in done["requests"]])

    def say(self, prompt, *, resume=False, **script):
        """Start a conversation, or resume the last one. The model makes the `calls`, and then gives the `answer`."""
        return self.run(self.command(prompt, resume), **script)


class ClaudeCode(CodingClient):
    name = "claude-code"
    delegating = (("client:Agent", {"description": "Count", "prompt": TASK, "run_in_background": False}),)

    def prepare(self):
        self.env.update(ANTHROPIC_BASE_URL=MODEL_URL, ANTHROPIC_API_KEY="dummy")
        self.env.update(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", DISABLE_AUTOUPDATER="1")

    def command(self, prompt, resume):
        return [self.program, *["--continue"] * resume, "--print", prompt]

    def wrap_hooks(self, *wrapper):
        """Have each hook's command run by another, such as `env`."""
        settings = json.loads((self.home / ".claude/settings.json").read_bytes())
        for hook in (hook for groups in settings["hooks"].values() for group in groups for hook in group["hooks"]):
            if "args" in hook:
                hook.update(command=wrapper[0], args=[*wrapper[1:], hook["command"], *hook["args"]])
            else:
                hook["command"] = shlex.join([*wrapper, "/bin/sh", "-c", hook["command"]])
        self.write(".claude/settings.json", json.dumps(settings))


class Codex(CodingClient):
    name = "codex"
    delegating = (
        ("client:collaboration.spawn_agent", {"task_name": "count", "message": TASK, "fork_turns": "none"}),
        ("client:collaboration.wait_agent", {}),
    )

    def prepare(self):
        provider = f'name = "mock"\nbase_url = "{MODEL_URL}/v1"\nwire_api = "responses"\n'
        offline = "[features]\nplugins = false\n\n[analytics]\nenabled = false\n"
        self.write(".codex/config.toml", f'model_provider = "mock"\n\n{offline}\n[model_providers.mock]\n{provider}')

    def command(self, prompt, resume):
        return [self.node, self.program, "exec", *["resume", "--last"] * resume, prompt]

    def trust_hooks(self):
        """What the user does with /hooks: keep the hash that Codex gives each hook."""
        messages = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "tests", "version": "1"}}},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.folder)]}},
        ]
        self.write("asked", "".join(json.dumps(message) + "\n" for message in messages))
        until_answered = """cat ~/asked; until grep -qs '^{"id":2,' ~/answered; do sleep 0.1; done"""
        self.run(["/bin/sh", "-c", f'({until_answered}) | "$@" app-server >~/answered', "-", self.node, self.program])
        (answer,) = (
            line for line in (self.home / "answered").read_bytes().splitlines() if line.startswith(b'{"id":2,')
        )
        with open(self.home / ".codex/config.toml", "a", encoding="utf-8") as config:
            for hook in json.loads(answer)["result"]["data"][0]["hooks"]:
                config.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


class Gemini(CodingClient):
    name = "gemini"
    delegating = (("client:invoke_agent", {"agent_name": "generalist", "prompt": TASK}),)

    def prepare(self):
        self.env.update(GOOGLE_GEMINI_BASE_URL=MODEL_URL, GEMINI_API_KEY="dummy", GEMINI_CLI_NO_RELAUNCH="true")
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"name": "gemini-2.5-flash"},
        }
        self.write(".gemini/settings.json", json.dumps(settings))
        self.write(".gemini/trustedFolders.json", json.dumps({str(self.folder.parent): "TRUST_FOLDER"}))

    def command(self, prompt, resume):
        return [self.node, self.program, *["--resume", "latest"] * resume, "--prompt", prompt]


class Opencode(CodingClient):
    name = "opencode"
    delegating = (("client:task", {"description": "Count", "prompt": TASK, "subagent_type": "general"}),)

    def prepare(self):
        unwanted = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        self.env.update({f"OPENCODE_DISABLE_{name}": "1" for name in unwanted})
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{MODEL_URL}/v1", "apiKey": "dummy"},
            "models": {"mock": {"limit": {"context": 200_000, "output": 1000}}},
        }
        self.write(".config/opencode/opencode.json", json.dumps({"model": "mock/mock", "provider": {"mock": provider}}))

    def command(self, prompt, resume):
        return [self.program, "run", *["--continue"] * resume, prompt]


class Opencode2(Opencode):
    name, known_as = "opencode-2", "opencode"
    delegating = (("client:subagent", {"description": "Count", "prompt": TASK, "agent": "general"}),)

    def command(self, prompt, resume):
        """Its background service does not wait for a server to connect, and ends conversations only as it stops."""
        script = 'until "$1" mcp list | grep -q connected; do sleep 0.2; done; "$@" && "$1" service stop'
        return ["/bin/sh", "-c", script, "-", *super().command(prompt, resume)]


class Qwen(CodingClient):
    name = "qwen"
    delegating = (
        ("client:agent", {"description": "Count", "prompt": TASK, "subagent_type": "own", "run_in_background": False}),
    )

    def prepare(self):
        self.env.update(OPENAI_BASE_URL=f"{MODEL_URL}/v1", OPENAI_API_KEY="dummy", OPENAI_MODEL="mock")
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "tools": {"approvalMode": "default"},  # in its own mode, a model decides what needs approval
            "permissions": {"allow": ["agent"]},
            "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},  # these ask the model too
        }
        self.write(".qwen/settings.json", json.dumps(settings))
        # It gives a hook's answer only to a subagent whose definition has a place for it. Its built-in ones have none.
        self.write(".qwen/agents/own.md", "---\nname: own\ndescription: Counts\n---\nYou count.\n${hook_context}\n")

    def command(self, prompt, resume):
        return [self.node, self.program, *["--continue"] * resume, "--prompt", prompt]


CODING_CLIENTS = {client.name: client for client in (ClaudeCode, Codex, Gemini, Opencode, Opencode2, Qwen)}
