"""What programs can depend on, as JSON, and what a later version has taken away from it.

All of it is read as a user would find it: from the public names, `--help`, and the answers of real servers.
"""

import inspect
import json
import os
import re
import tempfile
from pathlib import Path
from unittest import mock
from urllib.parse import urlencode

import memory_mcp
from support.http_server import HttpServer
from support.loopback import reverse_proxy
from support.product import here
from support.rpc import MODERN, REVISIONS
from support.stdio_server import StdioServer

TURN = {"kind": "user", "session": "s", "at": 1_800_000_000_000, "capture": "all", "message_days": 90, "id": "1"}
TURN |= {"text": "Hello", "findings": [["note", "A fact", 0.95, True]], "open": ["A task"], "done": ["tests"]}
TURN |= {"keywords": "hello", "shown": [1]}

# Of the routes that models do not see, those that a forwarding client of another release calls, with a call of each.
# The rest serve only the dashboard, which always comes from the same file as its server.
FORWARDED = {"whereabouts": {}, "capture": {"turn": TURN}, "rename": {"old": "before", "new": "after"}}
JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


def present_surface():
    with tempfile.TemporaryDirectory() as folder, HttpServer("--db", Path(folder, "m.db"), "--tools", "all") as server:
        offers = offered()
        return {
            **library(),
            **offers,
            **commands(),
            **settings(),
            **tool_defaults(server),
            **internal_routes(server),
            **http(server, offers),
            **route_parameters(server),
            **forwarding(server),
        }


# ---- The library


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    named = [item for item in parameters if item.kind is not item.VAR_KEYWORD and item.name != "self"]
    return {
        "parameters": [item.name for item in named] + ["**" for item in parameters if item.kind is item.VAR_KEYWORD],
        "positional": [item.name for item in named if item.kind is item.POSITIONAL_OR_KEYWORD],
        "required": [item.name for item in named if item.default is item.empty],
        "defaults": {item.name: repr(item.default) for item in named if item.default is not item.empty},
    }


def library():
    found = {}
    for name in memory_mcp.__all__:
        value = getattr(memory_mcp, name)
        found |= members(name, value) if inspect.isclass(value) else {f"function {name}": signature(value)}
    return found


def members(name, kind):
    own = [base for base in reversed(kind.__mro__) if base.__module__ == kind.__module__]
    everything = {key: value for base in own for key, value in vars(base).items()}
    public = {key: value for key, value in everything.items() if key[0] != "_" or key in ("__init__", "__enter__")}
    methods = {key: value for key, value in public.items() if inspect.isfunction(value)}
    outline = {"bases": [base.__name__ for base in kind.__mro__[1:-1]], "attributes": sorted(public.keys() - methods)}
    if hasattr(kind, "_fields"):  # a named tuple can be unpacked and indexed
        outline["positional"] = list(kind._fields)
    return {f"class {name}": outline} | {f"method {name}.{key}": signature(value) for key, value in methods.items()}


# ---- Tools, resources and prompts


def shape(schema):
    """A JSON schema without its wording."""
    found = {"type": schema["type"], "choices": schema.get("enum")}
    if "items" in schema:
        found["items"] = shape(schema["items"])
    if "properties" in schema:
        found["fields"] = {name: shape(field) for name, field in schema["properties"].items()}
        found["required"] = schema.get("required", [])
    return found


def record_of(types, required=()):
    fields = {name: {"type": kind, **({"properties": {}} if kind == "object" else {})} for name, kind in types.items()}
    return shape({"type": "object", "properties": fields, "required": list(required)})


def tool_sets():
    """The names that the refusal of an unknown one offers."""
    names = re.search(r"one of ([\w, ]+)", here("tools", "--tools", "?").stderr)[1].split(", ")
    return [name for name in names if name != "all"]


def offered():
    found = {}
    for name in tool_sets():
        with StdioServer("--db", ":memory:", "--tools", name) as server:
            for key, item in offered_by(server):
                found.setdefault(key, {"set": name, **item})
    return found


