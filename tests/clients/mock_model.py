"""Runs a coding client against a scripted model, in a network namespace that has nothing but loopback.

stdin is a JSON object: the client's `command` and `env`, the tool `calls` for the model to make, its final `answer`,
and the `tokens` that it first claims to have read. So is stdout: the client's exit `code`, `output` and `requests`.
A call names a tool of the memory server, or, after "client:", one of the client's own.
An argument that is written {"match": PATTERN} becomes the first group of the pattern's last match in the request;
with "number": true, as a number.
The model speaks the streaming forms of four APIs: Anthropic Messages, OpenAI Responses, OpenAI Chat and Gemini.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8000  # always free, as the namespace is new


class Model:
    def __init__(self, calls, answer, tokens):
        self.calls, self.answer, self.tokens = calls, answer, tokens
        self.requests = []

    def next_call(self, body, *forms):
        """The next call, in the first form whose tool the request offers. One for a title or a summary offers none."""
        if self.calls:
            tool, arguments = self.calls[0]
            for form in [own_tool] if tool.startswith("client:") else forms:
                name, given = form(tool, filled(arguments, json.dumps(body)))
                if f'"name": "{name.rpartition(".")[2]}"' in json.dumps([body.get("tools"), body.get("input")]):
                    self.calls.pop(0)
                    return name, given
        return None, None

    def anthropic(self, body):
        tool, arguments = self.next_call(body, prefixed("mcp__memory__"))
        if tool:
            block = {"type": "tool_use", "id": new_id("toolu"), "name": tool, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": self.answer}
        usage = {"input_tokens": self.tokens, "output_tokens": 1}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": body["model"], "content": []}
        yield {"type": "message_start", "message": {**message, "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if tool else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}

    def responses(self, body):
        tool, arguments = self.next_call(body, in_codex_script)
        if tool == "exec":
            item = {"type": "custom_tool_call", "call_id": new_id("call"), "name": tool, "input": arguments}
        elif tool:
            namespace, _, name = tool.rpartition(".")
            item = {"type": "function_call", "call_id": new_id("call"), "namespace": namespace, "name": name}
            item["arguments"] = json.dumps(arguments)
        else:
            content = [{"type": "output_text", "text": self.answer}]
            item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
        response = {"id": new_id("resp")}
        usage = {"input_tokens": self.tokens, "output_tokens": 1, "total_tokens": self.tokens + 1}
        yield {"type": "response.created", "response": response}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {**response, "usage": usage}}

    def chat(self, body):
        tool, arguments = self.next_call(body, prefixed("memory_"), in_opencode_script, through_qwen_bridge)
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
        delta = {"role": "assistant", **({"tool_calls": [call]} if tool else {"content": self.answer})}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if tool else "stop"}
        usage = {"prompt_tokens": self.tokens, "completion_tokens": 1, "total_tokens": self.tokens + 1}
        yield {"id": new_id("chat"), "model": body["model"], "choices": [choice], "usage": usage}

    def gemini(self, body):
        tool, arguments = self.next_call(body, prefixed("mcp_memory_"))
        part = {"functionCall": {"name": tool, "args": arguments}} if tool else {"text": self.answer}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": self.tokens, "candidatesTokenCount": 1, "totalTokenCount": self.tokens + 1}
        yield {"candidates": [candidate], "usageMetadata": usage}

    def reply(self, path, body):
        """The content type and the text of the answer to one request."""
        endpoint = path.partition("?")[0].replace(":", "/").rpartition("/")[2]
        apis = {"messages": self.anthropic, "responses": self.responses, "completions": self.chat}
        api = {**apis, "streamGenerateContent": self.gemini, "generateContent": self.gemini}.get(endpoint)
        if api is None:  # a count of tokens
            return "application/json", json.dumps({"input_tokens": self.tokens, "totalTokens": self.tokens})
        self.requests.append(body)
        events = list(api(body))
        self.tokens = min(self.tokens, 10)  # or a client would compact again and again
        if endpoint == "generateContent":
            return "application/json", json.dumps(events[0])
        return "text/event-stream", "".join(map(server_sent, events))


# Each form turns a call into the name and the arguments by which one client makes it.


def own_tool(tool, arguments):
    return tool.removeprefix("client:"), arguments


def prefixed(prefix):
    return lambda tool, arguments: (prefix + tool, arguments)


def in_codex_script(tool, arguments):
    return "exec", f"text(await tools.mcp__memory__{tool}({json.dumps(arguments)}))"


def in_opencode_script(tool, arguments):
    return "execute", {"code": f"return await tools.memory.{tool}({json.dumps(arguments)})"}


def through_qwen_bridge(tool, arguments):
    return "tool_call", {"name": f"mcp__memory__{tool}", "arguments": arguments}


def filled(value, request):
    if isinstance(value, list):
        return [filled(item, request) for item in value]
    if not isinstance(value, dict):
        return value
    if "match" in value:
        found = ["0", *re.findall(value["match"], request)][-1]
        return int(found) if value.get("number") else found
    return {name: filled(item, request) for name, item in value.items()}


def new_id(kind):
    return f"{kind}_{uuid.uuid4().hex}"


def server_sent(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def serve(model):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            kind, text = model.reply(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def exit_code(client):
    """Wait for the client. As the first process of its namespace, this one must also reap the client's services."""
    while True:
        pid, status = os.wait()
        if pid == client.pid:
            return os.waitstatus_to_exitcode(status)


def main(command, env, calls, answer, tokens):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("Refusing to run a client that could reach more than loopback.")
    model = Model(calls, answer, tokens)
    serve(model)
    with tempfile.TemporaryFile() as output:  # a pipe would stay open for as long as anything the client left running
        code = exit_code(subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output))
        output.seek(0)
        json.dump(
            {"code": code, "output": output.read().decode(errors="replace"), "requests": model.requests}, sys.stdout
        )


if __name__ == "__main__":
    main(**json.load(sys.stdin))
