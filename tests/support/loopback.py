"""Small servers on free loopback ports: a scripted one, a recording reverse proxy, and a port that refuses."""

import http.client
import socket
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from support.product import PATIENCE


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Loopback:
    """Answers each request with `answer(seen)`, a status, headers and a body, and keeps them all in `.seen`."""

    def __init__(self, answer, certificate=None):
        self.seen = seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                seen.append(request := Seen(self.command, self.path, dict(self.headers), body))
                status, headers, reply = answer(request)
                self.send_response_only(status)
                for name, value in {"Content-Length": len(reply), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            do_POST = do_GET

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # clients that give up are part of the tests
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.port = self.server.server_port
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def everything_seen(self):
        return "\n".join(f"{seen.path} {seen.headers} {seen.body.decode(errors='replace')}" for seen in self.seen)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


def reverse_proxy(port, certificate=None, rewrite=lambda headers: headers):
    """Passes requests on to a local port. `certificate` is a pair of files, and makes it speak TLS."""

    def pass_on(seen):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as upstream:
            upstream.request(seen.method, seen.path, seen.body or None, rewrite(seen.headers))
            response = upstream.getresponse()
            return response.status, dict(response.headers), response.read()

    return Loopback(pass_on, certificate)


@contextmanager
def held_port(*, listening=False):
    """A port of our own that refuses connections or, if `listening`, takes them and never answers."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if listening:
            holder.listen()
        yield holder.getsockname()[1]
