"""Reads made-up files with the import's readers, and damages them at random."""

import random
from contextlib import suppress

import pytest

import memory_mcp
from support.product import LONG

SPLINTERS = (
    *(bytes([byte]) for byte in b'{}[]",:\\\n\r\0\xff`#-%'),
    *(b"null", b"1e999", b"true", b"[]", b"{}", b"\\ud800", b"```\n", b"---\n", b"\xef\xbb\xbf", "文".encode()),
)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, kind="entry"):
    """The fields of each record of one kind."""
    return [record.fields for record in memory_mcp.read_records(str(path)) if record.kind == kind]


def refusal(path):
    with pytest.raises(memory_mcp.InputError) as caught:
        read(path)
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
    for copy in copies:
        with suppress(memory_mcp.InputError):
            read(write(path, copy))
            readable += 1
    return readable
