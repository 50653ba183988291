"""A bad network: a TCP relay on loopback that can refuse, fall silent, delay, or fail at a chosen request."""

import select
import socket
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from support.engines import reserved_port
from support.product import PATIENCE


class Trap:
    """Springs once, on the first request for which `when(data)` is true.

    `fault` is "request" (cut before the server gets it), "reply" (cut once the server answers it), or "hold" (keep it
    back until `release` is set). With `lasting`, the relay refuses connections from then on.
    """

    def __init__(self, when, fault, lasting):
        self.when, self.fault, self.lasting = when, fault, lasting
        self.sprung, self.release = threading.Event(), threading.Event()


class Relay(ExitStack):
    """Listens on `.port`, and passes bytes to a port of our own. `delay` seconds are added to each round trip."""

    def __init__(self, target, delay=0):
        super().__init__()
        self.target, self.delay = target, delay
        self.sent = []  # each piece that a client sent
        self.connections = 0
        self._open, self._listener, self._trap, self._silent = set(), None, None, False
        self.port = self.enter_context(reserved_port())
        self.callback(self.refuse)
        self.mend()

    def mend(self):
        """Let new connections through. Those that fell silent stay so, as behind a router that has forgotten them."""
        self._silent = False
        if self._listener is None:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def cut(self):
        """Break every connection. New ones work."""
        for connection in list(self._open):
            connection.cut()

    def refuse(self):
        listener, self._listener = self._listener, None
        if listener:
            with listener, suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    @contextmanager
    def refusing(self):
        self.refuse()
        try:
            yield
        finally:
            self.mend()

    @contextmanager
    def silent(self):
        """Connections are taken and stay open, but nothing gets through."""
        self._silent = True
        for connection in list(self._open):
            connection.silent = True
        try:
            yield
        finally:
            self.mend()

    @contextmanager
    def trap(self, when, fault, *, lasting=False):
        self._trap = trap = Trap(when, fault, lasting)
        try:
            yield trap
        finally:
            self._trap = None
            trap.release.set()
            self.mend()

    @contextmanager
    def holding_up(self, call, *arguments, containing=b""):
        """Make `call` in another thread, and keep back its first request `containing` these bytes. Gives its future."""
        with ThreadPoolExecutor(1) as pool, self.trap(lambda sent: containing in sent, "hold") as trap:
            outcome = pool.submit(call, *arguments)
            assert trap.sprung.wait(PATIENCE)
            yield outcome

    def note(self, request):
        """Record a request, and return the trap that it springs, if any."""
        self.sent.append(request)
        trap = self._trap
        if trap and not trap.sprung.is_set() and trap.when(request):
            trap.sprung.set()
            return trap
        return None

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                self.connections += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            connection = Connection(self, client, server, self._silent)
            self._open.add(connection)
            try:
                if self._listener:
                    connection.run()
            finally:
                self._open.discard(connection)


class Connection:
    def __init__(self, relay, client, server, silent):
        self.relay, self.client, self.server, self.silent = relay, client, server, silent
        self.losing_reply = None
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self):
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def fail(self, trap):
        if trap.lasting:
            self.relay.refuse()
        self.cut()

    def run(self):
        waiting = deque()  # requests, each with the time at which it is due
        while True:
            timeout = max(0, waiting[0][0] - time.monotonic()) if waiting else None
            ends = [self.client] if self.silent else [self.client, self.server]
            for end in select.select(ends, [], [], timeout)[0]:
                data = end.recv(1 << 18)
                if self.silent and (data or end is self.server):
                    continue
                if not data:
                    return
                if end is self.client:
                    waiting.append((time.monotonic() + self.relay.delay, data))
                elif self.losing_reply:
                    self.fail(self.losing_reply)
                else:
                    self.client.sendall(data)
            while waiting and waiting[0][0] <= time.monotonic():
                self.pass_on(waiting.popleft()[1])

    def pass_on(self, request):
        trap = self.relay.note(request)
        if trap and trap.fault == "request":
            self.fail(trap)
            return
        if trap and trap.fault == "hold":
            trap.release.wait()
        elif trap:
            self.losing_reply = trap
        self.server.sendall(request)
