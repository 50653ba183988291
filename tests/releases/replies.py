"""A call of every tool, resource, prompt and route on a frozen store, and what of the replies is promised."""

import json
import re
import shutil
import tempfile
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from releases.frozen import FOLDER, frozen_json
from releases.surface import JSON_TYPES, TURN
from support.http_server import HttpServer
from support.product import python_command, run

DECISION = {"question": "Which cache?", "options": [{"name": "Valkey", "pros": ["open"]}], "chosen": "Valkey"}
GUESS = {"key": "hunch", "content": "I prefer short commits", "type": "habit", "status": "pending"}
URIS = {
    "entry": "entry/{namespace}/{key}",
    "project": "project/{id}",
    "session": "session/{id}",
    "memory": "memory/{id}",
}

# Each group starts from the frozen store. Add calls to a new group, so that the recorded ones keep their replies.
CALLS = {
    "reading": [
        ("recall", {"key": "pet"}),
        ("recall", {"key": "queue", "depth": 2}),
        ("recall", {"key": "风格", "offset": 3}),
        ("recall", {"key": "[a%3Ab:odd %5Bkey%5D: 100%25]"}),
        ("recall", {"key": "pets"}),
        ("recall", {"key": "office"}),
        ("recall", {}),
        ("search", {"query": "staging"}),
        ("search", {"query": "注释"}),
        ("search", {"query": "Kafka", "namespace": "default"}),
        ("search", {"query": "exporter", "type": "message"}),
        ("search", {"query": "volcano"}),
        ("search", {"query": "cat", "nonsense": 1}),
        ("list", {}),
        ("list", {"sort": "oldest", "limit": 2, "offset": 1}),
        ("list", {"tags": ["family"]}),
        ("list", {"type": "message"}),
        *(("list", {"status": status}) for status in ("pending", "superseded", "deleted", "odd")),
        ("summarize", {}),
        ("summarize", {"namespace": "shop"}),
        ("history", {"key": "staging"}),
        ("history", {"key": "office"}),
        ("stats", {}),
        ("export", {}),
        ("export", {"namespace": "shop"}),
        ("resource.briefing", {}),
        ("resource.namespaces", {}),
        ("resource.entry", {"namespace": "shop", "key": "queue"}),
        ("prompt.catch-up", {"namespace": "shop"}),
        ("prompt.wrap-up", {}),
        ("prompt.review", {}),
    ],
    "writing": [
        ("remember", {"content": "The build takes nine minutes", "key": "build", "tags": ["ci"], "ttl": 2}),
        ("remember", {"content": "The staging database listens on port 7000", "key": "staging"}),
        ("remember", {"content": "The user's cat is called Zoë"}),
        ("remember", {"content": "The user's cat is called Zoë now"}),
        ("remember", {"content": "Cache with Valkey", "type": "decision", "details": DECISION}),
        ("remember", {"content": "password = hunter2hunter2", "key": "login"}),
        ("remember", {"content": "I usually squash commits", "key": "guess"}),
        ("remember", {"content": "x" * 9_000}),
        ("link", {"key": "build", "to": "pet"}),
        ("link", {"key": "build", "to": "lease", "relation": "replaces"}),
        ("link", {"key": "build", "to": "pet", "remove": True}),
        ("link", {"key": "build", "to": "build"}),
        ("forget", {"key": "queue"}),
        ("forget", {"key": "queue"}),
        ("rollback", {"key": "queue"}),
        ("rollback", {"key": "staging", "version": 1}),
        ("rollback", {"key": "staging", "version": 99}),
        ("import", {"json": json.dumps([{"key": "tea", "content": "Green tea"}, {"key": "pet", "content": "A dog"}])}),
        ("import", {"json": json.dumps([{"key": "pet", "content": "A dog"}]), "overwrite": True}),
        ("import", {"json": "[{"}),
    ],
    "forwarding": [
        ("whereabouts", {}),
        ("capture", {"turn": {**TURN, "kind": "start", "text": "", "findings": [], "id": "0"}}),
        ("capture", {"turn": {**TURN, "session": "t", "keywords": "database port staging"}}),
        ("capture", {"turn": {**TURN, "session": "t", "kind": "end", "text": "", "findings": [], "id": "2"}}),
        ("capture", {"turn": {}}),
        ("rename", {"old": "a:b", "new": "default"}),
        ("rename", {"old": "nowhere", "new": "default"}),
    ],
    "batches": [
        ("forget-many", {"namespace": "shop"}),
        ("forget-many", {}),
        ("forget-many", {"tags": ["family"], "yes": True}),
        ("rollback-many", {"batch": "BATCH"}),
        ("rollback-many", {"batch": "absent"}),
    ],
    "looking": [
        ("find", {"query": "Lisbon", "status": "deleted"}),
        ("preview", {}),
        ("preview", {"prompt": "Move the staging database"}),
    ],
    "dashboard": [
        ("overview", {}),
        ("view", {"key": "queue"}),
        ("graph", {}),
        ("graph", {"key": "queue"}),
        ("episode", {"key": "EPISODE"}),
        ("create", {"content": "New", "key": "new"}),
        ("create", {"content": "Taken", "key": "pet"}),
        ("edit", {"key": "guess", "version": 1, "status": "active"}),
        ("edit", {"key": "guess", "version": 1, "content": "Too late"}),
    ],
    "pulse": [
        ("mpulse_recall", {"query": "queue", "projectId": "shop"}),
        ("mpulse_recall", {"query": "project context", "projectId": "shop"}),
        ("mpulse_recall", {"projectId": "global", "limit": 1}),
        ("mpulse_timeline", {"projectId": "shop"}),
        ("mpulse_relations", {"memoryId": "queue", "depth": 2}),
        ("mpulse_relations", {"memoryId": "absent"}),
        ("mpulse_store", {"content": "Retries back off", "data": {"tries": 3}, "rawContext": {"file": "retry.py"}}),
        ("mpulse_store_decision", {**DECISION, "reason": "Its licence", "relations": {"impacts": ["queue"]}}),
        ("mpulse_store_solution", {"problem": "Slow login", "rootCause": "No index", "solution": "Add one"}),
        ("mpulse_store_session", {"summary": "Tuned the pool", "unfinishedTasks": ["Measure"], "sessionId": "s-1"}),
        ("mpulse_set_project_group", {"name": "all", "projects": ["shop", "global"]}),
        ("mpulse_get_project_groups", {}),
        ("mpulse_delete_project_group", {"name": "retail"}),
        ("resource.projects", {}),
        ("resource.project", {"id": "global"}),
        ("resource.session", {"id": "s-1"}),
        ("resource.memory", {"id": "queue"}),
        ("prompt.analyze-decision", {"projectId": "shop"}),
        ("prompt.summarize-session", {"sessionId": "s-1"}),
        ("prompt.find-related", {"topic": "staging"}),
        ("prompt.review-project", {"projectId": "shop"}),
    ],
    "episodes": [
        ("memory_get_current_episode", {}),
        ("memory_list_episodes", {}),
        ("memory_get_episode_detail", {"episode_id": "EPISODE"}),
        ("memory_start_episode", {"title": "Tax rules", "tags": ["tax"]}),
        ("memory_cache_message", {"role": "user", "content": "How is tax rounded?"}),
        ("memory_add_entity", {"entity_type": "Decision", "content": "Round tax once", "reason": "The law"}),
        ("memory_get_current_episode", {}),
        ("resource.current-episode", {}),
        ("memory_get_pending", {}),
        ("resource.pending-entities", {}),
        ("memory_stats", {}),
        ("resource.stats", {}),
        ("memory_encoder_status", {}),
        ("memory_confirm_entity", {"candidate_id": "guess", "entity_type": "Decision", "content": "Squash commits"}),
        ("import", {"json": json.dumps([GUESS])}),
        ("memory_reject_candidate", {"candidate_id": "hunch"}),
        ("memory_reject_candidate", {"candidate_id": "pet"}),
        ("memory_deprecate_entity", {"entity_id": "staging", "superseded_by": "queue"}),
        ("memory_recall", {"query": "staging", "include_deprecated": True}),
        ("memory_recall", {"query": "invoices"}),
        ("memory_search_by_type", {"entity_type": "Decision"}),
        ("memory_search_by_type", {"entity_type": "Episode"}),
        ("memory_close_episode", {"summary": "Tax is rounded once"}),
        ("memory_close_episode", {}),
        ("memory_cleanup_messages", {}),
        ("memory_clear_cache", {"confirm": True}),
    ],
    "entries": [
        ("memory_list", {}),
        ("memory_search", {"query": "staging"}),
        ("memory_search", {"tags": ["family"]}),
        ("memory_get", {"id": "queue"}),
        ("memory_get", {"id": "absent"}),
        ("memory_prune_candidates", {"days": 1}),
        ("memory_set", {"id": "freeze", "title": "Freeze", "body": "No Fridays", "type": "state", "tags": ["ops"]}),
        ("memory_set", {"id": "pet", "title": "Pet", "body": "A cat", "type": "entity", "tags": [], "project": "shop"}),
        ("memory_history", {"id": "pet"}),
        ("memory_history", {"id": "staging"}),
        ("memory_rollback", {"id": "staging", "version_index": 1}),
        ("memory_delete", {"id": "freeze"}),
    ],
    "box": [
        ("format_memory", {"text": "Retries back off"}),
        ("save_memory", {"text": "Retries back off", "reference_data": {"source": {"platform": "cli"}}}),
        ("save_memory", {}),
        ("search_memories", {"query": "staging", "debug": True}),
        ("get_all_memories", {"include_reference_data": True}),
        ("get_bucket_memories", {"bucket_id": "shop"}),
        ("get_related_memories", {"memory_id": 1}),
        ("check_memory_status", {"memory_id": 1}),
        ("create_bucket", {"bucket_name": "drafts"}),
        ("get_buckets", {}),
        ("update_memory", {"memory_id": 1, "text": "The cat moved", "bucket_id": "drafts"}),
        ("delete_bucket", {"bucket_name": "drafts"}),
        ("delete_bucket", {"bucket_name": "empty"}),
        ("delete_memory", {"memory_id": 1}),
        ("get_usage_stats", {}),
    ],
}
INTERNAL = ("forwarding", "batches", "looking", "dashboard")  # these have no MCP form
REQUESTS = [
    ("GET", "/health", None),
    ("GET", "/export", None),
    ("GET", "/export?namespace=shop&format=markdown", None),
    ("GET", "/export?format=pdf", None),
    ("POST", "/import?namespace=new&dryRun=true", [{"content": "Sent"}]),
    ("GET", "/absent", None),
]
COMMANDS = [
    ["backup", "copy.db"],
    ["export", "copy.json"],
    ["import", "copy.json"],
    ["forget", "lease", "--purge"],
    ["restore", "copy.db"],
    ["rename", "shop", "store"],
    ["recall", "absent"],
]
VARYING = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[\d.]+)?": "TIME",
    r"\d{4}-\d\d-\d\d": "DATE",
    r"\d{8}T[\d.-]+Z": "STAMP",
    r"episode-[0-9a-f]{8}": "episode-KEY",
    r"(batch\W+|deleted_in_)[0-9a-f]{8}": r"\1BATCH",
    r'(\\*"(?:took|\w+Time|bytes)\\*": ?)\d+': r"\g<1>0",
    r"\([\d.]+ [KM]B\)": "(SIZE)",
    r'("score": \d\.\d\d)\d+': r"\1",
}