def offered_by(server):
    for tool in server.result("tools/list")["tools"]:
        yield f"tool {tool['name']}", shape(tool["inputSchema"])
    templates = server.result("resources/templates/list")["resourceTemplates"]
    for resource in server.result("resources/list")["resources"] + templates:
        uri = resource.get("uri") or resource["uriTemplate"]
        fields = dict.fromkeys(re.findall(r"{(\w+)}", uri), "string")
        yield f"resource {resource['name']}", {"uri": uri, **record_of(fields)}
    for prompt in server.result("prompts/list")["prompts"]:
        required = {argument["name"]: argument.get("required") for argument in prompt.get("arguments", [])}
        yield f"prompt {prompt['name']}", record_of(dict.fromkeys(required, "string"), filter(required.get, required))


COUNTS, SWITCH = (1, 2, 5, 7, 10, 20, 30, 50, 100), (False, True)
TRIALS = [  # a call that changes nothing, and the values to try for each argument that it leaves out
    ("search", {"query": "apple"}, {"limit": COUNTS}),
    ("list", {}, {"limit": COUNTS, "offset": (0, 1), "sort": ("recent", "oldest", "hits", "stale")}),
    ("list", {"limit": 3}, {"status": ("active", "pending", "superseded", "deleted")}),
    ("recall", {"key": "k0"}, {"depth": (0, 1, 2)}),
    ("mpulse_recall", {"query": "apple"}, {"limit": COUNTS, "strategy": ("exact", "fulltext")}),
    ("mpulse_recall", {"query": "k0", "limit": 1}, {"expandRelations": SWITCH, "relationDepth": (1, 2)}),
    ("mpulse_timeline", {"projectId": "global"}, {"limit": COUNTS}),
    ("mpulse_relations", {"memoryId": "k0"}, {"depth": (1, 2)}),
    ("memory_recall", {"query": "apple"}, {"top_k": COUNTS}),
    ("memory_recall", {"query": "retired"}, {"include_deprecated": SWITCH}),
    ("memory_search_by_type", {"entity_type": "Habit"}, {"top_k": COUNTS}),
    ("memory_list_episodes", {}, {"limit": COUNTS, "order": ("asc", "desc")}),
    ("memory_cleanup_messages", {}, {"days": COUNTS}),
    ("memory_search", {}, {"limit": COUNTS}),
    ("memory_list", {}, {"limit": COUNTS, "sort": ("hits", "updated")}),
    ("memory_history", {"id": "revised"}, {"limit": COUNTS}),
    ("memory_prune_candidates", {}, {"days": COUNTS}),
    ("format_memory", {"text": "a"}, {"type": ("TECHNICAL", "FACT")}),
    ("search_memories", {"query": "apple"}, {"limit": COUNTS, "debug": SWITCH, "include_reference_data": SWITCH}),
    ("get_all_memories", {}, {"limit": COUNTS, "sort_order": ("asc", "desc")}),
    ("get_bucket_memories", {"bucket_id": "General"}, {"limit": COUNTS}),
    ("get_related_memories", {"memory_id": 1}, {"min_similarity": (0.5, 0.7, 0.9)}),
]


def tool_defaults(server):
    """A default is the one value that gives the same reply as leaving the argument out."""
    facts = [{"key": f"k{n}", "content": f"apple {n}", "type": "habit", "hits": 200 - n} for n in range(110)]
    episodes = [{"key": f"e{n}", "content": "A talk", "type": "episode"} for n in range(60)]
    entries = [*facts, *episodes, {"key": "old", "content": "retired", "status": "superseded"}]
    entries = [{**entry, "createdAt": 1_700_000_000 + n} for n, entry in enumerate(entries)]
    links = [{"from": {"key": f"k{n}"}, "to": {"key": f"k{n + 1}"}} for n in range(3)]
    server.api("import", json={"entries": entries, "links": links})
    for number in range(15):
        server.api("remember", key="revised", content=f"draft {number}")

    def reply(tool, arguments):
        return re.sub(r'"(hits|took|\w+Time|score)": [\d.]+', "", json.dumps(server.api(tool, **arguments)))

    found = {}
    for tool, given, trials in TRIALS:
        plain = reply(tool, given)
        for name, values in trials.items():
            same = [value for value in values if reply(tool, {**given, name: value}) == plain]
            found.setdefault(f"defaults of {tool}", {})[name] = same[0] if len(same) == 1 else {"any of": same}
    return found


