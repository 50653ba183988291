"""For random callers, entries and entrances, nothing outside a caller's scope comes back, or is changed."""

import io
import json
import random
import re
from contextlib import suppress
from typing import NamedTuple

import pytest

from memory_mcp import TOOLS, Memory, MemoryMCPError
from support.chat import ChatHere
from support.entrances import SERVING, as_word
from support.http_server import mcp_headers
from support.product import LONG, here
from support.reading import exported
from support.selection import slow_after

USERS, PROJECTS = ("ann", "bob", "default"), ("shop", "blog")
SUBJECTS = ("walrus migration", "heron budget", "otter release")
SAYINGS = ("Remember that {}.", "We decided to use {}.", "Never touch {}.", "What became of {}?")
READS = [name for name, tool in TOOLS.items() if tool.effect == "reads"] + ["review"]
WRITES = ["remember", "forget", "rollback", "link", "memory_delete", "delete_memory", "memory_reject_candidate"]
WRITES += ["memory_deprecate_entity", "memory_close_episode", "memory_clear_cache", "delete_bucket", "forget-many"]
CORE = ["search", "list", "recall", "history", "summarize", "stats", "review", "remember", "forget", "rollback", "link"]
MARK = re.compile(r"(?:text|key)(\d+)x")


class Fact(NamedTuple):
    """What the test knows of one text, apart from the product."""

    author: str
    namespace: str
    is_overheard: bool


def may_have(fact, user, named):
    """The rule: what was overheard is the speaker's, and a user's own namespace is for them or for whoever names it."""
    if fact.is_overheard:
        return fact.author == user
    return fact.namespace in (*PROJECTS, "default", user, *named)


class World:
    """Some users' notes and conversations. Each text has a mark of its own, which tells whose it is."""

    def __init__(self, seed, db):
        self.dice, self.db, self.facts = random.Random(seed), db, []

    def text(self, *fact):
        self.facts.append(Fact(*fact))
        return f"the {self.dice.choice(SUBJECTS)} of text{len(self.facts) - 1}x"

    def fill(self, memory, user, namespaces):
        pick, saved = self.dice.choice, []
        for namespace in [*namespaces, *self.dice.choices(namespaces, k=2)]:
            text, key = self.text(user, namespace, False), f"key{len(self.facts) - 1}x"
            fields = {"type": pick(["note", "decision", "rule", "session"]), "tags": pick([["pinned"], ["plans"]])}
            saved.append(memory.remember(text, key, namespace=namespace, **fields).entry.address)
        memory.link(*self.dice.sample(saved, 2))
        session = pick(["one", "two"])  # which other users may have too
        for saying in self.dice.sample(SAYINGS, 3):
            memory.record(session, "user", saying.format(self.text(user, "", True)))
            memory.record(session, "assistant", f"I fixed it: the cause was {self.text(user, '', True)}.")

    def arguments(self, names, entries):
        """Values for some arguments, aimed at a random entry of anyone's."""
        pick, entry, other = self.dice.choice, self.dice.choice(entries), self.dice.choice(entries)
        address, subject = f"[{entry['namespace']}:{entry['key']}]", pick(SUBJECTS)
        key = pick([entry["key"], entry["key"][:-1], address, address])
        pools = {
            "key id memoryId memory_id candidate_id entity_id episode_id sessionId": [key, key, str(entry["id"])],
            "to": [f"[{other['namespace']}:{other['key']}]", other["key"]],
            "namespace project projectId bucket_id bucket_name": [entry["namespace"]],
            "query topic prompt content text": [f"the {subject}", f"What became of the {subject}?"],
            "type": ["message", "episode", "decision", "solution"],
            "entity_type": ["Decision", "Episode"],
            "status": ["pending", "active"],
            "confirm force yes": [True],
        }
        return {name: pick(pool) for known, pool in pools.items() for name in names if name in known.split()}

    def marks_in(self, reply, arguments):
        """The facts that a reply gives away. What the caller gave may be echoed."""
        given = json.dumps(arguments)
        return {self.facts[int(found[1])] for found in MARK.finditer(reply) if found[0] not in given}


def everything(memory):
    entries = exported(memory, everyone=True)["entries"]
    return [{"id": number, **entry} for number, entry in enumerate(entries, 1)]


def overheard(memory, but):
    """What was captured of all other users, as it now stands."""
    entries = exported(memory, everyone=True)["entries"]
    theirs = (entry for entry in entries if entry.get("source") in ("capture", "hook") and entry["writtenBy"] != but)
    return {(entry["namespace"], entry["key"], entry["content"], entry["status"]) for entry in theirs}


def library_call(memory, tool, arguments):
    try:
        return repr(getattr(memory, tool)(**arguments))
    except MemoryMCPError as error:
        return str(error)


