"""Imports made-up files to see what they become, and damages them at random."""

import random
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pytest

from memory_mcp import InputError, Memory
from support.product import LONG
from support.reading import exported

SPLINTERS = (
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\0\xff`#-%'),
    *(b"null", b"1e999", b"true", b"[]", b"{}", b"\\ud800", b"```\n", b"---\n", b"\xef\xbb\xbf", "文".encode()),
)
USUAL = {"namespace": "default", "type": "note", "status": "active", "version": 1, "operation": "created"}
GIVEN_ANEW = ("id", "writtenBy", "writtenWith", "mergeState")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def stated(record, started):
    """An exported record, without the fields that the import would have filled in by itself."""
    fields = {}
    for name, value in record.items():
        if name in ("createdAt", "updatedAt", "expiresAt") and value:
            value = datetime.fromisoformat(value.replace("Z", "+00:00"))
            if started <= value <= datetime.now(timezone.utc):
                continue
        if value and name not in GIVEN_ANEW and value != USUAL.get(name):
            fields[name] = stated(value, started) if name in ("from", "to") else value
    return fields


def read(path, kind="entries", **options):
    """Import a file into an empty store, and return one list of its export, or the "notes" of the report."""
    started = datetime.now(timezone.utc) - timedelta(seconds=1)
    with Memory(":memory:", upkeep=False, project="") as memory:
        report = memory.import_file(path, **options)
        if kind == "notes":
            return report["notes"]
        return [stated(record, started) for record in exported(memory).get(kind, [])]


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    return str(caught.value)


def damaged_copies(data, count=300):
    chance = random.Random(len(data))
    for _ in range(count * (20 if LONG else 1)):
        copy = bytearray(data)
        for _ in range(chance.randint(1, 4)):
            start = chance.randrange(len(copy) + 1)
            copy[start : start + chance.choice((0, 1, 1, 8, 60))] = chance.choice((b"", *SPLINTERS))
        yield bytes(copy)


def count_readable(path, copies):
    """How many of `copies` can be read. The others must be refused with InputError: any other error escapes."""
    readable = 0
    with Memory(":memory:", upkeep=False, project="") as memory:
        for copy in copies:
            with suppress(InputError):
                memory.import_file(write(path, copy), dry_run=True)
                readable += 1
    return readable