def command_on(release, *arguments):
    """The program, with its clock set to two days after the release was frozen."""
    frozen = datetime.fromisoformat(frozen_json(release, "export.json")["exportedAt"].replace("Z", "+00:00"))
    code = (
        f"import time; real = time.time; shift = {frozen.timestamp()} + 2 * 86_400 - real()\n"
        "time.time = lambda: real() + shift\n"
        "import memory_mcp; sys.exit(memory_mcp.main())"
    )
    return python_command(code, *arguments)


@contextmanager
def store_of(release):
    """A folder with a copy of the frozen store, and the environment that leads there."""
    with tempfile.TemporaryDirectory() as folder:
        db = shutil.copyfile(FOLDER / release / "memory.db", Path(folder, "memory.db"))
        yield folder, {"MEMORY_MCP_DB": db, "MEMORY_MCP_BACKUP_HOURS": 0, "MEMORY_MCP_TOOLS": "all", "TZ": "UTC"}


def normalised(reply, folder):
    text = (
        json.dumps(reply, ensure_ascii=False).replace(str(Path(folder).resolve()), "FOLDER").replace(folder, "FOLDER")
    )
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return json.loads(text)


def outcome(response):
    is_json = response.headers.get_content_type() == "application/json"
    return {"status": response.status, **({"json": response.json()} if is_json else {"text": response.text})}


