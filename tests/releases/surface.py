"""What programs can depend on, as JSON, and what a later version has taken away from it."""

import inspect
import re
from pathlib import Path

import memory_mcp

# Of the routes that models do not see, those that a forwarding client of another release calls. The rest serve only
# the dashboard, which always comes from the same file as its server.
FORWARDED = ("whereabouts", "capture", "rename")
OTHER_VARIABLES = (
    *("MEMORY_DB_PATH", "MEMORY_STORAGE", "CLAUDE_PROJECT_DIR", "CLAUDE_PROJECT_ROOT"),
    *("DEFAULT_BUCKET", "SYSTEM_PROMPT"),
)


def present_surface():
    return {**library(), **tools(), **commands(), **settings(), **http(), **forwarding()}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    named = [item for item in parameters if item.kind is not item.VAR_KEYWORD and item.name != "self"]
    return {
        "parameters": [item.name for item in named] + ["**" for item in parameters if item.kind is item.VAR_KEYWORD],
        "positional": [item.name for item in named if item.kind is item.POSITIONAL_OR_KEYWORD],
        "required": [item.name for item in named if item.default is item.empty],
    }


def library():
    found = {}
    for name in memory_mcp.__all__:
        value = getattr(memory_mcp, name)
        found |= members(name, value) if inspect.isclass(value) else {f"function {name}": signature(value)}
    return found | members("Hits", memory_mcp.Hits)  # not importable by promise, but `search` returns it


def members(name, kind):
    public = {key: value for key, value in vars(kind).items() if key[0] != "_" or key in ("__init__", "__enter__")}
    methods = {key: value for key, value in public.items() if inspect.isfunction(value)}
    outline = {"bases": [base.__name__ for base in kind.__mro__[1:-1]], "attributes": sorted(public.keys() - methods)}
    return {f"class {name}": outline} | {f"method {name}.{key}": signature(value) for key, value in methods.items()}


def shape(schema):
    """A JSON schema without its wording."""
    found = {"type": schema["type"], "choices": schema.get("enum")}
    if "items" in schema:
        found["items"] = shape(schema["items"])
    if "properties" in schema:
        found["fields"] = {name: shape(field) for name, field in schema["properties"].items()}
        found["required"] = schema.get("required", [])
    return found


def promised_tools():
    return [tool for tool in memory_mcp.TOOLS.values() if tool.role != "internal" or tool.name in FORWARDED]


def tools():
    return {
        f"{tool.role} {tool.name}": {"set": tool.set, **({"uri": tool.uri} if tool.uri else {}), **shape(tool.schema())}
        for tool in promised_tools()
    }


def commands():
    found = {}
    for name, command in memory_mcp.commands(memory_mcp.chosen_sets("all")).items():
        options = command.options
        positional = [option for option in options if not option.startswith("--")]
        found[f"command {name}"] = {
            "options": {
                option: {"switch": "action" in keywords, "choices": list(keywords.get("choices", ())) or None}
                for option, keywords in options.items()
            },
            "positional": positional,
            "required": [option for option in options if is_required(option, options[option])],
        }
    return found


def is_required(option, keywords):
    return keywords.get("required") if option.startswith("--") else keywords.get("nargs") not in ("?", "*")


def settings():
    names = memory_mcp.Settings._fields
    flags = [*(f"--{name.replace('_', '-')}" for name in names), "--port"]
    source = Path(memory_mcp.__file__).read_text(encoding="utf-8")
    return {
        "variables": [f"MEMORY_MCP_{name.upper()}" for name in names]
        + [name for name in OTHER_VARIABLES if f'"{name}"' in source],
        "setting flags": [flag for flag in flags if memory_mcp.split_settings([flag, "value"])[0]],
    }


def http():
    routes = memory_mcp.Site(memory_mcp.Local(memory_mcp.Settings())).routes
    promised = {f"/api/{tool.route}" for tool in promised_tools()}
    with memory_mcp.Memory(":memory:", upkeep=False) as memory:
        metrics = re.findall(r"(?m)^# TYPE (\S+) (\S+)$", memory_mcp.metrics_text(memory, 0))
    return {
        **{f"route {path}": routes[path][0] for path in routes if path in promised or not path.startswith("/api/")},
        **{f"metric {name}": kind for name, kind in metrics},
        "protocol revisions": [*memory_mcp.LEGACY_VERSIONS, memory_mcp.MODERN_VERSION],
    }


def forwarding():
    """What else passes between a forwarding client and its server. A queued turn has the same form."""
    remote = memory_mcp.Remote(memory_mcp.Settings(), memory_mcp.Project("shop"))
    return {
        "forwarded headers": list(remote.identity),
        "forwarded turn": signature(memory_mcp.Turn) | {"positional": []},  # a JSON object
        "forwarded finding": signature(memory_mcp.Finding),  # a JSON list
    }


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
