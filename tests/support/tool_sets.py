"""A client for the compatible tool sets. It checks that every reply is bounded, and notes which tools were called."""

import json
import re

REPLY_LIMIT = 8_000


class SetClient:
    def __init__(self, server):
        self.server = server
        self.called = set()

    def text(self, tool, /, **arguments):
        text = self.server.call(tool, **arguments)
        assert len(text) < REPLY_LIMIT
        self.called.add(tool)
        return text

    def json(self, tool, /, **arguments):
        return json.loads(self.text(tool, **arguments))

    def error(self, tool, /, **arguments):
        return self.server.call_error(tool, **arguments)

    def resource(self, path):
        (content,) = self.server.result("resources/read", {"uri": f"memory://{path}"})["contents"]
        return json.loads(content["text"])

    def prompt(self, name, /, **arguments):
        (message,) = self.server.result("prompts/get", {"name": name, "arguments": arguments})["messages"]
        return message["content"]["text"]

    def assert_called_every_tool(self, count):
        listed = {tool["name"] for tool in self.server.result("tools/list")["tools"]}
        assert self.called == listed
        assert len(listed) == count


def box_ids(text):
    return [int(number) for number in re.findall(r"ID: (\d+)", text)]