def over_mcp(server, route, arguments):
    role, _, name = route.rpartition(".")
    if role == "resource":
        message = server.message("resources/read", {"uri": "memory://" + URIS.get(name, name).format(**arguments)})
    else:
        message = server.message("prompts/get" if role else "tools/call", {"name": name, "arguments": arguments})
    result = server.post("/mcp?project=shop", message).json()["result"]
    (block,) = result.get("content") or result.get("contents") or [item["content"] for item in result["messages"]]
    return {"failed": result.get("isError", False), "text": block["text"]}


def answer_calls(release, group, form):
    entries = frozen_json(release, "export.json")["entries"]
    batches = (entry["operation"].partition("deleted_in_")[2] for entry in entries)
    known = {
        "EPISODE": next(entry["key"] for entry in entries if entry["type"] == "episode"),
        "BATCH": next(filter(None, batches), "absent"),
    }
    with store_of(release) as (folder, env), HttpServer(command=command_on(release), env=env) as server:
        for number, (route, given) in enumerate(CALLS[group], 1):
            arguments = {name: known.get(str(value), value) for name, value in given.items()}
            if form == "text" and group not in INTERNAL:
                reply = over_mcp(server, route, arguments)
            else:
                accept = "text/plain" if form == "text" else None
                reply = outcome(server.post(f"/api/{route}?project=shop", arguments, {"Accept": accept}))
            yield f"{number} {route} as {form}", normalised(reply, folder)


