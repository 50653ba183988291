"""What the README lets programs depend on, as JSON, and what a later version has taken away from it.

All of it is read as a user would find it: from the public names, `--help`, and the answers of real servers.
"""

import inspect
import os
import re
import tempfile
from pathlib import Path
from unittest import mock

import memory_mcp
from support.http_server import HttpServer
from support.product import here
from support.rpc import MODERN, REVISIONS
from support.stdio_server import StdioServer

# What the README shows of the library, and of the query parameters.
METHODS = [
    "__init__",
    "__enter__",
    "remember",
    "search",
    "record",
    "context",
    "recall",
    "list",
    "related",
    "history",
    "rollback",
    "forget",
    "purge",
    "link",
    "unlink",
    "links",
    "rename",
    "summarize",
    "stats",
    "export",
    "import_file",
    "import_entries",
    "backup",
    "embed",
    "attach",
]
ERRORS = ("InputError", "NotFoundError", "ConflictError", "StoreError", "EmbedderError", "MemoryMCPError")
MCP_PARAMETERS = ("project", "user")


def present_surface():
    with tempfile.TemporaryDirectory() as folder, HttpServer("--db", Path(folder, "m.db"), "--tools", "all") as server:
        offers = offered()
        return {
            **library(),
            **offers,
            **commands(),
            **settings(),
            **http(server, offers),
            **route_parameters(server),
        }


# ---- The library


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    named = [item for item in parameters if item.kind is not item.VAR_KEYWORD and item.name != "self"]
    return {
        "parameters": [item.name for item in named] + ["**" for item in parameters if item.kind is item.VAR_KEYWORD],
        "positional": [item.name for item in named if item.kind is item.POSITIONAL_OR_KEYWORD],
        "required": [item.name for item in named if item.default is item.empty],
    }


def library():
    public = {name: getattr(memory_mcp, name) for name in memory_mcp.__all__}
    errors = {name: [base.__name__ for base in public[name].__mro__[1:]] for name in ERRORS if name in public}
    methods = {name: getattr(public["Memory"], name, None) for name in METHODS}
    return {
        **{f"class {name}": {"bases": [base for base in bases if base in ERRORS]} for name, bases in errors.items()},
        **{f"method Memory.{name}": signature(method) for name, method in methods.items() if method},
    }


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


def http(server, offers):
    tools = [f"/api/{key.removeprefix('tool ')}" for key in offers if key.startswith("tool ")]
    paths = ["/", "/health", "/metrics", "/mcp", "/export", "/import", *tools]
    methods = {path: server.http("PUT", path).headers["Allow"] for path in paths}
    return {
        **{f"route {path}": method for path, method in methods.items() if method},
        "protocol revisions": [revision for revision in REVISIONS if speaks(revision)],
    }


def speaks(revision):
    with StdioServer("--db", ":memory:", version=revision) as server:
        return revision in (
            server.hello["supportedVersions"] if revision == MODERN else server.hello["protocolVersion"]
        )


def route_parameters(server):
    """The query parameters that /mcp is seen to act on."""
    recall = server.message("tools/call", {"name": "recall", "arguments": {"key": "whose"}})

    def is_heeded(name):
        server.api("remember", key="whose", content=f"kept for the {name}", namespace=f"a-{name}")
        return f"kept for the {name}" in server.post(f"/mcp?{name}=a-{name}", recall).text

    return {"parameters of /mcp": list(filter(is_heeded, MCP_PARAMETERS))}


# ---- Comparing


def documented(surface):
    """A frozen surface without what its release's README does not show. The first releases recorded more."""
    kept = {}
    for key, item in surface.items():
        kind, _, name = key.partition(" ")
        if kind == "method" and name.removeprefix("Memory.") in METHODS:
            kept[key] = {part: item[part] for part in ("parameters", "positional", "required")}
        elif kind == "class" and name in ERRORS:
            kept[key] = {"bases": [base for base in item["bases"] if base in ERRORS]}
        elif key == "parameters of /mcp":
            kept[key] = [parameter for parameter in item if parameter in MCP_PARAMETERS]
        elif kind == "route":
            if not name.startswith("/api/") or f"tool {name.removeprefix('/api/')}" in surface:
                kept[key] = item
        elif kind in ("tool", "resource", "prompt", "command", "variables", "setting", "protocol"):
            kept[key] = item
    return kept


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
