"""A long-running subprocess that is sure to be stopped."""

import contextlib
import subprocess
import threading

from support.product import environment


class Child:
    """Starts at once; `close()` or the end of a `with` block stops it. Its log gathers in `.stderr`."""

    def __init__(self, command, *, env=None, cwd=None):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen([str(part) for part in command], env=environment(env), cwd=cwd, **pipes)
        self._log = []
        self._readers = []
        self.read_lines(self.process.stderr, self._log.append)

    @property
    def stderr(self):
        return b"".join(self._log).decode(errors="replace")

    def read_lines(self, pipe, accept):
        """Pass each line to `accept` from a thread, so that a full pipe never blocks the child; b"" marks the end."""

        def pump():
            with pipe:
                for line in pipe:
                    accept(line)
            accept(b"")

        self._readers.append(threading.Thread(target=pump, daemon=True))
        self._readers[-1].start()

    def ask_to_stop(self):
        self.process.terminate()

    def close(self):
        """Stop the process, by force if it lingers, and return its exit code."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.ask_to_stop()
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
        for reader in self._readers:
            reader.join(5)
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
