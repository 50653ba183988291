"""Conversations in the forms that chat programs write them, with their bookkeeping.

The texts given are the user's and the assistant's by turns. All that a program wrote has the word GENERATED.
"""

import json
import uuid
import zipfile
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
    folder.mkdir(parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = CLIENTS[client](session or str(uuid.uuid4()), folder, texts, stamps(days_ago))
    path.write_bytes("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode())
    return path


# ---- Data exports

LONG_AGO = datetime(2023, 3, 14, 12, tzinfo=timezone.utc)


def chatgpt_message(role, *parts, content_type="text", **fields):
    content = {"content_type": content_type, "parts": list(parts)}
    return {"author": {"role": role, "name": None}, "content": content, "metadata": {}, "recipient": "all", **fields}


def chatgpt_chat(texts, name="chat", start=LONG_AGO):
    """A text may also be a whole message. Before each reply the model thinks, and uses a tool."""
    hidden = {"is_visually_hidden_from_conversation": True}
    messages = [chatgpt_message("system", ""), chatgpt_message("user", "GENERATED profile", metadata=hidden)]
    for number, text in enumerate(texts):
        if number % 2:
            thoughts = {"content_type": "thoughts", "thoughts": [{"content": "GENERATED"}]}
            messages.append(chatgpt_message("assistant", content=thoughts))
            messages.append(chatgpt_message("assistant", "GENERATED query", recipient="web"))
            messages.append(chatgpt_message("tool", "Remember that it is GENERATED."))
        messages.append(text if isinstance(text, dict) else chatgpt_message(("user", "assistant")[number % 2], text))
    mapping = {"0": {"id": "0", "message": None, "parent": None, "children": []}}
    for number, message in enumerate(messages, 1):
        message = {"id": str(number), "create_time": start.timestamp() + number + 0.25, **message}
        mapping[str(number)] = {"id": str(number), "message": message, "parent": str(number - 1), "children": []}
        mapping[str(number - 1)]["children"].append(str(number))
    fields = {"title": "GENERATED", "create_time": start.timestamp(), "mapping": mapping}
    return {**fields, "current_node": str(len(messages)), "conversation_id": name, "id": name}


def claude_chat(texts, name="chat", start=LONG_AGO):
    messages, parent = [], str(uuid.UUID(int=0))
    for number, text in enumerate(texts):
        blocks = [{"type": "thinking", "thinking": "GENERATED"}] if number % 2 else []
        blocks += [{"type": "tool_result", "content": [{"type": "text", "text": "GENERATED"}]}] if number % 2 else []
        message = {
            "uuid": f"{name}-{number}",
            "text": f"GENERATED\n{text}" if blocks else text,
            "content": [*blocks, {"type": "text", "text": text, "citations": []}],
            "sender": "assistant" if number % 2 else "human",
            "created_at": (start + timedelta(seconds=number)).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "attachments": [{"file_name": "a.txt", "extracted_content": "We decided to use GENERATED words."}],
            "files": [],
            "parent_message_uuid": parent,
        }
        messages.append(message)
        parent = message["uuid"]
    return {"uuid": name, "name": "GENERATED", "created_at": start.isoformat(), "chat_messages": messages}


SERVICES = {"chatgpt": chatgpt_chat, "claude.ai": claude_chat}


def write_archive(path, members):
    """Each member is bytes, or a value to write as JSON."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return path


# ---- Histories in Markdown


def specstory_log(texts, start=LONG_AGO):
    def stamp(seconds):
        return f"{start + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%SZ}"

    parts = ["<!-- Generated by SpecStory, Markdown v2.1.0 -->", f"# GENERATED ({stamp(0)})"]
    tool = '<tool-use data-tool-name="Read"><details>\n<summary>GENERATED</summary>\n\n_**User**_\n\n- GENERATED\n'
    for number, text in enumerate(texts):
        if number % 2:
            parts += [f"_**Agent (model m {stamp(number)})**_", "<think><details>\nGENERATED\n</details></think>"]
            parts += ["---", f"{tool}</details></tool-use>", "---", text, "---"]
        else:
            parts += [f"_**User ({stamp(number)})**_", text, "---"]
    return "\n\n".join(parts) + "\n"


def aider_log(texts, start=LONG_AGO):
    """Aider ends each line of a prompt, and each of its own, with two spaces."""
    log = f"\n# aider chat started at {start:%Y-%m-%d %H:%M:%S}\n\n> Aider GENERATED  \n\n#### /add GENERATED.py  \n"
    log += "> Added GENERATED.py to the chat  \n"
    for number, text in enumerate(texts):
        if number % 2:
            log += f"\n{text}\n\n> Tokens: GENERATED  \n"
        else:
            log += "\n" + "".join(f"#### {line}  \n" for line in text.split("\n"))
    return log


LOGS = {"specstory": specstory_log, "aider": aider_log}
