"""A real stdio server, and a raw JSON-RPC client of it."""

import json
import queue

from support.child import Child
from support.product import CACHED, PATIENCE
from support.rpc import LEGACY, MODERN, Client


class StdioServer(Child, Client):
    """`.hello` holds the result of `initialize` or `server/discover`, unless `greet` is false."""

    def __init__(self, *arguments, version=LEGACY, greet=True, command=CACHED, env=None, cwd=None):
        Child.__init__(self, [*command, *arguments], env=env, cwd=cwd)
        Client.__init__(self, version)
        self._lines = queue.SimpleQueue()
        self.read_lines(self.process.stdout, self._lines.put)
        try:
            self.hello = self.greet() if greet else None
        except BaseException:
            self.close()
            raise

    def greet(self):
        if self.version == MODERN:
            return self.result("server/discover")
        about = {"protocolVersion": self.version, "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}
        hello = self.result("initialize", about)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return hello

    def send(self, message):
        """Write bytes exactly as they are, and anything else as one line of JSON."""
        self.process.stdin.write(message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive_line(self, timeout=PATIENCE):
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"no reply in {timeout} s; stderr:\n{self.stderr}") from None
        if not line:
            self._lines.put(line)  # the end stays the end
            raise EOFError(f"the server exited with {self.close()}; stderr:\n{self.stderr}")
        return line

    def receive(self, timeout=PATIENCE):
        return json.loads(self.receive_line(timeout).decode())

    def exchange(self, message):
        self.send(message)
        return self.receive()

    def ask_to_stop(self):
        """No signal: the closed stdin must be enough."""
