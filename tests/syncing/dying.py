"""Ends a sync as a kill would, with nothing cleaned up."""

import itertools
import os
import random
import sqlite3
import traceback
from unittest import mock

from memory_mcp import Memory

DIED = 9


def sync_and_die(db, folder, step):
    """Sync in a child process that ends at this `step`: before a commit, or before or after a file is put in place.

    Returns whether it got that far. This process must not have the store open.
    """
    seed = os.urandom(8)
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, DIED)
        return code == DIED
    try:
        with mock.patch.object(os, "urandom", random.Random(seed).randbytes):
            sync_until(db, folder, step)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def sync_until(db, folder, step):
    steps, connect, replace = itertools.count(), sqlite3.connect, os.replace

    def arrive(statement="COMMIT"):
        if statement == "COMMIT" and next(steps) == step:
            os._exit(DIED)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(arrive)
        return connection

    def watched(source, target):
        is_shared = os.path.dirname(target) == os.path.realpath(folder)
        arrive("COMMIT" if is_shared else "")
        replace(source, target)
        arrive("COMMIT" if is_shared else "")

    sqlite3.connect, os.replace = traced, watched
    with Memory(db, upkeep=False, isolated=True, backup_hours=0) as memory:
        memory.sync(folder)
