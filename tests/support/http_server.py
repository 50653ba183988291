"""A real `serve` process on a free loopback port, and a plain HTTP client of it."""

import base64
import http.client
import json
import re
from contextlib import closing
from typing import NamedTuple

from support.child import Child
from support.product import CACHED, PATIENCE, SCRIPT, wait_for
from support.rpc import LEGACY, MODERN, Client

OWN_TOKEN = object()  # the token that the server makes for itself
OPEN = ["--no-token"] if b"--no-token" in SCRIPT.read_bytes() else []  # a release up to 1.1.0 is open unasked


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


def mcp_headers(message, version):
    """The headers that must go with a JSON-RPC request under this revision."""
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
    if version == MODERN:
        headers["Mcp-Method"] = message["method"]
        if name := message["params"].get("name") or message["params"].get("uri"):
            headers["Mcp-Name"] = name if name.isascii() else f"=?base64?{base64.b64encode(name.encode()).decode()}?="
    return headers


class HttpServer(Child, Client):
    """Open to all, unless it has a `token`, or makes its OWN_TOKEN. This client sends that token."""

    def __init__(self, *arguments, version=LEGACY, token=None, command=CACHED, env=None, cwd=None):
        env = {"MEMORY_MCP_AUTH_TOKEN": None if token is OWN_TOKEN else token, **(env or {})}
        if not (token or env["MEMORY_MCP_AUTH_TOKEN"]):
            arguments = [*arguments, *OPEN]
        Child.__init__(self, [*command, "serve", "--port", "0", *arguments], env=env, cwd=cwd)
        Client.__init__(self, version)
        self.read_lines(self.process.stdout, self._log.append)
        self.token = token
        try:
            self.port = wait_for(self._announced_port)
            if token is OWN_TOKEN:
                self.token = wait_for(lambda: re.search(r"/#token=(\S+)\s", self.stderr))[1]
        except BaseException:
            self.close()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def _announced_port(self):
        if self.process.poll() is not None:
            raise EOFError(f"the server exited with {self.close()}; stderr:\n{self.stderr}")
        found = re.search(r"http://127\.0\.0\.1:(\d+)", self.stderr)
        return found and int(found[1])

    def http(self, method, path, body=None, headers=None):
        """One request on a new connection. A body other than bytes goes as JSON; a header set to None is left out."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        usual = {"Content-Type": body and "application/json", "Authorization": self.token and f"Bearer {self.token}"}
        headers = {name: value for name, value in {**usual, **(headers or {})}.items() if value is not None}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.http("GET", path, None, headers)

    def post(self, path, body, headers=None):
        return self.http("POST", path, body, headers)

    def api(self, tool, /, **arguments):
        """The JSON from a route that must succeed."""
        response = self.post(f"/api/{tool}", arguments)
        assert response.status == 200, f"{tool}: {response.status} {response.text}"
        return response.json()

    def exchange(self, message):
        return self.post("/mcp", message, mcp_headers(message, self.version)).json()
