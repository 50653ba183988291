"""The side of Cursor, VS Code and Cline, none of which runs without a screen, as their documents describe it."""

from support.rpc import LEGACY
from support.stdio_server import StdioServer


class RootedServer(StdioServer):
    """A server whose client offers MCP roots, as VS Code does. With `roots` None, it never answers for them."""

    def __init__(self, roots, *arguments, **options):
        self.roots = roots
        self.asked = 0
        super().__init__(*arguments, **options)

    def greet(self):
        about = {"protocolVersion": LEGACY, "clientInfo": {"name": "Visual Studio Code", "version": "1.120.0"}}
        hello = self.result("initialize", {**about, "capabilities": {"roots": {"listChanged": True}}})
        self.notify("notifications/initialized")
        return hello

    def open(self, *roots):
        self.roots = roots
        self.notify("notifications/roots/list_changed")

    def notify(self, method):
        """An editor lists the tools, and answers what it is asked, long before a model calls one."""
        self.send({"jsonrpc": "2.0", "method": method})
        self.result("tools/list")

    def exchange(self, message):
        self.send(message)
        while "method" in (reply := self.receive()):
            assert reply["method"] == "roots/list", reply
            self.asked += 1
            if self.roots is not None:
                roots = [{"uri": uri} for uri in self.roots]
                self.send({"jsonrpc": "2.0", "id": reply["id"], "result": {"roots": roots}})
        return reply
