"""Transcripts in the forms that Claude Code and Codex write, with their bookkeeping lines."""

import json
import uuid
from datetime import datetime, timedelta, timezone
from itertools import count


def stamps(days_ago):
    start = datetime.now(timezone.utc) - timedelta(days=days_ago, minutes=1)
    for number in count():
        yield (start + timedelta(milliseconds=50 * number)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def claude_lines(session, folder, texts, clock):
    def line(kind, content, **fields):
        common = {"parentUuid": None, "isSidechain": False, "cwd": str(folder), "sessionId": session, "type": kind}
        message = {"role": kind, "content": content, **({"id": uuid.uuid4().hex} if kind == "assistant" else {})}
        return {**common, "message": message, "uuid": str(uuid.uuid4()), "timestamp": next(clock), **fields}

    yield {"type": "queue-operation", "operation": "enqueue", "timestamp": next(clock), "sessionId": session}
    yield line("user", "We decided to use GENERATED words.", isMeta=True)
    for number, text in enumerate(texts):
        if number % 2 == 0:
            yield line("user", text)
            continue
        yield line("assistant", [{"type": "thinking", "thinking": "GENERATED thoughts"}])
        yield line("assistant", [{"type": "text", "text": "Let me look at the GENERATED file."}])
        yield line("assistant", [{"type": "tool_use", "id": "t", "name": "Read", "input": {"path": "GENERATED"}}])
        yield line("user", [{"type": "tool_result", "tool_use_id": "t", "content": "Remember that it is GENERATED."}])
        yield line("user", "We decided to use a GENERATED subagent.", isSidechain=True)
        yield line("assistant", [{"type": "text", "text": text}])


def codex_lines(session, folder, texts, clock):
    def line(kind, **payload):
        return {"timestamp": next(clock), "type": kind, "payload": payload}

    def raw(role, text):
        return line("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])

    yield line("session_meta", id=session, cwd=str(folder), base_instructions={"text": "GENERATED " * 2_000})
    yield raw("user", "<environment_context>GENERATED</environment_context>")
    for number, text in enumerate(texts):
        role, kind, block = ("assistant", "AgentMessage", "Text") if number % 2 else ("user", "UserMessage", "text")
        yield raw(role, text)
        yield line("event_msg", type="item_completed", item={"type": kind, "content": [{"type": block, "text": text}]})
        yield line("event_msg", type="item_completed", item={"type": "CommandExecution", "stdout": "GENERATED"})
        yield line("event_msg", type="token_count", info=None)


CLIENTS = {"claude-code": claude_lines, "codex": codex_lines}


def write_transcript(path, client, folder, texts, *, days_ago=0, session=None):
    """The texts are the user's and the assistant's by turns. All that a program wrote has the word GENERATED."""
    folder.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = CLIENTS[client](session or str(uuid.uuid4()), folder, texts, stamps(days_ago))
    path.write_bytes("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode())
    return path