class Doors:
    """One caller's ways in. Each returns the whole reply, be it a result or an error."""

    def __init__(self, world, server, folder, user, project):
        self.world, self.server, self.folder = world, server, folder
        self.settings = {"user_namespace": user, "project": project}
        self.env = {f"MEMORY_MCP_{name.upper()}": value for name, value in self.settings.items()}
        self.headers = {"Memory-User": user, "Memory-Project": project}

    def route(self, tool, arguments):
        accept = self.world.dice.choice(["text/plain", "application/json"])
        response = self.server.post(f"/api/{tool}", arguments, {**self.headers, "Accept": accept})
        assert response.status < 500, (tool, arguments, response.text)
        return response.text

    def mcp(self, tool, arguments):
        message = self.server.message("tools/call", {"name": tool, "arguments": arguments})
        return self.server.post("/mcp", message, self.headers | mcp_headers(message, self.server.version)).text

    def command(self, tool, arguments):
        required = [arg.name for arg in TOOLS[tool].args if arg.required]
        if tool in ("remember", "rollback"):
            required = [TOOLS[tool].args[0].name]
        words = [arguments[name] for name in required]
        words += [f"--{name}={as_word(value)}" for name, value in arguments.items() if name not in required]
        done = here(tool, *words, env=self.env)
        return done.stdout + done.stderr

    def library(self, tool, arguments):
        with Memory(self.world.db, upkeep=False, **self.settings) as memory:
            return library_call(memory, tool, arguments)

    def hook(self, _, arguments):
        chat = ChatHere(self.folder, {**self.env, "MEMORY_MCP_CAPTURE": "off"})
        return chat.start() + chat.say(arguments["query"])

    def download(self, _, arguments):
        query = "".join(f"&{name}={value}" for name, value in arguments.items())
        return self.server.get(
            f"/export?format={self.world.dice.choice(['json', 'markdown'])}{query}", self.headers
        ).text


def chosen_names(dice, tool):
    needed = {"remember": "content", "rollback": "key"}.get(tool)
    return [arg.name for arg in TOOLS[tool].args if arg.required or arg.name == needed or dice.random() < 0.4]


@pytest.mark.parametrize("seed", slow_after(1, range(40 if LONG else 3)))
def test_a_teammate_gets_nothing_outside_their_scope(seed, db, memory, start_server, tmp_path):
    world = World(seed, db)
    dice = world.dice
    for user in USERS:
        for project in PROJECTS:
            with Memory(db, upkeep=False, user_namespace=user, project=project) as own:
                world.fill(own, user, [user, project])
    server, entries, given = start_server(*SERVING), everything(memory), set()
    for tool in [*READS * 4, *CORE[:7] * 6, *dice.choices(WRITES, k=40)]:
        user, project = dice.choice([*USERS, "cy"]), dice.choice([*PROJECTS, ""])
        door = dice.choice(["command", "library", "mcp", "route"] if tool in CORE else ["route"])
        names = chosen_names(dice, tool)
        if tool in ("search", "export") and dice.random() < 0.5:
            door, names = ("hook", ["query"]) if tool == "search" else ("download", names)
        arguments = world.arguments(names, entries)
        before = tool in WRITES and overheard(memory, but=user)
        reply = getattr(Doors(world, server, tmp_path, user, project), door)(tool, arguments)
        facts, named = world.marks_in(reply, arguments), re.findall(r"\w+", json.dumps(arguments))
        call = (user, project, door, tool, arguments, reply)
        assert [fact for fact in facts if not may_have(fact, user, named)] == [], call
        assert not before or before == overheard(memory, but=user), call
        given |= {(door, fact.is_overheard) for fact in facts}
    assert len(given) >= 8, "most doors must have given something, or the rule was never put to the test"


@pytest.mark.parametrize("seed", slow_after(1, range(40 if LONG else 3)))
def test_a_users_view_gets_and_changes_nothing_of_anyone_else(seed, db, memory):
    world, users = World(seed, db), ("ann", "bob")
    dice = world.dice
    world.fill(memory, "default", ["default", "shop"])
    for user in users:
        world.fill(memory.for_user(user), user, [user])
    memory.link("[ann:key10x]", "[default:key0x]")
    entries, given = everything(memory), set()

    def of_others(user):
        return [{**entry, "id": 0} for entry in everything(memory) if entry["namespace"] != user]

    for tool in [*[*CORE[:7], "related", "links", "context", "export"] * 12, *[*CORE[7:], "purge", "unlink"] * 8]:
        user = dice.choice([*users, "cy"])
        view, before = memory.for_user(user), of_others(user)
        like = {"related": "recall", "links": "recall", "purge": "recall", "unlink": "link", "context": "preview"}
        arguments = world.arguments(chosen_names(dice, like.get(tool, tool)), entries)
        if tool == "export":
            with suppress(MemoryMCPError):
                view.export(file := io.BytesIO(), **arguments, format=dice.choice(["json", "markdown"]))
            reply = file.getvalue().decode()
        elif tool == "context":
            reply = view.context("one") + view.context("one", arguments.get("prompt"))
        else:
            reply = library_call(view, tool, arguments)
        facts = world.marks_in(reply, arguments)
        assert {fact.author for fact in facts} <= {user}, (user, tool, arguments, reply)
        assert of_others(user) == before, (user, tool, arguments)
        given |= {tool for _ in facts}
    assert len(given) >= 5, "most methods must have given something, or the rule was never put to the test"
