"""Imports people's files through the command, and reads what the store then holds."""

from pathlib import Path

from support.importing import read, write
from support.product import here, run


def folder_of(root, files):
    """Write the files, given by relative path, and return their folder."""
    for name, content in files.items():
        write(root / name, content)
    return root


def repository(root, files=None):
    run(["git", "init", "-q", root]).ok()
    return folder_of(root, files or {})


def report_of(path, *flags, **options):
    return here("import", path, "--json", *flags, **options).json()


def reply_to(path, *flags, **options):
    """The report as a person reads it."""
    return here("import", path, *flags, **options).ok().stdout


def entries_of(content, name="notes.md"):
    """What a file with this content becomes in an empty store."""
    return read(write(Path(name), content))


def texts_of(content, name="notes.md"):
    return [entry["content"] for entry in entries_of(content, name)]


def held(memory, **filters):
    """The sorted texts of the entries that a listing gives: by default, the active ones."""
    return sorted(entry.content for entry in memory.list(**filters))


def found(memory, query, **filters):
    return [hit.entry.content for hit in memory.search(query, **filters)]
