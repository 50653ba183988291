"""The client's half of MCP in both eras, apart from any transport, and written without an SDK."""

import itertools

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN]
MODERN_META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


class Client:
    """A transport supplies `exchange(message)`, which returns the reply to one request."""

    def __init__(self, version):
        self.version = version
        self._ids = itertools.count(1)

    def message(self, method, params=None):
        """A request with a new id, in the form of this client's revision."""
        if self.version == MODERN:
            params = {"_meta": MODERN_META, **(params or {})}
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method}
        return message if params is None else {**message, "params": params}

    def request(self, method, params=None):
        """The whole reply, be it a result or an error."""
        message = self.message(method, params)
        reply = self.exchange(message)
        assert reply.get("id") == message["id"], f"{reply} does not answer {method}"
        return reply

    def result(self, method, params=None):
        reply = self.request(method, params)
        assert "result" in reply, reply
        return reply["result"]

    def call(self, tool, /, **arguments):
        """The text from a tool that must succeed."""
        return self._tool_text(tool, arguments, failing=False)

    def call_error(self, tool, /, **arguments):
        """The text from a tool that must report an error."""
        return self._tool_text(tool, arguments, failing=True)

    def _tool_text(self, tool, arguments, failing):
        result = self.result("tools/call", {"name": tool, "arguments": arguments})
        assert result.get("isError", False) == failing, f"{tool}: {result}"
        return "\n".join(block["text"] for block in result["content"])