# ---- Commands and settings


def usage_of(command):
    """The options and the positional arguments, from the first line of the command's help."""
    text = here(command, "--help", "--tools", "all", env={"COLUMNS": 10_000}).ok().stdout
    usage, options, required = text.splitlines()[0].partition(f" {command} [-h]")[2], {}, []
    for word in re.findall(r"\[[^]]*]+|\S+", usage):
        name, _, value = word.strip("[]").partition(" ")
        choices = re.search(r"{(.*)}", word)
        name = "client" if name.startswith("{") else name  # the help shows its choices in place of its name
        options[name] = {"switch": name.startswith("--") and not value, "choices": choices and choices[1].split(",")}
        required += [] if word.startswith("[") else [name]
    return {"options": options, "positional": [name for name in options if name[:2] != "--"], "required": required}


def commands():
    names = re.findall(r"(?m)^    (\w+)", here("--help", "--tools", "all", env={"COLUMNS": 10_000}).ok().stdout)
    return {f"command {name}": usage_of(name) for name in names}


def variables():
    """The product's own environment variables: those that it is seen to look up."""
    asked, kind = set(), type(os.environ)
    look_up = kind.__getitem__

    def watched(environment, name):
        asked.add(name)
        return look_up(environment, name)

    with tempfile.TemporaryDirectory() as home, mock.patch.object(kind, "__getitem__", watched):
        for command in (["tools"], ["tools", "--tools", "all"], ["save_memory", "--text", "a", "--tools", "all"]):
            here(*command, env={"HOME": home, "USERPROFILE": home}).ok()
    unset = asked.difference(os.environ)  # those that are set get read whenever the environment is copied
    return sorted(name for name in unset if name.startswith(("MEMORY_", "CLAUDE_", "DEFAULT_", "SYSTEM_")))


def settings():
    names = variables()
    own = [name.removeprefix("MEMORY_MCP_") for name in names if name.startswith("MEMORY_MCP_")]
    flags = [*(f"--{name.lower().replace('_', '-')}" for name in own), "--port"]
    # The value after an unknown flag would be taken for the command, and refused.
    taken = [flag for flag in flags if here(flag, "core", "--version").returncode == 0]
    return {"variables": names, "setting flags": taken}


# ---- HTTP


def needed(given, accepts):
    """The fields that a request cannot do without."""
    return [name for name in given if not accepts({other: given[other] for other in given if other != name})]


def internal_routes(server):
    server.api("remember", content="To be moved", namespace="before")
    found = {}
    for name, given in FORWARDED.items():

        def accepts(arguments, name=name):
            return server.post(f"/api/{name}", arguments).status == 200

        required = needed(given, accepts)
        if accepts(given):
            types = {field: JSON_TYPES[type(value)] for field, value in given.items()}
            found[f"internal {name}"] = {"set": "core", **record_of(types, required)}
    return found


def http(server, offers):
    names = [key.removeprefix("tool ").replace(" ", ".") for key in offers]
    paths = [
        "/",
        "/health",
        "/metrics",
        "/mcp",
        "/export",
        "/import",
        *(f"/api/{name}" for name in (*names, *FORWARDED)),
    ]
    methods = {path: server.http("PUT", path).headers["Allow"] for path in paths}
    metrics = re.findall(r"(?m)^# TYPE (\S+) (\S+)$", server.get("/metrics").text)
    return {
        **{f"route {path}": method for path, method in methods.items() if method},
        **{f"metric {name}": kind for name, kind in metrics},
        "protocol revisions": [revision for revision in REVISIONS if speaks(revision)],
    }


def speaks(revision):
    with StdioServer("--db", ":memory:", version=revision) as server:
        return revision in (
            server.hello["supportedVersions"] if revision == MODERN else server.hello["protocolVersion"]
        )