def answer_requests(release):
    with store_of(release) as (folder, env), HttpServer(command=command_on(release), env=env) as server:
        for method, path, body in REQUESTS:
            yield f"{method} {path}", normalised(outcome(server.http(method, path, body)), folder)


def answer_commands(release):
    with store_of(release) as (folder, env):
        for command in COMMANDS:
            done = run(command_on(release, *command, "--json"), env=env, cwd=folder)
            yield " ".join(command), normalised({"status": done.returncode, "json": json.loads(done.stdout)}, folder)


GROUPS = [*CALLS, "routes", "commands"]


def present_replies(release, group):
    """What the program under test answers on a release's store, without what differs from run to run."""
    if group in CALLS:
        return {name: reply for form in ("text", "json") for name, reply in answer_calls(release, group, form)}
    return dict(answer_requests(release) if group == "routes" else answer_commands(release))


def field_types(value, path=""):
    """The path of each field in a JSON value, with its type."""
    yield path, JSON_TYPES.get(type(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from field_types(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from field_types(item, f"{path}[]")


def promise_of(reply):
    """The outcome, the JSON fields with their types, and the addresses and ids in a text. Wording is free."""
    text, fields = reply.get("text", ""), {}
    try:
        data = reply["json"] if "json" in reply else json.loads(text)
        marks = []
    except ValueError:
        data, marks = None, re.findall(r"(?m)^(?:Saved )?\[[^]]+]|\bID: \d+", text)
    for path, kind in field_types(data):
        fields.setdefault(path, set()).update([kind] if kind else [])
    return reply.get("status", reply.get("failed")), fields, set(marks)


def broken_promises(old, new):
    """Each way in which the reply `new` fails a program that was written against `old`."""
    (status, fields, marks), (new_status, new_fields, new_marks) = promise_of(old), promise_of(new)
    if status != new_status:
        yield f"the outcome was {status}, and is {new_status}"
    yield from (f"{mark} is gone" for mark in sorted(marks - new_marks))
    for path, types in fields.items():
        if path not in new_fields:
            yield f"{path} is gone"
        elif types and not types & new_fields[path]:
            yield f"{path} was {sorted(types)}, and is {sorted(new_fields[path]) or None}"