def route_parameters(server):
    """The query parameters and headers that each route is seen to act on."""
    marks = json.dumps(["remote:example.com/marked", "folder:/example/marked"])
    server.api("import", json={"entries": [], "projects": [{"mark": json.loads(marks)[0], "namespace": "marked"}]})
    for namespace in ("shop", "ann", "marked"):
        server.api("remember", key="whose", content=f"kept in {namespace}", namespace=namespace)
    recall = server.message("tools/call", {"name": "recall", "arguments": {"key": "whose"}})

    def callers(path, body):
        def sees(namespace, query=(), headers=None):
            return f"kept in {namespace}" in server.post(f"{path}?{urlencode(query)}", body, headers).text

        return {
            "project": sees("shop", {"project": "shop"}),
            "user": sees("ann", {"user": "ann"}),
            "marks": sees("marked", {"project": "shop", "marks": marks}),
            "Memory-Project": sees("shop", headers={"Memory-Project": "sh%6Fp"}),
            "Memory-User": sees("ann", headers={"Memory-User": "%61nn"}),
            "Memory-Marks": sees("marked", headers={"Memory-Project": "shop", "Memory-Marks": marks}),
        }

    def imported(query, content):
        server.post(f"/import?{query}", [{"key": "sent", "content": content}])
        entries = server.get("/export").json()["entries"]
        return [entry["namespace"] for entry in entries if entry["content"] == content]

    as_text = server.post("/api/stats", {}, {"Accept": "text/plain"})
    heeded = {
        "/api": callers("/api/recall", {"key": "whose"})
        | {"Accept": as_text.headers.get_content_type() == "text/plain"},
        "/mcp": callers("/mcp", recall),
        "/export": {
            "namespace": {entry["namespace"] for entry in server.get("/export?namespace=ann").json()["entries"]}
            == {"ann"},
            "format=json": "entries" in server.get("/export?format=json").json(),
            "format=markdown": server.get("/export?format=markdown").headers.get_content_type() == "text/markdown",
        },
        "/import": {
            "dryRun": imported("dryRun=true", "tried") == [] and imported("", "tried") == ["default"],
            "overwrite": imported("", "second") == [] and imported("overwrite=true", "second") == ["default"],
            "namespace": imported("namespace=chosen", "third") == ["chosen"],
            "user": imported("user=ann", "fourth") == ["ann"],
        },
    }
    return {f"parameters of {path}": list(filter(names.get, names)) for path, names in heeded.items()}


def forwarding(server):
    """What else passes between a forwarding client and its server. A queued turn has the same form."""
    event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "We decided to use NATS for orders."}
    with reverse_proxy(server.port) as proxy:
        here("hook", "--url", proxy.url, "--project", "shop", stdin=event).ok()
    request = next(seen for seen in proxy.seen if seen.path == "/api/capture")
    turn = json.loads(request.body)["turn"]
    required = needed(TURN, lambda fewer: server.post("/api/capture", {"turn": fewer}).status == 200)
    places = {"type": "decision", "sentence": event["prompt"], "confidence": turn["findings"][0][2], "certain": True}
    finding = [name for (name, value), sent in zip(places.items(), turn["findings"][0]) if sent == value]
    return {
        "forwarded headers": [name for name in request.headers if name.startswith("Memory-")],
        "forwarded turn": {"parameters": list(turn), "positional": [], "required": required},  # a JSON object
        "forwarded finding": dict.fromkeys(("parameters", "positional", "required"), finding),  # a JSON list
    }


# ---- Comparing


def breaks(old, new, path=()):
    """Each way in which `new` fails a program that was written against `old`. Additions are none."""
    place, kind = " > ".join(path), path[-1] if path else ""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            if name in new:
                yield from breaks(old[name], new[name], (*path, name))
            else:
                yield f"{' > '.join((*path, name))} is gone"
    elif not (isinstance(old, list) and isinstance(new, list)):
        if old != new and not (kind == "choices" and new is None):  # without choices, any value will do
            yield f"{place} was {old}, and is {new}"
    elif kind == "required":
        yield from (f"{place}: {name} is new" for name in new if name not in old)
    elif kind == "positional":
        if new[: len(old)] != old:
            yield f"{place} was {old}, and is {new}"
    else:
        yield from (f"{place}: {name} is gone" for name in old if name not in new)
