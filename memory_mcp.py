#!/usr/bin/env python3
"""Long-term memory for AI assistants: an MCP server, a command and a library, in one file with no dependencies.

    python memory_mcp.py            the stdio server that an MCP client starts
    python memory_mcp.py --help     the commands

    from memory_mcp import Memory
    with Memory("notes.db") as memory:
        memory.remember("代码注释用中文", key="style", namespace="project")
        memory.search("注释")[0].entry.content

The file is a stack of sections in four layers. Each section has one job, and uses only the sections above it, apart
from the long data at the end.

Foundations, which use only the standard library:
    Basics          limits, errors and the record types
    Settings        flags, variables, and what `setup` saved
    Text            cleaning, folding, terms and excerpts
    Dates           the times that people and files name
    Secrets         finding credentials, and taking them out
    Checks          from what a caller gave to values that may be stored
    Files           writing files that survive a crash, and HTTP requests
    Project         which project a folder belongs to

Storage, which holds all SQL:
    Database        connections, locks and the schema
    Tables          entries, links and their indexes
    Snapshots       migrations, backups, and other programs' databases
    Engines         clients for PostgreSQL and Valkey
    Replicas        a database whose records are shared through an engine

Memory, which holds every rule about memories, once:
    Embedding       texts as vectors
    Search          from a query to ranked hits
    Formats         other files to entries, and entries to files
    Quoting         the sentences of a message that may last
    Ledger          the one writer of entries and links
    Archive         what lives as long as the file, and its upkeep
    Scope           who is calling, and which namespaces that means
    Reading         finding, searching and listing for one caller
    Editing         saving, changing and forgetting
    Conversations   turns, episodes, briefings and reminders
    Transfer        import and export
    View            one caller's way to all of this

Entrances, which call the documented methods of a View and nothing behind them:
    Tools           one declaration for each tool, and the twelve default ones
    Tool sets       the tool names of four other servers
    Protocol        MCP as a function from message to reply
    Library         the class Memory, and attach
    Backends        where a call goes: to the local file, or to a shared server
    Transports      stdio and HTTP
    Hooks           events from clients
    Setup           registering with clients
    Doctor          checking an installation
    Commands        the command line

Data:
    Word lists      what the sections above know of English and Chinese
    Written files   what `setup` puts on disk
    Dashboard       the page

Clients and hooks start this file many times a day, so importing it does no work: slow modules are imported by the
functions that need them, and patterns are compiled on first use. Only the names in `__all__` are public.

Needs Python 3.9+ and SQLite 3.34+ with FTS5. MIT licence.
"""

from __future__ import annotations

import binascii
import builtins
import json
import math
import os
import re
import sqlite3
import sys
import threading
import time
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from datetime import date, datetime, timedelta, timezone
from functools import cache, lru_cache, partial
from itertools import groupby, islice
from operator import mul
from typing import IO, TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

if TYPE_CHECKING:
    import argparse

__version__ = "1.1.0"
__all__ = [
    "ConflictError",
    "EmbedderError",
    "Entry",
    "Hit",
    "Hits",
    "InputError",
    "Link",
    "Memory",
    "MemoryMCPError",
    "NotFoundError",
    "Saved",
    "StoreError",
    "attach",
    "main",
]

# ======================================================================================================================
# Basics
# ======================================================================================================================
# The limits, the errors and the records that every layer shares. Records never change: a write returns a new one.

MIB = 1024 * 1024
MAX_NAME_CHARS = 256  # a key, a namespace, a source or an episode
MAX_WORD_CHARS = 64  # a tag, a keyword, a type or a relation
MAX_TAGS = 20  # and as many keywords
MAX_WORDINGS = 5  # of a query, beside the first
MAX_TEXT_BYTES = MIB  # content, and details
MAX_META_BYTES = 64 * 1024
MAX_TTL_DAYS = 36_500
SECONDS_A_DAY = 86_400
MAX_JSON_DEPTH = 64
MAX_INTEGER = 2**53  # what both SQLite and JavaScript hold exactly
MAX_MESSAGE_BYTES = 16 * MIB  # a JSON-RPC message, a hook event, or one record of an imported file
MAX_REPLY_CHARS = 8_000
MAX_REPORTED = 20  # addresses or remarks that one report lists
WRITE_TIMEOUT = 60.0  # seconds that a write waits for other writers

DEFAULT_NAMESPACE = "default"
UNFILED_NAMESPACE = "unfiled"
PINNED_TAG = "pinned"
STATUSES = ("active", "pending", "superseded", "deleted")
LIVE_STATUSES = STATUSES[:-1]
PROJECT_TYPES = ("decision", "solution", "session", "architecture", "file", "code", "error", "config")
CAPTURE_MODES = ("all", "facts", "off")
CONVERSATION_TYPES = ("message", "episode")
CAPTURED = "capture"  # the source of the messages, notes and quotations that hooks make
HIDES = "hides"  # the relation from a forgotten entry to a message or a quotation that was hidden with it
SORTS = ("recent", "oldest", "hits", "stale")
LEVELS = ("exact", "words", "meaning")

Json = dict[str, Any]
Embed = Callable[[list[str]], Iterable[Iterable[float]]]
T = TypeVar("T")


class MemoryMCPError(Exception):
    """Any failure that this module can explain. The message is written for the user."""


class InputError(MemoryMCPError, ValueError):
    """An argument, a setting or a file cannot be used. Nothing was changed."""


class NotFoundError(MemoryMCPError, LookupError):
    """There is no such entry or version."""


class ConflictError(MemoryMCPError):
    """The entry is not what the caller last saw. Nothing was changed."""


class StoreError(MemoryMCPError):
    """The database cannot be opened, read or written."""


class BusyError(StoreError):
    """Another writer held the database for longer than the caller would wait."""


class OutdatedError(StoreError):
    """The database has an earlier format, and has not been upgraded yet."""


class UnreachableError(StoreError):
    """The engine of a shared store does not answer."""

    write: Sequence[Any] | None = None  # the Cursor of a write that it may or may not have committed


class EmbedderError(MemoryMCPError):
    """The embedding model cannot be loaded or reached."""


class EmbedderBusyError(EmbedderError):
    """The embedding service cannot take a request now, and may later."""


def log(message: str) -> None:
    """Tell the operator. Stdout belongs to the protocol, and a closed stderr is no reason to stop."""
    with suppress(OSError, ValueError):
        print(f"memory-mcp: {message}", file=sys.stderr, flush=True)


def now() -> datetime:
    """The time in UTC, to the millisecond, which is what the store keeps."""
    return from_millis(int(time.time() * 1000))


EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MILLISECOND = timedelta(milliseconds=1)


def from_millis(millis: int) -> datetime:
    return EPOCH + millis * MILLISECOND


def to_millis(moment: datetime) -> int:
    return (moment - EPOCH) // MILLISECOND


def iso_utc(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def percent_encode(text: str, special: str) -> str:
    """Only the `special` characters, and those that do not print."""
    if text.isprintable() and set(special).isdisjoint(text):
        return text
    return "".join(
        "".join(f"%{byte:02X}" for byte in char.encode()) if char in special or not char.isprintable() else char
        for char in text
    )


def format_address(namespace: str, key: str) -> str:
    """`[namespace:key]`, with whatever would make it ambiguous percent-encoded."""
    return f"[{percent_encode(namespace, '%[]:')}:{percent_encode(key, '%[]')}]"


def percent_decode(text: str) -> str:
    def decode(run: re.Match[str]) -> str:
        return bytes.fromhex(run[0].replace("%", "")).decode(errors="replace")

    return re.sub(r"(?:%[0-9A-Fa-f]{2})+", decode, text) if "%" in text else text


def parse_address(text: str) -> tuple[str, str] | None:
    """The namespace and key of a bracketed address, or None if `text` is a plain key."""
    match = re.fullmatch(r"\[([^\[\]:]+):([^\[\]]+)\]", text) if text.startswith("[") else None
    return (percent_decode(match[1]), percent_decode(match[2])) if match else None


class Entry(NamedTuple):
    """One version of one memory. In this and the other records, read fields by name: later releases may add some."""

    id: int
    namespace: str
    key: str
    type: str
    status: str  # one of STATUSES; "deleted" is a tombstone
    version: int
    operation: str  # created, modified, deleted, expired, superseded, moved, purged, rollback_to_N
    hits: int
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None
    source: str
    episode: str
    tags: tuple[str, ...]
    meta: Json
    content: str
    details: str | Json | None
    keywords: tuple[str, ...] = ()
    author: str = ""  # the user namespace of whoever wrote this version
    client: str = ""  # and the program that they wrote it with

    @property
    def address(self) -> str:
        return format_address(self.namespace, self.key)

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()

    @property
    def alive(self) -> bool:
        return self.status != "deleted" and not self.expired

    def to_json(self) -> Json:
        """The entry as exports and the JSON routes show it."""
        return {
            "id": self.id,
            "namespace": self.namespace,
            "key": self.key,
            "content": self.content,
            "details": self.details,
            "type": self.type,
            "tags": list(self.tags),
            "keywords": list(self.keywords),
            "status": self.status,
            "source": self.source,
            "episode": self.episode,
            "meta": self.meta,
            "createdAt": iso_utc(self.created_at),
            "updatedAt": iso_utc(self.updated_at),
            "expiresAt": self.expires_at and iso_utc(self.expires_at),
            "version": self.version,
            "operation": self.operation,
            "hits": self.hits,
            "writtenBy": self.author,
            "writtenWith": self.client,
        }


class Link(NamedTuple):
    """`source` has `relation` to `target`."""

    source: Entry
    relation: str
    target: Entry
    meta: Json
    created_at: datetime

    def to_json(self) -> Json:
        return {
            "from": {"namespace": self.source.namespace, "key": self.source.key},
            "relation": self.relation,
            "to": {"namespace": self.target.namespace, "key": self.target.key},
            "meta": self.meta,
            "createdAt": iso_utc(self.created_at),
        }


class Hit(NamedTuple):
    """One search result."""

    entry: Entry
    score: float  # from 0 to 1: how much of the query the entry answers. Hits come best first, whatever their score
    level: str  # what found it: "exact", "words", or "meaning" alone


class Hits(list[Hit]):
    """Search results, best first. `notice` says if search by meaning is not working, or a replica may be behind."""

    notice: str | None = None


class Saved(NamedTuple):
    """The outcome of a write."""

    entry: Entry
    created: bool
    replaced: Entry | None  # the version that this one replaced
    similar: list[Entry]  # close matches under other keys
    warning: str | None
    queued: bool = False  # a shared store is out of reach, so `entry` is not stored yet, and has no id or version


class Filter(NamedTuple):
    """Which entries a search, a listing or a count covers. Expired entries are never among them."""

    namespaces: tuple[str, ...] = ()  # empty means all
    types: tuple[str, ...] = ()
    not_types: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ("active",)
    tags: tuple[str, ...] = ()  # every one of these
    any_tags: tuple[str, ...] = ()  # at least one of these
    since: datetime | None = None
    until: datetime | None = None  # exclusive
    episode: str | None = None
    not_episode: str | None = None
    source: str | None = None
    messages_of: str | None = None  # leave out every other namespace's messages, and the summaries made of them
    unfetched: bool = False
    unpinned: bool = False
    open: bool | None = None  # of episodes: only those that are open, or only those that are not
    by_creation: bool = False  # `since` and `until` mean when an entry was created, not last changed
    not_namespaces: tuple[str, ...] = ()
    captured: bool = False  # only the notes and quotations that hooks made
    role: str | None = None  # only what this speaker said: "user", "assistant" or "script"
    with_fixes: bool = False  # also the quotations of fixes, whatever `statuses` says


FACTS = Filter(not_types=("message",))  # what counts and listings cover unless asked otherwise
BLANK_ENTRY = Entry(0, "", "", "note", "active", 1, "created", 0, EPOCH, EPOCH, None, "", "", (), {}, "", None)


class Source(NamedTuple):
    """One place that an entry came from.

    A "message" is named by its key, a "file" by its user and path, and a "repeat" by the day on which the entry was
    saved again unchanged. A batch of changes has a random name, and is a "review", an "import" or a "forget".
    """

    id: int  # of the entry
    kind: str
    name: str
    at: int  # in milliseconds
    from_version: int = 0  # the entry's version before a batch, or 0 if the batch created it
    to_version: int = 0  # the version that a batch or a file left
    author: str = ""
    words: str = ""  # of the message, if they are to outlast it


class Record(NamedTuple):
    """One item of a file being imported, in the form that our own export has."""

    kind: str  # a key of EXPORT_LISTS; "said", from a transcript; or, for the import's report, "note" or "omitted"
    place: str  # where a person can find it, such as "line 7"
    fields: Json


# ======================================================================================================================
# Settings
# ======================================================================================================================
# `Settings.load` is the one place where flags, variables and the saved file meet, and where their values are checked.


def home_folder() -> str:
    return os.path.join(os.path.expanduser("~"), ".memory-mcp")


def settings_path() -> str:
    """Where `setup` records its choices, so that hooks and commands share them with the server."""
    return os.path.join(home_folder(), "settings.json")


def saved_settings() -> Json:
    try:
        with open(settings_path(), encoding="utf-8-sig") as file:
            return dict(json.load(file))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{settings_path()} is not a readable JSON object ({error}). Mend or delete it.") from error


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def variable_of(setting: str) -> str:
    return f"MEMORY_MCP_{setting.upper()}"


def expanded_path(given: str | os.PathLike[str]) -> str:
    """Clients do not expand variables in their settings, so that is done here, unless a folder has that very name."""
    path = os.path.expanduser(given)
    variable = r"\$\{[\w:.-]+\}|(?<![^/\\])(?:\$(?:env:)?\w+|%\w+%)(?![^/\\])"

    def expand(found: re.Match[str]) -> str:
        if os.path.exists(path) or os.path.exists(path[: found.end()]):
            return found[0]
        if value := os.environ.get(found[0].strip("${}%").removeprefix("env:")):
            return value
        raise InputError(f"The path {path} names the variable {found[0]}, which is not set. Write the folder out.")

    return re.sub(variable, expand, path) if "$" in path or "%" in path else path


def absolute_path(path: str) -> str:
    return path if path in ("", ":memory:") else os.path.abspath(expanded_path(path))


SECRET_SETTINGS = ("auth_token", "embed_key", "store_url")  # these are never shown
STORAGE_VARIABLES = {"postgresql": "DATABASE_URL", "valkey": "VALKEY_URL"}  # by the value of MEMORY_STORAGE


def usual_backup_folder(db: str) -> str:
    return os.path.join(os.path.dirname(db), "backups")


class StoreAddress(NamedTuple):
    """Where a shared store is."""

    scheme: str  # "postgresql", "redis" or "rediss"
    user: str
    password: str
    host: str
    port: int
    database: str
    options: Mapping[str, str]
    prefix: str  # of its tables or keys

    @classmethod
    def parse(cls, url: str, prefix: str) -> StoreAddress:
        """The login runs to the last @ before the query, so that no part of an unescaped password becomes a host."""
        found = re.fullmatch(
            r"(?P<scheme>postgres(?:ql)?|rediss?|valkeys?)://(?:(?P<login>(?:(?!\?[a-z_]{3,}=).)*)@)?"
            r"(?P<host>\[[\w:.]+\]|[\w.-]*)(?::(?P<port>\d{1,5}))?(?:/(?P<database>[^?/]*))?(?:\?(?P<query>.*))?",
            url.strip(),
        )
        if not found or int(found["port"] or 0) > 65_535:
            raise InputError(
                "The shared store's URL must have the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or"
                " redis://USER:PASSWORD@HOST:PORT/NUMBER (rediss:// for TLS)."
            )
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,39}", prefix):
            raise InputError("MEMORY_MCP_STORE_PREFIX must be up to 40 lower-case letters, digits and underscores.")
        scheme = "postgresql" if url.strip().startswith("postgres") else found["scheme"].replace("valkey", "redis")
        pairs = (pair.partition("=") for pair in (found["query"] or "").split("&"))
        options = {name: percent_decode(value) for name, _, value in pairs}
        if options.keys() & {"host", "hostaddr", "port"}:
            raise InputError("The shared store's URL must name a TCP server as HOST:PORT, and not in its query.")
        user, _, password = map(percent_decode, (found["login"] or "").partition(":"))
        user, password = options.get("user", user), options.get("password", password)
        port, database = (5432, user) if scheme == "postgresql" else (6379, "0")
        port, database = int(found["port"] or port), percent_decode(found["database"] or "") or database
        return cls(scheme, user, password, found["host"] or "localhost", port, database, options, prefix)

    def __repr__(self) -> str:
        """The address as it may be shown."""
        return f"{self.scheme}://{self.host}:{self.port}/{self.database}"


class Settings(NamedTuple):
    """Each field is also a flag (`--backup-hours`) and a variable (`MEMORY_MCP_BACKUP_HOURS`)."""

    db: str = ""
    backup_dir: str = ""
    backup_hours: float = 24.0
    backup_keep: int = 7
    tools: str = "core"
    project: str | None = None  # None detects it; "" means that there is none
    user_namespace: str = DEFAULT_NAMESPACE
    max_versions_per_entry: int = 20
    max_entries_warn: int = 0
    bind: str = "127.0.0.1"
    host_port: int = 3106
    auth_token: str = ""
    url: str = ""
    model: str = ""
    embed_url: str = ""
    embed_model: str = ""
    embed_key: str = ""
    capture: str = ""
    message_days: float = 90.0
    inject: str = "on"
    glossary: str | None = None  # None means the usual file; "" means none
    store_url: str = ""
    store_prefix: str = "memory_mcp"

    @classmethod
    def load(cls, given: Mapping[str, object], *, isolated: bool = False) -> Settings:
        """Take each setting from `given`, else its variable, else what `setup` saved, else its default.

        With `isolated`, only `given` and the defaults count, and no project is detected.
        """
        if unknown := sorted(given.keys() - set(cls._fields)):
            raise InputError(f"Unknown setting: {', '.join(unknown)}.")
        saved: Json = {"project": "", "glossary": ""}
        variables: Json = {}
        if not isolated:
            saved, variables = saved_settings(), cls.variables()
        if any(source.get(name) for source in (given, variables) for name in ("db", "store_url")):
            saved.pop("url", None)  # whoever names a store means that store
        values: Json = {}
        for source in (saved, variables, given):
            values |= {name: source[name] for name in cls._fields if source.get(name) is not None}
        if not (isolated or values.keys() & {"store_url", "url"}):
            cls._refuse_unusable_storage()
        return cls(**{name: cls._checked(name, value) for name, value in values.items()}).completed()

    @classmethod
    def variables(cls) -> dict[str, str]:
        """The settings that the environment gives. DATABASE_URL alone belongs to the user's own application."""
        values = {name: os.environ.get(variable_of(name), "").strip() for name in cls._fields}
        values["db"] = values["db"] or os.environ.get("MEMORY_DB_PATH", "")
        if variable := STORAGE_VARIABLES.get(os.environ.get("MEMORY_STORAGE", "").strip().lower()):
            values["store_url"] = values["store_url"] or os.environ.get(variable, "").strip()
        return {name: value for name, value in values.items() if value}

    @staticmethod
    def _refuse_unusable_storage() -> None:
        """Falling back to the local file would hide from the user that nothing is shared."""
        storage = os.environ.get("MEMORY_STORAGE", "").strip().lower()
        if storage in STORAGE_VARIABLES:
            raise InputError(f"MEMORY_STORAGE={storage} needs {STORAGE_VARIABLES[storage]}, which is not set.")
        if storage not in ("", "sqlite"):
            raise InputError(f"MEMORY_STORAGE must be sqlite, postgresql or valkey, not {storage!r:.40}.")

    @classmethod
    def _checked(cls, name: str, value: Any) -> Any:
        label = f"{variable_of(name)} ({flag_of(name)})"
        kind = type(cls._field_defaults[name])
        if kind not in (int, float):
            text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            choices = {"capture": CAPTURE_MODES, "inject": ("on", "off")}.get(name)
            if choices and text.lower() not in ("", *choices):
                raise InputError(f"{label} must be {', '.join(choices[:-1])} or {choices[-1]}, not {text!r}.")
            return text.lower() if choices else text
        lowest = 1 if name in ("backup_keep", "max_versions_per_entry") else 0
        highest = {"host_port": 65_535, "message_days": MAX_TTL_DAYS}.get(name, 10**9)
        with suppress(ValueError, TypeError, OverflowError):
            if lowest <= kind(value) <= highest:
                return kind(value)
        number = "a whole number" if kind is int else "a number"
        raise InputError(f"{label} must be {number} from {lowest} to {highest:,}, not {value!r}.")

    def completed(self) -> Settings:
        """Fill in the defaults that depend on other settings, and pin paths against a later change of folder."""
        if self.store_url and self.db == ":memory:":
            raise InputError('A shared store keeps its replica beside the database, so that cannot be ":memory:".')
        self.store_address()
        db = absolute_path(self.db or os.path.join(home_folder(), "memory.db"))
        glossary = os.path.join(home_folder(), "glossary.txt") if self.glossary is None else self.glossary
        return self._replace(
            db=db,
            backup_dir=absolute_path(self.backup_dir or usual_backup_folder(db)),
            model=absolute_path(self.model),
            glossary=absolute_path(glossary),
            capture=self.capture or ("facts" if self.url or self.store_url else "all"),
        )

    def store_address(self) -> StoreAddress | None:
        """The address of the shared store, if there is one."""
        return StoreAddress.parse(self.store_url, self.store_prefix) if self.store_url else None


# ======================================================================================================================
# Text
# ======================================================================================================================
# Pure functions on text. `clean` makes it safe to store, `fold` and `terms_of` make it searchable, and `shorten`,
# `excerpt` and `fit` make it short enough to show.

# ---- Cleaning and JSON -----------------------------------------------------------------------------------------------


def clean(text: str) -> str:
    """Replace NUL, which breaks text indexes, and lone surrogates, which UTF-8 cannot hold."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def composed(text: str) -> str:
    """`text` in NFC. That takes quadratic time over a run of combining marks, so a very long run goes in pieces."""
    return re.sub(r"(?s).?[^\0-\x7f]{1,500}", lambda run: unicodedata.normalize("NFC", run[0]), text)


def clean_json(value: Any, depth: int = 0) -> Any:
    """A copy of `value` that every JSON reader accepts."""
    if depth > MAX_JSON_DEPTH:
        raise InputError(f"JSON is nested more than {MAX_JSON_DEPTH} levels deep.")
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(str(name)): clean_json(item, depth + 1) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [clean_json(item, depth + 1) for item in value]
    if value is None or (isinstance(value, (int, float)) and abs(value) < 10**309):  # which rules out NaN too
        return value
    raise InputError(f"JSON cannot hold a number out of range, or a value such as this {type(value).__name__}.")


def parse_integer(digits: str) -> int:
    if len(digits) > 400:  # older Pythons take quadratic time over these
        raise ValueError("a number has more than 400 digits")
    return int(digits)


def parse_json(data: str | bytes, what: str) -> Any:
    try:
        text = data.decode() if isinstance(data, bytes) else data
        return json.loads(text.lstrip("\ufeff"), parse_int=parse_integer)
    except (RecursionError, MemoryError):
        raise InputError(f"{what} is nested too deeply, or holds too many values.") from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None


def dump_json(value: object, indent: int | None = None) -> str:
    separators = None if indent else (",", ":")
    return json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent, separators=separators, default=iso_utc)


def flatten(details: object) -> str:
    """Details as the plain text that search reads: no quotes, braces or escapes."""
    if isinstance(details, dict):
        return "\n".join(f"{name}: {flatten(value)}" for name, value in details.items())
    if isinstance(details, list):
        return "\n".join(map(flatten, details))
    if details is None or isinstance(details, str):
        return details or ""
    return dump_json(details)


def one_line(text: str) -> str:
    return " ".join(text.split())


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def shorten(text: str, limit: int) -> str:
    """`text` on one line of at most `limit` characters."""
    head = text.lstrip()[: limit * 8]
    line = one_line(head)
    return line if len(line) <= limit and len(head) < limit * 8 else line[: limit - 1].rstrip() + "…"


def plural(count: int, noun: str) -> str:
    many = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{count:,} {noun if count == 1 else many}"


def fitting(lines: Iterable[str], budget: int) -> list[str]:
    """The leading lines that fit in `budget` characters once joined."""
    kept = []
    for line in lines:
        budget -= len(line) + 1
        if budget < 0:
            break
        kept.append(line)
    return kept


def fit(lines: Sequence[str], budget: int, if_cut: str, if_shortened: str = "") -> list[str]:
    """The lines that fit, then a note on what is missing.

    `if_cut` is added when lines were left out, with `{}` standing for their number. Otherwise `if_shortened` is added
    when a line has an ellipsis. The budget does not cover the note.
    """
    kept = fitting(lines, budget)
    if len(kept) < len(lines):
        return [*kept, if_cut.format(len(lines) - len(kept))]
    if if_shortened and any("…" in line for line in kept):
        return [*kept, if_shortened]
    return kept


def present(**fields: Any) -> Json:
    """The fields that are not empty."""
    return {name: value for name, value in fields.items() if value}


# ---- Folding and terms -----------------------------------------------------------------------------------------------
# The indexes hold what these functions return, so a change in their output needs a migration that reindexes.

FIRST_CJK = "\u2e80"  # letters from here on belong to scripts that put no spaces, or few, between words


class CharacterTable(dict[int, str]):
    """A table for `str.translate` that asks a function about each character once."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self.convert = convert

    def __missing__(self, code: int) -> str:
        self[code] = self.convert(chr(code))
        return self[code]


def plain_character(char: str) -> str:
    """A character without case, accents or width. A combining mark leaves nothing."""
    if "\u4e00" <= char <= "\u9fff":  # most of what is not ASCII, and already plain
        return char
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", char).casefold())
    bare = "".join(part for part in parts if not unicodedata.combining(part))
    return unicodedata.normalize("NFC", bare).translate(str.maketrans("øłđħı‘’“”", "oldhi''\"\""))


@cache
def character_forms() -> tuple[str, str]:
    lines = CHARACTER_FORMS.split()
    return "".join(lines[::2]), "".join(lines[1::2])


def simplified_character(char: str) -> str:
    traditional, simplified = character_forms()
    return simplified[traditional.index(char)] if is_cjk(char) and char in traditional else char


UNMARKED = CharacterTable(lambda char: plain_character(char) and char)
PLAIN = CharacterTable(plain_character)
SIMPLIFIED = CharacterTable(simplified_character)


def plain_characters(text: str) -> str:
    """Converting each character alone keeps a piece of a text a piece of the result."""
    if text.isascii():
        return text.lower()
    # NFC puts Hangul syllables together. Marks go first, since it takes quadratic time over a run of them.
    return unicodedata.normalize("NFC", text.translate(UNMARKED)).translate(PLAIN)


def simplified(text: str) -> str:
    """`text` in simplified Chinese, with every character still at its own offset."""
    return text if text.isascii() else text.translate(SIMPLIFIED)


def fold_characters(text: str) -> str:
    return simplified(plain_characters(text))


def fold(text: str) -> str:
    """`text` without letter case, accents, character width, traditional characters or runs of white space."""
    return one_line(fold_characters(text))


def phrase_of(query: str) -> str:
    """What to look for literally. So long a start is proof enough, and SQLite takes quadratic time over more."""
    return fold(query)[:1_000]


# Steps 2 to 4 of Porter's algorithm: suffix=replacement, longest first, and the measure that the stem must exceed.
SUFFIX_STEPS = (
    (
        "ational=ate ization=ize iveness=ive fulness=ful ousness=ous tional=tion biliti=ble entli=ent ousli=ous "
        "ation=ate alism=al aliti=al iviti=ive enci=ence anci=ance izer=ize alli=al ator=ate logi=log bli=ble eli=e",
        0,
    ),
    ("icate=ic ative= alize=al iciti=ic ical=ic ness= ful=", 0),
    (
        "ement= ance= ence= able= ible= ment= ion= ant= ent= ism= ate= iti= ous= ive= ize= al= er= ic= ou=",
        1,
    ),
)


def letter_shape(word: str) -> str:
    """`v` for each vowel and `c` for each consonant. The number of `vc` in it is Porter's measure."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def ends_short(word: str) -> bool:
    shape = letter_shape(word)
    return shape.count("vc") == 1 and shape.endswith("cvc") and word[-1] not in "wxy"


def strip_inflection(word: str) -> str:
    """Step 1 of Porter's algorithm: plurals, -ed and -ing."""
    if word.endswith(("sses", "ies")):
        word = word[:-2]
    elif word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]
    base = word[:-2] if word.endswith("ed") else word.removesuffix("ing")
    if word.endswith("eed"):
        word = word[:-1] if "vc" in letter_shape(word[:-3]) else word
    elif base != word and "v" in letter_shape(base):
        doubled = base[-2:] == base[-1] * 2 and base[-1] not in "aeioulsz"
        lost_its_e = base.endswith(("at", "bl", "iz")) or ends_short(base)
        word = base[:-1] if doubled else base + "e" if lost_its_e else base
    return word[:-1] + "i" if word.endswith("y") and "v" in letter_shape(word[:-1]) else word


@cache
def suffix_steps() -> list[tuple[dict[str, str], int]]:
    return [(dict(rule.split("=") for rule in rules.split()), measure) for rules, measure in SUFFIX_STEPS]


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """The Porter stem of a folded English word. Any other word comes back as it is."""
    word = IRREGULAR_FORMS.get(word, word)
    if len(word) < 3 or not (word.isascii() and word.isalpha()):
        return word
    word = strip_inflection(word)
    for rules, measure in suffix_steps():
        suffix = next(filter(word.endswith, rules), "")
        if suffix == "ion" and not word.endswith(("sion", "tion")):
            continue
        if suffix and letter_shape(word[: -len(suffix)]).count("vc") > measure:
            word = word[: -len(suffix)] + rules[suffix]
    if word.endswith("e") and "vc" in letter_shape(word[:-1]) and not ends_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and letter_shape(word).count("vc") > 1 else word


def is_cjk(word: str) -> bool:
    return word >= FIRST_CJK


def words_of(text: str, convert: Callable[[str], str] = fold_characters) -> Iterator[str]:
    """The folded words of `text`, then the parts of its identifiers. A run of CJK characters counts as one word."""
    for word in re.findall(r"[^\W_]+(?:\+\+|#)?", convert(text)):
        if word.isascii():
            yield word[:MAX_WORD_CHARS]
        else:
            for cjk, letters in groupby(word, is_cjk):
                run = "".join(letters)
                yield run.rstrip("+#") if cjk else run[:MAX_WORD_CHARS]
    for word in re.findall(r"[A-Za-z0-9]+", text):
        if len(word) <= MAX_WORD_CHARS and not (word.isalpha() and word[1:].islower()):
            parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", word)
            if 1 < len(parts) <= 8:  # more is a hash, not a name
                yield from (part.lower() for part in parts if len(part) > 1)


def pairs_of(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def terms_of(text: str) -> list[str]:
    """What the word index holds: stems, identifier parts, and CJK pairs and characters."""
    terms: list[str] = []
    for word in words_of(text):
        if is_cjk(word):
            terms += [*word, *pairs_of(word)]
        elif word not in STOP_WORDS and word[0].isalnum():
            terms.append(stem(word))
    return terms


def slug(text: str) -> str:
    """A few leading words, as a readable key in the writer's own script. Imports rely on its never changing."""
    words = [word[:10] if is_cjk(word) else word[:20] for word in islice(words_of(text[:200], plain_characters), 12)]
    keywords = [word for word in dict.fromkeys(words) if word not in STOP_WORDS] or words
    return "-".join(fitting(keywords[:4], 28))


def checksum(text: str) -> int:
    return binascii.crc32(text.encode())


def squeezed(text: str) -> str:
    """`text` without case, spaces, emphasis or its last stop, in which copies of a sentence may differ."""
    return "".join(text.replace("İ", "i").lower().replace("*", "").split()).rstrip(".!。！")


# ---- What an entry says ----------------------------------------------------------------------------------------------

STAMP = r"^\d{4}-\d\d-\d\d: [A-Z]+(?: -|:) "


def unstamped(text: str) -> str:
    """`text` without a leading date and label, such as "2026-03-14: FACT: "."""
    return re.sub(STAMP, "", text)


def searchable_text(entry: Entry) -> list[str]:
    """What an entry says, as opposed to how it is filed."""
    title = entry.meta.get("title")
    return [part for part in (entry.content, title if isinstance(title, str) else "", flatten(entry.details)) if part]


def gist(entry: Entry) -> Entry:
    """An entry without its date stamp and the names of its details, which would make any two decisions look alike."""

    def values(item: object) -> str:
        parts = item.values() if isinstance(item, dict) else item if isinstance(item, list) else None
        return flatten(item) if parts is None else " ".join(map(values, islice(parts, 50)))

    return entry._replace(content=unstamped(entry.content), details=values(entry.details))


def headline(entry: Entry) -> str:
    """The content, after the title if it has one, and with the gist of a decision or a solution."""
    title, details = entry.meta.get("title"), entry.details if isinstance(entry.details, dict) else {}
    text = f"{title}: {entry.content}" if isinstance(title, str) and title not in entry.content else entry.content
    outcome = details.get({"decision": "chosen", "solution": "solution"}.get(entry.type, ""))
    return f"{text} → {outcome}" if isinstance(outcome, str) and outcome not in text else text


def detail_list(entry: Entry, name: str) -> list[str]:
    value = entry.details.get(name) if isinstance(entry.details, dict) else None
    return [flatten(item) for item in (value if isinstance(value, list) else [value]) if item]


def without_copies(summary: Entry, is_copy: Callable[[str], object]) -> Entry:
    """A conversation's summary less the lines that are copies. Up to schema 2, summaries quoted their prompts."""
    lines = [line for line in summary.content.split("\n") if not is_copy(line)]
    details = summary.details
    if isinstance(details, dict):
        lists = {name: items for name, items in details.items() if isinstance(items, list)}
        details = details | {name: [item for item in lists[name] if not is_copy(flatten(item))] for name in lists}
    return summary._replace(content="\n".join(lines) or "A conversation", details=details)


# ---- Excerpts --------------------------------------------------------------------------------------------------------


def match_spans(text: str, query: str) -> list[tuple[int, int]]:
    """Where a short `text` holds the query itself, or else its words: sorted, and not overlapping."""
    pieces = [fold_characters(char) for char in text]
    origin = [index for index, piece in enumerate(pieces) for _ in piece]
    folded, phrase = "".join(pieces), phrase_of(query)
    found = list(occurrences(folded, phrase))
    if not found:
        wanted = set(terms_of(query[:500]))
        pairs = [term for term in wanted if is_cjk(term) and len(term) == 2]
        found = [span for pair in pairs for span in occurrences(folded, pair)]
        found += [word.span() for word in re.finditer(r"[a-z0-9]+", folded) if stem(word[0]) in wanted]
    spans: list[tuple[int, int]] = []
    for first, last in sorted(found):
        start, end = origin[first], origin[last - 1] + 1
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return spans


def occurrences(text: str, piece: str) -> Iterator[tuple[int, int]]:
    start = text.find(piece) if piece else -1
    while start >= 0:
        yield start, start + len(piece)
        start = text.find(piece, start + len(piece))


def replace_spans(text: str, spans: Iterable[tuple[int, int]], mark: str) -> str:
    """`text` with `mark` in place of each span. Spans that overlap get one mark."""
    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            kept += [text[position:start], mark]
        position = max(position, end)
    return "".join(kept) + text[position:]


def excerpt(text: str, query: str, width: int) -> str:
    """About `width` characters of `text` on one line, around its best match for `query`."""
    line = one_line(text)
    if len(line) <= width:
        return line
    folded = fold_characters(line)
    position = folded.find(phrase_of(query))
    if position < 0:
        terms = {term.removesuffix("i") for term in terms_of(query[:500]) if len(term) > 1}  # "copi" is in no "copy"
        places = [(start, term) for term in terms for start, _ in islice(occurrences(folded, term), 8)]
        variety = {start: len({term for at, term in places if 0 <= at - start < width * 0.7}) for start, _ in places}
        position = max(sorted(variety), key=variety.__getitem__, default=0)
    start = max(0, min(unfolded_position(line, position) - width // 4, len(line) - width))
    return ("…" if start else "") + line[start : start + width] + ("…" if start + width < len(line) else "")


def unfolded_position(text: str, position: int) -> int:
    """The index in `text` that became `position` in its fold, which may be longer or shorter."""
    index = 0
    for step in (4096, 64, 1):
        while index < len(text) and (size := len(fold_characters(text[index : index + step]))) <= position:
            index, position = index + step, position - size
    return index


# ======================================================================================================================
# Dates
# ======================================================================================================================
# `periods_in` finds the time that a query speaks of, and `parse_time` reads a time given as an argument or in a file.
# Both return UTC. A date without a time means a whole local day.

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(MONTHS, 1) for size in (3, 4, 9)}
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
CHINESE_DIGITS = "一二三四五六七八九"
NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
SMALL_NUMBERS = {"a": 1, "两": 2, **{word: number for number, word in enumerate(NUMBER_WORDS, 1)}}
CHINESE_UNITS = {"天": "day", "周": "week", "星期": "week", "月": "month", "年": "year"}
RELATIVE_PERIODS = {  # (unit, how many back): what people call it. A phrase stands before any that it contains
    ("day", 2): ("day before yesterday", "前天"),
    ("day", 1): ("yesterday", "last night", "昨天", "昨日", "昨晚"),
    ("day", 0): ("today", "this morning", "tonight", "今天", "今日"),
    ("week", 2): ("上上周",),
    ("week", 1): ("last week", "上周", "上星期", "上个星期"),
    ("week", 0): ("this week", "本周", "这周", "这个星期"),
    ("month", 1): ("last month", "上个月", "上月"),
    ("month", 0): ("this month", "这个月", "本月"),
    ("year", 1): ("last year", "去年"),
    ("year", 0): ("this year", "今年"),
}


class Period(NamedTuple):
    """Some whole local days, and the words that named them."""

    start: datetime
    end: datetime  # exclusive
    phrase: str


def midnight(day: date) -> datetime:
    return in_utc(datetime(day.year, day.month, day.day))


def in_utc(moment: datetime) -> datetime:
    """A time without a zone is local. Windows knows no local zone before 1970 or in the far future."""
    try:
        return moment.astimezone(timezone.utc)
    except (OSError, OverflowError):
        return moment.replace(tzinfo=timezone.utc)


def local_time(moment: datetime) -> str:
    with suppress(OSError, OverflowError):
        moment = moment.astimezone()
    return moment.isoformat(sep=" ", timespec="minutes")


def local_day(moment: datetime) -> str:
    return local_time(moment)[:10]


def period_around(day: date, unit: str, back: int, phrase: str) -> Period:
    """The day, week, month or year that lies `back` of them before the one holding `day`."""
    if unit in ("day", "week"):
        length = 7 if unit == "week" else 1
        first = day - timedelta(days=length * back + (day.weekday() if unit == "week" else 0))
        return Period(midnight(first), midnight(first + timedelta(days=length)), phrase)
    length = 12 if unit == "year" else 1
    months = day.year * 12 + (day.month - 1 if unit == "month" else 0) - length * back
    start, end = (midnight(date(count // 12, count % 12 + 1, 1)) for count in (months, months + length))
    return Period(start, end, phrase)


def small_number(text: str) -> int:
    """The value of `12`, `two` or `二十三`."""
    if text.isdecimal() or text in SMALL_NUMBERS:
        return SMALL_NUMBERS.get(text) or int(text)
    tens, ten, ones = text.rpartition("十")
    value = CHINESE_DIGITS.index(ones) + 1 if ones else 0
    return value + 10 * (CHINESE_DIGITS.index(tens or "一") + 1) if ten else value


def periods_in(text: str, today: date) -> list[Period]:
    """The time that a folded query speaks of. A date without a year gives one period for each recent year."""
    with suppress(ValueError, OverflowError):  # it only looked like a date
        return calendar_periods(text, today) or relative_periods(text, today) or year_periods(text)
    return []


def calendar_periods(text: str, today: date) -> list[Period]:
    patterns = []
    if "月" in text:
        number = r"\d{1,2}|[一二三四五六七八九十]{1,3}"
        patterns.append(rf"(?:(?P<year>\d{{4}}|去|今) ?年 ?)?(?P<month>{number}) ?月(?: ?(?P<day>{number}) ?[日号])?")
    if re.search(r"\d{4}[-/.]\d", text):
        patterns.append(r"(?<![\d.])(?P<year>(?:19|20)\d\d)[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?(?!\d)")
    for name in [word for word in dict.fromkeys(re.findall(r"[a-z]+", text)) if word in MONTH_NUMBERS][:2]:
        month, day, year = rf"\b(?P<month>{name})\b\.?", r"\b(?P<day>\d\d?)(?:st|nd|rd|th)?\b", r",? ?(?P<year>\d{4})"
        patterns += [rf"{day} (?:of )?{month}(?:{year})?", rf"{month} {day}(?:{year})?", rf"{month}(?: of)?{year}"]
        patterns.append(rf"\b(?:in|during|since|last|this|early|late|mid|of) {month}")  # a bare "may" is a verb
    match = next(filter(None, (re.search(pattern, text) for pattern in patterns)), None)
    if not match:
        return []
    year, month, day = (match.groupdict().get(part) or "" for part in ("year", "month", "day"))
    named_year = int(year) if year.isdecimal() else {"今": today.year, "去": today.year - 1}.get(year)
    periods = []
    for candidate in [named_year] if named_year else range(today.year, today.year - 8, -1):
        with suppress(ValueError):  # not every year has a 29 February
            first = date(candidate, MONTH_NUMBERS.get(month) or small_number(month), small_number(day or "1"))
            periods.append(period_around(first, "day" if day else "month", 0, match[0]))
    return periods


def relative_periods(text: str, today: date) -> list[Period]:
    if " ago" in text and (match := re.search(r"\b(\d{1,3}|[a-z]{1,5}) (day|week|month|year)s? ago", text)):
        return [period_around(today, match[2], small_number(match[1]), match[0])]
    if "前" in text and (match := re.search(r"(\d{1,3}|[一两二三四五六七八九十]{1,3}) ?个?(天|周|星期|月|年)前", text)):
        return [period_around(today, CHINESE_UNITS[match[2]], small_number(match[1]), match[0])]
    if "days" in text or "天" in text:
        match = re.search(r"(?:last |past |最近|过去) ?(\d{1,3}|[一两二三四五六七八九十]{1,3}) ?(?:days|天)", text)
        if match:
            first, last = today - timedelta(days=small_number(match[1])), today + timedelta(days=1)
            return [Period(midnight(first), midnight(last), match[0])]
    for number, name in enumerate(WEEKDAYS):
        if f"last {name}" in text:
            return [period_around(today, "day", (today.weekday() - number - 1) % 7 + 1, f"last {name}")]
    for (unit, back), phrases in RELATIVE_PERIODS.items():
        if phrase := next((phrase for phrase in phrases if phrase in text), None):
            return [period_around(today, unit, back, phrase)]
    return []


def year_periods(text: str) -> list[Period]:
    match = re.search(r"\b(?:in|during|of) (20\d\d)\b|(20\d\d) ?年", text) if "20" in text else None
    return [period_around(date(int(match[1] or match[2]), 1, 1), "year", 0, match[0])] if match else []


def parse_time(value: object, name: str, *, end: bool = False) -> datetime:
    """A moment in UTC, from any usual spelling of one. With `end`, the first moment after what `value` covers."""
    text = fold(value.isoformat() if isinstance(value, date) else str(value)[:80])
    try:
        start, after = time_span(text, name)
        if 1900 <= start.year <= 9000:
            return from_millis(to_millis(after if end else start))
    except InputError:
        raise
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{name} must be a date such as 2026-03-14 or 2026-03-14T09:30:00Z, not {shorten(text, 40)!r}.")


def time_span(text: str, name: str) -> tuple[datetime, datetime]:
    if re.fullmatch(r"\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(\.\d{3})?(z|[+-]\d\d:\d\d)", text):  # an export has millions
        moment = datetime.fromisoformat(text.replace("z", "+00:00"))
        return moment, moment + MILLISECOND
    if re.fullmatch(r"\d{9,19}(\.\d+)?(e\+?\d\d)?|\d\.\d+e\+?\d\d", text):
        millis = float(text) * 1000
        while millis > 1e14:  # it was in milli-, micro- or nanoseconds
            millis /= 1000
        moment = from_millis(round(millis))
        return moment, moment + MILLISECOND
    clock = re.search(
        r"(?:t|\b)(?:at )?(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?([ap]m)? ?(z|utc|gmt)? ?([+-]\d\d?:?(?:\d\d)?)?",
        text,
    )
    if not clock:
        named = periods_in(text, date.today())
        if named and named[0].phrase == text and not re.search(r"\d{4}\D+\d+\D+\d", text):
            period = next((period for period in named if period.start <= now()), named[0])
            return period.start, period.end
        day = parse_day(text, name)
        return midnight(day), midnight(day + timedelta(days=1))
    hour, minute, second, fraction, half, utc, offset = (part or "" for part in clock.groups())
    day = parse_day(f"{text[: clock.start()]} {text[clock.end() :]}", name)
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    moment = datetime(day.year, day.month, day.day, hours, int(minute), int(second or 0), int(f"{fraction:0<6.6}"))
    if utc or offset:
        digits = offset[1:].replace(":", "")
        minutes = int(digits or 0) * 60 if len(digits) <= 2 else int(digits[:-2]) * 60 + int(digits[-2:])
        moment = moment.replace(tzinfo=timezone(timedelta(minutes=-minutes if offset[:1] == "-" else minutes)))
    return in_utc(moment), in_utc(moment) + MILLISECOND


def parse_day(text: str, name: str) -> date:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\(.*\)", "", text))
    fillers = {"of", "on", *WEEKDAYS, *(weekday[:3] for weekday in WEEKDAYS)}
    months = [word for word in words if word not in fillers]
    numbers = re.findall(r"\d+", text)
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    years = [number for number in numbers if len(number) == 4]
    others = [int(number) for number in numbers if len(number) != 4]
    if len(years) == 1 and len(months) == 1 and len(others) == 1:
        return date(int(years[0]), MONTH_NUMBERS.get(months[0], 0), others[0])
    if len(years) != 1 or months or len(others) != 2:
        raise ValueError(text)
    if numbers[0] == years[0]:
        return date(int(years[0]), *others)
    if max(others) <= 12 and others[0] != others[1]:
        raise InputError(f"{name} {text.strip()!r} is ambiguous: day or month may come first. Write it as YYYY-MM-DD.")
    return date(int(years[0]), min(others), max(others))


# ======================================================================================================================
# Secrets
# ======================================================================================================================
# `redact` takes credentials out of text that was captured, and `looks_secret` warns of them in text that was saved. A
# secret is known by its shape, by being assigned to a secret's name, or by looking random near such a name. This is
# best effort: a plain word with no name beside it cannot be told from any other.

REDACTED = "[redacted]"


class SecretFinder:
    """Finds the secrets in one text."""

    # Hints, then a pattern whose group 1 is the secret. Compiling is slow, so a pattern waits for one of its hints.
    SHAPES = (
        ("sk- gsk_ xai-", r"(?<![A-Za-z0-9])((?:sk-|gsk_|xai-)(?=[\w-]{0,40}[A-Z\d])[\w-]{20,})"),
        ("k_live_ k_test_ whsec_", r"((?:[sr]k_live|[sr]k_test|whsec)_\w{16,})"),
        ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"((?:gh[pousr]|github_pat)_\w{20,})"),
        ("glpat- xox xapp- pypi-age gocspx-", r"((?:glpat-|xox[a-z]-|xapp-\d|pypi-AgE|GOCSPX-)[\w-]{10,})"),
        ("npm_ hf_ shpat_ dop_v1_", r"((?:npm|hf|shpat|dop_v1)_[A-Za-z\d]{30,})"),
        ("akia asia ltai akid", r"(?<![A-Za-z0-9])((?:AKIA|ASIA)[A-Z\d]{16,}|(?:LTAI|AKID)[A-Za-z\d]{12,})"),
        ("aiza ya29. sg.", r"(AIza[\w-]{30,}|ya29\.[\w-]{20,}|SG\.[\w-]{22}\.[\w-]{30,})"),
        ("eyj", r"(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"),
        ("hooks.slack.com", r"hooks\.slack\.com/services/([\w/]{20,})"),
        (
            "hook",
            r"://[!#-&(-~]{0,200}?[Hh]ook[!#-&(-~]{0,200}?[/=]((?=[\w@-]{0,80}\d)[\w@-]{20,}(?![\w@-]*\.\w)[\w@/-]*)",
        ),
        ("/bot :aa", r"(?:/bot\d{5,12}:|\d{8}:(?=AA))([\w-]{20,})"),
        ("age-secret-key-", r"(?i)(AGE-SECRET-KEY-(?:PQ-)?1[A-Z\d]{20,})"),
        ("-----begin", r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----.*?(?:-----END [A-Z ]{1,40}-----|\Z))"),
        ("://", r"://[\w.%+@-]{0,99}:(?!\d{2,5}/|(?:\$[A-Z_]+|\$?\{\w+\}|<\w+>|%s)@)([!#-&(-~]{1,200})@(?=[\w\[])"),
        ("://", r"://(?!localhost)(?=[A-Za-z+/_-]{0,40}\d)([\w+/=-]{16,200})(?::[\w-]{0,40})?@"),
        ("@tcp(", r"\w:([!-~]{1,200})@tcp\("),
        ("bearer", r"(?i)bearer +((?=[\w.~+/-]{0,40}\d)[\w.~+/-]{8,}=*|[\w.~+/-]{24,}=*)"),
        ("authorization", r"""(?i)authorization["']? ?[:=] ?["']?(?:basic|bearer|token) +([\w.~+/-]{6,}=*)"""),
        ("curl", r"""curl .{0,200}?(?:-u|--user) ["']?[\w.@-]{1,99}:(?!\$[A-Z_{]+\b)([!#-&(-~]+)"""),
        ("mysql", r"""mysql\w{0,5} (?:[\w.=-]{1,99} ){0,8}?-p["']?(?!\$[A-Z_{]+\b)([!#-&(-~]+)"""),
        ("sshpass", r"""sshpass -p ?["']?(?!\$[A-Z_{]+\b)([!#-&(-~]+)"""),
        ("identified", r"""(?i)identified (?:with \w+ )?by ["']([^"'\n]+)"""),
        ("identified", r"(?i)(?:create|alter) user \S{1,99} identified by (?!password )([!#-&(-:<-~]+)"),
    )
    # Any value that is assigned to one of the first names is a secret. The others also have everyday meanings.
    PASSWORD_NAMES = ("password", "passwd", "passphrase", "passcode", "_pass", "dbpass", "pwd", "密码", "口令")
    TOKEN_NAMES = ("secret", "token", "apikey", "api_key", "api-key", "api key", "密钥", "秘钥", "私钥", "金钥", "令牌")
    VAGUE_PASSWORD_NAMES = ("pass", "pw", "cred", "auth", "login", "redis-cli", "sqlcmd", "sudo -s", "账号")
    VAGUE_TOKEN_NAMES = ("key", "salt", "sig", "_pat", "sk=", "cookie", "session", "授权码")

    # What follows a name: a sign or a verb, then a quoted or a bare value.
    ASSIGNMENT = (
        r"""["']?(?:(?P<sign>(?:: str)? {0,20}(?:=>|:=|[:=](?![:=])))"""
        r"""|(?P<verb>(?: for [\w .@-]{1,30}?)? (?:is|was|to)\b:?| ?(?:就?是|为|改成|改为|设为|设置?成|设置为):?)"""
        r"""|(?= )|(?<![ -~])) {0,20}(?:(?P<mark>["'`])(?P<quoted>(?:\\.|[^\\\n]){0,999}?)(?P=mark)"""
        r"""|["'`]?(?P<bare>(?:(?![&;,][a-z_]{3,30}=)[!#-&(-_a-~])+)(?<![.,;:?)}]))"""
    )
    PLACEHOLDER = r"\$[{(]|\$[a-z_]+$|[<{\[/]|~/|[a-z]:\\|%[s(]|\W*$"  # or a path
    EXPRESSION = r"[a-z_][\w.:]*[(\[]|[a-z_]+\.[a-z._]+$|[a-z_]*(pass(word)?|pwd|token|key|secret)[a-z_]*$|[(=-]"
    # A run of characters that may be a value, after any markup or label, and up to any closing tag or next parameter.
    VALUE = (
        r"""(?:&quot;|[*|>:=,\])]|(?i:[a-z]*(?:value|pass|key|admin|root)[a-z_]*[:=/]|<string>)){0,6}"""
        r"""((?:(?!&quot;|</[a-zA-Z:]{3,30}>|[&;,][a-zA-Z_]{4,30}=)[!#-&(-\[\]-_a-~])+)"""
    )
    VALUE_BEFORE = (
        r"""(?<![!#-&(-~])([!#-&(-~]{6,})(?: (?:as|is) [a-z ]{0,20}|' \| | ?(?:这个|是|作为|当)[^ -~]{0,8})\Z"""
    )
    # What stands between a name and a value that is plainly its own, in markup, in code or in a sentence.
    OWN_VALUE = (
        r"""(?: for [\w .@-]{1,30}?)?(?:\W*(?:[:=>]|["'], ?["'])\W*(?:value\W+)?|\W*value\W+"""
        r"""| is now\W+|\W*(?:[改换][成为]了?|现在是)\W*)"""
    )
    REACH = 60  # characters from a name to a value
    # A user's name, a slash, and what may be their password.
    LOGIN = r"(?:[\w.@-] / |(?<![\w/.-])(?:sa|root|admin|postgres)/)([!#-&*-.0-;?-Z^_a-z~]{8,64})(?<![.,;:])(?![\w/(])"
    # Several words that are assigned to a password's name, up to the end of their clause.
    PHRASE = (
        r" ?[:=] ?(?!await |new |not |str|must |should |\S*\d\S* (?:and|for|on|in|at|then|to|but|with|user)\b)"
        r"(\w[\w!@#$%^&*'-]*(?: \w[\w!@#$%^&*'-]*){1,7}) ?(?=[,;]|\.?$|\. | #|[^\0-\x7f])"
    )

    def __init__(self, text: str) -> None:
        self.text = text
        # In lower case and with ASCII signs, every character still at its own offset.
        self.view = simplified(text).replace("İ", "i").lower()
        self.view = self.view.translate(str.maketrans("：＝“”‘’「」\u3000\t", ':=""\'\'""  '))

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where the secrets are: in no order, and perhaps overlapping."""
        for hints, shape in self.SHAPES:
            if any(hint in self.view for hint in hints.split()):
                yield from (found.span(1) for found in re.finditer(shape, self.text, re.ASCII))
        for name in (*self.PASSWORD_NAMES, *self.TOKEN_NAMES):
            yield from self._assigned(name)
            yield from self._random_near(name, password=name in self.PASSWORD_NAMES, vague=False)
        for name in (*self.VAGUE_PASSWORD_NAMES, *self.VAGUE_TOKEN_NAMES):
            yield from self._random_near(name, password=name in self.VAGUE_PASSWORD_NAMES, vague=True)
        yield from self._phrases()
        yield from self._logins()

    def _phrases(self) -> Iterator[tuple[int, int]]:
        for name in self.PASSWORD_NAMES:
            for _, end in occurrences(self.view, name):
                if found := re.compile(self.PHRASE, re.ASCII | re.MULTILINE).match(self.view, end):
                    yield found.span(1)

    def _logins(self) -> Iterator[tuple[int, int]]:
        """A name such as Vue3Router has letters and digits too, but no sign, year or digit inside a word."""
        if " / " not in self.text and not any(f"{user}/" in self.text for user in ("sa", "root", "admin", "postgres")):
            return
        for found in re.finditer(self.LOGIN, self.text, re.ASCII):
            if self.looks_chosen(found[1]) and re.search(r"[!#$%&*?@^]|[a-z]\d+[a-z]|[a-z]\d{3}", found[1]):
                yield found.span(1)

    def _assigned(self, name: str) -> Iterator[tuple[int, int]]:
        done = 0
        for _, end in occurrences(self.view, name):
            # A value is judged by its beginning, which keeps "token=token=…" linear, and then taken whole.
            found = end > done and re.compile(self.ASSIGNMENT, re.ASCII).match(self.view, end, end + 100)
            if found and self._is_literal(name, found):
                found = found.re.match(self.view, end) or found
                done = found.end()
                yield found.span("quoted" if found["quoted"] else "bare")

    def _is_literal(self, name: str, found: re.Match[str]) -> bool:
        """Whether what follows a name such as "password" is a credential, rather than code or ordinary talk."""
        value = found["quoted"] or found["bare"] or ""
        if len(value) < 3 or value in NOT_SECRETS or re.match(self.PLACEHOLDER, value):
            return False
        if found["bare"] and re.match(self.EXPRESSION, value):
            return False
        label = self.view[max(0, found.start() - 24) : found.start()].split()[-1]
        assigned = found["sign"] or label.startswith("--")
        has_digits = len(value) >= 6 and any(map(str.isdigit, value))
        if not (assigned or (found["verb"] and label != "pwd")):  # "密码 abc123", but not "password reset"
            return has_digits and name in self.PASSWORD_NAMES
        if name not in self.PASSWORD_NAMES:  # lexers have tokens too
            literal = assigned and len(value) >= 6 and (name != "token" or "_token" in label or len(value) >= 16)
            return " " not in value and bool(has_digits or literal)
        if found["quoted"] or not value.isalpha() or (assigned and (found["sign"] != ":" or not name.isascii())):
            return True
        # A plain word counts if it ends the clause: "my password is swordfish", not "the password is too short".
        ends_clause = not self.view[found.end() : found.end() + 2].lstrip(" ")[:1].isalnum()
        return ends_clause and bool(assigned or not value.endswith(("ed", "ing")))

    def _random_near(self, name: str, *, password: bool, vague: bool) -> Iterator[tuple[int, int]]:
        done = 0
        for start, end in occurrences(self.view, name):
            in_word = self.text[end : end + 1].islower() and name.isalpha() and name not in ("cred", "session")
            if end <= done or (vague and in_word and name.isascii() and self.text[end] != "s"):
                continue  # it was looked at already, or is the start of a word such as "author"
            value = re.compile(self.VALUE)
            if name[-1] != "=" and (
                rest_of_name := re.compile(r"(?a)\w{1,30}(?=[\"'` ]*[:=,]| )").match(self.text, end)
            ):
                end = rest_of_name.end()
            before = re.compile(self.VALUE_BEFORE).search(self.text, max(0, start - self.REACH - 20), start)
            if before and self.looks_random(before[1], password=password):
                yield before.span(1)
            for found in value.finditer(self.text, end, end + self.REACH + 40):
                if found.start(1) > end + self.REACH:
                    break
                gap, candidate = self.view[end : found.start(1)], found[1].rstrip(".,;)")
                assigned = re.fullmatch(r"""[ "':=*]*|.* (-[ap]|/) '?""", gap)
                chosen = password and not vague and self.looks_chosen(candidate) and re.fullmatch(self.OWN_VALUE, gap)
                if chosen or self.looks_random(candidate, password=password and bool(assigned or not vague)):
                    whole = value.match(self.text, found.start()) or found
                    done = whole.end()
                    yield whole.start(1), whole.start(1) + len(whole[1].rstrip(".,;)"))
                    break

    @staticmethod
    def looks_chosen(value: str) -> bool:
        """Whether it may be a password that a person made up: letters with a digit, and nothing of code."""
        return (
            bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z]{2})[\w@#$!*&+-]{6,}", value)) and value.lower() not in NOT_SECRETS
        )

    @staticmethod
    def looks_random(value: str, *, password: bool) -> bool:
        """Words, names and paths are made of long pieces, and a generated value of short ones.

        A `password` may also be a word with a number.
        """
        if password and re.fullmatch(r"[A-Za-z]{4,}[@_#.]?\d{2,6}[!@#$*]*", value):
            return value.lower() not in NOT_SECRETS
        if len(value) < (10 if password else 16) or "://" in value or REDACTED in value:
            return False
        if re.fullmatch(r"[\da-fA-F-]{32,}", value):
            return not value.isdigit()
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", value)
        word = r"(?i)(?=.*[aeiouy])(?!.*[^aeiouy]{4})\D{3,}|\d{4,}"
        in_words = sum(len(piece) for piece in pieces if re.fullmatch(word, piece)) / (len("".join(pieces)) or 1)
        mixed_case = value.lower() != value != value.upper()
        if value.isalnum():
            return (mixed_case or not value.isalpha()) and len(pieces) >= 4 and in_words < 0.8
        is_call = re.match(r"[\w.]*[a-z]{3}\d*[(\[]", value)
        return mixed_case and len(pieces) >= 5 and in_words < 0.6 and not is_call


def without_private(text: str) -> str:
    """The text outside <private> spans, which may nest; an unclosed one runs to the end."""
    if "<private>" not in text.lower():
        return text
    kept, depth = [], 0
    for piece in re.split(r"(?ai)(</?private>)", text):
        depth += piece.lower() == "<private>"
        if not depth:
            kept.append(piece)
        elif piece.lower() == "</private>":
            depth -= 1
    return re.split(r"(?ai)<private>", "".join(kept))[0]  # joining the pieces can spell a new tag


def redact(text: str) -> str:
    """The text without its <private> spans, and with every secret replaced by [redacted]."""
    text = without_private(text)
    for _ in range(4):  # masking one secret can uncover another that was glued to it
        text, before = replace_spans(text, SecretFinder(text).spans(), REDACTED), text
        if text == before:
            break
    return text


def looks_secret(text: str) -> bool:
    """Whether the text holds something that `redact` would replace. A <private> span is no secret in itself."""
    return any(text[start:end] != REDACTED for start, end in SecretFinder(text).spans())


def is_lone_password(text: str) -> bool:
    """Whether a whole message is one word that may be a password, as when the assistant has asked for one."""
    if not text.isascii() or len(text.split()) != 1 or text.startswith("/"):
        return False
    return SecretFinder.looks_chosen(text.rstrip(".?%^")) or SecretFinder.looks_random(text, password=True)


def generated_key(entry: Entry) -> str:
    """A key such as note-3fa9c1. It states nothing, and so can neither become untrue nor give a secret away."""
    number = checksum(redact(entry.content[:400]))
    return f"{entry.type}-{number % 10}{number >> 12:05x}"


def has_generated_key(entry: Entry) -> bool:
    type, _, rest = entry.key.partition("-")
    return type in ("note", entry.type) and bool(re.fullmatch(r"\d[0-9a-f]{5}(?:-\w{1,6})?", rest))


# ======================================================================================================================
# Checks
# ======================================================================================================================
# Each function takes whatever a caller gave, and returns a value that may be stored or raises InputError naming it.


def checked_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {type(value).__name__}.")
    if len(value) > MAX_TEXT_BYTES or len((value := clean(value)).encode()) > MAX_TEXT_BYTES:
        raise InputError(f"{name} is larger than the limit of 1 MiB.")
    if not value.strip():
        raise InputError(f"{name} must not be empty.")
    return value


def checked_name(value: object, name: str, limit: int = MAX_NAME_CHARS) -> str:
    text = str(value) if isinstance(value, int) and not isinstance(value, bool) else value
    if isinstance(text, str) and len(text.strip()) > limit:
        raise InputError(f"{name} is longer than the limit of {limit} characters.")
    return checked_text(text, name).strip()


def checked_word(value: object, name: str) -> str:
    return checked_name("_".join(checked_name(value, name, MAX_WORD_CHARS).lower().split()), name, MAX_WORD_CHARS)


def checked_choice(value: object, name: str, choices: Sequence[str]) -> str:
    for choice in choices:
        if isinstance(value, str) and value.strip().lower() == choice.lower():
            return choice
    raise InputError(f"{name} must be one of {', '.join(choices)}; not {shorten(str(value), 40)!r}.")


def checked_number(value: Any, name: str, lowest: float = 0, highest: float = MAX_INTEGER) -> float:
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and lowest <= float(value) <= highest:
            return float(value)
    limits = f"of at least {lowest:,}" if highest == MAX_INTEGER else f"from {lowest:,} to {highest:,}"
    raise InputError(f"{name} must be a number {limits}, not {shorten(str(value), 40)!r}.")


def checked_integer(value: object, name: str, lowest: int = 0, highest: int = MAX_INTEGER) -> int:
    number = checked_number(value, name, lowest, highest)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, not {number}.")
    return int(number)


def checked_list(value: object, name: str) -> list[Any]:
    """A list, also from the ways in which clients write one as text: `["a","b"]`, `['a', 'b']`, `a,b` and `a，b`."""
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("["):
            with suppress(InputError):
                return list(parse_json(text, name))
        item = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
        if re.fullmatch(rf"[\[({{](?:\s*(?:{item})\s*(?:,|(?=[\])}}])))+\s*[\])}}]", text):
            return [re.sub(r"\\(.)", r"\1", single or double) for single, double in re.findall(item, text)]
        if parse_address(text):
            return [text]
        if bare := re.fullmatch(r"\[([^\[\]]*[,，][^\[\]]*)\]", text):
            text = bare[1]
        items = filter(None, map(str.strip, re.split("[,，、]", text)))
        return [re.sub(r"""^['"‘“]([^'"‘“]+)['"’”]$""", r"\1", item) for item in items]
    if not isinstance(value, Iterable) or isinstance(value, (Mapping, bytes)):
        raise InputError(f"{name} must be a list, not {type(value).__name__}.")
    return list(value)


def checked_tags(value: object, name: str = "tags") -> tuple[str, ...]:
    """Tags or keywords, each once whatever its letter case."""
    tags: dict[str, str] = {}
    for item in checked_list(value, name):
        if item is not None and str(item).strip():
            tag = checked_name(item, f"each of {name}", MAX_WORD_CHARS)
            tags.setdefault(tag.casefold(), tag)
        if len(tags) > MAX_TAGS:
            raise InputError(f"{name} may hold at most {MAX_TAGS} {name}.")
    return tuple(tags.values())


def checked_wordings(query: object, also: object) -> list[str]:
    """A query, then its other wordings."""
    others = [checked_text(text, "each of also") for text in checked_list(also or (), "also") if text]
    if len(others) > MAX_WORDINGS:
        raise InputError(f"also may hold at most {MAX_WORDINGS} wordings.")
    return list(dict.fromkeys([checked_text(query, "query"), *others]))


def checked_object(value: object, name: str, limit: int) -> Json:
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a JSON object, not {type(value).__name__}.")
    try:
        cleaned: Json = clean_json(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if len(dump_json(cleaned).encode()) > limit:
        raise InputError(f"{name} is larger than the limit of {limit // 1024:,} KiB.")
    return cleaned


def checked_details(value: object) -> str | Json | None:
    if isinstance(value, str):
        return checked_text(value, "details") if value.strip() else None
    return checked_object(value, "details", MAX_TEXT_BYTES) or None


def checked_ttl(value: object) -> float:
    return checked_number(0 if value is None else value, "ttl (in days)", 0, MAX_TTL_DAYS)


def expiry_after(days: float, start: datetime) -> datetime | None:
    """A ttl of 0 is how some clients say that there is none."""
    return start + math.ceil(days * SECONDS_A_DAY * 1000) * MILLISECOND if days else None


FIELD_CHECKS: dict[str, Callable[[Any], object]] = {
    "content": lambda value: checked_text(value, "content"),
    "details": checked_details,
    "type": lambda value: "note" if value == "" else checked_word(value, "type"),
    "tags": checked_tags,
    "keywords": partial(checked_tags, name="keywords"),
    "status": lambda value: checked_choice(value, "status", STATUSES),
    "source": lambda value: "" if value == "" else checked_name(value, "source"),
    "episode": lambda value: "" if value == "" else checked_name(value, "episode"),
    "meta": lambda value: checked_object(value, "meta", MAX_META_BYTES),
}


def checked_fields(given: Mapping[str, object]) -> Json:
    """The fields of an entry that `given` sets. None leaves a field as it is, and an empty value clears it."""
    return {name: check(given[name]) for name, check in FIELD_CHECKS.items() if given.get(name) is not None}


def checked_address(key: object, namespace: object, name: str = "key") -> tuple[str | None, str]:
    """A key may be a whole `[namespace:key]`, which then decides the namespace."""
    if isinstance(key, str) and (address := parse_address(key.strip())):
        namespace, key = address
    return checked_namespace(namespace), checked_name(key, name)


def checked_namespace(value: object) -> str | None:
    return None if value in (None, "") else checked_name(value, "namespace")


def checked_filter(
    namespace: object = None,
    tags: object = None,
    type: object = None,
    since: object = None,
    until: object = None,
    status: object = "active",
) -> Filter:
    return Filter(
        namespaces=tuple(filter(None, [checked_namespace(namespace)])),
        types=(checked_word(type, "type"),) if type else (),
        statuses=(checked_choice(status, "status", STATUSES),),
        tags=checked_tags(tags or ()),
        since=parse_time(since, "since") if since else None,
        until=parse_time(until, "until", end=True) if until else None,
    )


class Draft(NamedTuple):
    """A save that has been checked and not yet made."""

    fields: Json  # those to set. The rest keep their values, or get their defaults
    namespace: str | None = None  # None leaves the choice to the caller's Scope
    key: str = ""  # empty has one generated
    ttl: float = 0  # in days
    links: tuple[tuple[str, str], ...] = ()  # from the saved entry: a relation, and the target's key
    created_at: datetime | None = None  # None means when it is saved

    @classmethod
    def check(
        cls,
        content: object,
        key: object = None,
        *,
        namespace: object = None,
        ttl: object = None,
        replaces: object = None,
        **fields: object,
    ) -> Draft:
        """Check what a caller gave. `fields` are those of FIELD_CHECKS."""
        checked = {"status": "active", **checked_fields({**fields, "content": content or ""})}
        address = (checked_namespace(namespace), "") if key in (None, "") else checked_address(key, namespace)
        if isinstance(replaces, str) and not replaces.lstrip().startswith(('["', "['")):
            replaces = [replaces] if replaces else []  # a key may have a comma in it
        links = tuple(("replaces", checked_text(key, "replaces")) for key in checked_list(replaces or (), "replaces"))
        return cls(checked, *address, checked_ttl(ttl), links)


STALE_DAYS = 30


def stale(wanted: Filter, days: float = STALE_DAYS) -> Filter:
    """Narrow a filter to the facts that nobody has fetched, pinned or changed in `days`."""
    cutoff = now() - timedelta(days=days)
    until = min(wanted.until or cutoff, cutoff)
    return wanted._replace(unfetched=True, unpinned=True, until=until, not_types=CONVERSATION_TYPES)


# ======================================================================================================================
# Files
# ======================================================================================================================
# The world outside the process: private files, writes that are whole or absent after a crash, and HTTP requests.

FILE_CREATION = threading.Lock()


def make_folder(path: str) -> None:
    """Create a folder for this user alone, unless it exists, so that it survives a power cut."""
    parent = os.path.dirname(path)
    if not os.path.isdir(path):
        if parent and not os.path.lexists(parent) and parent != path:
            make_folder(parent)
        os.makedirs(path, mode=0o700, exist_ok=True)
        flush_to_disk(parent or ".")


def create_private_file(path: str) -> None:
    """Create `path` for this user alone, unless it exists.

    An existing file is never opened: closing any descriptor of a database drops all of this process's locks on it.
    """
    make_folder(os.path.dirname(path))
    with FILE_CREATION, suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def origin_of(path: str | os.PathLike[str]) -> str:
    """The one name by which an imported file is known, however it was spelled."""
    return clean(os.path.realpath(expanded_path(path)))


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def read_small_file(*path: str) -> str:
    try:
        with open(os.path.join(*path), encoding="utf-8-sig", errors="replace") as file:
            return file.read(MIB).strip()
    except (OSError, ValueError):
        return ""


def flush_to_disk(path: str) -> None:
    """Make a closed file, or a folder's list of names, survive a power cut. Not every system can flush a folder."""
    with suppress(OSError) if os.path.isdir(path) else nullcontext():
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin":  # where fsync stops at the drive's cache
                import fcntl

                with suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)


@contextmanager
def replacing_file(path: str, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Write all of a file or none of it. A symbolic link stays a link, and a device or a pipe is just written to."""
    import tempfile

    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    path = os.path.realpath(path)
    make_folder(os.path.dirname(path))
    handle, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".memory-mcp-")
    try:
        with open(handle, "wb") as file:
            yield file
        flush_to_disk(draft)
        os.chmod(draft, mode)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    flush_to_disk(os.path.dirname(path))


class Flags:
    """Named flags that outlast a process: an empty file for each. Without a folder, they are kept in memory."""

    KEPT_SECONDS = 30 * SECONDS_A_DAY

    def __init__(self, folder: str = "") -> None:
        self._folder = folder
        self._in_memory: set[str] = set()

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, f"{checksum(clean(name)):08x}")

    def is_set(self, name: str) -> bool:
        return os.path.exists(self._path(name)) if self._folder else name in self._in_memory

    def set(self, name: str) -> None:
        if not self._folder:
            self._in_memory.add(name)
            return
        for other in names_in(self._folder):
            path = os.path.join(self._folder, other)
            with suppress(OSError):  # another process was quicker
                if os.path.getmtime(path) < time.time() - self.KEPT_SECONDS:
                    os.remove(path)
        create_private_file(self._path(name))

    def clear(self, name: str) -> None:
        self._in_memory.discard(name)
        if self.is_set(name):
            with suppress(FileNotFoundError):
                os.remove(self._path(name))


def http_request(url: str, body: bytes | IO[bytes] | None, headers: Mapping[str, str], timeout: float) -> Any:
    """The response, whatever its status. Without a body it is a GET. Redirects would leak the token, and so fail."""
    import urllib.error
    import urllib.parse
    import urllib.request as http

    if not url.lower().startswith(("http://", "https://")):
        raise urllib.error.URLError("the address must start with http:// or https://")
    opener = http.OpenerDirector()
    local = urllib.parse.urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    opener.add_handler(http.ProxyHandler({} if local else None))
    opener.add_handler(http.HTTPSHandler() if url.lower().startswith("https") else http.HTTPHandler())
    return opener.open(http.Request(url, body, dict(headers)), timeout=timeout)


def bearer(token: str) -> dict[str, str]:
    if not (token.isascii() and token.isprintable()):
        raise InputError("A token or key must be printable ASCII.")
    return {"Authorization": f"Bearer {token}"} if token else {}


def within(seconds: float, work: Callable[[], T]) -> T:
    """The result of `work`, or TimeoutError. A socket's own time-out is per read, which a trickle never reaches."""
    results: list[T] = []
    failures: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run, name="memory-mcp request", daemon=True)
    thread.start()
    thread.join(seconds)
    if results:
        return results[0]
    raise failures[0] if failures else TimeoutError(f"no whole answer came in {seconds:g} s")


# ======================================================================================================================
# Project
# ======================================================================================================================
# `current_project` names the project around a folder by reading git's files. Scope turns it into a namespace.


class Project(NamedTuple):
    """A folder's name, and the marks by which a store recognises it again, the surest first.

    `remote:` joins the clones of one repository. `repository:` follows one clone through renames and changes of
    remote. `folder:` is all that a folder outside git has. A project named by the user has no marks.
    """

    name: str
    marks: tuple[str, ...] = ()


def checked_project(value: Any) -> Project | None:
    """A project from its JSON form, which is its name and its marks."""
    if not value:
        return None
    name, marks, *_ = *checked_list(value, "project"), ()
    return Project(
        checked_name(name, "project"),
        tuple(checked_name(mark, "each mark", 4096) for mark in checked_list(marks, "marks")[:3]),
    )


def current_project(named: str | None, folder: str | None = None) -> Project | None:
    """The project that the user named, else the one around CLAUDE_PROJECT_DIR, `folder` or the working directory.

    CLAUDE_PROJECT_ROOT, which comes first, is what configurations for the `episodes` server call that variable.
    """
    declared = os.environ.get("CLAUDE_PROJECT_ROOT") or os.environ.get("CLAUDE_PROJECT_DIR")
    if "${" in (named or declared or ""):  # an editor with no folder open leaves ${workspaceFolder} as it is
        return None
    if named is not None:
        return Project(named) if named else None
    return project_around(declared or folder or os.curdir, declared=bool(declared))


def project_around(folder: str, *, declared: bool) -> Project | None:
    """The repository around a folder. Outside one, only a folder that a client `declared` is a project."""
    try:
        # Editors give a Windows folder as the path of its URI: /c:/code.
        start = os.path.realpath(folder[1:] if os.name == "nt" and folder[:3:2] == "/:" else folder)
    except (OSError, ValueError):  # the working directory was deleted
        return None
    if work_tree := work_tree_around(start):
        return repository_project(work_tree)
    return Project(folder_name(start), (clean(f"folder:{start}"),)) if declared else None


def folder_name(path: str) -> str:
    return unicodedata.normalize("NFC", clean(os.path.basename(path))).strip()[: MAX_NAME_CHARS - 8] or "root"


def work_tree_around(folder: str) -> str | None:
    """The top of the git work tree that holds `folder`. Git itself need not be installed."""
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def git_folder_of(work_tree: str) -> str:
    """In a linked work tree or a submodule, .git is a file that points to the real folder."""
    pointer = read_small_file(work_tree, ".git").removeprefix("gitdir:").strip()
    return os.path.join(work_tree, pointer or ".git")


def branch_at(folder: str) -> str:
    """The branch that is checked out around `folder`, or "" if there is none."""
    work_tree = work_tree_around(os.path.abspath(folder))
    head = read_small_file(git_folder_of(work_tree), "HEAD") if work_tree else ""
    return shorten(head.partition("ref: refs/heads/")[2], 100)


def repository_project(work_tree: str) -> Project:
    """The project of a work tree. A linked one belongs to the project of its main work tree."""
    root, git_folder = work_tree, git_folder_of(work_tree)
    if common := read_small_file(git_folder, "commondir"):
        git_folder = os.path.realpath(os.path.join(git_folder, common))
        hidden = os.path.basename(git_folder).startswith(".")
        root = os.path.dirname(git_folder) if hidden else git_folder.removesuffix(".git")
    marks = []
    if remote := remote_of(read_small_file(git_folder, "config")):
        marks.append(f"remote:{remote}")
    with suppress(OSError):
        birth = os.stat(os.path.join(git_folder, "description"))  # git writes it once, and a move keeps it
        marks.append(f"repository:{birth.st_ino}-{birth.st_mtime_ns}")
    return Project(folder_name(root), (*marks, clean(f"folder:{root}")))


def remote_of(config: str) -> str:
    """The address of `origin`, or of the first remote, without what differs between clones: scheme, user, password."""
    urls: dict[str, str] = {}
    section = ""
    for line in map(str.strip, config.splitlines()):
        name, _, value = line.partition("=")
        if line.startswith("["):
            section = line
        elif section.startswith("[remote") and name.strip().lower() == "url":
            urls.setdefault(section, value.strip().strip('"'))
    url = urls.get('[remote "origin"]') or next(iter(urls.values()), "")
    scheme, _, rest = url.rpartition("://")
    host, _, path = rest.partition("/")
    host, _, after_colon = host.rpartition("@")[2].partition(":")
    if after_colon and not scheme:  # git@host:owner/name; with a scheme it is a port
        path = f"{after_colon}/{path}"
    return f"{host}/{path}".rstrip("/").removesuffix(".git").rstrip("/").lower()


# ======================================================================================================================
# Database
# ======================================================================================================================
# One SQLite file, used through `Database.reading` and `Database.writing`. A write is on disk before it returns, and a
# file that is damaged, foreign or newer is never changed. SQLite's errors leave this section as StoreError.

APPLICATION_ID = 0x4D4D4350  # "MMCP"
REPLICA_ID = 0x4D4D4352  # "MMCR", which keeps out whoever would write to a replica without publishing
SCHEMA_VERSION = 3
OPEN_EPISODE = """type = 'episode' AND instr(meta, '"state":"open"')"""
CAPTURED_FACT = "source = 'capture' AND type != 'message'"

EPISODE_INDEX = f"CREATE INDEX open_episodes ON entries (updated_at) WHERE {OPEN_EPISODE}"
ADDED_IN_SCHEMA_3 = f"""
CREATE INDEX captured_facts ON entries (namespace, updated_at) WHERE {CAPTURED_FACT};
CREATE TABLE sources (
    id INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, kind TEXT NOT NULL, name TEXT NOT NULL,
    at INTEGER NOT NULL, from_version INTEGER NOT NULL, to_version INTEGER NOT NULL,
    author TEXT NOT NULL, words TEXT NOT NULL,
    PRIMARY KEY (id, kind, name)
) WITHOUT ROWID;
CREATE INDEX sources_by_name ON sources (name)"""

# Only what SQLite 3.34 has: processes with different libraries share one file. Times are milliseconds since 1970.
# `entries` holds each entry's current version, and `versions` the earlier ones. Long columns come late, so that a
# filter never reads past them. `texts` keeps what the two indexes were given, because they must be shown the same
# text to drop it, and another Python may fold it differently. Each text gets a new serial: when an old and a new SQLite
# take turns to rewrite one row of an index, deleted terms come back.
SCHEMA = f"""
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest INTEGER NOT NULL,
    namespace TEXT NOT NULL, key TEXT NOT NULL, type TEXT NOT NULL, status TEXT NOT NULL,
    version INTEGER NOT NULL, operation TEXT NOT NULL, hits INTEGER NOT NULL,
    created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, expires_at INTEGER,
    source TEXT NOT NULL, episode TEXT NOT NULL, tags TEXT, meta TEXT, content TEXT NOT NULL, details TEXT,
    keywords TEXT, author TEXT NOT NULL DEFAULT '', client TEXT NOT NULL DEFAULT '',
    UNIQUE (key, namespace)
);
CREATE INDEX entries_by_time ON entries (updated_at, namespace, type, status, expires_at, hits);
CREATE INDEX entries_by_namespace ON entries (namespace, type, status, expires_at, updated_at, hits);
CREATE INDEX entries_by_digest ON entries (digest, created_at);
CREATE INDEX entries_by_episode ON entries (episode, type) WHERE episode != '';
CREATE INDEX entries_by_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE versions (
    id INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
    namespace TEXT NOT NULL, key TEXT NOT NULL, type TEXT NOT NULL, status TEXT NOT NULL,
    version INTEGER NOT NULL, operation TEXT NOT NULL, hits INTEGER NOT NULL,
    created_at INTEGER NOT NULL, updated_at INTEGER NOT NULL, expires_at INTEGER,
    source TEXT NOT NULL, episode TEXT NOT NULL, tags TEXT, meta TEXT, content TEXT NOT NULL, details TEXT,
    keywords TEXT, author TEXT NOT NULL DEFAULT '', client TEXT NOT NULL DEFAULT '',
    UNIQUE (id, version)
);
{EPISODE_INDEX};
{ADDED_IN_SCHEMA_3};
CREATE TABLE tags (id INTEGER NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (id, tag)) WITHOUT ROWID;
CREATE INDEX tags_by_tag ON tags (tag);
CREATE TABLE links (
    source INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, relation TEXT NOT NULL,
    target INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, created_at INTEGER NOT NULL, meta TEXT NOT NULL,
    UNIQUE (source, target, relation)
);
CREATE INDEX links_by_target ON links (target);
CREATE TABLE texts (
    serial INTEGER PRIMARY KEY AUTOINCREMENT, id INTEGER NOT NULL UNIQUE, terms TEXT NOT NULL, folded TEXT NOT NULL
);
CREATE VIRTUAL TABLE words USING fts5 (
    terms, content=texts, content_rowid=serial, detail=none, columnsize=0, prefix=5, tokenize="ascii tokenchars '+#'"
);
CREATE VIRTUAL TABLE grams USING fts5 (
    folded, content=texts, content_rowid=serial, detail=none, columnsize=0, tokenize="trigram case_sensitive 1"
);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (words, row);
CREATE TABLE vectors (
    serial INTEGER PRIMARY KEY AUTOINCREMENT, id INTEGER NOT NULL, model TEXT NOT NULL,
    signs BLOB NOT NULL, vector BLOB NOT NULL,
    UNIQUE (id, model)
);
CREATE TABLE registry (kind TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, name))
"""

# ---- Connections and locks -------------------------------------------------------------------------------------------


def connect(path: str, options: str = "", timeout: float = 0) -> sqlite3.Connection:
    if options:
        escaped = re.sub(r"[%?#]", lambda char: f"%{ord(char[0]):02X}", os.path.abspath(path).replace(os.sep, "/"))
        path = f"file://{'' if escaped.startswith('/') else '/'}{escaped}?{options}"
    return sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False, uri=bool(options))


def retry_while_busy(action: Callable[[], object], deadline: float) -> None:
    """Short random waits share a lock more fairly than SQLite's own back-off, which starves some writers."""
    while True:
        try:
            action()
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() >= deadline:
                raise
        time.sleep(0.0005 + os.urandom(1)[0] / 50_000)


SQLITE_ERRORS = (sqlite3.Error, UnicodeDecodeError)  # the second, when SQLite's message quotes damaged text


def is_damage(error: Exception) -> bool:
    phrases = ("malformed", "not a database", "corrupt", "file format", "no such", "vtable", "decode")
    cause = str(error).lower() or "decode"  # Python 3.9 drops a message that it cannot decode
    return isinstance(error, SQLITE_ERRORS) and any(phrase in cause for phrase in phrases)


def explain(error: Exception, path: str) -> StoreError:
    """Say what a failure means for the user. Python 3.9 has no SQLite error codes, so this goes by the text."""
    cause = (os.strerror(error.errno or 0) if isinstance(error, OSError) else str(error)).lower()
    if "locked" in cause:
        return BusyError(f"{path} is busy with a long write by another program. Nothing was changed: try again.")
    if is_damage(error) and re.fullmatch(r"replica-\w{8}\.db", os.path.basename(path)):
        advice = "It is damaged, but it is only a copy of the shared store. Delete it, and it is made again"
    elif is_damage(error):
        advice = "It is damaged, or not a database, and was left untouched. `restore FILE` brings back a backup"
    elif any(phrase in cause for phrase in ("full", "i/o error", "no space", "too large", "quota")):
        advice = "The disk may be full. Nothing that was saved earlier is lost: free some space and try again"
    elif any(
        phrase in cause for phrase in ("readonly", "read-only", "unable to open", "permission", "directory", "exists")
    ):
        advice = "It must be a file that you can write, in a folder that you can write"
    else:
        advice = "Nothing was changed"
    return StoreError(f"Cannot use {path}: {error}. {advice}.")


@contextmanager
def explained(path: str, *kinds: type[Exception]) -> Iterator[None]:
    """Raise a failure of SQLite or of the system, or only one of these `kinds`, as a StoreError about `path`."""
    kinds = kinds or (*SQLITE_ERRORS, OSError)
    try:
        yield
    except kinds as error:
        raise explain(error, path) from error


def stored_json(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError) as error:
        raise sqlite3.DatabaseError("a stored value is malformed") from error


def require_trigram() -> None:
    try:
        with closing(connect(":memory:")) as probe:
            probe.execute("CREATE VIRTUAL TABLE probe USING fts5 (text, tokenize=trigram)")
    except sqlite3.Error as error:
        raise StoreError(
            f"SQLite 3.34 or newer, built with FTS5, is needed. This Python has {sqlite3.sqlite_version} ({error})."
        ) from error


def schema_version(connection: sqlite3.Connection, path: str, expected: int = APPLICATION_ID) -> int:
    """The version of our schema in this database: 0 if it is empty, and an error if it is not ours to write."""
    application, version, objects = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchall()[0]
    if application == REPLICA_ID != expected:
        raise StoreError(f"{path} is the replica of a shared store. Use it through MEMORY_MCP_STORE_URL.")
    if application != expected and (application or objects):
        raise StoreError(
            f"{path} belongs to another program, and was left untouched. Point MEMORY_MCP_DB at a new file;"
            " if this one is a Memory Pulse database, `import FILE` then copies its memories."
        )
    if version > SCHEMA_VERSION:
        raise StoreError(
            f"{path} was written by a newer memory_mcp.py (format {version}; this one reads up to {SCHEMA_VERSION}),"
            " and was left untouched. Upgrade memory_mcp.py."
        )
    return int(version) if objects else 0


@contextmanager
def taking(lock: threading.Lock, deadline: float) -> Iterator[None]:
    if not lock.acquire(timeout=max(0, deadline - time.monotonic())):
        raise sqlite3.OperationalError("database is locked")
    try:
        yield
    finally:
        lock.release()


class FileLock:
    """A lock between threads and processes: a transaction on an empty database, which dies with its holder."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        self.turn = threading.Lock()
        self.connection: sqlite3.Connection | None = None

    @contextmanager
    def held(self, deadline: float) -> Iterator[None]:
        with taking(self.turn, deadline):
            try:
                if self.path:
                    retry_while_busy(partial(self._begin, self.path), deadline)
                yield
            finally:
                if self.connection:
                    self.connection.rollback()

    def _begin(self, path: str) -> None:
        if not self.connection:
            with explained(path):
                create_private_file(path)
            self.connection = connect(path)
        try:
            self.connection.execute("PRAGMA journal_mode=MEMORY").fetchall()
            self.connection.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            self._disconnect()
            raise StoreError(f"Cannot use {path}: {error}. It holds no data: delete it.") from error

    def _disconnect(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None

    def close(self) -> None:
        if self.turn.acquire(blocking=False):  # a thread that still waits for the lock must not hold up an exit
            self._disconnect()
            self.turn.release()


class ThreadState(threading.local):
    connection: sqlite3.Connection | None = None
    writing = False
    timeout: float | None = None  # in place of the database's own


class Seal:
    """Ties the log beside a database to the file that it was written for.

    SQLite finds a log by name alone, and applies it to whichever file then has the database's name. So the file holds
    a random seal and a count of its writes, and a note beside it repeats them. A file that has another seal, or is
    behind the note, is not the log's own. Without a note the log is trusted, and so a crash never costs a good log.
    The note also has the file's inode, so that a copy of both gets a seal of its own with its first write.
    """

    class Mark(NamedTuple):
        seal: int
        writes: int
        inode: int

    def __init__(self, database: str) -> None:
        self.database = database
        self.path = f"{database}.seal"

    def _noted(self) -> Mark | None:
        with suppress(OSError, TypeError, ValueError), open(self.path, "rb") as note:
            return self.Mark(*map(int, note.read(200).split()))
        return None

    def _found(self) -> Mark | None:
        """What the file says without its log. None if it cannot be read, as after a crash in a checkpoint."""
        try:
            with closing(connect(self.database, "immutable=1")) as file:
                rows = dict(file.execute("SELECT name, seq FROM sqlite_sequence").fetchall())
            return self.Mark(int(rows.get("seal", 0)), int(rows.get("writes", 0)), os.stat(self.database).st_ino)
        except (*SQLITE_ERRORS, OSError, TypeError, ValueError) as error:
            is_foreign = "no such table" in str(error) or "not a database" in str(error)
            return self.Mark(0, 0, 0) if is_foreign else None

    def is_broken(self) -> bool:
        noted, found = self._noted(), self._found()
        return bool(noted and found and (found.seal != noted.seal or found.writes < noted.writes))

    @staticmethod
    def count_write(connection: sqlite3.Connection) -> None:
        connection.execute("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'writes'")

    def renew(self, connection: sqlite3.Connection) -> None:
        """Bring the note up to date, or seal a file that is new here. The caller holds the write lock."""
        noted, found = self._noted(), self._found()
        if not found:
            return
        if not noted or (noted.seal, noted.inode) != (found.seal, found.inode):
            self.forget()
            seal = int.from_bytes(os.urandom(6), "big")
            self.take_out(connection)
            connection.execute("INSERT INTO sqlite_sequence VALUES ('seal', ?), ('writes', 0)", (seal,))
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            found = self._found()
            if not found or found.seal != seal:  # a reader holds the checkpoint back, so a later write will try again
                return
        if found != noted:
            with suppress(OSError):
                create_private_file(self.path)
                with open(self.path, "r+b") as note:  # in place, since emptying a file makes some systems flush it
                    note.write(b"%20d %20d %40d\n" % found)

    @staticmethod
    def take_out(connection: sqlite3.Connection) -> None:
        """The seal lies in this table because that has only one page, which no crash can leave half written."""
        connection.execute("DELETE FROM sqlite_sequence WHERE name IN ('seal', 'writes')")

    def forget(self) -> None:
        """Remove the note, before the file is rewritten on purpose."""
        with suppress(FileNotFoundError):
            os.remove(self.path)
            flush_to_disk(os.path.dirname(self.path))

    def set_log_aside(self) -> str | None:
        """Returns where the log is kept, if it held anything. The caller holds the write lock."""
        import shutil

        log_path, kept = f"{self.database}-wal", None
        with suppress(FileNotFoundError):
            if os.path.getsize(log_path):
                kept = shutil.copy(log_path, f"{log_path}.orphaned-{to_millis(now())}")
                flush_to_disk(kept)
                os.truncate(log_path, 0)  # or a connection that has it open would apply it on closing
            os.remove(log_path)
        with suppress(FileNotFoundError):
            os.remove(f"{self.database}-shm")
        self.forget()
        return kept

    def logs_set_aside(self) -> list[str]:
        folder, name = os.path.split(self.database)
        return [os.path.join(folder, other) for other in names_in(folder) if other.startswith(f"{name}-wal.orphaned")]


class FileState(NamedTuple):
    """What changes when a file does. All is -1 if there is no file."""

    inode: int = -1
    size: int = -1
    changed_at: int = -1


class FileWatch:
    """Notices when a database's file has been moved, replaced or deleted, and then parts it from the log."""

    def __init__(self, seal: Seal, is_open: Callable[[], bool]) -> None:
        """`is_open` tells whether this process has a connection to the file."""
        self._seal = seal
        self._path = seal.database
        self._in_memory = self._path == ":memory:"
        self._is_open = is_open
        self._checked: FileState | None = None  # when the file was last found to be the log's own
        self._sealed: FileState | None = None  # and when the seal was last renewed
        self.news = ""  # what the next reply must tell the user

    def state(self, suffix: str = "") -> FileState:
        """The state of the file, or of a side file."""
        if not self._in_memory:
            with suppress(OSError):
                status = os.stat(self._path + suffix)
                return FileState(status.st_ino, status.st_size, status.st_mtime_ns)
        return FileState()

    def inodes(self) -> tuple[int, int]:
        return self.state().inode, self.state("-wal").inode

    def is_in_place(self) -> bool:
        """Whether the file is there or was never there, and is the one that the seal's note and the log belong to."""
        if self._in_memory or (state := self.state()) == self._checked:
            return True
        if state.inode < 0:
            return not (self._is_open() or os.path.exists(f"{self._path}-wal") or os.path.exists(self._seal.path))
        if self._seal.is_broken():
            return False
        self._checked = state
        return True

    def is_still(self, inodes: tuple[int, int]) -> bool:
        """Whether a connection that has these inodes open is still a connection to the store."""
        return inodes == self.inodes() and self.is_in_place()

    def renew_seal(self, connection: sqlite3.Connection) -> None:
        """Only a checkpoint changes the file, so this is seldom needed. One of an earlier format is left alone."""
        is_current = self._sealed == self.state() and os.path.exists(self._seal.path)
        if self._in_memory or is_current or connection.in_transaction:
            return
        if connection.execute("PRAGMA user_version").fetchall() == [(SCHEMA_VERSION,)]:
            with suppress(sqlite3.OperationalError):  # a full disk must not hide a write that was made
                self._seal.renew(connection)
                self._sealed = self.state()

    def part_from_log(self) -> bool:
        """Go on without the log of a file that was replaced or deleted. One that was only moved may come back.

        The caller holds the write lock. False if another process has seen to it.
        """
        if self.is_in_place():
            return False
        was_moved = not (os.path.exists(self._path) or self._was_deleted())
        least_in_use = 1 if sys.platform == "darwin" else 0  # Apple's SQLite leaves an empty log behind on closing
        if was_moved and (self._is_open() or self.state("-wal").size >= least_in_use):
            raise StoreError(
                f"{self._path} has been moved or deleted while in use, and its latest saves are in its log. Nothing is"
                " lost if you move it back. To keep it elsewhere, stop its servers and move its -wal file with it. To"
                " start afresh, stop them and delete that file."
            )
        if kept := self._seal.set_log_aside():
            self.news = (
                f"{self._path} was replaced or deleted while in use. The latest saves to the earlier file are not in"
                f" this one. They are in {kept}. If you still have the earlier file, rename that log to be its -wal"
                " file. Without it, the log is of no use."
            )
            log(self.news)
        return True

    def _was_deleted(self) -> bool:
        """Only Linux tells, and only of a file that this process has open."""
        folder = "/proc/self/fd"
        return f"{self._path} (deleted)" in (os.path.realpath(os.path.join(folder, name)) for name in names_in(folder))


class Database:
    """One SQLite file, shared by any number of threads and processes. It is opened on first use.

    Every write and checkpoint also holds a lock outside the file. Without it, SQLite before 3.51.3 can lose committed
    pages when one process checkpoints while another restarts the log.
    """

    APPLICATION = APPLICATION_ID
    MAX_IDLE = 16  # connections

    def __init__(self, path: str, timeout: float, *, any_version: bool = False) -> None:
        """`timeout` is how long a write waits for others. Without `any_version`, an old file raises OutdatedError."""
        self.any_version = any_version
        self.in_memory = path == ":memory:"
        self.path = path if self.in_memory else os.path.realpath(path)
        self.timeout = timeout
        self.write_lock = FileLock(None if self.in_memory else f"{self.path}.lock")
        self.thread = ThreadState()
        self.seal = Seal(self.path)
        self.watch = FileWatch(self.seal, lambda: bool(self.idle or self.thread.connection))
        self.idle: list[tuple[sqlite3.Connection, tuple[int, int]]] = []  # each with the inodes that it has open
        self.sole_user = threading.Lock()  # a database in memory has only one connection
        self.writers = threading.Lock()  # they queue before taking a connection, so a crowd needs few open files
        self.after_commit: Callable[[], None] | None = None
        self.process = os.getpid()
        self.closed = False

    @property
    def connection(self) -> sqlite3.Connection:
        """The connection of this thread's transaction."""
        assert self.thread.connection
        return self.thread.connection

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Run one statement to its end, in this thread's transaction if it has one."""
        if self.thread.connection:
            return self.thread.connection.execute(sql, values).fetchall()
        with self.borrowed() as connection:
            return connection.execute(sql, values).fetchall()

    def insert(self, sql: str, *values: object) -> int:
        """The id of the new row."""
        self.rows(sql, *values)
        return int(self.rows("SELECT last_insert_rowid()")[0][0])

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        return next(iter(self.column(sql, *values)), None)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Everything read inside comes from one moment."""
        if self.thread.connection:
            yield
            return
        with self.borrowed() as connection:
            connection.execute("BEGIN")
            yield

    @contextmanager
    def writing(self, *, durable: bool = True, commit: bool = True, local: bool = False) -> Iterator[None]:
        """All or nothing, and on disk when it ends.

        Without `durable`, it waits neither for a lock nor for the disk. With `local`, it changes only what a replica
        keeps to itself.
        """
        if self.thread.writing:
            yield
            return
        timeout = min(self.timeout, self.thread.timeout or math.inf) if durable else 0
        deadline = time.monotonic() + timeout
        with self.exclusive(timeout):
            begin = self.transaction if local else partial(self._shared_transaction, deadline)
            with begin(durable=durable, commit=commit):
                yield
        if self.after_commit and durable:
            self.after_commit()

    @contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        """Shorten the time that this thread's writes wait for others."""
        self.thread.timeout = seconds
        try:
            yield
        finally:
            self.thread.timeout = None

    @contextmanager
    def transaction(self, *, durable: bool = True, commit: bool = True) -> Iterator[None]:
        """A transaction on this file alone, for a caller who is inside `exclusive`."""
        self.rows(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        self.rows("BEGIN IMMEDIATE")
        if self.value("PRAGMA user_version") != SCHEMA_VERSION:  # raises if a newer release has upgraded the file
            schema_version(self.connection, self.path, self.APPLICATION)
        self.thread.writing = True
        changes = self.connection.total_changes
        yield
        if commit:
            if self.connection.total_changes != changes:
                Seal.count_write(self.connection)
            self.rows("COMMIT")

    def _shared_transaction(self, deadline: float, *, durable: bool, commit: bool) -> AbstractContextManager[None]:
        """A transaction that everyone who uses the store will see. A Replica has more to do here."""
        return self.transaction(durable=durable, commit=commit)

    def clock(self) -> datetime:
        """The time by which expired entries are removed."""
        return now()

    @contextmanager
    def exclusive(self, timeout: float) -> Iterator[sqlite3.Connection]:
        """A connection, while no other thread or process of ours writes."""
        self._check_usable()
        deadline = time.monotonic() + timeout
        while True:
            with ExitStack() as held:
                with explained(self.path):
                    held.enter_context(taking(self.writers, deadline))
                connection, inodes = held.enter_context(self.borrowed()), self.watch.inodes()
                held.enter_context(self.write_lock.held(deadline))
                if not self.watch.is_still(inodes):  # it was replaced while we waited
                    continue
                connection.execute(f"PRAGMA busy_timeout={int(timeout * 1000)}")
                held.callback(connection.execute, f"PRAGMA busy_timeout={int(self.timeout * 1000)}")
                held.callback(connection.rollback)
                self.watch.renew_seal(connection)
                yield connection
                if not self.watch.is_still(inodes):
                    raise StoreError(f"{self.path} was moved or replaced during a write, which may not be in it.")
                self.watch.renew_seal(connection)
                return

    def _check_usable(self) -> None:
        if self.closed:
            raise StoreError("This Memory is closed.")
        if self.thread.connection:
            raise StoreError("This cannot be done during an import or an export.")
        if self.process != os.getpid():  # the child has the connections, but not their locks
            raise StoreError("A Memory cannot be used after fork(). Close it before forking, and open it again after.")

    @contextmanager
    def borrowed(self) -> Iterator[sqlite3.Connection]:
        self._check_usable()
        with self.sole_user if self.in_memory else nullcontext():
            with explained(self.path):
                connection, inodes = self._idle_or_new()
            self.thread.connection, reusable = connection, True
            try:
                yield connection
            except SQLITE_ERRORS as error:
                if not (reusable := self.in_memory or "locked" in str(error)):
                    self.disconnect()  # the others may have cached the damage too, and would keep a restore out
                raise explain(error, self.path) from error
            finally:
                self.thread.connection, self.thread.writing = None, False
                with suppress(sqlite3.Error):
                    connection.rollback()
                if reusable and not self.closed and len(self.idle) < self.MAX_IDLE:
                    self.idle.append((connection, inodes))
                else:
                    connection.close()

    def _idle_or_new(self) -> tuple[sqlite3.Connection, tuple[int, int]]:
        if not self.watch.is_in_place():
            # Taking the lock would make the folder anew, if that is what was moved.
            has_folder = os.path.isdir(os.path.dirname(self.path))
            with self.write_lock.held(time.monotonic() + self.timeout) if has_folder else nullcontext():
                if self.watch.part_from_log():
                    self.disconnect()
        with suppress(IndexError):
            while True:
                connection, inodes = self.idle.pop()
                if inodes == self.watch.inodes() and self.watch.state().size:  # else replaced, or emptied
                    return connection, inodes
                connection.close()
        if not self.in_memory:
            create_private_file(self.path)
        connection = connect(self.path, timeout=self.timeout)
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection, self.watch.inodes()

    def _prepare(self, connection: sqlite3.Connection) -> None:
        require_trigram()
        if self.watch.state().size == 1:  # SQLite would take it for empty, and write over it
            raise sqlite3.DatabaseError("file is not a database")
        version = schema_version(connection, self.path, self.APPLICATION)  # first: another's file must not change
        if 0 < version < SCHEMA_VERSION and not self.any_version:
            raise OutdatedError(f"{self.path} needs an upgrade, which the next server or command will make.")
        for setting in ("synchronous=FULL", "fullfsync=ON", "secure_delete=ON", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {setting}").fetchall()
        for setting in (f"journal_size_limit={16 * MIB}", "cache_size=-8000"):  # the cache, in KiB, fills only with use
            connection.execute(f"PRAGMA {setting}").fetchall()
        if version and connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
            return
        deadline = time.monotonic() + self.timeout
        with self.write_lock.held(deadline):
            # Only a brief reader is worth waiting for here: a server on a file that was emptied never lets go.
            connection.execute("PRAGMA busy_timeout=0")
            soon = min(deadline, time.monotonic() + 5)
            retry_while_busy(lambda: connection.execute("PRAGMA journal_mode=WAL").fetchall(), soon)
            connection.execute(f"PRAGMA busy_timeout={int(self.timeout * 1000)}")
            connection.execute("BEGIN IMMEDIATE")
            if not schema_version(connection, self.path, self.APPLICATION):
                for statement in SCHEMA.split(";"):
                    connection.execute(statement)
                Identity.stamp(connection, "id")
                connection.execute(f"PRAGMA application_id={self.APPLICATION}")
                connection.execute(f"PRAGMA user_version={SCHEMA_VERSION}")
            connection.execute("COMMIT")

    def size(self) -> int:
        return int(self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def owns(self, path: str) -> bool:
        """Whether `path` is the database or one of its side files, none of which may be opened as a plain file."""
        for own in (self.path + suffix for suffix in ("", "-wal", "-shm", ".lock", ".backup-lock", ".seal")):
            with suppress(OSError, ValueError):
                if os.path.normcase(os.path.realpath(path)) == os.path.normcase(own):
                    return True
                if os.path.samefile(path, own) and os.stat(own).st_ino:  # on Windows, 0 means that it is not known
                    return True
        return False

    def check(self) -> None:
        """Raise unless every page is sound, and both text indexes match the text."""
        with self.borrowed() as connection:
            check_pages(connection)
        with self.exclusive(self.timeout) as connection:
            check_text_indexes(connection, against_text=True)

    def scrub(self) -> bool:
        """Leave no trace of deleted rows in the file or its log. False if a reader kept the log in use."""
        with self.exclusive(self.timeout) as connection:
            self.seal.forget()
            connection.execute("VACUUM")
            emptied = empty_log(connection)
            if not self.in_memory:
                flush_to_disk(f"{self.path}-wal")  # or a power cut would bring the log back
            return emptied

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self.idle.pop()[0].close()

    def close(self) -> None:
        """The last connection to close applies the log, so that must still be the file's own."""
        if self.idle and not self.watch.is_in_place() and os.path.exists(self.path):
            with suppress(StoreError, OSError, *SQLITE_ERRORS), self.write_lock.held(time.monotonic() + 1):
                self.watch.part_from_log()
                self.disconnect()
        self.closed = True
        self.disconnect()
        self.write_lock.close()


def check_pages(connection: sqlite3.Connection) -> None:
    if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchall()[0][0]) != "ok":
        raise sqlite3.DatabaseError(f"malformed ({one_line(verdict)})")


def check_text_indexes(connection: sqlite3.Connection, *, against_text: bool) -> None:
    """An older SQLite's own check does not look inside them. This one changes nothing, but needs to be able to."""
    for index in ("words", "grams"):
        connection.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', ?)", (against_text,))


def empty_log(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA busy_timeout=5000")
    return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]


# ---- The registry ----------------------------------------------------------------------------------------------------


class Register(Generic[T]):
    """One kind of small JSON value that is not a memory, by name. Each kind has one class that writes it."""

    SHARED_KINDS = ("namespace", "group", "usage", "user", "purged", "purge", "delivered")

    def __init__(self, db: Database, kind: str) -> None:
        self.db = db
        self.kind = kind

    def get(self, name: str) -> T | None:
        return self._select("AND name = ?", name).get(name)

    def all(self) -> dict[str, T]:
        return self._select("ORDER BY name")

    def _select(self, rest: str, *values: str) -> dict[str, T]:
        with self.db.reading():
            rows = self.db.rows(f"SELECT name, value FROM registry WHERE kind = ? {rest}", self.kind, *values)
            return {name: stored_json(value) for name, value in rows}

    @classmethod
    def is_shared(cls, kind: str, name: str) -> bool:
        """Whether all machines have an item. Of a project's marks, only its remote means the same on each."""
        return kind in cls.SHARED_KINDS or (kind == "project" and name.startswith("remote:"))

    def put(self, name: str, value: T) -> None:
        with self.db.writing(local=not self.is_shared(self.kind, name)):
            self.put_with(self.db.connection, self.kind, name, dump_json(value))

    def remove(self, name: str) -> None:
        with self.db.writing(local=not self.is_shared(self.kind, name)):
            self.put_with(self.db.connection, self.kind, name, None)

    @staticmethod
    def put_with(connection: sqlite3.Connection, kind: str, name: str, text: str | None) -> None:
        """Set an item to some JSON, or with None remove it."""
        if text is None:
            connection.execute("DELETE FROM registry WHERE kind = ? AND name = ?", (kind, name))
        else:
            connection.execute("INSERT OR REPLACE INTO registry VALUES (?, ?, ?)", (kind, name, text))


class Identity:
    """What a file says about itself: its `id`, a `generation` that each restore changes, and what it is a backup of."""

    def __init__(self, db: Database) -> None:
        self._register: Register[str] = Register(db, "store")

    def generation(self) -> str | None:
        return self._register.get("generation")

    def origin(self) -> str:
        """What this file's backups record."""
        return json.dumps([self._register.db.path, self._register.get("id")])

    @staticmethod
    def stamp(connection: sqlite3.Connection, name: str, text: str = "") -> None:
        """Set one item in a file that is being made. Without `text`, it gets a random value."""
        Register.put_with(connection, "store", name, text or json.dumps(os.urandom(8).hex()))


# ======================================================================================================================
# Tables
# ======================================================================================================================
# A class for each table, and `Store`, which holds them all. They keep the indexes in step with the entries and know no
# rules: above this layer only the Ledger calls their writing methods. A condition always applies before a limit.

# ---- Entries and links -----------------------------------------------------------------------------------------------

ENTRY_COLUMNS = ", ".join(Entry._fields)
LAST_ID = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'entries'"
ORDERS = {
    "recent": "updated_at DESC, id DESC",
    "oldest": "updated_at, id",
    "hits": "hits DESC, updated_at DESC, id DESC",
    "stale": "hits, updated_at, id",
    "first created": "created_at, id",
    "last created": "created_at DESC, id DESC",
    "address": "namespace, key",
    "repeated": "(SELECT count(*) FROM sources s WHERE s.id = e.id AND kind IN ('message', 'repeat')) DESC,"
    " updated_at DESC, id DESC",
}


def entry_to_row(entry: Entry) -> list[Any]:
    row = entry._asdict()
    for name in ("created_at", "updated_at", "expires_at"):
        row[name] = row[name] and to_millis(row[name])
    for name in ("tags", "keywords", "meta", "details"):
        row[name] = dump_json(row[name]) if row[name] else None
    return list(row.values())


def entry_from_row(values: Sequence[Any]) -> Entry:
    row = dict(zip(Entry._fields, values))
    try:
        for name in ("created_at", "updated_at", "expires_at"):
            row[name] = None if row[name] is None else from_millis(row[name])
        for name in ("tags", "keywords"):
            row[name] = tuple(json.loads(row[name])) if row[name] else ()
        row["meta"] = json.loads(row["meta"]) if row["meta"] else {}
        row["details"] = row["details"] and json.loads(row["details"])
    except (ValueError, TypeError, OverflowError) as error:
        raise sqlite3.DatabaseError(f"entry {row['id']} is malformed") from error
    return Entry(**row)


def placeholders(values: Sequence[object]) -> str:
    """A placeholder for each, so that the statement can be reused. SQLite allows 32,766."""
    return ", ".join("?" * len(values))


def tag_form(tag: str) -> str:
    """A tag as it is indexed and compared."""
    return simplified(tag.casefold())


def where(wanted: Filter, *, probing: bool = False) -> tuple[str, list[object]]:
    """`wanted` as a condition on `entries e`. `probing` suits a test of a few known rows; else tags may lead."""
    clauses: list[str] = []
    values: list[object] = []

    def add(clause: str, *arguments: object) -> None:
        if arguments and arguments != (None,):
            clauses.append(clause.replace("...", placeholders(arguments)))
            values.extend(arguments)

    tagged = "e.id IN (SELECT id FROM tags WHERE tag IN (...))"
    if probing:
        tagged = "EXISTS (SELECT 1 FROM tags WHERE tags.id = e.id AND tag IN (...))"
    add("(e.expires_at IS NULL OR e.expires_at > ?)", to_millis(now()))
    or_fix = " OR e.status = 'pending' AND e.type = 'solution'" if wanted.with_fixes else ""
    add(f"(e.status IN (...){or_fix})", *wanted.statuses)
    add("e.namespace IN (...)", *wanted.namespaces)
    add("e.namespace NOT IN (...)", *wanted.not_namespaces)
    add("e.type IN (...)", *wanted.types)
    add("e.type NOT IN (...)", *wanted.not_types)
    moment = "e.created_at" if wanted.by_creation else "e.updated_at"
    add(f"{moment} >= ?", wanted.since and to_millis(wanted.since))
    add(f"{moment} < ?", wanted.until and to_millis(wanted.until))
    add("e.episode = ? AND e.episode != ''", wanted.episode)
    add("e.episode != ?", wanted.not_episode)
    add("e.source = ?", wanted.source)
    add("instr(e.meta, ?)", wanted.role and f'"role":"{wanted.role}"')
    if wanted.captured:
        clauses.append(CAPTURED_FACT)
    add("(e.namespace = ? OR e.type != 'message' AND (e.type != 'episode' OR e.source != 'hook'))", wanted.messages_of)
    add(tagged, *map(tag_form, wanted.any_tags))
    for tag in wanted.tags:
        add(tagged, tag_form(tag))
    if wanted.open is not None:
        clauses.append(OPEN_EPISODE if wanted.open else f"NOT coalesce({OPEN_EPISODE}, 0)")
    add("e.hits = ?", 0 if wanted.unfetched else None)
    add(f"NOT {tagged}", PINNED_TAG if wanted.unpinned else None)
    return " AND ".join(clauses), values


def entries_for(wanted: Filter) -> str:
    """The table to read. SQLite keeps no statistics here, and would not choose this small index by itself."""
    return "entries e INDEXED BY captured_facts" if wanted.captured else "entries e"


def digest(entry: Entry) -> int:
    """A checksum by which repeats are found. The same words in another conversation are a new message."""
    return checksum(f"{entry.namespace} {entry.episode if entry.type == 'message' else ''} {entry.content}")


class EntryTable:
    """Entries and their earlier versions. A write keeps the indexes in step."""

    def __init__(self, db: Database, index: TextIndex) -> None:
        self.db = db
        self.index = index

    def _select(self, rest: str, *values: object) -> list[Entry]:
        with self.db.reading():
            return [entry_from_row(row) for row in self.db.rows(f"SELECT {ENTRY_COLUMNS} FROM {rest}", *values)]

    def at(self, namespace: str, key: str) -> Entry | None:
        """Whatever is at an address, even a tombstone or an expired entry."""
        return next(iter(self._select("entries WHERE key = ? AND namespace = ?", key, namespace)), None)

    def with_key(self, key: str) -> list[Entry]:
        return self._select("entries WHERE key = ?", key)

    def with_ids(self, ids: Sequence[int]) -> list[Entry]:
        with self.db.reading():
            return list(self.each(ids))

    def each(self, ids: Sequence[int]) -> Iterator[Entry]:
        """As `with_ids`, with only a few in memory at a time."""
        for start in range(0, len(ids), 50):
            batch = ids[start : start + 50]
            found = {entry.id: entry for entry in self._select(f"entries WHERE id IN ({placeholders(batch)})", *batch)}
            yield from (found[number] for number in batch if number in found)

    def with_content_of(self, entry: Entry, statuses: Sequence[str], *, same_time: bool = False) -> list[Entry]:
        """Entries with the same content and namespace: those most like it in other ways first, then the newest."""
        condition, values = where(Filter(statuses=tuple(statuses)))
        if same_time:
            condition, values = f"{condition} AND created_at = ?", [*values, to_millis(entry.created_at)]
        likeness = "type = ? AND details IS ? DESC, (expires_at IS NULL) = ? DESC"
        rest = (
            f"entries e INDEXED BY entries_by_digest WHERE digest = ? AND namespace = ? AND content = ? AND {condition}"
            f" ORDER BY {likeness}, created_at DESC LIMIT 20"
        )
        details = dump_json(entry.details) if entry.details else None
        same = digest(entry), entry.namespace, entry.content
        return self._select(rest, *same, *values, entry.type, details, not entry.expires_at)

    def with_key_like(self, key: str, wanted: Filter) -> list[Entry]:
        """The entries whose keys sort nearest to `key`."""
        condition, values = where(wanted, probing=True)
        return [
            entry
            for side in ("key >= ? ORDER BY key", "key < ? ORDER BY key DESC")
            for entry in self._select(f"entries e WHERE {condition} AND {side} LIMIT 10", *values, key)
        ]

    def each_stored(self, namespace: str | None = None) -> Iterator[Entry]:
        """Every entry, or all of a namespace, even if expired: in the order of their ids, a few in memory at a time."""
        return self.each(
            self.db.column("SELECT id FROM entries WHERE namespace = coalesce(?, namespace) ORDER BY id", namespace)
        )

    def expired(self, limit: int, moment: datetime) -> list[Entry]:
        return self._select("entries WHERE expires_at <= ? LIMIT ?", to_millis(moment), limit)

    def count_expired(self) -> int:
        return int(self.db.value("SELECT count(*) FROM entries WHERE expires_at <= ?", to_millis(now())))

    def earlier_versions(self, entry: Entry) -> list[Entry]:
        return self._select("versions WHERE id = ? ORDER BY version DESC", entry.id) if entry.version > 1 else []

    def ids(self, wanted: Filter, order: str | None = None, limit: int = -1, offset: int = 0) -> list[int]:
        condition, values = where(wanted)
        ordering = f"ORDER BY {ORDERS[order]}" if order else ""
        sql = f"SELECT id FROM {entries_for(wanted)} WHERE {condition} {ordering} LIMIT ? OFFSET ?"
        return self.db.column(sql, *values, limit, offset)

    def select(self, wanted: Filter, order: str = "recent", limit: int = -1, offset: int = 0) -> list[Entry]:
        with self.db.reading():
            return self.with_ids(self.ids(wanted, order, limit, offset))

    def scan(self, wanted: Filter, after: int = 0) -> Iterator[Entry]:
        """Entries in the order of their ids, a few in memory at a time."""
        condition, values = where(wanted, probing=True)
        rest = f"entries e NOT INDEXED WHERE {condition} AND id > ? ORDER BY id LIMIT 50"
        while batch := self._select(rest, *values, after):
            yield from batch
            after = batch[-1].id

    def count(self, wanted: Filter) -> int:
        condition, values = where(wanted)
        return int(self.db.value(f"SELECT count(*) FROM entries e WHERE {condition}", *values))

    def count_by(self, field: str, wanted: Filter) -> dict[str, int]:
        """Counts per namespace, type, tag or quarter of an hour (which lies in one day in any zone), largest first."""
        group = {"quarter": "CAST(updated_at / 900000 * 900000 AS TEXT)"}.get(field, field)
        tables = "entries e JOIN tags USING (id)" if field == "tag" else "entries e"
        condition, values = where(wanted)
        sql = f"SELECT {group}, count(*) FROM {tables} WHERE {condition} GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(self.db.rows(sql, *values))

    def namespaces(self) -> list[str]:
        return self.db.column("SELECT DISTINCT namespace FROM entries")

    def last_id(self) -> int:
        return int(self.db.value(LAST_ID))

    def skip_ids_to(self, last_id: int) -> None:
        """Give out no id up to this one."""
        if last_id > self.last_id():
            self.db.rows("DELETE FROM sqlite_sequence WHERE name = 'entries'")
            self.db.rows("INSERT INTO sqlite_sequence VALUES ('entries', ?)", last_id)

    def insert(self, entry: Entry) -> Entry:
        """An entry whose id is 0 gets the next one."""
        row = [entry.id or None, *entry_to_row(entry)[1:], digest(entry)]
        sql = f"INSERT INTO entries ({ENTRY_COLUMNS}, digest) VALUES ({placeholders(row)})"
        entry = entry._replace(id=self.db.insert(sql, *row))
        self.index.put(entry)
        return entry

    def mirror(self, entry: Entry, versions: Iterable[Entry]) -> None:
        """Make an entry just what it is on another machine.

        Whatever has its address here has moved or gone there, and is parked until its own record comes.
        """
        park = "UPDATE entries SET key = char(0) || id WHERE key = ? AND namespace = ? AND id != ?"
        self.db.rows(park, entry.key, entry.namespace, entry.id)
        if self.db.rows("SELECT 1 FROM entries WHERE id = ?", entry.id):
            self.db.rows("DELETE FROM versions WHERE id = ?", entry.id)
            self.update(entry)
        else:
            self.insert(entry)
        for version in versions:
            self.keep_version(version)

    def update(self, entry: Entry) -> Entry:
        """Overwrite the current version. Keeping the one that was there is the caller's business."""
        _, *row = entry_to_row(entry)
        columns = ", ".join(f"{name} = ?" for name in Entry._fields[1:])
        self.db.rows(f"UPDATE entries SET {columns}, digest = ? WHERE id = ?", *row, digest(entry), entry.id)
        self.index.put(entry)
        return entry

    def refile(self, entry: Entry, namespace: str, key: str) -> Entry:
        """Give an entry another address, as if it had always had it."""
        sql = "UPDATE versions SET namespace = ?, key = ? WHERE id = ? AND namespace = ? AND key = ?"
        self.db.rows(sql, namespace, key, entry.id, entry.namespace, entry.key)
        return self.update(entry._replace(namespace=namespace, key=key))

    def rename_in_history(self, old: str, new: str) -> None:
        self.db.rows("UPDATE versions SET namespace = ? WHERE namespace = ?", new, old)

    def align_history(self) -> None:
        """Give versions their entry's address, unless it was moved. In schema 1, a rename left them the old one."""
        self.db.rows(
            "UPDATE versions SET (namespace, key) = (SELECT namespace, key FROM entries WHERE id = versions.id)"
            " WHERE id NOT IN (SELECT id FROM entries WHERE operation = 'moved')"
            " AND id NOT IN (SELECT id FROM versions WHERE operation = 'moved')"
        )

    def delete(self, entry_id: int) -> None:
        self.index.remove(entry_id)
        self.db.rows("DELETE FROM entries WHERE id = ?", entry_id)

    def keep_version(self, entry: Entry) -> None:
        row = entry_to_row(entry)
        self.db.rows(f"INSERT OR REPLACE INTO versions ({ENTRY_COLUMNS}) VALUES ({placeholders(row)})", *row)

    def trim_versions(self, entry: Entry, most: int) -> None:
        newest = "SELECT version FROM versions WHERE id = ? ORDER BY version DESC LIMIT ?"
        self.db.rows(f"DELETE FROM versions WHERE id = ? AND version NOT IN ({newest})", entry.id, entry.id, most)

    def drop_expiring_versions(self, entry: Entry) -> None:
        self.db.rows("DELETE FROM versions WHERE id = ? AND expires_at IS NOT NULL", entry.id)

    def add_hits(self, entry_id: int, hits: int) -> None:
        self.db.rows("UPDATE entries SET hits = hits + ? WHERE id = ?", hits, entry_id)


class LinkTable:
    """Links. They outlast a tombstone at either end, so that a rollback brings them back."""

    ENDS = "SELECT 1 FROM entries WHERE id IN (links.source, links.target)"
    ALIVE = f"NOT EXISTS ({ENDS} AND (status = 'deleted' OR expires_at <= ?))"  # at a given time
    TOUCHING = f"(? IS NULL OR EXISTS ({ENDS} AND +namespace = ?))"  # a namespace, if one is given
    ONE_LINK = "source = ? AND relation = ? AND target = ?"

    def __init__(self, db: Database, entries: EntryTable) -> None:
        self.db = db
        self.entries = entries

    def _select(self, rest: str, *values: object) -> list[Link]:
        with self.db.reading():
            rows = self.db.rows(f"SELECT source, relation, target, meta, created_at FROM links {rest}", *values)
            ids = list({row[end] for row in rows for end in (0, 2)})
            ends = {entry.id: entry for entry in self.entries.with_ids(ids)}
            if len(ends) < len(ids):
                raise sqlite3.DatabaseError("a link is malformed")
            return [
                Link(ends[source], relation, ends[target], stored_json(meta), from_millis(created))
                for source, relation, target, meta, created in rows
            ]

    def of(self, entry: Entry, limit: int = -1, relation: str | None = None) -> list[Link]:
        """The links from and to an entry, with any relation or with one, whose ends are both alive."""
        rest = f"WHERE (source = ? OR target = ?) AND relation = coalesce(?, relation) AND {self.ALIVE}"
        return self._select(f"{rest} ORDER BY rowid LIMIT ?", entry.id, entry.id, relation, to_millis(now()), limit)

    def newest(self, namespace: str | None, limit: int) -> list[Link]:
        rest = f"WHERE {self.ALIVE} AND {self.TOUCHING} ORDER BY rowid DESC LIMIT ?"
        return self._select(rest, to_millis(now()), namespace, namespace, limit)

    def with_relation(self, relation: str, *, source: Entry | None = None, target: Entry | None = None) -> list[Link]:
        """The links from `source`, or else to `target`, even if an end is deleted."""
        end = source or target
        assert end
        return self._select(f"WHERE {'source' if source else 'target'} = ? AND relation = ?", end.id, relation)

    def scan(self) -> Iterator[Link]:
        """Every link, oldest first, in an order that is the same on every machine."""
        order = "ORDER BY created_at, source, target, relation"
        rowids = self.db.column(f"SELECT rowid FROM links {order}")
        for start in range(0, len(rowids), 200):
            batch = rowids[start : start + 200]
            yield from self._select(f"WHERE rowid IN ({placeholders(batch)}) {order}", *batch)

    def row(self, source: int, relation: str, target: int) -> Sequence[Any] | None:
        """When a link was made, and its meta, as they are stored."""
        rows = self.db.rows(f"SELECT created_at, meta FROM links WHERE {self.ONE_LINK}", source, relation, target)
        return next(iter(rows), None)

    def mirror(self, source: int, relation: str, target: int, row: Sequence[Any] | None) -> None:
        """Make a link just what it is on another machine. An end may have gone since, and the link with it."""
        self.db.rows(f"DELETE FROM links WHERE {self.ONE_LINK}", source, relation, target)
        if row:
            sql = "INSERT INTO links SELECT ?, ?, ?, ?, ? WHERE (SELECT count(*) FROM entries WHERE id IN (?, ?)) = 2"
            self.db.rows(sql, source, relation, target, *row, source, target)

    def count(self, namespace: str | None) -> int:
        sql = f"SELECT count(*) FROM links WHERE {self.ALIVE} AND {self.TOUCHING}"
        return int(self.db.value(sql, to_millis(now()), namespace, namespace))

    def has(self, source: Entry, relation: str, target: Entry) -> bool:
        return bool(self.row(source.id, relation, target.id))

    def add(self, link: Link) -> None:
        ends = link.source.id, link.relation, link.target.id
        sql = "INSERT INTO links VALUES (?, ?, ?, ?, ?) ON CONFLICT (source, target, relation) "
        sql += "DO UPDATE SET meta = excluded.meta"
        self.db.rows(sql, *ends, to_millis(link.created_at), dump_json(link.meta))

    def remove(self, link: Link) -> None:
        self.mirror(link.source.id, link.relation, link.target.id, None)

    def remove_all(self, entry: Entry) -> None:
        """Remove an entry's links, but for those that keep other entries hidden."""
        self.db.rows("DELETE FROM links WHERE (source = ?1 AND relation != ?2) OR target = ?1", entry.id, HIDES)


class SourceTable:
    """Where each entry came from. An entry may have many sources, which go when it is erased."""

    LOCAL_KINDS = ("file", "import")  # a replica keeps these to itself
    BELOW = "(name = ?1 OR name > ?1 || '/' AND name < ?1 || '0') AND kind = 'file'"  # "0" follows "/"

    def __init__(self, db: Database) -> None:
        self.db = db

    def _select(self, condition: str, *values: object) -> list[Source]:
        return list(map(Source._make, self.db.rows(f"SELECT * FROM sources WHERE {condition}", *values)))

    def get(self, entry_id: int, kind: str, name: str) -> Source | None:
        return next(iter(self._select("id = ? AND kind = ? AND name = ?", entry_id, kind, name)), None)

    def of(self, entry_id: int, kind: str | None = None) -> list[Source]:
        """An entry's sources, of one kind or of all, oldest first."""
        return self._select("id = ? AND kind = coalesce(?, kind) ORDER BY at", entry_id, kind)

    def named(self, name: str, *kinds: str) -> list[Source]:
        """A row for each entry that came from one message, file or batch."""
        return self._select(f"name = ? AND kind IN ({placeholders(kinds)})", name, *kinds)

    def below(self, path: str, before: int = MAX_INTEGER) -> list[Source]:
        """The rows of a file, or of all the files in a folder, that are from before a time."""
        return self._select(f"{self.BELOW} AND at < ?2", path, before)

    def latest(self, path: str) -> int:
        """The time of the newest of those rows, or 0."""
        return int(self.db.value(f"SELECT max(at) FROM sources WHERE {self.BELOW}", path) or 0)

    def scan(self, kinds: Sequence[str]) -> Iterator[Source]:
        """Every row of these kinds, a few in memory at a time."""
        rows = self.db.connection.execute(f"SELECT * FROM sources WHERE kind IN ({placeholders(kinds)})", kinds)
        return map(Source._make, rows)

    def put(self, source: Source) -> None:
        """Add or replace a row, unless its entry has gone."""
        sql = f"INSERT OR REPLACE INTO sources SELECT {placeholders(source)} FROM entries WHERE id = ?"
        self.db.rows(sql, *source, source.id)

    def remove(self, entry_id: int, kind: str, name: str) -> None:
        self.db.rows("DELETE FROM sources WHERE id = ? AND kind = ? AND name = ?", entry_id, kind, name)


# ---- Indexes ---------------------------------------------------------------------------------------------------------


class Document(NamedTuple):
    """As much of an entry as ranking needs."""

    id: int
    serial: int  # of its text, which is what postings hold
    namespace: str
    key: str
    type: str
    episode: str
    created_at: int
    updated_at: int
    hits: int
    terms: str  # of its text, its namespace, then its keywords and key, with a space before and after each
    opening: str  # the start of the folded content
    literal: bool  # whether it holds the query as written
    asks: int  # for a message: 1 if it holds a question, 2 if it ends with one


def namespace_term(namespace: str) -> str:
    """A term that no text yields. Two namespaces may share one: it only narrows, and a Filter has the last word."""
    return f"§{checksum(namespace):x}"


def quoted(terms: Iterable[str], operator: str) -> str:
    """Terms as an FTS5 expression, in which nothing that they contain is syntax."""
    return "(" + f" {operator} ".join('"' + term.replace('"', '""') + '"' for term in terms) + ")"


class TextIndex:
    """Finds entries by tag, by term and by literal text."""

    EXACT_COUNT_LIMIT = 400  # a term that is in more entries than this is counted by extrapolation
    QUERY_TRIGRAMS = 8  # enough to leave few false matches for `instr` to weed out
    TO_ENTRIES = "CROSS JOIN texts t ON t.serial = {}.rowid CROSS JOIN entries e ON e.id = t.id"

    def __init__(self, db: Database, vectors: VectorTable) -> None:
        self.db = db
        self.vectors = vectors

    def put(self, entry: Entry, *, keep_vectors: bool = False) -> None:
        """Index an entry as it now is. If its text is unchanged, it keeps its place and its vectors."""
        self.db.rows("DELETE FROM tags WHERE id = ?", entry.id)
        for tag in set(map(tag_form, entry.tags)):
            self.db.rows("INSERT INTO tags VALUES (?, ?)", entry.id, tag)
        if entry.status == "deleted":
            self._remove_text(entry.id)
            return
        said = [*searchable_text(entry), *entry.tags]
        key = "" if entry.type in CONVERSATION_TYPES or has_generated_key(entry) else entry.key  # mere hashes
        terms = terms_of("\n".join(said))
        names = [*entry.keywords, key]
        other_terms = [term for term in dict.fromkeys(terms_of("\n".join(names))) if term not in terms]
        words = " ".join(["", *terms, namespace_term(entry.namespace), *other_terms, ""])
        folded = "\n".join(map(fold, said + names))
        stored = self.db.rows("SELECT terms, folded FROM texts WHERE id = ?", entry.id)
        if stored == [(words, folded)]:
            return
        if stored:
            self._remove_text(entry.id, keep_vectors=keep_vectors)
        serial = self.db.insert("INSERT INTO texts VALUES (NULL, ?, ?, ?)", entry.id, words, folded)
        self.db.rows("INSERT INTO words (rowid, terms) VALUES (?, ?)", serial, words)
        self.db.rows("INSERT INTO grams (rowid, folded) VALUES (?, ?)", serial, folded)

    def outdated(self) -> list[int]:
        """The entries whose indexed text has traditional characters, which schema 1 did not fold."""
        rows = self.db.connection.execute("SELECT id, folded FROM texts")
        return [number for number, folded in rows if simplified(folded) != folded]

    def remove(self, entry_id: int) -> None:
        self.db.rows("DELETE FROM tags WHERE id = ?", entry_id)
        self._remove_text(entry_id)

    def _remove_text(self, entry_id: int, *, keep_vectors: bool = False) -> None:
        for serial, words, folded in self.db.rows("SELECT serial, terms, folded FROM texts WHERE id = ?", entry_id):
            self.db.rows("INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)", serial, words)
            self.db.rows("INSERT INTO grams (grams, rowid, folded) VALUES ('delete', ?, ?)", serial, folded)
        self.db.rows("DELETE FROM texts WHERE id = ?", entry_id)
        if not keep_vectors:
            self.vectors.remove(entry_id)

    def compact(self) -> None:
        """Merge each index into one piece, which is the quickest to search and keeps no deleted term."""
        for index in ("words", "grams"):
            self.db.rows(f"INSERT INTO {index} ({index}) VALUES ('optimize')")

    @staticmethod
    def _expression(spellings: Sequence[str], namespaces: Sequence[str]) -> str:
        """Any of the spellings, each of one or more terms. One that ends in `*` stands for all that start so."""
        expression = " OR ".join(quoted(spelling.split(), "AND") for spelling in spellings).replace('*"', '"*')
        if namespaces:
            return f"({expression}) AND {quoted(map(namespace_term, namespaces), 'OR')}"
        return expression

    def population(self, namespaces: Sequence[str]) -> int:
        """How many entries these namespaces have, or the store if none is given. Tombstones count too."""
        condition = f"WHERE namespace IN ({placeholders(namespaces)})" if namespaces else ""
        return int(self.db.value(f"SELECT count(*) FROM entries {condition}", *namespaces))

    def frequency(self, terms: Sequence[str], namespaces: Sequence[str]) -> tuple[int, list[int] | None]:
        """About how many of those entries hold one of `terms`, and their postings if they are few enough to read."""
        matches = "SELECT rowid AS id FROM words WHERE words MATCH ?1"
        extrapolated = f"count(*) * (max(id) - ({matches} LIMIT 1) + 1) / (max(id) - min(id) + 1)"
        found = self.db.value(
            f"SELECT iif(count(*) < ?2, group_concat(id), {extrapolated}) FROM ({matches} ORDER BY 1 DESC LIMIT ?2)",
            self._expression(terms, namespaces),
            self.EXACT_COUNT_LIMIT,
        )
        if isinstance(found, int):
            return found, None
        serials = json.loads(f"[{found or ''}]")
        return len(serials), serials

    def postings(
        self, terms: Sequence[str], namespaces: Sequence[str], limit: int, wanted: Filter | None = None
    ) -> list[int]:
        """The serials of the newest texts that hold one of `terms`. A filter costs a look at each of them."""
        condition, values = where(wanted, probing=True) if wanted else ("1", [])
        tables = f"words {self.TO_ENTRIES.format('words')}" if wanted else "words"
        newest = f"SELECT words.rowid AS id FROM {tables} WHERE words MATCH ? AND {condition} ORDER BY 1 DESC LIMIT ?"
        expression = self._expression(terms, namespaces)
        ids = self.db.value(f"SELECT group_concat(id) FROM ({newest})", expression, *values, limit)
        return json.loads(f"[{ids}]") if ids else []  # several times quicker than a row for each

    def serials(self, wanted: Filter, limit: int) -> list[int]:
        condition, values = where(wanted)
        sql = f"SELECT serial FROM entries e CROSS JOIN texts t ON t.id = e.id WHERE {condition} LIMIT ?"
        return self.db.column(sql, *values, limit)

    def known_terms(self, terms: Sequence[str]) -> list[str]:
        return self.db.column(f"SELECT term FROM vocabulary WHERE term IN ({placeholders(terms)})", *terms)

    def terms_starting(self, prefix: str, limit: int) -> list[str]:
        sql = "SELECT term FROM vocabulary WHERE term >= ? AND term <= ? LIMIT ?"
        return self.db.column(sql, prefix, prefix + "zzz", limit)

    def containing(self, phrase: str, wanted: Filter, limit: int) -> list[int]:
        """The newest entries that hold a folded `phrase` as it is."""
        if len(phrase) >= 3:
            starts = range(len(phrase) - 3, -1, -max(1, len(phrase) // self.QUERY_TRIGRAMS))
            index, expression = "grams", quoted({phrase[start : start + 3] for start in starts}, "AND")
        elif phrase.isalnum() and all(map(is_cjk, phrase)):
            index, expression = "words", quoted([phrase], "AND")
        else:  # too short for either index
            index, expression = "", ""
        condition, values = where(wanted, probing=True)
        if index:
            tables = f"{index} i {self.TO_ENTRIES.format('i')}"
            condition, values, order = f"{condition} AND i.{index} MATCH ?", [*values, expression], "i.rowid"
        else:
            tables, order = "texts t CROSS JOIN entries e ON e.id = t.id", "t.serial"
        sql = f"SELECT e.id FROM {tables} WHERE {condition} AND instr(t.folded, ?) ORDER BY {order} DESC LIMIT ?"
        return self.db.column(sql, *values, phrase, limit)

    def keyed(self, key: str, wanted: Filter, limit: int) -> list[int]:
        condition, values = where(wanted, probing=True)
        rows = "SELECT * FROM entries WHERE key = ? LIMIT -1"  # the limit keeps SQLite to the index of keys
        return self.db.column(f"SELECT id FROM ({rows}) e WHERE {condition} LIMIT ?", key, *values, limit)

    def documents(self, by: str, numbers: Sequence[int], wanted: Filter, phrase: str = "") -> list[Document]:
        """Those that `wanted` lets through, of the ones with these numbers as their "id" or their "serial"."""
        condition, values = where(wanted, probing=True)
        asks = "iif(type = 'message', (instr(folded, '?') > 0) + (substr(content, -1) IN ('?', '？')), 0)"
        rows = self.db.rows(
            "SELECT e.id, serial, namespace, key, type, episode, created_at, updated_at, hits, terms,"
            f" substr(folded, 1, 40), instr(folded, ?), {asks} FROM texts t CROSS JOIN entries e NOT INDEXED"
            f" ON e.id = t.id WHERE t.{by} IN ({placeholders(numbers)}) AND {condition}",
            phrase or "\0",
            *numbers,
            *values,
        )
        return list(map(Document._make, rows))

    def terms_by_id(self, wanted: Filter, limit: int) -> dict[int, list[str]]:
        """The terms of what the newest entries say, in their order, without those of their keys and keywords."""
        condition, values = where(wanted)
        newest = f"SELECT id FROM {entries_for(wanted)} WHERE {condition} ORDER BY updated_at DESC LIMIT ?"
        rows = self.db.rows(f"SELECT id, substr(terms, 1, 2000) FROM texts WHERE id IN ({newest})", *values, limit)
        return {number: terms.partition("§")[0].split() for number, terms in rows}

    def with_all(self, terms: Sequence[str], wanted: Filter, limit: int) -> list[Document]:
        """The newest documents that have every one of these terms."""
        serials = self.postings([" ".join(terms)], wanted.namespaces, limit, wanted)
        return self.documents("serial", serials, wanted) if serials else []

    def messages_around(self, message: Document | Entry, reach: int) -> tuple[list[int], list[int]]:
        """The messages before and after this one in its episode, the nearest first."""
        episode = "SELECT id FROM entries WHERE episode = ? AND episode != '' AND type = 'message' AND +namespace = ?"
        values = message.episode, message.namespace, message.id, reach
        before = self.db.column(f"{episode} AND id < ? ORDER BY id DESC LIMIT ?", *values)
        return before, self.db.column(f"{episode} AND id > ? ORDER BY id LIMIT ?", *values)


class VectorTable:
    """One vector per entry and model. An entry loses its vectors whenever its text changes."""

    LACKING = "FROM texts t WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.id = t.id AND model = ?)"

    def __init__(self, db: Database) -> None:
        self.db = db

    def missing(self, model: str, after: int, limit: int) -> list[int]:
        return self.db.column(f"SELECT id {self.LACKING} AND id > ? ORDER BY id LIMIT ?", model, after, limit)

    def count_missing(self, model: str) -> int:
        return int(self.db.value(f"SELECT count(*) {self.LACKING}", model))

    def put(self, model: str, entry: Entry, signs: bytes, vector: bytes) -> None:
        """Store the vector, unless the entry changed while it was being made."""
        self.db.rows(
            "INSERT OR IGNORE INTO vectors (id, model, signs, vector) SELECT id, ?, ?, ? FROM entries"
            " WHERE id = ? AND updated_at = ? AND version = ? AND status != 'deleted'",
            *(model, signs, vector, entry.id, to_millis(entry.updated_at), entry.version),
        )

    def signs_after(self, model: str, serial: int, limit: int) -> list[tuple[int, int, bytes]]:
        sql = "SELECT serial, id, signs FROM vectors WHERE model = ? AND serial > ? ORDER BY serial LIMIT ?"
        return self.db.rows(sql, model, serial, limit)

    def of(self, model: str, ids: Sequence[int]) -> dict[int, bytes]:
        sql = f"SELECT id, vector FROM vectors WHERE model = ? AND id IN ({placeholders(ids)})"
        return dict(self.db.rows(sql, model, *ids))

    def remove(self, entry_id: int) -> None:
        self.db.rows("DELETE FROM vectors WHERE id = ?", entry_id)

    def drop_other_models(self, model: str) -> None:
        self.db.rows("DELETE FROM vectors WHERE model != ?", model)


class Store:
    """A database and its tables."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.identity = Identity(db)
        self.vectors = VectorTable(db)
        self.index = TextIndex(db, self.vectors)
        self.entries = EntryTable(db, self.index)
        self.links = LinkTable(db, self.entries)
        self.sources = SourceTable(db)


# ======================================================================================================================
# Snapshots
# ======================================================================================================================
# `Backups` makes, rotates and restores copies of the database, and upgrades an old one after copying it. A copy gets
# a name only once it is whole and on disk. `copy_own_database` and `read_foreign_tables` read other databases without
# changing them.

# ---- Migrations ------------------------------------------------------------------------------------------------------


def to_schema_2(store: Store) -> None:
    """Keywords and authors, an index of open episodes, and traditional characters folded in the text indexes."""
    for table in ("entries", "versions"):
        for column in ("keywords TEXT", "author TEXT NOT NULL DEFAULT ''", "client TEXT NOT NULL DEFAULT ''"):
            store.db.rows(f"ALTER TABLE {table} ADD COLUMN {column}")
    store.db.rows(EPISODE_INDEX)
    for entry in store.entries.select(Filter(statuses=("deleted",), not_types=CONVERSATION_TYPES, source="capture")):
        store.entries.update(entry._replace(expires_at=None))  # a rejection must outlast the messages that it covers
    activity: Register[int] = Register(store.db, "open episode")
    for name in activity.all():
        activity.remove(name)
    store.entries.align_history()
    for entry in store.entries.each(store.index.outdated()):
        store.index.put(entry, keep_vectors=True)


def to_schema_3(store: Store) -> None:
    """The table of sources, with what the registry knew of imported files."""
    for statement in ADDED_IN_SCHEMA_3.split(";"):
        store.db.rows(statement)
    for index in ("retired_facts", "captured_versions"):
        store.db.rows(f"DROP INDEX IF EXISTS {index}")
    imported: Register[dict[str, int]] = Register(store.db, "imported")
    for path, times in imported.all().items():
        for entry in store.entries.each(list(map(int, times))):
            moment = times[str(entry.id)]
            version = entry.version if moment == to_millis(entry.updated_at) else 0
            store.sources.put(Source(entry.id, "file", path, moment, to_version=version))
        imported.remove(path)
    if store.db.APPLICATION == APPLICATION_ID:  # a replica's records are converted with those of its engine
        Schema2Records(store).convert()


class Schema2Records:
    """Converts the records of schema 2, in a file, a shared store or an export. Doing so twice does no harm.

    That schema blanked forgotten and replaced sentences whenever a copy was read. Here the copies are hidden once.
    """

    OPENING = 20  # characters of a sentence by which its copies are looked up

    def __init__(self, store: Store, after_id: int = 0) -> None:
        """Only the entries whose ids are above `after_id` are converted."""
        self._store = store
        self._after_id = after_id
        self._retired: dict[str, list[tuple[str, Entry]]] = {}  # by opening: a squeezed text, and its version
        self._lengths: set[int] = set()  # of the openings

    def _scan(self, wanted: Filter) -> Iterator[Entry]:
        return self._store.entries.scan(wanted, self._after_id)

    def convert(self) -> None:
        for entry in self._scan(Filter(not_types=CONVERSATION_TYPES, statuses=STATUSES)):
            self._note_sources(entry)
            self._note_retired(entry)
        if not self._retired:
            return
        for entry in self._scan(Filter(statuses=("active", "pending"))):
            if entry.type == "episode":
                summary = without_copies(entry, self._copied_in)
                if summary != entry:
                    self._store.entries.update(summary)
            elif entry.type == "message" or entry.status == "pending":
                self._hide_copies(entry)

    def _note_sources(self, entry: Entry) -> None:
        moment = to_millis(entry.updated_at)
        if entry.operation.startswith("deleted_in_"):
            batch = entry.operation.removeprefix("deleted_in_")
            self._store.sources.put(Source(entry.id, "forget", batch, moment, entry.version - 1, entry.version))
        if entry.source == CAPTURED and entry.episode:
            prompts = Filter(types=("message",), statuses=STATUSES, episode=entry.episode, role="user")
            for prompt in self._store.entries.select(prompts._replace(since=entry.created_at), "oldest", 1):
                if prompt.created_at == entry.created_at:
                    said_at = to_millis(prompt.created_at)
                    self._store.sources.put(Source(entry.id, "message", prompt.key, said_at, author=prompt.author))

    def _note_retired(self, entry: Entry) -> None:
        earlier = self._store.entries.earlier_versions(entry)
        if entry.status in ("deleted", "superseded"):
            retired = [entry, *earlier]
        else:
            retired = [old for old in earlier if old.source == CAPTURED and old.content != entry.content]
        for version in retired:
            text = version.content
            is_distinctive = version.source == CAPTURED or len(text.encode()) >= 18 or len(text.split()) >= 3
            if is_distinctive and (phrase := squeezed(text)):
                self._retired.setdefault(phrase[: self.OPENING], []).append((phrase, version))
                self._lengths.add(min(len(phrase), self.OPENING))

    def _copied_in(self, text: str) -> list[Entry]:
        """The retired versions that `text` has a copy of, whole or cut short by an ellipsis."""
        text, found = squeezed(text), []
        openings = {text[start : start + length] for length in self._lengths for start in range(len(text))}
        for opening in self._retired.keys() & openings:
            rests = [text[start:] for start, _ in occurrences(text, opening)]
            for phrase, version in self._retired[opening]:
                whole = any(rest.startswith(phrase) and not rest[len(phrase) :][:1].isdigit() for rest in rests)
                if whole or any("…" in rest and phrase.startswith(rest.partition("…")[0]) for rest in rests):
                    found.append(version)
        return found

    def _hide_copies(self, entry: Entry) -> None:
        for version in self._copied_in(entry.content):
            is_own = version.namespace in (entry.namespace, DEFAULT_NAMESPACE, entry.author)
            if version.id == entry.id or (entry.status == "pending" and not is_own):
                continue
            self._hide(entry, version)
            terms = {term for term in terms_of(version.content) if len(term) > 1}
            following = self._store.index.messages_around(entry, 1)[1] if entry.meta.get("role") == "user" else []
            for reply in self._store.entries.with_ids(following):
                is_echo = len(terms.intersection(terms_of(reply.content))) >= max(2, len(terms) // 4)
                if is_echo and reply.meta.get("role") == "assistant":
                    self._hide(reply, version)

    def _hide(self, entry: Entry, version: Entry) -> None:
        (entry,) = self._store.entries.with_ids([entry.id])
        if entry.status != "deleted":
            self._store.entries.keep_version(entry)
            self._store.entries.update(entry._replace(status="deleted", operation="hidden", version=entry.version + 1))
        (hider,) = self._store.entries.with_ids([version.id])
        self._store.links.add(Link(hider, HIDES, entry, {"version": hider.version}, hider.updated_at))


MIGRATIONS = {2: to_schema_2, 3: to_schema_3}  # by the version that each leads to


def migrate(store: Store, connection: sqlite3.Connection) -> None:
    """Run the migrations that a database lacks, as one transaction on a connection from `Database.exclusive`."""
    with store.db.transaction():
        for version in range(schema_version(connection, store.db.path, store.db.APPLICATION) + 1, SCHEMA_VERSION + 1):
            MIGRATIONS[version](store)
            connection.execute(f"PRAGMA user_version={version}")


# ---- Backups ---------------------------------------------------------------------------------------------------------

UNKNOWN_IDS_GAP = 1_000_000  # skipped when a damaged store cannot say which ids it gave out


class Backup(NamedTuple):
    made_at: datetime
    path: str
    kind: str  # "" if it was scheduled, or "unchecked" until that is verified; else "manual" or "before-" something

    def verify(self) -> None:
        with explained(self.path), closing(connect(self.path, "immutable=1")) as connection:
            verify_snapshot(connection, self.path, writable=False)


def copy_database(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    deadline = time.monotonic() + WRITE_TIMEOUT

    def give_up_if_late(_status: int, remaining: int, total: int) -> None:
        if (remaining or not total) and time.monotonic() > deadline:
            raise sqlite3.OperationalError("database is locked")

    source.backup(target, progress=give_up_if_late)  # in one step: smaller ones start again at every write


def make_standalone(copy: sqlite3.Connection) -> None:
    """Make a copy an ordinary database in one file, to which no log belongs."""
    copy.execute("PRAGMA journal_mode=DELETE").fetchall()
    application = copy.execute("PRAGMA application_id").fetchall()[0][0]
    if application in (APPLICATION_ID, REPLICA_ID):
        copy.execute(f"PRAGMA application_id={APPLICATION_ID}")
        Seal.take_out(copy)


def verify_snapshot(connection: sqlite3.Connection, path: str, *, writable: bool = True) -> None:
    """A copy that was cut short can be a valid, empty database, so the schema counts as much as the pages."""
    if not schema_version(connection, path):
        raise StoreError(f"{path} is empty, and so is not a backup.")
    check_pages(connection)
    if writable:
        check_text_indexes(connection, against_text=False)


def peek(path: str, sql: str, *values: object, with_log: bool = False) -> Any:
    """One value from a backup, or `with_log` from a database that may be in use. None if it cannot be read."""
    with suppress(*SQLITE_ERRORS), closing(connect_to_read(path, with_log=with_log)) as connection:
        return next((row[0] for row in connection.execute(sql, values).fetchall()), None)
    return None


def connect_to_read(path: str, *, with_log: bool) -> sqlite3.Connection:
    return connect(path, "mode=ro" if with_log and os.path.exists(f"{path}-wal") else "immutable=1", timeout=5)


def is_own_database(path: str) -> bool:
    """SQLite is asked, since opening it as a file would drop this process's locks on it."""
    with_log = os.path.exists(f"{path}.lock")  # another program's log must not be touched
    application = os.path.isfile(path) and peek(path, "PRAGMA application_id", with_log=with_log)
    return application in (APPLICATION_ID, REPLICA_ID)


def count_facts_in(path: str) -> int:
    sql = "SELECT count(*) FROM entries WHERE status = 'active' AND type NOT IN ('message', 'episode')"
    return int(peek(path, sql, with_log=True) or 0) if is_own_database(path) else 0


def copy_own_database(path: str, target: str) -> None:
    """Make a verified copy of a database or a backup, in the present format."""
    try:
        with closing(connect_to_read(path, with_log=True)) as source, closing(connect(target)) as copy:
            copy_database(source, copy)
            make_standalone(copy)
            verify_snapshot(copy, path)
    except SQLITE_ERRORS as error:
        raise StoreError(f"Cannot read {path}: {error}. Nothing was changed.") from error
    with closing(Database(target, 0, any_version=True)) as db, db.exclusive(0) as connection:
        migrate(Store(db), connection)
    with closing(connect(target)) as copy:
        make_standalone(copy)


class Backups:
    """The snapshots of one database. Each is an ordinary database, which records the path that it was made from."""

    def __init__(self, store: Store, folder: str) -> None:
        self.store = store
        self.db = store.db
        self.folder = folder
        self.stem = os.path.splitext(os.path.basename(self.db.path))[0]
        self.partial_prefix = f".partial-{binascii.crc32(os.fsencode(self.db.path)):08x}-"
        self._usual_folder = usual_backup_folder(self.db.path)
        self._elsewhere: Register[str] = Register(store.db, "copy")  # files and folders outside that, with a date each

    def named_like_ours(self, folder: str = "") -> list[Backup]:
        """Newest first. Without `folder`, those in the one that is in use."""
        backups = []
        folder = folder or self.folder
        for name in () if self.db.in_memory else names_in(folder):
            if match := re.fullmatch(re.escape(self.stem) + r"-(\d{8}T\d{9})Z-?([a-z-]*)\.db", name):
                with suppress(ValueError):
                    made_at = datetime.strptime(match[1] + "Z", "%Y%m%dT%H%M%S%f%z")
                    backups.append(Backup(made_at, os.path.join(folder, name), match[2]))
        return sorted(backups, reverse=True)

    def _is_ours(self, backup: Backup) -> bool | None:
        """None if it cannot be read. Namesakes may share a folder, and a new store may stand where a lost one stood."""
        origin = peek(backup.path, "SELECT value FROM registry WHERE kind = 'store' AND name = 'backup of'")
        return None if origin is None else bool(origin == self.store.identity.origin())

    def newest(self, *, unreadable_too: bool = False) -> Backup | None:
        """The last verified backup. One that is dated in the future, by a clock that was wrong, does not count."""
        for backup in self.named_like_ours():
            if backup.kind in ("", "manual", "before-upgrade") and backup.made_at <= now():
                ours = self._is_ours(backup)
                if ours or (ours is None and unreadable_too):
                    return backup
        return None

    def of_kind(self, kind: str) -> list[Backup]:
        return [backup for backup in self.named_like_ours() if backup.kind == kind and self._is_ours(backup)]

    def was_cut_short(self) -> bool:
        """Whether a process ended in the middle of a backup, and nobody is making one now."""
        if self._partial_files(self.folder) or self.of_kind("unchecked"):
            with suppress(StoreError), self._lock(0):
                return bool(self._partial_files(self.folder) or self.of_kind("unchecked"))
        return False

    def holding(self, entry: Entry) -> list[str]:
        """The copies that we know of, and that may hold an entry. This waits for a backup in progress."""
        elsewhere = self._elsewhere.all()
        backup_folders = sorted({self.folder, self._usual_folder, *filter(os.path.isdir, elsewhere)})
        folders = {*backup_folders, os.path.dirname(self.db.path), *map(os.path.dirname, elsewhere)}
        with suppress(StoreError), self._lock(self.db.timeout):
            for path in self._partial_files(*folders):
                self._remove([path])
                flush_to_disk(os.path.dirname(path))
        sql = "SELECT EXISTS (SELECT 1 FROM entries WHERE (key = ? AND namespace = ?) OR (id = ? AND created_at = ?))"
        values = entry.key, entry.namespace, entry.id, to_millis(entry.created_at)
        backups = [backup.path for folder in backup_folders for backup in self.named_like_ours(folder)]
        paths = dict.fromkeys([*backups, *filter(os.path.isfile, elsewhere)])
        holders = [path for path in paths if peek(path, sql, *values) != 0]  # an unreadable one may hold it too
        return [*holders, *self._partial_files(*folders), *self.db.seal.logs_set_aside()]

    def make_if_due(self, interval: timedelta, keep: int, wait: float = 0) -> None:
        """Make a scheduled backup unless one is fresh, and rotate out the oldest.

        Raises BusyError if another process is still at it after `wait` seconds.
        """

        def is_fresh(backup: Backup | None) -> bool:
            return bool(backup and timedelta(0) <= now() - backup.made_at < interval)

        if self.db.in_memory or is_fresh(self.newest()) or not self.store.entries.last_id():
            return
        with self._turn(wait):
            if not is_fresh(self.newest()):
                self._note_place(self.folder)
                # Verifying takes far longer than copying. A process that ends first still leaves a whole copy.
                fresh = [backup.path for backup in filter(is_fresh, self.of_kind("unchecked"))]
                unchecked = fresh[0] if fresh else self._snapshot(self._new_path("unchecked"), verify=False)
                self._remove(backup.path for backup in self.of_kind("unchecked") if backup.path != unchecked)
                self._verify_and_name(unchecked)
                self._remove([backup.path for backup in self.of_kind("") if backup.made_at <= now()][keep:])

    def _verify_and_name(self, unchecked: str) -> None:
        try:
            with explained(self.db.path), closing(connect(unchecked, "mode=rw")) as copy:
                verify_snapshot(copy, self.db.path)
        except StoreError:
            self._remove([unchecked])
            raise
        os.replace(unchecked, unchecked.removesuffix("-unchecked.db") + ".db")
        flush_to_disk(self.folder)

    def make(self, path: str | None) -> str:
        if path is None and self.db.in_memory:
            raise InputError("A database in memory has no backup folder: give the backup a path.")
        if path is not None and os.path.lexists(path):
            raise InputError(f"{path} already exists. Choose a new name for the backup.")
        with self._turn(WRITE_TIMEOUT):
            self._note_place(os.path.abspath(path or self.folder))
            made = self._snapshot(os.path.abspath(path) if path else self._new_path("manual"), verify=True)
            if not path:
                self._remove(backup.path for backup in self.of_kind("unchecked"))
            return made

    def _note_place(self, path: str) -> None:
        """Remember where copies go, so that a purge can name them. A full disk must not stop the backup."""
        with suppress(StoreError, UnicodeError), self.db.waiting_at_most(2):
            if path != self._usual_folder and not self._elsewhere.get(path):
                self._elsewhere.put(path, iso_utc(now()))

    def keep_aside(self, connection: sqlite3.Connection, kind: str, *, verify: bool) -> str:
        """Copy the database before a change, through a connection from `Database.exclusive`."""
        self._write_copy(connection, path := self._new_path(kind), verify=verify)
        return path

    def upgrade(self) -> None:
        """Bring the database to the present format, after a verified backup. Other processes may be doing the same."""
        with self._turn(self.db.timeout), self.db.exclusive(self.db.timeout) as connection:
            if schema_version(connection, self.db.path, self.db.APPLICATION) < SCHEMA_VERSION:
                backup = self.keep_aside(connection, "before-upgrade", verify=True)
                try:
                    migrate(self.store, connection)
                except Exception:
                    os.remove(backup)  # nothing was changed, and every attempt would leave another
                    raise

    def restore(self, path: str) -> str | None:
        """Replace the store's contents with a backup's. Returns where the state before that is kept."""
        if self.db.in_memory or self.db.owns(path) or not os.path.isfile(path):
            raise InputError(f"Cannot restore {path}: it must be a backup file, other than the database on disk.")
        with self._turn(WRITE_TIMEOUT), self._partial_file(os.path.dirname(self.db.path)) as staged:
            copy_own_database(path, staged)
            self._carry_places(staged)
            with self.db.write_lock.held(time.monotonic() + self.db.timeout):
                return self._put_in_place(staged)

    def _carry_places(self, staged: str) -> None:
        """Copies that were made after a backup still exist once it is restored."""
        if os.path.exists(self.db.path) and os.path.getsize(self.db.path):  # or reading would make a new store there
            with suppress(StoreError), closing(connect(staged)) as copy:
                for path, made_at in self._elsewhere.all().items():
                    Register.put_with(copy, self._elsewhere.kind, path, dump_json(made_at))

    def _put_in_place(self, staged: str) -> str | None:
        """Copy into the open database, which running servers see at once. Only an unreadable one is swapped out."""
        aside = self._new_path("before-restore") if os.path.exists(self.db.path) else None
        if (not aside or self.db.seal.is_broken()) and (kept := self.db.seal.set_log_aside()):
            log(f"the log of the file that was at {self.db.path} is kept as {kept}")
        self.db.seal.forget()
        if aside:
            try:
                with closing(connect(self.db.path, timeout=self.db.timeout)) as live:
                    live.executescript("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON")
                    schema_version(live, self.db.path)
                    last_id = live.execute(LAST_ID).fetchall()[0][0]
                    self._write_copy(live, aside, verify=False, stamp=False)
                    with closing(self._continued(staged, last_id)) as source:
                        copy_database(source, live)
                    empty_log(live)
                    self.db.seal.renew(live)
                return aside
            except SQLITE_ERRORS as error:
                if not is_damage(error):
                    raise
        backups = self.named_like_ours()
        last_id = max(peek(path, LAST_ID) or 0 for path in (staged, *(backup.path for backup in backups)))
        restores = 1 + sum(backup.kind == "before-restore" for backup in backups)
        self._continued(staged, last_id + restores * UNKNOWN_IDS_GAP).close()
        try:
            return self._swap_in(staged, aside)
        except PermissionError as error:  # Windows does not let go of an open file
            raise StoreError(f"Cannot replace {self.db.path}: {error}. Stop its servers, and restore again.") from error

    def _swap_in(self, staged: str, aside: str | None) -> str | None:
        import shutil

        self.db.disconnect()
        make_folder(self.folder)
        for suffix in ("", "-wal") if aside else ():
            with suppress(FileNotFoundError):
                shutil.copy(self.db.path + suffix, f"{aside}{suffix}")
                flush_to_disk(f"{aside}{suffix}")
        for suffix in ("-wal", "-shm"):  # left in place, the old log would be replayed onto the restored file
            with suppress(FileNotFoundError):
                os.remove(self.db.path + suffix)
        os.replace(staged, self.db.path)
        flush_to_disk(os.path.dirname(self.db.path))
        return aside

    @staticmethod
    def _continued(staged: str, last_id: int) -> sqlite3.Connection:
        """The staged copy, set to give out ids above `last_id`, and to tell running servers to drop their caches."""
        copy = connect(staged)
        copy.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'entries'", (last_id,))
        if not copy.total_changes:
            copy.execute("INSERT INTO sqlite_sequence VALUES ('entries', ?)", (last_id,))
        Identity.stamp(copy, "generation")
        return copy

    def _new_path(self, kind: str) -> str:
        stamp = re.sub(r"[-:.]", "", iso_utc(now()))
        return os.path.join(self.folder, "-".join(filter(None, (self.stem, stamp, kind))) + ".db")

    def _snapshot(self, path: str, *, verify: bool) -> str:
        with self.db.borrowed() as source:
            self._write_copy(source, path, verify=verify)
        return path

    def _write_copy(self, source: sqlite3.Connection, path: str, *, verify: bool, stamp: bool = True) -> None:
        """The copy gets its name only once it is whole and on disk."""
        with explained(path, OSError), self._partial_file(os.path.dirname(path)) as partial_path:
            with closing(connect(partial_path)) as copy:
                copy_database(source, copy)
                make_standalone(copy)
                if verify:
                    verify_snapshot(copy, self.db.path)
                if stamp:
                    Identity.stamp(copy, "backup of", self.store.identity.origin())
            flush_to_disk(partial_path)
            os.replace(partial_path, path)
        flush_to_disk(os.path.dirname(path))

    @contextmanager
    def _lock(self, timeout: float) -> Iterator[None]:
        lock = FileLock(None if self.db.in_memory else f"{self.db.path}.backup-lock")
        with explained(self.folder), closing(lock), lock.held(time.monotonic() + timeout):
            yield

    @contextmanager
    def _turn(self, timeout: float) -> Iterator[None]:
        """One backup or restore at a time. Whoever has the turn clears away what a killed process left."""
        with self._lock(timeout):
            self._remove(self._partial_files(self.folder, os.path.dirname(self.db.path)))
            yield

    def _partial_files(self, *folders: str) -> list[str]:
        names = ((folder, name) for folder in folders if not self.db.in_memory for name in names_in(folder))
        return [os.path.join(folder, name) for folder, name in names if name.startswith(self.partial_prefix)]

    @contextmanager
    def _partial_file(self, folder: str) -> Iterator[str]:
        path = os.path.join(folder, self.partial_prefix + os.urandom(4).hex())
        try:
            create_private_file(path)
            yield path
        finally:
            self._remove(path + suffix for suffix in ("", "-journal", "-wal", "-shm", ".lock", ".seal"))

    @staticmethod
    def _remove(paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(OSError):  # on Windows, while someone reads it; the next turn will do
                os.remove(path)


# ---- Foreign databases -----------------------------------------------------------------------------------------------


def read_foreign_tables(path: str, tables: Sequence[str]) -> dict[str, list[Json]]:
    """The rows of those `tables` that exist. Reads a copy, because even a read-only SQLite writes beside its file."""
    import tempfile

    try:
        with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(steady_copy(path, folder))) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.row_factory = sqlite3.Row
            listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0")
            present = {row["name"] for row in listed}
            return {
                table: [dict(row) for row in connection.execute(f'SELECT * FROM "{table}"')]
                for table in tables
                if table in present
            }
    except (sqlite3.Error, OSError, UnicodeError) as error:
        raise InputError(f"The SQLite database cannot be read: {error}.") from error


def steady_copy(path: str, folder: str) -> str:
    """Copy a database and its journals into `folder`, at a moment when its owner is not writing."""
    import shutil

    source = os.path.realpath(path)

    def state() -> dict[str, tuple[int, int]]:
        found = {
            suffix: os.stat(source + suffix) for suffix in ("", "-wal", "-journal") if os.path.exists(source + suffix)
        }
        return {suffix: (status.st_size, status.st_mtime_ns) for suffix, status in found.items()}

    os.stat(source)  # SQLite would take a missing file for an empty database
    for attempt in range(5):
        copy = os.path.join(folder, f"{attempt}.db")
        with suppress(FileNotFoundError):  # a journal went away meanwhile
            before = state()
            for suffix in before:
                shutil.copyfile(source + suffix, copy + suffix)
            if state() == before:
                return copy
    raise InputError("The SQLite database keeps changing. Stop the program that writes to it, and try again.")


# ======================================================================================================================
# Engines
# ======================================================================================================================
# An Engine is one connection to the server that holds a shared store. The store is a head, which counts the writes,
# and the latest state of each record, numbered in the order in which they were last written. An engine knows nothing
# of what a record means. No message from here holds a password.

SHARED_FORMAT = 2  # format 1 has the records of schema 2
WRITES_KEPT = 100_000  # of so many writes, an engine remembers the id


class Cursor(NamedTuple):
    """A place in a shared store's history."""

    sequence: int = 0  # of the last record written
    writes: int = 0
    write_id: str = ""  # random, so that a history that went back and took another course can be told


class Change(NamedTuple):
    """A record on its way to the engine."""

    name: str  # an entry's id, or else JSON
    sequence: int
    text: str  # a JSON object


class Page(NamedTuple):
    """A store's head and some of its records, all from one moment."""

    head: Cursor
    last_id: int
    clock: int  # the engine's time, in milliseconds
    write_id: str  # of the write that was asked about
    records: list[Json]
    is_outdated: bool  # whether an earlier release wrote them


class Wire:
    """A socket on which no wait outlasts what `time_left` returns."""

    PIECE = 64 * 1024

    def __init__(self, address: StoreAddress, time_left: Callable[[], float]) -> None:
        import socket

        self._address = address
        self._time_left = time_left
        self._buffer = bytearray()
        place = address.host.strip("[]"), address.port
        self._socket = within(time_left(), partial(socket.create_connection, place, time_left()))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def start_tls(self, root: str | None, *, check_name: bool) -> None:
        """`root` is a file of trusted certificates, or "system". With None, any certificate will do."""
        import ssl

        options, context = self._address.options, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = check_name
        try:
            if root is None:
                context.verify_mode = ssl.CERT_NONE
            elif root == "system":
                context.load_default_certs()
            else:
                context.load_verify_locations(os.path.expanduser(root))
            if "sslcert" in options:
                context.load_cert_chain(options["sslcert"], options.get("sslkey"), password="")
        except OSError as error:
            raise StoreError(f"Cannot read the certificate file (sslrootcert={root}, or sslcert): {error}.") from None
        if self._buffer:  # it came in the clear, and would pass for part of the encrypted stream
            raise ValueError("it sent data before TLS began")
        try:
            self._socket.settimeout(self._time_left())
            self._socket = context.wrap_socket(self._socket, server_hostname=self._address.host.strip("[]"))
        except ssl.SSLCertVerificationError as error:
            raise StoreError(
                f"The certificate of {self._address} is not trusted: {error.verify_message}. Check the host's name, or"
                " give the authority's certificate in the URL as sslrootcert=FILE."
            ) from None

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), self.PIECE):
            self._socket.settimeout(self._time_left())
            self._socket.sendall(data[start : start + self.PIECE])

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._receive()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def read_line(self) -> bytes:
        while (end := self._buffer.find(b"\r\n")) < 0:
            self._receive()
        return self.read(end + 2)[:-2]

    def _receive(self) -> None:
        self._socket.settimeout(self._time_left())
        if not (data := self._socket.recv(self.PIECE)):
            raise ConnectionError("the connection was closed")
        self._buffer += data

    def close(self) -> None:
        self._socket.close()


class Engine(ABC):
    """One connection, which is made when it is needed and again after it is lost.

    Every method raises UnreachableError if the engine does not answer, and StoreError if it refuses.
    """

    PUBLISH_TIMEOUT = 15.0  # seconds, which include the engine's wait for its disk
    IDLE_SECONDS = 60  # after which a connection is not used again, since routers forget them without a word

    def __init__(self, address: StoreAddress, owner: str, deadline: float) -> None:
        """`owner` names the replica. Nothing waits past the `deadline`."""
        self.address = address
        self.owner = owner
        self.timeout = 0.0  # seconds that each wait for the network may take
        self.timed_out = False
        self._deadline = deadline
        self._grace = 0.0  # and as many more, while the engine is known to be at work
        self._locked = False
        self._fetched_at = 0.0
        self._wire: Wire | None = None
        self._turn = threading.Lock()

    def fetch(self, writes: int, after: int, limit: int, lock_wait: float | None = None) -> Page:
        """The head, the id of write number `writes`, and the first records whose sequence is above `after`.

        With `lock_wait`, this first takes the store's lock, or raises BusyError after about so many seconds.
        """
        if not self._locked and time.monotonic() - self._fetched_at > self.IDLE_SECONDS:
            self.close()
        self._fetched_at = time.monotonic()
        may_be_stale = self._wire and not self._locked
        try:
            with self._talking(grace=(lock_wait or 0) + (self.PUBLISH_TIMEOUT if limit and lock_wait is None else 0)):
                head, texts = self._fetch(writes % WRITES_KEPT, after, limit, lock_wait)
                self._locked |= lock_wait is not None
        except UnreachableError:
            if may_be_stale and not self.timed_out:
                return self.fetch(writes, after, limit, lock_wait)
            raise
        format, sequence, writes, last_id, clock = (int(value or 0) for value in head[:5])
        if format > SHARED_FORMAT:
            raise StoreError(f"The shared store at {self.address} has a newer format. Upgrade memory_mcp.py.")
        cursor = Cursor(sequence, writes, head[5] or "")
        return Page(cursor, last_id, clock, head[6] or "", list(map(stored_json, texts)), 0 < format < SHARED_FORMAT)

    def publish(self, changes: Sequence[Change], head: Cursor, last_id: int) -> None:
        """Commit the write that leads to `head`, whole or not at all, and give up the lock."""
        if not self._locked:
            raise self._unreachable("the connection was lost during the write")
        with self._talking(grace=self.PUBLISH_TIMEOUT + len(changes) / 1_000):
            self._locked = False
            self._publish(changes, head, last_id)

    @contextmanager
    def holding_lock(self) -> Iterator[None]:
        """Tell the engine every second that this writer is alive, and at the end give up any lock that it has."""
        finished = threading.Event()

        def show_life() -> None:
            with suppress(StoreError):
                while not finished.wait(1):
                    self._if_locked(self._renew)

        thread = threading.Thread(target=show_life, name="memory-mcp lock", daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
            with suppress(StoreError):  # the engine frees the lock of a writer that has gone
                self._if_locked(self._release)
            self._locked = False

    def _if_locked(self, action: Callable[[], object]) -> None:
        if self._locked:
            with self._talking():
                action()

    def warnings(self) -> list[str]:
        """The engine's settings that could lose memories."""
        with self._talking():
            return list(self._warnings())

    def close(self) -> None:
        if self._wire:
            self._wire.close()
        self._wire, self._locked = None, False

    @contextmanager
    def _talking(self, grace: float = 0) -> Iterator[None]:
        import socket

        with self._turn:
            self.timed_out, self._grace = False, 0
            try:
                if not self._wire:
                    self._wire = Wire(self.address, self._time_left)
                    self._log_in()
                self._grace = grace
                yield
            except BusyError:
                raise
            except BaseException as error:
                self.close()  # the conversation may have stopped anywhere
                self.timed_out = isinstance(error, (TimeoutError, socket.timeout))
                if isinstance(error, OSError):
                    raise self._unreachable(error.strerror or str(error)) from None
                if isinstance(error, (ValueError, LookupError)):
                    raise StoreError(f"{self.address} does not answer as such a server should: {error}.") from None
                raise

    @property
    def wire(self) -> Wire:
        assert self._wire
        return self._wire

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return min(left, self.timeout + self._grace)

    def _unreachable(self, cause: str) -> UnreachableError:
        return UnreachableError(f"The shared store at {self.address} cannot be reached ({cause}).")

    def _busy(self) -> BusyError:
        return BusyError(
            f"The shared store at {self.address} is busy with a long write. Nothing was changed: try again."
        )

    def _refusal(self, what: str, words: str) -> StoreError:
        """An engine may quote a command that it does not know, and the login is one."""
        if len(self.address.password) > 3:
            words = words.replace(self.address.password, "…")
        return StoreError(f"The shared store at {self.address} {what}: {shorten(words, 300).rstrip('.')}.")

    @abstractmethod
    def _log_in(self) -> None: ...

    @abstractmethod
    def _fetch(self, slot: int, after: int, limit: int, lock_wait: float | None) -> tuple[list[Any], list[str]]:
        """The head's format, sequence, writes, last id, clock and write id, and the id in `slot`; then the records."""

    @abstractmethod
    def _publish(self, changes: Sequence[Change], head: Cursor, last_id: int) -> None: ...

    @abstractmethod
    def _renew(self) -> None: ...

    @abstractmethod
    def _release(self) -> None: ...

    @abstractmethod
    def _warnings(self) -> Iterator[str]: ...


# ---- PostgreSQL ------------------------------------------------------------------------------------------------------


class Scram:
    """The client's side of SCRAM-SHA-256 (RFC 7677), by which each side proves that it knows the password."""

    def __init__(self, password: str) -> None:
        self._password = self._prepared(password).encode()
        self._nonce = os.urandom(18).hex()
        self.opening = f"n=,r={self._nonce}"
        self.expected = b""  # the server's proof

    @staticmethod
    def _prepared(password: str) -> str:
        """SASLprep. As in PostgreSQL, a password that it forbids is used as it is."""
        import stringprep

        spaced = "".join(" " if stringprep.in_table_c12(char) else char for char in password)
        prepared = unicodedata.normalize("NFKC", "".join(char for char in spaced if not stringprep.in_table_b1(char)))
        forbidden = any(stringprep.in_table_a1(char) or not char.isprintable() for char in prepared)
        return password if forbidden else prepared

    def answer(self, challenge: str) -> bytes:
        import base64
        import hashlib
        import hmac

        fields = dict(field.split("=", 1) for field in challenge.split(","))
        if not fields["r"].startswith(self._nonce):
            raise ValueError("its challenge is for another login")
        salted = hashlib.pbkdf2_hmac("sha256", self._password, base64.b64decode(fields["s"]), int(fields["i"]))
        client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
        answer = f"c=biws,r={fields['r']}".encode()
        transcript = f"{self.opening},{challenge},".encode() + answer
        signature = hmac.digest(hashlib.sha256(client_key).digest(), transcript, "sha256")
        self.expected = b"v=" + base64.b64encode(hmac.digest(server_key, transcript, "sha256"))
        return answer + b",p=" + base64.b64encode(bytes(a ^ b for a, b in zip(client_key, signature)))


class PostgresError(Exception):
    """What the server sent when it refused a statement. The connection is still in order."""

    def __init__(self, body: bytes) -> None:
        fields = {field[:1]: field[1:] for field in body.decode(errors="replace").split("\0")}
        super().__init__(fields.get("M", ""))
        self.code = fields.get("C", "")
        self.fatal = fields.get("V", fields.get("S")) != "ERROR"


class Postgres(Engine):
    """PostgreSQL, by its own protocol. Nothing outlives a transaction, so that a pooler may stand in between."""

    SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
    BATCH = 1_000  # records in a statement
    # In these statements, @ stands for the prefix. Times are milliseconds since 1970, and a record that was erased
    # keeps only its id or name.
    TABLES = f"""
        CREATE TABLE @_head (format int, sequence bigint, writes bigint, write_id text, last_id bigint PRIMARY KEY);
        CREATE TABLE @_writes (slot int PRIMARY KEY, id text NOT NULL);
        CREATE TABLE @_entries (
            id bigint PRIMARY KEY, sequence bigint UNIQUE NOT NULL, namespace text, key text, type text, status text,
            version bigint, operation text, hits bigint, created_at bigint, updated_at bigint, expires_at bigint,
            source text, episode text, tags text, meta text, content text, details text, keywords text, author text,
            client text, versions json
        );
        CREATE TABLE @_items (name text PRIMARY KEY, sequence bigint UNIQUE NOT NULL, value text);
        INSERT INTO @_head VALUES ({SHARED_FORMAT}, 0, 0, '', 0)"""
    # A dump fills the tables in the order of their names, so the head counts only once its write is in the last.
    HEAD = f"""SELECT json_build_array(
        format, sequence, writes, last_id, (extract(epoch FROM clock_timestamp()) * 1000)::bigint, write_id,
        (SELECT id FROM @_writes WHERE slot = $1)
    )::text AS record, 0 AS sequence FROM @_head
        WHERE writes = 0 OR write_id = (SELECT id FROM @_writes WHERE slot = writes % {WRITES_KEPT})"""
    PAGE = f"""{HEAD}
        UNION ALL (SELECT to_json(e)::text, sequence FROM @_entries e WHERE sequence > $2 ORDER BY 2 LIMIT $3)
        UNION ALL (SELECT to_json(i)::text, sequence FROM @_items i WHERE sequence > $2 ORDER BY 2 LIMIT $3)
        ORDER BY 2 LIMIT $3 + 1"""

    def _log_in(self) -> None:
        self._negotiate_tls()
        fields = {"user": self.address.user, "database": self.address.database}
        fields |= {"client_encoding": "UTF8", "application_name": "memory-mcp"}
        texts = "".join(f"{name}\0{value}\0" for name, value in fields.items())
        self.wire.send(self._message(b"", b"\0\3\0\0" + texts.encode() + b"\0"))
        with self._explained():
            self._authenticate()
            self._results()

    def _negotiate_tls(self) -> None:
        """As libpq does: the certificate is checked if the mode asks for that, or if there is one to check it by."""
        usual_root = os.path.expanduser("~/.postgresql/root.crt")
        root = self.address.options.get("sslrootcert") or (usual_root if os.path.exists(usual_root) else None)
        mode = self.address.options.get("sslmode", "verify-full" if root == "system" else "prefer")
        if mode not in self.SSL_MODES:
            raise StoreError(f"sslmode must be one of {', '.join(self.SSL_MODES)}.")
        if mode == "disable":
            return
        self.wire.send(self._message(b"", (80_877_103).to_bytes(4, "big")))
        answer, optional = self.wire.read(1), mode in ("allow", "prefer")
        if answer == b"S":
            root = None if optional else root or (usual_root if mode.startswith("verify") else None)
            self.wire.start_tls(root, check_name=mode == "verify-full")
        elif answer == b"E":
            raise ConnectionError("it takes no connections at present")
        elif answer != b"N":
            raise ValueError("it does not speak PostgreSQL's protocol")
        elif not optional:
            raise StoreError(f"The shared store at {self.address} offers no TLS, which sslmode={mode} asks for.")

    def _authenticate(self) -> None:
        import hashlib

        password, scram = self.address.password, Scram(self.address.password)
        while (body := self._read(b"R")) != bytes(4):
            request, data = int.from_bytes(body[:4], "big"), body[4:]
            if request == 3:
                answer = password.encode() + b"\0"
            elif request == 5:
                inner = hashlib.md5((password + self.address.user).encode()).hexdigest()
                answer = f"md5{hashlib.md5(inner.encode() + data).hexdigest()}\0".encode()
            elif request == 10:
                answer = b"SCRAM-SHA-256\0" + self._sized(f"n,,{scram.opening}".encode())
            elif request == 11:
                answer = scram.answer(data.decode())
            elif request == 12 and data == scram.expected:
                scram.expected = b""
                continue
            else:
                raise ValueError("it asks for a login other than by password, or does not know the password itself")
            self.wire.send(self._message(b"p", answer))
        if scram.expected:
            raise ValueError("it did not prove that it knows the password")

    @staticmethod
    def _sized(data: bytes) -> bytes:
        return len(data).to_bytes(4, "big") + data

    @staticmethod
    def _message(kind: bytes, body: bytes) -> bytes:
        return kind + (len(body) + 4).to_bytes(4, "big") + body

    def _read(self, *kinds: bytes) -> bytes:
        """The body of the next message of one of these kinds, or b"" when the server is ready for more."""
        while True:
            header = self.wire.read(5)
            kind, body = header[:1], self.wire.read(int.from_bytes(header[1:], "big") - 4)
            if kind == b"E":
                raise PostgresError(body)
            if kind in kinds:
                return body
            if kind == b"Z":
                return b""

    def _results(self) -> list[str]:
        """The first column of each row, up to the end of the reply."""
        try:
            rows = list(iter(partial(self._read, b"D"), b""))
        except PostgresError as error:
            if not error.fatal:
                self._read()
            raise
        return [row[6 : 6 + int.from_bytes(row[2:6], "big")].decode() for row in rows]

    def _run(self, *statements: Sequence[object]) -> list[str]:
        """Each statement is its text and then its parameters. All go in one round trip, and in one transaction."""
        messages = []
        for sql, *values in statements:
            text = str(sql).replace("@", self.address.prefix).encode()
            bound = b"".join(self._sized(str(value).encode()) for value in values)
            messages += [
                self._message(b"P", b"\0" + text + bytes(3)),
                self._message(b"B", bytes(4) + len(values).to_bytes(2, "big") + bound + bytes(2)),
                self._message(b"E", bytes(5)),
            ]
        self.wire.send(b"".join([*messages, self._message(b"S", b"")]))
        return self._results()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except PostgresError as error:
            code, words = error.code, str(error)
            if code == "28P01" or "authentication failed" in words or "password" in words:
                raise self._refusal("refused the user or the password", words) from None
            if code == "42501":
                raise self._refusal("gives this user too few privileges", words) from None
            if code == "42P01":
                advice = "Unless it is being restored, another program has our prefix: change MEMORY_MCP_STORE_PREFIX"
                raise self._refusal("has only some of our tables", f"{words}. {advice}") from None
            if code.startswith(("08", "57P", "53300", "25")) and not re.search("no such|SSL", words):
                raise self._unreachable(words) from None
            raise self._refusal("refused", words) from None

    def _fetch(self, slot: int, after: int, limit: int, lock_wait: float | None) -> tuple[list[Any], list[str]]:
        statements: list[Sequence[object]] = [(self.PAGE, slot, after, limit) if limit else (self.HEAD, slot)]
        if lock_wait is not None:
            statements[:0] = [
                ("BEGIN ISOLATION LEVEL READ COMMITTED",),
                ("SET LOCAL idle_in_transaction_session_timeout = '10s'",),
                (f"SET LOCAL lock_timeout = {max(1, int(lock_wait * 1000))}",),
                ("SELECT 'locked' FROM @_head FOR UPDATE",),
            ]
        with self._explained():
            try:
                rows = self._run(*statements)
            except PostgresError as error:
                if error.code not in ("55P03", "42P01"):
                    raise
                self._release()
                if error.code == "55P03":
                    raise self._busy() from None
                self._create_tables()
                rows = self._run(*statements)
        rows = [row for row in rows if row != "locked"]
        if not (rows and rows[0].startswith("[")):
            raise self._unreachable("its tables are not all filled, as during a restore")
        if len(rows) > 1 and rows[1].startswith("["):
            advice = "Stop every machine, drop the tables, and restore it again"
            raise self._refusal("was restored over tables that a machine had just made", advice)
        return json.loads(rows[0]), rows[1:]

    def _create_tables(self) -> None:
        try:
            self._run(*((statement,) for statement in self.TABLES.split(";")))
        except PostgresError as error:
            if error.code not in ("42P07", "42710", "23505"):  # else another machine was quicker
                raise

    def _publish(self, changes: Sequence[Change], head: Cursor, last_id: int) -> None:
        statements: list[Sequence[object]] = []
        with self._explained():
            for table, key in (("@_entries", "id"), ("@_items", "name")):
                texts = [change.text for change in changes if change.name.isdigit() == (key == "id")]
                rows = f"json_populate_recordset(NULL::{table}, $1)"
                for start in range(0, len(texts), self.BATCH):
                    batch = f"[{','.join(texts[start : start + self.BATCH])}]"
                    if start:
                        self._run(*statements)
                        statements = []
                    statements += [
                        (f"DELETE FROM {table} WHERE {key} = ANY (ARRAY (SELECT {key} FROM {rows}))", batch),
                        (f"INSERT INTO {table} SELECT * FROM {rows}", batch),
                    ]
            note_id = "INSERT INTO @_writes VALUES ($1, $2) ON CONFLICT (slot) DO UPDATE SET id = excluded.id"
            move_head = "UPDATE @_head SET sequence = $1, writes = $2, write_id = $3, last_id = $4, format = $5"
            self._run(
                *statements,
                (note_id, head.writes % WRITES_KEPT, head.write_id),
                (move_head, *head, last_id, SHARED_FORMAT),
                ("COMMIT",),
            )

    def _renew(self) -> None:
        with self._explained():
            self._run(("SELECT 'alive'",))

    def _release(self) -> None:
        with self._explained():
            self._run(("ROLLBACK",))

    def _warnings(self) -> Iterator[str]:
        for setting in ("fsync", "synchronous_commit"):
            with self._explained():
                if self._run(("SELECT current_setting($1)", setting)) == ["off"]:
                    yield f"PostgreSQL has {setting} off, so a crash can lose saves that it acknowledged"


# ---- Valkey and Redis ------------------------------------------------------------------------------------------------


class Valkey(Engine):
    """Valkey or Redis. The lock is a lease, and each step is one script, which the server runs without a break."""

    KEYS = ("head", "records", "feed", "lease")
    LEASE_SECONDS = 3
    # A lease begins with its replica's name. Only one writer on a replica asks at a time, so its own is a leftover.
    FETCH = """
        local slot, after, limit, lease, milliseconds = unpack(ARGV)
        local head = redis.call('HMGET', KEYS[1], 'format', 'sequence', 'writes', 'last_id', 'write_id', slot)
        local count = redis.call('ZCARD', KEYS[3])
        if count ~= redis.call('HLEN', KEYS[2]) or (count == 0) ~= (not head[2]) then
            return redis.error_reply('EVICTED keys')
        end
        if lease ~= '' then
            local holder = redis.call('GET', KEYS[4])
            if holder and holder:sub(1, 8) ~= lease:sub(1, 8) then return redis.error_reply('LEASED out') end
            redis.call('SET', KEYS[4], lease, 'PX', milliseconds)
        end
        table.insert(head, 5, redis.call('TIME')[1] .. '000')
        local names = redis.call('ZRANGEBYSCORE', KEYS[3], '(' .. after, '+inf', 'LIMIT', 0, limit)
        return {head, names[1] and redis.call('HMGET', KEYS[2], unpack(names)) or {}}"""
    # A script that fails keeps what it wrote, so each command is first tried in a way that changes nothing.
    PUBLISH = """
        local lease, before, slot, format, sequence, writes, write_id, last_id = unpack(ARGV, 1, 8)
        if redis.call('GET', KEYS[4]) ~= lease or (redis.call('HGET', KEYS[1], 'writes') or '0') ~= before then
            return redis.error_reply('LEASED out')
        end
        redis.call('ZADD', KEYS[3], 'XX', 0, '')
        redis.call('HSET', KEYS[1], 'format', format)
        for i = 9, #ARGV, 3 do
            redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 2])
            redis.call('ZADD', KEYS[3], ARGV[i + 1], ARGV[i])
        end
        redis.call('HSET', KEYS[1], 'sequence', sequence, 'writes', writes, 'write_id', write_id, 'last_id', last_id,
            slot, write_id)
        redis.pcall('DEL', KEYS[4])"""
    EXTEND = "if redis.call('GET', KEYS[4]) == ARGV[1] then redis.call('PEXPIRE', KEYS[4], ARGV[2]) end"

    _lease = ""

    def _log_in(self) -> None:
        user, password = self.address.user, self.address.password
        if self.address.scheme == "rediss":
            self.wire.start_tls(self.address.options.get("sslrootcert", "system"), check_name=True)
        if user or password:
            self._call("AUTH", *filter(None, [user]), password)
        if self.address.database != "0":
            self._call("SELECT", self.address.database)

    def _call(self, *words: object) -> Any:
        encoded = (str(word).encode() for word in words)
        self.wire.send(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded))
        return self._reply()

    def _reply(self) -> Any:
        line = self.wire.read_line().decode()
        kind, rest = line[:1], line[1:]
        if kind == "-":
            raise self._failure(rest)
        if kind in ("+", ":"):
            return rest
        if kind not in ("$", "*"):
            raise ValueError("it does not speak Valkey's protocol")
        if int(rest) < 0:
            return None
        if kind == "$":
            return self.wire.read(int(rest) + 2)[:-2].decode()
        return [self._reply() for _ in range(int(rest))]

    def _failure(self, words: str) -> StoreError:
        code = words.partition(" ")[0]
        if code == "LEASED":
            return self._busy()
        if code == "EVICTED":
            return self._unreachable(
                f"it has lost some of its keys. Delete the rest, which start with {{{self.address.prefix}}}:, and you"
                " will be told how to import this machine's copy"
            )
        if code in ("LOADING", "BUSY", "MASTERDOWN", "TRYAGAIN", "CLUSTERDOWN") or re.search("READONLY|clients", words):
            return self._unreachable(words)
        if code in ("WRONGPASS", "NOAUTH") or "password" in words:
            return self._refusal("refused the user or the password", words)
        if re.search("NOPERM|ACL|permission", words):
            return self._refusal("gives this user too few privileges", words)
        return self._refusal("refused", words)

    def _script(self, source: str, *arguments: object) -> Any:
        """The braces keep the keys on one node of a cluster."""
        keys = [f"{{{self.address.prefix}}}:{name}" for name in self.KEYS]
        return self._call("EVAL", source, len(keys), *keys, *arguments)

    def _fetch(self, slot: int, after: int, limit: int, lock_wait: float | None) -> tuple[list[Any], list[str]]:
        lease = ""
        if lock_wait is not None:
            lease = self._lease = self.owner + os.urandom(8).hex()
        head, records = self._script(self.FETCH, slot, after, limit, lease, self.LEASE_SECONDS * 1000)
        return head, records

    def _publish(self, changes: Sequence[Change], head: Cursor, last_id: int) -> None:
        if megabytes := sum(len(change.text) for change in changes) // MIB:
            self._script(self.EXTEND, self._lease, (self.LEASE_SECONDS + 2 * megabytes) * 1000)
        fields = self._lease, head.writes - 1, head.writes % WRITES_KEPT, SHARED_FORMAT, *head, last_id
        try:
            self._script(self.PUBLISH, *fields, *(part for change in changes for part in change))
        except BusyError:
            raise self._unreachable("the connection stalled until this write had lost its turn") from None

    def _renew(self) -> None:
        self._script(self.EXTEND, self._lease, self.LEASE_SECONDS * 1000)

    def _release(self) -> None:
        self._script(self.EXTEND, self._lease, 0)

    def _warnings(self) -> Iterator[str]:
        try:
            facts = dict(re.findall(r"(?m)^(\w+):(\S*)", self._call("INFO")))
        except StoreError:
            yield "this user may not run INFO, so see yourself that Valkey has an append-only file and evicts no keys"
            return
        if facts.get("maxmemory_policy", "").startswith("allkeys"):
            yield "Valkey may evict memories when it is full. Set maxmemory-policy to noeviction"
        if facts.get("aof_enabled") == "0":
            yield "Valkey has no append-only file, so a crash loses the latest saves. Set appendonly to yes"


# ======================================================================================================================
# Replicas
# ======================================================================================================================
# A Replica is a Database that holds a copy of a shared store, so search and every rule work on it unchanged. Writes
# take turns across all machines: take the engine's lock, pull what is new, make the change here, publish the records
# that it touched, and only then commit. After a crash between the last two, the next pull repairs the file.


class Mirror:
    """Turns what a write touched into records, and records from other machines back into rows."""

    WATCHED: Mapping[str, str] = {  # what names a row's record
        "entries": "'entry', {0}.id",
        "versions": "'entry', {0}.id",
        "links": "'link', {0}.source, {0}.relation, {0}.target",
        "sources": "'source', {0}.id, {0}.kind, {0}.name",
        "registry": "{0}.kind, {0}.name",
    }

    def __init__(self, store: Store) -> None:
        self._store = store
        self._db = store.db
        self._touched: dict[tuple[Any, ...], None] | None = None
        self._unpublished: Register[list[Any]] = Register(store.db, "converted")

    def watch(self, connection: sqlite3.Connection) -> None:
        """Triggers see every change, even one that keeps an entry's version and time."""
        connection.create_function("touch", -1, self._touch)
        for table, name in self.WATCHED.items():
            for event, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
                trigger = f"TRIGGER touch_{table}_{event} AFTER {event} ON {table}"
                connection.execute(f"CREATE TEMP {trigger} BEGIN SELECT touch({name.format(row)}); END")

    def _touch(self, *name: Any) -> None:
        if self._touched is not None and self._is_shared(*name):
            self._touched[name] = None

    @staticmethod
    def _is_shared(kind: str, *name: Any) -> bool:
        if kind == "source":
            return name[1] not in SourceTable.LOCAL_KINDS
        return kind in ("entry", "link") or Register.is_shared(kind, *name)

    def convert(self) -> None:
        """Convert the records that came from an engine of an earlier format. The next write publishes them."""
        with self.noting():
            Schema2Records(self._store).convert()
            touched = list(self._touched or ())
        self._unpublished.put("names", [*(self._unpublished.get("names") or ()), *touched])

    def touch_converted(self) -> None:
        """Add what `convert` changed to the write that is being noted."""
        for name in self._unpublished.get("names") or ():
            self._touch(*name)
        self._unpublished.remove("names")

    @contextmanager
    def noting(self) -> Iterator[None]:
        self._touched = {}
        try:
            yield
        finally:
            self._touched = None

    def changes(self, after: int) -> list[Change]:
        """The records that were touched while `noting`, as they now are, numbered on from `after`."""
        changes = []
        for sequence, (kind, *name) in enumerate(self._touched or (), after + 1):
            record = self._entry_record(*name) if kind == "entry" else self._item_record(kind, name)
            text = dump_json({**record, "sequence": sequence})
            changes.append(Change(record.get("name") or str(record["id"]), sequence, text))
        return changes

    def _entry_record(self, number: int) -> Json:
        for entry in self._store.entries.with_ids([number]):
            versions = list(map(entry_to_row, self._store.entries.earlier_versions(entry)))
            return {**dict(zip(Entry._fields, entry_to_row(entry))), "versions": versions}
        return {"id": number}

    def _item_record(self, kind: str, name: list[Any]) -> Json:
        readers: Json = {"link": self._store.links.row, "source": self._store.sources.get}
        value = readers.get(kind, Register[Any](self._db, kind).get)(*name)
        return {"name": dump_json([kind, *name]), "value": None if value is None else dump_json(value)}

    def apply(self, records: Iterable[Json]) -> bool:
        """Bring the rows into line with the records of one pull. True if a purge was among them."""
        links, sources, purged = [], [], False
        for record in records:
            if "name" in record:
                kind, *name = stored_json(record["name"])
                purged |= kind == "purge"
                if kind == "link":
                    links.append((*name, record["value"] and stored_json(record["value"])))
                elif kind == "source":
                    sources.append((name, record["value"]))
                elif Register.is_shared(kind, name[0]):
                    Register.put_with(self._db.connection, kind, name[0], record["value"])
            elif record.get("key") is None:
                self._store.entries.delete(record["id"])
            else:
                entry = entry_from_row([record[field] for field in Entry._fields])
                self._store.entries.mirror(entry, map(entry_from_row, record["versions"]))
        for link in links:  # last, since an entry that was changed later comes later
            self._store.links.mirror(*link)
        for name, value in sources:
            self._store.sources.remove(*name)
            if value:
                self._store.sources.put(Source(*stored_json(value)))
        return purged

    def clear(self) -> None:
        """Remove all that came from the engine, and what is kept here about entries by their ids."""
        for number in self._db.column("SELECT id FROM entries"):
            self._store.entries.delete(number)
        for kind, name in self._db.rows("SELECT kind, name FROM registry"):
            if Register.is_shared(kind, name) or kind in ("converted", "shown"):
                Register.put_with(self._db.connection, kind, name, None)
        Identity.stamp(self._db.connection, "generation")


class Replica(Database):
    """This machine's copy of a shared store, in a file of its own that is named after the store."""

    APPLICATION = REPLICA_ID
    PAGE = 1_000  # records in one fetch
    READ_TIMEOUT = 1.0  # seconds that a read waits for the network before it makes do with the copy
    RETRY_TIMEOUT = 3.0  # and that upkeep waits, so that a slow link still carries the queue
    NETWORK_TIMEOUT = 5.0  # and that anything else waits
    REST = 5.0  # seconds after a time-out during which calls do not try the engine

    def __init__(
        self,
        address: StoreAddress,
        settings: Settings,
        timeout: float,
        budget: float = math.inf,
        *,
        any_version: bool = False,
    ) -> None:
        """A process that has a `budget` of seconds stops using the network after that, and begins no long job."""
        name = f"replica-{checksum(f'{address} {address.prefix}'):08x}.db"
        super().__init__(os.path.join(os.path.dirname(settings.db), name), timeout, any_version=any_version)
        self.address = address
        self.behind = ""  # why the last refresh failed
        self._deadline = time.monotonic() + budget
        self._store = Store(self)
        self._backups = Backups(self._store, settings.backup_dir)
        self._mirror = Mirror(self._store)
        self._progress: Register[Any] = Register(self, "replica")
        self._engines: list[Engine] = []  # those that are idle
        self._rest: tuple[float, str] = (0, "")  # until when, and why
        self._answered_at = 0.0
        self._skew = timedelta(0)  # of the engine's clock from this machine's

    def _prepare(self, connection: sqlite3.Connection) -> None:
        super()._prepare(connection)
        if not self.any_version:
            self._mirror.watch(connection)

    def convert(self) -> None:
        """Convert this copy's records, if its file has been upgraded since they were pulled."""
        if self._progress.get("format") != SHARED_FORMAT:
            with self.writing(local=True):
                self._mirror.convert()
                self._progress.put("format", SHARED_FORMAT)

    def clock(self) -> datetime:
        return now() + min(self._skew, timedelta(0))

    def cursor(self) -> Cursor | None:
        """How far this copy has got. None if it has never been filled."""
        stored = self._progress.get("cursor")
        return Cursor(*stored) if stored else None

    def copies_kept(self) -> list[str]:
        """The copies from before a rebuild, which hold what the engine lost."""
        return [backup.path for backup in self._backups.named_like_ours() if backup.kind == "before-rebuild"]

    def warnings(self) -> list[str]:
        with self._engine(self.NETWORK_TIMEOUT, insist=True) as engine:
            return engine.warnings()

    @contextmanager
    def _engine(self, timeout: float, *, insist: bool = False) -> Iterator[Engine]:
        began = time.monotonic()
        if began < self._rest[0] and not insist:
            raise UnreachableError(self._rest[1])
        try:
            engine = self._engines.pop()
        except IndexError:
            kind = Postgres if self.address.scheme == "postgresql" else Valkey
            engine = kind(self.address, f"{checksum(self._store.identity.origin()):08x}", self._deadline)
        engine.timeout = timeout
        try:
            yield engine
            self._rest, self._answered_at = (0, ""), time.monotonic()
        except UnreachableError as error:
            if engine.timed_out:
                self._close_idle()  # they may have fallen silent too, and would later pass for a new outage
                if self._answered_at <= began:  # otherwise another thread has got through meanwhile
                    self._rest = time.monotonic() + self.REST, str(error).partition(").")[0] + ")."
            raise
        finally:
            if self.closed or len(self._engines) >= 4:
                engine.close()
            else:
                self._engines.append(engine)

    def _close_idle(self) -> None:
        with suppress(IndexError):  # another thread took the last one
            while self._engines:
                self._engines.pop().close()

    def close(self) -> None:
        super().close()
        self._close_idle()

    # Reading

    def refresh(self, *, insist: bool = False) -> None:
        """Pull what is new. If the engine is out of reach, `behind` says so. With `insist`, it is tried in any case."""
        if self.thread.connection:
            return
        cursor = self.cursor()
        timeout = self.RETRY_TIMEOUT if insist else self.READ_TIMEOUT
        try:
            with self._engine(timeout if cursor else self.NETWORK_TIMEOUT, insist=insist) as engine:
                if not cursor or engine.fetch(cursor.writes, cursor.sequence, 0).head != cursor:
                    with self.exclusive(min(self.timeout, 15) if cursor else self.timeout):
                        self._pull(engine, self._first_page(engine))
            self.behind = ""
        except (UnreachableError, BusyError) as error:
            if not cursor:
                raise
            self.behind = str(error) if isinstance(error, UnreachableError) else "This machine's copy is busy."
        if self._deadline == math.inf and self._progress.get("unscrubbed"):
            with suppress(BusyError):
                self._scrub_after_purge()

    def _first_page(self, engine: Engine, lock_wait: float | None = None) -> Page:
        cursor = self.cursor() or Cursor()
        page = engine.fetch(cursor.writes, cursor.sequence, self.PAGE, lock_wait)
        self._skew = from_millis(page.clock) - now() + timedelta(seconds=1)  # Valkey's time is in whole seconds
        return page

    def _pull(self, engine: Engine, page: Page) -> None:
        """Apply `page` and all after it as one transaction, so that no reader sees half a write."""
        cursor = self.cursor()
        if page.head == cursor:
            return
        went_back = cursor and not self._follows(cursor, page)
        if went_back:
            if self._deadline < math.inf:
                raise UnreachableError(
                    "The shared store has gone back in time, and this machine's copy is not rebuilt."
                )
            kept = self._backups.keep_aside(self.connection, "before-rebuild", verify=False)
            log(f"the shared store has gone back in time. What it lost is in {kept}")
            page = engine.fetch(0, 0, self.PAGE)
        with self.transaction(durable=False):
            if went_back:
                self._mirror.clear()
            if self._mirror.apply(self._records_from(engine, page)) and cursor:
                self._progress.put("unscrubbed", os.urandom(4).hex())
            if page.is_outdated:
                self._mirror.convert()
            if page.is_outdated or not cursor:
                self._progress.put("format", SHARED_FORMAT)

    @staticmethod
    def _follows(cursor: Cursor, page: Page) -> bool:
        """Whether the engine's history has the write that `cursor` stands at. One too old to check is believed."""
        if not cursor.writes or page.head.writes - cursor.writes >= WRITES_KEPT:
            return True
        return page.head.writes >= cursor.writes and page.write_id == cursor.write_id

    def _records_from(self, engine: Engine, page: Page) -> Iterator[Json]:
        """The records of a page and of those after it. The last page's head is then the cursor."""
        count = 0
        while len(page.records) == self.PAGE:
            yield from page.records
            count += self.PAGE
            if count == self.PAGE or count % (10 * self.PAGE) == 0:
                log(f"copying the shared store: {count:,} records so far")
            earlier, page = page.head, engine.fetch(page.head.writes, page.records[-1]["sequence"], self.PAGE)
            if not self._follows(earlier, page):
                raise UnreachableError("The shared store went back in time while it was being copied.")
        yield from page.records
        if count > self._store.entries.last_id() // 3:
            self._store.index.compact()
        self._store.entries.skip_ids_to(page.last_id)
        self._progress.put("cursor", page.head)

    def _scrub_after_purge(self) -> None:
        purge = self._progress.get("unscrubbed")
        with self.writing(local=True):
            self._store.index.compact()
        if self.scrub():
            with self.writing(local=True):
                if self._progress.get("unscrubbed") == purge:
                    self._progress.remove("unscrubbed")

    # Writing

    @contextmanager
    def _shared_transaction(self, deadline: float, *, durable: bool, commit: bool) -> Iterator[None]:
        """The engine is what makes a write last, so the local commit does not wait for the disk."""
        try:
            with self._engine(self.NETWORK_TIMEOUT) as engine, engine.holding_lock():
                self._pull(engine, self._locking(partial(self._first_page, engine), deadline))
                with self.transaction(durable=False, commit=commit), self._mirror.noting():
                    yield
                    if commit:
                        self._publish(engine)
        except UnreachableError as error:
            if error.write:
                raise
            raise UnreachableError(f"{error} Nothing was changed.") from None

    @staticmethod
    def _locking(fetch: Callable[[float], Page], deadline: float) -> Page:
        """Each wait for the lock is short, so that a dead connection is not taken for a busy engine."""
        while True:
            try:
                return fetch(min(1, max(0, deadline - time.monotonic())))
            except BusyError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(0.0005 + os.urandom(1)[0] / 50_000)

    def _publish(self, engine: Engine) -> None:
        cursor = self.cursor() or Cursor()
        self._mirror.touch_converted()
        if not (changes := self._mirror.changes(cursor.sequence)):
            return
        head = Cursor(changes[-1].sequence, cursor.writes + 1, os.urandom(8).hex())
        self._progress.put("cursor", head)
        try:
            engine.publish(changes, head, self._store.entries.last_id())
        except UnreachableError as error:
            try:  # taking the lock again ends the first attempt, one way or the other
                page = self._locking(partial(engine.fetch, head.writes, 0, 0), time.monotonic() + min(self.timeout, 12))
            except StoreError:
                doubt = UnreachableError(f"{error} The outcome of this write is unknown: look before you repeat it.")
                doubt.write = head
                raise doubt from None
            if not self._follows(head, page):
                raise

    def has_landed(self, write: Sequence[Any]) -> bool:
        """Whether a write whose outcome was unknown is in the store. The caller is in a transaction."""
        head = Cursor(*write)
        with self._engine(self.NETWORK_TIMEOUT) as engine:
            page = engine.fetch(head.writes, 0, 0)
        return page.write_id == head.write_id


# ======================================================================================================================
# Embedding
# ======================================================================================================================
# Search by meaning, which is optional. An Embedder turns texts into vectors, and `Meaning` keeps the store's vectors up
# to date and finds the nearest. An embedder that is down or slow never fails a save or a search.

# ---- Embedders -------------------------------------------------------------------------------------------------------

Vector = list[float]


class Embedder:
    """Turns texts into vectors. This one calls the user's function; its subclasses bring their own."""

    weight = 1.0  # how far meaning may reorder what the words found
    batch_size = 31  # a probe goes along, and some services take no more than 32

    def __init__(self, name: str, function: Embed | None = None) -> None:
        self.name = name
        self.function = function

    def embed(self, texts: list[str], *, retry: bool) -> Iterable[Iterable[float]]:
        """One vector per text: an empty one for text that it cannot read. `retry` allows retries."""
        return self.function(texts) if self.function else ()


class Endpoint(Embedder):
    """An OpenAI-compatible embeddings service."""

    QUERY_TIMEOUT = 5.0
    BATCH_TIMEOUT = 30.0
    RETRY_DELAYS = (0.5, 2.0)

    def __init__(self, url: str, model: str, key: str) -> None:
        super().__init__(model or "endpoint")
        address, mark, parameters = url.partition("?")
        address = address.rstrip("/")
        if not address.endswith("/embeddings"):
            address += "/embeddings" if address.count("/") > 2 else "/v1/embeddings"
        self.url, self.model, self.key = address + mark + parameters, model, key

    def embed(self, texts: list[str], *, retry: bool) -> Iterable[Iterable[float]]:
        body = json.dumps({**present(model=self.model), "input": texts}).encode()
        timeout = self.BATCH_TIMEOUT if retry else self.QUERY_TIMEOUT
        for delay in (*self.RETRY_DELAYS, None) if retry else (None,):
            status, answer = within(timeout, partial(self._post, body, timeout))
            if delay is None or (status < 500 and status != 429):
                break
            time.sleep(delay)
        if status != 200:
            reason = answer[:1000].decode(errors="replace").replace(self.key or "\0", "…")
            kind = EmbedderBusyError if status in (429, 502, 503, 504) else EmbedderError
            raise kind(f"the embeddings endpoint answered {status}: {shorten(reason, 160)}")
        reply = json.loads(answer)
        if "data" not in reply:  # Ollama and llama.cpp also have addresses of their own
            raise EmbedderError("the endpoint's answer is not in OpenAI's shape: use its address that ends in /v1")
        return [item["embedding"] for item in sorted(reply["data"], key=lambda item: item.get("index", 0))]

    def _post(self, body: bytes, timeout: float) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json", **bearer(self.key)}
        with http_request(self.url, body, headers, timeout + 1) as response:
            return response.status, response.read(4 * MAX_MESSAGE_BYTES)


class Tokenizer(ABC):
    """Splits text as the `tokenizers` package would, going by a tokenizer.json."""

    @staticmethod
    def load(config: Json) -> Tokenizer:
        model = config["model"]
        kind = model.get("type") or ("Unigram" if isinstance(model["vocab"], list) else "WordPiece")
        if kind not in ("Unigram", "WordPiece"):
            raise EmbedderError(f"its tokenizer uses {kind}, and only WordPiece and Unigram are supported")
        return Unigram(config) if kind == "Unigram" else WordPiece(config)

    @abstractmethod
    def words(self, text: str) -> list[str]:
        """The text normalised, and cut where no token may span."""

    @abstractmethod
    def split(self, word: str) -> list[int]:
        """The ids of a word's tokens, without any for what is unknown."""

    def can_read(self, word: str) -> bool:
        """Whether the word's tokens say anything about its meaning."""
        return bool(self.split(word))

    def tokens(self, text: str) -> list[int]:
        return [token for word in self.words(text) for token in self.split(word)]


class CharacterMap:
    """SentencePiece's table of normal forms: a double-array trie over UTF-8, then the replacements."""

    def __init__(self, encoded: str) -> None:
        import struct

        data = binascii.a2b_base64(encoded)
        size = int.from_bytes(data[:4], "little")
        self.trie = struct.unpack_from(f"<{size // 4}I", data, 4)
        self.replacements = data[4 + size :]
        self.replaced = lru_cache(maxsize=8192)(self._replaced)

    def normalize(self, text: str) -> str:
        clusters = [""]  # each character with the marks that follow it
        for char in text:
            if unicodedata.category(char)[0] == "M" and clusters[-1].isprintable():
                clusters[-1] += char
            else:
                clusters.append(char)
        return "".join(map(self.replaced, clusters))

    def _replaced(self, cluster: str) -> str:
        """`tokenizers` looks up a short cluster whole, and takes the first match of any start of it."""
        data = cluster.encode()
        position = self._offset(self.trie[0])
        for byte in data if len(data) < 6 else ():
            position ^= byte
            node = self.trie[position]
            if node & 0x800000FF != byte or not byte:
                break
            position ^= self._offset(node)
            if node & 0x100:
                start = self.trie[position] & 0x7FFFFFFF
                return self.replacements[start : self.replacements.index(0, start)].decode()
        return "".join(map(self.replaced, cluster)) if len(cluster) > 1 else cluster

    @staticmethod
    def _offset(node: int) -> int:
        return (node >> 10) << ((node & 0x200) >> 6)


class Unigram(Tokenizer):
    """SentencePiece's tokenizer, as multilingual models use it."""

    def __init__(self, config: Json) -> None:
        vocabulary = config["model"]["vocab"]
        self.pieces: dict[str, tuple[int, float]] = {piece: (id, score) for id, (piece, score) in enumerate(vocabulary)}
        self.longest = max(map(len, self.pieces))
        self.unknown_score = min(score for _, score in vocabulary) - 10
        self.normalizers = list(map(self._normalizer, self._steps(config.get("normalizer"), "normalizers")))
        cutters = {step["type"]: step for step in self._steps(config.get("pre_tokenizer"), "pretokenizers")}
        if cutters.keys() - {"WhitespaceSplit"} != {"Metaspace"}:
            raise EmbedderError(f"its Unigram tokenizer uses {', '.join(cutters)}, and only Metaspace is supported")
        self.splits_at_spaces = "WhitespaceSplit" in cutters
        self.metaspace = cutters["Metaspace"]
        self.split_cached = lru_cache(maxsize=8192)(self._split)

    def _steps(self, step: Json | None, name: str) -> list[Json]:
        if step and step["type"] == "Sequence":
            return [inner for part in step[name] for inner in self._steps(part, name)]
        return [step] if step else []

    @staticmethod
    def _normalizer(step: Json) -> Callable[[str], str]:
        kind = step["type"]
        if kind == "Precompiled":
            return CharacterMap(step["precompiled_charsmap"]).normalize
        if kind == "Replace":
            pattern = step["pattern"].get("Regex") or re.escape(step["pattern"]["String"])
            return partial(re.compile(pattern).sub, step["content"].replace("\\", "\\\\"))
        if kind == "Strip" and (step["strip_left"] or step["strip_right"]):
            return (str.strip if step["strip_right"] else str.lstrip) if step["strip_left"] else str.rstrip
        if kind in ("NFC", "NFD", "NFKC", "NFKD"):
            return partial(unicodedata.normalize, kind)
        if kind == "Lowercase":
            return str.lower
        raise EmbedderError(f"its tokenizer uses the normalizer {kind}, which is not supported")

    def words(self, text: str) -> list[str]:
        for normalize in self.normalizers:
            text = normalize(text)
        space = self.metaspace["replacement"]
        prepends = self.metaspace.get("add_prefix_space", True) and self.metaspace.get("prepend_scheme") != "never"
        words: list[str] = []
        for part in text.split() if self.splits_at_spaces else filter(None, [text]):
            part = part.replace(" ", space)
            if prepends and not part.startswith(space):
                part = space + part
            words += re.split(f"(?={space})", part) if self.metaspace.get("split", True) else [part]
        return list(filter(None, words))

    def split(self, word: str) -> list[int]:
        return self.split_cached(word) if len(word) <= self.longest else self._split(word)

    def _split(self, word: str) -> list[int]:
        """Viterbi's search for the most probable pieces."""
        best = [(0.0, 0, -1)] + [(-math.inf, 0, -1)] * len(
            word
        )  # to each offset: the score, the last piece's start and id
        for start in range(len(word)):
            for end in range(start + 1, min(start + self.longest, len(word)) + 1):
                unknown = (-1, self.unknown_score if end == start + 1 else -math.inf)
                token, score = self.pieces.get(word[start:end], unknown)
                if best[start][0] + score > best[end][0]:
                    best[end] = best[start][0] + score, start, token
        tokens, end = [], len(word)
        while end:
            _, end, token = best[end]
            tokens.append(token)
        return [token for token in reversed(tokens) if token >= 0]


class WordPiece(Tokenizer):
    """BERT's tokenizer."""

    def __init__(self, config: Json) -> None:
        model, normalizer = config["model"], config.get("normalizer") or {}
        for supported, part in {"BertNormalizer": normalizer, "BertPreTokenizer": config.get("pre_tokenizer")}.items():
            if (found := (part or {}).get("type")) != supported:
                raise EmbedderError(f"its tokenizer uses {found}, and only {supported} is supported")
        self.vocabulary: dict[str, int] = model["vocab"]
        self.prefix: str = model.get("continuing_subword_prefix", "##")
        self.longest_word: int = model.get("max_input_chars_per_word", 100)
        self.lowercase: bool = normalizer.get("lowercase", True)
        self.strip_accents = self.lowercase if normalizer.get("strip_accents") is None else normalizer["strip_accents"]
        self.split_hanzi: bool = normalizer.get("handle_chinese_chars", True)
        # English vocabularies hold a few hundred Chinese characters, too few to mean anything.
        self.knows_chinese = sum(map(is_cjk, self.vocabulary)) > 2_000
        self.spaced = lru_cache(maxsize=8192)(self._spaced)

    def _spaced(self, char: str) -> str:
        """A character as BERT normalises it, with spaces around it if it is a word by itself."""
        if char in "\t\n\r":
            return " "
        if unicodedata.category(char) in ("Cc", "Cf", "Co") or char == "\ufffd":
            return ""
        parts = unicodedata.normalize("NFD", char) if self.strip_accents else char
        kept = "".join(part for part in parts if not self.strip_accents or unicodedata.category(part) != "Mn")
        kept = kept.lower() if self.lowercase else kept
        hanzi = self.split_hanzi and unicodedata.name(char, "").startswith(("CJK UNIFIED", "CJK COMPATIBILITY"))
        punctuation = unicodedata.category(char).startswith("P") or ("!" <= char <= "~" and not char.isalnum())
        return f" {kept} " if hanzi or punctuation else kept

    def words(self, text: str) -> list[str]:
        return "".join(map(self.spaced, text)).split()

    def split(self, word: str) -> list[int]:
        """The longest pieces, from the left. An unknown word has none."""
        tokens: list[int] = []
        start = 0
        while start < len(word) <= self.longest_word:
            prefix = self.prefix if start else ""
            end = next((end for end in range(len(word), start, -1) if prefix + word[start:end] in self.vocabulary), 0)
            if not end:
                return []
            tokens.append(self.vocabulary[prefix + word[start:end]])
            start = end
        return tokens

    def can_read(self, word: str) -> bool:
        """False for a word that is unknown, or that the vocabulary can only spell out."""
        pieces = len(self.split(word))
        spelled_out = pieces > 2 and len(word) < 2 * pieces and not word.isdigit()
        return bool(pieces) and not spelled_out and (self.knows_chinese or not is_cjk(word))


class Tensor:
    """One array in a memory-mapped safetensors file."""

    FORMATS: Mapping[str, str] = {"F64": "d", "F32": "f", "F16": "e", "I8": "b", "I32": "i", "I64": "q"}

    def __init__(self, data: Any, start: int, header: Json) -> None:
        import struct

        if header["dtype"] not in self.FORMATS:
            raise EmbedderError(f"its numbers are {header['dtype']}, and only float32, float16 and int8 are supported")
        self.data, self.start = data, start + header["data_offsets"][0]
        self.layout = struct.Struct(f"<{math.prod(header['shape'][1:])}{self.FORMATS[header['dtype']]}")
        if self.start + header["shape"][0] * self.layout.size > len(data):
            raise EmbedderError("model.safetensors is cut short")

    def row(self, number: int) -> tuple[Any, ...]:
        return self.layout.unpack_from(self.data, self.start + number * self.layout.size)


class StaticModel(Embedder):
    """A Model2Vec folder. A text's vector is the mean of its tokens' vectors, so no package is needed."""

    weight = 0.4
    batch_size = 256
    MAX_TOKENS = 512

    def __init__(self, folder: str) -> None:
        super().__init__("static")  # the probes tell one from another, wherever its folder lies
        self.folder = folder
        self.loaded: tuple[Tokenizer, dict[str, Tensor]] | None = None

    def load(self) -> tuple[Tokenizer, dict[str, Tensor]]:
        import mmap

        if not self.loaded:
            try:
                with open(os.path.join(self.folder, "tokenizer.json"), encoding="utf-8-sig") as text:
                    tokenizer = Tokenizer.load(json.load(text))
                with open(os.path.join(self.folder, "model.safetensors"), "rb") as file:
                    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                start = 8 + int.from_bytes(data[:8], "little")
                headers = json.loads(data[8:start])
                headers.setdefault("embeddings", headers.get("embedding.weight"))
                names = ["embeddings", *headers.keys() & {"mapping", "weights"}]
                self.loaded = tokenizer, {name: Tensor(data, start, headers[name]) for name in names}
            except (OSError, ValueError, LookupError, TypeError, re.error, EmbedderError) as error:
                raise EmbedderError(f"{self.folder} is not a usable Model2Vec folder: {error}") from error
        return self.loaded

    def encode(self, words: Iterable[str]) -> Vector:
        tokenizer, tensors = self.load()
        rows: list[Sequence[float]] = []
        for token in islice((token for word in words for token in tokenizer.split(word)), self.MAX_TOKENS):
            row = tensors["embeddings"].row(tensors["mapping"].row(token)[0] if "mapping" in tensors else token)
            scale = tensors["weights"].row(token)[0] if "weights" in tensors else 1
            rows.append(row if scale == 1 else [value * scale for value in row])
        return unit(list(map(sum, zip(*rows))))

    def embed(self, texts: list[str], *, retry: bool) -> Iterable[Iterable[float]]:
        tokenizer, _ = self.load()
        for text in texts:
            words = tokenizer.words(text)
            readable = words if text == PROBES[0] else list(filter(tokenizer.can_read, words))  # any model must try
            yield self.encode(readable) if self._substance(readable) * 2 > self._substance(words) else []
            if retry:
                time.sleep(0)  # this is all Python, so let a waiting request have the interpreter

    @staticmethod
    def _substance(words: list[str]) -> int:
        return sum(len(word) * (3 if is_cjk(word) else 1) for word in words if any(map(str.isalpha, word)))


def choose_embedder(settings: Settings, function: Embed | None) -> Embedder | None:
    if function:
        return Embedder(getattr(function, "__qualname__", type(function).__qualname__), function)
    if settings.model and settings.embed_url:
        raise InputError("Set MEMORY_MCP_MODEL or MEMORY_MCP_EMBED_URL, not both.")
    if settings.embed_url:
        return Endpoint(settings.embed_url, settings.embed_model, settings.embed_key)
    return StaticModel(settings.model) if settings.model else None


# ---- Meaning ---------------------------------------------------------------------------------------------------------

# Sentences about nothing in particular. Their vectors identify a model, and show how alike it finds unrelated texts.
PROBES = (
    "The committee postponed its report until spring.",
    "A thin layer of dust covered the shelf.",
    "Copper conducts heat better than glass.",
    "The ferry leaves from the northern pier.",
    "Interest rates were unchanged this quarter.",
    "Nobody noticed that the referee had left.",
    "这条河的下游有一座石桥。",
    "展览延期到明年举行。",
)
MAX_EMBEDDED_CHARS = 2_000
SURELY_SHORT_CHARS = 400  # for an endpoint that refuses a long text instead of cutting it
SIGN_BITS = 512
SHORTLIST = 120  # how many entries, chosen by their sign bits, have their vectors compared
SHARED_DISCOUNT = 0.5  # see QueryVector.standings
EMBEDDER_REST = 10.0  # seconds for which searches leave a failing embedder alone


def unit(vector: Sequence[float]) -> Vector:
    length = math.hypot(*vector)
    return [value / length for value in vector] if length else []


def dot(vector: Vector, other: Vector) -> float:
    return float(sum(map(mul, vector, other)))


def mean(vectors: Iterable[Vector]) -> Vector:
    return [sum(values) / len(values) for values in zip(*vectors)]


class Space(NamedTuple):
    """One model's vectors, as this store knows them."""

    id: str
    name: str
    probe: Vector
    centre: Vector  # the mean of the probes

    def recognises(self, name: str, probe: Vector, width: int) -> bool:
        same_probe = probe == self.probe or dot(probe, self.probe) > 0.9  # a service's answers may vary a little
        return name == self.name and width == len(self.centre) and same_probe

    def pack(self, vector: Vector) -> tuple[bytes, bytes]:
        """The vector's sign bits, and its values at one byte each."""
        if not vector:
            return b"", b""
        bits = "".join("1" if value > middle else "0" for value, middle in zip(vector[:SIGN_BITS], self.centre))
        scale = 127 / max(map(abs, vector))
        signs = int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")
        return signs, bytes([round(value * scale) & 255 for value in vector])


class QueryVector(NamedTuple):
    """A text's meaning, to compare with entries' unit vectors by id."""

    space: Space
    vector: Vector

    def likeness(self, vectors: Mapping[int, Vector]) -> dict[int, float]:
        """Cosines, rescaled so that unrelated text is near 0 whatever the model."""
        usual = min(0.95, max(0, dot(self.vector, self.space.centre)))
        return {number: (dot(self.vector, vector) - usual) / (1 - usual) for number, vector in vectors.items()}

    def standings(self, vectors: Mapping[int, Vector]) -> dict[int, float]:
        """From 0 for the farthest to 1 for the nearest. What they all share cannot tell them apart, and counts less."""
        direction = [asked - SHARED_DISCOUNT * shared for asked, shared in zip(self.vector, mean(vectors.values()))]
        nearness = {number: dot(direction, vector) for number, vector in vectors.items()}
        lowest, highest = min(nearness.values(), default=0), max(nearness.values(), default=0)
        spread = highest - lowest
        return {number: (value - lowest) / spread if spread else 1 for number, value in nearness.items()}


class SignMatrix:
    """The sign bits of all vectors, compared with a query by operations on whole columns, which run at C speed."""

    def __init__(self, key: object) -> None:
        from array import array

        self.key = key
        self.ids = array("q")
        self.signs = bytearray()
        self.serial = 0

    def catch_up(self, vectors: VectorTable, model: str) -> None:
        while rows := vectors.signs_after(model, self.serial, 5_000):
            self.ids.extend(entry_id for _, entry_id, signs in rows if signs)
            self.signs += b"".join(signs for _, _, signs in rows)
            self.serial = rows[-1][0]

    def nearest_first(self, direction: Vector) -> Iterator[int]:
        """Each column of bytes is translated to points, and added up as one big integer with a byte per entry."""
        count, width = len(self.ids), (len(direction) + 7) // 8
        scale = (255 - width / 2) / (sum(map(abs, direction)) or 1)  # so that no entry's byte overflows
        total = 0
        for column in range(width):
            points = [0.5]  # for each value of the byte; the half rounds it
            for value in direction[column * 8 : column * 8 + 8]:
                if_clear, if_set = max(0, -value * scale), max(0, value * scale)
                points = [point + if_clear for point in points] + [point + if_set for point in points]
            table = bytes(map(int, points)).ljust(256, b"\0")
            total += int.from_bytes(self.signs[column::width].translate(table), "little")
        scores = total.to_bytes(count, "little")
        for score in range(255, -1, -1):
            position = count
            while (position := scores.rfind(score, 0, position)) >= 0:
                yield self.ids[position]


class Meaning:
    """Keeps entries' vectors up to date, and finds the ones nearest to a text."""

    def __init__(self, store: Store, embedder: Embedder) -> None:
        self.store = store
        self.embedder = embedder
        self.spaces: Register[Sequence[Any]] = Register(store.db, "model")
        self.space: Space | None = None
        self.matrix: SignMatrix | None = None
        self.matrix_lock = threading.Lock()
        self.fill_lock = threading.Lock()
        self.refused: set[tuple[int, int]] = set()  # the id and version of entries that the embedder will not take
        self.failure = ""
        self.failed_at = -EMBEDDER_REST
        self.seconds_per_text = math.inf

    def _embed(self, texts: list[str], *, retry: bool) -> list[Vector]:
        started = time.monotonic()
        try:
            vectors = [list(map(float, vector)) for vector in self.embedder.embed(texts, retry=retry)]
            sound = all(math.isfinite(sum(vector)) for vector in vectors) and len(set(map(len, vectors)) - {0}) < 2
            if len(vectors) != len(texts) or not sound:
                raise EmbedderError("the embedder must return one vector per text, all finite and of one size")
        except Exception as error:  # the user's function may raise anything
            self.failure = str(error) if isinstance(error, EmbedderError) else f"the embedder failed: {error!r:.200}"
            self.failed_at, self.seconds_per_text = time.monotonic(), math.inf
            busy = isinstance(error, (EmbedderBusyError, OSError))
            raise (EmbedderBusyError if busy else EmbedderError)(self.failure) from error
        self.failure, self.seconds_per_text = "", (time.monotonic() - started) / len(texts)
        return vectors

    def vectors(self, texts: list[str], *, retry: bool) -> tuple[Space, list[Vector]]:
        """Unit vectors, and their space. A probe goes along each time, as the model behind a name can be swapped."""
        probe, *vectors = self._embed([PROBES[0], *(text[:MAX_EMBEDDED_CHARS] for text in texts)], retry=retry)
        identity = self.embedder.name, unit(probe), max(map(len, [probe, *vectors]))
        space = self.space
        if not (space and space.recognises(*identity)):
            known = (Space(*fields) for fields in self.spaces.all().values())
            space = next((space for space in known if space.recognises(*identity)), None)
            space = self.space = space or self._new_space(*identity)
        return space, list(map(unit, vectors))

    def _new_space(self, name: str, probe: Vector, width: int) -> Space:
        samples = [unit(vector) for vector in self._embed(list(PROBES), retry=False) if any(vector)]
        if probe and samples and dot(probe, samples[0]) < 0.95:  # it would pass for a new model time and again
            self.failure, self.failed_at = "the embedder gives one text different vectors", time.monotonic()
            raise EmbedderError(self.failure)
        centre = mean(samples) or [0.0] * width
        return Space(os.urandom(4).hex(), name, probe, centre)

    def _registered(self, space: Space) -> Space:
        """The store's record of this model. Another process may have made it first."""
        for fields in self.spaces.all().values():
            if Space(*fields).recognises(space.name, space.probe, len(space.centre)):
                return Space(*fields)
        self.spaces.put(space.id, space)
        return space

    def fill(self) -> Iterator[int]:
        """Embed the entries that lack a vector, yielding how many were done after each batch."""
        with self.fill_lock:
            if self.space and not self.store.vectors.missing(self.space.id, 0, 1):
                return
            space, _ = self.vectors([], retry=True)
            after = 0
            while ids := self.store.vectors.missing(space.id, after, self.embedder.batch_size):
                after = ids[-1]
                if entries := [e for e in self.store.entries.with_ids(ids) if (e.id, e.version) not in self.refused]:
                    yield self._fill_batch(entries)
                    space = self.space or space

    def _fill_batch(self, entries: list[Entry], length: int = MAX_EMBEDDED_CHARS) -> int:
        try:
            texts = ["\n".join(searchable_text(entry))[:length] for entry in entries]
            space, vectors = self.vectors(texts, retry=True)
        except EmbedderError as error:
            self.vectors([], retry=False)  # raises if it is down. If not, one text was to blame: find it
            if half := len(entries) // 2:
                return self._fill_batch(entries[:half]) + self._fill_batch(entries[half:])
            if isinstance(error, EmbedderBusyError):  # a later pass will try the whole text again
                return 0
            if len(texts[0]) > SURELY_SHORT_CHARS:
                return self._fill_batch(entries, SURELY_SHORT_CHARS)
            self.refused.add((entries[0].id, entries[0].version))
            return 0
        packed = list(map(space.pack, vectors))
        with self.store.db.writing(local=True):
            self.space = self._registered(space)
            for entry, (bits, vector) in zip(entries, packed):
                self.store.vectors.put(self.space.id, entry, bits, vector)
        return len(entries)

    def resting(self) -> bool:
        return bool(self.failure) and time.monotonic() - self.failed_at < EMBEDDER_REST

    def has_vectors(self) -> bool:
        return bool(self.space and self.spaces.get(self.space.id))

    def drop_other_models(self) -> None:
        if self.space and self.has_vectors():
            with self.store.db.writing(local=True):
                self.store.vectors.drop_other_models(self.space.id)

    def state(self, entry: Entry | None = None) -> str:
        """How far embedding has got, for the store or for one entry. This does not call the embedder."""
        if entry and self.space and self.store.vectors.of(self.space.id, [entry.id]):
            return "embedded"
        if self.failure:
            return self.failure
        if not self.space:
            return f"{self.embedder.name} model, not loaded yet"
        waiting = 1 if entry else self.store.vectors.count_missing(self.space.id)
        return f"{self.embedder.name} model, {plural(waiting, 'entry')} waiting for a vector"

    def ask(self, texts: list[str]) -> list[QueryVector | None]:
        """Each text ready to be compared with entries, or None if the model cannot read it."""
        if self.resting():
            raise EmbedderError(self.failure)
        if self.space and not self.has_vectors():
            self.space = None  # another process may have recorded this model since
        started = time.monotonic()
        try:
            space, vectors = self.vectors(texts, retry=False)
        except EmbedderError:
            if time.monotonic() - started < 1:  # no time-out. If it takes the probe, it refused only this text
                self.vectors([], retry=False)
            raise
        return [QueryVector(space, vector) if vector else None for vector in vectors]

    def _shortlist(self, question: QueryVector, wanted: Filter | None) -> list[int]:
        """The entries with the nearest sign bits. With `wanted`, it holds only entries that pass that filter."""
        allowed = None if wanted is None else set(self.store.entries.ids(wanted))
        key = question.space.id, self.store.identity.generation()
        direction = [value - middle for value, middle in zip(question.vector[:SIGN_BITS], question.space.centre)]
        with self.matrix_lock:
            if not self.matrix or self.matrix.key != key:
                self.matrix = SignMatrix(key)
            self.matrix.catch_up(self.store.vectors, question.space.id)
            ranked = self.matrix.nearest_first(direction)
            return list(islice(ranked if allowed is None else filter(allowed.__contains__, ranked), SHORTLIST))

    def stored(self, space: Space, ids: Iterable[int]) -> dict[int, Vector]:
        """The unit vectors of those entries that have one."""
        rows = self.store.vectors.of(space.id, list(ids)).items()
        return {number: unit(memoryview(packed).cast("b").tolist()) for number, packed in rows if packed}

    def near(self, question: QueryVector, wanted: Filter | None) -> dict[int, float]:
        """The likeness of each entry on the shortlist."""
        return question.likeness(self.stored(question.space, self._shortlist(question, wanted)))


# ======================================================================================================================
# Search
# ======================================================================================================================
# `Searcher.search` has four steps. A Query is parsed and its terms are weighed; the indexes propose a few documents; a
# Scorer turns those into candidates; and the best are selected as hits. Only the proposing grows with the store.

# ---- Parsing ---------------------------------------------------------------------------------------------------------


class Query:
    """What a query says: a phrase to find as it is, terms, and perhaps a time.

    A prompt is mostly about other things: it need not be answered, and only its significant words count.
    """

    MAX_TERMS = 40
    LONG_CHARS = 300
    LONG_WORDS = 12  # of a longer text, which is a pasted page
    QUESTION_WORDS = (
        "为什么|怎么样|怎么|怎样|如何|多少|多久|是否|请问|什么时候|是不是|能不能|会不会|要不要|有没有"
        "|(.?)(?:什么|哪[些个里儿一]?|谁|啥)"
    )
    FUNCTION_WORDS = "的了是在我你他她它们这那吗呢吧啊和与有个也都就"

    def __init__(self, text: str, *, is_prompt: bool = False) -> None:
        self.is_prompt = is_prompt
        self.text = text.strip()
        self.phrase = phrase_of(text)
        self.long = len(self.phrase) > self.LONG_CHARS
        self.periods = [] if self.long or is_prompt else periods_in(self.phrase, date.today())
        self.date_terms = set(terms_of(self.periods[0].phrase)) if self.periods else set()
        self.words: dict[str, str] = {}  # each stem, and the word that it came from
        self.terms: dict[str, bool] = {}  # each term, and whether a match on it alone is significant
        for word in self._chosen_words():
            if is_cjk(word):
                self._add_cjk(word)
            elif word[0].isalnum():
                self.words[stem(word)] = word
                self.terms[stem(word)] = True
        kept = [term for term in self.terms if self.terms[term] or not (is_prompt or self.long)]
        if is_prompt:
            kept = [term for term in kept if not self._is_small_talk(self.words.get(term, term))]
        if len(kept) > self.MAX_TERMS:
            kept = sorted(kept, key=lambda term: (not self.terms[term], -len(term)))[: self.MAX_TERMS]
        self.terms = {term: self.terms[term] for term in kept}

    @staticmethod
    def _is_small_talk(word: str) -> bool:
        return word in SMALL_TALK or (len(word) < 3 and word.isdigit())

    def _chosen_words(self) -> list[str]:
        """All the words, or of a pasted page only the most repeated and longest."""
        counts = Counter(word for word in words_of(self.text[:1_500]) if word and word not in STOP_WORDS)
        if not self.long:
            return list(counts)
        chosen = sorted(counts, key=lambda word: -counts[word] * min(len(word), 10))[: self.LONG_WORDS]
        return [word[:3] if is_cjk(word) else word for word in chosen]

    def _add_cjk(self, run: str) -> None:
        # The character before "what" or "where" is usually a verb, and so a word by itself.
        for piece in re.sub(self.QUESTION_WORDS, r" \1 ", run).split():
            for pair in pairs_of(piece):
                self.terms[pair] = set(pair).isdisjoint(self.FUNCTION_WORDS)
            for word in re.split(f"[{self.FUNCTION_WORDS}]", piece):
                for char in word:
                    self.terms[char] = self.terms.get(char) or len(word) == 1

    def is_from_then(self, document: Document) -> bool:
        """Whether a document was made or changed in the time that the query names."""
        times = from_millis(document.created_at), from_millis(document.updated_at)
        return any(period.start <= moment < period.end for period in self.periods for moment in times)


class Glossary:
    """Groups of words that stand for each other: the built-in ones, and those in the user's own file.

    A word is compared as a row of units: stems, and single CJK characters. Stemming the whole list would take longer
    than a hook may, so the words that start with a unit are found in its text when they are first needed.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._own: str | None = None
        self._text = ""
        self._starting: dict[str, dict[tuple[str, ...], list[str]]] = {}

    def equivalents(self, text: str) -> dict[tuple[str, ...], tuple[str, ...]]:
        """For each word of the glossary in `text`: its terms, and how the index spells the rest of its groups."""
        if len(text) > Query.LONG_CHARS:  # a pasted page has words enough
            return {}
        self._load()
        units, found, position = self._units(text), {}, 0
        while position < len(units):
            words = self._words_starting(units[position])
            matches = [word for word in words if units[position : position + len(word)] == word]
            longest = max(matches, key=len, default=units[position : position + 1])
            position += len(longest)
            if matches:
                typed = "".join(longest) if is_cjk(longest[0]) else ""
                others = {self._spelling(word) for word in words[longest] if self._units(word) != longest}
                found[(*longest, *pairs_of(typed))] = tuple(sorted(filter(None, others)))
        return found

    def _load(self) -> None:
        own = read_small_file(self._path) if self._path else ""
        if own != self._own:
            lines = (fold(line) for line in own.splitlines() if not line.lstrip().startswith("#"))
            groups = "\n".join(re.sub(r" ?[|,、\t] ?", "|", line) for line in lines) + GLOSSARY.replace("; ", "\n")
            self._text, self._starting, self._own = "\n|" + groups.replace("\n", "|\n|") + "|\n", {}, own

    def _words_starting(self, unit: str) -> dict[tuple[str, ...], list[str]]:
        """The words whose first unit this is, each with all the words of its groups."""
        if unit not in self._starting:
            words: dict[tuple[str, ...], list[str]] = {}
            opening = unit[: max(3, len(unit) - 1)]  # a stem's last letter may not be in its word
            starts = (start for start, _ in occurrences(self._text, opening) if self._text[start - 1] == "|")
            for start in starts:
                word = self._units(self._text[start : self._text.index("|", start)])
                if word[:1] == (unit,):
                    line = self._text[self._text.rindex("\n", 0, start) : self._text.index("\n", start)]
                    words.setdefault(word, []).extend(line.split("|")[1:-1])
            if len(self._starting) > 20_000:
                self._starting = {}
            self._starting[unit] = words
        return self._starting.get(unit, {})

    @staticmethod
    @lru_cache(maxsize=20_000)
    def _units(text: str) -> tuple[str, ...]:
        return tuple(unit for word in words_of(text) for unit in (word if is_cjk(word) else [stem(word)]))

    @staticmethod
    @lru_cache(maxsize=20_000)
    def _spelling(text: str) -> str:
        """The terms of a word, in the index's order. Of "log in" only "log" is indexed, so it has no spelling."""
        words = list(words_of(text.lower()))
        kept = [word for word in words if word not in STOP_WORDS]
        if len(kept) == 1 < len(words):
            return ""
        return " ".join(term for word in kept for term in (pairs_of(word) or word if is_cjk(word) else [stem(word)]))


class Term(NamedTuple):
    """A word of a query, as the index knows it."""

    spellings: tuple[str, ...]  # more than one if the word as typed is in no entry
    weight: float  # higher for rarer words
    frequency: int
    significant: bool  # whether a match on it alone can make an entry relevant
    postings: list[int] | None  # if counting has read them already
    stands_for: tuple[str, ...] = ()  # of an equivalent from the glossary: the terms that were typed


class WeighedQuery(NamedTuple):
    """A query, its terms, and the entries among which those were counted."""

    query: Query
    terms: Mapping[str, Term]
    namespaces: tuple[str, ...]
    population: int


class Lexicon:
    """How rare terms are, and what an unknown word may have meant."""

    TYPO_LETTERS = 6  # a shorter word is one letter away from too many others
    EQUIVALENT_WEIGHT = 0.9

    def __init__(self, store: Store, glossary: Glossary) -> None:
        self.store = store
        self.glossary = glossary
        # Large counts, by spellings and namespaces. They are slow to make, and do no harm when slightly stale.
        self.counts: dict[tuple[tuple[str, ...], tuple[str, ...]], int] = {}
        self.counted_at_id = 0

    def weigh(self, query: Query, namespaces: tuple[str, ...]) -> WeighedQuery:
        last_id = self.store.entries.last_id()
        if abs(last_id - self.counted_at_id) > last_id // 20 or len(self.counts) > 20_000:
            self.counts, self.counted_at_id = {}, last_id
        population = self._population(namespaces)
        if 4 * population > 3 * self._population(()):  # narrowing to most of the store only costs time
            namespaces = ()

        def term(name: str, spellings: tuple[str, ...]) -> Term:
            frequency, postings = self._frequency(spellings, namespaces)
            return Term(spellings, self.rarity(frequency, population), frequency, query.terms[name], postings)

        terms = {name: term(name, (name,)) for name in query.terms}
        unknown = [name for name in terms if not terms[name].frequency and name in query.words]
        for name, spellings in self._guesses(query, unknown).items():
            terms[name] = term(name, spellings)
        for typed, spellings in self.glossary.equivalents(query.text).items():
            typed = tuple(name for name in typed if name in query.terms)
            if typed and spellings:
                terms |= self._equivalent(typed, spellings, terms, namespaces, population)
        return WeighedQuery(query, terms, namespaces, population)

    def _equivalent(
        self,
        typed: tuple[str, ...],
        spellings: tuple[str, ...],
        terms: Mapping[str, Term],
        namespaces: tuple[str, ...],
        population: int,
    ) -> dict[str, Term]:
        """The term for a word's equivalents, if any entry has one. It weighs less than the word as typed."""
        frequency, postings = self._frequency(spellings, namespaces)
        if not frequency:
            return {}
        rarity = self.rarity(frequency + min(terms[name].frequency for name in typed), population)
        weight = self.EQUIVALENT_WEIGHT * sum(min(rarity, terms[name].weight) for name in typed)
        return {f"={' '.join(typed)}": Term(spellings, weight, frequency, True, postings, typed)}

    @staticmethod
    def rarity(frequency: int, population: int) -> float:
        """BM25's inverse document frequency, as if the store were a little larger: a few entries show little."""
        population = max(population, frequency) + 20
        return math.log(1 + (population - frequency + 0.5) / (frequency + 0.5))

    def _frequency(self, spellings: tuple[str, ...], namespaces: tuple[str, ...]) -> tuple[int, list[int] | None]:
        if count := self.counts.get((spellings, namespaces)):
            return count, None
        count, postings = self.store.index.frequency(spellings, namespaces)
        if postings is None:
            self.counts[spellings, namespaces] = count
        return count, postings

    def _population(self, namespaces: tuple[str, ...]) -> int:
        count = self.counts.get(((), namespaces)) or self.store.index.population(namespaces)
        if count >= TextIndex.EXACT_COUNT_LIMIT:
            self.counts[(), namespaces] = count
        return count

    def _guesses(self, query: Query, unknown: list[str]) -> dict[str, tuple[str, ...]]:
        """For a few unknown words, the terms that start with them, or else those one typo away.

        Looking for typos is slow, so it is left out when the other words are enough to go by.
        """
        if query.long or query.is_prompt:
            return {}
        names = [name for name in unknown if name.isascii() and name.isalpha() and len(name) >= 4]
        guesses = {}
        for name in sorted(names, key=len, reverse=True)[:3]:
            known = self.store.index.terms_starting(name, 8)  # has the word itself if another namespace has it
            if not known and len(query.terms) - len(unknown) < 2:
                known = self._typos(query.words[name], name)
            if known:
                guesses[name] = tuple(known)
        return guesses

    def _typos(self, word: str, its_stem: str) -> list[str]:
        """A typo near the start leaves the ending to the stemmer. One further on may have misled it."""
        if not (self.TYPO_LETTERS <= len(word) <= 24 and len(its_stem) >= self.TYPO_LETTERS - 1):
            return []
        alike = self.store.index.terms_starting(word[:3], 500)
        roots = tuple(term[:-1] for term in alike)
        spellings = self._one_edit_away(word, range(3, len(word) + 1))
        late = {stem(spelling) for spelling in spellings if spelling.startswith(roots)}.intersection(alike)
        return sorted(late) or self.store.index.known_terms(sorted(self._one_edit_away(its_stem, range(3))))

    @staticmethod
    def _one_edit_away(word: str, places: range) -> set[str]:
        """Every spelling that drops, swaps, changes or adds one letter at one of these places."""
        letters = "abcdefghijklmnopqrstuvwxyz"
        spellings = set()
        for cut in places:
            head, tail = word[:cut], word[cut:]
            spellings |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
            spellings |= {head + letter + rest for letter in letters for rest in (tail, tail[1:])}
        return spellings - {word}


# ---- Proposing -------------------------------------------------------------------------------------------------------

PREFIX_LETTERS = 5  # as in the index's prefix option
PREFIX_WEIGHT = 0.6  # for a word that only starts as the query's does, such as "config" and "configuration"
DATE_WEIGHT = 3.0  # being from the time that the query names counts like a rare word


def add_weight(weights: dict[int, float], ids: Iterable[int], weight: float) -> None:
    """Most ids are new, and so are added without a loop in Python."""
    added = dict.fromkeys(ids, weight)
    for number in added.keys() & weights.keys():
        added[number] += weights[number]
    weights.update(added)


def heaviest(weights: dict[int, float], limit: int) -> list[int]:
    return sorted(weights, key=weights.__getitem__, reverse=True)[:limit]


class Proposer:
    """Asks the indexes for the few documents that are worth scoring. Each method returns only ones not yet proposed."""

    POSTINGS_BUDGET = 1_500  # the rarest terms, up to this many postings, choose the documents
    DOCUMENTS = 40  # and this many of those are proposed

    def __init__(self, store: Store, weighed: WeighedQuery, wanted: Filter, limit: int) -> None:
        self.store = store
        self.query, self.terms, self.namespaces, _ = weighed
        self.wanted = wanted
        self.room = max(self.DOCUMENTS, limit + self.DOCUMENTS // 2)
        self.proposed: list[Document] = []
        self.cut_short = False  # whether the budget left some postings unread
        # A filter that may turn most entries away is applied inside the index, and any other only to the documents.
        choosy = wanted.types, wanted.tags, wanted.any_tags, wanted.since, wanted.until, wanted.episode, wanted.source
        self.inner_filter = wanted if any(choosy) or "active" not in wanted.statuses else None

    def _fetch(self, numbers: Sequence[int], by: str = "id") -> tuple[list[Document], bool]:
        """The new documents among these, and whether the filter turned most of them away."""
        known = {getattr(document, by) for document in self.proposed}
        new = [number for number in numbers if number not in known]
        documents = self.store.index.documents(by, new, self.wanted, self.query.phrase) if new else []
        self.proposed += documents
        return documents, 2 * (len(new) - len(documents)) > len(numbers)

    def by_id(self, ids: Sequence[int]) -> list[Document]:
        return self._fetch(ids)[0]

    def by_literal(self) -> list[Document]:
        ids = self.store.index.keyed(self.query.text, self.wanted, self.room)
        if self.query.phrase:
            ids += self.store.index.containing(self.query.phrase, self.wanted, self.room)
        return self.by_id(ids)

    def by_words(self, favoured: tuple[str, ...]) -> list[Document]:
        serials = self._best_serials(self.namespaces, self.inner_filter)
        documents, mostly_refused = self._fetch(serials, "serial")
        if mostly_refused and not self.inner_filter:
            documents += self._fetch(self._best_serials(self.wanted.namespaces, self.wanted), "serial")[0]
        crowded = len(serials) == self.room and favoured and not self.wanted.namespaces
        if crowded and all(document.namespace != favoured[0] for document in self.proposed):
            documents += self._fetch(self._best_serials(favoured[:1], self.inner_filter), "serial")[0]
        return documents

    def by_more_words(self) -> list[Document]:
        """If the budget left something out, what three times the budget finds."""
        if not self.cut_short or self.query.long or self.query.is_prompt:
            return []
        return self._fetch(self._best_serials(self.namespaces, self.inner_filter, effort=3), "serial")[0]

    def _best_serials(self, namespaces: tuple[str, ...], wanted: Filter | None, effort: int = 1) -> list[int]:
        """The texts with the most weight in the rarest terms."""
        postings = partial(self.store.index.postings, namespaces=namespaces, wanted=wanted)
        weights: dict[int, float] = {}
        budget = self.POSTINGS_BUDGET * effort
        read: dict[str, list[int]] = {}
        for name, term in sorted(self.terms.items(), key=lambda item: -item[1].weight):
            if term.frequency and (term.frequency <= budget or len(weights) < self.room):
                counted = term.postings if namespaces == self.namespaces and not wanted else None
                read[name] = counted or postings(term.spellings, limit=max(budget, self.room))
                budget -= len(read[name])
                add_weight(weights, read[name], term.weight)
            self.cut_short |= term.frequency > 0 and (name not in read or budget <= 0)
        rare = min(budget, self.POSTINGS_BUDGET // 20)
        for name, term in self.terms.items():
            if len(name) >= PREFIX_LETTERS and name.isalpha() and term.frequency < rare:
                alike = postings([f"{name[:PREFIX_LETTERS]}*"], limit=self.POSTINGS_BUDGET // 10)
                add_weight(weights, set(alike).difference(read.get(name, ())), PREFIX_WEIGHT * term.weight)
        for period in self.query.periods if weights else ():
            for serial in weights.keys() & self.store.index.serials(self._during(period), self.POSTINGS_BUDGET):
                weights[serial] += 2 * DATE_WEIGHT  # these weights are about twice their BM25 scores
        return heaviest(weights, self.room * effort)

    def _during(self, period: Period) -> Filter:
        return self.wanted._replace(since=period.start, until=period.end)

    def by_date(self) -> list[Document]:
        """A query that is only a date asks for what happened then."""
        documents = []
        if self.query.terms.keys() <= self.query.date_terms:
            for period in self.query.periods:
                documents += self.by_id(self.store.entries.ids(self._during(period), "recent", self.room))
        return documents

    def by_meaning(self, meaning: Meaning, vector: QueryVector) -> list[Document]:
        narrowing = self.wanted if self.inner_filter or self.wanted.namespaces else None
        documents, mostly_refused = self._fetch(heaviest(meaning.near(vector, narrowing), self.room))
        if mostly_refused and not narrowing:
            documents += self.by_id(heaviest(meaning.near(vector, self.wanted), self.room))
        return documents


# ---- Scoring ---------------------------------------------------------------------------------------------------------


class Candidate(NamedTuple):
    """A document on its way to becoming a hit."""

    document: Document
    score: float
    coverage: float  # the share of the query's weight that it matches
    relevant: bool  # by its words, or by those of the messages around it
    likeness: float = 0  # of its meaning to the query's


class Scorer:
    """Scores documents for one query. Each step takes candidates and returns new ones."""

    BM25_SATURATION = 1.2
    BM25_LENGTH_WEIGHT = 0.45
    WEAK_COVERAGE = 0.35  # of the query, by the best words; below it, meaning counts for more and more
    LABEL_BOOST = 1.7  # for a leading "Label:" that the query names
    SUBJECT_BOOST = 1.25  # for a first word that the query names
    WHEN_BOOST = 1.2  # for a word of time, when the query asks when
    QUESTION_BOOST = 0.85  # for a message that ends by asking, and so is not the answer
    TIME_WORDS = "yesterday today tomorrow tonight ago last next week weekend month year"

    # A message gets these shares of the scores around it.
    SHARES_FORWARD = (0.3, 0.2)  # from the message before it, and from the one before that
    SHARES_BACKWARD = (0.3, 0.15)
    ANSWER_SHARE = 0.3  # more, if the message before it asked something
    EPISODE_SHARE = 0.25  # from the best message of its episode

    def __init__(self, weighed: WeighedQuery, sample: Sequence[Document]) -> None:
        """`sample` shows how long a text usually is."""
        self.query, self.terms, _, _ = weighed
        self.usual_length = sorted(len(document.terms) for document in sample)[len(sample) // 2] if sample else 100
        known = {name: term for name, term in self.terms.items() if term.frequency}
        self.needles = [(f" {spelling} ", name) for name, term in known.items() for spelling in term.spellings]
        self.prefixes = [(f" {name[:PREFIX_LETTERS]}", name) for name in self.terms if len(name) > 3 and name.isalpha()]
        # The terms that an answer should have. A pair of characters that no entry has usually spans two words.
        glossed = {name for term in self.terms.values() for name in term.stands_for} if self.query.is_prompt else set()
        asked = {
            name: term.weight
            for name, term in self.terms.items()
            if name in self.query.terms.keys() - self.query.date_terms
            and (term.frequency or name in glossed or not (is_cjk(name) and len(name) == 2))
        }
        self.shares = {name: weight / sum(asked.values()) for name, weight in asked.items()}

    def by_words(self, document: Document) -> Candidate:
        """BM25, and how much of the query the document covers."""
        text = document.terms
        length = 1 + self.BM25_LENGTH_WEIGHT * (len(text) / self.usual_length - 1)
        damping = self.BM25_SATURATION * length
        counts = {name: text.count(needle) for needle, name in self.needles if needle in text}
        matched, score = set(counts), 0.0
        for name, count in counts.items():
            term = self.terms[name]
            if term.stands_for:  # it makes up for the typed terms that are missing, and its repeats add nothing
                missing = sum(typed not in counts for typed in term.stands_for) / len(term.stands_for)
                score += missing * term.weight / (1 + damping)
                matched.update(term.stands_for)
            else:
                score += term.weight * count / (count + damping)
        for needle, name in self.prefixes:
            if needle in text and name not in matched:
                score += PREFIX_WEIGHT * self.terms[name].weight / (1 + damping)
        if not self.shares and self.query.is_from_then(document):
            return Candidate(document, score, 1.0, True)
        matched &= self.shares.keys()
        coverage = math.fsum(self.shares[name] for name in matched)
        relevant = coverage > 0.6 or any(self.terms[name].significant or name not in counts for name in matched)
        return Candidate(document, score, coverage, relevant)

    def with_neighbours(self, candidates: list[Candidate], proposer: Proposer) -> list[Candidate]:
        """An answer often shares no word with the question, but stands next to a message that does."""
        messages = [found for found in candidates if found.document.type == "message"]
        sources = [found for found in messages if found.relevant and found.document.episode]
        if not sources:
            return candidates
        gains: dict[int, float] = {}
        best_in_episode: dict[str, float] = {}
        for found in sorted(sources, key=lambda source: -source.score)[: proposer.room]:
            best_in_episode.setdefault(found.document.episode, found.score)
            before, after = proposer.store.index.messages_around(found.document, len(self.SHARES_FORWARD))
            for number, share in (*zip(after, self.SHARES_FORWARD), *zip(before, self.SHARES_BACKWARD)):
                gains[number] = gains.get(number, 0) + share * found.score
            if after and found.document.asks:
                gains[after[0]] += self.ANSWER_SHARE * found.score
        messages += map(self.by_words, proposer.by_id(heaviest(gains, proposer.room)))
        scores = [
            score + gains.get(document.id, 0) + self.EPISODE_SHARE * best_in_episode.get(document.episode, 0)
            for document, score, *_ in messages
        ]
        scale = max(found.score for found in messages) / (max(scores) or 1)  # messages must not rise above facts
        return [found for found in candidates if found.document.type != "message"] + [
            found._replace(score=score * scale, relevant=found.relevant or found.document.id in gains)
            for found, score in zip(messages, scores)
        ]

    def with_meaning(self, candidates: list[Candidate], meaning: Meaning, vector: QueryVector) -> list[Candidate]:
        vectors = meaning.stored(vector.space, (found.document.id for found in candidates))
        likeness, standings = vector.likeness(vectors), vector.standings(vectors)
        # The less of the query any words answer, the less their best score means, and the more meaning decides.
        answered = max((found.coverage for found in candidates), default=0)
        weight = meaning.embedder.weight * (max((found.score for found in candidates), default=0) or 1)
        weight *= max(1, self.WEAK_COVERAGE / max(answered, 0.1)) ** 2
        return [
            found._replace(
                score=found.score + weight * standings.get(found.document.id, 0.5),  # the middle, if it has no vector
                likeness=likeness.get(found.document.id, 0),
            )
            for found in candidates
        ]

    def with_boosts(self, found: Candidate) -> Candidate:
        """What else suggests that an entry is the one meant: its date, its subject, its being an answer."""
        query, document, score = self.query, found.document, found.score
        if query.periods and query.is_from_then(document):
            score += DATE_WEIGHT
        label, colon, _ = document.opening.partition(":")
        if colon and len(label) > 1 and label in query.phrase:
            score *= self.LABEL_BOOST
        if document.terms[:80].split(None, 1)[0] in query.words:
            score *= self.SUBJECT_BOOST
        if query.phrase.startswith(("when ", "how long")) and any(
            f" {stem(word)} " in document.terms for word in (*self.TIME_WORDS.split(), *WEEKDAYS)
        ):
            score *= self.WHEN_BOOST
        if document.asks == 2:
            score *= self.QUESTION_BOOST
        return found if score == found.score else found._replace(score=score)


# ---- Selecting -------------------------------------------------------------------------------------------------------


class Match(NamedTuple):
    """How well an entry answers, as a Hit says it."""

    score: float
    level: str


class Selector:
    """Decides which candidates are hits, and in what order."""

    FAVOUR = 0.15  # for the current project, and the user's own namespace
    TYPE_WEIGHTS: Mapping[str, float] = {"message": 0.9, "episode": 0.6}  # a summary repeats facts, and twice over
    LONGEST_QUESTION = 15  # in significant terms. Most of a longer text is about something else in any case
    LONG_WORD = 9  # letters. Common words are short, so it is no accident if an entry has such a word
    MIN_LIKENESS = 0.3  # for an entry that only meaning found

    def __init__(self, weighed: WeighedQuery, favoured: tuple[str, ...]) -> None:
        self.query, self.terms, _, self.population = weighed
        self.favoured = favoured
        self.today = to_millis(now())
        # Among more entries, more are near by chance.
        self.min_likeness = min(self.MIN_LIKENESS + 0.04 * math.log(1 + self.population / 10), 0.6)

    def best(self, candidates: list[Candidate], limit: int) -> dict[int, Match]:
        """The ids of the hits, best first."""
        if not self.query.is_prompt and self._is_off_topic(candidates):
            candidates = [found._replace(relevant=False) for found in candidates]
        hits = [
            found
            for found in candidates
            if self._is_exact(found.document) or found.relevant or found.likeness >= self.min_likeness
        ]
        return {found.document.id: self._match(found) for found in sorted(hits, key=self._rank, reverse=True)[:limit]}

    def _is_off_topic(self, candidates: list[Candidate]) -> bool:
        """Any query shares a word with some entry. It is about something else if no entry answers much of it, and
        many of its words are in no entry at all. The fewer the entries, the less that says.
        """
        asked = {name for name, significant in self.query.terms.items() if significant} - self.query.date_terms
        if not 0 < len(asked) <= self.LONGEST_QUESTION:
            return False
        known = {name for name in asked if name in self.terms and self.terms[name].frequency}
        if any(map(is_cjk, asked)) and not all(map(is_cjk, known)):  # a Latin word among Chinese ones is a name
            return False
        if any(len(self.query.words.get(name, "")) >= self.LONG_WORD for name in known):
            return False
        through_glossary = asked.intersection(name for term in self.terms.values() for name in term.stands_for) - known
        familiarity = (len(known) + len(through_glossary) / 2) / len(asked)
        answered = max((found.coverage for found in candidates if found.relevant), default=0)
        enough = min(0.67, 0.3 + self.population / 450)
        return familiarity + answered < enough and all(found.likeness < self.min_likeness for found in candidates)

    def _is_exact(self, document: Document) -> bool:
        return bool(document.literal) or document.key == self.query.text

    def _rank(self, found: Candidate) -> tuple[bool, bool, float]:
        document = found.document
        age_in_months = max(0, self.today - document.updated_at) / 2.6e9
        nudge = 0.01 / (1 + age_in_months) + 0.01 * document.hits / (document.hits + 3)  # only breaks near ties
        score = (found.score + 1e-6) * (1 + nudge + self.FAVOUR * (document.namespace in self.favoured))
        is_key = self._is_exact(document) and fold(document.key) == self.query.phrase
        return is_key, bool(document.literal), score * self.TYPE_WEIGHTS.get(document.type, 1)

    def _match(self, found: Candidate) -> Match:
        if self._is_exact(found.document):
            return Match(1.0, "exact")
        score = round(min(1.0, max(found.coverage, found.likeness)), 3)
        return Match(score, "words" if found.relevant else "meaning")


# ---- Searching -------------------------------------------------------------------------------------------------------


def distinct_terms(terms: Iterable[str]) -> list[str]:
    """Each term once, without single CJK characters, which any two Chinese texts share."""
    return [term for term in dict.fromkeys(terms) if len(term) > 1 or not is_cjk(term)]


def significant_terms(terms: Iterable[str]) -> list[str]:
    """Each term once, in order, without those that any request has."""
    common = small_talk_terms()
    kept = [term for term in distinct_terms(terms) if term not in common]
    return [term for term in kept if term.isascii() or set(term).isdisjoint(Query.FUNCTION_WORDS)]


@cache
def small_talk_terms() -> frozenset[str]:
    return frozenset(map(stem, SMALL_TALK))


def share_in(terms: Collection[str], others: Collection[str]) -> float:
    """The share of `terms` that are among `others`."""
    return len(set(terms).intersection(others)) / len(terms) if terms else 0


class Subjects:
    """Tells which of some entries seem to be on one subject: they share words that few of the others have."""

    MOST_TERMS = 30  # of each entry

    def __init__(self, terms: Mapping[int, Iterable[str]], fading: float = 0) -> None:
        """`terms` has each entry's terms by its id. With `fading`, the first words count most, as a note's do."""
        self.terms = {number: significant_terms(own)[: self.MOST_TERMS] for number, own in terms.items()}
        self._fading = fading
        self._holders: dict[str, list[int]] = {}
        self._weights: dict[int, dict[str, float]] = {}
        for number, own in self.terms.items():
            for term in own:
                self._holders.setdefault(term, []).append(number)

    def _weigh(self, terms: Sequence[str]) -> dict[str, float]:
        weights = {}
        for place, term in enumerate(terms[: self.MOST_TERMS]):
            rarity = Lexicon.rarity(max(2, len(self._holders.get(term, ()))), len(self.terms))
            weights[term] = rarity / (1 + self._fading * place)
        return weights

    def like(self, terms: Sequence[str], least: float) -> dict[int, float]:
        """The entries that share at least this part of their weight with `terms`. One word is seldom enough."""
        weights = self._weigh(terms)
        telling = [term for term in weights if len(self._holders.get(term, ())) <= 200]
        found = {}
        for number in {number for term in telling for number in self._holders.get(term, ())}:
            shared = weights.keys() & self.terms[number]
            if len(shared) < 2 and len(weights) > 2:
                continue
            if number not in self._weights:
                self._weights[number] = self._weigh(self.terms[number])
            own = self._weights[number]
            likeness = math.fsum(min(own[term], weights[term]) for term in shared)
            likeness /= math.sqrt(sum(own.values()) * sum(weights.values()))
            if likeness >= least:
                found[number] = likeness
        return found


class Overlap(NamedTuple):
    """What a text has in common with a query."""

    words: int
    weight: float  # 1 for each word that is as rare as can be, and less for common ones
    share: float  # of the query's whole weight


class Searcher:
    """Runs searches against one store, keeping what is worth knowing between them."""

    RANK_OFFSET = 2  # a small one lets the top of one wording's list beat the middle of all
    GOOD_COVERAGE = 0.6  # of the query, by the best candidate; with less, the search is widened once
    RESEMBLANCE_TERMS = 8  # of an entry, by which to look for others like it
    RESEMBLANCE_POSTINGS = 60
    STRETCH = 0.2  # the power that turns a share of terms in common into a score

    def __init__(self, store: Store, embedder: Embedder | None, glossary: Glossary) -> None:
        self.store = store
        self.lexicon = Lexicon(store, glossary)
        self.meaning = Meaning(store, embedder) if embedder else None

    def search(
        self,
        queries: Sequence[Query],
        wanted: Filter,
        limit: int,
        favoured: tuple[str, ...] = (),
        levels: Sequence[str] = LEVELS,
    ) -> Hits:
        """The best hits for some wordings of one question, among the entries that are `wanted`.

        Among similar hits, the `favoured` namespaces win.
        """
        hits = Hits()
        vectors: Sequence[QueryVector | None] = [None] * len(queries)
        if self.meaning and "meaning" in levels:
            try:
                vectors = self.meaning.ask([query.text for query in queries])
                if not self.meaning.has_vectors() and self.store.entries.last_id():
                    raise EmbedderError("no entry has a vector from this model yet; a server, or `embed`, makes them")
            except EmbedderError as error:
                hits.notice = f"Searched by words only: {error}."
        depth = limit if len(queries) == 1 else max(limit, 20)
        with self.store.db.reading():
            rankings = [self._rank(*wording, wanted, depth, favoured, levels) for wording in zip(queries, vectors)]
            best = dict(self._merge(rankings)[:limit])
            hits += (Hit(entry, *best[entry.id]) for entry in self.store.entries.each(list(best)))
        return hits

    def _rank(
        self,
        query: Query,
        vector: QueryVector | None,
        wanted: Filter,
        limit: int,
        favoured: tuple[str, ...],
        levels: Sequence[str],
    ) -> dict[int, Match]:
        """The ids that one wording finds, best first."""
        weighed = self.lexicon.weigh(query, wanted.namespaces)
        if "words" not in levels:
            weighed = weighed._replace(terms={})
        proposer = Proposer(self.store, weighed, wanted, limit)
        documents = self._propose(proposer, levels, favoured, vector)
        candidates = self._score(Scorer(weighed, documents), documents, proposer, vector)
        return Selector(weighed, favoured).best(candidates, limit)

    def _merge(self, rankings: list[dict[int, Match]]) -> list[tuple[int, Match]]:
        """Reciprocal rank fusion. Each entry keeps its best match, and the first wording wins a tie."""
        votes: dict[int, float] = {}
        matches: dict[int, Match] = {}
        for ranking in rankings:
            for rank, (number, match) in enumerate(ranking.items()):
                votes[number] = votes.get(number, 0) + 1 / (self.RANK_OFFSET + rank)
                matches[number] = max(matches.get(number, match), match, key=lambda found: found.score)
        return [(number, matches[number]) for number in heaviest(votes, len(votes))]

    def _propose(
        self, proposer: Proposer, levels: Sequence[str], favoured: tuple[str, ...], vector: QueryVector | None
    ) -> list[Document]:
        documents = proposer.by_literal() if "exact" in levels else []
        if "words" in levels:
            documents += proposer.by_words(favoured) + proposer.by_date()
        if self.meaning and vector:
            documents += proposer.by_meaning(self.meaning, vector)
        return documents

    def _score(
        self, scorer: Scorer, documents: list[Document], proposer: Proposer, vector: QueryVector | None
    ) -> list[Candidate]:
        candidates = list(map(scorer.by_words, documents))
        if all(found.coverage < self.GOOD_COVERAGE for found in candidates):
            candidates += map(scorer.by_words, proposer.by_more_words())
        candidates = scorer.with_neighbours(candidates, proposer)
        if self.meaning and vector:
            candidates = scorer.with_meaning(candidates, self.meaning, vector)
        return list(map(scorer.with_boosts, candidates))

    def comparer(self, query: Query, namespaces: tuple[str, ...]) -> Callable[[str], Overlap]:
        """A function that tells how much of `query` a text has, as typed or in equivalents."""
        with self.store.db.reading():
            _, terms, _, population = self.lexicon.weigh(query, namespaces)
        rarest = self.lexicon.rarity(1, population)
        weights = {name: min(1, term.weight / rarest) for name, term in terms.items()}
        # A pair of characters that no entry has usually spans two words.
        total = sum(weights[name] for name in query.terms if terms[name].frequency or not is_cjk(name)) or 1

        def compare(text: str) -> Overlap:
            said = f" {' '.join(terms_of(text[:4_000]))} "
            found: dict[str, float] = {}
            for name, term in terms.items():
                typed = term.stands_for or (name,)
                if found.keys().isdisjoint(typed) and any(f" {spelling} " in said for spelling in term.spellings):
                    found[typed[-1]] = weights[name]
            return Overlap(len(found), sum(found.values()), min(1, sum(found.values()) / total))

        return compare

    def mode(self) -> str:
        if not self.meaning:
            return "exact and words"
        return f"exact, words and meaning ({self.meaning.state()})"

    def vector_of(self, entry: Entry) -> QueryVector | None:
        """An entry's meaning, if there is an embedder and it answers."""
        with suppress(MemoryMCPError):
            return self.meaning.ask(["\n".join(searchable_text(entry))])[0] if self.meaning else None
        return None

    def resembling(
        self, entry: Entry, wanted: Filter, limit: int, vector: QueryVector | None, floor: float
    ) -> list[Hit]:
        """The facts most like this entry, down to a score of `floor`.

        The score is stretched so that a sixth of the terms in common gives 0.7, and half of them 0.87.
        """
        wanted = wanted._replace(not_types=CONVERSATION_TYPES)
        terms = distinct_terms(terms_of(" ".join([*searchable_text(gist(entry)), *entry.tags])[:1_000]))
        found = {}
        with self.store.db.reading():
            likeness = self.meaning.near(vector, None) if self.meaning and vector else {}
            alike = [number for number in likeness if likeness[number] >= Selector.MIN_LIKENESS]
            proposed = self.store.index.documents("serial", self._sharing_terms(terms, wanted, 2 * limit + 6), wanted)
            if alike:
                proposed += self.store.index.documents("id", alike, wanted)
            for document in proposed:
                overlap = self._overlap(terms, document, floor ** (1 / self.STRETCH))
                by_meaning = min(1, max(0, likeness.get(document.id, 0))) ** 2
                score = round(max(overlap, by_meaning) ** self.STRETCH, 3)
                if score >= floor and document.id != entry.id:
                    found[document.id] = score, "words" if overlap >= by_meaning else "meaning"
            best = self.store.entries.with_ids(sorted(found, key=found.__getitem__, reverse=True)[:limit])
        return [Hit(other, *found[other.id]) for other in best]

    @staticmethod
    def _overlap(terms: list[str], document: Document, at_least: float) -> float:
        """The cosine of two sets of terms, or more if the shorter lies mostly in the longer.

        It is 0 as soon as it is plain that it is below `at_least`.
        """
        others = document.terms[:3_000].partition("§")[0].split()
        shared = len(set(terms).intersection(others))
        if not shared or shared < min(3, at_least**2 * len(terms)):
            return 0
        sizes = len(terms), len(distinct_terms(others))
        return max(shared / math.sqrt(math.prod(sizes)), 0.7 * shared / min(sizes) if shared >= 3 else 0)

    def _sharing_terms(self, terms: list[str], wanted: Filter, limit: int) -> list[int]:
        """This runs on every save, so it looks at a few postings of a few terms, whatever the size of the store."""
        spread = terms[:: len(terms) // (2 * self.RESEMBLANCE_TERMS) + 1]
        longest = sorted(spread, key=lambda term: 6 if is_cjk(term) else min(len(term), 6), reverse=True)
        # Among many terms some are rare. Few may all be common, and are worth the cost of narrowing.
        namespaces = wanted.namespaces if len(terms) <= self.RESEMBLANCE_TERMS // 2 else ()
        votes: dict[int, float] = {}
        for term in longest[: self.RESEMBLANCE_TERMS]:
            serials = self.store.index.postings([term], namespaces, self.RESEMBLANCE_POSTINGS)
            add_weight(votes, serials, 2 if len(serials) < self.RESEMBLANCE_POSTINGS else 1)
        return heaviest(votes, limit)


# ======================================================================================================================
# Formats
# ======================================================================================================================
# `read_records` turns a file or a folder in any known format into Records, and `write_json` and `write_markdown` go the
# other way. Nothing here touches the store. What cannot be read raises InputError, naming the place.

# ---- Recognising a file ----------------------------------------------------------------------------------------------

SAMPLE_SIZE = 64 * 1024
MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdc")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".toml", ".xml", ".html", ".sql", ".py")
BYTE_ORDER_MARKS = {  # a mark stands before any that it starts with
    b"\xff\xfe\0\0": "utf-32-le",
    b"\0\0\xfe\xff": "utf-32-be",
    b"\xff\xfe": "utf-16-le",
    b"\xfe\xff": "utf-16-be",
    b"\x84\x31\x95\x33": "gb18030",
}
# Markdown may open with a bracket too: [a link](...), [[a page]], [2026-03-14], {{a template}}.
JSON_OPENING = r"""\{(?!\{ ?\w|%)|\[[\[\s]*(?:[{"']|\Z|\][\s\]]*\Z|(?:-?[\d.]+|null|true|false)\s*(?:,|\][\s\]]*\Z))"""
READABLE_FORMATS = (
    "Import reads JSON, JSON Lines, CSV, Markdown notes, transcripts, and our and Memory Pulse's databases."
)


def read_records(path: str) -> Iterator[Record]:
    """What a file or a folder of notes holds, and then a remark for each kind of thing that was left out."""
    omitted: dict[tuple[str, str], list[str]] = {}
    try:
        for record in recognised_records(path):
            if record.kind == "omitted":
                omitted.setdefault((record.fields["noun"], record.fields["why"]), []).append(record.place)
            else:
                yield record
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    for (noun, why), places in omitted.items():
        yield remark(f"Left out {plural(len(places), noun)} {why}. See {shorten('; '.join(places[:5]), 300)}.")


def recognised_records(path: str) -> Iterator[Record]:
    """The content decides the format."""
    if os.path.isdir(path):
        return folder_records(path)
    if leading_bytes(path).startswith(b"SQLite format 3\0"):
        return pulse_records(path)
    return Transcript.records(path) if Transcript.is_one(path) else text_records(path)


def leading_bytes(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe can be read only once
        raise InputError(f"{path} is not a regular file. To import from a pipe, give - as the file.")
    with open(path, "rb") as file:
        return file.read(SAMPLE_SIZE)


def text_records(path: str, name: str = "") -> Iterator[Record]:
    """`name` is what a folder calls the file. Such a file is notes, however it starts."""
    encoding, suffix = encoding_of(path), os.path.splitext(path)[1].lower()
    if encoding == "gb18030":
        yield remark(f"{name or 'The file'} is not UTF-8, and was read as GB18030 (Chinese).")
    try:
        with open(path, encoding=encoding) as file:
            opening = file.read(SAMPLE_SIZE).lstrip("\ufeff \t\n")
            file.seek(0)
            if opening.startswith(MARKDOWN_EXPORT_MARK):
                yield from markdown_export_records(numbered_lines(file))
            elif name or (is_rule_file(path) and suffix not in MARKDOWN_SUFFIXES):
                yield from NotesFile(numbered_lines(file), path, name).records()
            elif re.match(JSON_OPENING, opening) or not opening:
                yield from streamed_records(JsonStream(file.read))
            elif table := Table.find(opening, suffix):
                yield from table.records(line + "\n" for _, line in numbered_lines(file))
            elif reason := why_not_notes(opening, suffix):
                raise InputError(f"{reason} {READABLE_FORMATS}")
            else:
                yield from NotesFile(numbered_lines(file), path, name).records()
    except UnicodeError as error:
        raise InputError(f"The file starts as {encoding.upper()} text, but is damaged or cut short.") from error


def why_not_notes(opening: str, suffix: str) -> str:
    """Any text is valid Markdown, so a broken or foreign file would otherwise become nonsense memories."""
    if suffix in MARKDOWN_SUFFIXES:
        return ""
    lines = [line for line in opening.partition("```")[0].split("\n") if line.strip()][:20]
    if re.match(r"```\w*\s*[\[{]", opening):
        return "Line 1: the JSON is inside a code fence. Remove the ``` lines."
    if opening.startswith(("//", "/*")):
        return "Line 1 is a comment, which JSON does not allow. Remove it."
    if 2 * sum(bool(re.search(r'"\w+" ?: ?["\[{\dtfn]|^\s*[\[\]{}]+,?$', line)) for line in lines) >= max(
        len(lines), 1
    ):
        return "Line 1: this looks like JSON, but does not start with { or [."
    rows = lines[1:] if len(lines) > 2 else lines  # a title may come first
    tabs = {row.strip().count("\t") for row in rows}
    has_tabs = len(rows) > 1 and 0 not in tabs and len(tabs) < 3
    marks = [{len(re.findall(rf"{mark}\S", line)) for line in lines} for mark in ",;"]
    has_marks = len(lines) > 2 and any(len(counts) == 1 and 0 not in counts for counts in marks)
    has_header = re.match(r'"?\w[\w ]*"?(?:[,;\t]"?\w[\w ]*"?)+\n', opening)
    if suffix in TABLE_SUFFIXES or has_header or has_tabs or has_marks:
        return "Line 1 looks like the start of a CSV table, but no column is headed `content`. Give one that name."
    if suffix in DATA_SUFFIXES or re.match(r"(?i)<\?xml|<!doctype|<html|%PDF|#!", opening):
        return f"Line 1 starts neither JSON nor notes: {shorten(opening, 40)!r}."
    if suffix != ".txt" and not re.search(r"(?m)\A---\n|^(?:#{1,6}|[-*+]|\d+\.) +\S|^===+$", opening):
        return "The file is not JSON, and has no Markdown heading or list. If it holds notes, name it *.md."
    return ""


def numbered_lines(file: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_MESSAGE_BYTES), ""), 1):
        if len(line) == MAX_MESSAGE_BYTES:
            raise InputError(f"line {number}: a line may hold at most {MAX_MESSAGE_BYTES // MIB} MiB.")
        yield number, (line.lstrip("\ufeff") if number == 1 else line).removesuffix("\n")


def remark(text: str) -> Record:
    return Record("note", "", {"text": text})


def omission(noun: str, why: str, place: str) -> Record:
    """One thing that an import leaves out. Its report counts them."""
    return Record("omitted", place, {"noun": noun, "why": why})


# ---- Encodings -------------------------------------------------------------------------------------------------------


def encoding_of(path: str) -> str:
    head = leading_bytes(path)
    if marked := next(filter(head.startswith, BYTE_ORDER_MARKS), None):
        return BYTE_ORDER_MARKS[marked]
    if b"\0" in head and not is_legible(head.decode(errors="replace").replace("\0", "", 1)):
        readings = {encoding: head.decode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be")}
        encoding = max(readings, key=lambda encoding: sum(map(str.isascii, readings[encoding])))
        if is_legible(readings[encoding]) and re.search(r"[\n {\[]", readings[encoding]):
            return encoding
        raise InputError(f"The file is binary, not text. If it is an archive, unpack it. {READABLE_FORMATS}")
    line = first_undecodable_line(path, "utf-8")
    if not line:
        return "utf-8"
    if not first_undecodable_line(path, "gb18030") and is_likely_chinese(path):
        return "gb18030"
    raise InputError(
        f"line {line}: the text is not UTF-8, and its encoding cannot be told for sure (it may be Windows-1252, "
        "Shift JIS or another, or be damaged). Save the file as UTF-8."
    )


def is_legible(text: str) -> bool:
    illegible = sum(char == "\ufffd" or unicodedata.category(char) in ("Cc", "Co") for char in "".join(text.split()))
    return illegible <= len(text) // 50


def decoded_chunks(path: str, encoding: str) -> Iterator[str]:
    """The text of a file, with a lone surrogate for each byte that does not fit `encoding`."""
    with open(path, encoding=encoding, errors="surrogateescape") as file:
        yield from iter(partial(file.read, MIB), "")


def first_undecodable_line(path: str, encoding: str) -> int | None:
    line = 1
    for chunk in decoded_chunks(path, encoding):
        try:
            chunk.encode()
        except UnicodeEncodeError as error:
            return line + chunk.count("\n", 0, error.start)
        line += chunk.count("\n")
    return None


def is_likely_chinese(path: str) -> bool:
    """Most legacy encodings, and damaged UTF-8, also decode as GB18030, but to characters that Chinese seldom uses."""

    def sample(encoding: str) -> list[str]:
        found = (match[0] for chunk in decoded_chunks(path, encoding) for match in re.finditer(r"[^\0-\x7f]", chunk))
        return list(islice(found, 2000))

    as_utf8, codes = sample("utf-8"), [char.encode("gb18030") for char in sample("gb18030")]
    mostly_utf8 = 2 * sum(map(str.isprintable, as_utf8)) >= len(as_utf8)
    everyday = [code for code in codes if re.fullmatch(rb"[\xa1-\xa3\xa8\xb0-\xd7][\xa1-\xfe]|(?s:.{4})", code)]
    rows = [code[0] for code in everyday if code[0] >= 0xB0]
    korean = len(rows) >= 12 and max(rows) <= 0xC8  # Hangul fills only the first rows of the everyday characters
    return len(everyday) >= 0.6 * len(codes) and not korean and not mostly_utf8


# ---- JSON as a stream ------------------------------------------------------------------------------------------------

EXPORT_VERSION = 1
EXPORT_FORMATS = ("json", "markdown")
EXPORT_LISTS = {
    "entry": "entries",
    "version": "history",  # apart from their entries, so that no record outgrows the limit
    "link": "links",
    "source": "sources",
    "project": "projects",
    "group": "groups",
    "namespace": "namespaces",
    "turn": "turns",  # the rest only from a forwarding client, which sends transcripts and notes so
    "passage": "passages",
    "outdated": "outdated",  # says that the entries are from an export of schema 2 or earlier
}
IMPORT_LISTS = {
    **{name: kind for kind, name in EXPORT_LISTS.items()},
    **dict.fromkeys(("results", "candidates", "memories", "entities"), "entry"),
    "relations": "link",
}


class JsonStream:
    """Walks through JSON of any size, holding little more than one record of it."""

    def __init__(self, read: Callable[[int], str]) -> None:
        self.read = read
        self.decode = json.JSONDecoder(parse_int=parse_integer).raw_decode
        self.skip_space = re.compile(r"[\s\ufeff]*").match  # joined files keep their byte-order marks
        self.text = ""
        self.position = 0
        self.ended = False
        self.lines = 1  # the line that `counted` is on
        self.counted = 0
        self.line_start = 0  # negative once the start of that line has left `text`

    def line(self) -> int:
        if breaks := self.text.count("\n", self.counted, self.position):
            self.lines += breaks
            self.line_start = self.text.rfind("\n", self.counted, self.position) + 1
        self.counted = self.position
        return self.lines

    def look_ahead(self, size: int) -> None:
        if not self.ended and len(self.text) - self.position < size:
            self.line()
            more = self.read(size)
            self.text, self.line_start = self.text[self.position :] + more, self.line_start - self.position
            self.position = self.counted = 0
            self.ended = len(more) < size

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = self.skip_space(self.text, self.position)
            self.position = space.end() if space else self.position
            if self.ended or len(self.text) - self.position >= MIB:
                return self.text[self.position : self.position + 1]
            self.look_ahead(MIB)

    def take(self, allowed: str) -> str:
        char = self.peek()
        if not char or char not in allowed:
            raise self.invalid("expecting " + " or ".join(map(repr, allowed)))
        self.position += 1
        return char

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self.decode(self.text, self.position)
            except json.JSONDecodeError as error:
                end = len(self.text)
                if self.ended or not (error.msg.startswith("Unterminated") or error.pos > end - 16):
                    self.position = error.pos
                    raise self.invalid(error.msg.lower().removesuffix(" at").removesuffix(" starting")) from None
            except (ValueError, RecursionError, MemoryError):
                raise self.invalid("it is nested too deeply, or holds an endless number") from None
            else:
                if end - self.position <= MAX_MESSAGE_BYTES:
                    self.position = end
                    return value
            if end - self.position > MAX_MESSAGE_BYTES:
                raise InputError(f"line {self.line()}: a record may hold at most {MAX_MESSAGE_BYTES // MIB} MiB.")
            self.look_ahead(end - self.position + 1)  # doubling keeps the retries linear

    def small_record(self) -> Json | None:
        """Take the next object whole, unless it wraps lists of records or needs a closer look."""
        with suppress(ValueError, RecursionError, MemoryError):
            value, end = self.decode(self.text, self.position)
            names = set(map(plain_name, value))
            if names & {"content", "body", "observations"} or not names & IMPORT_LISTS.keys():
                self.position = end
                return dict(value)
        return None

    def items(self, brackets: str) -> Iterator[int]:
        """Stop before each item of a list or an object, for the caller to take it."""
        self.take(brackets[0])
        number = 0
        while self.peek() != brackets[1]:
            if number:
                self.take("," + brackets[1])
                self.peek()
            number += 1
            yield number
        self.take(brackets[1])

    def invalid(self, problem: str) -> InputError:
        line, found = self.line(), self.text[self.position : self.position + 1]
        causes = {"": "it ends too early", "/": "comments are not allowed", "`": "remove the code fence around it"}
        if found in ("]", "}") and self.text[: self.position].rstrip().endswith(","):
            problem = "a comma follows the last item"
        column = self.position - self.line_start + 1
        return InputError(f"line {line}, column {column}: not valid JSON: {causes.get(found, problem)}.")


def json_records(text: str) -> Iterator[Record]:
    """What a string in any of the JSON formats holds."""
    import io

    return streamed_records(JsonStream(io.StringIO(text, newline=None).read))


def streamed_records(stream: JsonStream) -> Iterator[Record]:
    if not stream.peek():
        raise InputError("There is nothing to import: the input is empty.")
    while opening := stream.peek():
        place = f"line {stream.line()}"
        if opening == "[":
            yield from listed_records(stream, "entry")
        elif opening != "{":
            raise stream.invalid("a comma is not allowed between records" if opening == "," else "expecting { or [")
        elif (raw := stream.small_record()) is not None:
            yield any_record(raw, place)
        else:
            yield from wrapped_records(stream, place)


def listed_records(stream: JsonStream, kind: str) -> Iterator[Record]:
    for number in stream.items("[]"):
        place = f"{kind} {number} (line {stream.line()})"
        raw = stream.value()
        if kind == "turn":
            yield Record(kind, place, split_fields(raw, kind, place)[0])
        elif kind == "version":
            yield entry_record(raw, place)._replace(kind=kind)
        elif kind == "passage" and isinstance(raw, dict):
            project = raw.pop("project", None)
            yield Record(kind, place, {**entry_record(raw, place).fields, "project": project})
        else:
            yield any_record(raw, place) if kind in ("entry", "passage") else plain_record(kind, raw, place)


def wrapped_records(stream: JsonStream, place: str) -> Iterator[Record]:
    """The lists inside an export or a listing. An object that turns out to have none is one long record."""
    others: Json = {}
    has_lists = False
    size = 0
    for _ in stream.items("{}"):
        if stream.peek() != '"':
            raise stream.invalid("expecting a field name in double quotes")
        name = stream.value()
        stream.take(":")
        if plain_name(name) in IMPORT_LISTS and "content" not in others and stream.peek() != "n":  # null is no list
            check_export_version(others)
            has_lists = True
            if stream.peek() != "[":
                raise InputError(f"line {stream.line()}: {name} must be a list.")
            yield from listed_records(stream, IMPORT_LISTS[plain_name(name)])
        else:
            others[name] = stream.value()
            size += len(name) + len(str(others[name]))
            if size > MAX_MESSAGE_BYTES or len(others) > 1000:
                raise InputError(f"{place}: the object is too large for one record, and is not an export.")
    if not has_lists:
        yield any_record(others, place)
        return
    check_export_version(others)
    if "exportedAt" in others and "schema" not in others:
        yield Record("outdated", place, {})
    for name, value in others.items():
        if value and plain_name(name) in ("nextcursor", "next"):
            yield remark("This is one page of an export. Import the pages after it too.")
        elif value and plain_name(name) not in ("version", "schema", "exportedat", "count"):
            yield remark(f"The field {shorten(name, 40)!r} beside the entries was not imported.")


def check_export_version(fields: Json) -> None:
    for name, version in fields.items():
        if plain_name(name) == "version" and as_number(version) not in (None, 0, EXPORT_VERSION):
            raise InputError(
                f"The export has version {shorten(str(version), 20)}, and this program reads version {EXPORT_VERSION}. "
                "Import it with a newer memory-mcp."
            )


# ---- Records ---------------------------------------------------------------------------------------------------------

RECORD_FIELDS = {  # the names that each shape of record has; `a=b` reads a as b
    "entry": "content key namespace type tags keywords details status source episode meta createdAt updatedAt "
    "expiresAt ttl version operation hits id writtenBy writtenWith formerAddress metadata=meta created=createdAt"
    " updated=updatedAt expires=expiresAt",
    "link": "from to relation meta createdAt type relationType=relation",
    "address": "namespace key",
    "project": "mark namespace",
    "group": "name namespaces projects=namespaces",
    "namespace": "name createdAt",
    "source": "namespace key kind name createdAt version writtenBy words",
    "outdated": "",
    "turn": "turn project",
    "listing": "id body title project ttl created updated",
    "entity": "name entityType observations type",
}
STAND_INS = {  # other programs' names for a field, which count only where it is absent
    "entry": {"memory": "content", "text": "content", "fact": "content"},
    "link": {"source": "from", "target": "to", "destination": "to", "relationship": "relation"},
}

REQUIRED_FIELDS = {
    "entry": ("content",),
    "link": ("from", "to"),
    "address": ("key",),
    "project": ("mark", "namespace"),
    "group": ("name", "namespaces"),
    "namespace": ("name",),
    "source": ("namespace", "key", "kind", "name", "createdAt"),
    "turn": ("turn",),
    "entity": ("name",),
}


@lru_cache(maxsize=1000)
def plain_name(name: str) -> str:
    """The same for createdAt, created_at and "Created At"."""
    return re.sub(r"[\s_-]", "", fold_characters(name[:MAX_WORD_CHARS]))


@lru_cache
def field_names(shape: str) -> dict[str, str]:
    return {plain_name(name.partition("=")[0]): name.rpartition("=")[2] for name in RECORD_FIELDS[shape].split()}


def split_fields(raw: object, shape: str, place: str) -> tuple[Json, Json]:
    """The fields that `shape` has, under their proper names, and the rest. Null and "" count as absent."""
    if not isinstance(raw, Mapping):
        raise InputError(f"{place}: expected an object with named fields, not {type(raw).__name__}.")
    names = field_names(shape)
    known: Json = {}
    unknown: Json = {}
    for given, value in raw.items():
        name = names.get(plain_name(str(given)))
        if value is None or value == "":
            continue
        if name is None:
            unknown[given] = value
        elif known.setdefault(name, value) is not value and known[name] != value:
            raise InputError(f"{place}: {name} is given twice, with different values. Remove one.")
    for given, name in STAND_INS.get(shape, {}).items():
        if given in unknown and name not in known:
            known[name] = unknown.pop(given)
    for name in REQUIRED_FIELDS.get(shape, ()):
        if name not in known:
            found = shorten(", ".join(map(str, raw)), 120) or "none"
            raise InputError(f"{place}: {name} is missing or empty (the fields are: {found}).")
    return known, unknown


def any_record(raw: object, place: str) -> Record:
    """Each record shows by its own fields which program wrote it."""
    if isinstance(raw, dict) and "memory" in raw and "content" not in raw:  # mem0
        ours = {"categories": "tags", "expiration_date": "expiresAt"}
        renames = {theirs: name for theirs, name in ours.items() if name not in raw}
        return foreign_entry({renames.get(name) or name: value for name, value in raw.items()}, place)
    if isinstance(raw, dict) and "content_hash" in raw:  # mcp-memory-service
        return foreign_entry(raw, place)
    if isinstance(raw, dict) and "content" not in raw:
        names = set(map(plain_name, raw))
        if "content" in names:
            return entry_record(raw, place)
        if "body" in names:
            return listing_record(raw, place)
        if names & {"entitytype", "observations"}:
            return entity_record(raw, place)
        if names & {"relationtype", "relation"} or names >= {"from", "to"}:
            return plain_record("link", raw, place)
    return entry_record(raw, place)


def entry_record(raw: object, place: str) -> Record:
    """One entry in the form that our export has, however its names and dates are spelled."""
    fields, unknown = split_fields(raw, "entry", place)
    if isinstance(identifier := as_number(fields.pop("id", None)), str):  # a number means nothing in another store
        unknown["id"] = identifier
    try:
        checked_tags(fields.get("keywords", ()))
    except InputError:  # another program's, which has other limits
        unknown["keywords"] = fields.pop("keywords")
    for name in fields.keys() & {"ttl", "version", "hits"}:
        fields[name] = as_number(fields[name])
    if isinstance(fields.get("status"), str):
        fields["status"] = fields["status"].strip().lower()
    label = unknown.get("memory_type") or unknown.get("memoryType")
    if isinstance(label, str) and as_word(label) not in ("", *CONVERSATION_TYPES):
        fields.setdefault("type", as_word(label))
    return Record("entry", place, with_times(with_meta(fields, unknown, place), place))


def plain_record(kind: str, raw: object, place: str) -> Record:
    """A link, a source, a project, a group or a namespace."""
    fields, unknown = split_fields(raw, kind, place)
    if kind == "link":
        label = fields.pop("type", "relation")  # a knowledge graph marks each link so; elsewhere it is the relation
        relation = fields.get("relation", "related" if plain_name(str(label)) == "relation" else label)
        fields["relation"] = as_word(relation) if isinstance(fields["from"], str) else relation
        for end in ("from", "to"):
            address = {"key": entity_key(fields[end])} if isinstance(fields[end], str) else fields[end]
            fields[end] = split_fields(address, "address", f"{place}, {end}")[0]
        with_meta(fields, unknown, place)
    return Record(kind, place, with_times(fields, place))


def with_meta(fields: Json, extra: Json, place: str) -> Json:
    if extra:
        meta = fields.get("meta", {})
        if not isinstance(meta, dict):
            raise InputError(f"{place}: meta must be a JSON object.")
        clashes = {name for name in extra if name in meta and meta[name] != extra[name]}
        fields["meta"] = {**{f"{name}_" if name in clashes else name: value for name, value in extra.items()}, **meta}
    return fields


def with_times(fields: Json, place: str) -> Json:
    for name in ("createdAt", "updatedAt", "expiresAt"):
        if name in fields:
            fields[name] = foreign_time(fields[name], name, place)
    return fields


def foreign_time(value: object, name: str, place: str) -> datetime:
    if name == "expiresAt" and is_whole_day(value, f"{place}: {name}"):
        return parse_time(value, name, end=True)
    return parse_time(value, f"{place}: {name}")


def is_whole_day(value: object, name: str) -> bool:
    return parse_time(value, name, end=True) - parse_time(value, name) > timedelta(hours=1)


def as_number(value: Any) -> Any:
    """12 for "12" and 12.0. What is no number comes back as it is, for Memory to refuse by name."""
    if isinstance(value, str) and re.fullmatch(r"\s*-?\d{1,20}(\.\d{1,20})?\s*", value):
        value = float(value.strip())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_word(label: Any) -> Any:
    """Another program's free text as a type or a relation."""
    return "_".join(label.lower().split())[:MAX_WORD_CHARS] if isinstance(label, str) else label


# ---- Other servers' data ---------------------------------------------------------------------------------------------

PULSE_RELATIONS = {"relatedTo": "related", "replaces": "replaces", "impacts": "impacts", "derivedFrom": "derived_from"}


def listing_record(raw: Json, place: str) -> Record:
    """An entry from a reply of the `entries` server, which counts ttl in seconds and dates in UTC days."""
    fields, rest = split_fields(raw, "listing", place)
    for name in fields.keys() & {"created", "updated"}:
        if is_whole_day(fields[name], f"{place}: {name}"):
            fields[name] = local_day(parse_time(fields[name], name)) + "T00:00:00.000Z"
    seconds = as_number(fields.get("ttl", 0))
    if not isinstance(seconds, (int, float)) or not 0 <= seconds <= MAX_INTEGER:
        raise InputError(f"{place}: ttl must be a number of seconds.")
    entry = {
        "key": str(fields.get("id", "")),
        "namespace": fields.get("project"),
        "content": fields.get("body") or fields.get("title"),
        "title": fields.get("title"),
        "createdAt": fields.get("created"),
        "updatedAt": fields.get("updated"),
        "ttl": seconds / SECONDS_A_DAY or None,
    }
    return foreign_entry({**rest, **{name: value for name, value in entry.items() if value}}, place)


def entity_record(raw: Json, place: str) -> Record:
    """An entity of the knowledge-graph server."""
    fields, rest = split_fields(raw, "entity", place)
    name, observations = fields["name"], fields.get("observations", [])
    observations = list(map(observation_text, observations if isinstance(observations, list) else [observations]))
    if not all(isinstance(text, str) for text in (name, *observations)):
        raise InputError(f"{place}: an entity's name must be text, and its observations a list of texts.")
    content = "\n".join([name, *(f"- {observation}" for observation in observations)])
    entry = {"key": entity_key(name), "content": content, "type": fields.get("entityType", "entity")}
    return foreign_entry({**rest, **entry}, place)


def observation_text(observation: object) -> object:
    """Some servers make an observation an object, with its date and the like beside the text."""
    if not isinstance(observation, dict):
        return observation
    others = dict(observation)
    for name in ("text", "content", "observation", "value", "fact"):
        if isinstance(text := others.pop(name, None), str):
            return f"{text} ({'; '.join(flatten(others).splitlines())})" if others else text
    return None


def entity_key(name: str) -> str:
    key = composed(one_line(clean(name)))
    return key if len(key) <= MAX_NAME_CHARS else f"{key[: MAX_NAME_CHARS - 9]}-{checksum(key):08x}"


def foreign_entry(raw: Json, place: str) -> Record:
    """Other programs have no limits on types and tags. What does not fit ours is kept in meta, not refused."""
    record = entry_record(raw, place)
    fields = record.fields
    originals: Json = {}
    if isinstance(label := fields.get("type"), str):
        fields["type"] = "note" if as_word(label) in ("", *CONVERSATION_TYPES) else as_word(label)  # those are hidden
        if fields["type"] != label.lower():
            originals["type"] = label
    if isinstance(tags := fields.get("tags"), list):
        fields["tags"] = [tag for tag in tags if isinstance(tag, str) and len(tag) <= MAX_WORD_CHARS][:MAX_TAGS]
        if fields["tags"] != tags:
            originals["tags"] = tags
    with_meta(fields, originals, place)
    return record


def pulse_details(raw_context: Json, data: Json) -> Json | None:
    """Memory Pulse's two objects as one. `data` goes under "data", with `_` added until it outgrows any namesake."""
    namesake = pulse_data_name(raw_context)
    if data or namesake:
        return {**raw_context, f"{namesake}_" if namesake else "data": data}
    return dict(raw_context) or None


def pulse_parts(details: str | Json | None) -> tuple[Json, Json]:
    """The rawContext and data that `pulse_details` joined. Details from any other source are all rawContext."""
    raw_context = as_object(details)
    name = pulse_data_name(raw_context)
    data = raw_context.pop(name) if name and isinstance(raw_context[name], dict) else {}
    return raw_context, data


def pulse_data_name(fields: Json) -> str:
    return max((name for name in fields if name.rstrip("_") == "data"), key=len, default="")


def as_object(value: object) -> Json:
    if isinstance(value, dict):
        return dict(value)
    return {} if value in (None, "") else {"text" if isinstance(value, str) else "value": value}


def pulse_column(row: Json, name: str) -> Any:
    """A column that should hold JSON. The server checks nothing, so other text is kept as text."""
    with suppress(InputError):
        if isinstance(row.get(name), (str, bytes)):
            return parse_json(row[name], name)
    return row.get(name)


def pulse_records(path: str) -> Iterator[Record]:
    tables = read_foreign_tables(path, ("memories", "memory_relations", "project_groups"))
    memories = tables.get("memories", [])
    if "memories" not in tables or (memories and not memories[0].keys() >= {"id", "projectId", "summary"}):
        raise InputError(f"This SQLite database has no `memories` table as Memory Pulse writes it. {READABLE_FORMATS}")
    addresses: dict[Any, Json] = {}
    for number, row in enumerate(memories, 1):
        record = pulse_entry(row, f"memories row {number} ({shorten(str(row['id']), 40)})")
        addresses[row["id"]] = {name: record.fields[name] for name in ("namespace", "key") if name in record.fields}
        yield record
    yield from pulse_links(memories, tables.get("memory_relations", []), addresses)
    for number, row in enumerate(tables.get("project_groups", []), 1):
        members = pulse_column(row, "projects")
        if isinstance(members, list):
            members = [DEFAULT_NAMESPACE if member == "global" else member for member in members]
        if members:
            yield plain_record(
                "group", {"name": row.get("name"), "namespaces": members}, f"project_groups row {number}"
            )


def pulse_entry(row: Json, place: str) -> Record:
    details = pulse_details(as_object(pulse_column(row, "context")), as_object(pulse_column(row, "data")))
    entry = {
        "key": row["id"],
        "namespace": None if row["projectId"] == "global" else row["projectId"],
        "content": row["summary"] or shorten(flatten(details), 200) or row["id"],
        "details": details,
        "type": row.get("type"),
        "tags": pulse_column(row, "tags"),
        "episode": row.get("sessionId"),
        "createdAt": row.get("timestamp") or row.get("createdAt"),
        "updatedAt": row.get("updatedAt"),
    }
    return foreign_entry(entry, place)


def pulse_links(memories: list[Json], relations: list[Json], addresses: dict[Any, Json]) -> Iterator[Record]:
    """A manual link is in its memory's row and, but for older files, in the table of relations too."""
    rows: dict[tuple[Any, Any, Any], Json] = {
        (row.get("sourceId"), row.get("type"), row.get("targetId")): row for row in relations
    }
    for memory in memories:
        for name in PULSE_RELATIONS:
            targets = pulse_column(memory, name)
            for target in filter(None, targets if isinstance(targets, list) else [targets]):
                rows.setdefault((memory["id"], name, str(target)), {"createdAt": memory.get("createdAt")})
    for (source, relation, target), row in rows.items():
        link: Json = {
            "from": addresses.get(source, {"key": source}),
            "to": addresses.get(target, {"key": target}),
            "relation": PULSE_RELATIONS.get(str(relation), as_word(relation)),
            "createdAt": row.get("createdAt"),
        }
        if row.get("isAutoGenerated"):
            link["meta"] = {"automatic": True, "confidence": row.get("confidence"), "reason": row.get("reason")}
        yield plain_record("link", link, shorten(f"link from {source} to {target}", 100))


# ---- Tables ----------------------------------------------------------------------------------------------------------


class Table(NamedTuple):
    """A sheet that was saved as text, with a memory in each row."""

    delimiter: str
    header_row: int  # titles may stand above it

    @staticmethod
    def columns(header: Sequence[str]) -> dict[str, int]:
        """Where each field is. If several columns could be one field, its likeliest name wins."""
        names = [plain_name(re.sub(r"[(（].*|[*:：]", "", cell)) for cell in header]
        found = {
            field: [names.index(name) for name in known.split() if name in names] for field, known in COLUMNS.items()
        }
        return {field: places[0] for field, places in found.items() if places}

    @classmethod
    def find(cls, opening: str, suffix: str) -> Table | None:
        """The table that a file opens with, if it has a column for the content."""
        import csv

        candidates = []
        usual = "," if suffix == ".csv" else "\t"
        for delimiter in ",;\t" if suffix not in MARKDOWN_SUFFIXES else "":
            rows: list[list[str]] = []
            with suppress(csv.Error):
                rows += islice(csv.reader(opening.splitlines(keepends=True), delimiter=delimiter), 12)
            widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
            for index, row in enumerate(rows):
                columns = cls.columns(row)
                is_tabular = len(row) > 1 and row[1][:1] != " " and len(row) in map(len, rows[index + 1 : index + 3])
                # Below a row that is as full, a cell that says "note" is a value and no column's name.
                is_data = len(columns) == 1 and any(width >= max(widths[index], 2) for width in widths[:index])
                if "content" in columns and not is_data and (is_tabular or suffix in TABLE_SUFFIXES):
                    merit = len(columns), widths[index], -index, delimiter == usual
                    candidates.append((merit, cls(delimiter, sum(map(bool, widths[:index])))))
        return max(candidates)[1] if candidates else None

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        import csv

        csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
        reader = csv.reader(lines, delimiter=self.delimiter, strict=True, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader if any(map(str.strip, row)))
        try:
            for _ in islice(rows, self.header_row):
                yield omission("row", "above the header", f"line {reader.line_num}")
            header = next(rows, [])
            columns = self.columns(header)
            hidden = 0
            for row in rows:
                if row not in (header, ["```"]):  # sheets may be joined, or pasted from a chat with their fence
                    yield (record := self._record(header, columns, row, f"line {reader.line_num}"))
                    hidden += record.fields.get("status", "active").lower() != "active"
            if hidden:
                yield remark(f"The status column keeps {plural(hidden, 'row')} out of searches and briefings.")
        except csv.Error as error:
            raise InputError(
                f"line {reader.line_num}: not valid CSV ({error}). A quotation mark may be unmatched."
            ) from None

    @staticmethod
    def _record(header: list[str], columns: dict[str, int], row: list[str], place: str) -> Record:
        """The cells of other columns go to the details, where search finds them."""
        if any(row[len(header) :]):
            raise InputError(
                f"{place} has more cells than the header. Put quotation marks around a cell that has a comma."
            )
        fields: Json = {field: row[index] for field, index in columns.items() if index < len(row) and row[index]}
        if "content" not in fields:
            return omission("row", "with no content", place)
        status = simplified(fields.get("status", "")).lower()
        if status not in STATUSES:  # such as "done"
            fields.pop("status", None)
        used = [columns[field] for field in fields]
        if re.match(RETIRED_STATUS, status):
            fields["status"] = "superseded"
        if re.fullmatch(r"(?i)don['’]?t|do not|never|avoid|forbidden|禁止|不要", fields.get("type", "")):
            fields["content"] = f"{fields.pop('type')}: {fields['content']}"
        cells = enumerate(zip(header, row))
        others = {name or f"column {index + 1}": cell for index, (name, cell) in cells if cell and index not in used}
        if fields.get("details", "").startswith("{"):
            with suppress(InputError):
                fields["details"] = parse_json(fields["details"], "details")
        if others:
            fields["details"] = as_object(fields.get("details")) | others
        for field in fields.keys() & {"tags", "keywords"}:
            fields[field] = checked_list(re.sub("[;；|\n]", ",", fields[field]), field)
        return foreign_entry(fields, place)


# ---- Transcripts -----------------------------------------------------------------------------------------------------


class Transcript:
    """Reads the conversations that Claude Code and Codex keep. Of a reply only the last text counts, as in a hook."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self.said: list[Json] = []  # each has a role, a text, a time, a session and a folder
        self.damaged = 0
        self._codex: Json = {}
        self._reply_id: object = None
        for line, _ in groupby(filter(None, map(bytes.strip, lines))):  # a line may be written twice
            try:
                self._read(parse_json(line, "line"))
            except (InputError, AttributeError, TypeError, KeyError):
                self.damaged += 1

    @staticmethod
    def is_one(path: str) -> bool:
        head = leading_bytes(path)
        if b'"session_meta"' in head:
            return bool(re.search(rb'(?m)^\W{0,3}\{.{0,200}"type": ?"session_meta"', head))
        kinds = rb"user|assistant|queue-operation|summary|file-history-snapshot"
        return (
            b'"sessionId"' in head
            and bool(re.search(rb'(?m)^.*"type": ?"(?:%s)".*\}\r?$' % kinds, head))
            and any(field in head for field in (b'"isSidechain"', b'"parentUuid"', b'"queue-operation"'))
        )

    @classmethod
    def records(cls, path: str) -> Iterator[Record]:
        with open(path, "rb") as file:
            transcript = cls(file)
        name = os.path.basename(path)
        yield from (Record("said", name, said) for said in transcript.said if said["session"] and said["at"])
        if transcript.damaged:
            yield remark(f"{name}: passed over {plural(transcript.damaged, 'damaged line')}.")

    @classmethod
    def last_reply(cls, lines: Iterable[bytes]) -> str:
        said = cls(lines).said
        return str(said[-1]["text"]) if said and said[-1]["role"] == "assistant" else ""

    def _read(self, line: Json) -> None:
        kind, payload = line.get("type"), line.get("payload") or {}
        if kind == "session_meta":
            self._codex = {"session": payload["id"], "folder": payload.get("cwd")}
        elif kind == "event_msg" and self._codex:
            item = payload.get("item") or payload  # earlier versions of Codex have no items
            role = {"usermessage": "user", "agentmessage": "assistant"}.get(plain_name(item.get("type", "")))
            if role:
                self._add(role, item.get("content") or item.get("message"), line, self._codex)
        elif kind in ("user", "assistant") and not any(map(line.get, ("isSidechain", "isMeta", "isCompactSummary"))):
            where = {"session": line.get("sessionId"), "folder": line.get("cwd")}
            self._add(kind, line["message"]["content"], line, where, line["message"].get("id"))

    def _add(self, role: str, content: Any, line: Json, where: Json, reply_id: object = None) -> None:
        if not isinstance(content, str):
            content = "\n".join(block["text"] for block in content if block["type"].lower() == "text")
        if not content.strip():
            return
        at = line.get("timestamp") and parse_time(line["timestamp"], "timestamp")
        if role == "assistant" and self.said and self.said[-1]["role"] == role:
            earlier = self.said.pop()["text"]
            if reply_id and reply_id == self._reply_id and content != earlier:  # one reply may span several lines
                content = f"{earlier}\n{content}"
        self._reply_id = reply_id
        self.said.append({"role": role, "text": content, "at": at, **where})


# ---- Markdown notes --------------------------------------------------------------------------------------------------

MAX_NOTE_CHARS = 2_000  # a longer note ends at its next line outside code
CLIENT_FOLDERS = word_set(
    ".claude .cursor .github .windsurf .roo .kiro .trae .continue .amazonq .gemini .codex .serena"
)
RULE_FOLDERS = ("rules", "memor", "steering", "instructions")  # how the names of those inside them start
# Front matter that files a note, and says nothing that it could be searched for.
FILING_PROPERTIES = word_set(
    "id key name namespace type tags aliases date created created_at createdat updated updated_at modified globs"
    " alwaysapply applyto trigger cssclass cssclasses layout originsessionid"
)
NOTE_PROPERTIES = FILING_PROPERTIES | {"title", "description", "status"}
LIST_MARK = r"^(?:[-*+•]|\d{1,3}[.)])\s+"
RETIRED_STATUS = (
    r"(?:\W{0,9}~~[^~\n]{1,40}~~|\W{0,9}accepted[\W\d]{1,20}(?=super[sc]eded by))?"
    r"[\W\d]{0,24}(?:this \w+ (?:is|was|has been) )?(?:super[sc]eded|deprecated|rejected|obsolete|withdrawn|retired"
    r"|replaced by|已?(?:废弃|弃用|作废|过时|否决|拒绝|取代)|已?被.{0,40}(?:取代|替代))"
)


class Block(NamedTuple):
    """A piece of Markdown that is not split further."""

    kind: str  # "heading", "label", "bullet", "step", "text", "attachment" (code, a table, an indented part) or "rule"
    line: int
    lines: list[str]


class Note(NamedTuple):
    """What becomes one memory."""

    line: int
    headings: list[str]
    text: str
    label: str = ""  # of the list that it is in, such as "Don't"


def is_rule_file(path: str) -> bool:
    """Whether a coding client reads a file of this name as its instructions."""
    names = (
        r"\.rules|(.*\.)?\w+rules(\.txt)?|\.goosehints|(claude|agents?|gemini|copilot-instructions)(\.local)?\.md"
        r"|.*\.mdc"
    )
    return bool(re.fullmatch(names, os.path.basename(path).lower()))


def is_notes_file(path: str) -> bool:
    return path.lower().endswith(MARKDOWN_SUFFIXES) or is_rule_file(path)


def may_hold_notes(name: str) -> bool:
    """Whether a path below a folder is the user's own or a client's rules, and not otherwise hidden or installed."""
    parts = name.split("/")
    for parent, part in zip(["", *parts], parts):
        if parent in CLIENT_FOLDERS:
            wanted = part.startswith(RULE_FOLDERS) or is_rule_file(part)
        elif part.startswith("."):
            wanted = part in CLIENT_FOLDERS or is_rule_file(part)
        else:
            wanted = part not in ("node_modules", "site-packages")
        if not wanted:
            return False
    return True


def walk_notes(folder: str) -> Iterator[tuple[str, bool]]:
    """Each file below a folder, and each folder that is not entered, with whether it may hold the user's notes."""

    def fail(error: OSError) -> None:
        raise error

    def is_wanted(parent: str, name: str) -> bool:
        return may_hold_notes(os.path.relpath(os.path.join(parent, name), folder).replace(os.sep, "/"))

    for parent, folders, files in os.walk(folder, onerror=fail):
        entered = [
            name for name in folders if is_wanted(parent, name) and not os.path.islink(os.path.join(parent, name))
        ]
        for name in sorted({*folders, *files} - {*entered, ".git", ".DS_Store"}):
            yield os.path.join(parent, name), name in files and is_wanted(parent, name)
        folders[:] = sorted(entered)


def folder_records(folder: str) -> Iterator[Record]:
    """The notes in and below `folder`, or the transcripts if it has any."""
    names, transcripts, left_out = [], [], []
    for path, wanted in walk_notes(folder):
        name = os.path.relpath(path, folder).replace(os.sep, "/")
        if not wanted:
            left_out.append(omission("item", "that is hidden, linked or installed", clean(name)))
        elif os.path.isfile(path) and is_notes_file(path):
            names.append(name)
        elif os.path.isfile(path) and path.endswith(".jsonl") and Transcript.is_one(path):
            transcripts.append(path)
        else:
            left_out.append(omission("file", "that did not end in .md", clean(name)))
    if transcripts:  # beside them lie a client's own files, which are not the user's notes
        for path in sorted(transcripts):
            yield from Transcript.records(path)
        places = [*map(clean, names), *(record.place for record in left_out)]
        yield from (omission("file", "that held no conversation", place) for place in places)
        return
    if not names:
        raise InputError(
            f"{folder} holds no Markdown (*.md) files or transcripts. To import another format, name the file."
        )
    homes: dict[str, str] = {}
    for name in sorted(names):
        yield from folder_file_records(os.path.join(folder, name), clean(name), homes)
    yield from left_out


def folder_file_records(path: str, name: str, homes: dict[str, str]) -> Iterator[Record]:
    """`homes` has the file that each key came from: the same words in alice.md and bob.md are two facts."""
    try:
        for record in text_records(path, name):
            if record.kind == "passage" and homes.setdefault(record.fields["key"], name) != name:
                record.fields["key"] += f"-{checksum(name):08x}"
            yield record._replace(place=", ".join(filter(None, [name, record.place])))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


class NotesFile:
    """One file of notes. Each bullet and paragraph is a memory, with what it needs to be read alone.

    A key comes from the note's own words and headings, so that other edits do not disturb it.
    """

    def __init__(self, numbered: Iterable[tuple[int, str]], path: str, name: str) -> None:
        """`name` is what a folder calls the file, and is empty for one that is imported alone."""
        self._path, self._name = path, name
        self._stem = clean(os.path.splitext(os.path.basename(path))[0])
        self._omitted: list[Record] = []
        self._labels: dict[str, str] = {}  # by key
        lines, size = [], 0
        for _, text in numbered:
            lines.append(composed(clean(text)).rstrip())
            if (size := size + len(text) + 1) > MAX_MESSAGE_BYTES:
                raise InputError(f"A file of notes may hold at most {MAX_MESSAGE_BYTES // MIB} MiB. Split it.")
        self._lines = [line.rstrip() for line in self._without_comments("\n".join(lines)).split("\n")]

    def _without_comments(self, text: str) -> str:
        """HTML's, Obsidian's, `[//]: # (...)` and `# - a bullet`, outside code. Every line keeps its number."""
        code = r"^[ \t]*(?P<fence>```|~~~)(?![^\n]*`)(?:.*?^[ \t]*(?P=fence)|.*)|(?:```|``|`)[^`\n]{1,2000}`+"
        closed = (
            r"<!--.*?-->|^%%(?=\s).*?%%|(?<!\S)%%[^%]{1,2000}%%(?![a-z{])"
            r"|^(?:\[(?://|comment)\]: (?:#|<>)|(?:#|//) ?[-*]) [^\n]*"
        )
        comment = rf"(?P<comment>(?<!\S)(?:{closed}) *|<!--.*?-->)|(?P<unclosed><!--.*)"
        line, counted = 1, 0

        def blank(found: re.Match[str]) -> str:
            nonlocal line, counted
            opens_line = found["unclosed"] and text[found.start() - 1 : found.start()] in ("", "\n")
            if not (found["comment"] or opens_line):
                return found[0]
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            self._omitted.append(omission("comment", "in the notes", f"line {line}"))
            return "\n" * found[0].count("\n")

        return (
            re.sub(f"(?ms){code}|{comment}", blank, text) if re.search(r"<!--|%%|\]: [#<]|[#/] ?[-*] ", text) else text
        )

    def records(self) -> Iterator[Record]:
        passages = [passage for document in self._documents() for passage in self._passages(*document)]
        yield from passages
        yield from self._omitted
        if not passages:
            yield omission("file", "with no text to import, apart from any headings", "" if self._name else self._stem)

    def _documents(self) -> Iterator[tuple[Json, int, int]]:
        """The properties of each part of the file, and where its text starts and ends. Exports stack several."""
        properties, start = front_matter(self._lines, 0)
        in_code = False
        for index in range(start, len(self._lines)):
            in_code ^= self._lines[index].startswith(("```", "~~~"))
            if self._lines[index] == "---" and index >= start and not in_code:
                later, after = front_matter(self._lines, index)
                if later.keys() & NOTE_PROPERTIES and re.match(r"[a-z_]+:", self._lines[index + 1]):
                    yield properties, start, index
                    properties, start = later, after
        yield properties, start, len(self._lines)

    def _passages(self, properties: Json, start: int, end: int) -> Iterator[Record]:
        title = str(properties.pop("title", "") or properties.get("name", ""))
        described = {name: value for name, value in properties.items() if name not in FILING_PROPERTIES}
        body = "\n".join(self._lines[start:end]).strip("\n")
        blocks = list(markdown_blocks(self._lines[start:end], start))
        key = None
        if properties.keys() & {"key", "name"} and 0 < len(body) <= MAX_NOTE_CHARS:  # the file is one memory
            key, notes = properties.pop("key", None), [Note(start + 1, [], body)]
        else:
            outline = Outline(blocks)
            notes = outline.notes
            self._omitted += outline.omitted
        if not notes and (described or title):
            notes, described = [Note(1, [], flatten(described) or title)], {}
        elif not notes and properties.keys() & {"tags", "aliases"} and self._own_name():
            notes = [Note(1, [], self._own_name())]
        has_title = title or any(block.kind == "heading" and block.lines[0].startswith("# ") for block in blocks)
        own_name = "" if has_title else self._own_name()
        retired = retired_sections(notes, properties)
        shared = note_fields(properties) | {
            "keywords": self._keywords(properties),
            "source": self._name[-MAX_NAME_CHARS:],
        }
        for note in notes:
            trail = list(dict.fromkeys(filter(None, [title, *note.headings])))
            shown = " > ".join(filter(None, [own_name, *trail])) if trail else os.path.splitext(self._name)[0]
            entry = {
                "key": str(key or self._key(trail, note)),
                "content": f"{note.label}: {note.text}" if note.label else note.text,
                "title": shorten(shown or (own_name if not body else ""), MAX_NAME_CHARS),
                "details": described if note is notes[0] and described else None,
                "status": "superseded" if any(note.headings[: len(part)] == part for part in retired) else None,
            }
            record = foreign_entry(shared | entry, f"line {note.line}")
            yield Record("passage", record.place, {**record.fields, "path": self._path})

    def _keywords(self, properties: Json) -> list[str]:
        """In Obsidian a file's name is its title, and it may have others."""
        aliases = properties.get("aliases") or []
        names = [self._own_name(), *([aliases] if isinstance(aliases, str) else aliases)]
        return [name[:MAX_WORD_CHARS] for name in names if name.strip()][:MAX_TAGS]

    def _own_name(self) -> str:
        """The file's name, if that says what it is about. An index has its folder's."""
        if self._stem.lower() in ("index", "_index", "readme", "skill"):
            return clean(os.path.basename(os.path.dirname(os.path.abspath(self._path))))
        return "" if is_rule_file(self._path) or self._stem in ("stdin", "upload") else self._stem

    def _key(self, trail: list[str], note: Note) -> str:
        words = slug(" ".join([*trail[-1:], note.text])) or "note"
        key = f"{words}-{checksum(one_line(' > '.join([*trail, note.text]))):08x}"
        return key if self._labels.setdefault(key, note.label) == note.label else f"{key}-{checksum(note.label):08x}"


class Outline:
    """The notes that some blocks make, each with the headings and the label that it stands under."""

    def __init__(self, blocks: list[Block]) -> None:
        self.notes: list[Note] = []
        self.omitted: list[Record] = []
        self._headings: dict[int, str] = {}  # by level
        self._label = ""
        self._outer_label = ""  # of the list around, when an item of it labels a list of its own
        self._has_items = False  # whether anything has been listed under the label
        self._opening: Block | None = None  # the label, until something follows it
        groups = list(grouped_blocks(blocks))
        successors = [*(group[0] for group in groups[1:]), Block("heading", 0, ["#"])]
        for group, following in zip(groups, successors):
            self._read(group, following)

    def _read(self, group: list[Block], following: Block) -> None:
        first = group[0]
        is_item = first.kind in ("label", "step") and re.match(LIST_MARK, first.lines[0])
        opening, self._opening = self._opening, first if first.kind == "label" and len(group) == 1 else None
        if is_item or (opening and first.kind == "label"):
            self._label = self._outer_label
        elif first.kind in ("heading", "rule", "label") or (first.kind == "text" and self._has_items):
            self._label, self._outer_label, self._has_items = "", "", False
        elif opening and opening.lines[-1]:  # a label that touches its paragraph is no heading for later ones
            self._has_items = True
        if first.kind == "heading":
            self._read_heading(first, following)
        elif first.kind != "rule":
            self._read_text(group, following)
        if first.kind == "label":
            words = re.sub(r"\*\*|__|^//|^[*_]|[*_]$", "", re.sub(LIST_MARK, "", first.lines[0])).strip(" :：.")
            self._label = f"{self._outer_label}: {words}" if self._outer_label else words
            self._has_items = len(group) > 1
            if not is_item:
                self._outer_label = self._label

    def _read_heading(self, block: Block, following: Block) -> None:
        marks, _, title = one_line(block.lines[0]).partition(" ")
        title = re.sub(r" #+$", "", title)
        above = {level: text for level, text in self._headings.items() if level < len(marks)}
        self._headings = {**above, len(marks): shorten(title, MAX_NAME_CHARS)}
        is_bare = following.kind == "heading" and len(following.lines[0].split()[0]) <= len(marks)
        if is_bare and is_statement(title):
            self.notes.append(Note(block.line, list(above.values()), title))
        elif is_bare and title:
            self.omitted.append(omission("heading", "with nothing under it", f"line {block.line}"))

    def _read_text(self, group: list[Block], following: Block) -> None:
        first = group[0]
        lines = [line for block in group for line in block.lines]
        if first.kind == "bullet":
            lines = [lines[0][2:].lstrip(), *(line.removeprefix("  ") for line in lines[1:])]
            self._has_items = True
        text = body = "\n".join(lines).strip("\n")
        if first.kind == "label" and len(group) > 1:
            body = "\n".join(lines[1:])
        elif first.kind == "label" and self._takes_label(following) and not re.search("[.。!！]$", text):
            return
        if re.sub(r"(?m)\[[ xX]\]|^\d{1,3}[.)]$|[-*+>\s]", "", body):  # more than empty bullets and boxes
            self.notes.append(Note(first.line, list(self._headings.values()), text, self._label))

    @staticmethod
    def _takes_label(block: Block) -> bool:
        """Whether a label before this block goes into its note, and so needs none of its own."""
        return block.kind == "text" or (block.kind != "rule" and bool(re.match(LIST_MARK, block.lines[0] + " ")))


def is_statement(heading: str) -> bool:
    """Whether a heading says something by itself, as "Never deploy on Fridays" does and "Next steps" does not."""
    is_rule = re.search(r"(?i)^\W*(no|never|always|avoid|use|don't) |不要|禁止|必须", heading)
    return bool(is_rule) or len(heading.split()) >= 3 or sum(map(is_cjk, heading)) >= 6


def status_text(note: Note) -> str:
    """A note as it is searched for a status: without code, options that are not ticked, and fields left empty."""
    text = simplified(f"{note.label}\n{re.split('```|~~~', note.text)[0]}").lower()
    text = re.sub(
        r"(?m)^\W{0,9}\[ \].*|\[(?:x|!\w+)\]|super[sc]eded.by\W{0,9}?(?:n/a|none|tbd|无)?[-—_*| ]*$", "", text
    )
    rows = [line.strip("| ").split("|") for line in text.splitlines() if line.startswith("|")]
    if len(rows) == 3:  # a table with its fields side by side
        text += "".join(f"\n{name}: {value}" for name, value in zip(rows[0], rows[2]))
    return text


def retired_sections(notes: list[Note], properties: Json) -> list[list[str]]:
    """The headings of each part that says it no longer holds, as a decision record does. [] is the whole file."""
    status = str(properties.get("status") or properties.get("状态") or "")
    retired: list[list[str]] = []
    flags = [value for name, value in properties.items() if plain_name(name) in ("supersededby", "deprecated")]
    is_flagged = any(str(value).lower() not in ("false", "no", "null", "none", "~", "n/a", "-") for value in flags)
    if is_flagged or re.match(RETIRED_STATUS, status.lower()):
        retired.append([])
    banner = (
        r"\W{0,9}(?:(?:this \w+ (?:is|was|has been) )?super[sc]eded by|本?(?:文档|决策|方案)已(?:废弃|弃用|作废|被))"
    )
    field = (
        rf"(?:^|\|)\W{{0,9}}(?:status|状态)\W{{0,9}}?[:：=|\n]{RETIRED_STATUS}(?! (?:means|is|when|if|for)\b)"
        r"|^\W{0,9}super[sc]eded.by\W{0,4}[:：]"
    )
    if notes and re.match(banner, status_text(notes[0])):
        retired.append(notes[0].headings)
    for note in notes:
        section = re.sub(r"[\W\d_]", "", simplified("".join(note.headings[-1:])).lower())
        in_status = section in ("status", "状态")
        if re.search(f"(?m)^{RETIRED_STATUS}" if in_status else f"(?m){field}", status_text(note)):
            retired.append(note.headings[:-1] if in_status or section in ("metadata", "元数据") else note.headings)
        if re.search(r"(?i)[(\[（【](?:super[sc]eded|已取代|已作废)", "".join(note.headings[:1])):
            retired.append(note.headings[:1])
    return retired


def front_matter(lines: list[str], start: int) -> tuple[Json, int]:
    """The plain YAML at a line, and the index of the line after it. Nested names are read as top-level."""
    values: dict[str, list[str]] = {}
    name = ""
    for index in range(start + 1, len(lines)) if lines[start : start + 1] == ["---"] else ():
        line = lines[index]
        if line in ("---", "..."):
            return {name: value for name, parts in values.items() if (value := yaml_value(parts))}, index + 1
        if field := re.fullmatch(r"\s*(\w[\w -]*):(?: +(.*))?", line):
            name = field[1].lower()
            values.setdefault(name, []).append(field[2] or "")
        elif name and line.startswith((" ", "\t", "- ")):
            values[name].append(line.strip())
        elif line and not line.startswith("#"):
            break  # prose between two rules
    return {}, start


def yaml_value(parts: list[str]) -> str | list[str]:
    def unquoted(text: str) -> str:
        return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip())

    parts = [part for part in parts if part not in ("", "|", ">", "|-", ">-")]
    text = " ".join(parts)
    if text.startswith("[") and text.endswith("]"):
        return [unquoted(item) for item in text[1:-1].split(",") if item.strip()]
    return [unquoted(part[2:]) for part in parts] if text.startswith("- ") else unquoted(text)


def note_fields(properties: Json) -> Json:
    """Only a few properties mean what our fields mean: `status: draft` does not. The rest go to meta."""
    fields = {name: properties.pop(name) for name in ("namespace", "type") if isinstance(properties.get(name), str)}
    fields["tags"] = [
        tag.lstrip("#") for tag in checked_list(properties.pop("tags", ()), "tags") if isinstance(tag, str)
    ]
    for name in sorted(properties.keys() & {"date", "created", "created_at", "createdat"})[:1]:
        with suppress(InputError):  # an unclear date stays in meta, as it was written
            fields["createdAt"] = parse_time(properties[name], name)
            del properties[name]
    return {**fields, "meta": properties or None}


def markdown_blocks(lines: list[str], start: int) -> Iterator[Block]:
    """`start` is the number of lines before these."""
    block = Block("rule", start, [])
    fence, size = "", 0
    for index, line in enumerate(lines):
        if fence:
            fence = "" if re.fullmatch(rf"\s*{fence}+", line) else fence
        elif block.kind in ("text", "label") and len(block.lines) == 1 and re.fullmatch(r"={3,}|-{3,}", line):
            block = Block("heading", block.line, [("# " if line[0] == "=" else "## ") + block.lines[0]])
            continue
        elif line:
            opening = re.match(r"\s*(?:[-*+] +|\d+[.)] +)?(`{3,}(?!`)(?!.*`)|~{3,})", line)
            fence, kind = opening[1] if opening else "", line_kind(line)
            follows_on = block.kind not in ("heading", "rule", "label") and block.lines[-1] and size <= MAX_NOTE_CHARS
            if kind == "text" and is_label(line, lines[index + 1 : index + 3], stands_alone=not follows_on):
                kind = "label"
            elif kind == "step" and line_kind(next(filter(None, lines[index + 1 : index + 3]), "")) == "bullet":
                is_heading = is_label(re.sub(LIST_MARK, "", line), ["-"], stands_alone=block.kind != "step")
                kind = "label" if is_heading else kind
            elif kind == "bullet" and line.rstrip("*_").endswith((":", "：")):
                kind = "label" if is_label(line, lines[index + 1 : index + 3], stands_alone=False) else kind
            nested = kind == "attachment" or (kind == "text" and block.kind != "attachment")
            if not (follows_on and nested and not fence):
                yield block
                block, size = Block(kind, start + index + 1, []), 0
        block.lines.append(line)
        size += len(line)
    yield block


def line_kind(line: str) -> str:
    patterns = {
        "heading": r" ?#{1,6}(?:\s|$)",
        "rule": r"(?:[-*_] ?){3,}$",
        "bullet": r"[-*+•](?:\s|$)",
        "step": r"\d{1,3}[.)]\s",
        "attachment": r"  |\t|\||```(?!`*[^`]+`)|~~~",
    }
    return next((kind for kind, pattern in patterns.items() if re.match(pattern, line)), "text")


def is_label(line: str, after: list[str], *, stands_alone: bool) -> bool:
    """Whether a line says what the lines after it are, as "**Don't**" and "Never do these:" do."""
    if len(line) > 120:
        return False
    if re.fullmatch(r"[^\w*]{0,4}(\*\*|__)[^*_]{1,60}\1[:：]?", line):
        return True
    if line_kind(next(filter(None, after), "")) != "bullet":
        return False
    if line.rstrip("*_").endswith((":", "：")):
        return True
    is_sentence = line.endswith((".", "。", "!", "！", "?", "？"))
    announces = re.search(r"(?i)\b(following|these|below|^things|(any|all) of this)\b|以下|如下|下列|下面", line)
    return stands_alone and bool(announces or not is_sentence)


def grouped_blocks(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Keep together what makes no sense apart: numbered steps, code and its text, a list and its "Never do this:"."""
    group: list[Block] = []
    size, announces = 0, False
    for block in blocks:
        joins = bool(group) and group[0].kind not in ("heading", "rule") and size <= MAX_NOTE_CHARS
        if block.kind == "step":
            joins = joins and group[0].kind != "bullet"
        elif block.kind != "attachment":
            joins = joins and announces and (block.kind == "bullet" or (block.kind == "text" and len(group) == 1))
        if not joins:
            yield from filter(None, [group])
            group, size = [], 0
            announces = block.kind in ("text", "label") and "".join(block.lines).rstrip("*_").endswith((":", "："))
        group.append(block)
        size += sum(map(len, block.lines))
    yield from filter(None, [group])


# ---- Exports ---------------------------------------------------------------------------------------------------------

MARKDOWN_EXPORT_MARK = "<!-- memory-mcp export -->"


def write_json(records: Iterable[Record], exported_at: datetime) -> Iterator[str]:
    """An export, one record a line. `records` come grouped by kind, in the order of EXPORT_LISTS."""
    yield f'{{"version":{EXPORT_VERSION},"schema":{SCHEMA_VERSION},"exportedAt":"{iso_utc(exported_at)}","entries":['
    kind, separator = "entry", "\n"
    for record in records:
        if record.kind != kind:
            kind, separator = record.kind, f'\n],"{EXPORT_LISTS[record.kind]}":[\n'
        yield separator + dump_json(record.fields)
        separator = ",\n"
    yield "\n]}\n"


def write_markdown(entries: Iterable[Entry]) -> Iterator[str]:
    """A file that changes only when a memory does. Stored text is always inside code, where it cannot be markup."""
    yield f"{MARKDOWN_EXPORT_MARK}\n\n# Memories\n"
    for namespace, members in groupby(entries, lambda entry: entry.namespace):
        yield f"\n## {code_span(namespace)}\n"
        yield from map(markdown_entry, members)


def markdown_entry(entry: Entry) -> str:
    meta = dict(entry.meta)
    facts = {
        "title": [meta.pop("title")] if meta.get("title") and isinstance(meta["title"], str) else [],
        "type": [entry.type],
        "tags": list(entry.tags),
        "keywords": list(entry.keywords),
        "status": [entry.status if entry.status != "active" else ""],
        "source": [entry.source],
        "episode": [entry.episode],
        "meta": [dump_json(meta)] if meta else [],
        "updated": [iso_utc(entry.updated_at)],
        "expires": [iso_utc(entry.expires_at) if entry.expires_at else ""],
    }
    listed = "".join(
        f"- {name}: {', '.join(map(code_span, values))}\n" for name, values in facts.items() if any(values)
    )
    text = f"\n### {code_span(entry.key)}\n\n{listed}\n{code_block(entry.content, 'text')}"
    if isinstance(entry.details, dict):
        return f"{text}\n{code_block(dump_json(entry.details, indent=2), 'json')}"
    return f"{text}\n{code_block(entry.details, 'text')}" if entry.details else text


def code_span(text: str) -> str:
    return "`" + percent_encode(re.sub(r"%(?=[0-9A-Fa-f]{2})", "%25", text), "`") + "`"


def code_block(text: str, language: str) -> str:
    """The fence outgrows any in `text`. The indent keeps stored lines from passing for headings, even to grep."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "".join(f"  {line}\n" if line else "\n" for line in (fence + language, *re.split(r"\r\n?|\n", text), fence))


def markdown_export_records(lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    """Read back what `write_markdown` wrote. Anything else is refused, so that no edit is dropped unseen."""
    entry: Json = {}
    namespace = place = ""
    for number, line in lines:
        line = line.strip()
        values = [percent_decode(span) for span in re.findall(r"`([^`]+)`", line)]
        if re.fullmatch(r"## `[^`]+`", line):
            namespace = values[0]
        elif re.fullmatch(r"### `[^`]+`", line):
            if entry:
                yield entry_record(entry, place)
            entry, place = {"namespace": namespace, "key": values[0]}, f"line {number}"
        elif entry and (fact := re.fullmatch(r"- (\w+): `[^`]+`(?:, `[^`]+`)*", line)):
            entry[fact[1]] = values if fact[1] in ("tags", "keywords") else values[0]
            if fact[1] == "meta":
                entry["meta"] = parse_json(values[0], f"line {number}: meta")
        elif entry and "details" not in entry and (fence := re.fullmatch(r"(`{3,})(text|json)", line)):
            text = fenced_text(lines, fence[1], number)
            value = parse_json(text, f"line {number}: the block") if fence[2] == "json" else text
            entry["details" if "content" in entry else "content"] = value
        elif line not in ("", "# Memories", MARKDOWN_EXPORT_MARK):
            raise InputError(f"line {number}: an exported file has no line like {shorten(line, 40)!r}.")
    if entry:
        yield entry_record(entry, place)


def fenced_text(lines: Iterator[tuple[int, str]], fence: str, start: int) -> str:
    kept: list[str] = []
    for _, line in lines:
        if line.strip() == fence:
            return "\n".join(kept)
        kept.append(line.removeprefix("  "))
    raise InputError(f"line {start}: the code block is never closed.")


# ======================================================================================================================
# Quoting
# ======================================================================================================================
# Pure functions that read one message. They choose and rank sentences, and never reword one or say what it means:
# `note_in` finds a plain request to remember, `quotations_in` the user's own sentences, and `fix_in` a fix that a reply
# reports. Code, logs and other pasted material are never read.

MAX_SENTENCE_CHARS = 400
MAX_QUOTATIONS = 12  # from one message

# ---- Sentences -------------------------------------------------------------------------------------------------------


def is_prose_line(line: str) -> bool:
    """Whether a line is other than code, a log, a diff, a table or a quotation."""
    if line.startswith(("    ", "\t", ">", "+", "@@", "//", "/*", "$ ", "|", "<", "{", "}", '"""', "--", "#", "[")):
        return False
    if line.rstrip().endswith(("{", "}", ";", "(", "):", '",', "',")) or (line[:1] == "-" and line[1:2].isalpha()):
        return False
    bare = "".join(line.split("`")[::2])
    if any(mark in bare for mark in (" = ", "==", "  #", " // ", "Error:", "Exception:", 'File "', '("', "('", '": ')):
        return False
    stamp = r"\s*((\w{3} +\d\d? |\S{0,20} ?)\d+:\d\d:\d\d|\d+[-/]\d+[-/]\d|[\w./]+:\d)"
    if any(mark in line for mark in ":-/") and re.match(stamp, line):
        return False
    if line.lstrip().startswith(("-->", "E  ", "INFO", "WARN", "ERROR", "DEBUG", "FAIL", "npm ERR", "npm WARN")):
        return False
    return not (("=" in line or ":" in line) and re.match(r"\s*([\w-]+=|(error|warning|Error)\b.{0,20}:)", line))


def prose_lines(text: str) -> Iterator[str]:
    """Yield each line that is not pasted material, without its bullet and emphasis."""
    closer = ""
    in_diff = False
    if "\n" in text:  # undo hard wrapping
        text = re.sub(r"(?m)^(\w.{60,}[a-z,])\n(?=[a-z]+ )", r"\1 ", text)
    for line in text.splitlines():
        bare = line.strip()
        in_diff = line.startswith(("@@", "diff --git")) or (in_diff and line.startswith((" ", "+", "-")))
        if closer:
            closer = "" if closer in bare else closer
        elif bare.count("```") % 2 or bare.startswith("~~~"):
            closer = "```" if "```" in bare else "~~~"
        elif bare.startswith("<") and (tag := re.match(r"<([\w-]+)[ >]", bare)):
            closer = f"</{tag[1]}>" if f"</{tag[1]}>" not in bare and f"</{tag[1]}>" in text else ""
        elif any(map(str.isalpha, bare)) and not in_diff:
            if not bare[0].isalpha() and (bullet := re.match(r"(?:[-*•]\s|\d\d?[.)]\s|\d\d?、) ?(?:\[.\] )?", bare)):
                line = bare[bullet.end() :]
            if is_prose_line(line):
                yield line.replace("**", "").strip()


def split_sentences(line: str) -> Iterator[str]:
    """The sentences of one line. A stop ends none inside quotes, inside a word or after an abbreviation."""
    start, closer = 0, ""
    closers = {'"': '"', "`": "`", "“": "”", "「": "」"}
    abbreviations = ("e.g.", "i.e.", " vs.", " etc.", " cf.", "..", "Dr.", "Mr.", "Mrs.", "Ms.", "Prof.")
    for mark in re.finditer(r'[.!?](?![!-~])|["`]|[^\w -~]', line):
        sign, end = mark[0], mark.end()
        if closer:
            closer = "" if sign == closer else closer
        elif sign in closers:
            closer = closers[sign] if closers[sign] in line[end : end + MAX_SENTENCE_CHARS] else ""
        elif sign in ".!?。！？" and not line.endswith(abbreviations, 0, end):
            yield line[start:end].strip()
            start = end
    yield line[start:].strip()


def sentences(text: str) -> list[str]:
    """The sentences of a message's prose."""
    found = (sentence for line in prose_lines(text) for sentence in split_sentences(line))
    return [sentence for sentence in found if len(sentence) <= MAX_SENTENCE_CHARS and any(map(str.isalpha, sentence))]


def clauses_of(sentence: str) -> list[str]:
    """The parts of a sentence between its commas and stops. In typed Chinese, a space ends a clause too."""
    return re.split(r"[,;:.!?](?: |$)|[，；：。！？]|(?<=[^\0-\x7f])[ ,](?=[^\0-\x7f])", sentence)


def is_question(sentence: str) -> bool:
    return simplified(sentence).rstrip("!！。 ").endswith(("?", "？", "吗", "呢"))


def has_words(text: str, listed: str) -> bool:
    """Whether `text` has any of the words and phrases in one of the lists at the end of this file."""
    words = re.findall(r"[a-z0-9]+|[^\0-\x7f]+", simplified(text).lower().replace("'", "").replace("’", ""))
    form = f" {' '.join(words)} "
    return any(phrase in form for phrase in phrases_in(listed))


@cache
def phrases_in(listed: str) -> list[str]:
    """A list's phrases, as `has_words` looks for them. An English one must be whole words."""
    phrases = filter(None, map(str.strip, listed.replace("\n", "|").split("|")))
    return [f" {phrase} " if phrase.isascii() else phrase.replace("^", " ") for phrase in phrases]


# ---- What the user said ----------------------------------------------------------------------------------------------


def requested_words(text: str) -> str:
    """What `text` asks to have remembered, if it opens or closes with such a request. Otherwise ""."""
    if not has_words(text, "remember|in mind|forget|future reference|记|别忘"):  # compiling the patterns is slow
        return ""
    found = re.fullmatch(REQUEST_BEFORE, simplified(text)) or re.fullmatch(REQUEST_AFTER, simplified(text))
    return text[found.start("fact") : found.end("fact")] if found else ""


def holds_sentence(text: str, forms: Collection[str]) -> bool:
    """Whether a whole sentence of `text`, or what one asks to have remembered, is among some `squeezed` ones."""
    whole = squeezed(text)
    if not any(form in whole for form in forms):
        return False
    found = (sentence for line in text.splitlines() for sentence in split_sentences(line.lstrip("-*•> ")))
    return any(squeezed(sentence) in forms or squeezed(requested_words(sentence)) in forms for sentence in found)


def note_in(prompt: str) -> tuple[str, str]:
    """The type and the text of the note that a short prompt as a whole asks for, or two empty strings."""
    if len(prompt) > 300 or REDACTED in prompt:
        return "", ""
    requested = requested_words(prompt)
    text = requested or prompt
    parts = list(filter(None, split_sentences(text)))
    is_decision = len(parts) == 1 and text.lower().startswith(DECISION_OPENINGS)
    if not (requested or is_decision) or "\n" in text or any(map(is_question, parts)) or has_words(text, PASSING_WORDS):
        return "", ""
    if len(parts) > 3 or len(significant_terms(terms_of(text))) < 2 - bool(requested):
        return "", ""
    if is_decision:
        return "decision", text
    return "rule" if has_words(text, RULE_WORDS) else "note", text


def quotations_in(prompt: str) -> list[str]:
    """The pieces of a prompt that could be quoted: a short line whole, and otherwise each sentence.

    Of a long prompt they are the first and the last, since what lies between was usually pasted.
    """
    found: list[str] = []
    for line in prose_lines(prompt):
        found += [line] if len(line.encode()) <= 160 else split_sentences(line)
    found = [text for text in found if len(text) <= MAX_SENTENCE_CHARS and not text.endswith((":", "："))]
    del found[MAX_QUOTATIONS // 2 : -MAX_QUOTATIONS // 2]
    return [text for text in dict.fromkeys(found) if REDACTED not in text and says_something(text)]


def says_something(sentence: str) -> bool:
    """Whether a sentence is more than small talk, a lone name or a path."""
    if sentence.isascii() and (sentence.count(" ") < 2 or sentence.startswith("/")) and not points_of(sentence):
        return False
    return len(significant_terms(terms_of(sentence))) >= 2 - bool(points_of(sentence))


def points_of(sentence: str) -> int:
    """How much a sentence's own words say that it will last: 2 for a prohibition or a duty, and 1 for insisting."""
    is_rule = has_words(sentence, RULE_WORDS) and not is_question(sentence)
    return 2 * is_rule + has_words(sentence, INSISTING_WORDS)


def is_off_the_record(prompt: str) -> bool:
    """Whether the user asks, anywhere in a prompt, that it not be remembered."""
    return has_words(re.sub(r"(?i)\bI do", "", prompt), OFF_THE_RECORD)  # "I don't remember this" asks nothing


# ---- What the assistant said -----------------------------------------------------------------------------------------


def fix_in(reply: str) -> str:
    """The sentence of a reply that first names the cause of a problem, and those after it. "" if there is none."""
    prose = sentences(reply[:8_000])
    for place, sentence in enumerate(prose):
        if has_words(sentence, CAUSE_WORDS) and not is_question(sentence):
            return " ".join(fitting(prose[place : place + 4], MAX_SENTENCE_CHARS + 1))
    return ""


def ending_of(message: str, limit: int) -> str:
    """The last sentences of a message that fit in `limit` characters."""
    prose = sentences(message[-4_000:])
    return " ".join(reversed(fitting(reversed(prose), limit + 1))) or shorten("".join(prose[-1:]), limit)


# ======================================================================================================================
# Ledger
# ======================================================================================================================
# The Ledger is the only class that writes entries and links. A change makes a new version, and a deletion leaves a
# tombstone as the last. Its methods that write expect the caller to have begun a transaction.


class Batch(NamedTuple):
    """Changes that are made together, and can be undone in one step."""

    kind: str  # one of BATCH_KINDS
    name: str

    @classmethod
    def new(cls, kind: str) -> Batch:
        return cls(kind, os.urandom(4).hex())


BATCH_KINDS = ("review", "import", "forget")


class Ledger:
    """How entries and links change."""

    WITH_EPISODE = "deleted_with_episode"  # the operation that marks what a rollback of the episode brings back
    EXPIRY_BATCH = 100  # short transactions let other writers in

    def __init__(
        self, store: Store, max_versions: int, author: str = "", client: str = "", batch: Batch | None = None
    ) -> None:
        """Each new version is signed with `author` and `client`, and noted as a part of `batch`."""
        self._signature: Json = {"author": author, "client": client}
        self._store = store
        self._entries = store.entries
        self._links = store.links
        self._sources = store.sources
        self._max_versions = max_versions
        self._batch = batch

    # Reading what is there

    def history(self, stored: Entry) -> list[Entry]:
        """Newest first, each version with the address that it had. Expiry shows at once, as cleanup will leave it."""
        earlier = self._entries.earlier_versions(stored)
        if not (stored.expires_at and stored.expired):
            return [stored, *earlier]
        permanent = [version for version in earlier if not version.expires_at]
        if not permanent:
            return []
        tombstone = permanent[0]._replace(
            namespace=stored.namespace,
            key=stored.key,
            status="deleted",
            operation="expired",
            version=stored.version + 1,
            updated_at=max(stored.expires_at, stored.updated_at),
        )
        return [tombstone, *permanent]

    def at(self, namespace: str, key: str) -> Entry | None:
        """The entry or the tombstone at an address."""
        stored = self._entries.at(namespace, key)
        if stored and stored.expired:
            return next(iter(self.history(stored)), None)
        return stored

    def twins(self, entry: Entry, statuses: Sequence[str], *, same_time: bool = False) -> list[Entry]:
        """The entries in its namespace that say just what `entry` does."""
        others = self._entries.with_content_of(entry, statuses, same_time=same_time)
        return [other for other in others if (other.type, other.details) == (entry.type, entry.details)]

    def said_at(self, entry: Entry) -> datetime:
        """When an entry's words were written, or last said again. Confirming, pinning or moving it does not count."""
        written = entry
        for version in self._entries.earlier_versions(entry):
            if version.content != entry.content:
                break
            written = version
        repeats = (source.at for source in self._sources.of(entry.id) if source.kind in ("message", "repeat"))
        return max([written.updated_at, *map(from_millis, repeats)])

    def _free_key(self, namespace: str, wish: str) -> str:
        """`wish`, numbered if need be. Not even a tombstone may have it, or two histories would mix."""
        key = wish = wish[:MAX_NAME_CHARS]
        attempt = 1
        while self._entries.at(namespace, key):
            attempt += 1
            key = f"{wish[: MAX_NAME_CHARS - 7]}-{attempt if attempt < 10 else os.urandom(3).hex()}"
        return key

    # Versions

    def create(self, entry: Entry) -> Entry:
        """Store a new entry, under a generated key if it has none."""
        if not entry.key:
            entry = entry._replace(key=self._free_key(entry.namespace, generated_key(entry)))
        if not entry.author:
            entry = entry._replace(**self._signature)
        return self._noted(self._entries.insert(entry._replace(id=0)), 0)

    def _noted(self, entry: Entry, from_version: int) -> Entry:
        """Note a change as a part of the batch, if there is one."""
        if self._batch:
            earlier = self._sources.get(entry.id, *self._batch) if from_version else None
            first = earlier.from_version if earlier else from_version
            author = self._signature["author"]
            self._sources.put(Source(entry.id, *self._batch, to_millis(now()), first, entry.version, author))
        return entry

    def revise(self, old: Entry, operation: str, **changes: Any) -> Entry:
        """Make a new version. A change of namespace or key moves the entry, with its history and its links."""
        changes.setdefault("updated_at", max(now(), old.updated_at + MILLISECOND))
        new = old._replace(version=old.version + 1, operation=operation, **(self._signature | changes))
        if (new.namespace, new.key) != (old.namespace, old.key):
            new = new._replace(key=self._make_room(new))
            if old.type == "episode":
                new = new._replace(episode=new.key)
                self._move_parts(old, new)
        self._entries.keep_version(old)
        self._entries.trim_versions(old, self._max_versions - 1)
        return self._noted(self._entries.update(new), old.version)

    def amend(self, entry: Entry, **changes: Any) -> Entry:
        """Change an entry without making a version, as an episode's bookkeeping does."""
        return self._entries.update(entry._replace(**changes))

    def overwrite(self, old: Entry, new: Entry, **changes: Any) -> Entry:
        """Put all that `new` says in place of `old`. Over a tombstone it starts afresh, and so has no links."""
        changes |= self._what_is_said(new)
        if new.status == "deleted":
            return self.revise(old, "deleted", **changes)
        if old.status != "deleted":
            return self.revise(old, "modified", **changes)
        self._links.remove_all(old)
        return self.revise(old, "created", **changes, created_at=new.created_at, hits=new.hits)

    @staticmethod
    def _what_is_said(entry: Entry) -> Json:
        return {name: getattr(entry, name) for name in (*FIELD_CHECKS, "expires_at")}

    def delete(self, entry: Entry, operation: str = "deleted") -> Entry:
        """Leave a tombstone, which keeps the entry's links for a rollback. A conversation takes its parts along."""
        for part in self.parts_of(entry, ("active", "pending")):
            self.revise(part, self.WITH_EPISODE, status="deleted")
        # A rejection must outlast the messages that it covers, so it does not lapse as its candidate would have.
        expires_at = None if entry.status == "pending" else entry.expires_at
        return self.revise(entry, operation, status="deleted", expires_at=expires_at)

    def parts_of(self, episode: Entry, statuses: tuple[str, ...]) -> list[Entry]:
        """An episode's messages, and the quotations from it that nobody confirmed. Other entries have no parts."""
        if episode.type != "episode":
            return []
        entries = self._entries.select(Filter(statuses=statuses, episode=episode.key), "first created")
        return [
            entry
            for entry in entries
            if (entry.type, entry.namespace) == ("message", episode.namespace)
            or entry.status == "pending"
            or entry.operation == self.WITH_EPISODE
        ]

    def roll_back(self, current: Entry, version: int | None) -> Entry:
        history = self.history(current)
        if version is None:
            targets = [old for old in history[1:] if old.status != "deleted"]
            if current.status == "deleted" and current.operation not in ("expired", "purged"):
                targets.append(current)  # a tombstone holds what was deleted
        else:
            targets = [old for old in history if old.version == version]
        if not targets:
            kept = ", ".join(str(old.version) for old in history[:50])
            missing = "no earlier version" if version is None else f"no version {version}"
            raise NotFoundError(f"{current.address} has {missing}. The versions kept are: {kept}.")
        target = targets[0]
        self._reveal(current, target.version - (target.status == "deleted"))
        if target.status == "deleted":
            target = target._replace(status="active")
        if target.expired:
            target = target._replace(expires_at=None)
        for part in self.parts_of(current, ("deleted",)):
            if part.operation == self.WITH_EPISODE:
                self.roll_back(part, None)
        changes = {"namespace": target.namespace, "key": target.key, **self._what_is_said(target)}
        entry = self.revise(current, f"rollback_to_{target.version}", **changes)
        for source in self._sources.of(entry.id, "file"):
            if source.to_version == target.version:  # it is as its file left it, and so follows that again
                self._sources.put(source._replace(to_version=entry.version))
        return entry

    def hide(self, copy: Entry, tombstone: Entry) -> None:
        """Hide a message or a quotation for as long as another entry stays forgotten."""
        if copy.status != "deleted":
            copy = self.revise(copy, "hidden", status="deleted")
        self._links.add(Link(tombstone, HIDES, copy, {"version": tombstone.version}, now()))

    def _reveal(self, entry: Entry, version: int) -> None:
        """Bring back what was hidden with an entry after it had this version, unless something else hides it too."""
        for link in self._links.with_relation(HIDES, source=entry):
            if link.meta.get("version", MAX_INTEGER) > version:
                self._links.remove(link)
                is_hidden = link.target.operation == "hidden" and not link.target.expired
                if is_hidden and not self._links.with_relation(HIDES, target=link.target):
                    self.roll_back(link.target, None)

    def add_to_history(self, entry: Entry, version: Entry) -> None:
        self._entries.keep_version(version._replace(id=entry.id))

    def add_hits(self, entry_id: int, hits: int) -> None:
        self._entries.add_hits(entry_id, hits)

    # Moving

    def _make_room(self, entry: Entry) -> str:
        """The key that `entry` can have at the address that it is moving to. A tombstone gives way to a live entry."""
        rival = self.settled(entry.namespace, entry.key)
        if rival and entry.alive and not rival.alive:
            self._entries.refile(rival, rival.namespace, self._free_key(rival.namespace, rival.key))
        return self._free_key(entry.namespace, entry.key)

    def _move_parts(self, old: Entry, new: Entry) -> None:
        """A conversation that moves takes its messages along, and all that came from it gets its new key."""
        for entry in self._entries.select(Filter(not_types=("episode",), statuses=STATUSES, episode=old.key)):
            if entry.type == "message" and entry.namespace != old.namespace:  # it belongs to a namesake
                continue
            if entry.type == "message" and new.namespace != old.namespace:
                entry = self._entries.refile(entry, new.namespace, self._free_key(new.namespace, entry.key))
            self.rewrite(entry, lambda version: version._replace(episode=new.key))

    def rename_namespace(self, old: str, new: str) -> tuple[int, dict[str, str]]:
        """Move every entry, with no new versions. Returns how many moved, and the keys that had to change."""
        list(self.clean_up())
        ids = self._entries.ids(Filter(namespaces=(old,), statuses=STATUSES))
        clashing, rekeyed = [], {}
        for entry in self._entries.each(ids):
            if self._entries.at(new, entry.key):
                clashing.append(entry)  # these go last, or their new keys could displace others
            else:
                self._entries.refile(entry, new, entry.key)
        for entry in clashing:
            moved = self._entries.refile(entry, new, self._make_room(entry._replace(namespace=new)))
            if moved.key != entry.key and moved.alive:
                rekeyed[entry.key] = moved.key
        self._entries.rename_in_history(old, new)
        return len(ids), rekeyed

    # Expiring and erasing

    def settled(self, namespace: str, key: str) -> Entry | None:
        """As `at`, for a writer: an entry that has expired is cleaned up first."""
        stored = self._entries.at(namespace, key)
        if not (stored and stored.expired):
            return stored
        if history := self.history(stored):
            self._entries.drop_expiring_versions(stored)
            return self._entries.update(history[0])
        self.erase(stored)
        return None

    def clean_up(self) -> Iterator[None]:
        """Settle every expired entry, in transactions of its own, yielding after each."""
        while self.has_expired():
            with self._store.db.writing():
                for entry in self._entries.expired(self.EXPIRY_BATCH, self._store.db.clock()):
                    self.settled(entry.namespace, entry.key)
            yield

    def has_expired(self) -> bool:
        return bool(self._entries.expired(1, self._store.db.clock()))

    def erase(self, entry: Entry) -> None:
        """Remove an entry with its versions and links, leaving no tombstone."""
        self._entries.delete(entry.id)

    def rewrite(self, entry: Entry, change: Callable[[Entry], Entry]) -> None:
        """Apply `change` to an entry and to each of its earlier versions, leaving no trace of what they said."""
        for version in self._entries.earlier_versions(entry):
            if (changed := change(version)) != version:
                self._entries.keep_version(changed)
        if (changed := change(entry)) != entry:
            self._entries.update(changed)

    def compact(self) -> None:
        """Make the text indexes quick again after a large change, and rid them of erased words."""
        self._store.index.compact()

    # Links

    def link(self, link: Link) -> None:
        """A replaced target that was rewritten after the link was made stays active."""
        if link.source.id == link.target.id:
            raise InputError(f"{link.source.address} cannot be linked to itself.")
        self._links.add(link)
        is_current = link.target.status in ("active", "pending")
        if link.relation == "replaces" and is_current and link.created_at >= link.target.updated_at:
            moment = max(link.created_at, link.target.updated_at + MILLISECOND)
            self.revise(link.target, "superseded", status="superseded", updated_at=moment)

    def unlink(self, source: Entry, target: Entry, relation: str | None) -> list[Link]:
        """Remove one link, or all from `source` to `target`. A target that nothing replaces is active again."""
        removed = [link for link in self._links.of(target, relation=relation) if link.source.id == source.id]
        if not removed or source.id == target.id:
            raise NotFoundError(f"{source.address} has no {relation or 'such'} link to {target.address}.")
        for link in removed:
            self._links.remove(link)
        was_replaced = any(link.relation == "replaces" for link in removed)
        if was_replaced and target.status == "superseded" and not self.successors(target):
            self._reveal(target, 0)
            self.revise(target, "modified", status="active")
        return removed

    def successors(self, entry: Entry) -> list[Entry]:
        """The live entries that replace this one."""
        return [link.source for link in self._links.of(entry, relation="replaces") if link.target.id == entry.id]


# ======================================================================================================================
# Archive
# ======================================================================================================================
# An Archive is all that lives as long as the file is open: the store, its searcher and backups, the counters, and the
# threads that keep it in order. It knows nothing of callers. Entrances open and close one, and use it through a View.


class Job(NamedTuple):
    """Work that is repeated in the background."""

    name: str
    run: Callable[[], object]  # a long job is a generator, and can be stopped at each yield
    interval: float  # seconds between runs
    delay: float = 1.0  # before the first run, so that start-up has the machine to itself


class Scheduler:
    """Runs each job in its own thread. A job that fails is reported once, and tried again at its next turn."""

    def __init__(self) -> None:
        self.stopping = False
        self.alarms: dict[str, threading.Event] = {}
        self.threads: list[threading.Thread] = []
        self.failures: dict[str, str] = {}

    def start(self, job: Job) -> None:
        self.alarms[job.name] = threading.Event()
        self.spawn(job.name, partial(self._repeat, job))

    def spawn(self, name: str, work: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=work, name=f"memory-mcp {name}", daemon=True)
        thread.start()
        self.threads = [*filter(threading.Thread.is_alive, self.threads), thread]
        return thread

    def wake(self, name: str) -> None:
        if name in self.alarms:
            self.alarms[name].set()

    def _repeat(self, job: Job) -> None:
        alarm, pause = self.alarms[job.name], job.delay
        while True:
            alarm.wait(pause)
            alarm.clear()
            if self.stopping:
                return
            self.run(job)
            pause = job.interval

    def run(self, job: Job) -> None:
        try:
            steps = job.run()
            for _ in steps if isinstance(steps, Iterator) else ():
                if self.stopping:
                    break
        except (OutdatedError, UnreachableError):  # every reply says so already
            return
        except Exception as error:  # one bad run must not end all later ones
            if self.failures.get(job.name) != str(error):
                log(f"{job.name} failed: {error}")
            self.failures[job.name] = str(error)
        else:
            self.failures.pop(job.name, None)

    def stop(self, timeout: float | None = None) -> list[str]:
        """Returns the names of the jobs that are still at work."""
        self.stopping = True
        for alarm in self.alarms.values():
            alarm.set()
        deadline = time.monotonic() + (timeout or 0)
        for thread in self.threads:
            thread.join(None if timeout is None else max(0, deadline - time.monotonic()))
        return [thread.name.removeprefix("memory-mcp ") for thread in self.threads if thread.is_alive()]


class Tally:
    """Hits and usage counts. They are written if the store is free, and otherwise kept for the next chance."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._db = store.db
        self._in_batches = isinstance(store.db, Replica)  # a write takes every machine's turn
        self._ledger = ledger
        self._usage: Register[int] = Register(store.db, "usage")
        self._unwritten: Counter[int | str] = Counter()  # by entry id, or by the name of a counter
        self._lock = threading.Lock()

    def count_hit(self, entry: Entry) -> Entry:
        """Count a fetch, and return the entry with its new total."""
        hits = entry.hits + self._unwritten[entry.id] + 1
        self._add({entry.id: 1})
        return entry._replace(hits=hits)

    def count_use(self, amounts: Mapping[str, int]) -> None:
        self._add({f"{date.today():%Y-%m} {name}": amount for name, amount in amounts.items()})

    def use_this_month(self) -> dict[str, int]:
        month = f"{date.today():%Y-%m} "
        counts: Counter[Any] = Counter[Any](self._usage.all()) + self._unwritten
        return {name.removeprefix(month): count for name, count in counts.items() if str(name).startswith(month)}

    def _add(self, counts: Mapping[Any, int]) -> None:
        with self._lock:
            self._unwritten.update(counts)
        if not self._in_batches:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            counts, self._unwritten = self._unwritten, Counter()
        if not counts:
            return
        try:
            with self._db.writing(durable=False):
                for name, count in counts.items():
                    if isinstance(name, int):
                        self._ledger.add_hits(name, count)
                    else:
                        self._usage.put(name, (self._usage.get(name) or 0) + count)
        except StoreError:
            with self._lock:
                self._unwritten.update(counts)


class Meter:
    """What this process has done, for `/metrics`."""

    BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1)  # seconds

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def wrote(self) -> None:
        with self._lock:
            self._counts["writes"] += 1

    def searched(self, seconds: float, *, found: bool) -> None:
        with self._lock:
            self._counts["searches"] += 1
            self._counts["empty searches"] += not found
            self._counts["search microseconds"] += int(seconds * 1e6)
            self._counts.update(f"within {bound}" for bound in self.BOUNDS if seconds <= bound)

    def snapshot(self) -> Counter[str]:
        with self._lock:
            return self._counts.copy()


class Preparation:
    """Slow work that a store needs before use. It has a thread, so that each caller may choose how long to wait."""

    def __init__(self, work: Callable[[], None], under_way: str, scheduler: Scheduler) -> None:
        self._work = work
        self._under_way = under_way
        self._scheduler = scheduler
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._failure: StoreError | None = None

    def wait(self, seconds: float | None) -> None:
        """Start the work unless it is running, and wait for its end: for ever, if `seconds` is None."""
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._thread = self._scheduler.spawn("preparation", self._run)
        self._thread.join(seconds)
        if self._thread.is_alive():
            raise OutdatedError(f"{self._under_way} Try again in a moment.")
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            self._work()
            self._failure = None
        except StoreError as error:
            self._failure = error


class Archive:
    """One database and what is kept about it while it is open. Any number of threads may share it."""

    def __init__(
        self, settings: Settings, embed: Embed | None = None, timeout: float = WRITE_TIMEOUT, budget: float = math.inf
    ) -> None:
        """Nothing is opened yet. A write waits `timeout` seconds for other writers. For `budget`, see Replica."""
        self.settings = settings
        address = settings.store_address()
        self.replica = Replica(address, settings, timeout, budget) if address else None
        self.store = Store(self.replica or Database(settings.db, timeout))
        self.ledger = Ledger(self.store, settings.max_versions_per_entry)
        self.searcher = Searcher(self.store, choose_embedder(settings, embed), Glossary(settings.glossary or ""))
        self.backups = Backups(self.store, settings.backup_dir)
        self.tally = Tally(self.store, self.ledger)
        self.meter = Meter()
        self.scheduler = Scheduler()
        self._upgrading = Preparation(
            self._upgrade, "An upgrade is under way, to the database's new format.", self.scheduler
        )
        self._joining = Preparation(self._join, "The shared store is being copied to this machine.", self.scheduler)
        self.store.db.after_commit = self._wake_embedder

    def open(self, wait: float | None = None) -> None:
        """Open the file, creating, upgrading or filling it if need be. Raises StoreError if it cannot be used.

        Work that takes more than `wait` seconds goes on in the background, and this raises OutdatedError.
        """
        try:
            self.store.entries.last_id()
        except OutdatedError:
            self._upgrading.wait(wait)
        if self.replica and not self.replica.cursor():
            self._joining.wait(wait)
        elif self.replica:
            self.replica.convert()

    def _upgrade(self) -> None:
        timeout = self.store.db.timeout
        db = Database(self.settings.db, timeout, any_version=True)
        if self.replica:
            db = Replica(self.replica.address, self.settings, timeout, any_version=True)
        try:
            with closing(db):
                Backups(Store(db), self.settings.backup_dir).upgrade()
        except BusyError:
            raise OutdatedError("An upgrade is under way, or is waiting for another writer. Try again.") from None
        except StoreError as error:
            raise StoreError(f"The database could not be upgraded, and is as it was. {error}") from error

    def _join(self) -> None:
        assert self.replica
        self.replica.refresh(insist=True)
        if remark := self.left_behind():
            log(remark)

    def left_behind(self) -> str:
        """What to say of this machine's own memories, if there are any and a shared store is used instead."""
        if not (count := count_facts_in(self.settings.db)):
            return ""
        return (
            f"{self.settings.db} has {plural(count, 'local memory')}, and nothing of it was uploaded. To share some,"
            " run `import` on that file, with --only and their namespaces."
        )

    def notices(self, *, thorough: bool = False) -> list[str]:
        """What a reply must say about the store itself. A briefing is `thorough`."""
        news, self.store.db.watch.news = self.store.db.watch.news, ""
        notices = [news] if news else []
        if self.replica and self.replica.behind:
            notices.append(
                f"{self.replica.behind} This machine's copy may be behind, and saves and turns are queued meanwhile."
            )
        for path in self.replica.copies_kept()[:1] if self.replica else ():
            notices.append(
                f"The shared store went back to an earlier state. To bring back what it lost, run `import {path} --only"
                " '*' --messages`. Then delete that file, or move it, to end this notice."
            )
        if thorough and self.backups.was_cut_short():
            notices.append("The last backup was not finished, because its server stopped first. Run `backup`.")
        return notices

    def start_upkeep(self, *others: Job) -> None:
        """Start the threads that clean up, back up and embed, and any others."""
        jobs = [*self._chores(), Job("counting", self.tally.flush, 5), *others]
        if self.searcher.meaning:
            jobs.append(Job("embedding", self.searcher.meaning.fill, 30, delay=5))
        for job in jobs:
            self.scheduler.start(job)

    def do_chores(self) -> None:
        """Back up and clean up now, if either is due: some people never run a server."""
        for job in self._chores():
            self.scheduler.run(job)

    def _chores(self) -> Iterator[Job]:
        """The jobs that even the briefest process must not skip."""
        if hours := self.settings.backup_hours:
            yield Job("backup", self._back_up, min(300, max(0.1, hours * 3600 / 4)))
        yield Job("cleanup", self.clean_up, 30)

    def _back_up(self, wait: float = 0) -> bool:
        """False if a backup is due, and another thread or process is still making it after `wait` seconds."""
        with suppress(BusyError):
            if hours := self.settings.backup_hours:
                self.backups.make_if_due(timedelta(hours=hours), self.settings.backup_keep, wait)
            return True
        return False

    def clean_up(self) -> Iterator[None]:
        """Remove what has expired. A backup that is due comes first, since a wrong clock makes both due."""
        if self.ledger.has_expired() and self._back_up(wait=5):
            yield from self.ledger.clean_up()

    def _wake_embedder(self) -> None:
        if self.searcher.meaning and not self.searcher.meaning.resting():
            self.scheduler.wake("embedding")

    def close(self, timeout: float | None = None) -> None:
        """Stop the threads and close the file. If upkeep was started, its chores get `timeout` seconds to finish."""
        if self.scheduler.alarms and not self.store.db.closed:
            for job in self._chores():
                self.scheduler.spawn(job.name, partial(self.scheduler.run, job))
        if "backup" in self.scheduler.stop(timeout):
            log("a backup was not finished. If servers never run for long here, run `backup` now and then")
        self.tally.flush()
        self.store.db.close()


# ======================================================================================================================
# Scope
# ======================================================================================================================
# A Caller says who is asking. Its Scope decides where a write goes, where a key is looked for, and what may be seen,
# when no namespace is named. Each class from here to View is a Part: one job, done for one caller.


class Caller(NamedTuple):
    """Who is asking, from which project, and what may be kept of their conversations."""

    project: Project | None
    user: str  # their own namespace
    capture: str  # one of CAPTURE_MODES
    message_days: float
    inject: bool = True  # whether their hooks are answered with context
    client: str = ""  # the program that they are using
    flags: Flags = Flags()  # what their machine keeps about conversations between one event and the next

    @classmethod
    def of(cls, settings: Settings, folder: str | None = None) -> Caller:
        """The caller that these settings describe, working in `folder` or else in the working directory."""
        return cls(
            current_project(settings.project, folder),
            settings.user_namespace,
            settings.capture,
            settings.message_days,
            inject=settings.inject != "off",
            flags=Flags("" if settings.db == ":memory:" else f"{settings.db}.flags"),
        )


class Projects:
    """Which namespace each project has. A project is recognised by its marks."""

    def __init__(self, db: Database) -> None:
        self._owners: Register[str] = Register(db, "project")  # by mark
        self._folders: Register[str] = Register(db, "folder of")  # by the mark of a repository

    def all(self) -> dict[str, str]:
        return self._owners.all()

    def namespace_of(self, project: Project, user: str) -> str:
        """The namespace that a project has, or the free one that it would get."""
        if not project.marks:
            return project.name
        *sure_marks, folder = project.marks
        for mark in sure_marks:
            if namespace := self._owners.get(mark):
                return namespace
        owners = self.all()
        cloned = {namespace for mark, namespace in owners.items() if mark.startswith("remote:")}
        if folder in owners and owners[folder] not in cloned:  # else a different repository stood at this path
            return owners[folder]
        taken = {*owners.values(), DEFAULT_NAMESPACE, UNFILED_NAMESPACE, user}
        names = [project.name, *(f"{project.name}-{number}" for number in range(2, len(taken) + 2))]
        return next(name for name in names if name not in taken)

    def claim(self, project: Project, namespace: str) -> None:
        """A repository that has moved gives up its old path, where another may appear."""
        if all(self._owners.get(mark) == namespace for mark in project.marks):
            return
        for mark in project.marks:
            if mark.startswith("repository:"):
                self._owners.remove(self._folders.get(mark) or "")
                self._folders.put(mark, project.marks[-1])
            self._owners.put(mark, namespace)

    def adopt(self, mark: str, namespace: str, *, overwrite: bool) -> None:
        if overwrite or not self._owners.get(mark):
            self._owners.put(mark, namespace)

    def rename(self, old: str, new: str) -> bool:
        """False if no project had the old namespace."""
        marks = [mark for mark, namespace in self.all().items() if namespace == old]
        for mark in marks:
            self._owners.put(mark, new)
        return bool(marks)


class Scope:
    """One caller's place in an archive."""

    def __init__(self, archive: Archive, caller: Caller, batch: Batch | None = None) -> None:
        self.archive = archive
        self.batch = batch
        self.projects = Projects(archive.store.db)
        self._users: Register[bool] = Register(archive.store.db, "user")
        self.user = checked_name(caller.user, "user namespace")
        project = caller.project and caller.project._replace(name=checked_name(caller.project.name, "project"))
        self.caller = caller._replace(project=project, user=self.user)
        self.ledger = Ledger(archive.store, archive.settings.max_versions_per_entry, self.user, caller.client, batch)

    def in_batch(self, batch: Batch) -> Scope:
        """The same place, with every change noted as a part of `batch`."""
        return Scope(self.archive, self.caller, batch)

    def of_conversation(self, entry: Entry) -> Scope:
        """The place of whoever had a conversation, given its episode or one of its messages."""
        project = None if entry.namespace == UNFILED_NAMESPACE else Project(entry.namespace)
        return Scope(self.archive, self.caller._replace(project=project, user=entry.author or self.user), self.batch)

    def project(self) -> str | None:
        """The project's namespace. It is looked up every time, because another process may claim or rename it."""
        return self.projects.namespace_of(self.caller.project, self.user) if self.caller.project else None

    def claim(self) -> None:
        """Make the caller's namespaces their own for good. Only writers do, so that starting up needs no lock."""
        self.note_user(self.user)
        if self.caller.project and (namespace := self.project()):
            self.projects.claim(self.caller.project, namespace)

    def note_user(self, namespace: str) -> None:
        if namespace != DEFAULT_NAMESPACE and not self._users.get(namespace):
            self._users.put(namespace, True)

    def users(self) -> list[str]:
        """The namespaces that are known to be one person's own."""
        return list(self._users.all())

    def nearby(self) -> tuple[str, ...]:
        """The project's namespace, if there is one, then the user's."""
        return tuple(dict.fromkeys(filter(None, (self.project(), self.user))))

    def conversations(self) -> str:
        return self.project() or UNFILED_NAMESPACE

    def home(self, key: str, type: str) -> str:
        """Where a write goes. `key` may be empty."""
        if type in CONVERSATION_TYPES:
            return self.conversations()
        project = self.project()
        if project and (type in PROJECT_TYPES or (key and self.ledger.at(project, key))):
            return project
        return self.user

    def home_once_confirmed(self, candidate: Entry, type: str) -> str:
        """A candidate stays where it is, unless it is confirmed as a type that belongs elsewhere."""
        if (type in PROJECT_TYPES) == (candidate.type in PROJECT_TYPES):
            return candidate.namespace
        if type in PROJECT_TYPES and candidate.namespace != self.user:
            return candidate.namespace
        return self.home("", type)

    def places(self, namespace: str | None) -> tuple[str, ...]:
        """Where a key is looked for, in order."""
        return (namespace,) if namespace else self.nearby()

    def locate(self, namespace: str | None, key: str) -> Entry | None:
        """A project's tombstone ends the look-up, so that a repeated `forget` cannot hit a namesake."""
        return next(filter(None, (self.ledger.at(place, key) for place in self.places(namespace))), None)

    def visible(self, wanted: Filter) -> Filter:
        """Inside a project, other projects' messages are seen only by naming their namespace."""
        return wanted if wanted.namespaces else wanted._replace(messages_of=self.project())

    def offered(self, wanted: Filter) -> Filter:
        """As `visible`, for what an assistant is given. Whoever has a namespace sees a teammate's only by naming it."""
        if wanted.namespaces or self.user == DEFAULT_NAMESPACE:
            return self.visible(wanted)
        return self.visible(wanted)._replace(not_namespaces=tuple(set(self.users()) - set(self.nearby())))


class Part:
    """One of a View's jobs. Its public methods are what entrances may call, and it keeps no state of its own."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._archive = scope.archive
        self._ledger = scope.ledger
        self._store = scope.archive.store
        self._db = scope.archive.store.db


class Namespaces(Part):
    """Namespaces as wholes: creating, renaming, deleting and grouping them."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._created: Register[str] = Register(self._db, "namespace")
        self._groups: Register[list[str]] = Register(self._db, "group")

    def counts(self) -> dict[str, int]:
        """Active entries per namespace, the fullest first, and 0 for one that was created empty."""
        counts = self._store.entries.count_by("namespace", FACTS)
        return counts | {name: 0 for name in self.created() if name not in counts}

    def created(self) -> dict[str, datetime]:
        """The namespaces that were made with `create`, and when."""
        return {name: parse_time(moment, "createdAt") for name, moment in self._created.all().items()}

    def create(self, name: str, moment: datetime | None = None) -> bool:
        """A namespace needs no creating, but this has it listed while it is empty. False if it was listed already."""
        name = checked_name(name, "namespace")
        with self._db.writing():
            if self._created.get(name):
                return False
            self._created.put(name, iso_utc(moment or now()))
            return not self._store.entries.ids(Filter(namespaces=(name,)), limit=1)

    def delete(self, name: str, *, force: bool) -> int:
        """Delete a namespace, which must be empty without `force`. Returns how many tombstones that left."""
        with self._db.writing():
            ids = self._store.entries.ids(Filter(namespaces=(name,), statuses=LIVE_STATUSES))
            if not ids and not self._created.get(name):
                raise NotFoundError(f"There is no namespace {name!r}.")
            if ids and not force:
                raise InputError(f"{name!r} holds {plural(len(ids), 'entry')}. Set force to delete them too.")
            for entry in self._store.entries.each(ids):
                self._ledger.delete(entry)
            self._created.remove(name)
        return len(ids)

    def rename(self, old: str, new: str) -> Json:
        """Rename a namespace, or merge it into another. Returns how many entries `moved`, and which were `rekeyed`."""
        old, new = checked_name(old, "old"), checked_name(new, "new")
        if old == new:
            raise InputError("The old and the new name are the same.")
        with suppress(StoreError):
            list(self._archive.clean_up())
        with self._db.writing():
            moved, rekeyed = self._ledger.rename_namespace(old, new)
            for name, members in self.groups().items():
                if old in members:
                    self.set_group(name, [new if member == old else member for member in members])
            if created_at := self.created().get(old):
                self._created.remove(old)
                self.create(new, created_at)
            if old in self._scope.users():
                self._scope.note_user(new)
            if not (self._scope.projects.rename(old, new) or moved or created_at):
                raise NotFoundError(f"There is no namespace {old!r}.")
        return {"moved": moved, "rekeyed": rekeyed}

    def groups(self) -> dict[str, list[str]]:
        """Each group's name, and its namespaces."""
        return self._groups.all()

    def set_group(self, name: object, members: object) -> list[str]:
        """Create or replace a group, and return its namespaces."""
        names = [checked_name(member, "each project") for member in checked_list(members, "projects")]
        names = list(dict.fromkeys(names))
        if not 0 < len(names) <= 100:
            raise InputError("A group must have from 1 to 100 projects.")
        self._groups.put(checked_name(name, "name"), names)
        return names

    def delete_group(self, name: str) -> None:
        """Dissolve a group. Its namespaces stay."""
        if name not in self.groups():
            raise NotFoundError(f"There is no project group {shorten(name, 80)!r}.")
        self._groups.remove(name)


# ======================================================================================================================
# Reading
# ======================================================================================================================
# `Finder` goes from what a caller calls an entry to the entry, and `Reader` searches, lists and follows links. Every
# search and listing passes through `Scope.visible` or `Scope.offered`. Nothing here waits for a writer.


class Finder(Part):
    """Finds one entry, or raises an error that helps. With `deleted`, a tombstone is returned too."""

    FATES: Mapping[str, str] = {
        "deleted": "was deleted. `rollback` brings it back.",
        "expired": "has expired. `rollback` brings back its last permanent version.",
        "purged": "was purged.",
    }

    def find(self, key: object, namespace: object = None, *, deleted: bool = False) -> Entry:
        """The entry with a key or an address. Without a namespace, the project's comes before the user's."""
        with self._db.reading():
            entry = self._scope.locate(*checked_address(key, namespace))
            if entry and (entry.alive or deleted):
                return entry
            raise self.missing(key, namespace)

    def as_seen(self, key: object, namespace: object, version: int | None, updated_at: str | None) -> Entry:
        """The entry or tombstone, which must still have whichever of the two is given. Else raises ConflictError."""
        entry = self.find(key, namespace, deleted=True)
        if version not in (None, entry.version) or updated_at not in (None, iso_utc(entry.updated_at)):
            raise ConflictError(f"{entry.address} was changed meanwhile: it is now at version {entry.version}.")
        return entry

    def missing(self, key: object, namespace: object) -> NotFoundError:
        """The error for a key that leads to no live entry: what became of it, or what may have been meant."""
        place, name = checked_address(key, namespace)
        if tombstone := self._scope.locate(place, name):
            return NotFoundError(f"{tombstone.address} {self.FATES.get(tombstone.operation, self.FATES['deleted'])}")
        near = ", ".join(entry.address for entry in self._near_keys(name))
        places = " or ".join(map(one_line, self._scope.places(place)))
        return NotFoundError(f"No entry {name!r} in {places}." + (f" Did you mean {near}?" if near else ""))

    def _near_keys(self, key: str) -> list[Entry]:
        """A namesake elsewhere, a similar key, or an entry with those words."""
        from difflib import SequenceMatcher

        wanted = self._scope.offered(FACTS._replace(statuses=LIVE_STATUSES))
        neighbours = self._store.entries.with_key_like(key, wanted)
        likeness = {entry.id: SequenceMatcher(None, fold(key), fold(entry.key)).ratio() for entry in neighbours}
        near = [entry for entry in neighbours if likeness[entry.id] >= 0.7]
        near.sort(key=lambda entry: -likeness[entry.id])
        near += [hit.entry for hit in self._archive.searcher.search([Query(key)], wanted, 3, levels=("exact", "words"))]
        return list({entry.id: entry for entry in near}.values())[:4]

    def with_id(self, number: int, *, deleted: bool = False) -> Entry:
        """The entry with this id."""
        for entry in self._store.entries.with_ids([number] if number <= MAX_INTEGER else []):
            return self.find(entry.address, deleted=deleted)
        raise NotFoundError(f"No entry has the id {number}.")

    def namesakes(self, key: str) -> list[Entry]:
        """The entries and tombstones that have this key, in any namespace. An address gives at most one."""
        place, name = checked_address(key, None)
        places = [place] if place else [entry.namespace for entry in self._store.entries.with_key(name)]
        return [entry for place in places if (entry := self._ledger.at(place, name))]

    def beside(self, source: Entry, key: str, name: str = "to") -> Entry:
        """The target of a link from `source`, which is looked for in the source's namespace first."""
        place, plain_key = checked_address(key, None, name)
        if not place and self._ledger.at(source.namespace, plain_key):
            place = source.namespace
        return self.find(plain_key if place is None else format_address(place, plain_key))


class Reader(Part):
    """Searches, listings, histories and links."""

    def recall(self, key: str, namespace: str | None = None) -> Entry:
        """The entry with this key, which counts as a hit."""
        return self._archive.tally.count_hit(Finder(self._scope).find(key, namespace))

    def exchange(self, message: Entry) -> list[Entry]:
        """The prompt and the reply that a message is one of, even if hidden. Either may be missing."""
        is_reply = message.meta.get("role") == "assistant"
        before, after = self._store.index.messages_around(message, 1) if message.episode else ([], [])
        for other in self._store.entries.with_ids(before if is_reply else after):
            if (other.meta.get("role") == "assistant") != is_reply:
                return [other, message] if is_reply else [message, other]
        return [message]

    def messages_behind(self, entry: Entry) -> list[Entry]:
        """The messages that an entry came from and that are still stored, even if hidden."""
        keys = [source.name for source in self._store.sources.of(entry.id, "message")]
        return [found for key in keys for found in self._store.entries.with_key(key) if found.type == "message"]

    def made_from(self, message: Entry) -> list[Entry]:
        """The notes and quotations that came from a message, whatever has become of them."""
        return self._store.entries.with_ids([source.id for source in self._store.sources.named(message.key, "message")])

    def search(
        self,
        query: object,
        wanted: Filter,
        limit: object,
        levels: Sequence[str] = LEVELS,
        *,
        also: object = (),
        teammates: bool = False,
    ) -> Hits:
        """The entries that bear on `query`, or on its other wordings in `also`, best first.

        `levels` says which kinds of matching to use. With `teammates`, their own namespaces are searched too.
        """
        started = time.monotonic()
        wanted = self._scope.visible(wanted) if teammates else self._scope.offered(wanted)
        wanted = wanted._replace(with_fixes=wanted.statuses == ("active",) and not wanted.not_types)
        hits = self._search(checked_wordings(query, also), wanted, checked_integer(limit, "limit", 1, 1000), levels)
        self._archive.meter.searched(time.monotonic() - started, found=bool(hits))
        return hits

    def _search(self, wordings: Sequence[str], wanted: Filter, limit: int, levels: Sequence[str] = LEVELS) -> Hits:
        queries, depth = list(map(Query, wordings)), limit
        while True:
            found = self._archive.searcher.search(queries, wanted, depth, self._scope.nearby(), levels)
            kept = self._without_copies(found)
            if len(kept) >= limit or len(found) < depth or depth >= 2_000:
                found[:] = kept[:limit]
                return found
            depth *= 3

    def _without_copies(self, hits: list[Hit]) -> list[Hit]:
        """Leave out the prompt that is being answered, and messages that only repeat another hit."""
        messages = [hit for hit in hits if hit.entry.type == "message"]
        if not messages:
            return hits
        open_episodes = self._store.entries.select(Filter(types=("episode",), open=True))
        keys = {episode.meta.get("unanswered") for episode in open_episodes}
        said = {squeezed(hit.entry.content) for hit in hits if hit.entry.type != "message"}
        gone = set()
        for message, _, _ in messages:
            words = squeezed(requested_words(message.content[:400]) or message.content)
            if message.key in keys or words in said:
                gone.add(message.id)
            elif message.meta.get("role") == "assistant":  # the whole reply says more than the quotation of its fix
                gone.update(entry.id for entry in self.made_from(message) if entry.status == "pending")
            said.add(words)
        # A message with no score of its own was found through a neighbour, and goes when that does.
        emptied = {hit.entry.episode for hit in messages if hit.entry.id in gone}
        emptied -= {hit.entry.episode for hit in messages if hit.entry.id not in gone and hit.score}
        gone.update(hit.entry.id for hit in messages if hit.entry.episode in emptied)
        return [hit for hit in hits if hit.entry.id not in gone]

    def namespaces_matching(self, wordings: Sequence[str]) -> list[str]:
        """Where the best few matches are when nothing is filtered out."""
        hits = self._search(wordings, self._scope.offered(Filter()), 3)
        return list(dict.fromkeys(hit.entry.namespace for hit in hits))

    def terms(self, query: str) -> dict[str, bool]:
        """How a query is read: each term, and whether a match on it alone is significant."""
        return Query(query).terms

    def wording_found(self, entry: Entry, wordings: Sequence[str]) -> str:
        """What to look for in a hit to show its match: the wording that it has as it is, or else every word for it."""
        text = fold("\n".join(searchable_text(entry))[:20_000])
        for wording in wordings:
            if phrase_of(wording) in text:
                return wording
        equivalents = self._archive.searcher.lexicon.glossary.equivalents(wordings[0])
        spellings = (spelling for group in equivalents.values() for spelling in group)
        return " ".join(
            [*wordings, *(spelling for spelling in spellings if spelling.split()[0].removesuffix("i") in text)]
        )

    def related(self, entry: Entry, limit: int) -> list[Hit]:
        """The facts most like this entry. From a score of 0.7, they are about the same thing."""
        searcher = self._archive.searcher
        return searcher.resembling(entry, self._scope.visible(Filter()), limit, searcher.vector_of(gist(entry)), 0.01)

    def page(self, wanted: Filter, sort: str, limit: int | None, offset: int = 0) -> tuple[list[Entry], int]:
        """Some of a listing in one of the ORDERS, and its whole length. It has messages only if `wanted` names them."""
        if "message" not in wanted.types:
            wanted = wanted._replace(not_types=(*wanted.not_types, "message"))
        if sort == "stale" and not wanted.unfetched:
            wanted = stale(wanted)
        limit = -1 if limit is None else checked_integer(limit, "limit")
        with self._db.reading():
            wanted = self._scope.visible(wanted)
            entries = self._store.entries.select(wanted, sort, limit, checked_integer(offset, "offset"))
            return entries, self._store.entries.count(wanted)

    def containing(self, words: str, wanted: Filter, limit: int) -> list[Entry]:
        """The newest entries that have every word. It reads each, and so finds deleted ones, which have no index."""
        pieces = fold(words).split()

        def has_all(entry: Entry) -> bool:
            text = fold("\n".join([entry.key, *searchable_text(entry), *entry.tags, *entry.keywords]))
            return all(piece in text for piece in pieces)

        with self._db.reading():
            ids = self._store.entries.ids(wanted._replace(not_types=() if wanted.types else ("message",)), "recent")
            return list(islice(filter(has_all, self._store.entries.each(ids)), limit))

    def count(self, wanted: Filter) -> int:
        """How many entries pass a filter."""
        return self._store.entries.count(wanted)

    def count_by(self, field: str, wanted: Filter) -> dict[str, int]:
        """Counts per "namespace", "type", "tag" or "quarter" of an hour (in milliseconds), the largest first."""
        return self._store.entries.count_by(field, wanted)

    def history(self, key: str, namespace: str | None = None) -> list[Entry]:
        """An entry's versions, newest first and all under its present address, even if it was forgotten."""
        with self._db.reading():
            found = Finder(self._scope).find(key, namespace, deleted=True)
            versions = self._ledger.history(self._store.entries.at(found.namespace, found.key) or found)
        return [version._replace(namespace=found.namespace, key=found.key) for version in versions]

    def links(self, entry: Entry, limit: int = -1, relation: str | None = None) -> list[Link]:
        """The links between an entry and other live ones, with any relation or with one."""
        return self._store.links.of(entry, limit, relation)

    def successors(self, entry: Entry) -> list[Entry]:
        """The live entries that replace this one."""
        return self._ledger.successors(entry)

    def walk(self, root: Entry, depth: int, limit: int) -> list[tuple[Entry, Link, Entry]]:
        """The links within `depth` steps, the nearest first and each once, with their near and far ends."""
        steps: list[tuple[Entry, Link, Entry]] = []
        queue, reached, done = [(root, 0)], {root.id}, set()
        for near, distance in queue:
            if distance == depth or len(steps) >= limit:
                break
            done.add(near.id)
            for link in self.links(near, 2 * limit):
                far = link.target if link.source.id == near.id else link.source
                if far.id not in done:
                    steps.append((near, link, far))
                if far.id not in reached:
                    reached.add(far.id)
                    queue.append((far, distance + 1))
        return steps[:limit]

    def newest_links(self, namespace: str | None, limit: int) -> list[Link]:
        """The latest links between live entries: all, or those with an end in one namespace."""
        return self._store.links.newest(checked_namespace(namespace), limit)

    def count_links(self, namespace: str | None) -> int:
        """How many such links there are."""
        return self._store.links.count(checked_namespace(namespace))


# ======================================================================================================================
# Editing
# ======================================================================================================================
# The rules of writing for one caller. Each public method of Editor is one transaction, or a part of the caller's own.


class Inspector(Part):
    """Looks at an entry that was just saved. The save is done, so nothing that goes wrong here may raise."""

    CLOSE_MATCH = 0.835  # see Searcher.resembling
    EMBEDDER_TIMEOUT = 0.05  # seconds that a save gives an embedder which is known to be quick
    SECRET_WARNING = "This looks like a secret, and memories are not encrypted. `forget KEY --purge` erases it."

    def alike(self, entry: Entry, namespaces: Iterable[str], floor: float = CLOSE_MATCH) -> list[Hit]:
        """Up to three facts in these namespaces that resemble `entry` with a score of at least `floor`."""
        with suppress(MemoryMCPError):
            if entry.type not in CONVERSATION_TYPES:
                wanted = Filter(tuple(namespaces))
                return self._archive.searcher.resembling(entry, wanted, 3, self._vector_if_quick(entry), floor)
        return []

    def _vector_if_quick(self, entry: Entry) -> QueryVector | None:
        searcher = self._archive.searcher
        answers: list[QueryVector | None] = [None]
        if searcher.meaning and searcher.meaning.seconds_per_text < self.EMBEDDER_TIMEOUT / 2:
            searcher.meaning.seconds_per_text = math.inf  # until it answers, so that a stall delays only one save
            asking = self._archive.scheduler.spawn("close matches", lambda: answers.append(searcher.vector_of(entry)))
            asking.join(self.EMBEDDER_TIMEOUT)
        return answers[-1]

    def want_of_project(self, draft: Draft, entry: Entry) -> str | None:
        """What to say if a memory that belongs in a project went to the user's namespace, for want of one."""
        if draft.namespace or entry.type not in PROJECT_TYPES or self._scope.caller.project:
            return None
        return (
            f"There is no project here, so this went to {one_line(entry.namespace)}, which every project shares. If it"
            " is about one project, give that project's name as the namespace."
        )

    def look_alike(self, namespace: str | None) -> str | None:
        """What to say of a namespace that differs from another only in case or in its dashes."""
        with suppress(MemoryMCPError):
            if not namespace or namespace in (names := list(self._scope.nearby())):
                return None
            if len(self._store.entries.ids(Filter((namespace,)), limit=2)) < 2:  # it is new
                names += self._store.entries.namespaces()
            for name in names:
                if name != namespace and plain_name(name) == plain_name(namespace):
                    return f"{namespace!r} is not the same namespace as {name!r}."
        return None

    def warning(self, entry: Entry, soft_cap: int = 0) -> str | None:
        """What to warn of: a secret, or more entries than the user's cap, or than `soft_cap` if they set none."""
        warnings = []
        if looks_secret("\n".join(searchable_text(entry))[:20_000]):
            warnings.append(self.SECRET_WARNING)
        cap = self._archive.settings.max_entries_warn or soft_cap
        with suppress(MemoryMCPError):
            if cap and (count := self._store.entries.count(FACTS)) > cap:
                warnings.append(f"There are {count} entries, above the soft cap of {cap}. Review the stale ones.")
        return " ".join(warnings) or None


class Copies(Part):
    """The messages and quotations that repeat what an entry says. They are looked for once, when it is forgotten."""

    MOST_SENTENCES = 20  # of an entry

    def hide(self, tombstone: Entry) -> None:
        """Hide the copies of an entry that has just been forgotten. A rollback of the entry brings them back."""
        for copy in self.find([tombstone]):
            if copy.status != "deleted" or copy.operation == "hidden":
                self._ledger.hide(copy, tombstone)
        self.take_out_of_summaries([tombstone])

    def find(self, versions: Sequence[Entry], *, thorough: bool = False) -> list[Entry]:
        """The exchanges that an entry came from, and its project's messages and quotations with the same sentence.

        With `thorough`, those that are hidden or expired are searched too. They have no index, and so that is slow.
        """
        entry, reader = versions[0], Reader(self._scope)
        if entry.type == "episode":
            return []
        origins = [entry] if entry.type == "message" else reader.messages_behind(entry)
        found = [message for origin in origins for message in reader.exchange(origin)]
        if entry.type == "message":
            found += filter(is_quotation, reader.made_from(entry))
        else:
            found += self._holding(versions, thorough=thorough)
        return list({copy.id: copy for copy in found if copy.id != entry.id}.values())

    def _places(self, entry: Entry) -> tuple[str, ...]:
        """Where an entry's copies may be. What is true of the user may have been said in any project."""
        return () if entry.namespace in (self._scope.user, DEFAULT_NAMESPACE) else (entry.namespace,)

    def _sentences(self, versions: Sequence[Entry]) -> list[str]:
        """What some versions say. Among several sentences, one such as "Thanks." tells nothing."""
        found = []
        for content in dict.fromkeys(version.content for version in versions):
            parts = [part for line in content[:8_000].splitlines() for part in split_sentences(line) if part]
            found += [part for part in parts if len(parts) == 1 or says_something(part)][: self.MOST_SENTENCES]
        return [sentence.rstrip(".!。！") for sentence in found if squeezed(sentence)]

    def _holding(self, versions: Sequence[Entry], *, thorough: bool) -> Iterator[Entry]:
        wanted = Filter(self._places(versions[0]), statuses=("active", "pending"), source=CAPTURED)
        said = self._sentences(versions)
        if thorough:
            candidates = self._store.entries.each_stored(next(iter(wanted.namespaces), None))
        else:
            ids = {number for text in said for number in self._store.index.containing(phrase_of(text), wanted, 500)}
            candidates = self._store.entries.each(sorted(ids))
        forms = set(map(squeezed, said))
        for copy in candidates:
            is_unconfirmed = is_quotation(copy) or (copy.source == CAPTURED and copy.operation == "hidden")
            if (copy.type == "message" or is_unconfirmed) and holds_sentence(copy.content, forms):
                yield copy

    def take_out_of_summaries(self, versions: Sequence[Entry]) -> None:
        """Remove an entry's sentences from the summaries that hooks wrote up to schema 2, which quote prompts."""
        wanted = Filter(self._places(versions[0]), ("episode",), source="hook")
        for sentence in filter(says_something, self._sentences(versions)):
            opening = phrase_of(sentence)[:100]  # a summary may have cut it short
            for summary in self._store.entries.each(self._store.index.containing(opening, wanted, 500)):
                self._ledger.rewrite(summary, partial(without_copies, is_copy=partial(has_phrase, phrase=opening)))


def has_phrase(text: str, phrase: str) -> bool:
    return phrase in fold(text)


def is_quotation(entry: Entry) -> bool:
    """Whether an entry is a sentence of the user's that hooks kept, and that nobody has confirmed."""
    return entry.status == "pending" and entry.source == CAPTURED and entry.type != "solution"


class Editor(Part):
    """Saves, changes, links and forgets."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._finder = Finder(scope)
        self._inspector = Inspector(scope)

    def transaction(self) -> AbstractContextManager[None]:
        """Make all the reads and writes inside one transaction."""
        return self._db.writing()

    # Saving

    def save(self, draft: Draft, *, only_new: bool = False, over: Entry | None = None, soft_cap: int = 0) -> Saved:
        """Save a draft with its links, and say what it replaced, what it resembles and what to warn of.

        With `only_new`, a key that is in use raises ConflictError. `over` is an entry that the draft is a new version
        of, wherever it stands; it moves to the draft's namespace. For `soft_cap`, see `Inspector.warning`.
        """
        with self._db.writing():
            entry, before = self.write(draft, over)
            if only_new and draft.key and before:
                raise ConflictError(f"{before.address} exists already.")
            nearby = {entry.namespace, *self._scope.nearby()}
        similar = [hit.entry for hit in self._inspector.alike(entry, nearby)]
        if look_alike := self._inspector.look_alike(draft.namespace):
            look_alike += " If you meant that one, forget this memory and save it there."
        warnings = filter(None, [self._inspector.warning(entry, soft_cap), look_alike])
        return Saved(entry, not before, before if draft.key else None, similar, " ".join(warnings) or None)

    def write(self, draft: Draft, over: Entry | None = None) -> tuple[Entry, Entry | None]:
        """As `save`, with no review. Returns the entry, and what it was before if it was alive."""
        with self._db.writing():
            self._scope.claim()
            moment = draft.created_at or now()
            new = BLANK_ENTRY._replace(
                **{"meta": {}, **draft.fields},
                key=draft.key,
                created_at=moment,
                updated_at=moment,
                expires_at=expiry_after(draft.ttl, moment),
            )
            new = new._replace(namespace=draft.namespace or self._home(new, draft))
            if draft.key:
                entry, before = self._write_keyed(new, draft, over or new)
            else:
                entry, before = self._write_keyless(new, draft)
            for relation, key in draft.links:
                target = self._finder.beside(entry, key, relation)
                if target.id != entry.id:  # a new version has replaced the old one already
                    self.link(entry, target, relation)
            if entry.status == "active" and entry.source != CAPTURED and entry.type not in CONVERSATION_TYPES:
                self._replace_restated(entry)
        self._archive.meter.wrote()
        return entry, before

    def _replace_restated(self, note: Entry) -> None:
        """Let a saved note take the place of the hooks' notes and quotations that it restates, and their sources."""
        places = tuple({note.namespace, *self._scope.nearby()})
        wanted = self._scope.visible(Filter(places, statuses=("active", "pending"), captured=True, unpinned=True))
        captured = self._store.index.terms_by_id(wanted, 300)
        if not captured:
            return
        own = significant_terms(terms_of("\n".join(searchable_text(note))[:2_000]))
        known = {*own, *terms_of(" ".join([note.key, *note.keywords]))}
        near = [number for number, terms in captured.items() if len(known.intersection(terms)) >= min(2, len(own))]
        for other in self._store.entries.each(near):
            if self._restates(own, known, other, significant_terms(captured[other.id])):
                for source in self._store.sources.of(other.id, "message"):
                    self._store.sources.put(source._replace(id=note.id))
                self.link(note, other, "replaces", {"automatic": True})

    @staticmethod
    def _restates(own: Sequence[str], known: set[str], other: Entry, terms: Sequence[str]) -> bool:
        """Whether a note with these terms says what `other` does. Less proof is needed just after that was said."""
        if any(term not in known for term in terms if any(map(str.isdigit, term))):
            return False
        least = 0.6 if now() - other.updated_at < timedelta(minutes=30) else 0.8
        if other.status == "pending" and len(own) > 1 and share_in(own, terms) >= 0.8:  # the rest is the task in hand
            return share_in(terms, known) >= least / 2
        return share_in(terms, known) >= least

    def _home(self, new: Entry, draft: Draft) -> str:
        """Saving to a candidate's key confirms it, wherever the key is found. A project's note has its heir there."""
        found = self._scope.locate(None, new.key) if new.key else None
        if found and found.status == "pending":
            return found.namespace
        for relation, key in () if found else draft.links:
            old = relation == "replaces" and self._scope.locate(*checked_address(key, None, relation))
            if old and old.namespace not in (self._scope.user, DEFAULT_NAMESPACE, *self._scope.users()):
                return old.namespace
        return self._scope.home(new.key, new.type)

    def _write_keyed(self, new: Entry, draft: Draft, place: Entry) -> tuple[Entry, Entry | None]:
        old = self._ledger.settled(place.namespace, place.key)
        if not old:
            return self._ledger.create(new), None
        move = {"namespace": new.namespace} if new.namespace != old.namespace else {}
        if not old.alive:
            return self._ledger.overwrite(old, new, **move), None
        return self._revise(old, **draft.fields, **move, expires_at=new.expires_at), old

    def _write_keyless(self, new: Entry, draft: Draft) -> tuple[Entry, Entry | None]:
        """Saying the same thing again adds only new tags and keywords, and saying what a candidate says confirms it."""
        for twin in self._ledger.twins(new, [new.status]):
            if self._has_same_expiry(new, twin):
                tags = checked_tags(twin.tags + new.tags)
                added = [word for word in new.keywords if word.casefold() not in map(str.casefold, twin.keywords)]
                keywords = (*twin.keywords, *added)[:MAX_TAGS]
                if (tags, keywords) == (twin.tags, twin.keywords):
                    return twin, twin
                return self._revise(twin, tags=tags, keywords=keywords), twin
        for namespace in self._scope.places(draft.namespace) if new.status == "active" else ():
            for candidate in self._store.entries.with_content_of(new._replace(namespace=namespace), ["pending"]):
                return self._revise(candidate, **draft.fields, expires_at=new.expires_at), candidate
        return self._ledger.create(new), None

    @staticmethod
    def _has_same_expiry(new: Entry, other: Entry) -> bool:
        """The same ttl, sent a moment later, is the same expiry."""
        if not (new.expires_at and other.expires_at):
            return new.expires_at == other.expires_at
        slack = min(timedelta(minutes=1), (new.expires_at - new.created_at) / 100)
        return abs(new.expires_at - other.expires_at) <= slack

    def _revise(self, old: Entry, **changes: Any) -> Entry:
        """Make a new version. Making a candidate active confirms it, and then it no longer lapses."""
        if old.status == "pending" and changes.get("status") == "active":
            changes.setdefault("expires_at", None)
            changes.setdefault("namespace", self._scope.home_once_confirmed(old, changes.get("type", old.type)))
        moved = (changes.get("namespace", old.namespace), changes.get("key", old.key)) != (old.namespace, old.key)
        return self._ledger.revise(old, "moved" if moved else "modified", **changes)

    # Changing

    def edit(self, key: str, given: Json, *, exactly: bool = False) -> Entry:
        """Change some fields, which may include `namespace`, `new_key` and `expires_at`, and keep the rest.

        An entry that moves to an address in use gets a numbered key, or with `exactly` is refused.
        """
        changes = checked_fields(given) | present(namespace=checked_namespace(given.get("namespace")))
        if given.get("new_key"):
            changes["key"] = checked_name(given["new_key"], "key")
        if (expiry := given.get("expires_at")) is not None:
            changes["expires_at"] = parse_time(expiry, "expiresAt") if expiry else None
            if expiry and changes["expires_at"] <= now():
                raise InputError("expiresAt must be in the future.")
        with self._db.writing():
            old = self._finder.find(key)
            rival = self._ledger.at(changes.get("namespace", old.namespace), changes.get("key", old.key))
            if exactly and rival and rival.alive and rival.id != old.id:
                raise InputError(f"{rival.address} exists already.")
            self._scope.claim()
            entry = self._revise(old, **changes)
        self._archive.meter.wrote()
        return entry

    def rollback(self, key: str, namespace: str | None = None, version: int | None = None) -> Entry:
        """Bring back a version, by default the one before the last change, as a new version."""
        if version is not None:
            version = checked_integer(version, "version", 1)
        with self._db.writing():
            found = self._finder.find(key, namespace, deleted=True)
            entry = self._ledger.roll_back(self._ledger.settled(found.namespace, found.key) or found, version)
        self._archive.meter.wrote()
        return entry

    def link(self, source: Entry, target: Entry, relation: str = "related", meta: Json | None = None) -> Link:
        """Join two entries, which the caller has found in the same transaction."""
        relation, meta = checked_word(relation, "relation"), checked_object(meta or {}, "meta", MAX_META_BYTES)
        with self._db.writing():
            if relation == "replaces" and self._store.links.has(target, relation, source):  # a change of mind
                self._ledger.unlink(target, source, relation)
            link = Link(source, relation, target, meta, max(now(), target.updated_at))
            self._ledger.link(link)
            source, target = self._store.entries.with_ids([source.id, target.id])
        return link._replace(source=source, target=target)

    def link_keys(
        self, key: str, to: str, relation: str, namespace: str | None = None, meta: Json | None = None
    ) -> Link:
        """As `link`, by keys or addresses."""
        with self._db.writing():
            source = self._finder.find(key, namespace)
            return self.link(source, self._finder.beside(source, to), relation, meta)

    def unlink(self, key: str, to: str, relation: str | None = None, namespace: str | None = None) -> list[Link]:
        """Remove one link from `key` to `to`, or without a relation all of them, and return those."""
        with self._db.writing():
            source = self._finder.find(key, namespace)
            target = self._finder.beside(source, to)
            return self._ledger.unlink(source, target, relation and checked_word(relation, "relation"))

    # Forgetting

    def forget(self, key: str, namespace: str | None = None) -> Entry:
        """Delete an entry or reject a quotation, and hide its copies until a rollback. Returns the tombstone."""
        with self._db.writing():
            tombstone = self._ledger.delete(self._finder.find(key, namespace))
            Copies(self._scope).hide(tombstone)
        return tombstone

    def discard(self, key: str) -> None:
        """Remove an entry outright, as a trial's own leaving. Unlike a purge, this does not scrub the file."""
        with self._db.writing():
            self._ledger.erase(self._finder.find(key, deleted=True))


class PurgedTexts:
    """What was purged, known only by checksums, so that importing a transcript does not bring it back."""

    def __init__(self, db: Database) -> None:
        self._register: Register[int] = Register(db, "purged")  # by checksum: a sentence's length, or 0 for a message
        self._lengths = self._register.all()

    def add(self, text: str, *, whole: bool) -> None:
        """Note a `whole` message or key, or else a sentence that any message may hold."""
        if phrase := squeezed(text):
            self._register.put(f"{checksum(phrase):08x}", 0 if whole else len(phrase))

    def are_in(self, text: str) -> bool:
        """Whether `text` was purged, or holds a sentence that was."""
        if not self._lengths:
            return False
        text = squeezed(text)
        lengths = filter(None, set(self._lengths.values()))
        pieces = (text[start : start + size] for size in lengths for start in range(len(text) - size + 1))
        if any(self._lengths.get(f"{checksum(piece):08x}") == len(piece) for piece in pieces):
            return True
        return f"{checksum(text):08x}" in self._lengths


class Eraser(Part):
    """Purges: the one change that cannot be undone."""

    def purge(self, key: str, namespace: str | None = None) -> Json:
        """Erase an entry, and our own copies of what it said, from the file, its log and its indexes.

        For the result, see `Memory.purge`.
        """
        versions = self._erase(key, namespace)
        complete = self._db.scrub()  # even if there is no such entry, to finish a purge that was cut short
        if not versions or versions[0].operation == "purged":
            raise Finder(self._scope).missing(key, namespace)
        copies: set[int] = set()
        for phrase in filter(None, {phrase_of(version.content) for version in versions}):
            copies.update(self._store.index.containing(phrase, Filter(statuses=STATUSES), MAX_REPORTED))
        return {
            "address": versions[0].address,
            "backups": self._archive.backups.holding(versions[0]),
            "copies": [copy.address for copy in self._store.entries.with_ids(sorted(copies)[:MAX_REPORTED])],
            "complete": complete,
        }

    def _erase(self, key: str, namespace: str | None) -> list[Entry]:
        """Remove an entry, even an expired one, and its terms with it. Returns the versions that it had."""
        place, name = checked_address(key, namespace)
        versions = []
        with self._db.writing():
            stored = (self._store.entries.at(space, name) for space in self._scope.places(place))
            if entry := next(filter(None, stored), None):
                versions = [entry, *self._store.entries.earlier_versions(entry)]
                self._erase_copies(versions)
                self._ledger.erase(entry)
                Register[str](self._db, "purge").put("last", os.urandom(8).hex())  # tells replicas to scrub themselves
                if not place and self._scope.locate(None, name):  # or a second purge would hit this namesake
                    blank = BLANK_ENTRY._replace(status="deleted", operation="purged", content="(purged)")
                    self._ledger.create(blank._replace(namespace=entry.namespace, key=name, updated_at=now()))
            self._ledger.compact()
        return versions

    def _erase_copies(self, versions: list[Entry]) -> None:
        """Erase the copies of an entry, and all that hooks made of those and that nobody has confirmed."""
        entry, copies, purged = versions[0], Copies(self._scope), PurgedTexts(self._db)
        found = [*copies.find(versions, thorough=True), *self._ledger.parts_of(entry, STATUSES)]
        found += [link.target for link in self._store.links.with_relation(HIDES, source=entry)]
        for message in [copy for copy in (entry, *found) if copy.type == "message"]:
            purged.add(message.content, whole=True)
            made = Reader(self._scope).made_from(message)
            found += [other for other in made if other.source == CAPTURED and other.status != "active"]
            for source in self._store.sources.named(message.key, "message"):
                self._store.sources.put(source._replace(words=""))
        found += self._restated_by(entry)
        for copy in found:
            self._ledger.erase(copy)
        copies.take_out_of_summaries(versions)
        if entry.type == "episode":
            purged.add(entry.key, whole=True)
        elif entry.type != "message":
            for version in versions:
                purged.add(version.content, whole=not says_something(version.content[:400]))

    def _restated_by(self, note: Entry) -> list[Entry]:
        """The hooks' notes and quotations whose place a note took."""
        links = self._store.links.with_relation("replaces", source=note)
        return [link.target for link in links if link.meta.get("automatic") and link.target.source == CAPTURED]


# ======================================================================================================================
# Conversations
# ======================================================================================================================
# A hook's event becomes a Turn on the caller's machine, where secrets and whatever the capture mode forbids are taken
# out. `Conversation.take` answers it with a briefing or reminders, and records it in an episode. What the user said is
# told as a dated quotation and never as a fact, unless the whole prompt asked to have it remembered or was a decision.

# ---- Turns -----------------------------------------------------------------------------------------------------------

NOTES_TAG = "memory-notes"  # around all that hooks inject, so that it is never captured again
LOGGED_SESSION = "logged"  # of a turn that a tool logged, which goes to whichever episode is current
TURN_KINDS = ("start", "user", "assistant", "end")


def captured_text(text: str) -> str:
    """What a person or a model wrote, without secrets, private spans, or what programs put around it."""
    if len(text) > 64_000:  # a secret cut in two would not be recognised, so the last word goes whole
        text = text[:64_000].rstrip("".join(map(chr, range(33, 127)))) + "…"
    text = clean(text).replace("<user_query>", "").replace("</user_query>", "")
    for tag in list(dict.fromkeys(re.findall(r"<([a-z]+[-_][a-z_-]+)[ >]", text) if "<" in text else ()))[:50]:
        if PROGRAM_TAG_WORDS.isdisjoint(re.split("[-_]", tag)):
            continue
        first, *spans = re.split(f"(?=<{tag}[ >])", text)
        rests = (span.partition(f"</{tag}>") for span in spans)  # a tag that is never closed was only mentioned
        text = first + "".join(after if closed or tag == NOTES_TAG else span for span, closed, after in rests)
    if "- Noted " in text:
        text = re.sub(r"(?m)^- Noted \d{4}-\d\d-\d\d \[.*", "", text)
    if text.startswith("[Request interrupted by user"):
        return ""
    text = redact(text).strip()
    return REDACTED if is_lone_password(text) else text


def keywords_of(text: str) -> str:
    """The significant words of a prompt, sorted: enough to search by, and less than the prompt to send to a server."""
    query = Query(text, is_prompt=True)
    return " ".join(sorted({query.words.get(term, term) for term in query.terms}))


class Turn(NamedTuple):
    """What one event adds to a conversation. Only this is ever queued or forwarded."""

    kind: str  # one of TURN_KINDS
    session: str
    at: int
    capture: str
    message_days: float
    id: str = ""  # the same for an event that is delivered twice
    text: str = ""  # empty unless whole messages are kept
    note: str = ""  # what the prompt as a whole asked to have remembered
    note_type: str = ""
    quotations: Sequence[str] = ()
    keywords: str = ""  # of a prompt, to find its reminders by. They are not stored
    shown: Sequence[int] = ()  # the entries that were injected in answer to it
    repeatable: bool = False  # the client gave it no id, so the same words later on have the same `id`
    inject: bool = True  # whether to answer it with context
    briefs: bool = False  # the client takes its briefing with the first prompt, and not at the start
    scripted: bool = False  # no person is typing: the prompts are a script's, a schedule's or another agent's
    folder: str = ""
    branch: str = ""

    @classmethod
    def of(
        cls, kind: str, session: object, text: object, caller: Caller, event_id: str = "", *, scripted: bool = False
    ) -> Turn:
        """The turn for something that was said, with no more of it than the user and their capture mode allow."""
        if not isinstance(text, str):
            raise InputError(f"text must be text, not {type(text).__name__}.")
        name, captured = checked_name(session, "session"), captured_text(text)
        is_private = cls._is_private(kind, name, text if captured else "", caller)
        turn = cls(
            kind,
            name,
            to_millis(now()),
            caller.capture,
            caller.message_days,
            id=f"{checksum(clean(f'{kind} {event_id} {REDACTED if is_private else captured}')):08x}",
            keywords=keywords_of(captured) if kind == "user" else "",
            repeatable=not event_id,
            inject=caller.inject,
            scripted=scripted,
        )
        return turn if is_private or caller.capture == "off" else turn._with_words(captured)

    @staticmethod
    def _is_private(kind: str, session: str, text: str, caller: Caller) -> bool:
        """Whether a prompt is off the record, or a reply answers one that was.

        The caller's own machine keeps track, so that the reply is not queued or sent to a server either.
        """
        flag = f"off the record {caller.user} {session}"
        if kind == "user" and text and caller.capture != "off":
            if is_off_the_record(text):
                caller.flags.set(flag)
                return True
            caller.flags.clear(flag)
        return kind == "assistant" and caller.flags.is_set(flag)

    def _with_words(self, text: str) -> Turn:
        """The turn with what may be kept of `text`. Without whole messages, that is only what sounds like a rule."""
        turn = self._replace(text=text if self.capture == "all" else "")
        if self.kind != "user" or self.scripted:
            return turn
        note_type, note = note_in(text)
        quotations = [] if note else quotations_in(text)
        if self.capture != "all":
            quotations = list(filter(points_of, quotations))
        return turn._replace(note=note, note_type=note_type, quotations=quotations)

    @classmethod
    def from_json(cls, fields: Json) -> Turn:
        """Check a turn that was forwarded or queued. A queued one may be old, and so is redacted again."""
        try:
            turn = cls(**{name: value for name, value in fields.items() if name in cls._fields})
            for type, sentence, _, is_certain in fields.get("findings", ()):  # as release 1.1.0 queued them
                if is_certain and not turn.note:
                    turn = turn._replace(note=sentence, note_type=type)
                else:
                    turn = turn._replace(quotations=[*turn.quotations, sentence])
            quotations = [checked_text(text, "each quotation") for text in turn.quotations[:MAX_QUOTATIONS]]
            turn = turn._replace(
                kind=checked_choice(turn.kind, "kind", TURN_KINDS),
                session=checked_name(turn.session, "session"),
                at=min(checked_integer(turn.at, "at"), to_millis(now())),
                id=str(turn.id)[:MAX_WORD_CHARS],
                note=checked_text(turn.note, "note") if turn.note and not looks_secret(turn.note) else "",
                note_type=checked_word(turn.note_type or "note", "note_type"),
                quotations=[text for text in quotations if not looks_secret(text)],
                capture=checked_choice(turn.capture, "capture", CAPTURE_MODES),
                message_days=checked_number(turn.message_days, "message_days", 0, MAX_TTL_DAYS),
                keywords=checked_text(turn.keywords, "keywords") if turn.keywords else "",
                shown=[checked_integer(number, "shown") for number in turn.shown],
                folder=shorten(clean(turn.folder), 500),
                branch=shorten(clean(turn.branch), 100),
            )
            return turn._with_words(captured_text(checked_text(turn.text, "text"))) if turn.text else turn
        except InputError:
            raise
        except (TypeError, KeyError, ValueError, AttributeError) as error:
            raise InputError(f"turn is malformed: {error}.") from None

    @property
    def message_key(self) -> str:
        """The key of its message. A note or a quotation names it as its source, even if the message is not kept."""
        key = f"m-{checksum(self.session):08x}{self.id}"
        return f"{key}{self.at % 0x1000000:06x}" if self.repeatable else key


# ---- Notes and quotations --------------------------------------------------------------------------------------------


class Statements:
    """The notes and quotations that hooks have made in some namespaces, loaded once to be ranked and compared."""

    MOST = 600
    SAME_SUBJECT: Mapping[str, float] = {
        "active": 0.2,
        "pending": 0.3,
    }  # see Subjects.like. A wrong note does more harm
    AGEING = 0.7  # the points that a quotation loses each time the number of conversations since it doubles

    def __init__(self, scope: Scope, namespaces: tuple[str, ...]) -> None:
        store = scope.archive.store
        wanted = scope.visible(Filter(namespaces, statuses=("active", "pending"), captured=True))
        self._ledger = scope.ledger
        self._subjects = Subjects(store.index.terms_by_id(wanted, self.MOST))
        self.entries = {entry.id: entry for entry in store.entries.each(list(self._subjects.terms))}

    def terms_of(self, entry: Entry) -> list[str]:
        """The significant terms of any entry."""
        return self._subjects.terms.get(entry.id) or significant_terms(terms_of(headline(entry)[:400]))

    def ranked(self) -> list[Entry]:
        """The quotations, the likeliest to last first: by their points, and by how many conversations ago they were."""
        quotations = [entry for entry in self.entries.values() if entry.status == "pending"]
        quotations.sort(key=lambda entry: (entry.updated_at, entry.id), reverse=True)
        episodes = dict.fromkeys(entry.episode for entry in quotations)
        ages = {episode: math.log2(ago) for ago, episode in enumerate(episodes, 1)}
        return sorted(quotations, key=lambda entry: self.AGEING * ages[entry.episode] - points_held(entry))

    def later_words(self, entry: Entry) -> list[Entry]:
        """What the user last said on an entry's subject after it, unless that only repeats it. Oldest first."""
        terms = self.terms_of(entry)
        alike = self._subjects.like(terms, self.SAME_SUBJECT.get(entry.status, 1))
        later = [self.entries[number] for number in alike if number != entry.id]
        later = [other for other in later if other.updated_at > entry.created_at]
        later = [other for other in later if speaker_of(other) == "user" and not is_question(other.content)]
        if not later:
            return []
        said_at = self._ledger.said_at(entry)
        later = [other for other in later if other.updated_at > said_at and not self._repeats(other, entry)]
        later.sort(key=lambda other: other.updated_at)
        closest = max(reversed(later), key=lambda other: alike[other.id], default=None)
        return [other for other in later if other is closest or (other is later[-1] and entry.status == "active")]

    def _repeats(self, later: Entry, entry: Entry) -> bool:
        has_same_force = points_of(later.content) // 2 <= points_of(entry.content[:400]) // 2
        return has_same_force and set(self.terms_of(later)) == set(self.terms_of(entry))


def speaker_of(entry: Entry) -> str:
    role = entry.meta.get("role")
    return role if role in ("assistant", "script") else "user"


def points_held(quotation: Entry) -> int:
    """The points that a quotation was given. Those of schema 2 were all chosen for their wording."""
    points = quotation.meta.get("points")
    return points if isinstance(points, int) else 2


class Capture(Part):
    """Keeps what a turn says that may last: a note if the user asked for one, and otherwise quotations."""

    LASTING_DAYS = 400  # for a quotation that has points, and for a fix. Any other goes with its message
    MOST_PLAIN = 100  # quotations without points, in a project

    def keep(self, turn: Turn, episode: str, *, revive: bool = True) -> None:
        """Store a prompt's note and quotations. With `revive`, a note undoes a forgetting."""
        if turn.note:
            self._keep(turn, episode, turn.note, revive=revive, type=turn.note_type, status="active")
        for sentence in turn.quotations:
            points = points_of(sentence) + min(2, len(self.conversations_with(sentence) - {episode}))
            if points or not is_question(sentence):
                days = self.LASTING_DAYS if points else turn.message_days or self.LASTING_DAYS
                self._keep(turn, episode, sentence, ttl=days, meta={"role": "user", "points": points})

    def keep_fix(self, turn: Turn, episode: str, prompt: str) -> None:
        """Quote the fix that a reply reports, with the words of its problem to find it by."""
        if fix := fix_in(turn.text):
            words = sorted(keywords_of(prompt).split(), key=len, reverse=True)[:MAX_TAGS]
            meta = {"role": "assistant", "points": -1}
            self._keep(turn, episode, fix, ttl=self.LASTING_DAYS, type="solution", keywords=words, meta=meta)

    def conversations_with(self, sentence: str, most: int = 12) -> set[str]:
        """The keys of the project's conversations in which the user wrote a clause like one of this sentence's."""
        wanted = Filter((self._scope.conversations(),), statuses=("active", "pending"), source=CAPTURED, role="user")
        found = set()
        for clause in clauses_of(sentence)[:4]:
            terms = terms_of(clause)
            telling = sorted(significant_terms(terms), key=len, reverse=True)
            if len(telling) < 2:
                continue
            pairs = [f" {first} {second} " for first, second in zip(terms, terms[1:])]
            for document in self._store.index.with_all(telling[:2], self._scope.visible(wanted), most):
                if sum(pair in document.terms for pair in pairs) >= 0.4 * len(pairs):
                    found.add(document.episode)
        return found

    def _keep(self, turn: Turn, episode: str, text: str, *, revive: bool = False, **fields: Any) -> None:
        """Store one note or quotation, unless it is known or was rejected, and note which message it came from."""
        said_at, nearby = from_millis(turn.at), self._scope.nearby()
        namespace = self._scope.user if has_words(text, EVERYWHERE_WORDS) and turn.kind == "user" else nearby[0]
        fields = {"status": "pending", "source": CAPTURED, "episode": episode, "namespace": namespace, **fields}
        draft = Draft.check(text, **fields)._replace(created_at=said_at)
        expiry = expiry_after(draft.ttl, said_at)
        probes = [BLANK_ENTRY._replace(namespace=namespace, content=text) for namespace in nearby]
        known = [entry for probe in probes for entry in self._store.entries.with_content_of(probe, STATUSES)]
        entry = min(known, key=lambda entry: STATUSES.index(entry.status), default=None)
        if entry and entry.status != "active" and revive:
            draft = draft._replace(namespace=entry.namespace, key=entry.key)
        elif entry and entry.status == "pending" and said_at > entry.updated_at:
            expiry = entry.expires_at and max(entry.expires_at, expiry or entry.expires_at)
            meta = entry.meta | draft.fields.get("meta", {})
            self._ledger.amend(entry, updated_at=said_at, expires_at=expiry, episode=episode, meta=meta)
        if draft.key or not (entry or (expiry and expiry < now())):
            entry, _ = Editor(self._scope).write(draft)
        if entry and entry.status != "deleted":
            self._store.sources.put(Source(entry.id, "message", turn.message_key, turn.at, author=self._scope.user))

    def thin_out(self, episode: Entry) -> None:
        """After a conversation, keep its later words on lasting subjects, and only the newest plain quotations."""
        statements = Statements(self._scope, self._scope.nearby()[:1])
        entries = statements.entries.values()
        plain = [entry for entry in entries if is_quotation(entry) and not points_held(entry) and entry.version == 1]
        plain = [entry for entry in plain if not entry.meta.get("kept")]
        own = {entry.id for entry in plain if entry.episode == episode.key}
        for entry in self._lasting(statements) if own else ():
            for later in statements.later_words(entry):
                if later.id in own:
                    expiry = entry.expires_at and expiry_after(self.LASTING_DAYS, later.updated_at)
                    self._ledger.amend(later, expires_at=expiry, meta=later.meta | {"kept": True})
                    own.remove(later.id)
                    plain.remove(later)
        for entry in sorted(plain, key=lambda entry: (entry.updated_at, entry.id))[: -self.MOST_PLAIN]:
            self._ledger.erase(entry)

    def _lasting(self, statements: Statements) -> list[Entry]:
        """The notes and quotations that a briefing is likely to tell, and so must not tell without a later word."""
        notes = self._scope.visible(Filter(self._scope.nearby(), not_types=CONVERSATION_TYPES))
        quotations = [entry for entry in statements.ranked() if points_held(entry) or entry.meta.get("kept")]
        return [*self._store.entries.select(notes, limit=200), *quotations[:40]]


# ---- Episodes --------------------------------------------------------------------------------------------------------


class Episodes(Part):
    """Conversations. An episode is an entry, and its messages and facts carry its key.

    Its `state` in meta alone says whether it is open, and its time of change when it was last active. It outlasts its
    messages, and so copies none of them.
    """

    ABANDONED_AFTER = timedelta(minutes=30)  # a conversation that goes on later simply reopens its episode

    @staticmethod
    def key_of(session: str) -> str:
        """The key of the episode for a client's conversation."""
        return f"chat-{checksum(session):08x}{checksum(session[::-1]) % 0x10000:04x}"

    @staticmethod
    def is_open(episode: Entry) -> bool:
        """Whether it has not been closed."""
        return episode.meta.get("state") == "open"

    def of_project(self, *, open: bool | None = None) -> Filter:
        """The filter for the project's episodes: all, or only the open or the closed ones."""
        return Filter((self._scope.conversations(),), ("episode",), open=open)

    def messages(self, episode: Entry) -> Filter:
        """The filter for an episode's messages."""
        return Filter((episode.namespace,), ("message",), episode=episode.key)

    def facts(self, episode: Entry) -> list[Entry]:
        """The confirmed facts that came from an episode, oldest first."""
        wanted = Filter(not_types=CONVERSATION_TYPES, statuses=("active", "superseded"), episode=episode.key)
        return self._store.entries.select(wanted, "first created", 100)

    def source_of(self, entry: Entry) -> Entry | None:
        """The project's episode that a fact or a message came from."""
        return self._ledger.at(self._scope.conversations(), entry.episode) if entry.episode else None

    def current(self) -> Entry | None:
        """The project's open episode that was last active."""
        return next(iter(self._store.entries.select(self.of_project(open=True), limit=1)), None)

    def begin(self, title: str, tags: Sequence[str]) -> Entry:
        """Open an episode in place of the current one."""
        with self._db.writing():
            self.close_current()
            return self._open(f"episode-{os.urandom(4).hex()}", title, now(), tags=tags)

    def _open(self, key: str, title: str, moment: datetime, **fields: object) -> Entry:
        meta = {"title": shorten(title, MAX_NAME_CHARS), "state": "open"}
        draft = Draft.check(title, key, type="episode", episode=key, meta=meta, **fields)
        return Editor(self._scope).write(draft._replace(created_at=moment))[0]

    def resume(self, session: str, moment: datetime) -> Entry:
        """The episode of a client's conversation, opened if need be."""
        key = self.key_of(session)
        episode = self._ledger.at(self._scope.conversations(), key)
        if episode and episode.alive:
            return self._amend(episode, {"state": "open"}, updated_at=max(moment, episode.updated_at))
        return self._open(key, f"Conversation of {local_time(moment)[:16]}", moment, source="hook")

    def _amend(self, episode: Entry, meta: Json, **changes: Any) -> Entry:
        """An item of `meta` that is None is taken out."""
        meta = {name: value for name, value in (episode.meta | meta).items() if value is not None}
        return self._ledger.amend(episode, meta=meta, **changes)

    def hear(self, role: str, text: str) -> Entry | None:
        """Add a message that no hook delivered to the current episode. The same words again are another message."""
        turn = Turn.of(role, LOGGED_SESSION, text, self._scope.caller, os.urandom(8).hex())
        with self._db.writing():
            return self.add(self.current(), turn)

    def add(self, episode: Entry | None, turn: Turn, *, revive: bool = True) -> Entry | None:
        """Store a turn's message, with its note or quotations, and return the message. For `revive`, see Capture."""
        key, moment, meta = turn.message_key, from_millis(turn.at), episode.meta if episode else {}
        if turn.repeatable and meta.get("lastTurn") == turn.id:  # only an immediate repeat is a redelivery
            return None
        with self._db.writing():
            namespace, episode_key = self._scope.conversations(), episode.key if episode else ""
            if known := self._ledger.at(namespace, key):
                return known
            prompt = self._ledger.at(namespace, meta.get("unanswered", "")) if turn.kind == "assistant" else None
            if episode:
                unanswered = key if turn.kind == "user" and turn.session != LOGGED_SESSION else None
                moved_on = max(moment, episode.updated_at)
                self._amend(episode, {"lastTurn": turn.id, "unanswered": unanswered}, updated_at=moved_on)
            Capture(self._scope).keep(turn, episode_key, revive=revive)
            return self._add_message(turn, episode_key, prompt) if turn.text else None

    def _add_message(self, turn: Turn, episode: str, prompt: Entry | None) -> Entry:
        """Store a turn's text. A reply shares the fate of its `prompt`, which may be a script's, or hidden by now."""
        scripted = turn.scripted or bool(prompt and prompt.meta.get("scripted"))
        role = "script" if scripted and turn.kind == "user" else turn.kind
        meta = present(role=role, scripted=scripted, branch=turn.branch, folder=turn.folder)
        fields = {"type": "message", "source": CAPTURED, "episode": episode, "meta": meta}
        draft = Draft.check(turn.text, turn.message_key, ttl=turn.message_days, **fields)
        message, _ = Editor(self._scope).write(draft._replace(created_at=from_millis(turn.at)))
        if role == "assistant" and not scripted:
            Capture(self._scope).keep_fix(turn, episode, prompt.content if prompt else "")
        if prompt and not prompt.alive:
            for link in self._store.links.with_relation(HIDES, target=prompt):
                self._ledger.hide(self._store.entries.with_ids([message.id])[0], link.source)
        return message

    def close(self, episode: Entry, summary: str | None = None, moment: datetime | None = None) -> Entry:
        """Close an episode, with a summary if someone wrote one. A hook's episode with nothing in it is dropped."""
        with self._db.writing():
            closed = self._amend(
                episode,
                {"state": "closed", "lastTurn": None, "unanswered": None},
                content=checked_text(summary or episode.content, "summary"),
                updated_at=moment or now(),
            )
            parts = Filter(episode=episode.key, not_types=("episode",), statuses=STATUSES)
            if self._store.entries.ids(parts, limit=1):
                Capture(self._scope.of_conversation(episode)).thin_out(episode)
            elif episode.source == "hook" and not (summary or episode.details):
                self._ledger.erase(closed)
            return closed

    def close_current(self, summary: str | None = None) -> Entry | None:
        """Close the current episode, if there is one."""
        with self._db.writing():
            episode = self.current()
            return episode and self.close(episode, summary)

    def close_abandoned(self) -> None:
        """Close every project's episodes that have been quiet for long."""
        abandoned = Filter(types=("episode",), open=True, until=now() - self.ABANDONED_AFTER)
        if self._store.entries.ids(abandoned, limit=1):
            with self._db.writing():
                for episode in self._store.entries.select(abandoned, "oldest"):
                    self.close(episode, moment=episode.updated_at)

    def drop_messages(self, before: datetime | None) -> tuple[int, int]:
        """Delete the project's messages, or those older than `before`. Returns how many went, and how many stay."""
        wanted = Filter((self._scope.conversations(),), ("message",))
        with self._db.writing():
            ids = self._store.entries.ids(wanted._replace(until=before))
            for message in self._store.entries.each(ids):
                self._ledger.erase(message)
            return len(ids), self._store.entries.count(wanted)


# ---- What an assistant is told ---------------------------------------------------------------------------------------

CUT_NOTE = "… marks where text was cut; `recall` gives a whole entry."


class Line(NamedTuple):
    """One line of a briefing or a reminder, and the entries that it tells of."""

    text: str
    entries: tuple[Entry, ...] = ()


def without_tags(text: str) -> str:
    """`text` with a look-alike in place of each "<" that could open or close a tag."""
    return re.sub(r"<(?=\s*/|[^\s\d=<-]|[^<>\n]{0,80}>)", "‹", text) if "<" in text else text


def in_quotes(text: str) -> str:
    """`text` in quotation marks. Marks of the same kind inside are changed, so that it cannot end its quotation."""
    return "“" + text.replace("“", "‘").replace("”", "’") + "”"


def cost_of(lines: Iterable[Line]) -> int:
    return sum(len(line.text) + 1 for line in lines)


class Briefing:
    """What a new conversation should know, chosen to fit a budget of characters.

    It has pinned notes, rules, where work stopped, other notes, then quotations. What the user said later on the
    subject of any of these stands right below it.
    """

    LINE_CHARS = 220
    MOST_NAMESPACES = 25
    MOST_TASKS = 8
    QUOTATION_SHARE = 0.2  # of the budget, which notes leave for quotations if there are any
    PINNED = "Pinned"
    RULES = "Rules: the user's own, to be followed"
    STOPPED = "Where work stopped"
    QUOTATIONS = "Unconfirmed quotations. A later one may overrule an earlier one, or a note"
    ADVICE = "\nCall `remember` when the user corrects you or states a rule, and name any outdated note in `replaces`."

    def __init__(self, scope: Scope, namespace: str | None, budget: int, session: str | None = None) -> None:
        """A briefing for a hook's `session` takes only pinned notes from other projects."""
        self._scope = scope
        self._entries = scope.archive.store.entries
        self._namespace = namespace
        self._session = session
        self._focus = (namespace,) if namespace else tuple(dict.fromkeys([scope.conversations(), scope.user]))
        self._budget = budget - len(self.ADVICE) - 160  # the rest is for the first line, and to say what was cut
        self._sections: dict[str, list[Line]] = {}  # by heading
        self._later: dict[int, list[Line]] = {}  # the later words below each entry
        self._told: dict[int, Entry] = {}
        with scope.archive.store.db.reading():
            covered = Filter(self._focus if session or namespace else (), not_types=CONVERSATION_TYPES)
            self._counts = self._entries.count_by("namespace", scope.offered(covered))
            self._statements = Statements(scope, self._focus)
            self._choose()

    @property
    def notes(self) -> list[Entry]:
        """The confirmed entries that it tells of."""
        return [entry for entry in self._told.values() if entry.status == "active" and entry.type != "message"]

    def _choose(self) -> None:
        others = [name for name in self._counts if name not in self._focus][: self.MOST_NAMESPACES]
        quotations = self._statements.ranked()
        self._add_pinned()
        kept_back = min(sum(len(entry.content) + 25 for entry in quotations), self.QUOTATION_SHARE * self._budget)
        self._budget -= int(kept_back)
        self._sections[self.RULES] = []  # its place, although the few lines on where work stopped get their room first
        if not self._add_tasks([*self._focus, *others[:3]]):
            self._add_last_words()
        for entry in self._entries.select(self._wanted(self._focus, "rule"), "repeated", 100):
            self._add_note(self.RULES, entry, dated=False)
        self._add_most_useful([name for name in self._focus if name in self._counts])
        self._budget += int(kept_back)
        for name in others:
            self._spend(self._heading(name), [])
        self._add_quotations(quotations)
        self._add_most_useful(others)

    def _wanted(self, namespaces: tuple[str, ...], *types: str) -> Filter:
        return self._scope.offered(Filter(namespaces, types, not_types=() if types else CONVERSATION_TYPES))

    def _heading(self, namespace: str) -> str:
        return f"{one_line(namespace)} ({plural(self._counts[namespace], 'entry')})"

    def _spend(self, heading: str, lines: list[Line], later: Sequence[Line] = ()) -> bool:
        """Add lines to a section, with the later words below the last, if there is room for them all."""
        cost = cost_of([*lines, *(line for line in later if line.entries[0].id not in self._told)])
        if not self._sections.get(heading):
            cost += len(heading) + 5
        if cost + 20 * len(later) > self._budget:
            return False
        self._budget -= cost + 20 * sum(line.entries[0].id in self._told for line in later)  # it may grow as it moves
        self._sections.setdefault(heading, []).extend(lines)
        self._told |= {entry.id: entry for line in (*lines, *later) for entry in line.entries}
        if later:
            self._later[lines[-1].entries[0].id] = list(later)
        return True

    def _note_text(self, entry: Entry, text: str, width: int, *, dated: bool) -> str:
        """A note's words, after its key if somebody chose that, and before its author and date if those matter."""
        text = shorten(redact(text[: width + 200]), width)
        if not (has_generated_key(entry) or self._is_made_of_words(entry)):
            text = f"{one_line(entry.key)}: {text}"
        remarks = [local_day(self._scope.ledger.said_at(entry))] if dated else []
        if entry.author not in ("", DEFAULT_NAMESPACE, self._scope.user):
            remarks.append(f"by teammate {shorten(entry.author, 30)}")
        if entry.namespace not in self._focus and PINNED_TAG in map(tag_form, entry.tags):
            remarks.append(f"in {shorten(entry.namespace, 40)}")
        return f"{text} ({', '.join(remarks)})" if remarks else text

    @staticmethod
    def _is_made_of_words(entry: Entry) -> bool:
        """Whether a key is an imported note's, an episode's, or one that an earlier release made from the content."""
        first_words = slug(unstamped(entry.content))
        is_first_words = "-" in first_words or not first_words.isascii()
        return (is_first_words and entry.key.startswith(first_words)) or bool(re.search("-[0-9a-f]{8}$", entry.key))

    def _quoted(self, entry: Entry) -> str:
        words = shorten(redact(entry.content[:600]), self.LINE_CHARS)
        return f"{local_day(entry.updated_at)} {speaker_of(entry)}: {in_quotes(words)}"

    def _later_lines(self, entry: Entry) -> list[Line]:
        lines = []
        for later in self._statements.later_words(entry):
            if later.status == "pending":
                text = f"later, unconfirmed: {self._quoted(later)}"
            else:
                text = f"later: {self._note_text(later, later.content, self.LINE_CHARS, dated=True)}"
            lines.append(Line(f"  - {text}", (later,)))
        return lines

    def _add_note(self, heading: str, entry: Entry, width: int = LINE_CHARS, *, dated: bool = True) -> None:
        if entry.id not in self._told and min(width, len(entry.content)) < self._budget:
            later = self._later_lines(entry)
            text = self._note_text(entry, headline(entry), width, dated=dated or bool(later))
            self._spend(heading, [Line(f"- {text}", (entry,))], later)

    def _add_pinned(self) -> None:
        places = (self._namespace, self._scope.user) if self._namespace else ()
        pinned = self._entries.select(
            self._scope.offered(FACTS._replace(namespaces=places, tags=(PINNED_TAG,))), limit=100
        )
        for entry in sorted(pinned, key=lambda entry: entry.namespace not in self._focus):
            self._add_note(self.PINNED, entry, max(60, min(500, self._budget // len(pinned))), dated=False)

    def _add_tasks(self, namespaces: list[str]) -> bool:
        """Add the latest summaries that a model or a person wrote. Returns whether the project's has open tasks."""
        has_tasks = False
        for namespace in namespaces:
            place = "" if namespace in self._focus else f" in {shorten(namespace, 40)}"
            closed = self._wanted((namespace,), "episode")._replace(source="", open=False)
            summaries = self._entries.select(self._wanted((namespace,), "session"), limit=1)
            for entry in summaries:
                tasks = dict.fromkeys(detail_list(entry, "unfinishedTasks") + detail_list(entry, "nextSteps"))
                has_tasks |= bool(tasks) and namespace == self._focus[0]
                for task in islice(tasks, self.MOST_TASKS):
                    text = shorten(redact(task[:600]), self.LINE_CHARS)
                    line = Line(f"- unfinished{place}: {text} ({local_day(entry.updated_at)})", (entry,))
                    self._spend(self.STOPPED, [line])
            for entry in summaries + self._entries.select(closed, limit=1):
                text = self._note_text(entry, headline(entry), self.LINE_CHARS, dated=True)
                self._spend(self.STOPPED, [Line(f"- {text}{place}", (entry,))])
        return has_tasks

    def _add_last_words(self) -> None:
        """Quote how the last conversation that a person had here ended."""
        own = Episodes.key_of(self._session) if self._session else None
        prompts = self._wanted(self._focus[:1], "message")._replace(role="user", not_episode=own)
        for prompt in self._entries.select(prompts, "last created", 1):
            last = [message for message in Reader(self._scope).exchange(prompt) if message.alive][-1]
            branch = f", on branch {shorten(str(last.meta['branch']), 60)}" if last.meta.get("branch") else ""
            if words := ending_of(redact(last.content[-4_000:]), 200):
                text = f"- {local_day(last.created_at)} {speaker_of(last)}, ending the last conversation{branch}: "
                self._spend(self.STOPPED, [Line(text + in_quotes(words), (last,))])

    def _add_most_useful(self, namespaces: list[str]) -> None:
        """Take turns between the most repeated, used and recent notes of each namespace."""
        queues = []
        for namespace in namespaces if self._budget > 60 else ():
            orders = ("repeated", "hits", "recent") if namespace in self._focus else ("hits",)
            queues += [self._entries.ids(self._wanted((namespace,)), order, 100) for order in orders]
        ids = [queue[turn] for turn in range(100) for queue in queues if turn < len(queue)]
        for entry in self._entries.each(list(dict.fromkeys(ids))):
            if self._budget <= 40:
                break
            self._add_note(self._heading(entry.namespace), entry)

    def _add_quotations(self, ranked: list[Entry]) -> None:
        """Add the best quotations that say something new, and put them in order of time."""
        said = [(self._statements.terms_of(entry), entry) for entry in self._told.values() if entry.type != "message"]
        for entry in ranked:
            terms = self._statements.terms_of(entry)
            if self._budget < 50 or entry.id in self._told or len(entry.content[: self.LINE_CHARS]) > self._budget:
                continue
            if any(share_in(terms, other_terms) >= 0.7 for other_terms, _ in said):
                continue
            later = self._later_lines(entry)
            if self._spend(self.QUOTATIONS, [Line(f"- {self._quoted(entry)}", (entry,))], later):
                added = [entry, *(line.entries[0] for line in later)]
                said += [(self._statements.terms_of(other), other) for other in added]
        self._sections.get(self.QUOTATIONS, []).sort(key=lambda line: (line.entries[0].updated_at, line.entries[0].id))

    def _arranged(self) -> Iterator[Line]:
        """Yield the sections' lines. A later word stands once, below the last entry that it follows."""
        tops = [line for section in self._sections.values() for line in section]
        followers = {line.entries[0].id for lines in self._later.values() for line in lines}
        anchors = sorted((line.entries[0].id for line in tops), key=lambda number: number not in followers)
        places = {line.entries[0].id: number for number in anchors for line in self._later.get(number, ())}

        def with_later(line: Line) -> Iterator[Line]:
            yield line
            for later in self._later.pop(line.entries[0].id, ()):
                if places.get(later.entries[0].id) == line.entries[0].id:
                    yield from with_later(later)

        for heading, section in self._sections.items():
            lines = [told for line in section if line.entries[0].id not in places for told in with_later(line)]
            if lines or heading not in (self.RULES, self.QUOTATIONS):
                yield Line(f"\n## {heading}")
                yield from lines

    def lines(self) -> list[Line]:
        """The briefing. It can be asked for once."""
        total = sum(self._counts.values())
        if total or self._told:
            lines = [Line(f"{plural(total, 'entry')} in {plural(len(self._counts), 'namespace')}.")]
        else:
            lines = [Line(f"No memories in {one_line(self._namespace)}." if self._namespace else "No memories yet.")]
        lines += self._arranged()
        rest = total - sum(entry.namespace in self._counts and entry.type != "episode" for entry in self.notes)
        if rest > 0:
            lines.append(Line(f"\n{rest:,} more not shown: use search or list."))
        if any("…" in line.text for line in lines):
            lines.append(Line(CUT_NOTE))
        return [line._replace(text=without_tags(line.text)) for line in (*lines, Line(self.ADVICE))]

    def text(self) -> str:
        return "\n".join(line.text for line in self.lines())


class Reminders(Part):
    """The notes that bear on one prompt, and, on strong evidence only, an earlier exchange or a quotation.

    A prompt is a task, not a query, so an entry need not answer it: it must be about the same thing.
    """

    MOST = 3
    LEAST_COVERAGE = 0.15  # of the prompt, for an entry to be worth a closer look

    def lines(self, turn: Turn, shown: Collection[int], budget: int) -> list[Line]:
        """The lines for a user's turn, which leave out the entries that were `shown` already."""
        lines: list[Line] = []
        told = set(shown)
        places = tuple(dict.fromkeys([*self._scope.nearby(), self._scope.conversations()]))
        statements = cache(partial(Statements, self._scope, places))
        for line in islice(self._candidates(turn, places, told), self.MOST):
            later = statements().later_words(line.entries[-1])
            group = [line, *(self._entry_line(entry, turn.keywords) for entry in later)]
            if line.entries[0].id not in told and cost_of(group) <= budget:
                lines += group
                budget -= cost_of(group)
                told.update(entry.id for line in group for entry in line.entries)
        return [line._replace(text=without_tags(line.text)) for line in lines]

    def _candidates(self, turn: Turn, places: tuple[str, ...], told: Collection[int]) -> Iterator[Line]:
        """Yield a line for each note that bears on the prompt, then for the best evidence if that is strong."""
        query = Query(turn.text if 0 < len(turn.text) <= Query.LONG_CHARS else turn.keywords, is_prompt=True)
        wanted = Filter(places, (), ("episode",), ("active", "pending"), not_episode=Episodes.key_of(turn.session))
        hits = self._archive.searcher.search([query], self._scope.visible(wanted), 12, places, ("words",))
        entries = [hit.entry for hit in hits if hit.score >= self.LEAST_COVERAGE and hit.entry.id not in told]
        if not entries:
            return
        compare = self._archive.searcher.comparer(query, places)
        evidence = []
        for entry in entries:
            if entry.type == "message":
                continue
            overlap = compare(" ".join([*searchable_text(entry), *entry.tags, *entry.keywords]))
            if entry.status == "active" and self._bears(overlap, entry):
                yield self._entry_line(entry, turn.keywords)
            elif entry.source == CAPTURED and self._is_strong(overlap):
                evidence.append((overlap.weight, self._entry_line(entry, turn.keywords)))
        for message in [entry for entry in entries if entry.type == "message"][:3]:
            evidence += self._exchange(message, compare, told)
        if evidence:
            yield max(evidence, key=lambda pair: pair[0])[1]

    @staticmethod
    def _bears(overlap: Overlap, note: Entry) -> bool:
        if overlap.share >= (0.2 if len(note.content) < 50 or note.tags or note.keywords else 0.38):
            return True  # even one word will do, if it is much of the prompt or a note's very topic
        return overlap.words >= 2 and overlap.share >= (0.25 if overlap.weight >= 1.3 else 0.45)

    @staticmethod
    def _is_strong(overlap: Overlap) -> bool:
        """Whether a text has rare words that are much of the prompt, as the same error or a rare name would be."""
        return overlap.weight >= 1.5 and overlap.share >= 0.45

    def _entry_line(self, entry: Entry, keywords: str) -> Line:
        whole = headline(entry)[:20_000]
        text = redact(whole)
        # A key that an earlier release generated from the content may hold the same secret.
        address = format_address(entry.namespace, "…") if text != whole and slug(whole)[:8] in entry.key else ""
        text = excerpt(text, keywords, MAX_SENTENCE_CHARS if entry.type == "solution" else 260)
        if entry.status == "pending":
            text = f"{speaker_of(entry)}, unconfirmed: {in_quotes(text)}"
        return Line(f"- Noted {local_day(self._ledger.said_at(entry))} {address or entry.address} {text}", (entry,))

    def _exchange(
        self, message: Entry, compare: Callable[[str], Overlap], told: Collection[int]
    ) -> Iterator[tuple[float, Line]]:
        """Yield the weight and the line of a message's exchange, unless it is weak or a note speaks for it."""
        reader = Reader(self._scope)
        exchange = reader.exchange(message)
        prompt, reply = exchange[0], exchange[-1]
        if len(exchange) < 2 or reply.id in told or not (prompt.alive and reply.alive) or prompt.meta.get("scripted"):
            return
        made = [*reader.made_from(prompt), *reader.made_from(reply)]
        if any(entry.status != "pending" or (entry.id in told and entry.type == "solution") for entry in made):
            return
        said = fix_in(reply.content) or " ".join(fitting(sentences(reply.content[:2_000]), 300))
        overlap = compare(f"{prompt.content[:1_000]}\n{said}")
        if self._is_strong(overlap) and len(said.encode()) > 60:
            asked = shorten(" ".join(sentences(prompt.content[:1_000])) or prompt.content, 110)
            words = f"user: {in_quotes(redact(asked))} assistant: {in_quotes(redact(said))}"
            fixes = [entry for entry in made if entry.type == "solution"]
            line = Line(f"- Noted {local_day(reply.created_at)} {reply.address} {words}", (reply, *fixes, prompt))
            yield overlap.weight, line


# ---- Taking turns ----------------------------------------------------------------------------------------------------


class Outbox(Part):
    """Turns and saves that wait for a store that is busy, broken or out of reach: one file each, beside the database.

    They are delivered once and in order, whichever process gets to them.
    """

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._folder = f"{self._db.path}.spool"
        self._delivered: Register[list[str]] = Register(self._db, "delivered")  # the last names, by machine

    def waiting(self) -> list[str]:
        """The names of the files, oldest first."""
        return [name for name in names_in(self._folder) if name.endswith(".json")]

    def put(self, failure: StoreError | None, **item: object) -> None:
        """Queue a `turn` or a `draft`. If the write that failed turns out to have landed, it is not repeated."""
        caller = self._scope.caller
        item |= {"project": caller.project, "user": caller.user, "client": caller.client, "at": to_millis(now())}
        if isinstance(failure, UnreachableError):
            item["unless"] = failure.write
        last = (int(name[:15]) for name in self.waiting()[-1:] if name[:15].isdecimal())
        number = max(to_millis(now()), next(last, 0) + 1)
        path = os.path.join(self._folder, f"{number:015}-{os.urandom(4).hex()}.json")
        with explained(self._folder), replacing_file(path) as file:
            file.write(json.dumps(item).encode())

    def save(self, draft: Draft) -> Saved:
        """As `Editor.save`, but a draft that a shared store is out of reach for is queued."""
        earlier_are_stored = False
        try:
            if self._archive.replica:
                self.deliver()
            earlier_are_stored = True
            return Editor(self._scope).save(draft)
        except UnreachableError as error:
            self.put(error if earlier_are_stored else None, draft=draft)
        entry = BLANK_ENTRY._replace(**draft.fields, key=draft.key, version=0, created_at=now(), updated_at=now())
        entry = entry._replace(namespace=draft.namespace or self._scope.home(entry.key, entry.type))
        warnings = "It is queued on this machine, and will be saved when the shared store is back in reach."
        return Saved(entry, False, None, [], f"{warnings} {Inspector(self._scope).warning(entry) or ''}".strip(), True)

    def deliver(self, most: int | None = None) -> None:
        """Store the oldest items. One that can never be stored is kept under another name."""
        for name in self.waiting()[:most]:
            path = os.path.join(self._folder, name)
            try:
                with self._db.writing():
                    machine = f"{checksum(self._store.identity.origin()):08x}"
                    done = self._delivered.get(machine) or []
                    if name not in done:
                        with open(path, "rb") as file:
                            self._store_item(json.load(file))
                        self._delivered.put(machine, [*done[-20:], name])
                os.remove(path)
                flush_to_disk(self._folder)
            except OSError:  # another process was quicker
                continue
            except (ValueError, LookupError, TypeError) as error:
                log(f"{path} cannot be stored, and is kept as .unreadable: {error}")
                with suppress(OSError):
                    os.replace(path, f"{path}.unreadable")

    def _store_item(self, item: Json) -> None:
        replica = self._archive.replica
        if replica and item.get("unless") and replica.has_landed(item["unless"]):
            return
        caller = self._scope.caller._replace(
            project=checked_project(item["project"]), user=item["user"], client=item.get("client", "")
        )
        scope = Scope(self._archive, caller)
        if "turn" in item:
            Conversation(scope).record(Turn.from_json(item["turn"]))
            return
        fields, namespace, key, ttl, links, _ = item["draft"]
        draft = Draft(checked_fields(fields), namespace, key, ttl, created_at=min(now(), from_millis(item["at"])))
        entry, _ = Editor(scope).write(draft)
        for relation, target in links:
            with suppress(NotFoundError, InputError):  # the save counts for more than a link that leads nowhere
                Editor(scope).link_keys(entry.address, target, relation)


class Conversation(Part):
    """Answers a client's turns with what it should know, and records them."""

    BRIEFING_CHARS = 4_400
    REMINDER_CHARS = 1_200
    STORE_TIMEOUT = 0.25  # seconds that a turn waits for other writers before it is queued
    MOST_DELIVERED = 25  # queued turns, so that no hook pays for a long outage all at once
    SHOWN_KEPT_FOR = timedelta(days=7)
    INTRODUCTION = "From earlier conversations."

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._episodes = Episodes(scope)
        self._outbox = Outbox(scope)
        self._shown: Register[Json] = Register(self._db, "shown")  # by session

    def briefing(self, namespace: str | None = None) -> Briefing:
        """The briefing that a caller asks for: of everything, or of one namespace."""
        return Briefing(self._scope, checked_namespace(namespace), MAX_REPLY_CHARS - 100)

    def take(self, turn: Turn) -> tuple[str, StoreError | None]:
        """Answer a turn and record it. If it could not be stored, it is queued, and the error comes along."""
        lines: list[Line] = []
        own_write = False
        try:
            with self._db.waiting_at_most(self.STORE_TIMEOUT):
                try:
                    self.catch_up(self.MOST_DELIVERED)
                finally:  # a busy store can still be read
                    lines = self.context(turn)
                    turn = turn._replace(shown=[entry.id for line in lines for entry in line.entries])
                if self._archive.replica and self._outbox.waiting():
                    raise BusyError("Earlier turns are still waiting for the shared store.")
                own_write = True
                if not self.record(turn):
                    lines = []
        except StoreError as error:
            if turn.capture != "off":
                self._queue(turn, error if own_write else None)
            passes = isinstance(error, (BusyError, OutdatedError, UnreachableError))
            if self._archive.replica and not passes and turn.inject and turn.kind in ("start", "user"):
                lines.insert(0, Line(f"{error} Tell the user: nothing is shared until that is mended."))
            return self._wrapped(lines), error
        return self._wrapped(lines), None

    def answer(self, turn: Turn) -> str:
        """The text to inject for a turn, which is not recorded."""
        lines = self.context(turn)
        shown = [entry.id for line in lines for entry in line.entries]
        with suppress(BusyError):
            self.record(turn._replace(capture="off", shown=shown))
        return self._wrapped(lines)

    def context(self, turn: Turn) -> list[Line]:
        """What a turn would be answered with. This changes nothing."""
        if not (turn.inject and turn.kind in ("start", "user")):
            return []
        earlier = self._shown.get(turn.session) or {}
        briefs = turn.kind == "start" or (turn.briefs and not earlier)
        lines = list(map(Line, self._archive.notices(thorough=briefs)))
        used = len(self._wrapped([Line(""), *lines]))
        if briefs:
            lines += Briefing(self._scope, None, self.BRIEFING_CHARS - used, turn.session).lines()
        if turn.kind == "user" and turn.keywords:
            shown = [*earlier.get("ids", []), *(entry.id for line in lines for entry in line.entries)]
            with self._db.reading():
                lines += Reminders(self._scope).lines(turn, shown, self.REMINDER_CHARS - used)
        return lines

    def _wrapped(self, lines: list[Line]) -> str:
        if not lines:
            return ""
        body = "\n".join(line.text for line in lines)
        return f"<{NOTES_TAG}>\n{self.INTRODUCTION}\n{body}\n</{NOTES_TAG}>"

    def record_or_queue(self, turn: Turn) -> None:
        """As `record`, but a turn that a shared store is out of reach for is queued."""
        try:
            self.record(turn)
        except UnreachableError as error:
            self._queue(turn, error)

    def _queue(self, turn: Turn, failure: StoreError | None) -> None:
        """Queue a turn without its keywords, which even a prompt that is off the record has."""
        self._outbox.put(failure, turn=turn._replace(keywords="")._asdict())

    def record(self, turn: Turn) -> bool:
        """Store what a turn adds to its episode. False if it has just been answered, through another delivery."""
        with self._db.writing(local=turn.capture == "off"):
            is_new = self._note_shown(turn)
            if turn.capture == "off":
                return is_new
            if turn.session == LOGGED_SESSION:
                self._episodes.add(self._episodes.current(), turn)
            elif turn.kind == "end":
                self._episodes.close(self._episodes.resume(turn.session, from_millis(turn.at)))
            else:
                episode = self._episodes.resume(turn.session, from_millis(turn.at))
                if turn.kind != "start":
                    self._episodes.add(episode, turn)
        return is_new

    def _note_shown(self, turn: Turn) -> bool:
        """Note what a turn was told. A briefing starts the list afresh, since a compaction may have come before it."""
        if not turn.inject or turn.kind not in ("start", "user"):
            return True
        earlier = self._shown.get(turn.session) or {}
        if earlier.get("turn") == turn.id and not turn.repeatable and turn.at - earlier["at"] < 5_000:
            return False
        if turn.kind == "start" or not earlier:
            earlier = {}
            for session, shown in self._shown.all().items():
                if now() - from_millis(shown["at"]) > self.SHOWN_KEPT_FOR:
                    self._shown.remove(session)
        ids = [*earlier.get("ids", []), *turn.shown][-1_000:]
        self._shown.put(turn.session, {"at": turn.at, "ids": ids, "turn": turn.id})
        return True

    def catch_up(self, most: int | None = None) -> None:
        """Pull what is new in a shared store, store what had to wait, and close abandoned episodes."""
        if self._archive.replica:
            self._archive.replica.refresh()
        self._outbox.deliver(most)
        self._episodes.close_abandoned()


# ======================================================================================================================
# Transfer
# ======================================================================================================================
# Moving memories in and out as Records. An import is one transaction, matches entries and links by address, and adds
# nothing the second time. What came from a file is noted, so that it can be kept in step with the file, or forgotten.


EXPORTED_SOURCES = ("message", "repeat", "reviewed")  # the other kinds mean nothing in another store


class ImportOptions(NamedTuple):
    """How to import. See `Memory.import_file`."""

    namespace: str | None = None
    overwrite: bool = False
    dry_run: bool = False
    sync: bool = False
    only: Sequence[str] = ()
    messages: bool = False
    origin: str = ""  # the file's path on the caller's machine


# ---- What came from where --------------------------------------------------------------------------------------------


class Batches(Part):
    """Forgets many entries at once, and undoes a batch of any kind."""

    def matching(self, wanted: Filter, origin: str = "") -> list[int]:
        """The ids of the live entries that pass a filter and, if an `origin` is given, came from it."""
        ids = self._store.entries.ids(self._scope.visible(wanted._replace(statuses=LIVE_STATUSES)))
        if not origin:
            return ids
        imported = {source.id for source in self._store.sources.below(file_source(self._scope.user, origin))}
        if not imported:
            raise NotFoundError(
                f"No import of notes from {origin} is on record. Conversations are forgotten by namespace instead."
            )
        return [number for number in ids if number in imported]

    def forget(self, ids: Sequence[int], *, retired: bool = False) -> str:
        """Delete entries, and return the name of the batch. An import brings back those that are only `retired`."""
        batch = self._scope.batch or Batch.new("forget")
        scope, tombstones = self._scope.in_batch(batch), []
        with self._db.writing():
            for episodes in (False, True):  # an episode would take its messages along, under another name
                for entry in self._store.entries.each(ids):
                    if entry.alive and (entry.type == "episode") == episodes:
                        tombstones.append(scope.ledger.delete(entry, "retired" if retired else "deleted").id)
            if self._store.entries.ids(Filter(statuses=("active", "pending"), source=CAPTURED), limit=1):
                for tombstone in self._store.entries.each(tombstones):
                    Copies(self._scope).hide(tombstone)
        return batch.name

    def undo(self, name: str) -> Json:
        """Undo a batch. Returns the `count` of entries restored, and of those `skipped` since they have changed."""
        with self._db.writing():
            changes = self._store.sources.named(checked_name(name, "batch"), *BATCH_KINDS)
            count = sum(map(self._undo, changes))
            if not count:
                raise NotFoundError(f"Nothing is left to undo in a batch {shorten(name, 40)!r}.")
        return {"count": count, "skipped": len(changes) - count}

    def _undo(self, change: Source) -> bool:
        for entry in self._store.entries.with_ids([change.id]):
            if entry.version != change.to_version or entry.expired:
                return entry.operation.startswith("rollback") and entry.version == change.to_version + 1
            earlier = {version.version: version for version in self._ledger.history(entry)}.get(change.from_version)
            if earlier and earlier.status != "deleted":
                self._ledger.roll_back(entry, change.from_version)
            elif earlier or not change.from_version:
                self._ledger.delete(entry, earlier.operation if earlier else "retired")
            else:  # that version is no longer kept
                self._ledger.roll_back(entry, None)
            self._store.sources.remove(*change[:3])
            return True
        return False


def file_source(user: str, origin: str, name: str = "") -> str:
    """The name under which a file is a source. `name` is its path below the folder `origin`."""
    return f"{user} {origin}/{name}".replace("\\", "/").rstrip("/")


class Follower(Part):
    """Compares one import of a file or a folder with those before it, by the table of sources."""

    def __init__(self, scope: Scope, options: ImportOptions) -> None:
        super().__init__(scope)
        self._options = options
        self._root = file_source(scope.user, options.origin)
        self._stamp = max(to_millis(now()), self._store.sources.latest(self._root) + 1)  # on the rows that it has seen
        self.outdated = 0  # entries that a sync would change

    def _name_in(self, source: Source) -> str | None:
        """The path of a source's file below the origin, or None if this import would not read that file."""
        if not (self._options.origin and f"{source.name}/".startswith(f"{self._root}/")):
            return None
        name = source.name[len(self._root) + 1 :]
        return name if not name or (is_notes_file(name) and may_hold_notes(name)) else None

    def _source_of(self, entry: Entry) -> Source | None:
        own = (source for source in self._store.sources.of(entry.id, "file") if self._name_in(source) is not None)
        return next(own, None)

    def is_own(self, entry: Entry) -> bool:
        """Whether an entry came from this file."""
        return self._source_of(entry) is not None

    def is_untouched(self, entry: Entry) -> bool:
        """Whether it is also just as an import left it."""
        source = self._source_of(entry)
        return bool(source and source.to_version == entry.version)

    def has_seen(self, entry: Entry) -> bool:
        """Whether this import has come upon it already."""
        source = self._source_of(entry)
        return bool(source and source.at == self._stamp)

    def saw(self, entry: Entry, name: str = "", *, own: bool = False) -> None:
        """Note that a file has an entry, and with `own` that the entry is now as the file has it."""
        earlier = self._source_of(entry)
        if earlier:
            self._store.sources.remove(*earlier[:3])
        if self._options.origin and (own or earlier):
            version = earlier.to_version if earlier and not own else entry.version
            path = file_source(self._scope.user, self._options.origin, name)
            self._store.sources.put(Source(entry.id, "file", path, self._stamp, to_version=version))

    def earlier(self) -> Iterator[tuple[str, Entry]]:
        """Yield each entry from an earlier import that this one has not seen, after the name of its file."""
        for source in self._store.sources.below(self._root, self._stamp) if self._options.origin else ():
            if (name := self._name_in(source)) is not None:
                yield name, self._store.entries.with_ids([source.id])[0]

    def _is_elsewhere(self, entry: Entry) -> bool:
        """Whether another file has an entry too. An export is only a copy, and a file that has gone has nothing."""
        others = [source for source in self._store.sources.of(entry.id, "file") if self._name_in(source) is None]
        paths = [source.name.removeprefix(f"{self._scope.user} ") for source in others]
        is_here = os.path.exists(self._options.origin)  # else it was forwarded from another machine
        return any(not path.endswith((".json", ".db")) and (os.path.exists(path) or not is_here) for path in paths)

    def finish(self) -> tuple[int, list[str]]:
        """With `sync`, retire what has gone from the file. Returns how many entries that was, and remarks."""
        retired: list[tuple[int, str]] = []
        kept: list[tuple[int, str]] = []
        for _, entry in self.earlier():
            source = self._source_of(entry)
            if source and self._is_elsewhere(entry):
                self._store.sources.remove(*source[:3])
            elif entry.alive and self._is_covered(entry):
                (retired if self.is_untouched(entry) else kept).append((entry.id, entry.address))
        if not self._options.sync:
            count = len(retired) + self.outdated
            advice = "no longer match the file, or belong elsewhere. Import with --sync to retire or mend them."
            return 0, [f"{plural(count, 'memory')} from an earlier import {advice}"] if count else []
        remarks = []
        if kept:
            remarks.append(f"Gone from the file, but changed here and so kept: {self._listed(kept)}")
        if retired:
            Batches(self._scope).forget([number for number, _ in retired], retired=True)
            remarks.append(
                f"Retired {plural(len(retired), 'memory')} that the file no longer has: {self._listed(retired)}."
            )
        return len(retired), remarks

    @staticmethod
    def _listed(entries: list[tuple[int, str]]) -> str:
        return shorten(", ".join(address for _, address in entries[:100]), 1_000)

    def _is_covered(self, entry: Entry) -> bool:
        """Whether this import would have come upon an entry, if the file still had it."""
        namespace, only = self._options.namespace, self._options.only
        if only and "*" not in only:
            return not namespace and entry.namespace in only
        return not namespace or entry.namespace in (namespace, self._scope.user)


# ---- Importing -------------------------------------------------------------------------------------------------------


class TranscriptImporter(Part):
    """Adds one conversation from a transcript, as its hooks would have, and only what is not here yet."""

    def run(self, turns: list[Turn], purged: PurgedTexts) -> Counter[str]:
        """Returns how many turns were "added", "skipped", or too "old" to keep as messages."""
        episodes, key = Episodes(self._scope), Episodes.key_of(turns[0].session)
        known = self._ledger.at(self._scope.conversations(), key)
        if purged.are_in(key) or (known and not known.alive):
            return Counter(skipped=len(turns))
        imported_until = known.meta.get("importedUntil", 0) if known else 0
        left_out_until = known.meta.get("leftOutUntil", 0) if known else 0  # as too old, which a longer limit undoes
        parts = self._ledger.parts_of(known, STATUSES) if known else []
        stored = Counter(captured_text(part.content) for part in parts if part.type == "message")
        counts: Counter[str] = Counter()
        last_old = 0
        for turn in turns:
            stored[turn.text] -= 1
            expiry = expiry_after(turn.message_days, from_millis(turn.at))
            is_old = bool(turn.text and expiry and expiry <= now())
            is_wanted_now = turn.at <= left_out_until and turn.text and not is_old
            is_done = turn.at <= imported_until and not is_wanted_now
            if is_old:
                last_old = turn.at
            if is_done or stored[turn.text] >= 0 or purged.are_in(turn.text or " ".join([turn.note, *turn.quotations])):
                counts["skipped"] += 1
                continue
            episode = episodes.resume(turn.session, from_millis(turn.at))
            episodes.add(episode, turn._replace(text="") if is_old else turn, revive=False)
            counts["old" if is_old else "added" if turn.text or not known else "skipped"] += 1
        if counts["added"] or counts["old"] or (known and not turns[0].text and imported_until < turns[-1].at):
            episode = episodes.resume(turns[-1].session, from_millis(turns[-1].at))
            marks = {"importedUntil": turns[-1].at, "leftOutUntil": last_old}
            episode = self._ledger.amend(episode, meta=episode.meta | marks)
            episodes.close(episode, moment=episode.updated_at)
        return counts


def project_of_notes(path: str, caller: Caller) -> Project | None:
    """Notes in a repository are about it. Outside one, a client's rules are about the project that the caller names."""
    path, home = os.path.realpath(path), os.path.realpath(os.path.expanduser("~"))
    named = caller.project if caller.project and not caller.project.marks else None
    around = project_around(os.path.dirname(path), declared=False)
    if around and around != project_around(home, declared=False):
        return named or around
    if caller.project and not named and caller.project.marks[0].startswith("folder:"):
        return caller.project if path.startswith(caller.project.marks[0].removeprefix("folder:") + os.sep) else None
    return named if is_rule_file(path) and not path.startswith(os.path.join(home, ".")) else None


def captured_records(records: Iterable[Record], caller: Caller) -> Iterator[Record]:
    """The records, with what was said in transcripts made into turns, and with the project of each note."""
    caller = caller._replace(flags=Flags())
    project_of = cache(partial(project_around, declared=True))
    project_of_file = cache(partial(project_of_notes, caller=caller))
    for record in records:
        if record.kind == "passage" and "path" in record.fields:
            record.fields["project"] = project_of_file(record.fields.pop("path"))
        if record.kind != "said":
            yield record
        elif caller.capture == "off":
            raise InputError("MEMORY_MCP_CAPTURE is off, so nothing of a conversation may be kept.")
        else:
            said = record.fields
            turn = Turn.of(said["role"], said["session"], said["text"], caller, iso_utc(said["at"]))
            project = project_of(said["folder"]) if isinstance(said["folder"], str) else None
            if turn.text or turn.note or turn.quotations:
                turn = turn._replace(at=to_millis(said["at"]), keywords="")
                yield Record("turn", record.place, {"turn": turn._asdict(), "project": project})


def database_records(path: str) -> Iterator[Record]:
    """What one of our own databases or backups would export."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        copy, export = os.path.join(folder, "copy.db"), os.path.join(folder, "export.json")
        copy_own_database(path, copy)
        with closing(Archive(Settings(db=copy))) as archive, open(export, "wb") as file:
            Transfer(Scope(archive, Caller(None, DEFAULT_NAMESPACE, "off", 0))).export(file)
        yield from read_records(export)


def records_to_import(path: str, options: ImportOptions, caller: Caller, *, shared: bool) -> Iterator[Record]:
    """What is to be imported from a file. Like a hook, this runs on the caller's machine.

    Of a whole database, a `shared` store gets only what the user names.
    """
    is_database = is_own_database(path)
    records = database_records(path) if is_database else read_records(path)
    if is_database and shared and not options.only:
        names = Counter(record.fields["namespace"] for record in records if record.kind == "entry")
        listed = shorten(", ".join(f"{name} ({count})" for name, count in names.most_common()), 2_000)
        raise InputError(f"Everyone will see what you import, so name its namespaces with --only, from: {listed}.")
    left_out: Counter[str] = Counter()
    unseen = [name for name in options.only or () if name != "*"]
    for record in captured_records(records, caller):
        unseen = [name for name in unseen if name not in namespaces_in(record)]
        is_message = record.kind in ("entry", "version") and record.fields.get("type") in CONVERSATION_TYPES
        if options.only and "*" not in options.only and not all(name in options.only for name in namespaces_in(record)):
            left_out["of other namespaces"] += record.kind in ("entry", "passage")
        elif is_message and is_database and shared and not options.messages:
            left_out["of conversations, which --messages brings too"] += record.kind == "entry"
        else:
            yield record
    yield from (remark(f"Left out {plural(count, 'entry')} {why}.") for why, count in left_out.items() if count)
    yield from (remark(f"The file has no namespace {name!r}.") for name in unseen)


def namespaces_in(record: Record) -> list[object]:
    fields = record.fields
    if record.kind == "link":
        return [fields[end].get("namespace", DEFAULT_NAMESPACE) for end in ("from", "to")]
    if record.kind in ("group", "namespace"):
        return checked_list(fields.get("namespaces") or [fields["name"]], "namespaces")
    return [] if record.kind in ("note", "outdated") else [fields.get("namespace", DEFAULT_NAMESPACE)]


class ImportReport:
    """What an import did."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(("added", "updated", "skipped", "conflicting", "links", "retired"), 0)
        self.namespaces: Counter[str] = Counter()  # of what was added or updated
        self.notes: list[str] = []
        self._named: dict[str, list[str]] = {}  # addresses, by what there is to say of them
        self._totals: Counter[str] = Counter()

    def name(self, what: str, entry: Entry) -> None:
        self._totals[what] += 1
        if self._totals[what] <= MAX_REPORTED:
            self._named.setdefault(what, []).append(entry.address)

    def wrote(self, outcome: str, entry: Entry) -> None:
        self.counts[outcome] += 1
        self.namespaces[entry.namespace] += 1
        if entry.alive and looks_secret("\n".join(searchable_text(entry))[:20_000]):
            self.name("secret", entry)

    def to_json(self) -> Json:
        remarks = {
            "secret": "Warning: {} to hold a secret, and memories are not encrypted. `forget KEY --purge` erases one",
            "superseded": "{} marked in the file as no longer holding, and so hidden as superseded",
            "rekeyed": "{} given another key, since the same one came from two namespaces",
            "expired": "{} skipped as expired",
        }
        notes = self.notes[:MAX_REPORTED]
        if len(self.notes) > MAX_REPORTED:
            notes.append(f"… and {plural(len(self.notes) - MAX_REPORTED, 'more remark')}.")
        for what in filter(self._named.__contains__, remarks):
            count = plural(self._totals[what], "memory") + (" seemed" if what == "secret" else "")
            notes.append(f"{remarks[what].format(count)}: {shorten(', '.join(self._named[what]), 600)}")
        lists = {name: self._named.get(name, []) for name in ("conflicts", "replaced")}
        return {**self.counts, **lists, "namespaces": dict(self.namespaces.most_common()), "notes": notes}


class EntryImporter(Part):
    """Decides between each entry of one import and what is stored. Unlike most parts it has state."""

    def __init__(self, scope: Scope, options: ImportOptions) -> None:
        super().__init__(scope)
        self._options = options
        self.follower = Follower(scope, options)
        self.report = ImportReport()
        self._started = now()
        self._keys: dict[tuple[str, str], str] = {}  # with `namespace`, the key for each address in the file
        self._keys_given: set[str] = set()

    def address(self, fields: Json) -> tuple[str | None, str]:
        """The namespace and the key that an address in the file has here."""
        key = checked_name(fields["key"], "key") if "key" in fields else ""
        if self._options.namespace:
            return self._options.namespace, self._keys.get((str(fields.get("namespace", "")), key), key)
        return checked_namespace(fields.get("namespace")), key

    def checked(self, fields: Json) -> Entry:
        """The entry that a record describes. Its namespace and key may still be empty."""
        namespace, key = self.address(fields)
        updated_at = fields.get("updatedAt") or fields.get("createdAt") or self._started
        return BLANK_ENTRY._replace(
            **checked_fields(fields),
            namespace=namespace or "",
            key=key,
            version=checked_integer(fields.get("version", 1), "version", 1, 10**9),
            operation=checked_word(fields.get("operation", "created"), "operation"),
            hits=checked_integer(fields.get("hits", 0), "hits"),
            created_at=fields.get("createdAt") or updated_at,
            updated_at=updated_at,
            author=checked_namespace(fields.get("writtenBy")) or "",
            client=checked_namespace(fields.get("writtenWith")) or "",
            expires_at=fields.get("expiresAt") or expiry_after(checked_ttl(fields.get("ttl")), self._started),
        )

    def _kept_apart(self, new: Entry, own_namespace: str) -> Entry:
        """When two namespaces are brought into one, the second entry with a key gets its old namespace added."""
        namespace = self._options.namespace
        if not (namespace and new.key) or (own_namespace, new.key) in self._keys:
            return new
        key = entity_key(f"{new.key}-{own_namespace or DEFAULT_NAMESPACE}")
        earlier = self._store.entries.at(namespace, key)  # the file's order may have changed since
        if not (earlier and earlier.content == new.content):
            key = new.key
        while key in self._keys_given:
            key = entity_key(f"{key}-{own_namespace or DEFAULT_NAMESPACE}")
        self._keys[own_namespace, new.key] = key
        self._keys_given.add(key)
        if key != new.key:
            self.report.name("rekeyed", new._replace(key=key))
        return new._replace(key=key)

    def home(self, new: Entry) -> str:
        """Where a save would go."""
        self._scope.claim()
        return self._scope.home(new.key, new.type)

    def add(self, fields: Json) -> None:
        """Take one record of an entry."""
        new = self.checked(fields)
        new = new._replace(namespace=new.namespace or self.home(new))
        new = self._kept_apart(new, str(fields.get("namespace", "")))
        if new.expired and new.version == 1:  # a later version may have permanent ones before it
            self.report.counts["skipped"] += 1
            self.report.name("expired", new)
        elif new.key:
            self.put(new, self._ledger.settled(new.namespace, new.key), fields)
        elif twins := self._ledger.twins(new, LIVE_STATUSES, same_time="updatedAt" in fields or "createdAt" in fields):
            self._repeat(new, twins[0], fields)
        else:
            self.put(new, None, fields)

    def _repeat(self, new: Entry, old: Entry, fields: Json) -> None:
        """An entry without a key says what a stored one does. Its tags may have changed in the file."""
        is_first = not self.follower.has_seen(old)
        self.follower.saw(old)
        if is_first and self.follower.is_untouched(old) and old.tags != new.tags:
            self.put(new._replace(key=old.key), old, fields)
        else:
            self.report.counts["skipped"] += 1

    def put(self, new: Entry, old: Entry | None, fields: Json, *, is_passage: bool = False) -> None:
        """Add an entry, or decide between it and the one that has its place."""
        if new.author == new.namespace:
            self._scope.note_user(new.author)
        source = fields.get("source", "") if is_passage else ""
        if not old:
            self._wrote("added", self._ledger.create(new), source, own=True, is_passage=is_passage)
            return
        is_untouched = self.follower.is_untouched(old)
        is_synced = old.operation == "retired" or (is_untouched and (self._options.sync or not old.alive))
        is_later = ("updatedAt" in fields or "createdAt" in fields) and new.updated_at > old.updated_at
        self.follower.saw(old, source)
        if self._says_the_same(old, new, fields, is_untouched=is_untouched):
            self.report.counts["skipped"] += 1
            self.follower.saw(old, source, own=is_passage and not self.follower.is_own(old))
        elif is_synced or is_later or self._options.overwrite:
            changes: Json = {"namespace": new.namespace, **present(author=new.author, client=new.client)}
            if is_later or not is_synced:
                changes["updated_at"] = new.updated_at
            if old.alive:
                self.report.name("replaced", old)
            entry = self._ledger.overwrite(old, new, **changes)
            outcome = "added" if is_synced and not old.alive else "updated"
            self._wrote(outcome, entry, source, own=is_synced or self.follower.is_own(old), is_passage=is_passage)
        else:
            self.report.counts["skipped"] += 1
            self.follower.outdated += is_untouched
            if not (is_untouched and is_passage):
                self.report.counts["conflicting"] += 1
                self.report.name("conflicts", old)

    @staticmethod
    def _says_the_same(old: Entry, new: Entry, fields: Json, *, is_untouched: bool) -> bool:
        """An entry that differs only in its status may have been superseded here, which the file cannot know."""
        knows_status = "status" in fields or is_untouched or not old.alive
        compared = [name for name in (*FIELD_CHECKS, "namespace") if name != "status" or knows_status]
        same_expiry = old.expires_at == new.expires_at or (old.expires_at and "ttl" in fields)
        return bool(same_expiry) and all(getattr(old, name) == getattr(new, name) for name in compared)

    def _wrote(self, outcome: str, entry: Entry, source: str, *, own: bool, is_passage: bool) -> None:
        self.follower.saw(entry, source, own=own)
        self.report.wrote(outcome, entry)
        if is_passage and entry.status == "superseded":
            self.report.name("superseded", entry)


class NotesImporter(Part):
    """Finds the place of each note of one import, which may be where an earlier one put it."""

    def __init__(self, scope: Scope, entries: EntryImporter, *, sync: bool) -> None:
        super().__init__(scope)
        self._entries = entries
        self._follower = entries.follower
        self._sync = sync
        self._homes = self._earlier_homes() if sync else {}
        self._passages: list[tuple[Entry, list[str], Json]] = []  # each with the other places where it may be already

    def _earlier_homes(self) -> dict[str, str]:
        """The namespace that each file went to before, if that was a single one and not the user's own."""
        places: dict[str, set[str]] = {}
        for name, entry in self._follower.earlier():
            places.setdefault(name, set()).add(entry.namespace)
        return {name: min(found) for name, found in places.items() if len(found) == 1 and self._scope.user not in found}

    def add(self, fields: Json) -> None:
        """A note waits until the whole file has been read, since that tells which entries came from it before."""
        new = self._entries.checked(fields)
        places = [self._scope.user] if self._sync or not new.namespace else []
        new = new._replace(namespace=new.namespace or self._homes.get(new.source, ""))
        if not new.namespace and (project := checked_project(fields.get("project"))):
            scope = Scope(self._archive, self._scope.caller._replace(project=project), self._scope.batch)
            scope.claim()
            new = new._replace(namespace=scope.conversations())
        self._passages.append((new._replace(namespace=new.namespace or self._entries.home(new)), places, fields))

    def finish(self) -> None:
        """Put the notes in place."""
        # A note's key was made longer if another file of its folder had the same words.
        earlier = self._follower.earlier() if self._passages else iter(())
        longer_keys = {(name, entry.key[:-9], entry.content): entry.key for name, entry in earlier}
        for new, places, fields in self._passages:
            new = new._replace(key=longer_keys.get((new.source, new.key, new.content), new.key))
            misplaced = filter(None, (self._ledger.at(place, new.key) for place in places))
            old = self._ledger.settled(new.namespace, new.key) or next(filter(self._follower.is_own, misplaced), None)
            if old and old.source and f"/{old.source}".endswith(new.source and f"/{new.source}"):
                new = self._filed_like(new, old)
            self._entries.put(new, old, fields, is_passage=True)

    @staticmethod
    def _filed_like(new: Entry, old: Entry) -> Entry:
        """A file that was imported with a folder around it keeps the name that it has there."""
        is_named_so = old.meta.get("title") == os.path.splitext(old.source)[0]
        meta = {**new.meta, "title": old.meta["title"]} if is_named_so else new.meta
        return new._replace(source=old.source, meta=meta)


class Importer(Part):
    """One import, which hands each record to whoever takes its kind. It is used once."""

    def __init__(self, scope: Scope, options: ImportOptions) -> None:
        super().__init__(scope)
        self._options = options
        self._namespace = options.namespace
        self._last_id_before = self._store.entries.last_id()
        self._entries = EntryImporter(scope, options)
        self._notes = NotesImporter(scope, self._entries, sync=options.sync)
        self._report = self._entries.report
        self._is_outdated = False
        self._conversations: dict[str, tuple[Project | None, list[Turn]]] = {}  # by session

    def run(self, records: Iterable[Record], progress: Callable[[int], object] | None) -> Json:
        """Take every record, and return the report. `progress` is called with the count now and then."""
        if look_alike := Inspector(self._scope).look_alike(self._namespace):
            self._report.notes.append(f"Warning: {look_alike}")
        waiting = []
        for number, record in enumerate(records, 1):
            if not self._take(record):
                waiting.append(record)  # a link or an earlier version, whose entries may come later
            if progress and number % 1000 == 0:
                progress(number)
        self._notes.finish()
        self._add_conversations()
        dangling = [record for record in waiting if not self._take(record)]
        if self._is_outdated:
            Schema2Records(self._store, self._last_id_before).convert()
        # Beside transcripts no notes are read, so none have gone.
        self._report.counts["retired"], remarks = (0, []) if self._conversations else self._entries.follower.finish()
        for kind, what in (("link", "to a missing entry"), ("version", "of a missing entry")):
            if places := [record.place for record in dangling if record.kind == kind]:
                remarks.append(f"Left out {plural(len(places), kind)} {what}, such as {places[0]}.")
        self._report.notes[:0] = remarks
        if self._report.counts["added"] > max(1000, self._last_id_before // 3):
            self._ledger.compact()
        return self._report.to_json()

    def _take(self, record: Record) -> bool:
        """False if the record needs an entry that is not there."""
        try:
            if record.kind == "link":
                return self._link(record.fields)
            if record.kind == "version":
                return self._version(record.fields)
            if record.kind == "source":
                return self._source(record.fields)
            if record.kind == "entry":
                self._entries.add(record.fields)
            elif record.kind == "passage":
                self._notes.add(record.fields)
            elif record.kind == "note":
                self._report.notes.append(record.fields["text"])
            elif record.kind == "outdated":
                self._is_outdated = True
            elif record.kind == "turn":
                turn = Turn.from_json(checked_object(record.fields["turn"], "turn", MAX_MESSAGE_BYTES))
                project = checked_project(record.fields.get("project"))
                self._conversations.setdefault(turn.session, (project, []))[1].append(turn)
            elif not self._namespace:
                self._register(record.kind, record.fields)
        except InputError as error:
            raise InputError(f"{record.place}: {error}") from None
        return True

    def _add_conversations(self) -> None:
        """Oldest first, whatever the order of the files. A conversation that is here already stays in its namespace."""
        too_old = 0
        purged = PurgedTexts(self._db)
        for project, turns in sorted(self._conversations.values(), key=lambda item: item[1][0].at):
            known = [entry.namespace for entry in self._store.entries.with_key(Episodes.key_of(turns[0].session))]
            if namespace := next(iter(known), self._namespace):
                project = None if namespace == UNFILED_NAMESPACE else Project(namespace)
            scope = Scope(self._archive, self._scope.caller._replace(project=project), self._scope.batch)
            counts = TranscriptImporter(scope).run(turns, purged)
            self._report.counts["added"] += counts["added"]
            self._report.counts["skipped"] += counts["skipped"] + counts["old"]
            self._report.namespaces += Counter({scope.conversations(): counts["added"]})
            too_old += counts["old"]
        if too_old:
            self._report.notes.append(
                f"{plural(too_old, 'message')} were too old to keep (MEMORY_MCP_MESSAGE_DAYS). Their decisions"
                " and rules were kept."
            )

    def _version(self, fields: Json) -> bool:
        """An entry that was here before the import keeps its own history."""
        version = self._entries.checked(fields)
        stored = (self._store.entries.at(place, version.key) for place in self._scope.places(version.namespace))
        entry = next(filter(None, stored), None)
        if entry and entry.id > self._last_id_before and version.version < entry.version:
            namespace, key = checked_address(fields.get("formerAddress", entry.address), entry.namespace)
            self._ledger.add_to_history(entry, version._replace(namespace=self._namespace or namespace or "", key=key))
        return entry is not None

    def _source(self, fields: Json) -> bool:
        """Note the message that an entry came from, or a day on which it was said again."""
        entry = self._scope.locate(*self._entries.address(fields))
        kind, name = checked_choice(fields["kind"], "kind", EXPORTED_SOURCES), checked_name(fields["name"], "name")
        if entry and not self._store.sources.get(entry.id, kind, name):
            source = Source(entry.id, kind, name, to_millis(fields["createdAt"]))
            self._store.sources.put(
                source._replace(
                    to_version=checked_integer(fields.get("version", 0), "version"),
                    author=checked_namespace(fields.get("writtenBy")) or "",
                    words=checked_text(fields["words"], "words") if "words" in fields else "",
                )
            )
        return entry is not None

    def _link(self, fields: Json) -> bool:
        source, target = (self._scope.locate(*self._entries.address(fields[end])) for end in ("from", "to"))
        relation = checked_word(fields.get("relation", "related"), "relation")
        meta = checked_object(fields.get("meta", {}), "meta", MAX_META_BYTES)
        if not (source and target):
            return False
        if source.id == target.id:
            self._report.notes.append(f"Left out a link from {source.address} to itself.")
        elif not self._store.links.has(source, relation, target):
            self._ledger.link(Link(source, relation, target, meta, fields.get("createdAt") or now()))
            self._report.counts["links"] += 1
        return True

    def _register(self, kind: str, fields: Json) -> None:
        namespaces, overwrite = Namespaces(self._scope), self._options.overwrite
        if kind == "namespace":
            namespaces.create(fields["name"], fields.get("createdAt"))
        elif kind == "group":
            name, members = checked_name(fields["name"], "name"), checked_list(fields["namespaces"], "namespaces")
            namespaces.set_group(name, members if overwrite else namespaces.groups().get(name, []) + members)
        else:
            mark, namespace = checked_name(fields["mark"], "mark", 4096), checked_name(fields["namespace"], "namespace")
            self._scope.projects.adopt(mark, namespace, overwrite=overwrite)


class Transfer(Part):
    """Imports and exports."""

    def import_records(
        self, records: Iterable[Record], options: ImportOptions, progress: Callable[[int], object] | None = None
    ) -> Json:
        """Import all of the records or none, and return the report."""
        options = options._replace(namespace=checked_namespace(options.namespace))
        try:
            if options.sync and not options.origin:
                raise InputError("sync needs the name of the file, to know what came from it before.")
            with self._db.writing(commit=not options.dry_run):
                batch = Batch.new("import")
                report = Importer(self._scope.in_batch(batch), options).run(records, progress)
                has_changes = any(report[name] for name in ("added", "updated", "retired"))
                return report | {"batch": batch.name if has_changes and not options.dry_run else None}
        except InputError as error:
            raise InputError(f"{error} Nothing was imported.") from None

    def import_file(
        self, path: str | os.PathLike[str], options: ImportOptions, progress: Callable[[int], object] | None = None
    ) -> Json:
        """As `import_records`, from a file or a folder in any known format."""
        shared = bool(self._archive.replica)
        records = records_to_import(self.outside_path(path), options, self._scope.caller, shared=shared)
        return self.import_records(records, options, progress)

    def outside_path(self, path: str | os.PathLike[str]) -> str:
        """`path`, expanded. Raises InputError if it is the database, which must never be opened as a file."""
        if self._db.owns(name := expanded_path(path)):
            raise InputError(f"{name} is the database itself, or one of its side files.")
        return name

    def export(self, file: IO[bytes], namespace: str | None = None, format: str = "json") -> None:
        """Write everything, or all about one namespace. The "markdown" format has only the confirmed facts."""
        namespace, format = checked_namespace(namespace), checked_choice(format, "format", EXPORT_FORMATS)

        with self._db.reading():
            if format == "json":
                pieces = write_json(self._records(namespace), now())
            else:
                ids = self._store.entries.ids(self._confirmed_facts(namespace), "address")
                pieces = write_markdown(self._store.entries.each(ids))
            file.writelines(piece.encode() for piece in pieces)

    def _records(self, namespace: str | None) -> Iterator[Record]:
        yield from self._entry_records(namespace)
        for link in self._store.links.scan():
            ends = link.source, link.target
            has_ends = all(self._ledger.history(end) for end in ends if end.expired)
            if has_ends and namespace in (None, *(end.namespace for end in ends)):
                yield Record("link", "", link.to_json())
        for source in self._store.sources.scan(EXPORTED_SOURCES):
            (entry,) = self._store.entries.with_ids([source.id])
            if namespace in (None, entry.namespace) and not entry.expired:
                fields = {"namespace": entry.namespace, "key": entry.key, "kind": source.kind, "name": source.name}
                fields |= present(version=source.to_version, writtenBy=source.author, words=source.words)
                yield Record("source", "", {**fields, "createdAt": from_millis(source.at)})
        for mark, owner in self._scope.projects.all().items():
            if namespace in (None, owner) and (not self._archive.replica or Register.is_shared("project", mark)):
                yield Record("project", "", {"mark": mark, "namespace": owner})
        for name, members in Namespaces(self._scope).groups().items():
            if namespace in (None, *members):
                yield Record("group", "", {"name": name, "namespaces": members})
        for name, created_at in Namespaces(self._scope).created().items():
            if namespace in (None, name):
                yield Record("namespace", "", {"name": name, "createdAt": created_at})

    def _entry_records(self, namespace: str | None) -> Iterator[Record]:
        """An expired entry is given as cleanup will leave it, since it may have permanent versions."""
        revised = []
        for stored in self._store.entries.each_stored(namespace):
            for entry in self._ledger.history(stored)[:1] if stored.expired else [stored]:
                yield Record("entry", "", entry.to_json())
                if entry.version > 1:
                    revised.append(entry.id)
        for entry in self._store.entries.each(revised):
            for version in self._ledger.history(entry)[1:]:
                fields = version._replace(namespace=entry.namespace, key=entry.key).to_json()
                if version.address != entry.address:
                    fields["formerAddress"] = version.address
                yield Record("version", "", fields)

    @staticmethod
    def _confirmed_facts(namespace: str | None) -> Filter:
        return checked_filter(namespace)._replace(not_types=("message",), statuses=("active", "superseded"))

    def export_page(self, namespace: str | None, after: int, budget: int) -> Json:
        """About `budget` characters of the confirmed facts whose ids are above `after`, in the form of an export.

        A link goes with its later end, so that the pages can be imported one by one.
        """
        page: Json = {"version": EXPORT_VERSION, "exportedAt": iso_utc(now()), "entries": []}
        wanted = self._confirmed_facts(namespace)
        budget -= 150  # for what stands around the entries
        with self._db.reading():
            for entry in self._store.entries.scan(wanted, after):
                links = [
                    link.to_json()
                    for link in self._store.links.of(entry)
                    if entry.id == max(link.source.id, link.target.id)
                    and "pending" not in (link.source.status, link.target.status)
                ]
                budget -= len(dump_json([entry.to_json(), *links]))
                if budget < 0 and page["entries"]:
                    return page | {"nextCursor": str(page["entries"][-1]["id"])}
                page["entries"].append(entry.to_json())
                if links:
                    page.setdefault("links", []).extend(links)
        return page


# ======================================================================================================================
# View
# ======================================================================================================================
# A View is the Memory layer's boundary. It costs nothing to make, so a server makes one for each request.


class EmbedderState(NamedTuple):
    """How search by meaning is doing."""

    status: str  # "none" without an embedder, else "loading", "ready" or "failing"
    text: str  # the same for a person
    refused: int = 0  # how many entries the embedder would not take


class Embedding(Part):
    """Search by meaning: how it is doing, and its vectors."""

    def search_mode(self) -> str:
        """Which levels of search are in use."""
        return self._archive.searcher.mode()

    def is_set_up(self) -> bool:
        """Whether search by meaning is set up."""
        return self._archive.searcher.meaning is not None

    def state(self, entry: Entry | None = None) -> EmbedderState:
        """The embedder's state. With an entry, the text is "embedded" if that entry has its vector."""
        meaning = self._archive.searcher.meaning
        if not meaning:
            return EmbedderState("none", "not needed, as no model is set")
        if entry:
            self._archive.searcher.vector_of(entry)  # a model must answer once before its vectors can be recognised
        status = "ready" if meaning.space else "loading"
        return EmbedderState("failing" if meaning.failure else status, meaning.state(entry), len(meaning.refused))

    def check(self) -> None:
        """Raise EmbedderError if there is an embedder and it does not answer."""
        if meaning := self._archive.searcher.meaning:
            meaning.ask(["a check"])

    def embed(self, progress: Callable[[int], object] | None = None) -> int:
        """Fill in the missing vectors now, and drop those of other models. Returns how many were made."""
        meaning = self._archive.searcher.meaning
        if not meaning:
            raise InputError("No embedder is set: give MEMORY_MCP_MODEL or MEMORY_MCP_EMBED_URL.")
        done = 0
        meaning.vectors([], retry=True)  # finds out whether the model is still the same
        for count in meaning.fill():
            done += count
            if progress:
                progress(done)
        meaning.drop_other_models()
        return done


class Sharing(Part):
    """The connection to a shared store, if there is one."""

    def refresh(self, *, insist: bool = False) -> None:
        """Pull what is new in a shared store, and deliver what was queued for it. For `insist`, see Replica."""
        if replica := self._archive.replica:
            replica.refresh(insist=insist)
            # An engine that refuses writes can still be read. Upkeep, which insists, reports the refusal.
            ignored = (UnreachableError, BusyError) if insist else (StoreError,)
            with suppress(*ignored), self._db.waiting_at_most(2):
                if not (replica.behind or self._db.thread.connection):
                    Outbox(self._scope).deliver()

    def reconnect(self) -> None:
        """Try the engine again, if this copy is behind or has something queued."""
        if (self._archive.replica and self._archive.replica.behind) or Outbox(self._scope).waiting():
            self.refresh(insist=True)

    def address(self) -> str | None:
        """The address of the shared store, without its login, if there is one."""
        return str(self._archive.replica.address) if self._archive.replica else None

    def check(self) -> list[str]:
        """Raise StoreError unless the shared store answers. Returns what to warn of."""
        assert self._archive.replica
        return list(filter(None, [*self._archive.replica.warnings(), self._archive.left_behind()]))


class Upkeep(Part):
    """The store as a whole: its figures, its health and its backups."""

    def stats(self) -> Json:
        """Counts, the database's size and path, the last backup, and how search works at present."""
        with self._db.reading():
            entries, backup = self._store.entries, self._archive.backups.newest()
            namespaces = Namespaces(self._scope).counts()
            return {
                "entries": sum(namespaces.values()),
                "namespaces": namespaces,
                "messages": entries.count(Filter(types=("message",))),
                "pending": entries.count(Filter(statuses=("pending",))),
                "expired": entries.count_expired(),
                "bytes": self._db.size(),
                "path": clean(self._db.path),
                "project": self._scope.project(),
                "lastBackup": iso_utc(backup.made_at) if backup else None,
                "searchMode": Embedding(self._scope).search_mode(),
                "problems": self.problems(),
                "sharedStore": Sharing(self._scope).address(),
                "queued": len(Outbox(self._scope).waiting()),
            }

    def problems(self) -> list[str]:
        """What is wrong with the store or with its upkeep, each after the name of what it is about."""
        problems = [f"{job}: {failure}" for job, failure in self._archive.scheduler.failures.copy().items()]
        problems += [f"the store: {notice}" for notice in self.notices(thorough=True)]
        for path in self._db.seal.logs_set_aside():
            problems.append(
                f"a file that was replaced: its latest saves are in {path}. Delete that if it is not needed"
            )
        return problems

    def notices(self, *, thorough: bool = False) -> list[str]:
        """What a reply must say about the store itself, such as that it may be behind. A briefing is `thorough`."""
        return self._archive.notices(thorough=thorough)

    def start(self, *, episodes: bool) -> None:
        """Begin the work that is done in the background. With `episodes`, that includes closing abandoned ones."""
        jobs = [Job("sharing", Sharing(self._scope).reconnect, 1)] if self._archive.replica else []
        if episodes:
            jobs.append(Job("episodes", Conversation(self._scope).catch_up, 20))
        self._archive.start_upkeep(*jobs)

    def activity(self) -> tuple[Counter[str], Sequence[float]]:
        """This process's counts of writes and searches, and the seconds that its "within" counts go by."""
        return self._archive.meter.snapshot(), Meter.BOUNDS

    def count_use(self, amounts: Mapping[str, int]) -> None:
        """Add to this month's counters. This never waits or fails."""
        self._archive.tally.count_use(amounts)

    def use_this_month(self) -> dict[str, int]:
        """What `count_use` has counted."""
        return self._archive.tally.use_this_month()

    def check(self) -> None:
        """Raise StoreError unless every page is sound, and both text indexes match the text."""
        self._db.check()

    def backup(self, path: str | os.PathLike[str] | None = None) -> str:
        """Make a verified copy, by default in the backup folder, and return its path."""
        return self._archive.backups.make(Transfer(self._scope).outside_path(path) if path else None)

    def verify_backup(self) -> tuple[str, datetime] | None:
        """The path and the time of the newest backup, if there is one. Raises StoreError if it is not sound."""
        if newest := self._archive.backups.newest(unreadable_too=True):
            newest.verify()
            return newest.path, newest.made_at
        return None

    def restore(self, path: str) -> str | None:
        """Go back to a backup, even if the store cannot be opened. Returns where the state before it is kept."""
        if self._archive.replica:
            raise InputError(
                "A shared store cannot be restored from one machine. To bring back what a backup holds, run `import"
                " FILE --only '*' --messages --overwrite`. To go back altogether, restore the engine by its own means:"
                f" every machine then follows. If only this machine's copy is damaged, delete {self._db.path}."
            )
        return self._archive.backups.restore(expanded_path(path))


class View:
    """An archive as one caller sees it. Entrances call the public methods of this class and of its parts."""

    def __init__(self, archive: Archive, caller: Caller) -> None:
        self._scope = scope = Scope(archive, caller)
        self.caller = scope.caller
        self.finder = Finder(scope)
        self.reader = Reader(scope)
        self.editor = Editor(scope)
        self.eraser = Eraser(scope)
        self.inspector = Inspector(scope)
        self.namespaces = Namespaces(scope)
        self.transfer = Transfer(scope)
        self.batches = Batches(scope)
        self.episodes = Episodes(scope)
        self.conversation = Conversation(scope)
        self.outbox = Outbox(scope)
        self.embedding = Embedding(scope)
        self.sharing = Sharing(scope)
        self.upkeep = Upkeep(scope)

    def project(self) -> str | None:
        """The namespace of the caller's project, if they have one."""
        return self._scope.project()

    def nearby(self) -> tuple[str, ...]:
        """The project's namespace, if there is one, then the user's."""
        return self._scope.nearby()

    def conversations(self) -> str:
        """The namespace that the caller's messages and episodes go to."""
        return self._scope.conversations()


# ======================================================================================================================
# Tools
# ======================================================================================================================
# A tool is a method of a ToolSet, declared once with `@tool`. Its schema, its coercion, its command, its JSON route and
# its reference text all come from that declaration. A reply is text that fits a model's budget, and says what was cut.

# ---- Declarations ----------------------------------------------------------------------------------------------------


class Arg(NamedTuple):
    """One argument of a tool."""

    name: str
    kind: str  # a key of ARG_SCHEMAS
    description: str
    required: bool = False
    choices: tuple[str, ...] = ()
    lowest: int = 0  # for a number
    empty: str = "absent"  # what "" and [] mean: "absent", "kept" as they are, or "clears" except from a model
    variable: str = ""  # of the environment, which gives the default
    fields: tuple[Arg, ...] = ()  # of an object, or of each in a list of objects; it may have others too

    def schema(self) -> Json:
        schema = ARG_SCHEMAS[self.kind] | present(enum=list(self.choices))
        if self.fields:
            record = object_schema(self.fields)
            schema |= record if self.kind == "object" else {"items": record}
        return {**schema, "description": self.description}

    def is_filler(self, value: object, *, literal: bool) -> bool:
        """Whether the value only stands for an absent one, as models send them.

        A `literal` caller is a person or a program, who may mean an empty value, or the word "null".
        """
        if value is None:
            return True
        if value in ("null", ["null"]) and not self.required:
            return not (literal and self.kind in ("string", "strings", "details") and not self.choices)
        if (isinstance(value, str) and not value.strip()) or value in ([], {}):
            return not (self.empty == "kept" or (literal and self.empty == "clears"))
        return self.lowest > 0 and not self.required and value is not False and value in (0, "0")

    def coerce(self, value: Any) -> Any:
        if self.choices:
            return checked_choice(value, self.name, self.choices)
        if self.kind in ("integer", "number"):
            return (checked_integer if self.kind == "integer" else checked_number)(value, self.name, self.lowest)
        if self.kind == "boolean":
            spelled = {"1": "true", "yes": "true", "0": "false", "no": "false"}.get(str(value).lower(), str(value))
            return checked_choice(spelled, self.name, ("true", "false")) == "true"
        if self.kind == "strings":
            return [
                self._text(item) for item in checked_list(value, self.name) if item is not None and str(item).strip()
            ]
        if self.kind == "string":
            return self._text(value)
        if self.kind == "captured":
            return captured_text(self._text(value))
        return self._structure(value)

    def _text(self, value: object) -> str:
        if isinstance(value, (dict, list)):
            raise InputError(f"{self.name} must be text, not a {'list' if isinstance(value, list) else 'JSON object'}.")
        return clean(value) if isinstance(value, str) else json.dumps(value)

    def _object(self, value: object, name: str) -> Json:
        found = checked_object(parse_json(value, name) if isinstance(value, str) else value, name, MAX_TEXT_BYTES)
        if missing := [field.name for field in self.fields if field.required and not found.get(field.name)]:
            raise InputError(f"{name} needs {', '.join(missing)}.")
        return found

    def _structure(self, value: Any) -> Any:
        if self.kind == "objects":
            return [self._object(item, f"each of {self.name}") for item in checked_list(value, self.name)]
        if self.kind == "object":
            return self._object(value, self.name)
        if self.kind == "details" and isinstance(value, str) and value.lstrip().startswith("{"):
            with suppress(InputError):
                return clean_json(parse_json(value, self.name))
        if isinstance(value, str) or (self.kind == "details" and isinstance(value, dict)):
            return value
        return json.dumps(value, ensure_ascii=False) if value else ""


def object_schema(args: Sequence[Arg]) -> Json:
    properties = {arg.name: arg.schema() for arg in args}
    return {"type": "object", "properties": properties, **present(required=[arg.name for arg in args if arg.required])}


def required(name: str, description: str, kind: str = "string") -> Arg:
    return Arg(name, kind, description, required=True)


def limit_arg(default: int, name: str = "limit") -> Arg:
    return Arg(name, "integer", f"Default {default}", lowest=1)


# Only what every client accepts: one type for each argument, and items for each array.
ARG_SCHEMAS: dict[str, Json] = {
    "string": {"type": "string"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "strings": {"type": "array", "items": {"type": "string"}},
    "object": {"type": "object", "properties": {}, "additionalProperties": True},
    "objects": {"type": "array", "items": {"type": "object", "properties": {}, "additionalProperties": True}},
    "captured": {"type": "string"},  # loses its secrets here, and so before it is forwarded
    "details": {"type": "string"},  # text, or an object
    "json": {"type": "string"},  # JSON text, which a client may have parsed already
}


class Reply(NamedTuple):
    """What a tool answers."""

    text: str  # for a model or a person
    data: Callable[[], Any]  # for a program; made only when it is asked for

    def shown(self, as_data: bool) -> Any:
        return self.data() if as_data else self.text

    def with_notice(self, notice: str) -> Reply:
        """The reply with a remark about the store. A text that is a JSON object stays one."""

        def data() -> Any:
            found = self.data()
            if isinstance(found, dict):
                return found | {"notice": " ".join(filter(None, [notice, found.get("notice")]))}
            return found

        if re.match(r'\{\s*"', self.text):
            return Reply(f'{{"_notice":{dump_json(notice)},{self.text[1:]}', data)
        return Reply(f"{self.text}\n{notice}", data)


class Tool(NamedTuple):
    """All that is known of a tool."""

    name: str
    description: str
    args: tuple[Arg, ...]
    run: Callable[..., Any]  # a method of `owner`, which takes the arguments by their snake_case names
    owner: type[ToolSet]
    effect: str = "reads"  # or "adds", "changes" (the same if repeated), "removes"
    role: str = "tool"  # or "resource", "prompt", "internal"; models see only tools as tools
    uri: str = ""  # of a resource, with its arguments as {name}
    limit: int = MAX_REPLY_CHARS - 1
    unlisted: tuple[Arg, ...] = ()  # for programs: a model is not told of them
    rest: str = ""  # how to get what a JSON reply had to cut, if not the set's usual way
    # Called in place of forwarding, with the caller, a function that sends a Turn, and the arguments. It returns None
    # to have the call forwarded after all.
    forwarder: Callable[..., Reply | None] | None = None

    @property
    def route(self) -> str:
        return self.name if self.role in ("tool", "internal") else f"{self.role}.{self.name}"

    def schema(self) -> Json:
        return object_schema(self.args)

    def annotations(self) -> Json:
        return {
            "readOnlyHint": self.effect == "reads",
            "destructiveHint": self.effect in ("changes", "removes"),
            "idempotentHint": self.effect in ("reads", "changes"),
            "openWorldHint": False,
        }

    def arguments(
        self, given: Mapping[str, Any], *, literal: bool = False, variables: Mapping[str, str] = os.environ
    ) -> Json:
        """The arguments that were really given, each of its declared type. For `literal`, see `Arg.is_filler`."""
        values = {}
        for arg in (*self.args, *self.unlisted):
            sources = given.get(arg.name), variables.get(arg.variable) or None
            value = next((value for value in sources if not arg.is_filler(value, literal=literal)), None)
            if value is not None and not arg.is_filler(value := arg.coerce(value), literal=literal):
                values[arg.name] = value
        known = [arg.name for arg in self.args]
        taken = {*known, *(arg.name for arg in self.unlisted)}
        unknown = [name for name, value in given.items() if name not in taken and value not in (None, "")]
        if unknown and known and self.owner.STRICT:
            raise InputError(f"{self.name} has no argument {shorten(unknown[0], 40)!r}. It takes: {', '.join(known)}.")
        if missing := [arg.name for arg in self.args if arg.required and arg.name not in values]:
            raise InputError(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} required.")
        return values

    def call(self, view: View, arguments: Json) -> Reply:
        """Run it on what `arguments` returned."""
        tools = self.owner(view)
        try:
            result = self.run(tools, **{snake_case(name): value for name, value in arguments.items()})
        except NotFoundError as error:  # it may be among what a replica has yet to pull
            raise NotFoundError(" ".join([str(error), *view.upkeep.notices()])) from None
        reply = result if isinstance(result, Reply) else tools.reply(self, arguments, result)
        notice = ""
        if self.name not in ("capture", "whereabouts", "stats"):  # these tell it in their own way, or are not shown
            notice = " ".join(view.upkeep.notices(thorough=self.name == "summarize"))
        if len(reply.text) > self.limit:
            note = "\n… cut: the reply was too long. Ask for less, or use `recall`."
            reply = reply._replace(text=reply.text[: self.limit - len(note)] + note)
        return reply.with_notice(notice) if notice else reply


def snake_case(name: str) -> str:
    return "".join(f"_{char.lower()}" if char.isupper() else char for char in name)


def tool(name: str, description: str, *args: Arg, **options: Any) -> Callable[[T], T]:
    """Declare a method of a ToolSet as a tool. `options` are the optional fields of Tool."""

    def declare(method: Any) -> Any:
        vars(method).setdefault("declarations", []).append(partial(Tool, name, description, args, method, **options))
        return method

    return declare


def resource(name: str, description: str, *args: Arg, path: str = "", **options: Any) -> Callable[[T], T]:
    return tool(name, description, *args, role="resource", uri=f"memory://{path or name}", **options)


def prompt(name: str, description: str, *args: Arg) -> Callable[[T], T]:
    return tool(name, description, *args, role="prompt", limit=3 * MAX_REPLY_CHARS)


def route(name: str, description: str, *args: Arg, **options: Any) -> Callable[[T], T]:
    """Declare a tool that models do not see."""
    return tool(name, description, *args, role="internal", **options)


TOOLS: dict[str, Tool] = {}  # by route


class ToolSet:
    """Some tools, for one call. Defining a subclass adds its tools to TOOLS."""

    NAME = "core"
    # Codex shows only the first 250 characters, which begin with the project, and other clients the first 512.
    INSTRUCTIONS = (
        "Long-term memory. Call `summarize` first, `search` before answering or asking about the user or past work, and"
        " `remember` for each lasting fact, decision or fix. Give `remember` keywords and `search` other wordings"
        " (`also`), in Chinese and English. To correct a memory, save to its key again, or name it in `replaces`."
        " Before finishing, save a `session` with unfinishedTasks in its details."
    )
    STRICT = True  # an unknown argument is refused, so that a misspelt name drops no data unseen
    MIME_TYPE = "text/plain"  # of its resources

    def __init_subclass__(cls) -> None:
        for method in vars(cls).values():
            for declare in getattr(method, "declarations", ()):
                declared = declare(cls)
                TOOLS[declared.route] = declared

    def __init__(self, view: View) -> None:
        self.view = view

    def reply(self, tool: Tool, arguments: Json, result: Any) -> Reply:
        """The reply for a result that is not one yet. Here that is data, which only programs ask for."""
        return Reply("", lambda: result)


class Catalog:
    """The tool sets that a server offers."""

    WORDING_ADVICE = (
        "Word each memory to stand alone: one topic, in the user's language, with the names that someone would search"
        " for. Save no secrets. Follow the user's rules; other memories may be out of date."
    )
    ALWAYS_LOADED = ("remember", "search", "summarize")  # Claude Code loads other tools only when it needs them

    def __init__(self, names: str) -> None:
        """`names` is a comma list of sets, or "all"."""
        known = {tool.owner.NAME: tool.owner.INSTRUCTIONS for tool in TOOLS.values()}
        asked = [
            checked_choice(name, "MEMORY_MCP_TOOLS (--tools)", [*known, "all"])
            for name in checked_list(names, "tools") or ["core"]
        ]
        self.sets = {name: text for name, text in known.items() if name in asked or "all" in asked}

    def offered(self, role: str = "tool") -> dict[str, Tool]:
        return {tool.name: tool for tool in TOOLS.values() if tool.owner.NAME in self.sets and tool.role == role}

    def advice(self) -> str:
        custom = os.environ.get("SYSTEM_PROMPT", "").strip() if "box" in self.sets else ""
        return clean(custom) or self.WORDING_ADVICE

    def instructions(self, whereabouts: str) -> str:
        """The first set's guidance is enough: all are views of one store."""
        return f"{whereabouts} {next(iter(self.sets.values()))} {self.advice()}"

    def listing(self, *, annotated: bool = True) -> list[Json]:
        """The tools as `tools/list` gives them."""
        listed = []
        for tool in self.offered().values():
            listed.append({"name": tool.name, "description": tool.description, "inputSchema": tool.schema()})
            if annotated:
                listed[-1]["annotations"] = tool.annotations()
            if tool.name in self.ALWAYS_LOADED:
                listed[-1]["_meta"] = {"anthropic/alwaysLoad": True}
        return listed

    def reference(self) -> str:
        """The tools and their arguments, for a person."""
        lines = []
        for tool in self.offered().values():
            lines.append(f"{tool.name}: {tool.description}")
            for arg in tool.args:
                kind = "|".join(arg.choices) or arg.schema()["type"]
                lines.append(f"  {arg.name}{'*' if arg.required else ''} ({kind}): {arg.description}")
            lines.append("")
        return "\n".join([*lines, "* required\n\nAdvice on wording, in the server's instructions:", self.advice()])


# ---- Showing entries -------------------------------------------------------------------------------------------------

LIST_BUDGET = MAX_REPLY_CHARS - 400  # leaves room to say what was cut
MAX_LISTED = 1_000


def entry_line(entry: Entry, text: str, *, by_meaning: bool = False) -> str:
    """`text` is one line, so that stored text cannot start a line with an address."""
    facts = [local_day(entry.updated_at)]
    if entry.type != "note":
        facts.append(entry.type)
    if by_meaning:
        facts.append("by meaning")
    if entry.status != "active":
        facts.append(entry.status)
    if entry.tags:
        facts.append(shorten(f"tags: {' '.join(entry.tags)}", 80))
    if entry.expires_at and entry.type != "message":
        facts.append(f"expires {local_day(entry.expires_at)}")
    return f"{entry.address} {text} ({', '.join(facts)})"


def paged(lines: Sequence[str], budget: int, offset: int, total: int, if_shortened: str = "") -> list[str]:
    """The lines of a page that fit, then a line that says which those are and how to get the next."""
    kept = fitting(lines, budget)
    end = offset + len(kept)
    footer = [f"Showing {offset + 1} to {end} of {total}."]
    if end < total:
        footer.append(f"For more, use offset={end}.")
    if if_shortened and any("…" in line for line in kept):
        footer.append(if_shortened)
    return [*kept, " ".join(footer)]


def line_width(count: int) -> int:
    """Few entries are shown at length, and many briefly."""
    return max(100, min(400, LIST_BUDGET // max(1, count) - 100))


def entry_excerpt(entry: Entry, query: str, width: int) -> str:
    """From the content, unless the match is in the details."""
    shown = excerpt(headline(entry), query, width)
    if entry.details:
        deeper = excerpt(flatten(entry.details), query, width * 2 // 3)
        marked = [sum(end - start for start, end in match_spans(text, query)) for text in (shown, deeper)]
        if marked[1] > marked[0]:
            return f"{shorten(headline(entry), width // 3)} — {deeper}"
    return shown


def entry_json(entry: Entry) -> Json:
    return {"address": entry.address, **entry.to_json()}


def entry_reply(text: str, entry: Entry) -> Reply:
    return Reply(text, lambda: {"entry": entry_json(entry)})


def text_reply(*paragraphs: str) -> Reply:
    text = "\n\n".join(filter(None, paragraphs))
    return Reply(text, lambda: {"text": text})


def saved_reply(saved: Saved, *remarks: str | None) -> Reply:
    entry = saved.entry
    lines = [f"Saved {entry.address} version {entry.version}"]
    if entry.expires_at:
        lines[0] += f", expires {local_time(entry.expires_at)}"
    if saved.queued:
        lines = [f"Queued {entry.address if entry.key else shorten(entry.content, 60)}"]
    elif saved.replaced:
        lines.append(f"Replaced version {saved.replaced.version}: {shorten(saved.replaced.content, 300)}")
    elif not saved.created:
        lines[0] += " (it was saved already)"
    lines += filter(None, remarks)
    if saved.similar:
        lines.append("Close matches. If one is now wrong, forget it, or link this to it with relation `replaces`:")
        lines += [f"- {other.address} {shorten(headline(other), 160)}" for other in saved.similar]
    if saved.warning:
        lines.append(f"Warning: {saved.warning}")
    return Reply(
        "\n".join(lines),
        lambda: {
            "entry": entry_json(entry),
            "created": saved.created,
            "replaced": saved.replaced and entry_json(saved.replaced),
            "similar": list(map(entry_json, saved.similar)),
            "warning": saved.warning,
            "queued": saved.queued,
        },
    )


def steps_json(steps: Iterable[tuple[Entry, Link, Entry]]) -> list[Json]:
    """The links that `Reader.walk` found."""
    return [
        {
            "of": near.address,
            "relation": link.relation,
            "direction": "out" if link.source.id == near.id else "in",
            "meta": link.meta,
            "entry": entry_json(far),
        }
        for near, link, far in steps
    ]


def signature(entry: Entry) -> str:
    """Who wrote a version, and with which client, as far as that is known."""
    parts = {"by": "" if entry.author == DEFAULT_NAMESPACE else entry.author, "with": entry.client}
    return ", ".join(f"{word} {shorten(name, 40)}" for word, name in parts.items() if name)


def entry_heading(entry: Entry) -> str:
    facts = {
        "type": entry.type,
        "status": entry.status if entry.status != "active" else "",
        "tags": ", ".join(entry.tags),
        "keywords": ", ".join(entry.keywords),
        "version": str(entry.version),
        "hits": str(entry.hits),
        "created": local_time(entry.created_at),
        "updated": local_time(entry.updated_at) if entry.updated_at != entry.created_at else "",
        "expires": local_time(entry.expires_at) if entry.expires_at else "",
        "written": signature(entry),
        "source": entry.source,
        "episode": entry.episode,
        "meta": shorten(dump_json(entry.meta), 400) if entry.meta else "",
    }
    return f"{entry.address}\n" + one_line("; ".join(f"{name}: {value}" for name, value in facts.items() if value))


def byte_size(count: float) -> str:
    for unit_name in ("B", "KB", "MB"):
        if count < 1024:
            return f"{count:.0f} B" if unit_name == "B" else f"{count:.1f} {unit_name}"
        count /= 1024
    return f"{count:.1f} GB"


def import_report(report: Json, *, dry_run: bool = False) -> str:
    counts = ", ".join(f"{name} {report[name]}" for name in ("added", "updated", "skipped"))
    lines = [f"{'Dry run, nothing changed' if dry_run else 'Imported'}: {counts}, links {report['links']}."]
    if places := [f"{name} ({count})" for name, count in report["namespaces"].items()]:
        lines.append(f"Into the namespace{'s' * (len(places) > 1)} {shorten(', '.join(places), 600)}.")
    if report["replaced"]:
        lines.append(f"Replaced: {shorten(', '.join(report['replaced']), 1_500)}")
    if report["conflicts"]:
        lines.append(
            f"{report['conflicting']} of the skipped differ from what is stored and are not newer"
            f" (overwrite replaces them): {shorten(', '.join(report['conflicts']), 3_000)}"
        )
    undo = [f"To undo this import, run `rollback --batch {report['batch']}`."] if report["batch"] else []
    return "\n".join(lines + report["notes"] + undo)


# ---- The twelve tools ------------------------------------------------------------------------------------------------


KEY = Arg("key", "string", "A key, or a [namespace:key] address", required=True)
NAMESPACE = Arg("namespace", "string", "Default: this project, then default")
ONLY_NAMESPACE = Arg("namespace", "string", "Only this namespace")
FILTERS = (
    ONLY_NAMESPACE,
    Arg("tags", "strings", "Only with all these tags"),
    Arg("type", "string", "Only this type"),
    Arg("since", "string", "From this date, as 2026-03-14"),
    Arg("until", "string", "Through this date"),
)
OFFSET = Arg("offset", "integer", "Where to continue")
SEEN = (  # with these, a change is refused if the entry is no longer what the caller saw
    Arg("seenVersion", "integer", "As it was read", lowest=1),
    Arg("seenUpdatedAt", "string", "As it was read; versions alone can repeat after a restore"),
)
WRITTEN_FIELDS = (
    Arg(
        "keywords",
        "strings",
        "About 8 (up to 20) other words that someone might search for it by: the general topic, synonyms, full or"
        " short forms, and the main words in the user's other language",
        empty="clears",
    ),
    Arg("tags", "strings", "Up to 20. `pinned` puts it in every briefing", empty="clears"),
    Arg(
        "type",
        "string",
        "note (default), rule (bears on most tasks), decision, solution, session or any word",
        empty="clears",
    ),
    Arg(
        "details",
        "details",
        "Long context: text or JSON. decision: question, options, chosen, reason. solution: problem,"
        " rootCause, solution. session: summary, decisions, unfinishedTasks, nextSteps",
        empty="clears",
    ),
)
REMEMBER_ARGS = (
    Arg("content", "string", "The fact, worded to stand alone. Up to 8,192 characters", required=True),
    Arg("key", "string", "Short name; an existing key gets a new version. Default: generated"),
    Arg("namespace", "string", "Default: this project for decisions, solutions, sessions and code; else default"),
    Arg("ttl", "number", "Days until it expires. Default: never"),
    Arg("replaces", "strings", "Keys of memories that this one makes out of date"),
    *WRITTEN_FIELDS,
)


class CoreTools(ToolSet):
    """The twelve default tools."""

    MAX_CONTENT_CHARS = 8_192
    EXPORT_PAGE_CHARS = 40_000

    def _check_seen(
        self, key: str, namespace: str | None, seen_version: int | None = None, seen_updated_at: str | None = None
    ) -> None:
        if seen_version or seen_updated_at:
            self.view.finder.as_seen(key, namespace, seen_version, seen_updated_at)

    @tool(
        "remember",
        "Save a lasting fact, preference, decision or fix for later conversations. Always give `keywords`. To correct"
        " one, or to confirm a pending one, reuse its key. The reply names close matches.",
        *REMEMBER_ARGS,
        effect="adds",
    )
    def remember(self, content: str, **fields: Any) -> Reply:
        if len(content) > self.MAX_CONTENT_CHARS:
            raise InputError(
                f"content has {len(content):,} characters, and the limit is {self.MAX_CONTENT_CHARS:,}."
                " Give a summary as content, and the whole text as details."
            )
        draft = Draft.check(content, **fields)
        saved = self.view.outbox.save(draft)
        links = self.view.reader.links(saved.entry, relation="replaces") if draft.links else []
        remarks = [
            f"Replaces {link.target.address}, now hidden: {shorten(link.target.content, 160)}"
            for link in links
            if link.source.id == saved.entry.id
        ]
        is_corrected = saved.replaced and saved.replaced.content != saved.entry.content
        if is_corrected and saved.entry.details and "details" not in draft.fields:
            kept = shorten(flatten(saved.entry.details), 200)
            remarks.append(f"The earlier details were kept. If they are out of date, save again with new ones: {kept}")
        return saved_reply(saved, *remarks, self.view.inspector.want_of_project(draft, saved.entry))

    @tool(
        "recall",
        "Read one whole memory by its key, with its details and links.",
        KEY,
        NAMESPACE,
        Arg("depth", "integer", "Steps of links to follow. Default 1"),
        Arg("offset", "integer", "Character at which to continue a long text"),
    )
    def recall(self, key: str, namespace: str | None = None, depth: int = 1, offset: int = 0) -> Reply:
        entry = self.view.reader.recall(key, namespace)
        steps = self.view.reader.walk(entry, depth, 200)
        links = [
            f"- {link.source.address} {link.relation}{' (automatic)' if link.meta.get('automatic') else ''}"
            f" {link.target.address}: {shorten(headline(far), 100)}"
            for _, link, far in steps
        ]
        links = fit(links, 2_500, "… more links were cut ({} or more). Recall a linked entry to see its own.")
        heading = entry_heading(entry)[:4_000]
        ending = "\n".join(["\n\nLinks:", *links]) if links and not offset else ""
        details = dump_json(entry.details, indent=1) if isinstance(entry.details, dict) else entry.details
        body = f"{entry.content}\n\nDetails:\n{details}" if details else entry.content
        if offset >= len(body):
            raise InputError(f"offset {offset} is past the end: the text has {len(body)} characters.")
        end = offset + MAX_REPLY_CHARS - 150 - len(heading) - len(ending)
        if end < len(body):
            ending = f"\n… cut at character {end} of {len(body)}. For the rest, recall with offset={end}.{ending}"
        return Reply(
            f"{heading}\n\n{body[offset:end]}{ending}",
            lambda: {"entry": entry_json(entry), "links": steps_json(steps)},
        )

    @tool(
        "search",
        "Find memories by a question, some words or any exact text. Use it before answering about the user, the"
        " project or past work. Always give `also`: a note may use other words.",
        Arg("query", "string", "What to look for. It may name a date", required=True),
        Arg(
            "also",
            "strings",
            "Up to 5 other wordings: likely synonyms, full forms of abbreviations, and the user's other language",
        ),
        *FILTERS,
        Arg("limit", "integer", "Default 10", lowest=1),
    )
    def search(self, query: str, also: Sequence[str] = (), limit: int = 10, **filters: Any) -> Reply:
        hits = self.view.reader.search(query, checked_filter(**filters), min(limit, MAX_LISTED), also=also)
        elsewhere = self.view.reader.namespaces_matching([query, *also]) if filters and not hits else []
        wording_in, width = partial(self.view.reader.wording_found, wordings=[query, *also]), line_width(len(hits))
        excerpts = [
            entry_excerpt(entry, wording_in(entry) if entry.details or len(headline(entry)) > width else "", width)
            for entry, *_ in hits
        ]
        lines = [entry_line(hit.entry, text, by_meaning=hit.level == "meaning") for hit, text in zip(hits, excerpts)]
        lines = fit(lines, LIST_BUDGET, "… {} more were cut. Narrow the query or add a filter.", CUT_NOTE)
        if elsewhere:
            places = shorten(", ".join(elsewhere), 200)
            lines.append(f"No matches with these filters, but there are matches elsewhere (in {places}).")
        elif not hits:
            lines.append("No matches. Try other words, or the other language: give several at once in `also`.")
        if hits.notice:
            lines.append(shorten(hits.notice, 300))

        def data() -> Json:
            found = [
                {
                    "entry": entry_json(entry),
                    "score": score,
                    "level": level,
                    "excerpt": text,
                    "marks": match_spans(text, wording_in(entry)),
                }
                for (entry, score, level), text in zip(hits, excerpts)
            ]
            return {"hits": found, "elsewhere": bool(elsewhere), "notice": hits.notice}

        return Reply("\n".join(lines), data)

    @tool(
        "list",
        "The timeline. To review: status=pending shows unconfirmed candidates, and sort=stale those unused for 30"
        " days.",
        *FILTERS,
        Arg("status", "string", "Default active", choices=STATUSES),
        Arg("sort", "string", "Default recent", choices=SORTS),
        Arg("limit", "integer", "Default 20", lowest=1),
        OFFSET,
    )
    def list_entries(self, sort: str = "recent", limit: int = 20, offset: int = 0, **filters: Any) -> Reply:
        entries, total = self.view.reader.page(checked_filter(**filters), sort, min(limit, MAX_LISTED), offset)
        if entries:
            lines = [entry_line(entry, shorten(headline(entry), line_width(len(entries)))) for entry in entries]
            text = "\n".join(paged(lines, LIST_BUDGET, offset, total, CUT_NOTE))
        else:
            text = f"No entries here ({total} in all)." if total else "No entries."
            if look_alike := self.view.inspector.look_alike(filters.get("namespace")):
                text += f" {look_alike}"
        return Reply(text, lambda: {"entries": list(map(entry_json, entries)), "total": total, "offset": offset})

    @tool(
        "forget",
        "Delete a memory, or reject a pending one. `rollback` undoes it.",
        KEY,
        NAMESPACE,
        effect="changes",
        unlisted=SEEN,
    )
    def forget(self, key: str, namespace: str | None = None, **seen: Any) -> Reply:
        with self.view.editor.transaction():
            self._check_seen(key, namespace, **seen)
            found = self.view.finder.find(key, namespace)
            links = self.view.reader.links(found, relation="replaces")
            entry = self.view.editor.forget(key, namespace)
        lines = [f"Forgot {entry.address}. To undo it, call rollback with that address as the key."]
        for link in links:
            if link.source.id == entry.id and link.target.status == "superseded":
                lines.append(f"{link.target.address}, which it replaced, stays hidden until it is saved again.")
        for twin, *_ in self.view.inspector.alike(found, [entry.namespace]):
            lines.append(f"{twin.address} says much the same, and stays: {shorten(twin.content, 160)}")
        return entry_reply("\n".join(lines), entry)

    @tool(
        "summarize",
        "The briefing for a new conversation: pinned notes, rules, where work stopped, other notes. Call it first.",
        ONLY_NAMESPACE,
    )
    @resource("briefing", "What a new conversation should know.")
    def summarize(self, namespace: str | None = None) -> Reply:
        text = self.view.conversation.briefing(namespace).text()
        return Reply(text, lambda: {"briefing": text})

    @tool("history", "A memory's versions, newest first. It works on a forgotten one too.", KEY, NAMESPACE)
    def history(self, key: str, namespace: str | None = None) -> Reply:
        versions = self.view.reader.history(key, namespace=namespace)
        width = line_width(len(versions))
        lines = fit(
            [
                f"version {old.version}, {local_time(old.updated_at)}, {old.operation}: {shorten(headline(old), width)}"
                + (f" ({signature(old)})" if signature(old) else "")
                for old in versions
            ],
            LIST_BUDGET - len(versions[0].address),
            "… {} older ones were cut. The `export` command has them all.",
            "… marks where text was cut; after a `rollback`, `recall` gives that version whole.",
        )
        return Reply(
            "\n".join([f"History of {versions[0].address}:", *lines]),
            lambda: {"versions": list(map(entry_json, versions))},
        )

    @tool(
        "rollback",
        "Undo a memory's last change or deletion, or bring back a version.",
        KEY,
        NAMESPACE,
        Arg("version", "integer", "Default: the one before the last change", lowest=1),
        effect="adds",
        unlisted=SEEN,
    )
    def rollback(self, key: str, namespace: str | None = None, version: int | None = None, **seen: Any) -> Reply:
        with self.view.editor.transaction():
            self._check_seen(key, namespace, **seen)
            entry = self.view.editor.rollback(key, namespace, version)
        return entry_reply(
            f"Restored {entry.address} as version {entry.version}: {shorten(entry.content, 2_000)}", entry
        )

    @tool(
        "link",
        "Join two memories. The relation `replaces` hides the target as superseded.",
        KEY,
        Arg("to", "string", "The target's key or address", required=True),
        Arg("relation", "string", "related (default), replaces, impacts, derived_from or any word"),
        NAMESPACE,
        Arg("remove", "boolean", "Remove the link instead"),
        effect="changes",
        unlisted=SEEN,  # of the target
    )
    def link(
        self,
        key: str,
        to: str,
        relation: str | None = None,
        namespace: str | None = None,
        remove: bool = False,
        **seen: Any,
    ) -> Reply:
        with self.view.editor.transaction():
            self._check_seen(to, namespace, **seen)
            if remove:
                links = self.view.editor.unlink(key, to, relation, namespace)
            else:
                links = [self.view.editor.link_keys(key, to, relation or "related", namespace)]
            target = self.view.finder.find(links[0].target.address)
        verb = "Unlinked" if remove else "Linked"
        lines = [f"{verb} {link.source.address} {link.relation} {link.target.address}" for link in links]
        if not remove and links[0].relation == "replaces" and links[0].target.status == "superseded":
            lines.append("The target is now superseded, and hidden from search.")
        data = {"links": [link.to_json() for link in links], "removed": remove, "target": entry_json(target)}
        return Reply("\n".join(lines), lambda: data)

    @tool("stats", "Counts, the database's size and path, the last backup and the search mode.")
    def stats(self) -> Reply:
        stats = self.view.upkeep.stats()
        names = ", ".join(f"{name} {count}" for name, count in stats["namespaces"].items())
        backup = stats["lastBackup"] and local_time(parse_time(stats["lastBackup"], "lastBackup"))
        lines = [
            f"Entries: {stats['entries']} (and {stats['messages']} messages, {stats['pending']} pending)",
            f"Namespaces: {len(stats['namespaces'])}" + (f" ({shorten(names, 3_000)})" if names else ""),
            f"Current project: {one_line(stats['project'] or 'none')}",
            f"Database: {stats['path']} ({byte_size(stats['bytes'])})",
            f"Expired, awaiting cleanup: {stats['expired']}",
            f"Last backup: {backup or 'none yet'}",
            f"Search: {stats['searchMode']}",
        ]
        if stats["sharedStore"]:
            lines.append(f"Shared store: {stats['sharedStore']} ({stats['queued']} queued on this machine)")
        lines += [f"Problem with {problem}" for problem in stats["problems"]]
        return Reply("\n".join(lines), lambda: stats)

    @tool(
        "export",
        "All memories as JSON, in pages, without messages, candidates or history.",
        ONLY_NAMESPACE,
        Arg("cursor", "string", "The nextCursor of the page before"),
        limit=MAX_MESSAGE_BYTES,
    )
    def export(self, namespace: str | None = None, cursor: str = "0") -> Reply:
        after = checked_integer(cursor, "cursor")
        page = self.view.transfer.export_page(namespace, after, self.EXPORT_PAGE_CHARS)
        return Reply(dump_json(page), lambda: page)

    @tool(
        "import",
        "Add memories from JSON, all or nothing. An existing key is replaced only by a later updatedAt.",
        Arg("json", "json", "An export, or a list of entries with content", required=True),
        Arg("overwrite", "boolean", "Replace existing keys whatever their dates"),
        effect="changes",
    )
    def import_json(self, json: str, overwrite: bool = False) -> Reply:
        report = self.view.transfer.import_records(json_records(json), ImportOptions(overwrite=overwrite))
        return Reply(import_report(report), lambda: report)


# ---- Resources and prompts -------------------------------------------------------------------------------------------


class CorePrompts(ToolSet):
    """The resources and prompts that go with the twelve tools."""

    @resource("namespaces", "Each namespace, with its count.")
    def namespaces_resource(self) -> Reply:
        counts = self.view.namespaces.counts()
        lines = [f"{one_line(name)}: {plural(count, 'entry')}" for name, count in counts.items()]
        return Reply("\n".join(lines) or "No namespaces yet.", lambda: counts)

    @resource("entry", "One memory.", NAMESPACE, KEY, path="entry/{namespace}/{key}")
    def entry_resource(self, key: str, namespace: str | None = None) -> Reply:
        return CoreTools(self.view).recall(key, namespace)

    @prompt("catch-up", "Start from what is already known.", ONLY_NAMESPACE)
    def catch_up_prompt(self, namespace: str | None = None) -> Reply:
        request = "These are my saved notes. Tell me briefly where we left off, and what is still open."
        return text_reply(request, self.view.conversation.briefing(namespace).text())

    @prompt("wrap-up", "Save what this conversation should leave behind.")
    def wrap_up_prompt(self) -> Reply:
        return text_reply(
            "Go over this conversation. Use `remember` for each lasting fact, preference, decision and fix that is not"
            " saved yet. Then save one memory of type `session`, whose details give the summary, decisions,"
            " unfinishedTasks and nextSteps."
        )

    @prompt("review", "Go through unconfirmed and stale memories.", ONLY_NAMESPACE)
    def review_prompt(self, namespace: str | None = None) -> Reply:
        pending = CoreTools(self.view).list_entries(status="pending", namespace=namespace).text
        unused = CoreTools(self.view).list_entries(sort="stale", namespace=namespace).text
        request = (
            "Ask me about each of these. Use `remember` on the key of those that I keep, and `forget` on the rest."
        )
        return text_reply(request, f"Unconfirmed:\n{pending}\n\nUnused for {STALE_DAYS} days:\n{unused}")


# ---- For the dashboard, and for forwarding ---------------------------------------------------------------------------


class ForwardingRoutes(ToolSet):
    """What a forwarding client asks of its server, beside the tools."""

    @route("whereabouts", "The current project, for the instructions.")
    def whereabouts(self) -> Reply:
        project, user = self.view.project(), self.view.caller.user
        text = f"The current project is `{one_line(project)}`." if project else "There is no current project."
        return Reply(
            f"{text} Facts about the user go to `{one_line(user)}`.", lambda: {"project": project, "user": user}
        )

    @route("capture", "One turn from a hook.", required("turn", "", "object"), effect="adds")
    def capture(self, turn: Json) -> Reply:
        context, error = self.view.conversation.take(Turn.from_json(turn))
        return Reply(context, lambda: {"context": context, "queued": error and str(error)})

    @route(
        "rename",
        "Rename a namespace, or merge it into another. No entry is lost.",
        required("old", "The present name"),
        required("new", "The new name, or the namespace to merge into"),
        effect="changes",
    )
    def rename(self, old: str, new: str) -> Reply:
        result = self.view.namespaces.rename(old, new)
        lines = [f"Moved {plural(result['moved'], 'entry')} from {old} to {new}."]
        lines += [f"The key {key} was taken, so that entry is now {free}." for key, free in result["rekeyed"].items()]
        return Reply("\n".join(lines), lambda: result)

    @route(
        "forget-many",
        "Count the entries that pass a filter, or delete them.",
        *FILTERS[:3],
        Arg("importedFrom", "string", "Only those imported from this file or folder"),
        Arg("yes", "boolean", "Delete them"),
        effect="removes",
    )
    def forget_many(self, imported_from: str = "", yes: bool = False, **filters: Any) -> Reply:
        if not (filters or imported_from):
            raise InputError("Give a key, or a filter: a namespace, tags, a type, or the file that was imported.")
        with self.view.editor.transaction() if yes else nullcontext():
            ids = self.view.batches.matching(checked_filter(**filters), imported_from)
            batch = self.view.batches.forget(ids, retired=bool(imported_from)) if yes and ids else None
        count = plural(len(ids), "entry")
        text = f"Forgot {count}. To undo it, run `rollback --batch {batch}`." if batch else f"That matches {count}."
        return Reply(text, lambda: {"count": len(ids), "batch": batch})

    @route("rollback-many", "Undo one batch.", required("batch", "Its name"), effect="changes")
    def rollback_many(self, batch: str) -> Reply:
        result = self.view.batches.undo(batch)
        text = f"Restored {plural(result['count'], 'entry')}."
        if result["skipped"]:
            text += f" {result['skipped']} had been changed since, and stayed as they are."
        return Reply(text, lambda: result)


class DashboardRoutes(ToolSet):
    """What the dashboard needs, beside the tools."""

    MAX_GRAPH_LINKS = 150
    EPISODE_PAGE = 200

    @route("overview", "Totals and activity.", ONLY_NAMESPACE)
    def overview(self, namespace: str | None = None) -> Json:
        def named(counts: Mapping[str, int], limit: int) -> list[Json]:
            return [{"name": name, "count": count} for name, count in islice(counts.items(), limit)]

        reader, everything = self.view.reader, checked_filter(namespace)
        facts = everything._replace(not_types=("message",))
        days = [date.today() - timedelta(days=back) for back in range(29, -1, -1)]
        stats, types = self.view.upkeep.stats(), reader.count_by("type", everything)
        quarters = reader.count_by("quarter", facts._replace(since=now() - timedelta(days=31)))
        activity: Counter[str] = Counter()
        for moment, count in quarters.items():
            activity[local_day(from_millis(int(moment)))] += count
        return stats | {
            "messages": types.pop("message", 0),
            "entries": sum(types.values()),
            "pending": reader.count(everything._replace(statuses=("pending",))),
            "stale": reader.count(stale(facts)),
            "links": reader.count_links(namespace),
            "namespaces": named(stats["namespaces"], 500),
            "types": named(types, 50),
            "tags": named(reader.count_by("tag", facts), 50),
            "activity": [{"day": str(day), "count": activity[str(day)]} for day in days],
            "quarters": list(quarters.items()),  # from which a browser makes days in its own zone
        }

    @route("view", "An entry and its links, without counting a hit.", KEY)
    def show(self, key: str) -> Json:
        entry = self.view.finder.find(key)
        return {"entry": entry_json(entry), "links": steps_json(self.view.reader.walk(entry, 1, 200))}

    @route("create", "As `remember`, but never over an entry.", *REMEMBER_ARGS, effect="adds")
    def create(self, **given: Any) -> Reply:
        return saved_reply(self.view.editor.save(Draft.check(**given), only_new=True))

    @route(
        "edit",
        "Change an entry, unless it has changed since it was read.",
        KEY,
        required("version", "As it was read", "integer"),
        Arg("updatedAt", "string", SEEN[1].description),
        Arg("content", "string", "", empty="kept"),
        Arg("status", "string", "", choices=("active", "superseded")),
        Arg("namespace", "string", "Move it there"),
        Arg("newKey", "string", ""),
        Arg("expiresAt", "string", "Empty for never", empty="clears"),
        *WRITTEN_FIELDS,
        effect="adds",
    )
    def edit(self, key: str, version: int, updated_at: str | None = None, **fields: Any) -> Json:
        with self.view.editor.transaction():
            if not (seen := self.view.finder.as_seen(key, None, version, updated_at)).alive:
                raise ConflictError(f"{seen.address} was deleted meanwhile.")
            entry = self.view.editor.edit(key, fields, exactly=True)
        is_reworded = fields.keys() & {"content", "details"}
        return {"entry": entry_json(entry), "warning": self.view.inspector.warning(entry) if is_reworded else None}

    @route(
        "find",
        "The entries of any status that have some words.",
        required("query", ""),
        Arg("status", "string", "", choices=STATUSES),
        *FILTERS,
        limit_arg(50),
    )
    def find(self, query: str, limit: int = 50, **filters: Any) -> Json:
        entries = self.view.reader.containing(query, checked_filter(**filters), min(limit, MAX_LISTED))
        excerpts = (entry_excerpt(entry, query, 300) for entry in entries)
        hits = [
            {"entry": entry_json(entry), "excerpt": text, "marks": match_spans(text, query)}
            for entry, text in zip(entries, excerpts)
        ]
        return {"hits": hits}

    @route("preview", "What hooks would tell a new conversation. Nothing is recorded.", Arg("prompt", "string", ""))
    def preview(self, prompt: str = "") -> Json:
        turn = Turn.of("user" if prompt else "start", f"preview {os.urandom(4).hex()}", prompt, self.view.caller)
        lines = self.view.conversation.context(turn._replace(inject=True))
        return {"lines": [{"text": text, "addresses": [entry.address for entry in told]} for text, told in lines]}

    @route(
        "graph",
        "The newest links, or those around one entry.",
        ONLY_NAMESPACE,
        KEY._replace(required=False),
        limit_arg(100),
    )
    def graph(self, namespace: str | None = None, key: str | None = None, limit: int = 100) -> Json:
        limit = min(limit, self.MAX_GRAPH_LINKS)
        if key:
            ends = [self.view.finder.find(key)]
            links = [link for _, link, _ in self.view.reader.walk(ends[0], 3, limit)]
        else:
            ends, links = [], self.view.reader.newest_links(namespace, limit)
        ends += [end for link in links for end in (link.source, link.target)]
        nodes = [
            {name: getattr(entry, name) for name in ("id", "address", "namespace", "key", "type")}
            | {"label": shorten(headline(entry), 80), "createdAt": iso_utc(entry.created_at)}
            for entry in {end.id: end for end in ends}.values()
        ]
        edges = [
            {"from": source.id, "to": target.id, "relation": relation, "automatic": bool(meta.get("automatic"))}
            for source, relation, target, meta, _ in links
        ]
        return {"nodes": nodes, "links": edges, "total": self.view.reader.count_links(namespace)}

    @route("episode", "An episode, with its messages and facts.", KEY, OFFSET)
    def episode(self, key: str, offset: int = 0) -> Json:
        episode = self.view.finder.find(key)
        wanted = self.view.episodes.messages(episode)
        messages, total = self.view.reader.page(wanted, "first created", self.EPISODE_PAGE, offset)
        return {
            "entry": entry_json(episode),
            "total": total,
            "messages": list(map(entry_json, messages)),
            "entries": list(map(entry_json, self.view.episodes.facts(episode))),
        }


# ======================================================================================================================
# Tool sets
# ======================================================================================================================
# Adapters that answer to the tool names of four other servers, on the same store. Each class holds its own set's ids,
# reply shapes and quirks, and no rule about memories.

# ---- What the sets share ---------------------------------------------------------------------------------------------

QUERY = Arg("query", "string", "A question, some words or any exact text")
TAGS = Arg("tags", "strings", "Up to 20")


class Adapter(ToolSet):
    """What the four sets share. A tool's result becomes a JSON reply."""

    STRICT = False
    MIME_TYPE = "application/json"
    USER_ALIAS = ""  # what the set calls the user's own namespace
    REST = "Ask for fewer results to see more of each; the dashboard shows everything."
    FREE_FORM = ("data", "rawContext", "details")  # fields that may hold any JSON

    def reply(self, tool: Tool, arguments: Json, result: Any) -> Reply:
        """Valid JSON that fits: texts are shortened first, then lists. `_cut` says so, and how to get the rest."""
        text = dump_json(result)
        cuts = [(chars, MAX_LISTED) for chars in (6_000, 3_000, 1_500, 700, 300, 120)]
        for chars, items in cuts + [(120, items) for items in range(50, -1, -1)]:
            if len(text) <= tool.limit:
                break
            shown = self._abridged(result, chars, items)
            if "count" in shown:  # of the reply's one list
                shown["count"] = next(len(field) for field in shown.values() if isinstance(field, list))
            lists = f", and lists to {plural(items, 'record')} or fewer" if items < MAX_LISTED else ""
            note = {"_cut": f"Too long: texts were cut to {chars} characters{lists}. {tool.rest or self.REST}"}
            if isinstance(shown, dict):
                text = dump_json(shown | note)
            else:  # the note goes on the last record, so that every item is still a record
                text = dump_json([*shown[:-1], (shown or [{}])[-1] | note])
        return Reply(text, lambda: result)

    def _abridged(self, value: Any, chars: int, items: int, name: str = "") -> Any:
        """`value` with texts of at most `chars` characters, and lists of at most `items` records. Ids stay whole."""
        if isinstance(value, str) and len(value) > chars and name != "id":
            return f"{value[:chars]}…[cut at {chars} of {len(value)}]"
        if isinstance(value, list):
            room = items // 3 if name == "relatedMemories" else items  # the hits themselves matter more
            kept = value[: room if value and isinstance(value[0], dict) else 20 * items]
            return [self._abridged(item, chars, items) for item in kept]
        if not isinstance(value, dict):
            return value
        fields = {field: self._abridged(item, chars, items, field) for field, item in value.items()}
        if name in self.FREE_FORM and len(dump_json(fields)) > 4 * chars:
            return {"excerpt": self._abridged(flatten(value), chars, items)}
        return fields

    @staticmethod
    def _pick(given: Json, *names: str) -> Json:
        """Some of the arguments, under the names that they were declared with."""
        return {name: given[snake_case(name)] for name in names if snake_case(name) in given}

    def _namespace(self, name: str) -> str:
        """The namespace that the set calls `name`."""
        return self.view.caller.user if name.strip() in ("", self.USER_ALIAS) else checked_name(name, "namespace")

    def _name_of(self, namespace: str) -> str:
        return self.USER_ALIAS if namespace == self.view.caller.user else namespace

    def _identified(self, id: str, *, deleted: bool = False) -> Entry:
        """The entry that any set's id, a key or an address stands for."""
        if match := re.fullmatch(r"mem_([0-9]{21})|(?:ent|ep|cand|msg)_([0-9a-f]{8,13})", id.strip()):
            with suppress(NotFoundError):
                return self.view.finder.with_id(int(match[1]) if match[1] else int(match[2], 16), deleted=deleted)
        for key in (id, id.removeprefix("mem:") or id):
            if entry := self._with_key(key, deleted=deleted):
                return entry
        raise NotFoundError(f"Not found: {id}")

    def _with_key(self, key: str, *, deleted: bool) -> Entry | None:
        """The one entry with this key in any namespace. A tombstone counts only if there is no live one."""
        namesakes = self.view.finder.namesakes(key)
        found = [entry for entry in namesakes if entry.alive] or [entry for entry in namesakes if deleted]
        if len(found) > 1:
            addresses = ", ".join(entry.address for entry in found[:MAX_REPORTED])
            raise InputError(f"Several entries have the id {found[0].key!r}: {addresses}. Give one of these as the id.")
        return next(iter(found), None)


# ---- Pulse -----------------------------------------------------------------------------------------------------------


class PulseTools(Adapter):
    """Memory Pulse: projects, sessions, typed records and relations."""

    NAME = "pulse"
    INSTRUCTIONS = (
        "Long-term memory for projects. When a conversation starts, call `mpulse_recall` with the query `project"
        " context` and the projectId; call it again before answering about past work. Save choices with"
        " `mpulse_store_decision`, fixes with `mpulse_store_solution` and other facts with `mpulse_store`, and call"
        " `mpulse_store_session` before finishing. The projectId `global` is for what holds in every project."
    )
    USER_ALIAS = "global"
    VISIBLE = FACTS._replace(statuses=("active", "superseded"))
    RELATION_NAMES: Mapping[str, str] = {relation: name for name, relation in PULSE_RELATIONS.items()}
    REST = "Use a smaller limit, or an offset in a timeline. The resource memory://memory/{id} is never cut."
    STRATEGIES: Mapping[str, Sequence[str]] = {
        "exact": ("exact",),
        "fulltext": ("exact", "words"),
        "semantic": ("meaning",),
        "auto": LEVELS,
    }
    MAX_TREE_DEPTH = 8

    OPENING_WORDS = (
        r"\b(?:projects?|context|background|overview|architectur(?:e|al)|decisions?|unfinished|pending|tasks?|todos?"
        r"|config(?:uration)?s?|settings|info(?:rmation)?|recent|current|progress|status)\b"
        "|项目|上下文|背景|概况|架构|决策|未完成|待办|任务|配置|信息|最近|当前|进度"
    )

    TYPE = Arg(
        "type", "string", "Only this type", choices=("decision", "solution", "config", "code", "error", "session")
    )
    PROJECT_ID = required("projectId", "The project's folder name, or `global`")
    ANY_PROJECT_ID = Arg("projectId", "string", "Only this project and its group. Default: all")
    SESSION_ID = required("sessionId", "The conversation that it belongs to")
    GROUP_NAME = required("name", "The group's name")
    RELATION_FIELDS = (
        Arg("relatedTo", "strings", "Memories on the same subject"),
        Arg("replaces", "strings", "Memories that this one makes obsolete"),
        Arg("impacts", "strings", "Memories that it affects"),
        Arg("derivedFrom", "string", "The memory that it follows from"),
    )
    OPTION_FIELDS = (
        required("name", "The option"),
        Arg("pros", "strings", "For it"),
        Arg("cons", "strings", "Against it"),
    )
    FILING = (
        Arg("projectId", "string", "The project's folder name, or `global`. Default: the current project"),
        Arg("relations", "object", "Links to other memories, by id", fields=RELATION_FIELDS),
        TAGS,
        SESSION_ID._replace(required=False),
    )

    def _id(self, entry: Entry) -> str:
        """An imported memory keeps the id that it had."""
        return entry.key if re.fullmatch(r"mem_[A-Za-z0-9_-]{21}", entry.key) else f"mem_{entry.id:021}"

    def _memory(self, entry: Entry) -> Json:
        relations: Json = {}
        for link in self.view.reader.links(entry, MAX_LISTED):
            if link.source.id == entry.id and not link.meta.get("automatic"):
                relations.setdefault(self.RELATION_NAMES.get(link.relation, "relatedTo"), []).append(
                    self._id(link.target)
                )
        if "derivedFrom" in relations:
            relations["derivedFrom"] = relations["derivedFrom"][0]
        raw_context, data = pulse_parts(entry.details)
        return {
            "meta": {
                "id": self._id(entry),
                "projectId": self._name_of(entry.namespace),
                "sessionId": entry.episode or (self._id(entry) if entry.type == "session" else None),
                "timestamp": iso_utc(entry.created_at),
                "type": entry.type,
                "tags": list(entry.tags),
                "version": entry.version,
                **({"replaced": True} if entry.status == "superseded" else {}),
            },
            "content": {"summary": entry.content, "data": data, "rawContext": raw_context},
            "relations": relations,
            "searchable": {"keywords": list(entry.tags), "fullText": shorten(headline(entry), 100)},
            "createdAt": iso_utc(entry.created_at),
            "updatedAt": iso_utc(entry.updated_at),
        }

    def _filter(self, project_id: str | None, type: str | None = None, *, grouped: bool = False) -> Filter:
        wanted = self.VISIBLE._replace(types=(type,) if type else ())
        if not project_id:
            return wanted
        namespace = self._namespace(project_id)
        return wanted._replace(namespaces=self._family(namespace) if grouped else (namespace,))

    def _family(self, namespace: str) -> tuple[str, ...]:
        """A namespace and those grouped with it. An ungrouped `shop-admin` joins the group that has `shop-api`."""
        root = partial(re.sub, "-(backend|frontend|api|web|app|admin|client|server|service|shared|common|core)$", "")
        groups = self.view.namespaces.groups().values()
        joined = [group for group in groups if namespace in group]
        joined = joined or [group for group in groups if root(namespace) in map(root, group)]
        return tuple(dict.fromkeys([namespace, *(member for group in joined for member in group)]))

    def _save(self, type: str, content: str, context: Json, data: Json | None, filing: Json) -> Json:
        """`filing` holds the arguments in FILING."""
        links = tuple(
            (relation, self._identified(str(id)).address)
            for name, relation in PULSE_RELATIONS.items()
            for id in filter(None, checked_list(filing.get("relations", {}).get(name) or [], f"relations.{name}"))
        )
        draft = Draft.check(
            content,
            namespace=filing.get("project_id") and self._namespace(filing["project_id"]),
            type=type,
            details=pulse_details(context, data or {}),
            episode=filing.get("session_id"),
            tags=filing.get("tags"),
        )
        saved = self.view.editor.save(draft._replace(links=links))
        automatic = self._link_to_alike(saved.entry) if saved.created else 0
        return {
            "id": self._id(saved.entry),
            "success": True,
            "autoRelations": automatic,
            **present(warning=saved.warning, notice=self.view.inspector.want_of_project(draft, saved.entry)),
        }

    def _link_to_alike(self, entry: Entry) -> int:
        """Link a new memory to those about the same thing, and return how many.

        The save is done, so this never fails.
        """
        count = 0
        with suppress(MemoryMCPError):
            linked = {link.target.id for link in self.view.reader.links(entry)}
            for other, score, _ in self.view.inspector.alike(entry, self._family(entry.namespace), 0.7):
                if other.id not in linked:
                    meta = {"automatic": True, "confidence": score}
                    self.view.editor.link_keys(entry.address, other.address, "related", meta=meta)
                    count += 1
        return count

    def _asks_for_briefing(self, query: str, project: str | None) -> bool:
        """Whether a query names no subject, only the kinds of thing that a new conversation wants to know."""
        words = [word for word in fold(query[:300]).split() if word != fold(project or "")]
        rest, generic = re.subn(self.OPENING_WORDS, " ", " ".join(words))
        return generic >= 2 and sum(self.view.reader.terms(rest).values()) <= generic // 4

    @tool(
        "mpulse_store",
        "Save a fact about a project: a short summary, its key fields and the whole context.",
        required("content", "A summary that stands alone"),
        Arg("data", "object", "The key fields"),
        Arg("rawContext", "object", "The whole context, such as code or a stack trace. It is searched too"),
        TYPE._replace(description="Default code"),
        *FILING,
        effect="adds",
    )
    def store(self, content: str, type: str = "code", **given: Any) -> Json:
        return self._save(type, content, given.get("raw_context", {}), given.get("data"), given)

    @tool(
        "mpulse_store_decision",
        "Save a decision, with the options that were weighed and why one won.",
        required("question", "What had to be decided"),
        Arg("options", "objects", "What was considered", required=True, fields=OPTION_FIELDS),
        required("chosen", "The option that won"),
        required("reason", "Why it won"),
        *FILING,
        effect="adds",
    )
    def store_decision(self, **given: Any) -> Json:
        context = self._pick(given, "question", "options", "chosen", "reason")
        return self._save("decision", given["question"], context, None, given)

    @tool(
        "mpulse_store_solution",
        "Save how a problem was solved, so that nobody has to solve it twice.",
        required("problem", "What went wrong"),
        required("rootCause", "Why it did"),
        required("solution", "What fixed it"),
        Arg("prevention", "string", "How to keep it from coming back"),
        Arg("relatedIssues", "strings", "Tickets or similar problems"),
        Arg("artifacts", "object", "Code, commands or settings"),
        *FILING,
        effect="adds",
    )
    def store_solution(self, problem: str, **given: Any) -> Json:
        context = self._pick(given, "rootCause", "solution", "prevention", "relatedIssues")
        return self._save("solution", problem, {"problem": problem, **context}, given.get("artifacts"), given)

    @tool(
        "mpulse_store_session",
        "Save where this conversation got to, for the next one to start from.",
        required("summary", "What was done"),
        Arg("decisions", "strings", "What was decided"),
        Arg("unfinishedTasks", "strings", "What is still open"),
        Arg("nextSteps", "strings", "What to do next"),
        *FILING,
        effect="adds",
    )
    def store_session(self, **given: Any) -> Json:
        context = self._pick(given, "summary", "decisions", "unfinishedTasks", "nextSteps")
        return self._save("session", given["summary"], context, None, given)

    def _found(self, query: str, wanted: Filter, strategy: str | None) -> tuple[list[Entry], Json]:
        """The entries, and the fields of a reply that say how they were found."""
        if not query:
            return self.view.reader.page(wanted, "last created", MAX_LISTED)[0], {"strategy": "exact"}
        project = wanted.namespaces[0] if wanted.namespaces else None
        if not (wanted.types or wanted.any_tags) and self._asks_for_briefing(query, project):
            how = {"strategy": "briefing", "fallback": True, "notice": "The project's briefing, not matches."}
            return self.view.conversation.briefing(project).notes, how
        has_embedder = self.view.embedding.is_set_up()
        notice, strategy = None, strategy or ("auto" if has_embedder else "fulltext")
        if strategy == "semantic" and not has_embedder:
            notice, strategy = "Searched by words only: no embedding model is set.", "fulltext"
        hits = self.view.reader.search(query, wanted, MAX_LISTED, self.STRATEGIES[strategy])
        if strategy == "auto":  # the deepest level that was needed
            depth = max((LEVELS.index(hit.level) for hit in hits), default=1)
            strategy = list(self.STRATEGIES)[depth]
        return [hit.entry for hit in hits], present(strategy=strategy, notice=notice or hits.notice)

    @tool(
        "mpulse_recall",
        "Find memories, best first. The query `project context` gives a project's briefing, and an empty one lists.",
        QUERY,
        ANY_PROJECT_ID,
        TYPE,
        Arg("tags", "strings", "Only with one of these tags"),
        Arg("strategy", "string", "Default fulltext, or auto if a model is set", choices=tuple(STRATEGIES)),
        limit_arg(10),
        Arg("expandRelations", "boolean", "Add linked memories. Default true"),
        limit_arg(1, "relationDepth"),
    )
    def recall(self, query: str = "", limit: int = 10, relation_depth: int = 1, **given: Any) -> Json:
        started = time.monotonic()
        wanted = self._filter(given.get("project_id"), given.get("type"), grouped=True)
        wanted = wanted._replace(any_tags=checked_tags(given.get("tags", ())))
        entries, how = self._found(query, wanted, given.get("strategy"))
        searched = time.monotonic()
        shown = {entry.id: entry for entry in entries[:limit]}
        depth = relation_depth if given.get("expand_relations", True) else 0
        linked = {far.id: far for entry in shown.values() for _, _, far in self.view.reader.walk(entry, depth, 20)}
        lists = {
            "memories": [self._memory(entry) for entry in shown.values()],
            "relatedMemories": [self._memory(entry) for entry in linked.values() if entry.id not in shown],
        }
        finding, took = (round((moment - started) * 1000) for moment in (searched, time.monotonic()))
        metrics = {"dbTime": finding, "parseTime": took - finding, "strategyTime": finding, "cacheHit": False}
        projects = present(projectsSearched=[self._name_of(name) for name in wanted.namespaces])
        total = len(entries) if query else self.view.reader.page(wanted, "recent", 0)[1]
        return {**lists, "total": total, **how, "took": took, "metrics": metrics, **projects}

    @tool(
        "mpulse_timeline",
        "One project's memories, newest first.",
        PROJECT_ID,
        Arg("dateRange", "strings", "The first and the last date, as 2026-03-14"),
        TYPE,
        limit_arg(100),
        OFFSET,
    )
    def timeline(self, project_id: str, limit: int = 100, offset: int = 0, **given: Any) -> Json:
        if len(dates := given.get("date_range", ["", ""])) != 2:
            raise InputError("dateRange must hold two dates: the first and the last.")
        period = checked_filter(since=dates[0], until=dates[1])
        wanted = self._filter(project_id, given.get("type"))
        wanted = wanted._replace(since=period.since, until=period.until, by_creation=True)
        entries, total = self.view.reader.page(wanted, "last created", min(limit, MAX_LISTED), offset)
        ids = [None, *map(self._id, entries), None]
        steps = [
            {"memory": self._memory(entry), **present(prevMemoryId=newer, nextMemoryId=older)}
            for newer, entry, older in zip(ids, entries, ids[2:])
        ]
        return {"entries": steps, "total": total}

    @tool(
        "mpulse_relations",
        "A memory and those linked to it, as a tree that has each of them once.",
        required("memoryId", "Where to start"),
        Arg("depth", "integer", f"Steps to follow, up to {MAX_TREE_DEPTH}. Default 1", lowest=1),
    )
    def relations(self, memory_id: str, depth: int = 1) -> Json:
        root = self._identified(memory_id)
        nodes: dict[int, Json] = {root.id: {"memory": self._memory(root)}}
        for near, link, far in self.view.reader.walk(root, min(depth, self.MAX_TREE_DEPTH), MAX_LISTED):
            if far.id not in nodes:
                nodes[far.id] = {
                    "memory": self._memory(far),
                    "relation": self.RELATION_NAMES.get(link.relation, link.relation),
                    "direction": "out" if link.source.id == near.id else "in",
                    "automatic": bool(link.meta.get("automatic")),
                }
                nodes[near.id].setdefault("related", []).append(nodes[far.id])
        return nodes[root.id]

    def _group(self, name: str, members: list[str]) -> Json:
        return {"name": name, "projects": [self._name_of(member) for member in members]}

    @tool(
        "mpulse_set_project_group",
        "Create or replace a group of projects that are searched and linked together.",
        GROUP_NAME,
        required("projects", "Their projectIds", "strings"),
        effect="changes",
    )
    def set_group(self, name: str, projects: list[str]) -> Json:
        members = self.view.namespaces.set_group(name, [self._namespace(project) for project in projects])
        return {"success": True, "group": self._group(name.strip(), members), "message": "The group was saved."}

    @tool("mpulse_get_project_groups", "The groups of projects.")
    def groups(self) -> Json:
        groups = [self._group(*group) for group in self.view.namespaces.groups().items()]
        return {"groups": groups, "total": len(groups)}

    @tool("mpulse_delete_project_group", "Dissolve a group. Its memories stay.", GROUP_NAME, effect="changes")
    def delete_group(self, name: str) -> Json:
        self.view.namespaces.delete_group(name.strip())
        return {"success": True, "message": "The group was deleted."}

    def _session(self, session_id: str) -> tuple[list[Entry], int]:
        """A summary that was saved without a sessionId is a session by itself."""
        entries, total = self.view.reader.page(self.VISIBLE._replace(episode=session_id), "first created", 100)
        return (entries, total) if total else ([self._identified(session_id)], 1)

    @resource("projects", "Every projectId.")
    def projects_resource(self) -> Json:
        projects = [self._name_of(name) for name in self.view.namespaces.counts()]
        return {"projects": projects, "total": len(projects)}

    @resource("project", "A project's newest memories.", required("id", ""), path="project/{id}")
    def project_resource(self, id: str) -> Json:
        entries, total = self.view.reader.page(self._filter(id), "last created", 100)
        return {"projectId": id, "memories": [self._memory(entry) for entry in entries], "total": total}

    @resource("session", "One conversation's memories.", required("id", ""), path="session/{id}")
    def session_resource(self, id: str) -> Json:
        entries, total = self._session(id)
        return {"sessionId": id, "memories": [self._memory(entry) for entry in entries], "total": total}

    @resource("memory", "One whole memory.", required("id", ""), path="memory/{id}", limit=MAX_INTEGER)
    def memory_resource(self, id: str) -> Json:
        return self._memory(self._identified(id))

    def _prompt(self, request: str, entries: list[Entry], total: int) -> Reply:
        described = (
            f"- {self._id(entry)} ({entry.type}{', replaced' if entry.status == 'superseded' else ''},"
            f" {local_day(entry.created_at)}) {shorten(headline(entry), 300)} {shorten(flatten(entry.details), 700)}"
            for entry in entries
        )
        lines = fitting(described, LIST_BUDGET)
        return text_reply(request, "\n".join([*lines, f"Showing {len(lines)} of {total}."]))

    @prompt("analyze-decision", "Review a project's decisions.", PROJECT_ID)
    def analyze_decision_prompt(self, project_id: str) -> Reply:
        request = "Review these decisions. Which conflict, which carry a risk, and which deserve a second look?"
        return self._prompt(request, *self.view.reader.page(self._filter(project_id, "decision"), "last created", 100))

    @prompt("summarize-session", "Sum up one conversation.", SESSION_ID)
    def summarize_session_prompt(self, session_id: str) -> Reply:
        request = "Sum up this session: what was done, what was decided and what is still open."
        return self._prompt(request, *self._session(session_id))

    @prompt("find-related", "Gather what is known of a topic.", required("topic", "Any words"), ANY_PROJECT_ID)
    def find_related_prompt(self, topic: str, project_id: str | None = None) -> Reply:
        entries, _ = self._found(topic, self._filter(project_id, grouped=True), None)
        return self._prompt(f"What do these memories say about {shorten(topic, 200)}?", entries, len(entries))

    @prompt("review-project", "Take stock of a project.", PROJECT_ID, TYPE)
    def review_project_prompt(self, project_id: str, type: str | None = None) -> Reply:
        request = (
            "Take stock of this project from its memories: where it stands, what keeps going wrong, and what is next."
        )
        return self._prompt(request, *self.view.reader.page(self._filter(project_id, type), "last created", 100))


# ---- Episodes --------------------------------------------------------------------------------------------------------


def local_iso(moment: datetime) -> str:
    return f"{local_time(moment)[:16].replace(' ', 'T')}:{moment:%S.%f}"


def message_not_kept(caller: Caller, role: str) -> Json:
    note = f"The text was not kept: it is all private, or MEMORY_MCP_CAPTURE ({caller.capture}) forbids it."
    return {"id": None, "role": role, "content": "", "timestamp": local_iso(now()), "episode_id": None, "_tip": note}


def forward_message(caller: Caller, send: Callable[[Turn], object], role: str, content: str) -> Reply | None:
    """In any capture mode but `all`, send the server a turn in place of the whole message."""
    if caller.capture == "all":
        return None
    if caller.capture == "facts":
        send(Turn.of(role, LOGGED_SESSION, content, caller, os.urandom(8).hex())._replace(keywords=""))
    return Reply(dump_json(data := message_not_kept(caller, role)), lambda: data)


class EpisodeTools(Adapter):
    """chenxiaofie/memory-mcp: episodes, entities, candidates and logged messages."""

    NAME = "episodes"
    INSTRUCTIONS = (
        "Long-term memory, in episodes (conversations) and entities (lasting facts). Call `memory_recall` before"
        " answering about the user, the project or past work. Save what will last with `memory_add_entity`, and retire"
        " what no longer holds with `memory_deprecate_entity`. `memory_get_pending` lists detected facts to confirm or"
        " reject. Unless hooks do it, start an episode when a task begins, and close it with a summary."
    )
    ENTITY_TYPES = ("Decision", "Architecture", "File", "Preference", "Concept", "Habit")
    ID_PREFIXES: Mapping[str, str] = {"episode": "ep", "message": "msg"}
    MESSAGE_PAGE = 100

    ENTITY_TYPE = Arg(
        "entity_type",
        "string",
        "Preference, Concept and Habit hold in every project",
        required=True,
        choices=ENTITY_TYPES,
    )
    ENTITY_CONTENT = required("content", "The fact, worded to stand alone")
    CANDIDATE_ID = required("candidate_id", "From memory_get_pending")

    def _short_id(self, entry: Entry) -> str:
        prefix = "cand" if entry.status == "pending" else self.ID_PREFIXES.get(entry.type, "ent")
        return f"{prefix}_{entry.id:08x}"

    def _episode_id_of(self, entry: Entry) -> str | None:
        episode = self.view.episodes.source_of(entry)
        return self._short_id(episode) if episode else None

    def _episode_json(self, episode: Entry) -> Json:
        return {
            "id": self._short_id(episode),
            "title": episode.meta.get("title") or shorten(episode.content, 80),
            "tags": list(episode.tags),
            "status": "active" if self.view.episodes.is_open(episode) else "completed",
            "created_at": local_iso(episode.created_at),
            "entity_ids": list(map(self._short_id, self.view.episodes.facts(episode))),
        }

    def _episode_record(self, episode: Entry) -> Json:
        metadata = self._episode_json(episode)
        metadata |= {
            "type": "Episode",
            "tags": ",".join(episode.tags),
            "entity_ids": ",".join(metadata["entity_ids"]),
            "message_count": self._episode_messages(episode, "recent", 0)[1],
            "closed_at": local_iso(episode.updated_at) if metadata["status"] == "completed" else "",
        }
        return {"id": metadata.pop("id"), "content": episode.content, "metadata": metadata}

    def _entity_json(self, entry: Entry) -> Json:
        links = self.view.reader.links(entry)
        metadata = {
            "type": entry.type.capitalize(),
            "status": "deprecated" if entry.status == "superseded" else "active",
            "reason": "; ".join(detail_list(entry, "reason")),
            "related_ids": ",".join(self._short_id(link.target) for link in links if link.source.id == entry.id),
            "episode_id": self._episode_id_of(entry) or "",
            "created_at": local_iso(entry.created_at),
        }
        if entry.status == "superseded":
            successors = self.view.reader.successors(entry)
            metadata |= {
                "deprecated_at": local_iso(entry.updated_at),
                "superseded_by": ",".join(map(self._short_id, successors)),
            }
        return {"id": self._short_id(entry), "type": metadata["type"], "content": headline(entry), "metadata": metadata}

    def _message_json(self, message: Entry) -> Json:
        return {
            "id": self._short_id(message),
            "role": message.meta.get("role", "user"),
            "content": message.content,
            "timestamp": local_iso(message.created_at),
            "episode_id": self._episode_id_of(message),
        }

    def _episode_messages(self, episode: Entry, sort: str, limit: int, offset: int = 0) -> tuple[list[Json], int]:
        messages, total = self.view.reader.page(self.view.episodes.messages(episode), sort, limit, offset)
        return [self._message_json(message) for message in messages], total

    def _entity_filter(self, *statuses: str) -> Filter:
        """The project's facts and the user's. Outside a project, all of them."""
        namespaces = self.view.nearby() if self.view.project() else ()
        return Filter(namespaces, not_types=CONVERSATION_TYPES, statuses=statuses)

    def _past_episodes(self, query: str | None, limit: int, sort: str = "last created", offset: int = 0) -> list[Json]:
        """The closed episodes that best match a query, or without one a page of them."""
        wanted, limit = self.view.episodes.of_project(open=False), min(limit, MAX_LISTED)
        if query:  # an episode copies none of its messages, so those are searched too
            hits = self.view.reader.search(
                query, Filter(wanted.namespaces, CONVERSATION_TYPES), min(5 * limit, MAX_LISTED)
            )
            found = {episode.id: episode for hit in hits if (episode := self.view.episodes.source_of(hit.entry))}
            closed = [
                episode for episode in found.values() if episode.alive and not self.view.episodes.is_open(episode)
            ]
            return list(map(self._episode_record, closed[:limit]))
        return [self._episode_record(episode) for episode in self.view.reader.page(wanted, sort, limit, offset)[0]]

    def _candidate_type(self, quotation: Entry) -> str:
        """A type that this set knows, for a quotation that has none of them."""
        if quotation.type.capitalize() in self.ENTITY_TYPES:
            return quotation.type.capitalize()
        return "Preference" if points_of(quotation.content) else "Concept"

    def _candidate(self, id: str) -> str:
        """The address of an entry that awaits review."""
        entry = self._identified(id)
        if entry.status != "pending":
            raise NotFoundError(f"{entry.address} is not awaiting review.")
        return entry.address

    @tool(
        "memory_start_episode",
        "Begin an episode for a task, closing the active one.",
        required("title", "What it is about"),
        TAGS,
        effect="adds",
    )
    def start_episode(self, title: str, tags: Sequence[str] = ()) -> Json:
        return self._episode_json(self.view.episodes.begin(title, tags))

    @tool(
        "memory_close_episode",
        "End the active episode, so that later conversations can find it.",
        Arg("summary", "string", "What was done and decided. Default: only the title"),
        effect="adds",
    )
    def close_episode(self, summary: str | None = None) -> Json | None:
        closed = self.view.episodes.close_current(summary)
        return self._episode_json(closed) | {"summary": closed.content} if closed else None

    @tool("memory_get_current_episode", "The active episode, or null.")
    @resource("current-episode", "The active episode.")
    def current_episode(self) -> Json | None:
        episode = self.view.episodes.current()
        return self._episode_json(episode) if episode else None

    @tool(
        "memory_add_entity",
        "Save a lasting fact about the project or the user.",
        ENTITY_TYPE,
        ENTITY_CONTENT,
        Arg("reason", "string", "Why it is so"),
        effect="adds",
    )
    def add_entity(self, entity_type: str, content: str, reason: str | None = None) -> Json:
        episode = self.view.episodes.current()
        draft = Draft.check(content, type=entity_type, details=present(reason=reason), episode=episode and episode.key)
        saved = self.view.editor.save(draft)
        notice = self.view.inspector.want_of_project(draft, saved.entry)
        return self._entity_json(saved.entry) | present(warning=saved.warning, _tip=notice)

    @tool(
        "memory_confirm_entity",
        "Keep a candidate as an entity, with this type and wording.",
        CANDIDATE_ID,
        ENTITY_TYPE,
        ENTITY_CONTENT,
        effect="adds",
    )
    def confirm_entity(self, candidate_id: str, entity_type: str, content: str) -> Json:
        with self.view.editor.transaction():
            fields = {"status": "active", "type": entity_type, "content": content}
            return self._entity_json(self.view.editor.edit(self._candidate(candidate_id), fields))

    @tool("memory_reject_candidate", "Discard a candidate.", CANDIDATE_ID, effect="changes")
    def reject_candidate(self, candidate_id: str) -> Json:
        with self.view.editor.transaction():
            self.view.editor.forget(self._candidate(candidate_id))
        return {"status": "rejected", "id": candidate_id}

    @tool(
        "memory_deprecate_entity",
        "Retire an entity that no longer holds. It is kept, but hidden from searches.",
        required("entity_id", "The entity to retire"),
        Arg("superseded_by", "string", "The id of the one that takes its place"),
        effect="changes",
    )
    def deprecate_entity(self, entity_id: str, superseded_by: str | None = None) -> Json:
        with self.view.editor.transaction():
            entry = self._identified(entity_id)
            if superseded_by:
                entry = self.view.editor.link(self._identified(superseded_by), entry, "replaces").target
            if entry.status != "superseded":
                self.view.editor.edit(entry.address, {"status": "superseded"})
        return {"status": "deprecated", "id": entity_id}

    @tool("memory_get_pending", "Detected facts that await review.", rest="Review these to see the others.")
    @resource("pending-entities", "Detected facts that await review.")
    def pending_entities(self) -> list[Json]:
        return [
            {
                "id": self._short_id(entry),
                "type": self._candidate_type(entry),
                "extracted_content": entry.content,
                "source_snippet": entry.content[:300],
                "confidence": round(min(0.4 + 0.1 * entry.meta.get("points", 2), 0.85), 2),
                "status": "pending",
                "detected_at": local_iso(entry.created_at),
                "detection_method": "pattern",
            }
            for entry in self.view.reader.page(self._entity_filter("pending"), "first created", MAX_LISTED)[0]
        ]

    @tool(
        "memory_recall",
        "Find past episodes and entities that bear on a question, along with the latest messages.",
        QUERY._replace(required=True),
        limit_arg(5, "top_k"),
        Arg("include_deprecated", "boolean", "Retired entities too"),
    )
    def recall_episodes(self, query: str, top_k: int = 5, include_deprecated: bool = False) -> Json:
        top_k = min(top_k, MAX_LISTED)
        wanted = self._entity_filter("active", "superseded") if include_deprecated else self._entity_filter("active")
        levels = [wanted._replace(namespaces=(namespace,)) for namespace in wanted.namespaces] or [wanted]
        current = self.view.episodes.current()
        latest = self._episode_messages(current, "last created", 5)[0] if current else []
        return {
            "episodes": self._past_episodes(query, top_k),
            "entities": [
                self._entity_json(hit.entry) for level in levels for hit in self.view.reader.search(query, level, top_k)
            ],
            "current": {"episode": current and self._episode_json(current), "recent_messages": latest[::-1]},
        }

    @tool(
        "memory_search_by_type",
        "Entities of one type, or past episodes: the best for a query, or else the newest.",
        Arg("entity_type", "string", "What to look for", required=True, choices=(*ENTITY_TYPES, "Episode")),
        QUERY,
        limit_arg(10, "top_k"),
    )
    def search_by_type(self, entity_type: str, query: str | None = None, top_k: int = 10) -> list[Json]:
        top_k = min(top_k, MAX_LISTED)
        if entity_type == "Episode":
            return self._past_episodes(query, top_k)
        wanted = self._entity_filter("active")._replace(types=(entity_type.lower(),))
        if query:
            return [self._entity_json(hit.entry) for hit in self.view.reader.search(query, wanted, top_k)]
        return [self._entity_json(entry) for entry in self.view.reader.page(wanted, "last created", top_k)[0]]

    @tool(
        "memory_get_episode_detail",
        f"An episode, with its entities and up to {MESSAGE_PAGE} of its messages.",
        required("episode_id", "From memory_recall or memory_list_episodes"),
        Arg("offset", "integer", "How many messages to skip"),
        rest="Use offset for the later messages; the dashboard shows them whole.",
    )
    def episode_detail(self, episode_id: str, offset: int = 0) -> Json:
        episode = self._identified(episode_id)
        if episode.type != "episode":
            raise NotFoundError(f"{episode_id} is not an episode.")
        return self._episode_record(episode) | {
            "messages": self._episode_messages(episode, "first created", self.MESSAGE_PAGE, offset)[0],
            "entities": [self._entity_json(entry) for entry in self.view.episodes.facts(episode)],
        }

    @tool(
        "memory_list_episodes",
        "The project's past episodes, by when they began.",
        Arg("order", "string", "Default desc: the newest first", choices=("desc", "asc")),
        limit_arg(50),
        OFFSET,
        rest="Use offset for the others.",
    )
    def list_episodes(self, order: str = "desc", limit: int = 50, offset: int = 0) -> list[Json]:
        sort = "last created" if order == "desc" else "first created"
        return self._past_episodes(None, limit, sort, offset)

    @tool("memory_encoder_status", "Whether search by meaning is ready. No tool has to wait for it.")
    def encoder_status(self) -> Json:
        status = self.view.embedding.state().status
        if status not in ("ready", "loading"):
            status = "not_started"
        return {
            "encoder_ready": status == "ready",
            "encoder_loading": status == "loading",
            "status": status,
            "available_operations": {"always_available": list(Catalog(self.NAME).offered()), "requires_encoder": []},
            "_tip": f"Every tool works now. Search is by {self.view.embedding.search_mode()}.",
        }

    @tool("memory_stats", "Counts for the project and the user, and what awaits review.")
    @resource("stats", "Counts for the project and the user.")
    def episodes_stats(self) -> Json:
        stats, current, encoder = self.view.upkeep.stats(), self.view.episodes.current(), self.encoder_status()
        pending = Counter(candidate["type"] for candidate in self.pending_entities())
        levels = {"project": self.view.conversations(), "user": self.view.caller.user}
        return {
            **{
                level: {"path": stats["path"], "namespace": name, "count": stats["namespaces"].get(name, 0)}
                for level, name in levels.items()
            },
            "current_episode": current and self._episode_json(current)["title"],
            "current_messages": self._episode_messages(current, "recent", 0)[1] if current else 0,
            "pending_entities": {
                "total": sum(pending.values()),
                "by_type": dict(pending),
            },
            "auto_confirm_threshold": 0.9,  # which no candidate reaches
            "encoder_ready": encoder["encoder_ready"],
            "_tip": encoder["_tip"],
        }

    @tool(
        "memory_cache_message",
        "Log a message in the active episode. Lasting facts in a user's message are saved, or proposed for review.",
        Arg("role", "string", "Who wrote it", required=True, choices=("user", "assistant")),
        Arg("content", "captured", "The message. Secrets are taken out", required=True, empty="kept"),
        effect="adds",
        forwarder=forward_message,
    )
    def cache_message(self, role: str, content: str) -> Json:
        message = self.view.episodes.hear(role, content)
        return self._message_json(message) if message else message_not_kept(self.view.caller, role)

    @tool(
        "memory_clear_cache",
        "Delete all of the project's logged messages for good. Episodes and entities stay.",
        required("confirm", "Must be true", "boolean"),
        effect="removes",
    )
    def clear_cache(self, confirm: bool) -> Json:
        if not confirm:
            raise InputError("confirm must be true. Nothing was deleted.")
        return {
            "status": "cleared",
            "lines_removed": self.view.episodes.drop_messages(None)[0],
            "file": self.view.upkeep.stats()["path"],
        }

    @tool(
        "memory_cleanup_messages",
        "Delete the project's messages that are older than some days, for good.",
        limit_arg(7, "days"),
        effect="removes",
    )
    def cleanup_messages(self, days: int = 7) -> Json:
        removed, kept = self.view.episodes.drop_messages(now() - timedelta(days=min(days, MAX_TTL_DAYS)))
        return {"status": "cleaned", "days_kept": days, "removed": removed, "kept": kept}


# ---- Entries ---------------------------------------------------------------------------------------------------------


class EntryTools(Adapter):
    """joshdougall/memory-mcp: titled entries with one id across projects, and their history."""

    NAME = "entries"
    INSTRUCTIONS = (
        "Long-term memory, as entries with an id, a title, a type and tags. Call `memory_search` when a conversation"
        " starts, and before answering about the user, a project or past work. Call `memory_get` on an entry that you"
        " use, which ranks it higher. Save lasting facts with `memory_set`; to correct one, set its id again. Leave"
        " project empty for what holds in every project."
    )
    SOFT_CAP = 300

    ENTRY_ID = required("id", "The entry's id, or a [project:id] address")
    ENTRY_FILTERS = (
        Arg("type", "string", "Only this type"),
        Arg("project", "string", "Only this project; empty for the cross-project entries. Default: all", empty="kept"),
        OFFSET,
    )
    REST = "Use offset for more results, and memory_get for a whole body."

    def _utc_day(self, moment: datetime) -> str:
        return iso_utc(moment)[:10]

    def _snapshot_json(self, entry: Entry) -> Json:
        return {
            "title": entry.meta.get("title") or shorten(headline(entry), 80),
            "body": entry.content,
            "type": entry.type,
            "tags": list(entry.tags),
            "source": entry.source or "unknown",
            "project": self._name_of(entry.namespace),
            "updated": self._utc_day(entry.updated_at),
            **present(details=entry.details),
        }

    def _listed_json(self, entry: Entry) -> Json:
        ttl = str(round((entry.expires_at - entry.updated_at).total_seconds())) if entry.expires_at else ""
        lifetime = {"created": self._utc_day(entry.created_at), "hits": entry.hits, "ttl": ttl}
        return {"id": entry.key, **self._snapshot_json(entry), **lifetime}

    def _listing_json(self, entries: list[Entry], total: int, name: str = "results") -> Json:
        return {"count": len(entries), "total": total, name: [self._listed_json(entry) for entry in entries]}

    def _entries_filter(self, project: str | None = None, **filters: Any) -> Filter:
        namespace = None if project is None else self._namespace(project)
        return checked_filter(namespace, **filters)._replace(not_types=() if "type" in filters else FACTS.not_types)

    @tool(
        "memory_set",
        "Save an entry, or replace the one with this id. Earlier versions are kept.",
        Arg("id", "string", "A short slug. Default: made from the title"),
        required("title", "One line"),
        required("body", "The fact, worded to stand alone"),
        required("type", "pattern, decision, reference, feedback, incident, project, entity, state or any word"),
        TAGS._replace(required=True, empty="kept"),
        Arg("source", "string", "Who is writing"),
        Arg("project", "string", "Empty for cross-project. If omitted, an entry stays where it is", empty="kept"),
        Arg("ttl", "integer", "Seconds until it expires. Default: never", lowest=1),
        effect="changes",
    )
    def set_entry(self, title: str, body: str, id: str | None = None, ttl: int = 0, **given: Any) -> Json:
        namespace = self._namespace(given["project"]) if "project" in given else None
        days = checked_integer(ttl, "ttl", 0, MAX_TTL_DAYS * SECONDS_A_DAY) / SECONDS_A_DAY
        key = id or f"{slug(title) or 'entry'}-{os.urandom(3).hex()}"
        with self.view.editor.transaction():
            if key.startswith("mem:") and not self.view.finder.namesakes(key):
                key = key.removeprefix("mem:") or key
            place, name = checked_address(key, None)
            # An id is one across projects, so an entry that has it elsewhere moves, or with no project stays there.
            at_home = [entry for entry in self.view.finder.namesakes(key) if entry.namespace == namespace]
            old = at_home[0] if at_home else self._with_key(key, deleted=True)
            place = namespace or place or (old.namespace if old else self.view.caller.user)
            meta = (old.meta if old and old.alive else {}) | {"title": title}
            draft = Draft.check(body, format_address(place, name), ttl=days, meta=meta, **{"source": "", **given})
            saved = self.view.editor.save(draft, over=old, soft_cap=self.SOFT_CAP)
        operation = "created" if saved.created else "modified"
        return {"ok": True, "id": saved.entry.key, "operation": operation, "warning": saved.warning}

    @tool(
        "memory_get",
        "Read one entry. This counts as a hit, which ranks it higher.",
        ENTRY_ID,
        Arg("offset", "integer", "Character at which to continue a long body"),
        rest="For the rest of the body, call again with that many characters added to offset.",
    )
    def get_entry(self, id: str, offset: int = 0) -> Json:
        entry = self._identified(id)
        return self._listed_json(entry if offset else self.view.reader.recall(entry.address)) | {
            "body": entry.content[offset:]
        }

    @tool(
        "memory_search",
        "Find entries by tags, type, project and text. Among equal matches, the most used come first.",
        Arg("tags", "strings", "Only with all these tags"),
        QUERY,
        *ENTRY_FILTERS,
        limit_arg(20),
    )
    def search_entries(self, query: str | None = None, limit: int = 20, offset: int = 0, **filters: Any) -> Json:
        wanted = self._entries_filter(**filters)
        if not query:
            return self._listing_json(*self.view.reader.page(wanted, "hits", min(limit, MAX_LISTED), offset))
        hits, terms = self.view.reader.search(query, wanted, MAX_LISTED), set(terms_of(query))

        def quality(hit: Hit) -> tuple[float, bool]:
            return hit.score, terms.issubset(terms_of("\n".join(searchable_text(hit.entry))[:4_000]))

        ranked = (
            hit for _, equals in groupby(hits, quality) for hit in sorted(equals, key=lambda hit: -hit.entry.hits)
        )
        page = [hit.entry for hit in islice(ranked, offset, offset + limit)]
        return self._listing_json(page, len(hits)) | present(notice=hits.notice)

    @tool(
        "memory_list",
        "List entries, the most used or the latest first.",
        Arg("sort", "string", "Default hits", choices=("hits", "updated")),
        *ENTRY_FILTERS,
        limit_arg(50),
    )
    def list_entries(self, sort: str = "hits", limit: int = 50, offset: int = 0, **filters: Any) -> Json:
        wanted, order = self._entries_filter(**filters), "hits" if sort == "hits" else "recent"
        return self._listing_json(*self.view.reader.page(wanted, order, min(limit, MAX_LISTED), offset))

    @tool("memory_delete", "Delete an entry. memory_rollback to index 0 undoes it.", ENTRY_ID, effect="changes")
    def delete_entry(self, id: str) -> Json:
        return {"ok": True, "id": self.view.editor.forget(self._identified(id).address).key, "operation": "deleted"}

    @tool(
        "memory_history",
        "An entry's versions, newest first, even if it was deleted.",
        ENTRY_ID,
        limit_arg(10),
        rest=Adapter.REST,
    )
    def entry_history(self, id: str, limit: int = 10) -> Json:
        history = self.view.reader.history(self._identified(id, deleted=True).address)
        versions = [
            {
                "index": index,
                "version": old.version,
                **self._snapshot_json(old),
                "operation": old.operation.replace("moved", "modified"),
            }
            for index, old in enumerate(history[:limit])
        ]
        return {"id": history[0].key, "count": len(versions), "versions": versions}

    @tool(
        "memory_rollback",
        "Bring back a version from memory_history, by its index or by its number.",
        ENTRY_ID,
        Arg("version_index", "integer", "Counts back from 0, the newest"),
        Arg("version", "integer", "Instead of the index: counts up from 1, the first", lowest=1),
        effect="adds",
    )
    def roll_back_entry(self, id: str, version_index: int | None = None, version: int | None = None) -> Json:
        if version is None and version_index is None:
            raise InputError("version_index or version is required.")
        with self.view.editor.transaction():  # indexes shift with each write
            history = self.view.reader.history(self._identified(id, deleted=True).address)
            for index, old in enumerate(history):
                if old.version == version or (not version and index == version_index):
                    self.view.editor.rollback(old.address, version=old.version)
                    operation = f"rollback_to_{version or index}"
                    return {
                        "ok": True,
                        "id": old.key,
                        "operation": operation,
                        "restored_from": self._utc_day(old.updated_at),
                    }
        raise NotFoundError(f"{id} has no such version. memory_history lists the {len(history)} that it has.")

    @tool(
        "memory_prune_candidates",
        "Entries that nobody has fetched or changed for some days, oldest first. Nothing is deleted.",
        limit_arg(STALE_DAYS, "days"),
        OFFSET,
    )
    def prune_candidates(self, days: int = STALE_DAYS, offset: int = 0) -> Json:
        wanted = stale(FACTS, min(days, MAX_TTL_DAYS))
        listing = self._listing_json(*self.view.reader.page(wanted, "stale", MAX_LISTED, offset), "candidates")
        return {"threshold_days": days, "cutoff_date": wanted.until and self._utc_day(wanted.until), **listing}


# ---- Box -------------------------------------------------------------------------------------------------------------


class BoxTools(Adapter):
    """Memory Box: numbered memories in buckets."""

    NAME = "box"
    INSTRUCTIONS = (
        "Long-term memory, kept in buckets. Call `search_memories` before answering about the user or past work, and"
        " before asking what they may have told you already. Call `save_memory` when you learn a lasting fact,"
        " decision or fix. Every list shows ids: use them with `update_memory` to correct a memory, and with"
        " `get_related_memories`."
    )
    USER_ALIAS = "General"
    TYPES = ("TECHNICAL", "DECISION", "SOLUTION", "CONCEPT", "REFERENCE", "APPLICATION", "FACT")

    MEMORY_ID = required("memory_id", "The ID that lists show", "integer")
    BUCKET_NAME = required("bucket_name", "The bucket's name")
    TYPE = Arg("type", "string", "Default TECHNICAL", choices=TYPES)
    TEXT = Arg("text", "string", "The memory, worded to stand alone")
    REFERENCE_FIELDS = (
        Arg("source", "object", "Where it came from", fields=(Arg("platform", "string", "The application"),)),
        Arg("context", "object", "The conversation", fields=(Arg("conversation_id", "string", "Its id"),)),
        Arg("content_context", "object", "The page", fields=(Arg("url", "string", "Its address"),)),
    )
    FIELDS = (
        TEXT,
        Arg("raw_content", "string", "The original material. Without text, it is the memory"),
        Arg("source_type", "string", "What kind of program wrote it"),
        Arg("reference_data", "object", "Where it came from", fields=REFERENCE_FIELDS),
    )
    PAGING = (
        Arg("limit", "integer", "Up to 100. Default 10", lowest=1),
        OFFSET,
        Arg("include_reference_data", "boolean", "Show where each came from"),
    )
    FILTERS = (
        Arg("bucket_id", "string", "Only the bucket of this name"),
        Arg("source_type", "string", "Only from this source"),
        Arg("date_sort", "boolean", "Order by date"),
        Arg("sort_order", "string", "Of dates. Default desc", choices=("asc", "desc")),
    )

    def reply(self, tool: Tool, arguments: Json, result: Any) -> Reply:
        """These tools answer in text. Each call is counted for `get_usage_stats`."""
        self.view.upkeep.count_use({tool.name: 1, "box_bytes": len((dump_json(arguments) + result).encode())})
        return text_reply(result)

    def _stamped(self, text: str, label: str, day: date) -> str:
        """`text` after a date and a label, unless it has them already."""
        return text if re.match(STAMP, text) else f"{day}: {label}{':' if label == 'FACT' else ' -'} {text}"

    def _bucket_namespace(self, bucket: str) -> str:
        """A bucket is known by its name, or by the ID that `get_buckets` shows."""
        names = self.view.namespaces.counts() if bucket.isdigit() else {}
        numbered = (name for name in [self.view.caller.user, *names] if str(checksum(name)) == bucket)
        return next(numbered, None) or self._namespace(bucket)

    def _bucket_label(self, namespace: str) -> str:
        return one_line(self._name_of(namespace))

    def _filter(self, given: Json) -> Filter:
        namespaces = (self._bucket_namespace(given["bucket_id"]),) if "bucket_id" in given else ()
        return FACTS._replace(namespaces=namespaces, source=given.get("source_type"))

    def _fields(self, text: str | None, given: Json, meta: Json) -> Json:
        raw = given.get("raw_content")
        return {
            "content": text or raw,
            "details": raw and (raw if text else ""),
            "source": given.get("source_type"),
            "meta": meta | self._pick(given, "reference_data"),
        }

    def _list(self, heading: str, rows: list[tuple[Entry, str]], total: int, given: Json, query: str = "") -> str:
        """A page of entries, each with a label. One that is cut short is shown at more length on a smaller page."""
        offset, width = given.get("offset", 0), max(500, (LIST_BUDGET - 2_500) // max(1, len(rows)))

        def line(number: int, entry: Entry, label: str) -> str:
            text = f"{number}. [ID: {entry.id}] {label}{entry_excerpt(entry, query, width)}"
            if given.get("include_reference_data"):
                text += f"\n   Reference data: {shorten(dump_json(entry.meta.get('reference_data')), 1_000)}"
            return text

        if not rows:
            return f"{heading}\n\nNo memories found."
        lines = [line(number, *row) for number, row in enumerate(rows, offset + 1)]
        shortened = "… marks a cut: a smaller limit shows more of each."
        return "\n".join([heading, "", *paged(lines, LIST_BUDGET - len(heading), offset, total, shortened)])

    @tool(
        "format_memory",
        "Show a text as save_memory would word it. Nothing is saved.",
        required("text", "The memory"),
        TYPE,
    )
    def format_memory(self, text: str, type: str = "TECHNICAL") -> str:
        return f"Formatted memory:\n\n{self._stamped(text, type, date.today())}"

    @tool(
        "save_memory",
        "Save a lasting fact, decision or fix for later conversations.",
        *FIELDS,
        Arg("bucket_id", "string", "The bucket's name. Default: the default bucket", variable="DEFAULT_BUCKET"),
        Arg("format", "boolean", "Put today's date and the type before the text. Default true"),
        TYPE,
        effect="adds",
    )
    def save_memory(self, text: str | None = None, type: str = "TECHNICAL", **given: Any) -> str:
        if not (text or "raw_content" in given):
            raise InputError("text or raw_content is required.")
        text = self._stamped(text, type, date.today()) if text and given.get("format", True) else text
        fields = self._fields(text, {"source_type": "llm_plugin", **given}, {})
        saved = self.view.editor.save(
            Draft.check(**fields, type=type, namespace=self._bucket_namespace(given.get("bucket_id", "")))
        )
        entry, warning = saved.entry, f"\n\nWarning: {saved.warning}" if saved.warning else ""
        heading = f"Memory saved in {self._bucket_label(entry.namespace)} with ID: {entry.id}"
        return f"{heading}\n\n{self._abridged(entry.content, 2_000, 0)}{warning}"

    @tool(
        "search_memories",
        "Find memories, best first. Use it before answering about the user or past work.",
        QUERY._replace(required=True),
        Arg("debug", "boolean", "Show how the query was read"),
        *PAGING,
        *FILTERS,
    )
    def search_memories(self, query: str, limit: int = 10, **given: Any) -> str:
        hits = self.view.reader.search(query, self._filter(given), MAX_LISTED)
        if given.get("date_sort"):
            hits.sort(key=lambda hit: (hit.entry.created_at, hit.entry.id), reverse=given.get("sort_order") != "asc")
        heading = [f'Search results for "{shorten(query, 200)}":', *filter(None, [shorten(hits.notice or "", 300)])]
        if given.get("debug"):
            heading.append(
                f"Query: {shorten(query, 200)}\nTerms: {shorten(', '.join(self.view.reader.terms(query)), 300)}\n"
                f"Threshold: automatic; unrelated memories are left out\nResults: {len(hits)}"
            )
        rows = [(hit.entry, f"({hit.score:.0%} match) ") for hit in hits[given.get("offset", 0) :][: min(limit, 100)]]
        return self._list("\n".join(heading), rows, len(hits), given, query)

    @tool(
        "get_all_memories",
        "List the memories of every bucket, newest first.",
        Arg("all", "boolean", "Ignore limit"),
        PAGING[0]._replace(description="Up to 100. Default: as many as fit"),
        *PAGING[1:],
        *FILTERS,
    )
    def get_all_memories(self, limit: int = 100, **given: Any) -> str:
        sort = "first created" if given.get("sort_order") == "asc" else "last created"
        limit = MAX_LISTED if given.get("all") else min(limit, 100)
        entries, total = self.view.reader.page(self._filter(given), sort, limit, given.get("offset", 0))
        rows = [(entry, f"[{self._bucket_label(entry.namespace)}] ") for entry in entries]
        return self._list("All memories:", rows, total, given)

    @tool(
        "get_bucket_memories", "List one bucket's memories, newest first.", required("bucket_id", "Its name"), *PAGING
    )
    def get_bucket_memories(self, limit: int = 10, **given: Any) -> str:
        wanted = self._filter(given)
        entries, total = self.view.reader.page(wanted, "last created", min(limit, 100), given.get("offset", 0))
        heading = f'Memories in bucket "{self._bucket_label(wanted.namespaces[0])}":'
        return self._list(heading, [(entry, "") for entry in entries], total, given)

    @tool(
        "get_related_memories",
        "The ten memories most like this one.",
        MEMORY_ID,
        Arg("min_similarity", "number", "From 0 to 1. Default 0.7: about the same thing"),
    )
    def get_related_memories(self, memory_id: int, min_similarity: float = 0.7) -> str:
        lowest = checked_number(min_similarity, "min_similarity", 0, 1)
        hits = self.view.reader.related(self.view.finder.with_id(memory_id), 10)
        rows = [(hit.entry, f"({hit.score:.0%} similar) ") for hit in hits if hit.score >= lowest]
        return self._list(f"Memories related to ID {memory_id} (at least {lowest:.0%} similar):", rows, len(rows), {})

    @tool("check_memory_status", "Whether a memory is indexed, and embedded.", MEMORY_ID)
    def check_memory_status(self, memory_id: int) -> str:
        entry = self.view.finder.with_id(memory_id)
        embedder, embedding, _ = self.view.embedding.state(entry)
        status = "processed" if embedder == "none" or embedding == "embedded" else "requires_processing"
        return (
            f"Memory ID {entry.id}:\n\nStatus: {status}\nText search: indexed when it was saved\nEmbedding: {embedding}"
        )

    @tool("get_usage_stats", "How much these tools were used this month. There are no limits.")
    def get_usage_stats(self) -> str:
        use = self.view.upkeep.use_this_month()
        calls = {name: use[name] for name in Catalog(self.NAME).offered() if name in use}
        lines = [
            "Plan: local, with no limits\nUser: standard\n\nThis month:",
            f"- Stores: {calls.get('save_memory', 0)}",
            f"- Searches: {calls.get('search_memories', 0)}",
            f"- API calls: {sum(calls.values())}",
            f"- Data volume: {byte_size(use.get('box_bytes', 0))}",
            "\nBy operation:",
        ]
        return "\n".join(lines + [f"- {name}: {count}" for name, count in calls.items()])

    @tool("get_buckets", "The buckets, and how many memories each holds.", OFFSET)
    def get_buckets(self, offset: int = 0) -> str:
        counts = {self.view.caller.user: 0} | self.view.namespaces.counts()
        created = self.view.namespaces.created()
        lines = []
        for number, name in islice(enumerate(counts, 1), offset, None):
            lines.append(f"{number}. {self._bucket_label(name)} (ID: {checksum(name)}) - {counts[name]} memories")
            if name in created:
                lines[-1] += f", created {local_time(created[name])}"
        if len(fitting(lines, LIST_BUDGET)) < len(lines):
            lines = paged(lines, LIST_BUDGET, offset, len(counts))
        return "\n".join(["Buckets:", "", *lines])

    @tool("create_bucket", "Make an empty bucket. Saving to a new name makes one too.", BUCKET_NAME, effect="adds")
    def create_bucket(self, bucket_name: str) -> str:
        created = self.view.namespaces.create(self._bucket_namespace(bucket_name))
        return f'Bucket "{one_line(bucket_name)}" {"was created" if created else "exists already"}.'

    @tool(
        "delete_bucket",
        "Delete a bucket.",
        BUCKET_NAME,
        Arg("force", "boolean", "Delete the memories in it too"),
        effect="removes",
    )
    def delete_bucket(self, bucket_name: str, force: bool = False) -> str:
        count = self.view.namespaces.delete(self._bucket_namespace(bucket_name), force=force)
        undo = " The command `list --status deleted` shows them, and `rollback` brings one back." if count else ""
        return f'Bucket "{one_line(bucket_name)}" was deleted, with {plural(count, "memory")}.{undo}'

    @tool(
        "update_memory",
        "Change a memory, or move it to another bucket. The earlier version is kept.",
        MEMORY_ID,
        *FIELDS,
        Arg("bucket_id", "string", "The bucket to move it to"),
        effect="changes",
    )
    def update_memory(self, memory_id: int, text: str | None = None, **given: Any) -> str:
        if not (text or given):
            raise InputError("Give at least one of text, raw_content, bucket_id, source_type and reference_data.")
        namespace = self._bucket_namespace(given["bucket_id"]) if "bucket_id" in given else None
        with self.view.editor.transaction():
            old = self.view.finder.with_id(memory_id)
            entry = self.view.editor.edit(old.address, self._fields(text, given, old.meta) | {"namespace": namespace})
        return f"Memory updated. ID: {entry.id}\n\n{self._abridged(entry.content, 2_000, 0)}"

    @tool("delete_memory", "Delete a memory. The reply says how to undo it.", MEMORY_ID, effect="changes")
    def delete_memory(self, memory_id: int) -> str:
        entry = self.view.editor.forget(self.view.finder.with_id(memory_id).address)
        return f"Memory deleted. ID: {entry.id}\n\nTo undo it, use the `rollback` command or tool on {entry.address}."


# ======================================================================================================================
# Protocol
# ======================================================================================================================
# `Protocol.answer` takes the bytes of a message and returns the reply. It does no input or output of its own.


CallTool = Callable[[Tool, Json], str]


class RpcError(Exception):
    """A JSON-RPC error, and the HTTP status that goes with it."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    LEGACY_NO_RESOURCE = -32002
    HEADER_MISMATCH = -32020
    UNSUPPORTED_VERSION = -32022

    def __init__(self, code: int, message: str, data: Json | None = None, status: int = 200) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message, **({"data": data} if data else {})}
        self.status = status

    def answer(self, request_id: object = None) -> Answer:
        """An id that could not be read is left out: no revision allows null."""
        identity = {} if request_id is None else {"id": request_id}
        return Answer({"jsonrpc": "2.0", **identity, "error": self.error}, self.status)


class Answer(NamedTuple):
    message: Json | list[Json] | None  # None if nothing is to be sent
    status: int = 200  # for HTTP

    def encode(self) -> bytes:
        """As ASCII, so that no client can split a line at U+2028 or misread the encoding."""
        return json.dumps(self.message, separators=(",", ":"), allow_nan=False).encode()


def is_too_deep(value: object, levels: int = MAX_JSON_DEPTH + 8) -> bool:
    if not isinstance(value, (dict, list)):
        return False
    return not levels or any(
        is_too_deep(item, levels - 1) for item in (value.values() if isinstance(value, dict) else value)
    )


def header_text(value: str) -> str:
    """A header's value. One that is not ASCII travels as =?base64?…?=."""
    if value.startswith("=?base64?") and value.endswith("?="):
        with suppress(ValueError):
            return binascii.a2b_base64(value[9:-2]).decode()
    return value


class Protocol:
    """MCP in all five revisions. `headers` are an HTTP request's, with lower-case names, and None on stdio."""

    LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # these open with `initialize`
    MODERN_VERSION = "2026-07-28"  # this one has no handshake: each request says who is asking
    BATCHING_VERSION = "2025-03-26"
    MAX_BATCH = 100
    META = "io.modelcontextprotocol/"
    SERVER_INFO: Mapping[str, str] = {"name": "memory-mcp", "version": __version__}

    def __init__(
        self,
        call: CallTool,
        catalog: Catalog,
        headers: Mapping[str, str] | None = None,
        *,
        wants_workspace: bool = False,
    ) -> None:
        """With `wants_workspace`, a client that has MCP roots is asked for them."""
        self.client = ""  # what the client calls itself
        self.workspace: str | None = None  # the folder that it has open, once it has said; "" for none
        self.wants_workspace = wants_workspace
        self.call = call
        self.catalog = catalog
        self.headers = headers
        self.version = (headers or {}).get("mcp-protocol-version", self.BATCHING_VERSION)  # of legacy requests

    def answer(self, data: bytes) -> Answer:
        try:
            message = parse_json(data, "The message")
        except InputError as error:
            return RpcError(RpcError.PARSE_ERROR, str(error), status=400).answer()
        if not isinstance(message, list):
            return self._answer_one(message)
        modern = (self.META + "protocolVersion").encode() in data
        if modern or self.version != self.BATCHING_VERSION or not 0 < len(message) <= self.MAX_BATCH:
            reason = f"Only revision {self.BATCHING_VERSION} has batches, of 1 to {self.MAX_BATCH} messages."
            return RpcError(RpcError.INVALID_REQUEST, reason, status=400).answer()
        answers = (self._answer_one(item, batched=True).message for item in message)
        replies = [reply for reply in answers if isinstance(reply, dict)]
        return Answer(replies) if replies else Answer(None, 202)

    def _answer_one(self, message: Any, *, batched: bool = False) -> Answer:
        message = message if isinstance(message, dict) else {}
        method, request_id = message.get("method"), message.get("id")
        is_response = "method" not in message and ("result" in message or "error" in message)
        if is_response and request_id == "roots" and self.wants_workspace:
            self.workspace = self._first_folder(message)
        if method in ("notifications/initialized", "notifications/roots/list_changed") and self.wants_workspace:
            return Answer({"jsonrpc": "2.0", "id": "roots", "method": "roots/list"})
        if is_response or (isinstance(method, str) and "id" not in message):
            return Answer(None, 202)
        if isinstance(request_id, bool) or not isinstance(request_id, (str, int)):
            request_id = None
        try:
            if request_id is None or message.get("jsonrpc") != "2.0" or not isinstance(method, str):
                reason = 'A request needs "jsonrpc": "2.0", a method, and a string or an integer as its id.'
                raise RpcError(RpcError.INVALID_REQUEST, reason, status=400)
            if is_too_deep(message) or (batched and method == "initialize"):
                raise RpcError(
                    RpcError.INVALID_REQUEST, "The request is nested too deeply, or may not be batched.", status=400
                )
            params = {} if message.get("params") is None else message["params"]
            if not isinstance(params, dict):
                raise RpcError(RpcError.INVALID_PARAMS, "params must be an object.")
            return Answer({"jsonrpc": "2.0", "id": request_id, "result": self._result(method, params)})
        except RpcError as error:
            return error.answer(request_id)
        except Exception as error:  # a fault of ours must not end the server
            log(f"{method} failed: {error!r}")
            return RpcError(RpcError.INTERNAL_ERROR, clean(f"Internal error: {error!r:.300}")).answer(request_id)

    @staticmethod
    def _first_folder(response: Json) -> str:
        with suppress(TypeError, LookupError):
            if match := re.fullmatch(r"file://(?:localhost)?(/.*)", response["result"]["roots"][0]["uri"]):
                return percent_decode(match[1])
        return ""

    def _note_client(self, about: object) -> None:
        if isinstance(about, dict) and isinstance(about.get("name"), str):
            self.client = shorten(clean(about["name"]), MAX_WORD_CHARS)

    def _result(self, method: str, params: Json) -> Json:
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        modern = (
            self.META + "protocolVersion" in meta
            or method == "server/discover"
            or self.version not in self.LEGACY_VERSIONS
        )
        if modern:
            self._check_modern(method, params, meta)
            self._note_client(meta.get(self.META + "clientInfo"))
        methods: dict[str, Callable[[], Json]] = {
            "tools/list": lambda: {
                "tools": self.catalog.listing(annotated=modern or self.version >= self.BATCHING_VERSION)
            },
            "tools/call": lambda: self._call_tool(params),
            "resources/list": lambda: {"resources": self._resources(templates=False)},
            "resources/templates/list": lambda: {"resourceTemplates": self._resources(templates=True)},
            "resources/read": lambda: self._read(
                params, RpcError.INVALID_PARAMS if modern else RpcError.LEGACY_NO_RESOURCE
            ),
            "prompts/list": lambda: {"prompts": self._prompts()},
            "prompts/get": lambda: self._get_prompt(params),
        }
        if modern:
            methods["server/discover"] = self._discover
        else:
            methods |= {"initialize": partial(self._initialize, params), "ping": dict}
        if method not in methods:
            raise RpcError(
                RpcError.METHOD_NOT_FOUND, f"Unknown method {shorten(method, 80)!r}.", status=404 if modern else 200
            )
        if method.endswith("/list") and params.get("cursor"):
            raise RpcError(RpcError.INVALID_PARAMS, "Unknown cursor: this list has one page.")
        result = methods[method]()
        if modern:
            result |= {"resultType": "complete", "_meta": {self.META + "serverInfo": self.SERVER_INFO}}
            result |= {} if method in ("tools/call", "prompts/get") else {"ttlMs": 0, "cacheScope": "private"}
        return result

    def _check_modern(self, method: str, params: Json, meta: Json) -> None:
        version = meta.get(self.META + "protocolVersion")
        if not isinstance(version, str) or not isinstance(meta.get(self.META + "clientCapabilities"), dict):
            reason = f"params._meta needs {self.META}protocolVersion and {self.META}clientCapabilities."
            raise RpcError(RpcError.INVALID_PARAMS, reason, status=400)
        self._check_header("MCP-Protocol-Version", version)
        if version != self.MODERN_VERSION:
            data = {
                "supported": [self.MODERN_VERSION, *reversed(self.LEGACY_VERSIONS)],
                "requested": clean(version[:80]),
            }
            raise RpcError(RpcError.UNSUPPORTED_VERSION, "Unsupported protocol version.", data, 400)
        self._check_header("Mcp-Method", method)
        if field := {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}.get(method):
            self._check_header("Mcp-Name", params.get(field))

    def _check_header(self, name: str, expected: object) -> None:
        if self.headers is not None and header_text(self.headers.get(name.lower(), "")) != expected:
            raise RpcError(
                RpcError.HEADER_MISMATCH, f"The {name} header is missing, or differs from the body.", status=400
            )

    def _initialize(self, params: Json) -> Json:
        self._note_client(params.get("clientInfo"))
        capabilities = params.get("capabilities")
        has_roots = isinstance(capabilities, dict) and "roots" in capabilities
        self.wants_workspace &= has_roots and self.client != "opencode"  # which starts the server in its workspace
        asked = params.get("protocolVersion")
        self.version = asked if asked in self.LEGACY_VERSIONS else self.LEGACY_VERSIONS[-1]
        return {"protocolVersion": self.version, "serverInfo": self.SERVER_INFO, **self._introduction()}

    def _discover(self) -> Json:
        self.wants_workspace = False  # in this revision a server sends no requests
        return {"supportedVersions": [self.MODERN_VERSION, *reversed(self.LEGACY_VERSIONS)], **self._introduction()}

    def _introduction(self) -> Json:
        try:
            whereabouts = self.call(TOOLS["whereabouts"], {})
            if self.wants_workspace:
                whereabouts = "The current project is the open workspace, if there is one."
        except OutdatedError:
            whereabouts = "The memory is being upgraded or copied, so the first calls may have to wait."
        except MemoryMCPError as error:
            whereabouts = clean(f"The memory is not working at present: {error}")
        return {
            "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
            "instructions": self.catalog.instructions(whereabouts),
        }

    def _named(self, role: str, params: Json) -> tuple[Tool, Json]:
        name, arguments = params.get("name"), params.get("arguments")
        tool = self.catalog.offered(role).get(name) if isinstance(name, str) else None
        if not tool:
            raise RpcError(RpcError.INVALID_PARAMS, f"Unknown {role} {shorten(str(name), 80)!r}.")
        if arguments is not None and not isinstance(arguments, dict):
            raise RpcError(RpcError.INVALID_PARAMS, "arguments must be an object.")
        return tool, arguments or {}

    def _call_tool(self, params: Json) -> Json:
        return tool_result(self.call, *self._named("tool", params))

    def _resources(self, *, templates: bool) -> list[Json]:
        return [
            {"uriTemplate" if templates else "uri": tool.uri, "name": tool.name, "description": tool.description}
            | {"mimeType": tool.owner.MIME_TYPE}
            for tool in self.catalog.offered("resource").values()
            if ("{" in tool.uri) == templates
        ]

    def _read(self, params: Json, missing_code: int) -> Json:
        if not isinstance(params.get("uri"), str):
            raise RpcError(RpcError.INVALID_PARAMS, "uri must be a string.")
        uri, reason = clean(params["uri"][:8_000]), "Unknown resource."
        for tool in self.catalog.offered("resource").values():
            if match := re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>.+?)", tool.uri), uri):
                try:
                    arguments = tool.arguments({name: percent_decode(part) for name, part in match.groupdict().items()})
                    return {
                        "contents": [{"uri": uri, "mimeType": tool.owner.MIME_TYPE, "text": self.call(tool, arguments)}]
                    }
                except (NotFoundError, InputError) as error:
                    reason = str(error)
                except MemoryMCPError as error:
                    raise RpcError(RpcError.INTERNAL_ERROR, clean(str(error))) from error
        raise RpcError(missing_code, reason, {"uri": uri})

    def _prompts(self) -> list[Json]:
        return [
            {
                "name": tool.name,
                "description": tool.description,
                "arguments": [
                    {"name": a.name, "description": a.description, "required": a.required} for a in tool.args
                ],
            }
            for tool in self.catalog.offered("prompt").values()
        ]

    def _get_prompt(self, params: Json) -> Json:
        tool, arguments = self._named("prompt", params)
        try:
            text = self.call(tool, tool.arguments(arguments))
        except MemoryMCPError as error:
            raise RpcError(
                RpcError.INTERNAL_ERROR if isinstance(error, StoreError) else RpcError.INVALID_PARAMS, clean(str(error))
            ) from error
        return {
            "description": tool.description,
            "messages": [{"role": "user", "content": {"type": "text", "text": text}}],
        }


def tool_result(call: CallTool, tool: Tool, given: Json, variables: Mapping[str, str] = os.environ) -> Json:
    """A failure is a result too, so that the model can read it and try something else."""
    try:
        text, failed = call(tool, tool.arguments(given, variables=variables)), False
    except MemoryMCPError as error:
        text, failed = f"Error: {error}"[: MAX_REPLY_CHARS - 1], True
    return {"content": [{"type": "text", "text": clean(text)}], "isError": failed}


# ======================================================================================================================
# Library
# ======================================================================================================================
# What a program that imports this file uses. Every name, parameter and default here is a promise.


class Memory:
    """A store of memories. One instance can serve many threads, and many processes can share its file.

    Wherever a key is taken, a `[namespace:key]` address works too, and its namespace then overrides the `namespace`
    argument. So `namespace` does not confine a key: if you pass on keys from your own users, refuse any that start
    with "[". Without a namespace, a key is looked for in the current project and then in the user's own namespace.

    Every method raises InputError for an argument that cannot be used, and StoreError if the database cannot be.
    One that takes a key raises NotFoundError if there is no such entry.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        embed: Embed | None = None,
        upkeep: bool = True,
        timeout: float = WRITE_TIMEOUT,
        isolated: bool = False,
        **settings: object,
    ) -> None:
        """Open a store, creating it if need be.

        :param path: The database file, or ":memory:". The default is the store that the command line uses, which may be
            a shared one. With a path, it is shared only if `store_url` is given here too.
        :param embed: A function from a list of texts to a vector for each, which turns on search by meaning.
        :param upkeep: Whether threads clean up expired entries, make backups and fill in vectors until `close()`.
        :param timeout: How many seconds a write waits for other writers.
        :param isolated: Ignore the user's settings.json and environment variables, and detect no project.
        :param settings: Any setting, named as its variable in lower case: `project="shop"`, `backup_hours=6`.
        """
        if path is not None and not os.fspath(path):
            raise InputError("path is empty. Give a file, or None for the usual database.")
        given = settings | present(db=path)
        if given.get("db"):
            given["store_url"] = given.get("store_url") or ""
        self._settings = Settings.load(given, isolated=isolated)
        self._variables: Mapping[str, str] = {} if isolated else os.environ
        self._archive = Archive(self._settings, embed, timeout)
        self._own_view = View(self._archive, Caller.of(self._settings)._replace(client="library"))
        self._archive.open()
        if upkeep:
            self._own_view.upkeep.start(episodes=False)

    @property
    def _view(self) -> View:
        """The view, with all that other machines have written to a shared store."""
        self._own_view.sharing.refresh()
        return self._own_view

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the upkeep threads, make a backup if one is due, and close the file."""
        self._archive.close()

    # Writing

    def remember(
        self,
        content: str,
        key: str | None = None,
        *,
        namespace: str | None = None,
        tags: Iterable[str] | None = None,
        ttl: float | None = None,
        type: str | None = None,
        details: str | Json | None = None,
        source: str | None = None,
        episode: str | None = None,
        meta: Json | None = None,
        keywords: Iterable[str] | None = None,
        replaces: str | Iterable[str] | None = None,
    ) -> Saved:
        """Save a memory. It is on disk when this returns.

        An existing key gets a new version. That keeps each field given as None, and clears each given as empty. While
        a shared store is out of reach, the save waits on this machine's disk, and the result is `queued`.

        :param content: The text, up to 1 MiB.
        :param key: Its name. The default is made from the content.
        :param namespace: Where it goes. The default is the project for types such as "decision", else the user's own.
        :param tags: Up to 20 labels. "pinned" puts the memory in every briefing.
        :param ttl: Days until it expires. Without one it never does, even if the earlier version would have.
        :param type: Any word. The default is "note".
        :param details: Longer context, as text or a JSON object. It is searched too.
        :param source: Who or what wrote it.
        :param episode: The conversation that it came from.
        :param meta: A small JSON object for anything else.
        :param keywords: Up to 20 other words to find it by, such as synonyms and words in another language.
        :param replaces: The key, or keys, of memories that this one makes out of date. They are hidden, not deleted.
        """
        fields = {"tags": tags, "type": type, "details": details, "source": source, "episode": episode, "meta": meta}
        return self._view.outbox.save(
            Draft.check(content, key, namespace=namespace, ttl=ttl, keywords=keywords, replaces=replaces, **fields)
        )

    def forget(self, key: str, *, namespace: str | None = None) -> Entry:
        """Delete a memory, and return the tombstone, which `rollback` can undo.

        :param key: Its key or address.
        :param namespace: Where to look for the key.
        """
        return self._view.editor.forget(key, namespace)

    def rollback(self, key: str, version: int | None = None, *, namespace: str | None = None) -> Entry:
        """Bring back an earlier version as a new one, at the address that it had.

        :param key: The memory's key or address.
        :param version: Which one. The default undoes the last change.
        :param namespace: Where to look for the key.
        """
        return self._view.editor.rollback(key, namespace, version)

    def purge(self, key: str, *, namespace: str | None = None) -> Json:
        """Erase every version of a memory from the file, its log and its indexes. This cannot be undone.

        Returns its `address`, the `backups` that still hold it, the addresses of other entries with the same text
        (`copies`), and whether the erasure is `complete`: a long read in another process can pin the old pages.

        :param key: Its key or address.
        :param namespace: Where to look for the key.
        """
        return self._view.eraser.purge(key, namespace)

    def link(
        self, key: str, to: str, relation: str = "related", *, namespace: str | None = None, meta: Json | None = None
    ) -> Link:
        """Join two memories.

        :param key: The key or address of the one that the link is from.
        :param to: That of the other, which is looked for beside the first before anywhere else.
        :param relation: Any word. "replaces" marks `to` as superseded, which hides it.
        :param namespace: Where to look for `key`.
        :param meta: A small JSON object to keep with the link.
        """
        return self._view.editor.link_keys(key, to, relation, namespace, meta)

    def unlink(
        self, key: str, to: str, relation: str | None = None, *, namespace: str | None = None
    ) -> builtins.list[Link]:
        """Remove links, and return them. A memory that nothing replaces any more is active again.

        :param key: The key or address of the memory that they are from.
        :param to: That of the one that they lead to.
        :param relation: Which link to remove. The default is all of them.
        :param namespace: Where to look for `key`.
        """
        return self._view.editor.unlink(key, to, relation, namespace)

    def rename(self, old: str, new: str) -> Json:
        """Rename a namespace. Returns how many entries `moved`, and which were `rekeyed` because their key was taken.

        :param old: Its present name.
        :param new: Its new name, or a namespace to merge it into.
        """
        return self._view.namespaces.rename(old, new)

    # Reading

    def recall(self, key: str, *, namespace: str | None = None) -> Entry:
        """Return one memory, and count that as a hit.

        :param key: Its key or address.
        :param namespace: Where to look for the key.
        """
        return self._view.reader.recall(key, namespace)

    def search(
        self,
        query: str,
        *,
        namespace: str | None = None,
        tags: Iterable[str] | None = None,
        type: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        limit: int = 10,
        also: Iterable[str] | None = None,
    ) -> Hits:
        """Return the memories that bear on a query, best first.

        :param query: A question, some words, or any piece of a memory.
        :param namespace: Only this namespace. The default is all of them.
        :param tags: Only memories with all of these tags.
        :param type: Only this type.
        :param since: Only those last changed on or after this date.
        :param until: Only those last changed on or before this date.
        :param limit: How many at most, up to 1,000.
        :param also: Up to 5 other wordings of the query. Each is searched for, and the results are merged.
        """
        view, wanted = self._view, checked_filter(namespace, tags, type, since, until)
        hits = view.reader.search(query, wanted, limit, also=also, teammates=True)
        hits.notice = " ".join(filter(None, [*view.upkeep.notices(), hits.notice])) or None
        return hits

    def related(self, key: str, *, namespace: str | None = None, limit: int = 10) -> builtins.list[Hit]:
        """Return the memories most like one. From a score of 0.7, they are about the same thing.

        :param key: Its key or address.
        :param namespace: Where to look for the key.
        :param limit: How many at most, up to 1,000.
        """
        entry = self._view.finder.find(key, namespace)
        return self._view.reader.related(entry, checked_integer(limit, "limit", 1, 1000))

    def list(
        self,
        *,
        namespace: str | None = None,
        tags: Iterable[str] | None = None,
        type: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        status: str = "active",
        sort: str = "recent",
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[Entry]:
        """Return memories by time or by use.

        :param namespace: Only this namespace. The default is all of them.
        :param tags: Only memories with all of these tags.
        :param type: Only this type. Messages are listed only as the type "message".
        :param since: Only those last changed on or after this date.
        :param until: Only those last changed on or before this date.
        :param status: "active", "pending", "superseded" or "deleted".
        :param sort: "recent", "oldest", "hits", or "stale" for those never fetched and unchanged for 30 days.
        :param limit: How many at most. The default is all.
        :param offset: How many to skip.
        """
        wanted = checked_filter(namespace, tags, type, since, until, status or "active")
        return self._view.reader.page(wanted, checked_choice(sort, "sort", SORTS), limit, offset)[0]

    def history(self, key: str, *, namespace: str | None = None) -> builtins.list[Entry]:
        """Return a memory's versions, newest first, even if it was forgotten.

        :param key: Its key or address.
        :param namespace: Where to look for the key.
        """
        return self._view.reader.history(key, namespace)

    def links(self, key: str, *, namespace: str | None = None) -> builtins.list[Link]:
        """Return the links from and to a memory.

        :param key: Its key or address.
        :param namespace: Where to look for the key.
        """
        return self._view.reader.links(self._view.finder.find(key, namespace))

    def summarize(self, namespace: str | None = None) -> str:
        """Return the briefing for a new conversation.

        :param namespace: Only this namespace. The default is all, with the project's and the user's first.
        """
        view = self._view
        return "\n".join([view.conversation.briefing(namespace).text(), *view.upkeep.notices(thorough=True)])

    def stats(self) -> Json:
        """Return counts, the database's size and path, the last backup, and how search works at present."""
        return self._view.upkeep.stats()

    # Conversations

    def record(self, session: str, role: str, text: str) -> None:
        """Record one turn of a conversation, as a hook would: without secrets, and as far as `capture` allows.

        :param session: Any text that identifies the conversation.
        :param role: "user" or "assistant".
        :param text: What was said.
        """
        role = checked_choice(role, "role", ("user", "assistant"))
        turn = Turn.of(role, session, text, self._own_view.caller)
        self._view.conversation.record_or_queue(turn)

    def context(self, session: str, prompt: str | None = None) -> str:
        """Return the text to put before the model, which may be empty. Nothing is given twice in one conversation.

        :param session: Any text that identifies the conversation.
        :param prompt: What the user just said, to get reminders for. Without one, this gives the opening briefing.
        """
        kind = "start" if prompt is None else "user"
        return self._view.conversation.answer(Turn.of(kind, session, prompt or "", self._own_view.caller))

    # Files

    def export(
        self, target: str | os.PathLike[str] | IO[bytes], *, namespace: str | None = None, format: str = "json"
    ) -> None:
        """Write everything out, with history, tombstones, messages and links.

        :param target: A path, which is written whole or not at all, or a binary file.
        :param namespace: Only this namespace.
        :param format: "json", or "markdown", which is for reading and has only the confirmed facts.
        """
        if isinstance(target, (str, os.PathLike)):
            with replacing_file(self._view.transfer.outside_path(target)) as file:
                self._view.transfer.export(file, namespace, format)
        else:
            self._view.transfer.export(target, namespace, format)

    def import_file(
        self,
        path: str | os.PathLike[str],
        *,
        namespace: str | None = None,
        overwrite: bool = False,
        dry_run: bool = False,
        progress: Callable[[int], object] | None = None,
        sync: bool = False,
        only: Iterable[str] | None = None,
        messages: bool = False,
    ) -> Json:
        """Import a file, all or nothing. Returns counts, `namespaces`, `replaced`, `conflicts` and `notes`.

        :param path: A file in any known format, one of our own databases, or a folder of notes or transcripts.
        :param namespace: Put everything in this namespace.
        :param overwrite: Replace existing keys whatever their dates. Otherwise only a later version replaces one.
        :param dry_run: Report what would happen, and change nothing.
        :param progress: Called now and then with the number of records read.
        :param sync: Retire or mend what an earlier import of this path brought, unless it was changed here since.
        :param only: Only these of the file's namespaces, or "*" for all. A shared store needs this for a database.
        :param messages: Bring a database's conversations into a shared store too.
        """
        only = checked_list(only or (), "only")
        options = ImportOptions(namespace, overwrite, dry_run, sync, only, messages, origin_of(path))
        return self._view.transfer.import_file(path, options, progress)

    def import_entries(
        self, entries: Iterable[Mapping[str, object]], *, namespace: str | None = None, overwrite: bool = False
    ) -> Json:
        """Import entries, all or nothing. This is the quick way to save many.

        :param entries: Each in the form that an export has. Only `content` is required.
        :param namespace: Put everything in this namespace.
        :param overwrite: Replace existing keys whatever their dates.
        """
        records = (entry_record(raw, f"entry {number}") for number, raw in enumerate(entries, 1))
        return self._view.transfer.import_records(records, ImportOptions(namespace, overwrite))

    def backup(self, path: str | os.PathLike[str] | None = None) -> str:
        """Make a verified copy of the database, and return its path. Rotation never removes it.

        :param path: A file that does not exist yet. The default is a new one in the backup folder.
        """
        return self._view.upkeep.backup(path)

    def embed(self, progress: Callable[[int], object] | None = None) -> int:
        """Fill in the missing vectors now, drop those of other models, and return how many were made.

        :param progress: Called after each batch with the number made so far.
        """
        return self._view.embedding.embed(progress)

    # Serving

    def attach(self, server: Any) -> None:
        """Add the tools to your own MCP server. The setting `tools` chooses the sets.

        :param server: An `MCPServer` (mcp 2.x) or a `FastMCP` (mcp 1.x).
        """
        try:
            from mcp import types
        except ImportError as error:
            raise MemoryMCPError('attach() needs the mcp package: pip install "mcp>=1.19".') from error
        import asyncio

        if not hasattr(server, "_tool_manager"):
            raise InputError("attach() takes an MCPServer (mcp 2.x) or a FastMCP (mcp 1.x).")
        tools = Catalog(self._settings.tools).offered()
        if taken := [name for name in tools if server._tool_manager.get_tool(name)]:
            raise InputError(f"The server already has a tool named {', '.join(taken)}.")

        def call(tool: Tool, arguments: Json) -> str:
            return tool.call(self._view, arguments).text

        async def run(tool: Tool, arguments: Json, *_: object, **__: object) -> Any:
            result = await asyncio.to_thread(tool_result, call, tool, arguments, self._variables)
            return types.CallToolResult.model_validate(result)

        # The SDK derives a schema and strict checks from a function's signature. Ours replace both.
        for name, tool in tools.items():
            hints = types.ToolAnnotations.model_validate(tool.annotations())
            server.add_tool(
                lambda: None, name=name, description=tool.description, annotations=hints, structured_output=False
            )
            vars(server._tool_manager.get_tool(name)).update(parameters=tool.schema(), run=partial(run, tool))


def attach(server: Any, memory: Memory) -> None:
    """Add a Memory's tools to your own MCP server.

    :param server: An `MCPServer` (mcp 2.x) or a `FastMCP` (mcp 1.x).
    :param memory: The store. `Memory(tools=...)` chooses the tool sets.
    """
    memory.attach(server)


# ======================================================================================================================
# Backends
# ======================================================================================================================
# The stdio server, the hooks and the commands all work through a Backend, and so behave alike whether the memories are
# in a local file or on a shared server. What the caller's capture mode forbids is taken out before anything is sent.

ERROR_STATUSES = {InputError: 400, NotFoundError: 404, ConflictError: 409, StoreError: 503}
TRANSFER_SECONDS = 600.0  # for an import or an export over HTTP


class Backend(ABC):
    """One caller's way to the memories."""

    caller: Caller

    @abstractmethod
    def call(self, tool: Tool, arguments: Json, *, as_data: bool = False, caller: Caller | None = None) -> Any:
        """Run a tool on checked arguments, perhaps for another caller, and return its reply's text, or its data."""

    @abstractmethod
    def export(self, file: IO[bytes], namespace: str | None, format: str) -> None:
        """Write an export to an open file."""

    @abstractmethod
    def import_file(self, path: str, options: ImportOptions, progress: Callable[[int], object]) -> Json:
        """Import a file or a folder of this machine, and return the report."""

    @abstractmethod
    def close(self) -> None:
        """Let go of whatever is open."""

    def send_turn(self, turn: Turn) -> Json:
        """Returns the `context` to inject, and if a fault had the turn `queued`, which."""
        reply: Json = self.call(TOOLS["capture"], {"turn": turn._asdict()}, as_data=True)
        return reply


class Local(Backend):
    """The file on this machine, which may be a replica. One that cannot be opened is tried again on each call."""

    EXIT_TIMEOUT = 1.5  # seconds that a server, on its way out, gives a backup in progress
    UPGRADE_TIMEOUT = 15.0  # and that its calls wait for an upgrade

    def __init__(
        self, settings: Settings, caller: Caller, timeout: float = WRITE_TIMEOUT, budget: float = math.inf
    ) -> None:
        self.archive = Archive(settings, timeout=timeout, budget=budget)
        self.caller = caller
        self.view = View(self.archive, caller)
        self.upgrade_wait: float | None = None  # a command waits to the end

    def start(self) -> None:
        """Begin the upkeep that a server does. A store that cannot be opened is reported, and stops nothing."""
        self.upgrade_wait = self.UPGRADE_TIMEOUT
        self.check()
        self.view.upkeep.start(episodes=True)

    def check(self) -> bool:
        """Whether the store can be opened, or is being upgraded. If not, the operator is told why."""
        try:
            with suppress(OutdatedError):
                self.archive.open(0)
        except StoreError as error:
            log(str(error))
            return False
        return True

    def open(self, caller: Caller | None = None) -> View:
        """The view of this backend's caller, or of another, once the store is open and up to date."""
        self.archive.open(self.upgrade_wait)
        self.view.sharing.refresh()
        return View(self.archive, caller) if caller else self.view

    def call(self, tool: Tool, arguments: Json, *, as_data: bool = False, caller: Caller | None = None) -> Any:
        if tool.name in ("whereabouts", "capture"):  # clients wait for the first to start, and hooks for the second
            with suppress(OutdatedError) if tool.name == "capture" else nullcontext():
                self.archive.open(0.3)
            view = View(self.archive, caller or self.caller)
        else:
            view = self.open(caller)
        return tool.call(view, arguments).shown(as_data)

    def send_turn(self, turn: Turn) -> Json:
        """A hook must be quick, so it never upgrades the store. Its turn is queued instead."""
        context, error = self.view.conversation.take(turn)
        is_fault = error and not isinstance(error, OutdatedError)
        return {"context": context, "queued": str(error) if is_fault else None}

    def export(self, file: IO[bytes], namespace: str | None, format: str) -> None:
        self.open().transfer.export(file, namespace, format)
        for notice in self.view.upkeep.notices():
            log(notice)

    def import_file(self, path: str, options: ImportOptions, progress: Callable[[int], object]) -> Json:
        return self.open().transfer.import_file(path, options, progress)

    def close(self) -> None:
        self.archive.close(self.EXIT_TIMEOUT)


class Remote(Backend):
    """A shared server. Calls never fall back to a local store."""

    def __init__(self, settings: Settings, caller: Caller, timeout: float = WRITE_TIMEOUT + 15) -> None:
        self.url = settings.url.rstrip("/").removesuffix("/mcp")
        self.caller = caller
        self.timeout = timeout
        self.token = settings.auth_token

    @staticmethod
    def _identity(caller: Caller) -> dict[str, str]:
        from urllib.parse import quote

        fields = {"User": caller.user, "Capture": caller.capture, "Client": caller.client}
        if caller.project:
            fields |= {"Project": caller.project.name, "Marks": json.dumps(caller.project.marks)}
        return {f"Memory-{name}": quote(value) for name, value in fields.items()}

    @contextmanager
    def _request(
        self, path: str, body: bytes | IO[bytes] | None, headers: Json, timeout: float, *, writes: bool = False
    ) -> Iterator[Any]:
        from http.client import HTTPException, InvalidURL
        from urllib.error import URLError

        server = re.sub(r"//.*@", "//", self.url)
        headers = self._identity(self.caller) | bearer(self.token) | headers
        try:
            with http_request(self.url + path, body, headers, timeout) as reply:
                is_ours = "Memory-Mcp" in reply.headers  # a sign-in page says 200 too
                if reply.status == 200 and "Content-Type" not in reply.headers:
                    raise HTTPException("the reply was cut short")
                if (reply.status >= 500 or reply.status == 408) and writes and not is_ours:
                    raise HTTPException(f"a proxy answered with status {reply.status}")
                if reply.status != 200 or not is_ours:
                    raise self._refusal(server, reply.status, reply.read(MIB))
                yield reply
        except MemoryMCPError:
            raise
        except (OSError, ValueError, HTTPException) as error:
            was_sent = not isinstance(error, (URLError, InvalidURL))
            if writes and was_sent:
                raise StoreError(
                    f"No answer came from the memory server at {server} ({error}), so the outcome is unknown: the"
                    " change may have been made. Look, with `history` or `list`, before you repeat it."
                ) from error
            cause = getattr(error, "reason", error)
            raise StoreError(
                f"The memory server at {server} cannot be reached ({cause}). Nothing is kept on this machine instead."
            ) from error

    @staticmethod
    def _refusal(server: str, status: int, body: bytes) -> MemoryMCPError:
        if status == 401:
            return StoreError(f"The memory server at {server} refused the token. Check MEMORY_MCP_AUTH_TOKEN.")
        with suppress(ValueError, LookupError, TypeError):
            kind = {code: kind for kind, code in ERROR_STATUSES.items()}.get(status, StoreError)
            message = str(json.loads(body)["error"])
            return kind(f"{message} The server needs an upgrade." if "no such route" in message else message)
        if status == 413:
            return InputError(f"The request is too large for a proxy in front of {server}.")
        return StoreError(f"The memory server at {server} is down, or is not one: it answered with status {status}.")

    def call(self, tool: Tool, arguments: Json, *, as_data: bool = False, caller: Caller | None = None) -> Any:
        self.caller = caller or self.caller  # only the stdio server passes one, and it has one caller at a time
        if tool.forwarder and (answer := tool.forwarder(self.caller, self.send_turn, **arguments)):
            return answer.shown(as_data)
        timeout = min(self.timeout, 3) if tool.name == "whereabouts" else self.timeout  # clients wait for that to start
        headers = {"Content-Type": "application/json", "Accept": "application/json" if as_data else "text/plain"}
        body, writes = json.dumps(arguments).encode(), tool.effect != "reads"
        with self._request(f"/api/{tool.route}", body, headers, timeout, writes=writes) as reply:
            return json.load(reply) if as_data else reply.read().decode()

    def export(self, file: IO[bytes], namespace: str | None, format: str) -> None:
        file.writelines(self._download(f"/export?{self._query(namespace=namespace, format=format)}"))

    def _download(self, path: str) -> Iterator[bytes]:
        with self._request(path, None, {}, TRANSFER_SECONDS) as reply:
            yield from iter(partial(reply.read, MIB), b"")
            if reply.length:
                raise OSError("the download was cut short")

    def import_file(self, path: str, options: ImportOptions, progress: Callable[[int], object]) -> Json:
        """Formats are read here, so that folders and databases can be imported too."""
        import tempfile

        flags = {"overwrite": options.overwrite, "dryRun": options.dry_run, "sync": options.sync}
        query = self._query(namespace=options.namespace, name=options.origin, **flags)
        records = list(records_to_import(path, options, self.caller, shared=True))
        records.sort(key=lambda record: [*EXPORT_LISTS, "note"].index(record.kind))
        notes = [record.fields["text"] for record in records if record.kind == "note"]
        progress(len(records))
        with tempfile.TemporaryFile() as file:
            for piece in write_json(records[: len(records) - len(notes)], now()):
                file.write(piece.encode(errors="replace"))
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(file.tell())}
            file.seek(0)
            with self._request(
                f"/import?{query}", file, headers, TRANSFER_SECONDS, writes=not options.dry_run
            ) as reply:
                report: Json = json.load(reply)
        return report | {"notes": notes + report["notes"]}

    @staticmethod
    def _query(**parameters: object) -> str:
        from urllib.parse import urlencode

        return urlencode(present(**parameters))

    def close(self) -> None:
        """Each request had its own connection."""


def backend_for(settings: Settings, client: str = "") -> Backend:
    return (Remote if settings.url else Local)(settings, Caller.of(settings)._replace(client=client))


# ======================================================================================================================
# Transports
# ======================================================================================================================
# `serve_stdio` and `serve_http` carry bytes to a Protocol or a Site and back. They enforce the limits on size and time,
# so that no client can hold up another.

# ---- stdio -----------------------------------------------------------------------------------------------------------


def exit_on_sigterm() -> None:
    """The default would skip every `finally`."""
    import signal

    with suppress(ValueError):  # only the main thread may
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def exit_with_parent() -> None:
    """The end of stdin usually tells that the client has died, but not if another process has inherited the pipe."""
    import signal

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    if os.name == "posix":
        threading.Thread(target=watch, args=(os.getppid(),), name="memory-mcp parent", daemon=True).start()


def write_out(data: bytes) -> None:
    """Past Python's buffers, which would fail once more at exit if the reader has gone."""
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
    except OSError as error:  # Windows calls a closed pipe an invalid argument
        raise BrokenPipeError from error


def serve_stdio(protocol: Protocol) -> None:
    """One message a line, in UTF-8 whatever the locale, until the client closes either pipe."""
    read_line = sys.stdin.buffer.readline
    with suppress(BrokenPipeError, KeyboardInterrupt):
        while line := read_line(MAX_MESSAGE_BYTES + 1):
            if len(line.removesuffix(b"\n")) > MAX_MESSAGE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = read_line(MIB)
                reason = f"The message is larger than the limit of {MAX_MESSAGE_BYTES // MIB} MiB."
                answer = RpcError(RpcError.INVALID_REQUEST, reason).answer()
            else:
                answer = Answer(None) if line.isspace() else protocol.answer(line)
            if answer.message is not None:
                write_out(answer.encode() + b"\n")


# ---- HTTP: routes ----------------------------------------------------------------------------------------------------

REQUEST_SECONDS = 20.0  # for a whole request to arrive, and for a reply to be taken


class Request(NamedTuple):
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]  # with lower-case names
    body: Callable[[int], Iterator[bytes]]  # takes a limit. The body is read only if a route asks for it


class Response(NamedTuple):
    status: int
    body: bytes | IO[bytes] = b""
    type: str = "application/json"
    headers: Mapping[str, str] = {}


class HttpError(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.response = json_response({"error": message}, status)._replace(headers=headers or {})


def json_response(data: object, status: int = 200) -> Response:
    return Response(status, dump_json(data).encode(errors="replace"))


def is_loopback(host: str) -> bool:
    import ipaddress

    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host.lower() == "localhost"


class Site:
    """What each address answers, and who may ask."""

    MAX_UPLOAD_BYTES = 256 * MIB
    MAX_WRITES = 96  # that may wait at once, which leaves connections for those who only read

    def __init__(self, local: Local, settings: Settings) -> None:
        self.local = local
        self.token = settings.auth_token
        self.catalog = Catalog(settings.tools)
        self.started = time.time()
        self.writers = threading.Semaphore(self.MAX_WRITES)
        self.routes: dict[str, tuple[str, Callable[[Request], Response]]] = {
            "/": ("GET", self._page),
            "/health": ("GET", self._health),
            "/metrics": ("GET", self._metrics),
            "/mcp": ("POST", self._mcp),
            "/export": ("GET", self._export),
            "/import": ("POST", self._import),
            **{f"/api/{route}": ("POST", partial(self._api, tool)) for route, tool in TOOLS.items()},
        }

    def respond(self, request: Request) -> Response:
        try:
            self._check_origin(request.headers)
            if request.path not in ("/", "/health", "/metrics"):
                self._check_token(request.headers)
            if request.path not in self.routes:
                raise HttpError(404, "There is no such route.")
            method, route = self.routes[request.path]
            if request.method.replace("HEAD", "GET") != method:
                raise HttpError(405, f"This route takes {method}.", {"Allow": method})
            return route(request)
        except HttpError as error:
            return error.response
        except ConnectionError:
            raise
        except OSError as error:
            return json_response({"error": f"Cannot use a temporary file: {error}. The disk may be full."}, 503)
        except MemoryMCPError as error:
            status = next((code for kind, code in ERROR_STATUSES.items() if isinstance(error, kind)), 503)
            headers = {"Retry-After": "1"} if isinstance(error, BusyError) else {}
            return json_response({"error": str(error)}, status)._replace(headers=headers)

    @contextmanager
    def _as_writer(self) -> Iterator[None]:
        if not self.writers.acquire(blocking=False):
            raise BusyError("The server is busy with too many writes. Nothing was changed: try again.")
        try:
            yield
        finally:
            self.writers.release()

    def _call(self, tool: Tool, arguments: Json, caller: Caller, *, as_data: bool = False) -> Any:
        """A hook's turn is queued, and so never waits."""
        with nullcontext() if tool.effect == "reads" or tool.name == "capture" else self._as_writer():
            return self.local.call(tool, arguments, as_data=as_data, caller=caller)

    def _check_origin(self, headers: Mapping[str, str]) -> None:
        """A web page may send requests here, directly or by pointing its own name at this address.

        With a token any Host will do, as a proxy needs: such a page does not know the token.
        """
        host = headers.get("host", "").lower()
        proxied = "x-forwarded-for" in headers or "forwarded" in headers
        if not self.token and (proxied or not is_loopback(re.sub(r":\d+$", "", host))):
            raise HttpError(403, "Without MEMORY_MCP_AUTH_TOKEN, this server answers only to localhost.")
        own = (host, headers.get("x-forwarded-host", host).lower()) if self.token else (host,)
        if "origin" in headers and headers["origin"].lower().partition("://")[2] not in filter(None, own):
            raise HttpError(403, "Requests from other web pages are refused.")

    def _check_token(self, headers: Mapping[str, str]) -> None:
        import hmac

        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(), self.token.encode())
        if self.token and not (matches and scheme.lower() == "bearer"):
            raise HttpError(401, "Unauthorized", {"WWW-Authenticate": "Bearer"})

    def _caller(self, request: Request) -> Caller:
        """Who is asking. There is no project, unless the request names one."""
        name, user, marks, capture, client = (
            request.query.get(field) or percent_decode(request.headers.get(f"memory-{field}", ""))
            for field in ("project", "user", "marks", "capture", "client")
        )
        usual = self.local.view.caller
        return usual._replace(
            project=checked_project(name and (name, marks)),
            user=user or usual.user,
            client=shorten(clean(client), MAX_WORD_CHARS) or "http",
            capture=checked_choice(capture or usual.capture, "capture", CAPTURE_MODES),
        )

    def _mcp(self, request: Request) -> Response:
        def call(tool: Tool, arguments: Json) -> str:
            caller = self._caller(request)
            return str(self._call(tool, arguments, caller._replace(client=protocol.client or caller.client)))

        protocol = Protocol(call, self.catalog, request.headers)
        try:
            answer = protocol.answer(b"".join(request.body(MAX_MESSAGE_BYTES)))
        except HttpError as error:
            answer = RpcError(RpcError.INVALID_REQUEST, str(error), status=error.response.status).answer()
        return Response(answer.status, b"" if answer.message is None else answer.encode())

    def _api(self, tool: Tool, request: Request) -> Response:
        given = parse_json(b"".join(request.body(MAX_MESSAGE_BYTES)).strip() or b"{}", "The body")
        if not isinstance(given, dict) or is_too_deep(given):
            raise InputError(f"The body must be a JSON object of arguments, at most {MAX_JSON_DEPTH} levels deep.")
        as_data = request.headers.get("accept") != "text/plain"
        reply = self._call(tool, tool.arguments(given, literal=True), self._caller(request), as_data=as_data)
        return json_response(reply) if as_data else Response(200, reply.encode(), "text/plain; charset=utf-8")

    def _export(self, request: Request) -> Response:
        """By way of a file, so that a slow download does not keep the store's log from being emptied."""
        import tempfile

        format = checked_choice(request.query.get("format", "json"), "format", EXPORT_FORMATS)
        file = tempfile.TemporaryFile()  # noqa: SIM115 - closed once it is sent
        try:
            self.local.open(self._caller(request)).transfer.export(file, request.query.get("namespace"), format)
            file.flush()  # a full disk must show now, while it can still be answered
        except BaseException:
            file.close()
            raise
        kind, suffix = ("application/json", "json") if format == "json" else ("text/markdown; charset=utf-8", "md")
        return Response(200, file, kind, {"Content-Disposition": f'attachment; filename="memories.{suffix}"'})

    def _import(self, request: Request) -> Response:
        """The upload gets the end of its `name`, which helps to tell its format and is the title of its notes."""
        import tempfile

        flags = (Arg(name, "boolean", "") for name in ("overwrite", "dryRun", "sync", "messages"))
        overwrite, dry_run, sync, messages = (flag.coerce(request.query.get(flag.name, False)) for flag in flags)
        only, origin = checked_list(request.query.get("only", ""), "only"), clean(request.query.get("name", ""))
        options = ImportOptions(request.query.get("namespace"), overwrite, dry_run, sync, only, messages, origin)
        name = re.sub(r"[^\w .()-]", "_", re.split(r"[/\\]", origin)[-1])[-60:].rstrip(". ")
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, name or "upload"), "wb") as file:
                file.writelines(request.body(self.MAX_UPLOAD_BYTES))
            with self._as_writer():
                return json_response(self.local.open(self._caller(request)).transfer.import_file(path, options))

    def _page(self, _request: Request) -> Response:
        import hashlib

        def allowed(source: str) -> str:
            return f"'sha256-{binascii.b2a_base64(hashlib.sha256(source.encode()).digest(), newline=False).decode()}'"

        page = DASHBOARD_PAGE.replace("<style></style>", f"<style>{DASHBOARD_STYLE}</style>")
        page = page.replace("<script></script>", f"<script>{DASHBOARD_SCRIPT}</script>")
        policy = (
            f"default-src 'none'; script-src {allowed(DASHBOARD_SCRIPT)}; style-src {allowed(DASHBOARD_STYLE)};"
            " connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )
        return Response(200, page.encode(), "text/html; charset=utf-8", {"Content-Security-Policy": policy})

    def _health(self, _request: Request) -> Response:
        """Anyone may ask, so a failure's cause, which names paths, is left to `doctor`."""
        try:
            self.local.archive.open(1)
        except MemoryMCPError:
            return json_response({"ok": False, "status": "error", "error": "The store cannot be used."}, 503)
        return json_response({"ok": True, "status": "ok", "service": "memory-mcp", "timestamp": iso_utc(now())})

    def _metrics(self, _request: Request) -> Response:
        try:
            text = metrics_text(self.local.view, self.started)
        except MemoryMCPError:
            raise HttpError(503, "The store cannot be used.") from None
        return Response(200, text.encode(), "text/plain; version=0.0.4; charset=utf-8")


def metrics_text(view: View, started: float) -> str:
    """The Prometheus text format."""
    counts, bounds = view.upkeep.activity()
    metrics = [
        ("entries_total", "gauge", "Active entries.", view.reader.count(FACTS)),
        (
            "hits_zero_count",
            "gauge",
            "Active entries never fetched.",
            view.reader.count(FACTS._replace(unfetched=True)),
        ),
        ("search_total", "counter", "Searches.", counts["searches"]),
        ("search_empty_total", "counter", "Searches that found nothing.", counts["empty searches"]),
        ("write_total", "counter", "Saves, edits and rollbacks.", counts["writes"]),
        ("mcp_process_cpu_seconds_total", "counter", "Processor time used.", time.process_time()),
        ("mcp_process_start_time_seconds", "gauge", "When the server started, in Unix time.", started),
    ]
    lines = []
    for name, kind, description, value in metrics:
        lines += [f"# HELP memory_{name} {description}", f"# TYPE memory_{name} {kind}", f"memory_{name} {value}"]
    name = "memory_search_duration_seconds"
    lines += [f"# HELP {name} How long searches took.", f"# TYPE {name} histogram"]
    lines += [f'{name}_bucket{{le="{bound}"}} {counts[f"within {bound}"]}' for bound in bounds]
    lines += [f'{name}_bucket{{le="+Inf"}} {counts["searches"]}', f"{name}_count {counts['searches']}"]
    return "\n".join([*lines, f"{name}_sum {counts['search microseconds'] / 1e6}", ""])


# ---- HTTP: connections -----------------------------------------------------------------------------------------------


class Deadlines:
    """Cuts off connections that take too long. A socket's own time-out is per read, which a trickle never reaches."""

    MAX_CONNECTIONS = 128

    def __init__(self) -> None:
        self.of: dict[Any, tuple[float, float]] = {}  # from when, and until when: for ever while we are at work
        self.changed = threading.Condition()

    def set(self, connection: Any, seconds: float) -> None:
        with self.changed:
            if connection in self.of:
                self.of[connection] = time.monotonic(), time.monotonic() + seconds

    def admit(self, connection: Any) -> bool:
        """When all places are taken, wait for one. A client that has dawdled for a second gives up its own."""
        with self.changed:
            while len(self.of) >= self.MAX_CONNECTIONS:
                waited_for = {other: start for other, (start, end) in self.of.items() if end < math.inf}
                if min(waited_for.values(), default=math.inf) < time.monotonic() - 1:
                    self._cut(min(waited_for, key=waited_for.__getitem__))
                else:
                    self.changed.wait(0.1)
            self.of[connection] = time.monotonic(), time.monotonic() + REQUEST_SECONDS
        return True

    def release(self, connection: Any) -> None:
        with self.changed:
            self.of.pop(connection, None)
            self.changed.notify()

    def cut_overdue(self) -> None:
        with self.changed:
            for connection in [connection for connection, (_, end) in self.of.items() if end < time.monotonic()]:
                self._cut(connection)

    def _cut(self, connection: Any) -> None:
        import socket

        del self.of[connection]
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def body_pieces(stream: Any, headers: Mapping[str, str], limit: int) -> Iterator[bytes]:
    """A request's body, whether it has a length or comes in chunks."""
    chunked = headers.get("transfer-encoding", "").lower() == "chunked"
    if "transfer-encoding" in headers and (not chunked or "content-length" in headers):
        raise HttpError(400, "The body must have either a length, or plain chunks.")
    left = limit
    while True:
        size = headers.get("content-length", "0")
        if chunked:
            size = stream.readline(100).partition(b";")[0].strip().decode("latin-1")
        if not re.fullmatch(r"[0-9a-fA-F]{1,16}" if chunked else r"[0-9]{1,20}", size):
            raise HttpError(400, "The body's length is not a number.")
        count = unread = int(size, 16 if chunked else 10)
        left -= max(count, 64) if chunked else count  # a tiny chunk costs more to read than it holds
        if left < 0:
            raise HttpError(413, f"The body is larger than the limit of {limit // MIB} MiB.")
        while unread:
            if not (piece := stream.read(min(unread, MIB))):
                raise HttpError(400, "The body ended early.")
            unread -= len(piece)
            yield piece
        if chunked and stream.readline(100).strip():
            raise HttpError(400, "A chunk is longer than it says, or has trailers.")
        if not (chunked and count):
            return


class Exchange:
    """One request and its reply, on a handler from `http.server`."""

    HEADERS: Mapping[str, str] = {
        "Memory-Mcp": __version__,
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    }

    def __init__(self, handler: Any, deadlines: Deadlines) -> None:
        self.handler = handler
        self.allow = partial(deadlines.set, handler.connection)
        self.headers = {name.lower(): ", ".join(handler.headers.get_all(name)).strip() for name in handler.headers}
        self.unread = self.headers.get("content-length", "0") != "0" or "transfer-encoding" in self.headers
        if not self.unread:
            self.allow(math.inf)

    def _body(self, limit: int) -> Iterator[bytes]:
        if limit > MAX_MESSAGE_BYTES:
            self.allow(TRANSFER_SECONDS)
        yield from body_pieces(self.handler.rfile, self.headers, limit)
        self.unread = False
        self.allow(math.inf)

    def run(self, site: Site) -> None:
        from urllib.parse import parse_qsl

        path, _, query = self.handler.path.partition("?")
        try:
            response = site.respond(
                Request(self.handler.command, path, dict(parse_qsl(query)), self.headers, self._body)
            )
        except ConnectionError:
            raise
        except Exception as error:  # a fault of ours must not go unanswered
            log(f"{shorten(path, 80)!r} failed: {error!r}")
            response = json_response({"error": f"Internal error: {type(error).__name__}."}, 500)
        self._send(response)
        self.allow(1 if self.unread else REQUEST_SECONDS)
        if self.unread:  # closing with unread data resets the connection, and the client would never see the reply
            self.handler.connection.shutdown(1)
            while self.handler.connection.recv(MIB):
                pass

    def _send(self, response: Response) -> None:
        import io

        handler = self.handler
        self.allow(REQUEST_SECONDS if isinstance(response.body, bytes) else TRANSFER_SECONDS)
        with io.BytesIO(response.body) if isinstance(response.body, bytes) else response.body as body:
            headers = {**self.HEADERS, "Content-Type": response.type, "Content-Length": body.seek(0, os.SEEK_END)}
            handler.send_response(response.status)
            headers.update(response.headers)
            if self.unread:
                headers["Connection"] = "close"
            for name, value in headers.items():
                handler.send_header(name, value)
            handler.end_headers()
            body.seek(0)
            if handler.command != "HEAD":
                handler.wfile.writelines(iter(partial(body.read, MIB), b""))


def http_server(site: Site, host: str, port: int) -> Any:
    """The classes are made here because importing `http.server` takes longer than all the rest of start-up."""
    import socket
    import socketserver
    from http.server import BaseHTTPRequestHandler

    deadlines = Deadlines()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        server_version, sys_version = "memory-mcp", ""

        def do_GET(self) -> None:
            Exchange(self, deadlines).run(site)

        do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

        def handle(self) -> None:
            with suppress(OSError):  # the client went away, or was cut off
                super().handle()

        def log_message(self, *_: Any, **__: Any) -> None:
            """Requests are not logged: their addresses can name projects and people."""

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = os.name != "nt"  # on Windows it would let two servers share a port
        daemon_threads = True
        request_queue_size = 1024

        def verify_request(self, request: Any, client_address: Any) -> bool:
            return deadlines.admit(request)

        def shutdown_request(self, request: Any) -> None:
            deadlines.release(request)
            super().shutdown_request(request)

        def service_actions(self) -> None:
            deadlines.cut_overdue()

    return Server((host.strip("[]"), port), Handler)


def serve_http(local: Local, settings: Settings) -> None:
    host, port, token = settings.bind, settings.host_port, settings.auth_token
    if not token and not is_loopback(host):
        raise InputError(f"Refusing to listen on {host} without a token. Set MEMORY_MCP_AUTH_TOKEN.")
    bearer(token)  # refuses one that no client could send
    try:
        server = http_server(Site(local, settings), host, port)
    except (OSError, UnicodeError) as error:
        raise MemoryMCPError(f"Cannot listen on {host} port {port}: {error}. Choose another with --port.") from error
    with server, suppress(KeyboardInterrupt):
        shown = f"[{host.strip('[]')}]" if ":" in host else host
        url = f"http://{shown}:{server.server_address[1]}"
        log(f"serving {settings.store_address() or settings.db}\n  dashboard  {url}/\n  MCP        {url}/mcp")
        server.serve_forever()


# ======================================================================================================================
# Hooks
# ======================================================================================================================
# `run_hook` takes one event from a client, and answers with the context to inject. It is quick, and always exits with
# 0. Clients read each other's settings, so the event itself, and not the command, tells which client sent it.


class Dialect(NamedTuple):
    """The names that one client gives to its events and their fields. A dot leads into a field."""

    events: tuple[str, str, str, str]  # for each of TURN_KINDS
    name: str = "hook_event_name"
    session: str = "session_id"
    turn: str = "timestamp"  # tells a second delivery from the same words said again
    prompt: str = "prompt"
    reply: str = "last_assistant_message"
    folder: str = "cwd"
    takes_context: tuple[str, ...] = ("start", "user")


CLAUDE_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")
DIALECTS = {
    "claude-code": Dialect(CLAUDE_EVENTS, turn="prompt_id"),
    "codex": Dialect(CLAUDE_EVENTS, turn="turn_id"),
    "opencode": Dialect(CLAUDE_EVENTS, turn="message_id"),  # as our own plugin sends them
    # It may put the answer to a start in front of the first prompt, and then drops both when it resumes.
    "gemini": Dialect(
        ("SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd"), reply="prompt_response", takes_context=("user",)
    ),
    "cursor": Dialect(
        ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "sessionEnd"),
        session="conversation_id",
        turn="generation_id",
        reply="text",
        folder="workspace_roots.0",
    ),
    "vscode": Dialect(CLAUDE_EVENTS, name="hookEventName", session="sessionId", takes_context=("start",)),
    "cline": Dialect(
        ("TaskStart", "UserPromptSubmit", "TaskComplete", "SessionShutdown"),
        name="hookName",
        session="taskId",
        prompt="userPromptSubmit.prompt",
        reply="taskComplete.taskMetadata.result",
        folder="workspaceRoots.0",
        takes_context=(),
    ),
}


class HookEvent:
    """One event, from any client."""

    STORE_TIMEOUT = 0.25  # seconds that a hook waits for the store before it queues the turn
    SERVER_TIMEOUT = 1.2  # and in all for a shared server or store

    def __init__(self, fields: object) -> None:
        self.fields: Json = fields if isinstance(fields, dict) else {}
        self.client = self._client()
        self.dialect = DIALECTS[self.client]
        self.name = self._text(self.dialect.name) or self._text("hook_event_name")
        self.session = self._text(self.dialect.session) or self._text("session_id")
        if not (self.name and self.session):
            raise InputError("The event is not a JSON object with a hook_event_name and a session_id.")
        self.kind = dict(zip(self.dialect.events, TURN_KINDS)).get(self.name)

    def _client(self) -> str:
        own_fields = {"conversation_id": "cursor", "hookName": "cline", "opencode": "opencode", "turn_id": "codex"}
        for field, client in own_fields.items():
            if field in self.fields:
                return client
        gemini_session = os.environ.get("GEMINI_SESSION_ID")
        if self._text("hook_event_name").endswith("Agent") or (
            gemini_session and gemini_session == self._text("session_id")
        ):
            return "gemini"
        return "vscode" if "sessionId" in self.fields or "timestamp" in self.fields else "claude-code"

    def _text(self, path: str) -> str:
        value: Any = self.fields
        try:
            for name in path.split("."):
                value = value[int(name) if name.isdigit() else name]
        except (LookupError, TypeError):
            return ""
        return str(value) if isinstance(value, (str, int)) else ""

    def answer(self, settings: Settings) -> Json:
        """Record the event, and return what the client expects to be told."""
        if not self.kind:
            return {}
        folder = self._text(self.dialect.folder)
        caller = Caller.of(settings, folder or None)
        caller = caller._replace(client=self.client, inject=caller.inject and self._wants_context())
        event_id = self._text(self.dialect.turn) or (self.session if self.name == "sessionStart" else "")
        turn = Turn.of(
            self.kind, self.session, self._said(), caller, event_id, scripted=self._is_scripted(caller.flags)
        )
        turn = turn._replace(briefs="start" not in self.dialect.takes_context)
        if folder and (turn.text or turn.quotations):
            turn = turn._replace(folder=clean(folder), branch=branch_at(folder))
        try:
            context = self._send(turn, settings, caller)
        except StoreError as error:
            log_hook_failure(f"{self.name}: {error}")
            return {"systemMessage": f"memory-mcp: {error}"} if self.kind in ("start", "user") else {}
        if not context:
            return {}
        if self.client == "cursor":
            return {"additional_context": context, **present(**{"continue": self.kind == "user"})}
        return {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": context}}

    def _is_scripted(self, flags: Flags) -> bool:
        """Whether no person typed the prompt. One that the assistant scheduled is known from the reply before it."""
        schedules = self.fields.get("session_crons")
        for number in range(len(schedules)) if isinstance(schedules, list) else ():
            flags.set(f"scheduled {self.session} {self._text(f'session_crons.{number}.prompt').strip()}")
        if self.kind == "user" and flags.is_set(f"scheduled {self.session} {self._said().strip()}"):
            return True
        if self.client == "claude-code":
            is_printing = os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "sdk-cli"
            if os.environ.get("CLAUDE_CODE_SESSION_ATTENDED", "0" if is_printing else "1") == "0":
                return True
        return bool(self._text("agent_id"))

    def _wants_context(self) -> bool:
        """A resumed conversation still has its briefing."""
        resumed = self._text("source") in ("resume", "fork")
        return self.kind in self.dialect.takes_context and not resumed

    def _said(self) -> str:
        if self.kind == "user":
            return self._text(self.dialect.prompt)
        if self.kind != "assistant":
            return ""
        reply, transcript = self._text(self.dialect.reply), self._text("transcript_path")
        if reply or not os.path.isfile(transcript):
            return reply
        with open(transcript, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * MIB))
            return Transcript.last_reply(file)

    def _send(self, turn: Turn, settings: Settings, caller: Caller) -> str:
        if settings.url:
            backend: Backend = Remote(settings, caller, self.SERVER_TIMEOUT)
        else:
            backend = Local(settings._replace(model="", embed_url=""), caller, self.STORE_TIMEOUT, self.SERVER_TIMEOUT)
        with closing(backend):
            reply = backend.send_turn(turn)
        if reply["queued"]:
            log_hook_failure(f"{reply['queued']} The turn was queued.")
        return str(reply["context"])


def run_hook(flags: Json, unknown: Sequence[str] = ()) -> int:
    """Any other exit code shows the user an error, and 2 erases their prompt. So failures are only logged."""
    try:
        if unknown:
            log_hook_failure(f"ignored unknown arguments: {' '.join(unknown)}")
        data = sys.stdin.buffer.read(MAX_MESSAGE_BYTES + 1)
        if len(data) > MAX_MESSAGE_BYTES:
            raise InputError(f"The event is larger than the limit of {MAX_MESSAGE_BYTES // MIB} MiB.")
        event = HookEvent(parse_json(data.decode(errors="replace"), "The event"))
        if output := event.answer(Settings.load(flags)):
            write_out(json.dumps(output).encode() + b"\n")
    except (Exception, KeyboardInterrupt) as error:
        log_hook_failure(str(error) if isinstance(error, MemoryMCPError) else repr(error))
    return 0


def hook_log_path() -> str:
    return os.path.join(home_folder(), "hooks.log")


def log_hook_failure(cause: str) -> None:
    with suppress(OSError):
        path = hook_log_path()
        if os.path.exists(path) and os.path.getsize(path) > 64 * 1024:
            os.replace(path, f"{path}.old")
        create_private_file(path)
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            print(iso_utc(now()), shorten(redact(cause), 400), file=file)


# ======================================================================================================================
# Setup
# ======================================================================================================================
# `Setup` registers this file with a client by editing the client's own settings. It keeps a copy of each file that it
# changes, leaves alone any that it cannot rewrite faithfully, and grants nothing unless it is asked to.

# ---- The clients -----------------------------------------------------------------------------------------------------

SERVER_NAME = "memory"


class Client(NamedTuple):
    """Where and how one client lists its servers and its hooks."""

    file: Callable[[], str]
    section: str = "mcpServers"
    type: str = ""  # the "type" of an entry, where one is needed
    needs: Mapping[str, Any] = {}  # other fields of the entry. They are merged with what the user has there
    grant: Mapping[str, Any] = {}  # the fields that let the tools run unasked
    hooks_file: Callable[[], str] | None = None
    hook_timeouts: tuple[int, ...] = (10, 10, 10, 10)  # for each event, in the client's own unit
    advice: str = ""  # what the user must still do, apart from allowing the tools


def user_path(variable: str, default: str, *parts: str) -> str:
    """A path below the folder that `variable` names, or below `default` if it is not set."""
    return os.path.abspath(os.path.join(os.path.expanduser(os.environ.get(variable) or default), *parts))


def application_path(*parts: str) -> str:
    folders = {"win32": ("APPDATA", "~/AppData/Roaming"), "darwin": ("", "~/Library/Application Support")}
    return user_path(*folders.get(sys.platform, ("XDG_CONFIG_HOME", "~/.config")), *parts)


def claude_desktop_file() -> str:
    packaged = user_path("LOCALAPPDATA", "~/AppData/Local", "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude")
    folder = packaged if os.path.isdir(packaged) else application_path("Claude")  # an MSIX install reads only its own
    return os.path.join(folder, "claude_desktop_config.json")


def cline_file() -> str:
    """Cline 4 shares one file between its editors and its command. Cline 3 kept one inside VS Code."""
    name = "settings/cline_mcp_settings.json"
    data = user_path("CLINE_DATA_DIR", user_path("CLINE_DIR", "~/.cline", "data"))
    older = application_path("Code/User/globalStorage/saoudrizwan.claude-dev", name)
    return user_path("CLINE_MCP_SETTINGS_PATH", usual_or_present(os.path.join(data, name), older))


def opencode_file() -> str:
    path = user_path("XDG_CONFIG_HOME", "~/.config", "opencode/opencode.json")
    return usual_or_present(path, path.removesuffix(".json") + ".jsonc")


def usual_or_present(usual: str, other: str) -> str:
    return other if os.path.exists(other) and not os.path.exists(usual) else usual


def claude_settings_file() -> str:
    return user_path("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json")


def gemini_file() -> str:
    return user_path("GEMINI_CLI_HOME", "~", ".gemini/settings.json")


# Codex's hooks see every variable, and its servers only those that its settings name.
CODEX_VARIABLES = [
    *map(variable_of, ("project", "user_namespace", "db", "url", "auth_token", "capture", "store_url", "store_prefix")),
    "MEMORY_STORAGE",
    *STORAGE_VARIABLES.values(),
]

CLIENTS = {
    "claude-code": Client(
        lambda: user_path("CLAUDE_CONFIG_DIR", "~", ".claude.json"),
        type="stdio",
        hooks_file=claude_settings_file,
        advice="Trust the folder when Claude Code asks.",
    ),
    "claude-desktop": Client(claude_desktop_file),
    "cursor": Client(
        lambda: user_path("", "~", ".cursor/mcp.json"),
        needs={"env": {"CLAUDE_PROJECT_DIR": "${workspaceFolder}"}},
        hooks_file=partial(user_path, "", "~", ".cursor/hooks.json"),
        advice="Switch the server on in Cursor's MCP settings.",
    ),
    # VS Code does not start a server whose entry names ${workspaceFolder} while no folder is open, so it is asked.
    "vscode": Client(lambda: application_path("Code/User/mcp.json"), "servers", "stdio"),
    "opencode": Client(
        opencode_file,
        "mcp",
        "local",
        hooks_file=partial(user_path, "XDG_CONFIG_HOME", "~/.config", "opencode/plugins/memory-mcp.js"),
    ),
    "cline": Client(
        cline_file,
        needs={"timeout": 60},
        grant={"autoApprove": []},  # Setup fills in the names
        advice="Cline cannot tell a server its project. Give `--project NAME`, or have the assistant name a namespace.",
    ),
    "codex": Client(
        lambda: user_path("CODEX_HOME", "~/.codex", "config.toml"),
        "mcp_servers",
        needs={"env_vars": CODEX_VARIABLES},
        grant={"default_tools_approval_mode": "approve"},
        hooks_file=partial(user_path, "CODEX_HOME", "~/.codex", "hooks.json"),
        hook_timeouts=(10, 10, 10, 3),
    ),
    "gemini": Client(
        gemini_file,
        grant={"trust": True},
        hooks_file=gemini_file,
        hook_timeouts=(10_000,) * 4,
        advice="Trust the folder when Gemini CLI asks: it starts no server in one that is not trusted.",
    ),
}


# ---- Reading and rewriting those files -------------------------------------------------------------------------------

JSON_STRING = r'"(?:\\.|[^"\\\n])*"'
TOML_STRING = rf'''"""(?:\\.|[^\\])*?"{{3,5}}|'{{3}}.*?'{{3,5}}|{JSON_STRING}|'[^'\n]*\''''
TOML_TABLE = ("mcp_servers", SERVER_NAME)


def read_json_config(text: str) -> Json:
    """Reads past comments and trailing commas, as editors do, so that an entry pasted by hand is recognised."""
    for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
        text = re.sub(f"({JSON_STRING})|{extra}", r"\1", text, flags=re.DOTALL)
    document = parse_json(text.strip() or "{}", "It")
    if not isinstance(document, dict):
        raise InputError("It is not a JSON object.")
    return document


def rewrite_json_config(text: str, document: Json) -> str:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise InputError("It repeats a key, and a rewrite would lose one of the values.")

    try:
        json.loads(text.strip() or "{}", object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError:
        raise InputError("It has comments or trailing commas, which a rewrite would lose.") from None
    indent = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
    return json.dumps(document, ensure_ascii=False, allow_nan=False, indent=indent[0] if indent else 2) + "\n"


def toml_statements(text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each header, assignment or other line, with the full key that it defines. Python 3.9 has no TOML reader."""
    table: tuple[str, ...] = ()
    start = depth = 0
    for token in re.finditer(rf"{TOML_STRING}|#[^\n]*|[][{{}}\n\"']|\Z", text, re.DOTALL):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] in ('"', "'") or (depth and not token[0]):
            raise InputError("It is not valid TOML: a quote or a bracket is not closed.")
        if depth or token[0] not in ("\n", ""):
            continue
        statement, start = text[start : token.end()], token.end()
        if head := re.match(rf"\s*(\[*)((?:[\w \t.-]|{JSON_STRING}|'[^'\n]*')+)[]=]", statement):
            key = tuple(map(toml_string, re.findall(rf"[\w-]+|{TOML_STRING}", head[2])))
            table = key if head[1] else table
            yield (key if head[1] else table + key), statement
        elif statement.strip()[:1] in ("", "#"):
            yield (), statement
        else:
            raise InputError(f"It is not valid TOML: {shorten(statement, 40)!r} is no assignment.")


def toml_string(token: str) -> str:
    return str(parse_json(token, "A string in it")) if token.startswith('"') else token.strip("'")


def read_toml_config(text: str) -> Json:
    """Only what setup manages, of the server that has our name."""
    servers: Json = {}
    for key, statement in toml_statements(text):
        if key == TOML_TABLE[:1] and not re.match(r"\s*\[[^[]", statement):
            raise InputError(f"Its {key[0]} is not a table that can be added to.")
        if key[:2] == TOML_TABLE:
            entry = servers.setdefault(SERVER_NAME, {})
            if len(key) == 3 and key[2] in ("command", "args", "env_vars", "default_tools_approval_mode"):
                tokens = re.findall(rf"#[^\n]*|({TOML_STRING})", statement.partition("=")[2], re.DOTALL)
                strings = [toml_string(token) for token in tokens if token]
                entry[key[2]] = strings if key[2] in ("args", "env_vars") else "".join(strings)
    return {TOML_TABLE[0]: servers}


def rewrite_toml_config(text: str, document: Json) -> str:
    """Adds, changes or drops our table. Every other line stays as it is."""
    old, new = (servers[TOML_TABLE[0]].get(SERVER_NAME) for servers in (read_toml_config(text), document))
    if old is None:
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        return f"{text}{gap}[{'.'.join(TOML_TABLE)}]\n" + "".join(f"{name} = {dump_json(new[name])}\n" for name in new)
    kept: list[str] = []
    for key, statement in toml_statements(text):
        name = ".".join(key[2:])
        if key[:2] != TOML_TABLE or (new and old.get(name) == new.get(name)):
            kept.append(statement)
        elif new:
            if "#" in re.sub(TOML_STRING, "", statement, flags=re.DOTALL):
                raise InputError(f"A rewrite would lose the comment on {name}.")
            kept.append(f"{statement.partition('=')[0]}= {dump_json(new[name])}\n")
        elif kept[-1:] == ["\n"]:  # the blank line above a dropped one goes with it
            kept.pop()
        if new and key == (*TOML_TABLE, "command"):  # new fields follow it, with any dotted prefix that it has
            prefix = re.sub(r"""["']?command["']?\s*$""", "", statement.partition("=")[0])
            kept[-1] = kept[-1].rstrip("\n") + "\n"
            kept += [f"{prefix}{field} = {dump_json(new[field])}\n" for field in new if field not in old]
    return "".join(kept)


class ConfigFile:
    """A client's file: change `document`, then `save`. What cannot be done faithfully raises OSError or ValueError."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.original: bytes | None = None
        with suppress(FileNotFoundError), open(path, "rb") as file:
            self.original = file.read()
        self.text = (self.original or b"").decode("utf-8-sig").replace("\r\n", "\n")
        self.read, self.rewrite = config_format(path)
        self.document = self.read(self.text)

    @property
    def changed(self) -> bool:
        return self.document != self.read(self.text)

    def save(self) -> str | None:
        """Write the document, and return where the old file was copied to."""
        text = self.rewrite(self.text, self.document)
        if not text and self.path.endswith(".js"):
            os.remove(self.path)
            return None
        if self.original is None or self.path.endswith(".js"):  # the plugin is all ours, and needs no copy
            replace_file(self.path, text.encode(errors="backslashreplace"), 0o600)
            return None
        if not os.access(self.path, os.W_OK):
            raise InputError("It is read-only.")
        text = text.replace("\n", "\r\n") if b"\r\n" in self.original else text
        encoding = "utf-8-sig" if self.original.startswith("\ufeff".encode()) else "utf-8"
        copy = keep_copy(self.path, self.original)
        # Clients store half an emoji at times. Written with a backslash, it is the JSON escape that it was.
        replace_file(self.path, text.encode(encoding, "backslashreplace"), os.stat(self.path).st_mode & 0o777)
        return copy


def config_format(path: str) -> tuple[Callable[[str], Json], Callable[[str, Json], str]]:
    if path.endswith(".js"):
        return lambda text: {"source": text}, lambda _, document: str(document["source"])
    if path.endswith(".toml"):
        return read_toml_config, rewrite_toml_config
    return read_json_config, rewrite_json_config


def keep_copy(path: str, data: bytes) -> str:
    number = 1
    while os.path.lexists(copy := f"{path}.backup-{number}"):
        number += 1
    replace_file(copy, data, 0o600)
    return copy


def replace_file(path: str, data: bytes, mode: int) -> None:
    with replacing_file(path, mode) as file:
        file.write(data)


def config_section(parent: Json, name: str, kind: type = dict) -> Any:
    """`parent[name]`, made if it is missing."""
    if not isinstance(parent.setdefault(name, kind()), kind):
        raise InputError(f'Its "{name}" is not {"an object" if kind is dict else "a list"}.')
    return parent[name]


# ---- The launcher ----------------------------------------------------------------------------------------------------


class Launcher:
    """A small file that starts this one from cached bytecode. Python would compile a script anew on every run."""

    SCRIPT = os.path.abspath(__file__)

    def __init__(self) -> None:
        self.path = os.path.join(home_folder(), "launch.py")

    def command(self) -> list[str]:
        return [sys.executable, "-I", "-S", self.path]

    def hook_command(self) -> str:
        """One string that sh, bash and PowerShell read alike, and that gives 0 even if there is nothing to run."""
        return f"{' '.join(map(self._shell_word, self.command()))} hook ; exit 0"

    @staticmethod
    def _shell_word(word: str) -> str:
        """PowerShell takes a word that opens with a quote for a mere string, so the quote opens after the root."""
        word = word.replace(os.sep, "/")
        if re.fullmatch(r"[\w/:.-]+", word):
            return word
        root, slash, rest = word.partition("/")
        escaped = re.sub("['‘’‚‛]+", r"""'"\g<0>"'""", rest)
        return f"{root}{slash}'{escaped}'"

    def script(self) -> str:
        """The file that the launcher starts at present."""
        found = re.search(r"(?m)^SCRIPT = (.*)", read_small_file(self.path))
        return str(parse_json(found[1], self.path)) if found else ""

    def install(self) -> None:
        """Write it, and run it once, so that the first conversation does not wait for the compiler."""
        import subprocess

        source = LAUNCHER_SOURCE.replace('"memory_mcp.py"', dump_json(self.SCRIPT))
        try:
            if read_small_file(self.path) != source.strip():
                replace_file(self.path, source.encode(), 0o600)
            subprocess.run([*self.command(), "--version"], input=b"", capture_output=True)
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot write {self.path}: {error}.") from error


# ---- Our entries in those files --------------------------------------------------------------------------------------


def command_of(entry: object) -> list[str]:
    """The command line of a server's or a hook's entry, or [] if it has none."""
    if not isinstance(entry, dict):
        return []
    command, arguments = entry.get("command"), entry.get("args")
    words: list[Any] = command if isinstance(command, list) else [command]
    words = words + arguments if isinstance(arguments, list) else words
    return words if all(isinstance(word, str) for word in words) else []


class ServerEntry:
    """Our server, in a client's list of them."""

    OWN_SETTINGS = ("tools", "project")  # these differ between clients; the rest are shared through settings_path()

    def __init__(self, client: Client, document: Json) -> None:
        self.client = client
        self.document = document

    def _servers(self) -> Json:
        servers: Json = config_section(self.document, self.client.section)
        nested = servers.get("servers")  # opencode 2 keeps them one level down
        return nested if self.client.type == "local" and isinstance(nested, dict) and "type" not in nested else servers

    def parts(self) -> tuple[list[str], list[str]] | None:
        """If the entry is ours, the files that it runs and the flags that it gives. It may have no launcher."""
        words = command_of(self._servers().get(SERVER_NAME)) if self.client.section in self.document else []
        if words[1:3] == ["-I", "-S"] and "".join(words[3:4]).endswith(os.path.join(".memory-mcp", "launch.py")):
            return [words[0], words[3]], words[4:]
        script = "".join(words[1:2])
        is_ours = os.path.isabs(script) and os.path.basename(script) in (
            "memory_mcp.py",
            os.path.basename(Launcher.SCRIPT),
        )
        return (words[:2], words[2:]) if is_ours else None

    def add(self, chosen: Json, fields: Mapping[str, Any]) -> None:
        servers, earlier = self._servers(), self.parts()
        if SERVER_NAME in servers and not earlier:
            raise InputError(f'It has another server named "{SERVER_NAME}". Rename or delete that one first.')
        entry: Json = servers.setdefault(SERVER_NAME, present(type=self.client.type))
        command = [*Launcher().command(), *self.flags(chosen)]
        if self.client.type == "local":
            entry.update(command=command)
        else:
            entry.update(command=command[0], args=command[1:])
        for name, value in fields.items():
            if isinstance(value, list):
                entry[name] = list(dict.fromkeys([*config_section(entry, name, list), *value]))
            elif isinstance(value, dict):
                entry[name] = value | config_section(entry, name)
            elif name in self.client.grant or name not in entry:
                entry[name] = value

    def flags(self, chosen: Json) -> list[str]:
        """The entry's flags with the new choices put in. One for a shared setting would beat its saved value."""
        _, earlier = self.parts() or ([], [])
        flags = [part for word in earlier for part in (word.split("=", 1) if word.startswith("--") else [word])]
        for name, value in chosen.items():
            flag = flag_of(name)
            place = flags.index(flag) if flag in flags else len(flags)
            flags[place : place + 2] = [flag, str(value)] if name in self.OWN_SETTINGS else []
        return flags

    def remove(self) -> None:
        if self.parts():
            del self._servers()[SERVER_NAME]


class HookEntries:
    """Our hooks, in a client's settings. Cursor lists an event's hooks directly, and the others in groups."""

    def __init__(self, client: str, document: Json) -> None:
        self.document = document
        self.timeouts = dict(zip(DIALECTS[client].events, CLIENTS[client].hook_timeouts))
        self.grouped = client != "cursor"

    @staticmethod
    def _files_of(hook: Json) -> list[str]:
        """The files that a hook runs, if it is ours."""
        import shlex

        words = command_of(hook)
        if len(words) == 1 and re.search(r" -I -S .*\.memory-mcp/launch\.py'? hook\b", words[0]):
            words = shlex.split(words[0])
            return [words[0], words[3]]
        return []

    def _ours(self) -> list[tuple[str, list[Any], Json]]:
        """The event of each of our hooks, the list that holds it, and the hook."""

        def objects(value: object) -> list[Json]:
            return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

        events = config_section(self.document, "hooks") if "hooks" in self.document else {}
        lists = list(events.items())
        if self.grouped:
            lists = [(event, group.get("hooks")) for event, groups in lists for group in objects(groups)]
        return [(event, hooks, hook) for event, hooks in lists for hook in objects(hooks) if self._files_of(hook)]

    def files(self) -> list[str]:
        return [path for _, _, hook in self._ours() for path in self._files_of(hook)]

    def missing(self) -> list[str]:
        present_events = {event for event, _, _ in self._ours()}
        return [event for event in self.timeouts if event not in present_events]

    def add(self, *, complete: bool) -> None:
        """Point the hooks that are there at the launcher. Add the others if asked to, or if there are none."""
        command = Launcher().hook_command()
        for _, _, hook in self._ours():
            hook.update(command=command)
        if not self.grouped:
            self.document.setdefault("version", 1)
        for event in self.missing() if complete or not self._ours() else ():
            hook = {"command": command, "timeout": self.timeouts[event]}
            listed = config_section(config_section(self.document, "hooks"), event, list)
            listed.append({"hooks": [{"type": "command", **hook}]} if self.grouped else hook)

    def remove(self) -> None:
        for event, hooks, hook in self._ours():
            hooks.remove(hook)
            events = self.document["hooks"]
            if self.grouped and not hooks:
                events[event] = [
                    group for group in events[event] if not isinstance(group, dict) or group.get("hooks") is not hooks
                ]
            if not events[event]:
                del events[event]
            if not events:
                del self.document["hooks"]


class PluginEntries(HookEntries):
    """opencode has no hooks in its settings. It gets a plugin, which sends the same events."""

    def files(self) -> list[str]:
        found = re.search(r"(?m)\A// memory-mcp\b[\s\S]*^const COMMAND = (.*)", self.document["source"])
        words = parse_json(found[1], "The plugin's command") if found else []
        return [*words[:1], *words[3:4]]

    def missing(self) -> list[str]:
        return []

    def add(self, *, complete: bool) -> None:
        if self.document["source"] and not self.files():
            raise InputError("It is another plugin. Rename or delete that one first.")
        self.document["source"] = OPENCODE_PLUGIN.replace(
            '["memory-mcp", "hook"]', json.dumps([*Launcher().command(), "hook"])
        )

    def remove(self) -> None:
        if self.files():
            self.document["source"] = ""


def hook_entries(client: str, document: Json) -> HookEntries:
    return (PluginEntries if client == "opencode" else HookEntries)(client, document)


def registered_hooks(client: str) -> HookEntries | None:
    """Our hooks in a client's present settings, if it has any. A file that cannot be read registers nothing."""
    with suppress(OSError, ValueError):
        if path := CLIENTS[client].hooks_file:
            hooks = hook_entries(client, ConfigFile(path()).document)
            return hooks if hooks.files() else None
    return None


# ---- The command -----------------------------------------------------------------------------------------------------


class Edit(NamedTuple):
    """One change to one of a client's files."""

    what: str
    path: str
    apply: Callable[[Json], object]

    def snippet(self) -> str:
        """What the change makes of an empty file."""
        read, rewrite = config_format(self.path)
        document = read("")
        self.apply(document)
        return rewrite("", document).rstrip()


class Setup:
    """Registers this file with one client, or takes it out."""

    CLAUDE_RULE = f"mcp__{SERVER_NAME}"

    def __init__(self, name: str, chosen: Json, *, hooks: bool, allow: bool, remove: bool) -> None:
        """`chosen` has the settings that the user gave."""
        self.name, self.client, self.chosen = name, CLIENTS[name], chosen
        self.hooks, self.allow, self.remove = hooks, allow, remove
        if hooks and not self.client.hooks_file:
            names = ", ".join(name for name in CLIENTS if CLIENTS[name].hooks_file)
            raise InputError(f"--hooks is for {names}. Run setup {name} without it.")
        if chosen.get("store_url") and chosen.get("url"):
            raise InputError("Choose a shared store or a server to forward to, not both.")
        if "db" in chosen and "url" in chosen:
            raise InputError("Choose a database or a server to forward to, not both. MEMORY_MCP_DB counts as --db.")
        self.settings = Settings.load(chosen)  # a bad value, once saved, would stop every later command
        self.shared = {} if remove else {name: chosen[name] for name in chosen if name not in ServerEntry.OWN_SETTINGS}

    def _edits(self) -> list[Edit]:
        edits = [Edit(f'the server "{SERVER_NAME}"', self.client.file(), self._change_server)]
        # Hooks that are already there follow the server: to a new path, or out.
        if self.client.hooks_file and (self.hooks or registered_hooks(self.name)):
            edits.append(Edit("the hooks", self.client.hooks_file(), self._change_hooks))
        # The rule grants any server of our name, so it goes with ours, and is left alone beside another.
        wanted = self.name == "claude-code" and (self._is_granted() if self.remove else self.allow)
        if wanted and not self._is_name_taken():
            edits.append(Edit("the permission", claude_settings_file(), self._change_claude_rule))
        return edits

    def _change_server(self, document: Json) -> None:
        entry = ServerEntry(self.client, document)
        if self.remove:
            entry.remove()
            return
        fields = {**self.client.needs, **(self.client.grant if self.allow else {})}
        if "autoApprove" in fields:
            flags = entry.flags(self.chosen)
            sets = dict(zip(flags, flags[1:])).get("--tools", self.settings.tools)
            fields["autoApprove"] = list(Catalog(sets).offered())
        entry.add(self.chosen, fields)

    def _change_hooks(self, document: Json) -> None:
        if self.remove:
            hook_entries(self.name, document).remove()
        else:
            hook_entries(self.name, document).add(complete=self.hooks)

    def _change_claude_rule(self, document: Json) -> None:
        rules = config_section(config_section(document, "permissions"), "allow", list)
        if self.remove:
            rules[:] = [rule for rule in rules if rule != self.CLAUDE_RULE]
        elif self.CLAUDE_RULE not in rules:
            rules.append(self.CLAUDE_RULE)

    def _is_name_taken(self) -> bool:
        with suppress(OSError, ValueError):
            document = ConfigFile(self.client.file()).document
            servers = config_section(document, self.client.section)
            return SERVER_NAME in servers and not ServerEntry(self.client, document).parts()
        return False

    def preview(self) -> str:
        """What `run` would write."""
        if self.remove:
            return "\n\n".join(f"Would remove {edit.what} from {edit.path}." for edit in self._edits())
        parts = [f"Add {edit.what} to {edit.path}:\n{edit.snippet()}" for edit in self._edits()]
        if self.shared:
            shown = self.shared | {name: "(as given)" for name in self.shared if name in SECRET_SETTINGS}
            parts.append(f"Add these settings to {settings_path()}:\n{dump_json(shown, indent=2)}")
        if Launcher().script() != Launcher.SCRIPT:
            parts.append(f"These entries need {Launcher().path}, which setup writes when it is run without --print.")
        return "\n\n".join(parts)

    def run(self) -> tuple[list[str], bool]:
        """Make the changes. Returns the lines of a report, and whether all of it was done."""
        lines = [self._save_settings()] if self.shared else []
        if not self.remove:
            Launcher().install()
        outcomes = list(map(self._make, self._edits()))
        lines += [line for line, _ in outcomes]
        for variable in map(variable_of, self.shared):
            if re.search(rf'\b{variable}"?\s*[:=]', read_small_file(self.client.file())):
                lines.append(f"{self.client.file()} also sets {variable}, which beats the saved value. Take it out.")
        succeeded = all(done for _, done in outcomes)
        if self.remove and saved_settings():
            lines.append(f"Commands still take {', '.join(saved_settings())} from {settings_path()}.")
        if succeeded and not self.remove:
            lines += [*self._sharing_advice(), *self._next_steps()]
        return lines, succeeded

    def _make(self, edit: Edit) -> tuple[str, bool]:
        try:
            file = ConfigFile(edit.path)
            edit.apply(file.document)
            if not file.changed:
                return f"Nothing to {'remove' if self.remove else 'change'} for {edit.what} in {edit.path}.", True
            copy = file.save()
        except (OSError, ValueError) as error:
            advice = f"Remove {edit.what} by hand." if self.remove else f"To add {edit.what} by hand:\n{edit.snippet()}"
            return f"Left {edit.path} alone. {str(error).rstrip('.')}.\n{advice}", False
        done = f"Removed {edit.what} from" if self.remove else f"Registered {edit.what} in"
        return f"{done} {edit.path}." + (f" The old file is {copy}." if copy else ""), True

    def _save_settings(self) -> str:
        saved = saved_settings()
        names_store = "db" in self.shared or self.shared.get("store_url")
        settings = {name: value for name, value in saved.items() if name != "url" or not names_store}
        settings |= self.shared
        if settings != saved:
            try:
                replace_file(settings_path(), (json.dumps(settings, indent=2) + "\n").encode(), 0o600)
            except OSError as error:
                raise InputError(f"Cannot write {settings_path()}: {error}.") from error
        return f"The server, the hooks and the commands now take {', '.join(self.shared)} from {settings_path()}."

    def _sharing_advice(self) -> Iterator[str]:
        settings = self.settings
        if not (settings.url or settings.store_url):
            return
        if settings.user_namespace == DEFAULT_NAMESPACE:
            yield (
                "The namespace `default` is everyone's in a shared store, and what you say about yourself goes there."
                " To have your own, run this again with --user-namespace NAME."
            )
        if settings.capture == "facts":
            yield (
                "No message is kept, so reminders cannot bring back an earlier fix or proposal unless it was saved."
                " `--capture all` keeps them, and shares your whole conversations."
            )
        if remark := Archive(settings).left_behind():
            yield remark

    def _next_steps(self) -> Iterator[str]:
        """What the client still needs before it works."""
        yield f"Restart {self.name} if it is running."
        if self.client.advice:
            yield self.client.advice
        if self.name == "codex" and registered_hooks(self.name):
            yield "Trust the hooks with /hooks in Codex. Until then it skips them without a word."
        if self.name == "opencode" or self._is_granted():
            return
        if self.client.grant or self.name == "claude-code":
            yield f"Allow the memory tools when {self.name} asks, or for good by running this again with --allow."
        else:
            yield f"Allow the memory tools when {self.name} asks. No setting can do that for you."

    def _is_granted(self) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            if self.name == "claude-code":
                return self.CLAUDE_RULE in ConfigFile(claude_settings_file()).document["permissions"]["allow"]
            entry = ConfigFile(self.client.file()).document[self.client.section][SERVER_NAME]
            return any(entry.get(field) for field in self.client.grant)
        return False


# ======================================================================================================================
# Doctor
# ======================================================================================================================
# Each check yields findings: "ok", "warn" or "FAIL", and a line of text. One that raises is reported as a failure.


class Doctor:
    """Examines an installation."""

    MAX_INSTRUCTIONS_CHARS = 2_048  # Claude Code cuts longer ones
    SYNCED_FOLDERS = (
        "dropbox",
        "onedrive",
        "google drive",
        "googledrive",
        "mobile documents",
        "cloudstorage",
        "nextcloud",
    )

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self.backend = backend
        self.settings = settings

    def examine(self) -> Iterator[tuple[str, str]]:
        yield "ok", f"memory-mcp {__version__}, Python {sys.version.split()[0]}, SQLite {sqlite3.sqlite_version}"
        checks = [self._round_trip()]
        if isinstance(self.backend, Local):
            view = self.backend.view
            if view.sharing.address():
                checks = [self._sharing(view)]
            checks += [check(view) for check in (self._integrity, self._backups, self._embedder)]
        failures = set()
        for check in (*checks, self._clients()):
            try:
                yield from check
            except MemoryMCPError as error:
                if str(error) not in failures:  # a store that cannot be opened fails every check in the same way
                    yield "FAIL", str(error)
                failures.add(str(error))

    def _sharing(self, view: View) -> Iterator[tuple[str, str]]:
        """The round trip comes last, because its save would be queued if the engine did not answer."""
        warnings = view.sharing.check()
        yield "ok", f"connected to the shared store at {view.sharing.address()}"
        yield from (("warn", warning) for warning in warnings)
        yield from self._round_trip()
        yield "ok", f"the replica is up to date: {view.upkeep.stats()['path']}"

    def _round_trip(self) -> Iterator[tuple[str, str]]:
        key = f"doctor-{os.urandom(4).hex()}"
        place = {"namespace": "doctor", "key": key}
        self.backend.call(TOOLS["remember"], {**place, "content": f"自检记录 {key}", "ttl": 1 / 24 / 60})
        found = self.backend.call(TOOLS["search"], {"namespace": "doctor", "query": f"记录 {key}"}, as_data=True)
        self.backend.call(TOOLS["forget"], place)
        if isinstance(self.backend, Local):
            self.backend.view.editor.discard(format_address(**place))
        store = self.settings.url or self.settings.store_address() or self.settings.db
        if found["hits"]:
            yield "ok", f"saved, found and deleted an entry in {store}"
        else:
            yield "FAIL", f"a search of {store} missed"

    def _integrity(self, view: View) -> Iterator[tuple[str, str]]:
        view.upkeep.check()
        yield "ok", "the database and both text indexes are sound"
        path = os.path.realpath(self.settings.db).lower()
        if path.startswith("\\\\") or any(name in path for name in self.SYNCED_FOLDERS):
            yield (
                "warn",
                "the database seems to be in a synced or network folder, which can damage it. Use `serve` to share it",
            )
        if queued := len(view.outbox.waiting()):
            yield (
                "warn",
                f"{plural(queued, 'queued item' if self.settings.store_url else 'hook event')} still to be stored",
            )
        yield from (("warn", f"a problem with {problem}") for problem in view.upkeep.problems())

    def _backups(self, view: View) -> Iterator[tuple[str, str]]:
        hours = self.settings.backup_hours
        if newest := view.upkeep.verify_backup():
            path, made_at = newest
            overdue = hours and now() - made_at > timedelta(hours=2 * hours)
            yield "warn" if overdue else "ok", f"the newest backup is sound, and from {local_time(made_at)}: {path}"
        else:
            yield (
                "warn",
                f"no backup yet in {self.settings.backup_dir}" + ("" if hours else ", and scheduled backups are off"),
            )

    def _embedder(self, view: View) -> Iterator[tuple[str, str]]:
        if view.embedding.is_set_up():
            view.embedding.check()
            yield "ok", f"search by meaning works: {view.embedding.state().text}"

    def _registrations(self) -> Iterator[tuple[str, str]]:
        """A finding for each client's entry, and for its hooks, wherever there are any."""
        for name, client in CLIENTS.items():
            with suppress(OSError, ValueError):  # a file that cannot be read registers nothing
                if parts := ServerEntry(client, ConfigFile(client.file()).document).parts():
                    yield self._verdict(name, client.file(), parts[0], [], f"setup {name}")
            if client.hooks_file and (hooks := registered_hooks(name)):
                faults = [f"no {event} hook" for event in hooks.missing()]
                yield self._verdict(
                    f"{name} hooks", client.hooks_file(), hooks.files(), faults, f"setup {name} --hooks"
                )

    @staticmethod
    def _verdict(name: str, path: str, files: list[str], faults: list[str], remedy: str) -> tuple[str, str]:
        import shutil

        if any(file.endswith("launch.py") for file in files) and (script := Launcher().script()):
            files = [*files, script]
        gone = [f"{file} is gone" for file in dict.fromkeys(files) if not (os.path.isfile(file) or shutil.which(file))]
        if gone or faults:
            return "FAIL", f"{name} ({path}): {'; '.join(gone + faults)}. Run `{remedy}` again."
        return "ok", f"{name}: registered in {path}"

    def _clients(self) -> Iterator[tuple[str, str]]:
        registrations = list(self._registrations())
        yield from registrations
        if not registrations:
            yield "warn", "no client's own settings name this server; `setup CLIENT` adds it"
        length, most = len(Catalog(self.settings.tools).instructions(" " * 120)), self.MAX_INSTRUCTIONS_CHARS
        if length > most:
            yield "warn", f"SYSTEM_PROMPT is too long: clients cut instructions at {most:,}, not {length:,}"
        week_ago = iso_utc(now() - timedelta(days=7))
        failures = [line for line in read_small_file(hook_log_path()).splitlines() if line >= week_ago]
        yield from (("warn", f"a hook failed at {line}") for line in failures[-5:])


# ======================================================================================================================
# Commands
# ======================================================================================================================
# `main` runs the stdio server, a hook or a command. Every tool is a command too. The server and the hook start without
# argparse, which is slow to import.

SETTINGS_HELP = """\
settings (a flag beats its variable: --backup-hours is MEMORY_MCP_BACKUP_HOURS):
  --db FILE                    the database (~/.memory-mcp/memory.db)
  --project NAME               the current project (detected from git)
  --user-namespace NAME        where facts about the user go (default)
  --tools SETS                 core, pulse, episodes, entries, box or all (core)
  --backup-hours N, --backup-keep N, --backup-dir FOLDER       (24, 7, backups/ beside the database)
  --glossary FILE              your own groups of equivalent words (~/.memory-mcp/glossary.txt)
  --model FOLDER               search by meaning, with a Model2Vec model
  --embed-url URL, --embed-model NAME, --embed-key KEY         or with an OpenAI-compatible endpoint
  --bind HOST, --port N, --auth-token TOKEN                    for `serve` (127.0.0.1, 3106, none)
  --url URL                    forward to a shared server
  --store-url URL, --store-prefix NAME                         share a store on PostgreSQL or Valkey (none, memory_mcp)
  --capture all|facts|off, --message-days N                    what hooks keep, and how long (all, 90)
  --inject on|off              whether hooks give briefings and reminders (on)
  --max-versions-per-entry N, --max-entries-warn N             (20, off)

exit codes: 0 done, 1 not found or failed, 2 bad input"""

TERMINAL_GREETING = """this is an MCP server, waiting for a client on stdin. Press Ctrl+C to stop it.
  To connect a client:  {program} setup CLIENT   ({clients})
  To try it by hand:    {program} remember "I prefer tabs"
  For everything else:  {program} --help"""


class Command(NamedTuple):
    """Each option is a flag or a positional name, with argparse's keywords for it."""

    description: str
    run: Callable[[Invocation], int | None]  # returns the exit code, if that is not 0
    options: Mapping[str, Json] = {}


def say(text: str) -> None:
    """Print, whatever the console's encoding. Stored text may not send control codes to a terminal."""
    text = re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda code: f"\\u{ord(code[0]):04x}", text.replace("\r\n", "\n"))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def dump_for_stdout(data: object) -> str:
    return json.dumps(data, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8", indent=2)


@contextmanager
def progress_meter(verb: str) -> Iterator[Callable[[int], None]]:
    """Shows a count on stderr, at most a few times a second on a terminal and every few seconds in a log."""
    on_terminal, shown_at = sys.stderr.isatty(), [-math.inf]

    def show(count: int) -> None:
        if time.monotonic() - shown_at[0] > (0.2 if on_terminal else 3):
            shown_at[0] = time.monotonic()
            print(f"{verb} {count:,}...", end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if on_terminal:
            print(" " * 40, end="\r", file=sys.stderr)


class Invocation:
    """One run of a command. Each public method is a command."""

    def __init__(self, flags: Json, options: argparse.Namespace) -> None:
        self.flags = flags
        self.options = options
        self.settings = Settings.load(flags)
        self.backend = backend_for(self.settings, "command line")

    def _local(self) -> Local:
        if not isinstance(self.backend, Local):
            raise InputError(
                f"This command acts on the database file, but MEMORY_MCP_URL forwards to {self.settings.url}."
                " Run it on the server's machine."
            )
        return self.backend

    def _show(self, text: str, data: object) -> None:
        say(dump_for_stdout(data) if self.options.json else text)

    def call(self, tool: Tool) -> None:
        given: Json = {arg.name: getattr(self.options, arg.name, None) for arg in tool.args}
        for arg in tool.args:
            if arg.kind == "strings" and isinstance(given[arg.name], list):  # the flag may be repeated
                given[arg.name] = [item for value in given[arg.name] for item in checked_list(value, arg.name)]
        if given.get("content") == "-":
            given["content"] = self._read_stdin()
        reply = self.backend.call(tool, tool.arguments(given, literal=True), as_data=self.options.json)
        self._show(reply, reply)
        if isinstance(self.backend, Local) and tool.effect != "reads":
            self.backend.archive.do_chores()

    @staticmethod
    def _read_stdin() -> str:
        try:
            return sys.stdin.buffer.read(MAX_TEXT_BYTES + 1).decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
        except UnicodeError as error:
            raise InputError(
                "The text on stdin is not UTF-8, or is too long. On Windows, first run `chcp 65001` in cmd, or"
                " `$OutputEncoding = [Text.Encoding]::UTF8` in PowerShell."
            ) from error

    def forget(self) -> int:
        options = self.options
        if options.key is None and not options.purge:
            self._forget_many()
        elif options.key is None or options.tags or options.type or options.importedFrom:
            raise InputError("Give either a key or a filter. --purge takes only a key.")
        elif options.purge:
            return self._purge()
        else:
            self.call(TOOLS["forget"])
        return 0

    def _forget_many(self) -> None:
        """Without --yes, this only counts, and on a terminal then asks."""
        options = self.options
        filters = [options.namespace, *(options.tags or ()), options.type, options.importedFrom]
        if any(value is not None and not checked_list(value, "a filter") for value in filters):
            raise InputError(
                "A filter is empty, and so would match more than was meant. Give it a value, or leave it out."
            )
        options.importedFrom = options.importedFrom and origin_of(options.importedFrom)
        self.call(TOOLS["forget-many"])
        if options.yes or options.json:
            return
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            say("Nothing was changed. To forget them, run this again with --yes.")
            return
        say("Forget them? [y/N]")
        options.yes = sys.stdin.readline().strip().lower() in ("y", "yes")
        if options.yes:
            self.call(TOOLS["forget-many"])

    def rollback(self) -> None:
        if (self.options.key is None) == (self.options.batch is None):
            raise InputError("Give either a key or --batch.")
        self.call(TOOLS["rollback" if self.options.batch is None else "rollback-many"])

    def _purge(self) -> int:
        result = self._local().open().eraser.purge(self.options.key, self.options.namespace)
        lines = [f"Erased {result['address']} and its history from the database."]
        if not result["complete"]:
            lines.append(
                "Another program is reading the database, so old pages remain. Run this again when it is done."
            )
        if result["copies"]:
            lines.append(f"These entries hold the same text: {', '.join(result['copies'])}")
        if result["backups"]:
            lines += ["These backups still hold it:", *result["backups"]]
        else:
            lines.append("None of the backups that are known here holds it.")
        lines.append("Exports, and copies that were moved or made by hand, are not known here, and may hold it.")
        if self.settings.store_url:
            lines.append(
                "Other machines erase it when they next connect. Offline replicas keep a copy until then, and so do"
                " their backups, and the engine's own backups and logs."
            )
        self._show("\n".join(lines), result)
        return 0 if result["complete"] else 1

    def export(self) -> None:
        path = expanded_path(self.options.file)
        if path == "-":
            self.backend.export(sys.stdout.buffer, self.options.namespace, self.options.format)
            sys.stdout.buffer.flush()
            return
        if isinstance(self.backend, Local):
            path = self.backend.view.transfer.outside_path(path)
        with replacing_file(path) as file:
            self.backend.export(file, self.options.namespace, self.options.format)
        self._show(f"Exported to {self.options.file}.", {"path": self.options.file})

    def import_file(self) -> None:
        import shutil
        import tempfile

        path, given = expanded_path(self.options.file), vars(self.options)
        given |= {"only": checked_list(given["only"], "--only"), "origin": "" if path == "-" else origin_of(path)}
        options = ImportOptions(*(given[name] for name in ImportOptions._fields))
        with ExitStack() as stack:
            if path == "-":  # a slow pipe must not keep other writers waiting
                path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "stdin")
                with open(path, "wb") as file:
                    shutil.copyfileobj(sys.stdin.buffer, file)
            report = self.backend.import_file(path, options, stack.enter_context(progress_meter("Read")))
        self._show(import_report(report, dry_run=options.dry_run), report)
        if isinstance(self.backend, Local) and self.backend.view.embedding.is_set_up() and not options.dry_run:
            try:
                with progress_meter("Embedded") as progress:
                    self.backend.view.embedding.embed(progress)
            except EmbedderError as error:
                log(f"the entries are saved, but {error}. Run `embed` later.")

    def embed(self) -> None:
        embedding = self._local().open().embedding
        with progress_meter("Embedded") as progress:
            count = embedding.embed(progress)
        text = f"Embedded {plural(count, 'entry')}."
        if refused := embedding.state().refused:
            text += f" The embedder refused {refused}."
        self._show(text, {"embedded": count, "refused": refused})

    def backup(self) -> None:
        upkeep = self._local().open().upkeep
        path = upkeep.backup(self.options.file)
        self._show("\n".join([f"Backed up to {path}", *upkeep.notices()]), {"path": path})

    def restore(self) -> None:
        text = f"Restored {self.settings.db} from {self.options.file}."
        if kept := self._local().view.upkeep.restore(self.options.file):
            text += f"\nThe state before is kept in {kept}"
        self._show(text, {"restored": self.options.file, "kept": kept})

    def serve(self) -> None:
        if self.flags.get("url") or "url" in Settings.variables():
            raise InputError(
                "`serve` shares this machine's own store, but MEMORY_MCP_URL forwards to another. Unset it."
            )
        exit_on_sigterm()
        with closing(Local(self.settings, Caller.of(self.settings._replace(project="")))) as local:
            local.start()
            serve_http(local, self.settings)

    def hook(self) -> int:
        return run_hook(self.flags)

    def setup(self) -> int:
        given = {*self.flags, *Settings.variables()}
        chosen = {name: value for name, value in self.settings._asdict().items() if name in given}
        options = self.options
        setup = Setup(options.client, chosen, hooks=options.hooks, allow=options.allow, remove=options.remove)
        lines, done = ([setup.preview()], True) if options.print else setup.run()
        report = "\n".join(lines)
        self._show(report, {"ok": done, "report": report})
        return 0 if done else 1

    def doctor(self) -> int:
        findings = list(Doctor(self.backend, self.settings).examine())
        healthy = all(level != "FAIL" for level, _ in findings)
        checks = [{"level": level.lower(), "text": text} for level, text in findings]
        self._show("\n".join(f"{level:<5} {text}" for level, text in findings), {"ok": healthy, "checks": checks})
        return 0 if healthy else 1

    def tools(self) -> None:
        catalog = Catalog(self.settings.tools)
        self._show(catalog.reference(), {"tools": catalog.listing(), "advice": catalog.advice()})


def switch(description: str) -> Json:
    return {"action": "store_true", "help": description}


def tool_options(tool: Tool) -> dict[str, Json]:
    """Required arguments are positional, and the rest are flags."""
    actions: Json = {"boolean": {"action": "store_const", "const": True}, "strings": {"action": "append"}}
    options: dict[str, Json] = {}
    for arg in tool.args:
        description = arg.description.replace("%", "%%")
        if arg.choices:
            description += f" ({', '.join(arg.choices)})"
        elif arg.kind == "strings":
            description += " (a,b)"
        if arg.required:
            options[arg.name] = {"help": description}
        else:
            options[flag_of(snake_case(arg.name))] = {
                "help": description,
                "dest": arg.name,
                **actions.get(arg.kind, {}),
            }
    return options


def commands(catalog: Catalog) -> dict[str, Command]:
    tools = Catalog("core").offered() | catalog.offered() | {"rename": TOOLS["rename"]}
    optional_key = {"key": {"nargs": "?", "help": KEY.description}}
    return {
        name: Command(tool.description, partial(Invocation.call, tool=tool), tool_options(tool))
        for name, tool in tools.items()
    } | {
        "forget": Command(
            f"{tools['forget'].description} Without a key, it takes all that pass a filter, and first counts them.",
            Invocation.forget,
            optional_key
            | tool_options(TOOLS["forget-many"])
            | {
                "--namespace": {"help": f"{NAMESPACE.description}. Without a key, only this namespace"},
                "--tag": {"action": "append", "dest": "tags", "help": "The same as --tags"},
                "--purge": switch("Erase it and its history for good, as for a secret"),
            },
        ),
        "rollback": Command(
            tools["rollback"].description,
            Invocation.rollback,
            tool_options(tools["rollback"]) | optional_key | {"--batch": {"help": "Undo a forget of many, or a sync"}},
        ),
        "export": Command(
            "Write everything to a file: history, tombstones, messages and links too.",
            Invocation.export,
            {
                "file": {"nargs": "?", "default": "-", "help": "Default: - for stdout"},
                "--namespace": {"help": ONLY_NAMESPACE.description},
                "--format": {"choices": EXPORT_FORMATS, "default": "json", "help": "Markdown is for reading"},
            },
        ),
        "import": Command(
            "Import an export, a database, JSON or CSV entries, another memory server's data, Markdown notes or"
            " transcripts. All or nothing.",
            Invocation.import_file,
            {
                "file": {"help": "A file, a folder of notes, or - for stdin"},
                "--namespace": {"help": "Put everything in this namespace"},
                "--overwrite": switch("Replace existing keys whatever their dates"),
                "--dry-run": switch("Report what would happen, and change nothing"),
                "--sync": switch("Retire or mend what came from this file before, unless it was changed here since"),
                "--only": {"default": "", "help": "Only these of the file's namespaces (a,b), or '*' for all"},
                "--messages": switch("Bring a database's conversations into a shared store too"),
            },
        ),
        "backup": Command(
            "Make a verified copy of the database now.",
            Invocation.backup,
            {"file": {"nargs": "?", "help": "Default: a new file in the backup folder"}},
        ),
        "restore": Command(
            "Go back to a backup, keeping the present state aside. Servers may keep running.",
            Invocation.restore,
            {"file": {"help": "The backup"}},
        ),
        "embed": Command("Fill in the vectors for search by meaning now.", Invocation.embed),
        "serve": Command("Serve the dashboard, MCP over HTTP and the JSON routes.", Invocation.serve),
        "hook": Command("Take one hook event from stdin. Always exits with 0.", Invocation.hook),
        "setup": Command(
            "Register this server with a client. Settings given here are saved for all commands.",
            Invocation.setup,
            {
                "client": {"choices": list(CLIENTS)},
                "--hooks": switch("Also capture conversations, and give briefings and reminders"),
                "--allow": switch("Let the tools run without asking, where the client's settings can"),
                "--print": switch("Show what would be written, and change nothing"),
                "--remove": switch("Take the server and its hooks out again"),
            },
        ),
        "doctor": Command("Check the store, its backups, the clients' settings and the hooks.", Invocation.doctor),
        "tools": Command("Print the reference for the tools.", Invocation.tools),
    }


def program_name() -> str:
    script = os.path.basename(sys.argv[0])
    return "memory-mcp" if script.removesuffix(".exe") == "memory-mcp" else f"python {script}"


def argument_parser(catalog: Catalog) -> argparse.ArgumentParser:
    import argparse

    parser = argparse.ArgumentParser(
        prog=program_name(),
        description="Long-term memory for AI assistants. With no command, it is an MCP server on stdio.",
        epilog=SETTINGS_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"memory-mcp {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in commands(catalog).items():
        subparser = subparsers.add_parser(
            name,
            help=re.split(r"[.:] ", command.description)[0].rstrip(".").replace("%", "%%"),
            description=command.description,
            epilog=f"Settings such as --db work here too: see `{parser.prog} --help`.",
            allow_abbrev=False,
        )
        for option, keywords in {**command.options, "--json": switch("Print JSON")}.items():
            subparser.add_argument(option, **keywords)
        subparser.set_defaults(command=command)
    return parser


def split_settings(argv: Sequence[str]) -> tuple[Json, list[str]]:
    """Take the settings' flags out, wherever they stand. By hand, since argparse is slow to import."""
    names = {flag_of(name): name for name in Settings._fields} | {"--port": "host_port"}
    flags: Json = {}
    rest: list[str] = []
    words = iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        tool = TOOLS.get(rest[0]) if rest else None
        if word == "--":
            rest += [word, *words]
        elif flag not in names or (tool and any(arg.name == names[flag] for arg in tool.args)):
            rest.append(word)
        elif (given := value if equals else next(words, None)) is not None:
            flags[names[flag]] = given
        else:
            rest.append(word)  # for argparse to refuse
    return flags, rest


def protocol_for(backend: Backend, catalog: Catalog, settings: Settings) -> Protocol:
    """An editor may start its server outside the workspace. Then only the editor itself can name the project."""
    usual = backend.caller

    def call(tool: Tool, arguments: Json) -> str:
        caller = usual._replace(client=protocol.client or "stdio")
        if protocol.workspace is not None:
            project = project_around(protocol.workspace, declared=True) if protocol.workspace else None
            caller = caller._replace(project=project)
        return str(backend.call(tool, arguments, caller=caller))

    at_home = usual.project == project_around(os.path.expanduser("~"), declared=False)  # which may be a repository
    protocol = Protocol(call, catalog, wants_workspace=settings.project is None and (at_home or not usual.project))
    return protocol


def run_server(flags: Json) -> int:
    """Whatever is wrong with the settings or the store, the client gets answers that say so."""
    exit_on_sigterm()
    exit_with_parent()
    if sys.stdin.isatty():
        log(TERMINAL_GREETING.format(program=program_name(), clients=", ".join(CLIENTS)))
    try:
        settings = Settings.load(flags)
        catalog, backend = Catalog(settings.tools), backend_for(settings)
    except InputError as error:
        log(refusal := str(error))

        def refuse(_tool: Tool, _arguments: Json) -> str:
            raise InputError(refusal)

        serve_stdio(Protocol(refuse, Catalog("core")))
        return 2
    with closing(backend):
        if isinstance(backend, Local):
            backend.start()
        serve_stdio(protocol_for(backend, catalog, settings))
        return 1 if isinstance(backend, Local) and not backend.check() else 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code: 0 done, 1 not found or failed, 2 bad input.

    :param argv: The arguments, without the program's name. The default is the process's own.
    """
    argv = sys.argv[1:] if argv is None else argv
    try:
        flags, rest = split_settings(argv)
        if not rest:
            return run_server(flags)
        if rest[0] == "hook" and not {"-h", "--help"} & set(rest):
            return run_hook(flags, rest[1:])
        options = argument_parser(Catalog((Settings.variables() | flags).get("tools", ""))).parse_args(rest)
        call = Invocation(flags, options)
        with closing(call.backend):
            return int(options.command.run(call) or 0)
    except BrokenPipeError:  # as with `| head`; the final flush must not fail again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (MemoryMCPError, OSError) as error:
        log(str(error))
        if "--json" in argv:
            say(dump_for_stdout({"error": clean(str(error))}))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130


# ======================================================================================================================
# Word lists
# ======================================================================================================================
# Data for the sections above, which read it only when they are called.

# What the columns of a table may be headed, the likeliest first.
COLUMNS = {
    "content": "content memory text fact body note notes rule description 内容 记忆 正文 文本 笔记 规则 描述 备注",
    "key": "key 键 键名",
    "namespace": "namespace 命名空间",
    "type": "type memorytype 类型",
    "title": "title 标题",
    "tags": "tags tag labels 标签",
    "keywords": "keywords 关键词 关键字",
    "details": "details 详情",
    "status": "status",
    "createdAt": "createdat created date 创建时间 日期",
    "updatedAt": "updatedat updated 更新时间",
    "expiresAt": "expiresat expires 过期时间",
    "ttl": "ttl",
}


STOP_WORDS = word_set("""
    a about after again all also am an and any are aren as at be because been before being both but by can could couldn
    d did didn do does doesn doing don during each for from had has have having he her here hers herself him himself
    his how i if in into is isn it its itself just ll m me more most my myself no nor not of on or other our ours re s
    she should so some such t than that the their theirs them themselves then there these they this those through to
    too until us ve very was wasn we were what when where which while who whom whose why will with would you your yours
""")


# Each line of forms starts with the one that the others stand for.
IRREGULAR_FORMS = {
    form: forms.split()[0]
    for forms in """
        become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
        child children, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten,
        fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
        get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden, hold held,
        index indices, keep kept, know knew known, lead led, lose lost, make made, man men, mean meant, meet met,
        pay paid, person people, ride rode ridden, run ran, say said, see saw seen, sell sold, send sent,
        sing sang sung, sleep slept, speak spoke spoken, spend spent, swim swam, take took taken, teach taught,
        tell told, think thought, throw threw thrown, understand understood, wear wore worn, win won,
        woman women, write wrote written
    """.split(",")  # noqa: SIM905 - a table reads best as text
    for form in forms.split()[1:]
}


# Every request has such words, so they say nothing about which memories bear on it.
SMALL_TALK = word_set("""
    ok okay yes yeah yep sure thanks thank please pls hi hey hello good great fine cool nice done continue go ahead
    proceed try let lets now make get use using used add fix change write run look looks check need needs want help work
    works tell show give like new one thing way right next code file project sounds know think see well still anything
    else pass today second seconds minute minutes hour hours day days week year years wait never always mind old whats
    dont doesnt cant im ive thats btw fyi lol ugh kinda explain
    每天 早上 今天 分钟 小时 好的 可以 继续 谢谢 没问 问题 一下 帮忙 需要 现在 使用 代码 文件 项目 看看 知道 应该 然后
    收到 明白 时候 以后 改成 好 嗯 行 对 用 做 写 帮 加 把 改 下 看 要 能
""")
# Words that follow a secret's name in ordinary talk and code.
NOT_SECRETS = word_set("""
    none null nil true false str string int bool bytes text any await new undefined optional required wrong right
    incorrect correct invalid valid empty blank weak strong long short fine set unset secure safe unknown different bad
    good mandatory sensitive private public here there gone lost login bcrypt argon2 argon2id sha256 md5 base64 base32
    pbkdf2 chacha20 uint32 uint64 float32 float64
""")
# A tag with a hyphen or an underscore, and one of these words in its name, was written by a program.
PROGRAM_TAG_WORDS = word_set("""
    memory system reminder hook ide task notification command stdout stderr bash output context instructions tool
    function results caveat aborted attached additional environment subagent agent teammate persisted
""")

# In the lists for `has_words`, "|" or a new line parts the phrases, which have no apostrophes. "^" is a clause's start.
RULE_WORDS = """never|always|must|mustnt|dont|do not|avoid|only|should|shouldnt|make sure|be sure|ensure|prefer
    instead of|from now on|stop|have to|has to|不要|不能|不许|不准|不用|不需要|禁止|必须|务必|一定|一律|统一|永远|每次
    以后|只能|只需|只要|注意|喜欢|^别|，别|都别|就别|千万"""
EVERYWHERE_WORDS = """in any repo|in every repo|all my repos|in any project|in every project|all my projects
    所有项目都|任何项目都|哪个项目都|不管哪个项目|所有仓库都"""
INSISTING_WORDS = "again|as i said|i said|i told you|remember|in mind|dont forget|别忘|记住|记得|记一下|说过|说了"
CAUSE_WORDS = """the cause|root cause|caused|causes|causing|the reason|culprit|found it|the problem was|the problem is|the issue was
    the issue is|the bug was|the bug is|turned out|the fix|fixed by|fixed it|failed because|fails because
    happens because|原因|是因为|导致|根因|问题在|问题出在|引起|造成"""
# With one of these, a request or a decision is a joke, a doubt, a task, or meant only for the moment.
PASSING_WORDS = """lol|haha|jk|kidding|lmao|maybe|perhaps|not sure|for now|today|tonight|tomorrow|temporarily
    this time|this once|this task|this session|this conversation|this chat|this run|this change|this pr|this ticket
    this one|that one|use it|use that|on it|on that|can you|could you|go ahead|lets|now please|😂|🤣|😜|😉|哈哈|开玩笑
    也许|暂时|临时|这次|本次|今天|明天|这个任务|用这个|用那个|^先|帮我"""
OFF_THE_RECORD = """dont remember this|do not remember this|dont remember any of this|do not remember any of this
    off the record|dont save this|do not save this|dont record this|do not record this|不要记住|别记住|不用记住|不要记下
    别记下|不要记这|别记这|不用记这|别记^|别记。|别记，|不用记^|不用记。|不用记，"""
DECISION_OPENINGS = (
    *("we decided ", "we have decided ", "we've decided ", "we’ve decided ", "we agreed ", "we settled on "),
    *(
        "we chose ",
        "the team decided ",
        "i decided to use ",
        "decision: ",
        "我们决定",
        "我們決定",
        "咱们决定",
        "团队决定",
    ),
)
# A whole prompt that asks to have something remembered, with the request before the fact or after it.
REQUEST_BEFORE = (
    r"(?is)(?:(?:ok|okay|oh|and|also|btw|please|pls|just),? )*"
    r"(?:(?:remember|keep in mind|do(?: not|n['’]?t) forget|for future reference)"
    r"(?: that |(?: this)?[,:]\s+| (?=(?:we|i|our|my|never|always|to always|to never)\b))"
    r"|(?:另外|还有|对了)?[ ，,]?(?:请|麻烦)?你?(?:帮我|给我)?(?:记住|记一下|记下来?)[了啊哈]?"
    r"(?:[ ，,：:！]\s*|(?=我|咱|以后|所有|不要|这个项目)))(?P<fact>.+)"
)
REQUEST_AFTER = (
    r"(?i)(?P<fact>.+?)(?:(?:[,;]|(?<=[.!])) (?:so |please )*(?:remember (?:that|this)|keep (?:that|this) in mind)"
    r"|(?:[ ，,]+|(?<=。))(?:请|帮我)*(?:记住|记一下)(?:了|这个|这一点)?)[.!。！]*"
)

# Words that stand for each other. "|" parts the words of a group, and ";" or a new line parts the groups. Only queries
# are matched against it, so it may change without a reindex.
GLOSSARY = """
repository|repo|仓库|代码库|代码仓库|储存库|存储库; branch|分支; main branch|master|trunk|主分支|主干; commit|提交
merge|合并; rebase|变基; conflict|冲突; pull request|pr|merge request|mr|合并请求|拉取请求
code review|cr|review|代码评审|代码审查|评审; push|推送; pull|fetch|拉取; clone|克隆; tag|label|标签|标记; stash|暂存
squash|压缩提交; diff|difference|差异; patch|补丁|修补程式; hook|钩子
version control|vcs|source control|版本控制|版本管理; monorepo|单体仓库|大仓; submodule|子模块
editor|编辑器; ide|integrated development environment|集成开发环境; vscode|vs code|visual studio code; vim|neovim|nvim
terminal|console|终端|控制台|终端机|主控台; command line|cli|命令行|命令列; command|cmd|命令|指令; script|脚本|指令码
shortcut|hotkey|keybinding|快捷键|快速键|热键; plugin|extension|addon|插件|扩展|外挂|扩充功能
theme|color scheme|主题|配色; dark mode|dark theme|深色模式|暗色模式|夜间模式; font|typeface|字体|字型
indentation|indent|缩进|缩排; tab|制表符; space|whitespace|空格; quote|quotation mark|引号; semicolon|分号
line ending|newline|eol|换行符|换行; format|fmt|formatter|格式化|格式
lint|linter|static analysis|代码检查|静态检查|静态分析; code style|coding style|style guide|代码风格|代码规范|编码规范
convention|guideline|约定|规范|惯例; naming|命名; comment|注释|注解; comment|评论|留言
documentation|docs|doc|document|文档|说明文件; package manager|包管理器|包管理工具|套件管理器
package|pkg|软件包|套件|安装包; dependency|deps|dep|依赖|相依性; library|lib|类库|函式库|程式库; framework|框架
module|模块|模组; lockfile|lock file|锁文件; virtual environment|venv|virtualenv|虚拟环境
install|installation|setup|安装; uninstall|卸载|解除安装|反安装; upgrade|update|bump|升级|更新; downgrade|降级
version|ver|版本; build|构建|建置; compile|compilation|编译; compiler|编译器; bundle|bundler|packaging|打包
toolchain|工具链; tool|utility|工具; configuration|configure|config|conf|cfg|setting|配置|设置|设定
environment variable|env var|环境变量|环境变数; environment|env|环境; directory|dir|folder|目录|文件夹|资料夹
file|文件|档案; path|路径; symlink|symbolic link|软链接|符号链接; template|模板|范本; scaffold|boilerplate|脚手架
debug|debugger|调试|除错|侦错; breakpoint|断点|中断点; autocomplete|completion|自动补全|补全
programming language|language|lang|编程语言|语言|程式语言; javascript|js; typescript|ts; python|py; golang|go; c++|cpp
c#|csharp; node|nodejs|node.js; kotlin|kt; shell|bash|sh; markdown|md; yaml|yml
regular expression|regex|regexp|正则|正则表达式|正规表示式; function|func|fn|函数|函式; method|方法; class|类
object|obj|对象|物件; variable|var|变量|变数; constant|const|常量|常数; parameter|param|argument|arg|参数|引数
return value|返回值|回传值; type|类型|型别; type hint|type annotation|类型注解|类型标注; generic|泛型
enum|enumeration|枚举; struct|结构体; string|str|字符串|字串; integer|int|整数; float|floating point|浮点数|浮点
boolean|bool|布尔|布林; array|数组|阵列; list|ls|enumerate|列出|列表|清单|列举; dictionary|dict|hashmap|字典|哈希表
null|nil|none|空值; pointer|指针; inheritance|继承; decorator|装饰器; closure|闭包; callback|回调; loop|循环|回圈
recursive|recursion|recursively|递归|递回; exception|异常|例外; error|err|错误|报错
error handling|exception handling|错误处理|异常处理; stack trace|traceback|backtrace|堆栈|调用栈
asynchronous|async|异步|非同步; synchronous|sync|同步; concurrency|concurrent|并发; parallel|parallelism|并行
thread|线程|执行绪; process|proc|进程; process|handle|处理; coroutine|goroutine|协程; lock|mutex|锁|互斥锁
deadlock|死锁; race condition|data race|竞态|竞争条件; garbage collection|gc|垃圾回收; memory|ram|mem|内存|记忆体
memory leak|内存泄漏|内存泄露; out of memory|oom|内存溢出|内存不足; serialization|serialize|序列化
parse|parser|解析|剖析; encoding|charset|编码|字符集; garbled text|mojibake|乱码; algorithm|algo|算法|演算法
refactor|refactoring|重构; design pattern|设计模式; dependency injection|di|依赖注入
deprecated|deprecation|obsolete|废弃|弃用; compatibility|compatible|兼容|兼容性|相容
breaking change|破坏性变更|不兼容变更; default|默认|预设|缺省; initialize|init|initialization|初始化; import|导入|汇入
export|导出|汇出; source code|source|src|源码|源代码|原始码
front end|frontend|fe|前端; user interface|ui|界面|用户界面|介面; user experience|ux|用户体验; component|组件|元件
page|页面; style|stylesheet|css|样式; layout|布局; responsive|响应式|自适应; button|btn|按钮; form|表单
modal|dialog|popup|弹窗|对话框; menu|菜单|选单; navigation|nav|导航; icon|图标|图示
picture|image|img|photo|pic|图片|图像|照片|相片; color|colour|颜色; animation|动画; route|router|routing|路由
state management|状态管理; render|rendering|渲染; server-side rendering|ssr|服务端渲染
single-page application|spa|单页应用; browser|浏览器; cross-origin|cors|跨域; lazy loading|lazy load|懒加载
hot reload|hmr|热更新|热重载; accessibility|a11y|无障碍; internationalization|i18n|国际化|多语言
localization|l10n|本地化; translation|translate|翻译; mobile|移动端|手机端; application|app|应用|应用程序|应用程式
mini program|miniprogram|小程序; android|安卓; mockup|prototype|wireframe|原型|设计稿; chart|graph|图表
screenshot|截图|screen capture|截屏|撷图; white screen|blank page|白屏; search engine optimization|seo|搜索引擎优化
back end|backend|后端|服务端; api|interface|接口; api|endpoint|接口|端点; server|服务器|伺服器; client|客户端|用户端
service|svc|服务; microservice|微服务; monolith|单体; architecture|arch|架构; request|req|请求; response|resp|响应
header|请求头|标头|头部; status code|状态码; error code|错误码; middleware|中间件; gateway|网关; proxy|代理
reverse proxy|反向代理; load balancer|load balancing|lb|负载均衡; rate limit|rate limiting|throttle|限流
circuit breaker|熔断; fallback|兜底; retry|重试; backoff|退避; timeout|超时; idempotent|idempotency|幂等
pagination|paging|分页; message queue|mq|消息队列; queue|队列|伫列; consumer|消费者; producer|生产者
subscribe|subscription|订阅; event|事件; message|msg|消息|讯息; notification|notify|通知
scheduled job|cron|cronjob|scheduled task|定时任务; scheduler|scheduling|调度|排程; background job|worker|后台任务
batch|bulk|批量|批处理|批次; cache|缓存|快取; expiry|expiration|expire|ttl|过期|有效期; session|会话
connect|connection|conn|连接|连线; connection pool|连接池; websocket|ws; remote procedure call|rpc|远程调用
upload|上传|上载; download|下载; validate|validation|verify|校验|验证; distributed|分布式|分散式; payment|pay|支付|付款
order|订单; refund|退款; invoice|发票; inventory|stock|库存; user|用户|使用者; account|账号|账户|帐号|帐户; tenant|租户
email|mail|e-mail|邮件|邮箱|电邮|电子邮件; sms|text message|短信|简讯|短讯
database|db|数据库|资料库; postgresql|postgres|pg; mongodb|mongo; elasticsearch|es; table|数据表|资料表|表格
column|field|字段|栏位; row|record|记录|纪录; schema|表结构; index|indices|索引; primary key|pk|主键
foreign key|fk|外键; constraint|约束; query|查询; slow query|慢查询; transaction|txn|tx|事务; migration|migrate|迁移
backup|备份; restore|recovery|恢复|recover|还原|复原; snapshot|快照; replica|replication|从库|副本|主从复制
sharding|shard|分片|分库分表; partition|分区; orm|object-relational mapping|对象关系映射
delete|remove|删除|rm|del|erase|移除|删掉; soft delete|软删除|逻辑删除; deduplicate|dedupe|dedup|去重
sort|sorting|排序; filter|过滤|筛选; search|搜索|检索|find|lookup|查找|搜寻|寻找; aggregate|aggregation|聚合
data warehouse|dwh|数据仓库|数仓; etl|data pipeline|数据管道; dataset|数据集|资料集; backfill|回填|补数据
report|报表|报告; analytics|analysis|分析; event tracking|埋点; track|trace|跟踪|追踪; storage|store|存储|储存
object storage|oss|s3|对象存储|物件储存; bucket|存储桶; retention|保留期|留存; archive|归档|封存
compression|compress|压缩|zip; timestamp|时间戳; time zone|timezone|tz|时区; date|日期; precision|精度
machine learning|ml|机器学习; artificial intelligence|ai|人工智能|人工智慧; large language model|llm|大模型|大语言模型
model|模型; training|train|训练; inference|推理; fine-tuning|finetune|微调; embedding|embed|嵌入; embedding|vector|向量
prompt|提示词; gpu|graphics card|显卡|显示卡
operations|ops|devops|运维; deploy|deployment|部署|布署; release|ship|launch|go live|发布|上线|发版|publish
rollback|roll back|revert|回滚|回退; canary|gradual rollout|灰度|金丝雀; blue-green|蓝绿
feature flag|feature toggle|功能开关|特性开关; production|prod|生产环境|线上|生产
staging|preprod|pre-production|预发|预发布; test environment|测试环境; development|dev|开发; local|localhost|本地
continuous integration|ci|持续集成; continuous delivery|continuous deployment|cd|持续交付|持续部署; pipeline|流水线
artifact|制品|产物; container|容器; image|镜像|映像; mirror|镜像源|镜像站; registry|镜像仓库; kubernetes|k8s|kube
cluster|集群|丛集; namespace|ns|命名空间; instance|实例; virtual machine|vm|虚拟机; host|machine|主机|机器
cloud|云端|云服务; aliyun|alibaba cloud|阿里云; aws|amazon web services|亚马逊云; gcp|google cloud|谷歌云
region|地域|区域; data center|idc|机房|数据中心; infrastructure|infra|基础设施; terraform|tf
scaling|scale out|autoscaling|扩容|扩缩容; high availability|ha|高可用; failover|故障转移
disaster recovery|dr|容灾|灾备; monitoring|monitor|监控; alert|alarm|alerting|告警|报警; log|日志|记录档; metric|指标
tracing|trace|链路追踪; observability|o11y|可观测性; dashboard|仪表盘|看板|大盘; health check|probe|健康检查|探针
incident|outage|故障|事故; downtime|宕机|停机; postmortem|post-mortem|incident review|复盘
retrospective|retro|回顾|复盘; root cause|rca|根因|根本原因; on-call|oncall|pager duty|值班|轮值|待命
runbook|playbook|操作手册|应急预案; troubleshoot|troubleshooting|investigate|排查|排障
restart|reboot|重启|重新启动|重开机; start|launch|startup|启动; shutdown|power off|关机; stop|halt|停止|停掉
crash|panic|崩溃|闪退|当机; hang|freeze|stuck|卡死|卡住; performance|perf|性能|效能
optimization|optimize|tuning|优化|调优|optimise|最佳化; latency|delay|延迟|耗时; slow|sluggish|慢|卡顿
throughput|qps|tps|吞吐量; bottleneck|瓶颈; traffic|流量; bandwidth|带宽|频宽; quota|配额|限额|额度; threshold|阈值
disk|drive|磁盘|硬盘|磁碟|硬碟; cpu|processor|处理器; network|网络|net|网路; port|端口|连接埠|通讯埠
domain|domain name|域名|网域; dns|域名解析; cdn|content delivery network|内容分发网络; url|link|链接|网址|连结
intranet|internal network|内网; firewall|防火墙; bastion|jump host|jump server|跳板机|堡垒机
operating system|os|操作系统|作业系统; macos|mac|osx; cleanup|clean|prune|purge|清理|清除; maintenance|维护
cost|expense|spend|成本|费用|开销|花费; bill|billing|账单|计费
test|testing|测试; unit test|ut|单元测试|单测; integration test|集成测试; end-to-end|e2e|端到端; regression|回归
smoke test|冒烟测试; load test|stress test|压测|压力测试; benchmark|bench|基准测试; test case|测试用例|用例
coverage|覆盖率; mock|stub|fake|模拟|打桩; fixture|test data|测试数据; assertion|assert|断言
flaky|intermittent|unstable|不稳定|偶发; test-driven development|tdd|测试驱动开发; quality assurance|qa|质量保证
acceptance|uat|验收; bug|defect|缺陷; fix|bugfix|修复; hotfix|紧急修复|热修复; reproduce|repro|复现|重现
workaround|临时方案|绕过; edge case|corner case|边界情况; fail|failure|失败; warning|warn|警告
automate|automatic|automation|auto|自动|自动化
security|安全|secure|资安; authentication|auth|authn|认证|身份验证; authorization|authz|授权|鉴权
login|log in|sign in|登录|signin|登入; logout|sign out|登出|退出登录; register|sign up|signup|注册
single sign-on|sso|单点登录; two-factor|2fa|mfa|双因素认证|两步验证; password|passwd|pwd|密码; token|令牌
jwt|json web token; secret|key|密钥|秘钥|金钥; credential|creds|凭证|凭据; rotation|rotate|轮换; certificate|cert|证书
tls|ssl; encryption|encrypt|加密; hash|哈希|散列|杂凑; signature|sign|签名|签章; permission|access|privilege|权限
role|角色; administrator|admin|管理员; vulnerability|vuln|cve|漏洞; injection|注入; xss|cross-site scripting|跨站脚本
allowlist|whitelist|白名单; blocklist|blacklist|denylist|黑名单; audit|审计; compliance|合规; privacy|隐私
personal information|pii|个人信息|敏感信息; masking|redaction|redact|脱敏; captcha|verification code|otp|验证码
license|licence|许可证; open source|开源
project|项目|proj|专案; requirement|spec|prd|需求; feature|功能|特性; task|todo|任务|待办|待办事项; ticket|issue|工单
sprint|iteration|迭代; roadmap|路线图|规划; milestone|里程碑; plan|schedule|计划|排期|计画
deadline|due date|ddl|截止日期|截止时间|due|期限|死线; estimate|estimation|估算|评估; priority|优先级
postpone|defer|延期|推迟; blocker|blocked|阻塞; progress|进度; technical debt|tech debt|技术债
design doc|rfc|proposal|设计文档|技术方案; decision|adr|决定|决策; changelog|release notes|更新日志|变更日志
code freeze|release freeze|封版|代码冻结; approval|approve|sign-off|审批|批准; workflow|procedure|流程|工作流
goal|objective|okr|目标; team|团队|小组; colleague|coworker|teammate|同事
manager|boss|lead|经理|主管|领导|老板|supervisor|上司; product manager|pm|产品经理; owner|maintainer|负责人|维护者
developer|engineer|programmer|开发者|工程师|程序员|dev|开发人员; designer|设计师; customer|客户; vendor|supplier|供应商
intern|实习生; onboarding|new hire|入职|新人; handover|handoff|交接; meeting|会议|开会
standup|stand-up|daily|站会|晨会; weekly meeting|周会|例会; one-on-one|1:1|1on1|一对一
weekly report|status update|周报; note|memo|笔记|备忘|备注; minutes|meeting notes|纪要|会议记录; demo|presentation|演示
feedback|反馈; channel|频道|通道; group chat|群聊|群组; feishu|lark|飞书; dingtalk|钉钉; wechat|weixin|微信
wiki|knowledge base|知识库; interview|面试; hiring|recruiting|招聘; performance review|appraisal|绩效; promotion|晋升
salary|compensation|工资|薪资|wage|paycheck|薪水; reimbursement|expense claim|报销|reimburse|报帐|核销; budget|预算
vacation|leave|pto|time off|休假|请假|年假|annual leave|特休; holiday|假期|节假日; overtime|加班
remote work|wfh|远程办公|居家办公|在家办公|远距工作; office|办公室; working hours|work hours|工作时间|上班时间
commute|通勤; business trip|work trip|出差; calendar|日历|日程|行事历; reminder|remind|提醒; lunch|午饭|午餐
coffee|咖啡; laptop|notebook|笔记本|笔电|手提电脑; computer|pc|电脑|计算机
screen|monitor|display|显示器|屏幕|萤幕|荧幕; keyboard|键盘; preference|prefer|favorite|favourite|偏好|喜欢|最爱
reply|answer|回复|回答|respond|回覆; concise|brief|terse|简洁|简短; chinese|中文; english|英文|英语
show|display|print|view|显示|查看|展示|检视; print|打印|列印; create|make|new|创建|新建|建立
generate|produce|生成|产生; add|append|添加|新增|增加|追加|加入; get|retrieve|obtain|fetch|获取|取得|获得
run|execute|exec|运行|执行; use|usage|使用|用法; change|modify|edit|alter|修改|更改|编辑|变更
set|assign|设置|设定|赋值; copy|cp|duplicate|复制|拷贝; move|mv|移动|搬移; rename|重命名|改名|重新命名; open|打开|开启
close|关闭|关掉; read|读取; write|写入; save|保存|储存|存档; convert|conversion|transform|转换|转成|转档
extract|提取|抽取|撷取; decompress|extract|unzip|unpack|uncompress|解压|解压缩; check|inspect|examine|检查|检测
enable|activate|turn on|启用|开启|激活; disable|deactivate|turn off|禁用|停用|关闭; kill|terminate|终止|杀死|杀掉
exit|quit|退出|离开; replace|substitute|替换|取代; compare|comparison|比较|对比|比对; count|tally|计数|统计
calculate|compute|计算; select|choose|pick|选择|选取; include|contain|包含|包括; exclude|omit|排除
ignore|skip|忽略|跳过|略过; match|匹配|符合; send|发送|传送; receive|接收|收到; load|加载|载入
reload|refresh|刷新|重新加载|重新整理; reset|重置|重设; clear|wipe|清空|清除; switch|toggle|切换
split|divide|分割|拆分|切分; join|concatenate|concat|combine|拼接|合并|串接; insert|插入; overwrite|override|覆盖|覆写
mount|挂载; unmount|umount|卸载; manage|management|管理; watch|monitor|监视|监看; listen|监听; wait|等待
pause|suspend|暂停|挂起; resume|continue|继续|恢复; cancel|abort|取消|中止; undo|revert|撤销|复原; apply|应用|套用
sync|synchronize|同步; transfer|transmit|传输; redirect|重定向|重新导向|跳转; forward|转发|转寄; scan|扫描
detect|检测|侦测; preview|预览; paste|粘贴|贴上; click|tap|点击|点选; scroll|滚动|卷动; drag|拖拽|拖曳
hide|hidden|隐藏; resize|调整大小|缩放; crop|trim|裁剪|修剪; truncate|截断; rotate|旋转; reverse|invert|反转|倒序|反向
repeat|重复; encode|编码; decode|解码; decrypt|解密; escape|转义|跳脱; unlock|解锁; lock|锁定; allow|permit|允许
deny|reject|refuse|拒绝; block|ban|屏蔽|封锁|阻止; confirm|确认; define|definition|定义
describe|description|desc|描述|说明; call|invoke|调用|呼叫; return|返回|回传; access|visit|访问|存取; attach|附加
disconnect|断开|断线; bind|绑定; share|共享|分享; record|录制|录音|录影; play|playback|播放
keep|preserve|retain|保留|保持; increase|raise|增加|提高; decrease|reduce|减少|降低; finish|complete|done|完成
begin|start|开始; support|支持|支援; require|need|需要; avoid|prevent|避免|防止; try|attempt|尝试; trigger|触发
repair|fix|修复|修理|维修; resolve|solve|解决; checkout|check out|检出; dump|转储; traverse|iterate|遍历
highlight|高亮; analyze|analyse|分析; simulate|emulate|模拟; explain|explanation|解释
output|输出; input|输入; stdout|standard output|标准输出; stdin|standard input|标准输入; stderr|standard error|标准错误
size|大小|尺寸; name|名称|名字; filename|file name|文件名|档名; extension|suffix|扩展名|后缀|副档名; prefix|前缀
content|内容; information|info|信息|资讯; data|数据|资料; detail|verbose|详细|详情; option|flag|选项; help|帮助|说明
manual|man page|guide|手册|指南; example|sample|示例|例子|范例; status|state|状态; result|outcome|结果; text|文本|文字
character|char|字符|字元; word|单词|单字; line number|行号; number|num|数字|编号; amount|quantity|数量; value|val|数值
pattern|mode|模式; program|程序|程式; software|软件|软体; hardware|硬件|硬体; code|代码|程式码; system|sys|系统
device|设备|装置; driver|驱动|驱动程式; kernel|内核|核心; filesystem|file system|fs|文件系统|档案系统
subdirectory|subfolder|子目录|子文件夹; working directory|cwd|pwd|当前目录|工作目录; home directory|主目录|家目录
root directory|根目录; root|superuser|sudo|超级用户; group|群组|分组|用户组; owner|ownership|所有者|拥有者
attribute|attr|property|prop|属性; metadata|元数据|中继资料; history|历史; target|destination|dest|目标|目的地
source|origin|来源; location|position|位置; address|addr|地址|位址; identifier|id|标识符|识别码; item|entry|条目
range|scope|范围; length|len|长度; width|宽度; height|高度; depth|深度; level|级别|等级|层级; interval|间隔
duration|时长|持续时间; frequency|频率; speed|rate|速度|速率; time|时间; summary|summarize|overview|摘要|总结|概览
statistics|stats|统计; total|sum|总计|总和|合计; average|avg|mean|平均; percent|percentage|百分比
delimiter|separator|分隔符; wildcard|glob|通配符|万用字元; keyword|关键字|关键词; alias|别名; pipe|管道|管线
signal|信号|讯号; daemon|守护进程|常驻程式; pid|process id|进程号; binary|二进制|二进位
executable|exe|可执行文件|执行档; hexadecimal|hex|十六进制|十六进位; byte|字节|位元组; checksum|校验和|校验码
clipboard|剪贴板|剪贴簿; window|窗口|视窗; desktop|桌面; cursor|光标|游标; video|视频|影片|视讯
audio|sound|音频|声音|音讯; volume|音量; volume|数据卷|磁碟区; resolution|分辨率|解析度; quality|质量|品质
subtitle|caption|字幕; title|heading|标题; resource|资源; usage|utilization|使用率|占用|用量; rule|policy|规则|策略
profile|配置文件|设定档; config file|配置文件|设定档; workspace|工作区; trash|recycle bin|回收站|垃圾桶
uppercase|upper case|大写; lowercase|lower case|小写; case sensitive|区分大小写; dry run|试运行|预演
problem|issue|trouble|问题; reason|cause|原因; step|步骤; tutorial|walkthrough|教程|教学
specific|specify|given|particular|指定|特定; current|当前|目前; all|entire|所有|全部; multiple|多个; single|单个|单一
available|可用; existing|exist|现有|已有|存在; latest|newest|recent|最新|最近; previous|prev|上一个|先前|上次
next|下一个|下次; first|第一|首个; last|final|最后; old|outdated|stale|过时|陈旧; empty|blank|空白|为空
remote|远程|远端; global|全局|全域; custom|customize|自定义|自订; interactive|交互|互动; quiet|silent|静默|安静
force|强制; temporary|temp|tmp|临时|暂时; permanent|persistent|persist|永久|持久化; random|随机; unique|distinct|唯一
duplicate|dup|重复; maximum|max|最大|上限; minimum|min|最小|下限; large|big|huge|大型|很大; small|tiny|小型|很小
fast|quick|快速|很快; same|identical|相同|一样; different|不同; similar|相似|类似; public|公开|公共; private|私有|私人
read-only|readonly|只读|唯读; optional|可选|选填; mandatory|required|必填|必须; valid|有效; invalid|无效
missing|lost|缺失|丢失|遗失; unused|未使用; manually|手动; background|后台|背景; foreground|前台|前景; online|在线
offline|离线; real-time|realtime|实时|即时; built-in|builtin|内置|内建; external|外部; internal|内部; absolute|绝对
relative|相对; ascending|asc|升序; descending|desc|降序; human-readable|readable|可读|易读; simple|easy|简单
complex|complicated|复杂; success|succeed|successful|成功; correct|正确; wrong|incorrect|mistake|错误|出错
broken|corrupt|damaged|损坏|坏了; important|critical|重要|关键; urgent|asap|紧急
programming|coding|编程|写代码|程式设计; implement|implementation|impl|实现|实作; runtime|运行时|执行期
interpreter|解释器|直译器; syntax|语法; expression|expr|表达式|运算式; statement|语句|陈述式; operator|运算符|运算子
condition|条件; reference|ref|引用|参照; constructor|ctor|构造函数|建构子; object-oriented|oop|面向对象|物件导向
iterator|迭代器; immutable|不可变; static|静态; dynamic|动态; macro|宏|巨集; stack|堆栈|堆叠; buffer|缓冲区
context|ctx|上下文; singleton|单例; wrapper|encapsulate|封装; data structure|数据结构|资料结构; snippet|代码片段
sdk|开发工具包; cherry-pick|cherrypick|拣选; upstream|上游; downstream|下游; rust|rs; ruby|rb; objective-c|objc
dotnet|.net; powershell|pwsh; webassembly|wasm; protobuf|protocol buffers|proto
website|site|网站|站点; webpage|web page|网页; homepage|home page|首页|主页; blog|博客|部落格|网志
internet|互联网|网际网路; tab|标签页|页签; bookmark|书签|收藏; sidebar|侧边栏; dropdown|下拉; checkbox|复选框|核取方块
placeholder|占位符; thumbnail|缩略图|缩图; avatar|头像; payload|request body|请求体; polling|poll|轮询
stream|流式|串流; crawler|scraper|spider|scrape|crawl|爬虫|抓取; debounce|防抖; phone|cellphone|smartphone|手机
tablet|ipad|平板; simulator|emulator|模拟器; push notification|推送|推播; qr code|qrcode|二维码; bluetooth|蓝牙|蓝芽
battery|电池|电量; camera|相机|摄像头; cart|shopping cart|购物车
spreadsheet|excel|xlsx|电子表格|试算表; stored procedure|存储过程|预存程序; query plan|execution plan|执行计划
consistency|consistent|一致性; key-value|kv|键值; cdc|change data capture|变更数据捕获; dlq|dead letter queue|死信队列
visualization|visualize|plot|可视化|视觉化; deep learning|dl|深度学习; neural network|nn|神经网络|类神经网路
nlp|natural language processing|自然语言处理; reinforcement learning|rl|强化学习
rag|retrieval augmented generation|检索增强; ocr|text recognition|文字识别; asr|stt|speech recognition|语音识别
tts|speech synthesis|语音合成; agent|智能体; bot|chatbot|机器人; evaluation|evaluate|eval|评测|评估; accuracy|准确率
recall|召回; loss|损失; learning rate|lr|学习率; overfit|过拟合; checkpoint|ckpt|检查点; weight|权重
quantization|quantize|量化; tokenizer|tokenize|分词; classify|classification|category|分类|类别
predict|prediction|forecast|预测; annotate|annotation|labeling|标注; experiment|实验; a/b test|ab test|ab测试
hallucination|幻觉; vram|gpu memory|显存; recommend|recommendation|suggest|推荐|建议
node|节点; serverless|faas|无服务器; availability zone|az|可用区; vpc|virtual private cloud|专有网络
vpn|virtual private network|虚拟专用网; iac|infrastructure-as-code|基础设施即代码; sre|site reliability|站点可靠性
sla|service level agreement|服务等级协议; uptime|availability|可用性; self-hosted|on-prem|on-premises|自建|私有化
protocol|协议|协定; packet|数据包|封包; packet capture|pcap|抓包; socket|套接字; subnet|子网; tunnel|隧道
hostname|主机名; nic|network interface|网卡; wifi|wi-fi|wlan|wireless|无线; capacity|容量
disk space|free space|磁盘空间|剩余空间; swap|交换空间; firmware|固件|韧体; sandbox|沙箱|沙盒
renew|renewal|续期|续费|续约; public key|pubkey|公钥; private key|私钥; access control|acl|rbac|访问控制
revoke|吊销|撤销; leak|breach|泄露|泄漏|外泄; attack|攻击; malware|virus|恶意软件|病毒; phishing|钓鱼
csrf|xsrf|跨站请求伪造; pentest|penetration test|渗透测试; risk|风险
segfault|segmentation fault|sigsegv|段错误; npe|null pointer|空指针; overflow|溢出; infinite loop|死循环|无穷回圈
spike|surge|peak|峰值|飙升|高峰; overload|过载; profiling|profiler|性能分析; speed up|accelerate|加速|提速
cold start|冷启动; warm up|warmup|预热; unavailable|unreachable|不可用|连不上|挂了; mismatch|inconsistent|不一致|不匹配
severity|严重程度; typo|misspelling|错别字|拼写错误; pitfall|gotcha|caveat|踩坑|陷阱
github|gh; github actions|gha; react|reactjs|react.js; vue|vuejs|vue.js; next.js|nextjs; react native|rn
tailwind|tailwindcss; sql server|mssql|sqlserver; sqlite|sqlite3; dynamodb|ddb; rabbitmq|rmq; zookeeper|zk
opentelemetry|otel; prometheus|prom; pytorch|torch; scikit-learn|sklearn; hugging face|huggingface|hf; jupyter|ipynb
homebrew|brew; intellij|intellij idea; rhel|red hat|redhat; microsoft|微软; google|谷歌; tencent|腾讯
wecom|企业微信|企微; alipay|支付宝; twitter|推特; facebook|fb|脸书; bilibili|b站|哔哩哔哩
company|employer|firm|公司; job|work|career|工作|职业; department|dept|部门; employee|staff|员工
hr|human resources|人事|人力资源; mentor|导师; director|总监; tech lead|tl|技术负责人; contractor|outsource|外包
freelance|freelancer|自由职业|接案; resign|quit|离职|辞职; layoff|laid off|裁员|资遣; resume|cv|简历|履历
candidate|applicant|候选人; probation|试用期; bonus|奖金|年终奖|花红; raise|pay rise|加薪|涨薪
equity|stock option|rsu|期权|股权; contract|agreement|合同|合约; sick leave|sick day|病假
parental leave|maternity leave|paternity leave|产假|育婴假|陪产假; ooo|day off|休假|请假; comp time|调休|补休
shift|rota|roster|排班|轮班; escalate|escalation|上报; agenda|议程; meeting room|conference room|会议室
video call|video conference|视频会议|视讯会议; all-hands|town hall|全员会; kickoff|kick-off|启动会
reschedule|改期|改时间; discuss|discussion|讨论; slides|deck|ppt|powerpoint|幻灯片|简报|投影片
conference|summit|大会|研讨会; offsite|team building|团建; announce|announcement|公告|宣布; attachment|附件
draft|草稿|初稿; dm|direct message|私信|私讯; action item|follow-up|跟进|行动项; assign|delegate|分配|指派
responsible|responsibility|负责|职责; poc|proof-of-concept|概念验证; receipt|收据|小票; desk|workstation|工位|办公桌
badge|access card|工牌|门禁卡; printer|打印机|印表机; mouse|鼠标|滑鼠; headphone|headset|earbud|耳机
usb drive|flash drive|u盘|随身碟; charger|充电器
today|今天|今日; tomorrow|明天|听日; yesterday|昨天; morning|早上|上午|早晨; afternoon|下午; evening|night|晚上|夜里
weekend|周末; weekday|workday|工作日|平日; daily|every day|每天|每日; weekly|every week|每周; monthly|every month|每月
yearly|annual|每年|年度; quarter|quarterly|季度; hour|小时|钟头; minute|分钟; monday|mon|周一|星期一|礼拜一
tuesday|tue|周二|星期二|礼拜二; wednesday|周三|星期三|礼拜三; thursday|thu|周四|星期四|礼拜四
friday|fri|周五|星期五|礼拜五; saturday|周六|星期六|礼拜六; sunday|周日|星期天|星期日|礼拜天
spring festival|lunar new year|春节|过年; christmas|xmas|圣诞|耶诞
family|家人|家庭; mother|mom|mum|妈妈|母亲|我妈; father|dad|爸爸|父亲|我爸; parent|父母|爸妈|家长
wife|spouse|妻子|老婆|太太; husband|spouse|丈夫|老公; partner|spouse|伴侣|配偶|另一半; girlfriend|gf|女朋友|女友
boyfriend|bf|男朋友|男友; child|children|kid|孩子|小孩; son|儿子; daughter|女儿; baby|infant|宝宝|婴儿
brother|sibling|哥哥|弟弟|兄弟; sister|sibling|姐姐|妹妹|姐妹; grandmother|grandma|奶奶|外婆|姥姥|阿嬷
grandfather|grandpa|爷爷|外公|姥爷|阿公; uncle|叔叔|舅舅|伯伯; aunt|阿姨|姑姑; cousin|表哥|表姐|表弟|表妹|堂哥|堂姐
friend|buddy|朋友|好友; neighbor|neighbour|邻居; roommate|flatmate|室友; birthday|bday|生日; anniversary|纪念日|周年
wedding|marry|marriage|婚礼|结婚; pregnant|pregnancy|怀孕; gift|礼物; nickname|昵称|绰号; age|years old|年龄|年纪
hometown|老家|家乡; school|学校; kindergarten|preschool|daycare|幼儿园|幼稚园; university|college|大学; teacher|老师
pet|宠物|毛孩; cat|kitten|kitty|猫|猫咪; dog|puppy|狗|小狗; rabbit|bunny|兔子; bird|鸟; vet|veterinarian|兽医|宠物医院
food|meal|eat|食物|吃饭|饮食; breakfast|早餐|早饭; dinner|supper|晚餐|晚饭; snack|零食|点心; restaurant|餐厅|饭馆|餐馆
takeout|takeaway|food delivery|外卖|外送; cook|做饭|烹饪|下厨; recipe|食谱|菜谱; bake|烘焙; allergy|allergic|过敏
intolerance|intolerant|不耐受; peanut|花生; nut|坚果; seafood|shellfish|海鲜; shrimp|prawn|虾; gluten|麸质
dairy|milk|lactose|牛奶|乳制品|乳糖; egg|鸡蛋; vegetarian|vegan|素食|吃素; halal|清真; meat|肉类|吃肉; beef|牛肉
pork|猪肉; chicken|鸡肉; fish|鱼; vegetable|veggie|蔬菜|青菜; fruit|水果; cilantro|coriander|香菜|芫荽; spicy|chili|辣
dessert|sweets|甜点|甜食; noodle|面条; rice|米饭; hotpot|hot pot|火锅; tea|茶; drink|beverage|饮料
alcohol|booze|喝酒|酒精; beer|啤酒; wine|葡萄酒|红酒; caffeine|咖啡因
health|healthy|健康; doctor|physician|医生|医师; hospital|clinic|医院|诊所; dentist|dental|牙医|牙科; tooth|teeth|牙齿
appointment|booking|reservation|book|reserve|预约|预订; medicine|medication|meds|pill|drug|药物|吃药
sick|ill|illness|unwell|生病|不舒服; flu|cold|感冒|流感; fever|发烧; cough|咳嗽; headache|migraine|头痛|头疼
pain|ache|hurt|sore|疼|痛; back pain|backache|腰痛|腰疼|背痛; injury|injure|受伤; knee|膝盖; stomach|胃|肚子
asthma|哮喘|气喘; diabetes|diabetic|糖尿病; blood pressure|hypertension|血压; checkup|physical exam|体检|健检
vaccine|vaccination|疫苗; surgery|手术; therapy|therapist|counseling|心理咨询|咨商; sleep|睡眠|睡觉
insomnia|sleepless|失眠|睡不着; wake|get up|起床; glasses|眼镜; colorblind|color blind|色盲|色弱
diet|lose weight|减肥|节食; smoke|cigarette|抽烟|吸烟
feeling|mood|emotion|心情|情绪|感受; happy|glad|开心|高兴|快乐; sad|upset|unhappy|难过|伤心; angry|mad|生气|愤怒
annoy|frustrate|irritate|烦躁|恼火; anxious|anxiety|worry|nervous|焦虑|担心|紧张; stress|pressure|压力
tired|exhausted|fatigue|疲惫|疲劳|好累; burnout|burned out|倦怠; depressed|depression|抑郁|忧郁
afraid|fear|scared|害怕|恐惧; lonely|孤独|寂寞; excited|兴奋|期待; love|enjoy|喜欢|喜爱; hate|dislike|讨厌|不喜欢
relax|放松|休息; focus|concentrate|专注
travel|trip|journey|旅行|旅游; flight|plane|fly|航班|飞机|机票; airport|机场; train|rail|火车|高铁
subway|metro|mrt|地铁|捷运; bus|公交|公车|巴士; taxi|cab|出租车|打车|计程车|的士; car|vehicle|汽车|车子
drive|开车|驾驶; parking|停车|泊车; bike|bicycle|cycling|自行车|单车|脚踏车|骑行
hotel|accommodation|酒店|旅馆|住宿|饭店; passport|护照; visa|签证; luggage|baggage|suitcase|行李; itinerary|行程
seat|座位; abroad|overseas|国外|出国|海外; city|城市; weather|天气
hobby|pastime|爱好|兴趣|嗜好; exercise|workout|gym|fitness|锻炼|健身|运动; jog|running|跑步|慢跑; marathon|马拉松
swim|游泳; hike|trek|徒步|爬山|健行|行山; climb|bouldering|攀岩; camping|露营; walk|stroll|散步; yoga|瑜伽|瑜珈
ski|滑雪; soccer|football|足球; basketball|篮球; badminton|羽毛球|羽球; tennis|网球; music|song|音乐|歌曲; guitar|吉他
piano|钢琴; concert|gig|演唱会|音乐会; movie|film|cinema|电影; tv|television|电视|剧集; anime|manga|动漫|漫画
game|gaming|游戏|电玩; board game|桌游; book|reading|书籍|看书|读书|阅读; novel|fiction|小说; podcast|播客
photography|摄影|拍照; draw|paint|sketch|画画|绘画; garden|plant|园艺|植物; learn|study|学习; course|lesson|课程
exam|考试; habit|routine|习惯
home|house|家里|房子; apartment|condo|公寓; live|reside|居住|住在; relocate|move house|搬家; rent|lease|房租|租房|租金
landlord|房东; renovate|renovation|装修|装潢; kitchen|厨房; bedroom|卧室; fridge|refrigerator|冰箱|雪柜
air conditioner|aircon|空调|冷气; laundry|washing machine|洗衣; chore|housework|家务|打扫
grocery|supermarket|超市|买菜; parcel|delivery|courier|快递|包裹|宅配; clothes|clothing|衣服; shoe|sneaker|鞋
money|cash|钱|现金; buy|purchase|shop|购买|购物; sell|sale|出售|销售; price|pricing|价格|价钱
cheap|inexpensive|affordable|便宜; expensive|pricey|昂贵|太贵; discount|coupon|折扣|优惠; bank|银行; credit card|信用卡
savings|deposit|存款|储蓄|存钱; loan|debt|贷款|欠款; mortgage|房贷|按揭; invest|investment|投资|理财; stock|shares|股票
fund|etf|基金; tax|报税|税务|个税; insurance|保险; income|revenue|earnings|收入|营收; pension|retirement|退休|养老金
"""

# Traditional characters, each above its simplified form. Derived by tests/data/characters.py from the Unihan database,
# © 1991-2022 Unicode, Inc., under the Unicode License (https://www.unicode.org/license.txt).
CHARACTER_FORMS = """
丟並乾亂亞佇佈佔併來侖侶侷俁係俔俠俥倀倆倈倉個們倖倫偉側偵偽傑傖傘備傢傭傯傳傴債傷傾僂僅僉僑僕僞僥僨僱價儀儂億儈
丢并干乱亚伫布占并来仑侣局俣系伣侠伡伥俩俫仓个们幸伦伟侧侦伪杰伧伞备家佣偬传伛债伤倾偻仅佥侨仆伪侥偾雇价仪侬亿侩
儉儐儔儕儘償優儲儷儺儻儼兇兌兒兗內兩冊冪凈凍凜凱別刪剄則剋剎剗剛剝剮剴創劃劇劉劊劌劍劑勁動務勛勝勞勢勩勱勳勵勸勻
俭傧俦侪尽偿优储俪傩傥俨凶兑儿兖内两册幂净冻凛凯别删刭则克刹刬刚剥剐剀创划剧刘刽刿剑剂劲动务勋胜劳势勚劢勋励劝匀
匭匯匱區協卻厙厭厲厴參叄叢吒吳吶呂咼員唄唚唸問啓啞啟啢喚喪喫喬單喲嗆嗇嗊嗎嗚嗩嗶嘆嘍嘓嘔嘖嘗嘜嘩嘮嘯嘰嘵嘸嘽噓噝
匦汇匮区协却厍厌厉厣参叁丛咤吴呐吕呙员呗吣念问启哑启唡唤丧吃乔单哟呛啬唝吗呜唢哔叹喽啯呕啧尝唛哗唠啸叽哓呒啴嘘咝
噠噥噦噯噲噴噸噹嚀嚇嚌嚐嚕嚙嚥嚦嚨嚮嚲嚳嚴嚶囀囁囂囅囈囉囑囪圇國圍園圓圖團垵埡埰執堅堊堖堝堯報場塊塋塏塒塗塢塤塵
哒哝哕嗳哙喷吨当咛吓哜尝噜啮咽呖咙向亸喾严嘤啭嗫嚣冁呓啰嘱囱囵国围园圆图团埯垭采执坚垩垴埚尧报场块茔垲埘涂坞埙尘
塹墊墜墮墳墶墾壇壋壓壘壙壚壞壟壠壢壩壪壯壺壼壽夠夢夥夾奐奧奩奪奬奮奼妝妳姍姦娛婁婦婭媧媯媼媽嫗嫵嫻嫿嬃嬈嬋嬌嬙嬡
堑垫坠堕坟垯垦坛垱压垒圹垆坏垄垅坜坝塆壮壶壸寿够梦伙夹奂奥奁夺奨奋姹妆你姗奸娱娄妇娅娲妫媪妈妪妩娴婳媭娆婵娇嫱嫒
嬤嬪嬰嬸孌孫學孿宮寢實寧審寫寬寵寶將專尋對導尷屆屍屓屜屢層屨屬岡峯峴島峽崍崗崢崬嵐嶁嶄嶇嶔嶗嶠嶢嶧嶨嶮嶴嶸嶺嶼嶽
嬷嫔婴婶娈孙学孪宫寝实宁审写宽宠宝将专寻对导尴届尸屃屉屡层屦属冈峰岘岛峡崃岗峥岽岚嵝崭岖嵚崂峤峣峄峃崄岙嵘岭屿岳
巋巒巔巖巰帥師帳帶幀幃幗幘幟幣幫幬幹幺幾庫廁廂廄廈廎廚廝廟廠廡廢廣廩廬廳弒弔弳張強彈彌彎彙彞彠彥彫彲彿後徑從徠復
岿峦巅岩巯帅师帐带帧帏帼帻帜币帮帱干么几库厕厢厩厦庼厨厮庙厂庑废广廪庐厅弑吊弪张强弹弥弯汇彝彟彦雕彨佛后径从徕复
徵徹恆恥悅悞悵悶悽惡惱惲惻愛愜愨愴愷愾慄態慍慘慚慟慣慪慫慮慳慶慾憂憊憐憑憒憖憚憤憫憮憲憶懇應懌懍懞懟懣懨懲懶懷懸
征彻恒耻悦悮怅闷凄恶恼恽恻爱惬悫怆恺忾栗态愠惨惭恸惯怄怂虑悭庆欲忧惫怜凭愦慭惮愤悯怃宪忆恳应怿懔蒙怼懑恹惩懒怀悬
懺懼懾戀戇戔戠戧戩戰戱戲戶拋挩挾捨捫捲掃掄掗掙掛採揀揚換揮損搖搗搵搶摑摜摟摯摳摶摺摻撈撏撐撓撟撣撥撫撲撳撻撾撿擁
忏惧慑恋戆戋只戗戬战戯戏户抛捝挟舍扪卷扫抡挜挣挂采拣扬换挥损摇捣揾抢掴掼搂挚抠抟折掺捞挦撑挠挢掸拨抚扑揿挞挝捡拥
擄擇擊擋擔據擠擬擯擰擱擲擴擷擺擻擼擾攄攆攏攔攖攙攛攜攝攢攣攤攪攬敗敘敵數斂斃斆斕斬斷於昇時晉晝暈暉暘暢暫曄曆曇曉
掳择击挡担据挤拟摈拧搁掷扩撷摆擞撸扰摅撵拢拦撄搀撺携摄攒挛摊搅揽败叙敌数敛毙敩斓斩断于升时晋昼晕晖旸畅暂晔历昙晓
曏曖曠曨曬書會朧東柵桿梔梘條梟梲棄棖棗棟棧棲棶椏楊楓楨業極榦榪榮榲榿構槍槓槤槧槨槮槳槶槼樁樂樅樑樓標樞樣樳樸樹樺
向暧旷昽晒书会胧东栅杆栀枧条枭棁弃枨枣栋栈栖梾桠杨枫桢业极干杩荣榅桤构枪杠梿椠椁椮桨椢椝桩乐枞梁楼标枢样桪朴树桦
樿橈橋機橢橫檁檉檔檜檟檢檣檮檯檳檸檻櫃櫓櫚櫛櫝櫞櫟櫥櫧櫨櫪櫫櫬櫱櫳櫸櫻欄權欏欒欖欞欽歎歐歟歡歲歷歸歿殘殞殤殫殮殯
椫桡桥机椭横檩柽档桧槚检樯梼台槟柠槛柜橹榈栉椟橼栎橱槠栌枥橥榇蘖栊榉樱栏权椤栾榄棂钦叹欧欤欢岁历归殁残殒殇殚殓殡
殲殺殼毀毆毿氂氈氌氣氫氬氳氾汎汙決沒沖況洩洶浹涇涼淒淚淥淨淪淵淶淺渙減渢渦測渾湊湞湧湯溈準溝溫溮溳溼滄滅滌滎滬滯
歼杀壳毁殴毵牦毡氇气氢氩氲泛泛污决没冲况泄汹浃泾凉凄泪渌净沦渊涞浅涣减沨涡测浑凑浈涌汤沩准沟温浉涢湿沧灭涤荥沪滞
滲滷滸滻滾滿漁漊漚漢漣漬漲漵漸漿潁潑潔潛潤潯潰潷潿澀澆澇澐澗澠澤澦澩澮澱濁濃濕濘濚濛濜濟濤濫濰濱濺濼濾瀂瀅瀆瀉瀋
渗卤浒浐滚满渔溇沤汉涟渍涨溆渐浆颍泼洁潜润浔溃滗涠涩浇涝沄涧渑泽滪泶浍淀浊浓湿泞溁蒙浕济涛滥潍滨溅泺滤澛滢渎泻沈
瀏瀕瀘瀝瀟瀠瀦瀧瀨瀰瀲瀾灃灄灑灕灘灝灠灣灤灧災為烏烴無煉煒煙煢煥煩煬熅熒熗熱熲熾燁燈燉燒燙燜營燦燬燭燴燻燼燾爍爐
浏濒泸沥潇潆潴泷濑弥潋澜沣滠洒漓滩灏漤湾滦滟灾为乌烃无炼炜烟茕焕烦炀煴荧炝热颎炽烨灯炖烧烫焖营灿毁烛烩熏烬焘烁炉
爛爭爲爺爾牆牘牠牽犖犢犧狀狹狽猙猶猻獁獄獅獎獨獪獫獮獰獲獵獷獸獺獻獼玀現琺琿瑋瑒瑣瑤瑩瑪瑲璉璡璣璦璫環璵璸璽瓊瓏
烂争为爷尔墙牍它牵荦犊牺状狭狈狰犹狲犸狱狮奖独狯猃狝狞获猎犷兽獭献猕猡现珐珲玮玚琐瑶莹玛玱琏琎玑瑷珰环玙瑸玺琼珑
瓔瓚甌產甦畝畢畫異當疇疊痙痠痾瘂瘋瘍瘓瘞瘡瘧瘮瘲瘺療癆癇癉癒癘癟癡癢癤癥癧癩癬癭癮癰癱癲發皚皰皸皺盃盜盞盡監盤盧
璎瓒瓯产苏亩毕画异当畴叠痉酸疴痖疯疡痪瘗疮疟瘆疭瘘疗痨痫瘅愈疠瘪痴痒疖症疬癞癣瘿瘾痈瘫癫发皑疱皲皱杯盗盏尽监盘卢
盪眥眾睏睜睞瞘瞞瞭瞶瞼矇矓矚矯硃硜硤硨硯碩碭碸確碼磑磚磠磣磧磯磽礄礆礎礙礦礪礫礬礱祕祿禍禎禕禡禦禪禮禰禱禿秈稅稈
荡眦众困睁睐眍瞒了瞆睑蒙眬瞩矫朱硁硖砗砚硕砀砜确码硙砖硵碜碛矶硗硚硷础碍矿砺砾矾砻秘禄祸祯祎祃御禅礼祢祷秃籼税秆
稜稟種稱穀穌積穎穠穡穢穩穫穭窩窪窮窯窵窶窺竄竅竇竈竊競筆筍筧箇箋箏節範築篋篔篤篩篳簀簍簞簡簣簫簹簽簾籃籌籙籛籜籟
棱禀种称谷稣积颖秾穑秽稳获稆窝洼穷窑窎窭窥窜窍窦灶窃竞笔笋笕个笺筝节范筑箧筼笃筛筚箦篓箪简篑箫筜签帘篮筹箓篯箨籁
籠籤籩籪籬籮籲粵糝糞糧糰糲糴糶糹糾紀紂約紅紆紇紈紉紋納紐紓純紕紖紗紘紙級紛紜紝紡紮細紱紲紳紵紹紺紼紿絀終絃組絆絎
笼签笾簖篱箩吁粤糁粪粮团粝籴粜纟纠纪纣约红纡纥纨纫纹纳纽纾纯纰纼纱纮纸级纷纭纴纺扎细绂绁绅纻绍绀绋绐绌终弦组绊绗
結絕絛絝絞絡絢給絨絰統絲絳絹綁綃綆綈綌綏綑經綜綞綠綢綣綫綬維綯綰綱網綴綸綹綺綻綽綾綿緄緇緊緋緒緓緔緗緘緙線緝緞締
结绝绦绔绞络绚给绒绖统丝绛绢绑绡绠绨绤绥捆经综缍绿绸绻线绶维绹绾纲网缀纶绺绮绽绰绫绵绲缁紧绯绪绬绱缃缄缂线缉缎缔
緡緣緦編緩緬緯緱緲練緶緹緻縈縉縊縋縐縑縕縗縛縝縞縟縣縧縫縭縮縱縲縵縶縷縹總績繃繅繆繒織繕繚繞繡繢繩繪繫繭繮繯繰繳
缗缘缌编缓缅纬缑缈练缏缇致萦缙缢缒绉缣缊缞缚缜缟缛县绦缝缡缩纵缧缦絷缕缥总绩绷缫缪缯织缮缭绕绣缋绳绘系茧缰缳缲缴
繹繼繽繾纇纈纊續纍纏纓纔纖纘纜缽罈罌罰罵罷羅羆羈羋羣羥羨義習翬翹翽耬耮聖聞聯聰聲聳聵聶職聹聽聾肅脅脈脛脣脫脹腎腖
绎继缤缱颣缬纩续累缠缨才纤缵缆钵坛罂罚骂罢罗罴羁芈群羟羡义习翚翘翙耧耢圣闻联聪声耸聩聂职聍听聋肃胁脉胫唇脱胀肾胨
腡腦腫腳腸膃膕膚膠膩膽膾膿臉臍臏臘臚臟臠臢臥臨臺與興舉舊艙艤艦艫艱艷芻苧茲荊莊莖莢莧華菸萇萊萬萴萵葉葒著葤葦葷蒐
脶脑肿脚肠腽腘肤胶腻胆脍脓脸脐膑腊胪脏脔臜卧临台与兴举旧舱舣舰舻艰艳刍苎兹荆庄茎荚苋华烟苌莱万荝莴叶荭着荮苇荤搜
蒔蒞蒼蓀蓋蓮蓯蓴蓽蔔蔞蔣蔥蔦蔭蕁蕆蕎蕒蕓蕕蕘蕢蕩蕪蕭蕷薀薈薊薌薑薔薘薟薦薩薴薺藉藍藎藝藥藪藶藹藺蘀蘄蘆蘇蘊蘋蘚蘞
莳莅苍荪盖莲苁莼荜卜蒌蒋葱茑荫荨蒇荞荬芸莸荛蒉荡芜萧蓣蕰荟蓟芗姜蔷荙莶荐萨苎荠借蓝荩艺药薮苈蔼蔺萚蕲芦苏蕴苹藓蔹
蘢蘭蘺蘿虆處虛虜號虧虯蛺蛻蜆蝕蝟蝦蝸螄螞螢螻螿蟄蟈蟎蟣蟬蟯蟲蟶蟻蠁蠅蠆蠐蠑蠔蠟蠣蠨蠱蠶蠻衆衊術衕衚衛衝袞裊裏補裝
茏兰蓠萝蔂处虚虏号亏虬蛱蜕蚬蚀猬虾蜗蛳蚂萤蝼螀蛰蝈螨虮蝉蛲虫蛏蚁蚃蝇虿蛴蝾蚝蜡蛎蟏蛊蚕蛮众蔑术同胡卫冲衮袅里补装
裡製複褌褘褲褳褸褻襇襌襏襖襝襠襤襪襯襲襴覆見覎規覓視覘覡覥覦親覬覯覲覷覺覽覿觀觴觶觸訁訂訃計訊訌討訐訒訓訕訖託記
里制复裈袆裤裢褛亵裥褝袯袄裣裆褴袜衬袭襕复见觃规觅视觇觋觍觎亲觊觏觐觑觉览觌观觞觯触讠订讣计讯讧讨讦讱训讪讫托记
訛訝訟訣訥訩訪設許訴訶診註証詁詆詎詐詒詔評詖詗詘詛詞詠詡詢詣試詩詫詬詭詮詰話該詳詵詼詿誄誅誆誇誌認誑誒誕誘誚語誠
讹讶讼诀讷讻访设许诉诃诊注证诂诋讵诈诒诏评诐诇诎诅词咏诩询诣试诗诧诟诡诠诘话该详诜诙诖诔诛诓夸志认诳诶诞诱诮语诚
誡誣誤誥誦誨說誰課誶誹誼誾調諂諄談諉請諍諏諑諒論諗諛諜諝諞諢諤諦諧諫諭諮諱諳諶諷諸諺諼諾謀謁謂謄謅謊謎謐謔謖謗謙
诫诬误诰诵诲说谁课谇诽谊訚调谄谆谈诿请诤诹诼谅论谂谀谍谞谝诨谔谛谐谏谕谘讳谙谌讽诸谚谖诺谋谒谓誊诌谎谜谧谑谡谤谦
謚講謝謠謨謫謬謭謳謹謾譁證譎譏譖識譙譚譜譟譫譯議譴護譸譽譾讀讅變讋讎讒讓讕讖讚讜讞豈豎豐豔豬豶貓貝貞貟負財貢貧貨
谥讲谢谣谟谪谬谫讴谨谩哗证谲讥谮识谯谭谱噪谵译议谴护诪誉谫读谉变詟雠谗让谰谶赞谠谳岂竖丰艳猪豮猫贝贞贠负财贡贫货
販貪貫責貯貰貲貳貴貶買貸貺費貼貽貿賀賁賂賃賄賅資賈賊賑賒賓賕賙賚賜賞賠賡賢賣賤賦賧質賬賭賴賵賺賻購賽賾贄贅贇贈贊
贩贪贯责贮贳赀贰贵贬买贷贶费贴贻贸贺贲赂赁贿赅资贾贼赈赊宾赇赒赉赐赏赔赓贤卖贱赋赕质账赌赖赗赚赙购赛赜贽赘赟赠赞
贋贍贏贐贓贔贖贗贛赬趕趙趨趲跡踐踴蹌蹕蹟蹣蹤蹺躂躉躊躋躍躑躒躓躕躚躡躥躦躪軀車軋軌軍軑軒軔軛軟軤軫軲軸軹軺軻軼軾
赝赡赢赆赃赑赎赝赣赪赶赵趋趱迹践踊跄跸迹蹒踪跷跶趸踌跻跃踯跞踬蹰跹蹑蹿躜躏躯车轧轨军轪轩轫轭软轷轸轱轴轵轺轲轶轼
較輅輇輈載輊輒輓輔輕輛輜輝輞輟輥輦輩輪輬輯輳輸輻輾輿轀轂轄轅轆轉轍轎轔轟轡轢轤辦辭辮辯農迴逕這連週進遊運過達違遙
较辂辁辀载轾辄挽辅轻辆辎辉辋辍辊辇辈轮辌辑辏输辐辗舆辒毂辖辕辘转辙轿辚轰辔轹轳办辞辫辩农回迳这连周进游运过达违遥
遜遞遠適遲遷選遺遼邁還邇邊邏邐郟郵鄆鄉鄒鄔鄖鄧鄭鄰鄲鄴鄶鄺酇酈醃醜醞醫醬醱釀釁釃釅釋釐釒釓釔釕釗釘釙針釣釤釦釧釩
逊递远适迟迁选遗辽迈还迩边逻逦郏邮郓乡邹邬郧邓郑邻郸邺郐邝酂郦腌丑酝医酱酦酿衅酾酽释厘钅钆钇钌钊钉钋针钓钐扣钏钒
釵釷釹釺鈀鈁鈃鈄鈈鈉鈍鈎鈐鈑鈒鈔鈕鈞鈣鈥鈦鈧鈮鈰鈳鈴鈷鈸鈹鈺鈽鈾鈿鉀鉅鉈鉉鉋鉍鉑鉕鉗鉚鉛鉞鉤鉦鉨鉬鉭鉶鉸鉺鉻鉿銀
钗钍钕钎钯钫钘钭钚钠钝钩钤钣钑钞钮钧钙钬钛钪铌铈钶铃钴钹铍钰钸铀钿钾钜铊铉铇铋铂钷钳铆铅钺钩钲鿭钼钽铏铰铒铬铪银
銃銅銍銑銓銖銘銚銛銜銠銣銥銦銨銩銪銫銬銱銳銷銹銻銼鋁鋃鋅鋇鋌鋏鋒鋙鋝鋟鋣鋤鋥鋦鋨鋩鋪鋮鋯鋰鋱鋶鋸鋼錁錄錆錇錈錏錐
铳铜铚铣铨铢铭铫铦衔铑铷铱铟铵铥铕铯铐铞锐销锈锑锉铝锒锌钡铤铗锋铻锊锓铘锄锃锔锇铓铺铖锆锂铽锍锯钢锞录锖锫锩铔锥
錒錕錘錙錚錛錟錠錡錢錦錨錩錫錮錯錳錶錸鍀鍁鍃鍆鍇鍈鍊鍋鍍鍔鍘鍚鍛鍠鍤鍥鍩鍬鍰鍵鍶鍺鍾鎂鎄鎇鎊鎔鎖鎘鎚鎛鎡鎢鎣鎦鎧
锕锟锤锱铮锛锬锭锜钱锦锚锠锡锢错锰表铼锝锨锪钔锴锳炼锅镀锷铡钖锻锽锸锲锘锹锾键锶锗钟镁锿镅镑镕锁镉锤镈镃钨蓥镏铠
鎩鎪鎬鎮鎰鎲鎳鎵鎶鎿鏃鏇鏈鏌鏍鏐鏑鏗鏘鏜鏝鏞鏟鏡鏢鏤鏨鏰鏵鏷鏹鏽鐃鐋鐐鐒鐓鐔鐘鐙鐝鐠鐦鐧鐨鐫鐮鐲鐳鐵鐶鐸鐺鐿鑄鑈
铩锼镐镇镒镋镍镓鿔镎镞旋链镆镙镠镝铿锵镗镘镛铲镜镖镂錾镚铧镤镪锈铙铴镣铹镦镡钟镫镢镨锎锏镄镌镰镯镭铁镮铎铛镱铸鿭
鑊鑌鑑鑒鑔鑕鑞鑠鑣鑥鑭鑰鑱鑲鑷鑹鑼鑽鑾鑿長門閂閃閆閈閉開閌閎閏閑閒間閔閘閡閣閤閥閨閩閫閬閭閱閶閹閻閼閽閾閿闃闆闈
镬镔鉴鉴镲锧镴铄镳镥镧钥镵镶镊镩锣钻銮凿长门闩闪闫闬闭开闶闳闰闲闲间闵闸阂阁合阀闺闽阃阆闾阅阊阉阎阏阍阈阌阒板闱
闊闋闌闍闐闒闓闔闕闖關闞闠闡闢闤闥阪陘陝陞陣陰陳陸陽隉隊階隕際隨險隯隱隴隸隻雋雖雙雛雜雞離難雲電霢霧霽靂靄靆靈靉
阔阕阑阇阗阘闿阖阙闯关阚阓阐辟阛闼坂陉陕升阵阴陈陆阳陧队阶陨际随险陦隐陇隶只隽虽双雏杂鸡离难云电霡雾霁雳霭叇灵叆
靚靜靦靨鞀鞏鞝鞦鞽韁韃韆韉韋韌韍韓韙韜韞韻響頁頂頃項順頇須頊頌頎頏預頑頒頓頗領頜頡頤頦頭頮頰頲頴頷頸頹頻顆題額顎
靓静腼靥鼗巩绱秋鞒缰鞑千鞯韦韧韨韩韪韬韫韵响页顶顷项顺顸须顼颂颀颃预顽颁顿颇领颌颉颐颏头颒颊颋颕颔颈颓频颗题额颚
顏顒顓願顙顛類顢顥顧顫顬顯顰顱顳顴風颭颮颯颱颳颶颸颺颻颼飀飄飆飈飛飠飢飣飥飩飪飫飭飯飲飴飼飽飾飿餃餄餅餉養餌餎餏
颜颙颛愿颡颠类颟颢顾颤颥显颦颅颞颧风飐飑飒台刮飓飔飏飖飕飗飘飙飚飞饣饥饤饦饨饪饫饬饭饮饴饲饱饰饳饺饸饼饷养饵饹饻
餑餒餓餕餖餘餚餛餜餞餡館餱餳餵餶餷餺餼餾餿饁饃饅饈饉饊饋饌饑饒饗饜饞饢馬馭馮馱馳馴馹駁駐駑駒駔駕駘駙駛駝駟駢駭駰
饽馁饿馂饾余肴馄馃饯馅馆糇饧喂馉馇馎饩馏馊馌馍馒馐馑馓馈馔饥饶飨餍馋馕马驭冯驮驰驯驲驳驻驽驹驵驾骀驸驶驼驷骈骇骃
駱駸駿騁騂騅騌騍騎騏騖騙騤騫騭騮騰騶騷騸騾驀驁驂驃驄驅驊驌驍驏驕驗驚驛驟驢驤驥驦驪驫骯髏髒體髕髖髮鬆鬍鬚鬢鬥鬧鬩
骆骎骏骋骍骓骔骒骑骐骛骗骙骞骘骝腾驺骚骟骡蓦骜骖骠骢驱骅骕骁骣骄验惊驿骤驴骧骥骦骊骉肮髅脏体髌髋发松胡须鬓斗闹阋
鬮鬱鬹魎魘魚魛魢魨魯魴魷魺鮁鮃鮊鮋鮍鮎鮐鮑鮒鮓鮗鮚鮜鮞鮦鮪鮫鮭鮮鮳鮶鮺鯀鯁鯇鯉鯊鯒鯔鯕鯖鯗鯛鯝鯡鯢鯤鯧鯨鯪鯫鯰鯴
阄郁鬶魉魇鱼鱽鱾鲀鲁鲂鱿鲄鲅鲆鲌鲉鲏鲇鲐鲍鲋鲊鿴鲒鲘鲕鲖鲔鲛鲑鲜鲓鲪鲝鲧鲠鲩鲤鲨鲬鲻鲯鲭鲞鲷鲴鲱鲵鲲鲳鲸鲮鲰鲶鲺
鯷鯽鯿鰁鰂鰃鰈鰉鰍鰏鰐鰒鰓鰛鰜鰟鰠鰣鰥鰨鰩鰭鰮鰱鰲鰳鰵鰷鰹鰺鰻鰼鰾鱂鱅鱈鱉鱒鱔鱖鱗鱘鱝鱟鱠鱣鱤鱧鱨鱭鱯鱷鱸鱺鳥鳧
鳀鲫鳊鳈鲗鳂鲽鳇鳅鲾鳄鳆鳃鳁鳒鳑鳋鲥鳏鳎鳐鳍鳁鲢鳌鳓鳘鲦鲣鲹鳗鳛鳔鳉鳙鳕鳖鳟鳝鳜鳞鲟鲼鲎鲙鳣鳡鳢鲿鲚鳠鳄鲈鲡鸟凫
鳩鳲鳳鳴鳶鴆鴇鴉鴒鴕鴛鴝鴞鴟鴣鴦鴨鴯鴰鴴鴻鴿鵂鵃鵐鵑鵒鵓鵜鵝鵠鵡鵪鵬鵮鵯鵲鵷鵾鶇鶉鶊鶓鶖鶘鶚鶡鶥鶩鶬鶯鶲鶴鶹鶺鶻
鸠鸤凤鸣鸢鸩鸨鸦鸰鸵鸳鸲鸮鸱鸪鸯鸭鸸鸹鸻鸿鸽鸺鸼鹀鹃鹆鹁鹈鹅鹄鹉鹌鹏鹐鹎鹊鹓鹍鸫鹑鹒鹋鹙鹕鹗鹖鹛鹜鸧莺鹟鹤鹠鹡鹘
鶼鷀鷁鷂鷊鷓鷖鷗鷙鷚鷥鷦鷫鷯鷲鷳鷸鷹鷺鷽鸇鸌鸏鸕鸘鸚鸛鸝鸞鹵鹹鹺鹼鹽麗麥麩麯麴麵麼麽黃黌點黨黲黴黶黷黽黿鼉鼕鼴齊
鹣鹚鹢鹞鹝鹧鹥鸥鸷鹨鸶鹪鹔鹩鹫鹇鹬鹰鹭鸴鹯鹱鹲鸬鹴鹦鹳鹂鸾卤咸鹾碱盐丽麦麸曲麹面么么黄黉点党黪霉黡黩黾鼋鼍冬鼹齐
齋齎齏齒齔齕齗齙齜齟齠齡齣齦齪齬齲齶齷龍龎龐龔龕龜鿓鿠鿳
斋赍齑齿龀龁龂龅龇龃龆龄出龈龊龉龋腭龌龙厐庞龚龛龟鿒鿟鿸
"""

# ======================================================================================================================
# Written files
# ======================================================================================================================
# The two small programs that `setup` writes, with the paths filled in.

LAUNCHER_SOURCE = '''\
"""Starts memory_mcp.py from cached bytecode. Its `setup` command wrote this file, and will write it again."""

import gc
import os
import sys
import time
from importlib.machinery import SourceFileLoader

SCRIPT = "memory_mcp.py"
FOLDER = os.path.dirname(os.path.abspath(__file__))


def load():
    sys.pycache_prefix = cache = os.path.join(FOLDER, "bytecode")
    loader = SourceFileLoader("memory_mcp", SCRIPT)
    try:
        code = loader.get_code("memory_mcp")
    except (EOFError, ImportError, TypeError, ValueError):  # the bytecode is damaged
        __import__("shutil").rmtree(cache)
        code = loader.get_code("memory_mcp")
    sys.pycache_prefix = None  # the standard library keeps its own bytecode
    module = sys.modules["memory_mcp"] = type(sys)("memory_mcp")
    module.__file__ = SCRIPT
    exec(code, vars(module))
    return module


if sys.argv[1:2] != ["hook"]:
    sys.exit(load().main())
try:
    gc.disable()
    load().main()
    sys.stdout.flush()
except BaseException as error:
    path = os.path.join(FOLDER, "hooks.log")
    mode = "w" if os.path.exists(path) and os.path.getsize(path) > 128 * 1024 else "a"  # the script rotates it sooner
    with open(path, mode, encoding="utf-8", errors="replace") as log:
        print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), repr(error), SCRIPT, file=log)
finally:
    os._exit(0)  # any other code would show the user an error
'''

OPENCODE_PLUGIN = r"""// memory-mcp: sends opencode's events to the hook. `setup opencode --hooks` wrote this file.
import { spawn } from "node:child_process"

const COMMAND = ["memory-mcp", "hook"]

export const MemoryPlugin = async ({ directory }) => {
  const sessions = new Map() // by id: the briefing, and the reply so far
  const subagents = new Set()
  let running = Promise.resolve() // events are sent in order, since opencode does not wait for its handlers

  const run = (event) => new Promise((resolve) => {
    const child = spawn(COMMAND[0], COMMAND.slice(1), { stdio: ["pipe", "pipe", "ignore"], timeout: 10000 })
    let output = ""
    child.stdout.on("data", (data) => (output += data))
    child.on("error", () => resolve("")).on("close", () => resolve(output))
    child.stdin.on("error", () => {}).end(JSON.stringify(event))
  })
  const send = (name, id, fields) => (running = running
    .then(() => run({ opencode: true, hook_event_name: name, session_id: id, cwd: directory, ...fields }))
    .then((output) => JSON.parse(output).hookSpecificOutput.additionalContext)
    .catch(() => ""))

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      if (subagents.has(sessionID) || !typed.length) return
      if (!sessions.has(sessionID)) sessions.set(sessionID, { briefing: await send("SessionStart", sessionID) })
      let prompt = typed.map((part) => part.text).join("\n")
      // `opencode run` puts quotes around an argument that has a space.
      const quoted = process.argv.includes("run") && prompt.match(/^"((?:[^"\\]|\\.)*)"\s*$/s)
      if (quoted) prompt = quoted[1].replaceAll('\\"', '"')
      const text = await send("UserPromptSubmit", sessionID, { prompt, message_id: message.id })
      if (text) parts.push({ ...typed.at(-1), id: `${typed.at(-1).id}m`, text, synthetic: true })
    },
    // The briefing stays in the system prompt, so there is always exactly one.
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const briefing = sessions.get(sessionID)?.briefing
      if (briefing) system[system.length - 1] += `\n\n${briefing}`
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      if (sessions.has(sessionID)) sessions.get(sessionID).reply = text
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      const id = properties?.sessionID, session = sessions.get(id), reply = session?.reply
      if (type === "session.compacted" && session) {
        session.reply = "" // that text was the summary
        session.briefing = await send("SessionStart", id, { source: "compact" })
      } else if (type === "session.idle" && reply) {
        session.reply = ""
        await send("Stop", id, { last_assistant_message: reply })
      }
    },
    dispose: async () => {
      for (const id of sessions.keys()) await send("SessionEnd", id)
    },
  }
}
"""

# ======================================================================================================================
# Dashboard
# ======================================================================================================================
# One page, which talks to the JSON routes. It puts stored text into the page only as text, and never as markup.

DASHBOARD_STYLE = r"""
:root {
  color-scheme: light dark;
  --page: light-dark(#f7f7f5, #131517); --card: light-dark(#ffffff, #1b1e21); --wash: light-dark(#efefec, #25292d);
  --text: light-dark(#1e2326, #e6e8e9); --muted: light-dark(#61686e, #9ba3aa); --line: light-dark(#e3e3df, #2f3439);
  --accent: light-dark(#0d7467, #5cc9b6); --accent-wash: light-dark(#e3f1ee, #17322f);
  --danger: light-dark(#b3312b, #f4958e); --danger-wash: light-dark(#fbe9e7, #3d2221);
  --marked: light-dark(#fdeaa8, #57471a); --shadow: 0 12px 40px light-dark(#1e232626, #00000080);
  --mono: 12.5px/1.6 ui-monospace, "SF Mono", Menlo, Consolas, monospace;
}
[data-theme=light] { color-scheme: light; }
[data-theme=dark] { color-scheme: dark; }
* { box-sizing: border-box; margin: 0; min-width: 0; }
[hidden] { display: none !important; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px; }
[tabindex="-1"]:focus-visible { outline: none; }
body { background: var(--page); color: var(--text); overflow-wrap: anywhere;
  font: 14.5px/1.55 system-ui, -apple-system, "Segoe UI", "PingFang SC", "Microsoft YaHei", sans-serif; }
body:has(dialog[open]) { overflow: hidden; }
h1 { font-size: 24px; letter-spacing: -.02em; line-height: 1.3; }
h2 { font-size: 15px; }
h3, dt, label > span { color: var(--muted); font-size: 12.5px; font-weight: 600; }
a { color: inherit; text-decoration: none; }
ul { padding-left: 20px; }
code { font: var(--mono); }
mark { background: var(--marked); color: inherit; border-radius: 3px; }
ins { background: var(--accent-wash); color: var(--accent); text-underline-offset: 3px; }
del + ins { margin-left: 3px; }
del { background: var(--danger-wash); color: var(--danger); }

/* Building blocks */
.stack { display: flex; flex-direction: column; gap: 16px; }
.tight { display: flex; flex-direction: column; gap: 6px; }
.line { display: flex; flex-wrap: wrap; align-items: center; gap: 8px; }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(var(--column, 320px), 100%), 1fr));
  gap: 16px; }
.grow { flex: 1; }
.line.grow { flex-basis: auto; }
.muted { color: var(--muted); font-size: 13px; }
.prose { white-space: pre-wrap; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 12px; padding: 18px 20px; }
.note { background: var(--wash); border-radius: 8px; padding: 10px 14px; }
.error { background: var(--danger-wash); color: var(--danger); }
.tag { background: var(--wash); color: var(--muted); border-radius: 6px; padding: 1px 8px; font-size: 12.5px; }
.tag.on { background: var(--accent-wash); color: var(--accent); }
.type, .node, .meter { --tint: light-dark(oklch(.52 .11 var(--hue)), oklch(.77 .1 var(--hue))); }
.type { color: var(--tint); font-size: 12.5px; font-weight: 600; }
.type::before { content: ""; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 50%;
  background: currentColor; }
.icon { flex: none; width: 17px; height: 17px; fill: none; stroke: currentColor; stroke-width: 1.8;
  stroke-linecap: round; stroke-linejoin: round; }
.empty { align-items: center; padding: 44px 20px; text-align: center; gap: 10px; }
.empty > .icon { width: 48px; height: 48px; padding: 12px; border-radius: 50%; background: var(--accent-wash);
  color: var(--accent); }
.empty p { max-width: 440px; }
[aria-busy=true] { opacity: .55; transition: opacity .2s .25s; }
[aria-busy=true]:empty::after { content: ""; display: block; width: 22px; height: 22px; margin: 24px auto;
  border: 2px solid var(--line); border-top-color: var(--accent); border-radius: 50%;
  animation: spin 1s linear infinite; }
@keyframes spin { to { rotate: 1turn; } }

/* Controls */
button, input, select, textarea, ::file-selector-button { min-height: 36px; padding: 6px 12px; font: inherit;
  color: inherit; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
button { display: inline-flex; flex: none; align-items: center; justify-content: center; gap: 6px; cursor: pointer; }
button:hover, a.tag:hover, nav a:hover { background: var(--wash); }
:disabled { opacity: .5; cursor: default; }
button.primary { background: var(--accent); border-color: transparent; color: var(--card); font-weight: 600; }
button.quiet { padding: 6px 9px; background: none; border-color: transparent; color: var(--muted); }
button.quiet:hover { background: var(--wash); color: var(--text); }
button.quiet[aria-pressed=true] { color: var(--accent); }
button[aria-pressed=true] .icon { fill: currentColor; }
textarea { resize: vertical; field-sizing: content; min-height: calc(var(--rows) * 1lh + 14px); max-height: 50vh; }
select { appearance: none; padding-right: 26px; text-overflow: ellipsis;
  background: var(--card) no-repeat right 10px center / 10px
  url("data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 10 6'%3E%3Cpath \
d='M0 0h10L5 6z' fill='%23888'/%3E%3C/svg%3E"); }
input[type=checkbox] { min-height: 0; accent-color: var(--accent); }
input[type=file] { padding: 16px; border-style: dashed; }
::file-selector-button { margin-right: 12px; cursor: pointer; }
::placeholder { color: var(--muted); opacity: .85; }
.filters > * { flex: 0 1 156px; height: 38px; }
.filters > #prompt { flex: 1 1 100%; }
.filters > [type=search] { flex: 1 1 280px; }

/* Frame */
#side { position: fixed; inset: 0 auto 0 0; width: 224px; padding: 22px 14px 14px; display: flex;
  flex-direction: column; gap: 16px; border-right: 1px solid var(--line); }
#brand { display: flex; flex: none; align-items: center; gap: 10px; padding: 0 8px; font-size: 17px; font-weight: 700; }
#brand .icon { width: 30px; height: 30px; padding: 6px; border-radius: 9px; background: var(--accent);
  color: var(--card); }
#preferences { display: flex; flex: none; align-items: center; }
nav { flex: 1; display: flex; flex-direction: column; gap: 2px; }
nav a { display: flex; align-items: center; gap: 10px; padding: 8px 12px; border-radius: 8px; color: var(--muted); }
nav a[aria-current] { background: var(--accent-wash); color: var(--accent); font-weight: 600; }
.waiting { display: contents; }
.badge { margin-left: auto; padding: 0 7px; border-radius: 10px; background: var(--accent); color: var(--card);
  font-size: 11.5px; font-weight: 600; }
main { margin-left: 224px; padding: 28px max(32px, (100vw - 1304px) / 2); }
dialog { margin: auto; width: min(640px, 100vw - 16px); padding: 0; background: var(--card); color: inherit;
  border: 1px solid var(--line); border-radius: 14px; box-shadow: var(--shadow); }
dialog::backdrop { background: #0b0d0f66; }
dialog > :first-child { padding: 22px 26px; }
dialog h2 { font-size: 18px; }
#drawer { margin: 0 0 0 auto; width: min(680px, 100vw); max-width: none; height: 100dvh; max-height: none;
  border-width: 0 0 0 1px; border-radius: 0; }
#drawer > :first-child { min-height: 100%; }
#login { max-width: 400px; }
#toast { position: fixed; z-index: 2; inset: auto 0 24px; margin: auto; width: fit-content; max-width: 92vw;
  padding: 6px 6px 6px 16px; background: var(--text); color: var(--page); border-radius: 10px; flex-wrap: nowrap; }
#toast:empty { padding: 0; }
#toast button { background: none; border: 0; color: inherit; font-weight: 700; }

/* Overview */
.totals { --column: 150px; }
.totals strong { display: block; font-size: 28px; letter-spacing: -.02em; line-height: 1.3; }
a.card:hover { border-color: var(--accent); }
.chart { display: flex; gap: min(6px, .8vw); height: 120px; }
.chart a { flex: 1; display: flex; align-items: end; border-radius: 4px; }
.chart a:hover { background: var(--wash); }
.chart i { flex: 1; height: max(2px, var(--share)); border-radius: 4px 4px 1px 1px; background: var(--accent);
  opacity: .8; }
.meter { display: grid; grid-template-columns: 7.5em 1fr 4em; align-items: center; gap: 10px; }
.meter i { width: max(4px, var(--share)); height: 6px; border-radius: 3px; background: var(--tint); opacity: .8; }
.meter > :last-child { text-align: right; }

/* Entries */
.rows { padding: 0; overflow: hidden; }
.rows > * + * { border-top: 1px solid var(--line); }
.row { display: flex; align-items: center; gap: 4px; padding-right: 12px; }
.row:hover, summary:hover { background: color-mix(in srgb, var(--wash) 45%, transparent); }
.row > a, .episode > summary { flex: 1; padding: 12px 18px; outline-offset: -3px; border-radius: 12px; }
.row .line, summary .line { gap: 2px 10px; }
.row > input { flex: none; margin: 0 -6px 0 16px; }
.selection { position: sticky; top: 0; z-index: 1; min-height: 44px; margin: -8px 0; padding-left: 17px;
  background: var(--page); }
.told > * { display: block; padding: 3px 8px; border-radius: 6px; font: var(--mono); white-space: pre-wrap; }
.told > a { color: var(--accent); }
.told > a:hover { background: var(--wash); }
.actions { display: flex; flex: none; gap: 4px; }
.clamp { display: -webkit-box; -webkit-box-orient: vertical; -webkit-line-clamp: 2; overflow: hidden; }
.queue + .queue { margin-top: 12px; }
.lead { font-size: 16px; }
.tabs { gap: 20px; border-bottom: 1px solid var(--line); }
.tabs a { padding: 8px 0; margin-bottom: -1px; color: var(--muted); }
.tabs a[aria-current] { border-bottom: 2px solid var(--accent); color: var(--text); font-weight: 600; }
.fields > dd:not(:last-child) { margin-bottom: 14px; }
.fields .fields { padding-left: 12px; border-left: 2px solid var(--line); }
.options { --column: 170px; gap: 8px; margin-top: 4px; }
.options .card { padding: 10px 14px; font-size: 13.5px; }
.options .chosen { border-color: var(--accent); }
.pros { list-style: "+  "; }
.cons { list-style: "\2212  "; }
.pros ::marker { color: var(--accent); }
.cons ::marker { color: var(--danger); }
.facts { display: grid; grid-template-columns: max-content 1fr; align-items: baseline; gap: 6px 20px; font-size: 13px; }
summary { cursor: pointer; }
.episode > div { padding: 4px 18px 18px; }
.disclose { color: var(--accent); font-size: 13px; }
.disclose::before { content: "\25B8  "; }
[open] .disclose::before { content: "\25BE  "; }
.message { align-self: start; max-width: 85%; }
.message.user { align-self: end; background: var(--accent-wash); }

/* Graph */
.graph { position: relative; padding: 0; overflow: hidden; }
.graph > svg { display: block; width: 100%; height: max(360px, 100dvh - 150px); cursor: grab; touch-action: none;
  user-select: none; }
.graph > .line { position: absolute; right: 12px; bottom: 12px; }
.beside { display: grid; grid-template-columns: 1fr 220px; gap: 12px; }
.relations { max-height: max(362px, 100dvh - 148px); padding: 14px; overflow: auto; font-size: 13px; }
.relations a:hover { color: var(--accent); }
.legend { flex: auto; gap: 4px 14px; }
.graph text { font-size: 12px; fill: var(--text); text-anchor: middle; stroke: var(--card); stroke-width: 4px;
  stroke-linejoin: round; paint-order: stroke; pointer-events: none; }
.graph marker { fill: var(--muted); }
.node { outline: none; }
.node circle { fill: var(--tint); stroke: var(--card); stroke-width: 2; }
.node:focus-visible circle { stroke: var(--text); stroke-width: 3; }
.edge line { stroke: var(--muted); opacity: .5; marker-end: url(#arrow); }
.edge.automatic line { stroke-dasharray: 3 4; }
.edge text { fill: var(--muted); font-size: 11px; }
.edge:not(.labelled) text, .node.crowded:not(.traced) text { display: none; }
.tracing :is(.node, .edge):not(.near) { opacity: .15; }

@media (max-width: 760px) {
  #side { position: static; width: auto; flex-direction: row; align-items: center; gap: 8px; padding: 10px 8px;
    border-right: 0; border-bottom: 1px solid var(--line); }
  #project { flex: 1; }
  #brand span { display: none; }
  nav { position: fixed; z-index: 1; inset: auto 0 0; flex-direction: row; padding: 5px; background: var(--card);
    border-top: 1px solid var(--line); }
  nav a { position: relative; flex: 1 1 auto; flex-direction: column; gap: 2px; padding: 7px 0 4px; font-size: 10px;
    white-space: nowrap; }
  .badge { position: absolute; top: 0; left: 55%; padding: 0 5px; font-size: 10px; white-space: nowrap; }
  main { margin: 0; padding: 18px 14px 96px; }
  dialog > :first-child { padding: 16px; }
  input, select, textarea { font-size: 16px; } /* Below this, phones zoom in on focus. */
  .filters > * { flex: 1 1 30%; }
  .filters > [type=search] { flex-basis: 100%; }
  .row { padding-right: 6px; }
  .row > a { padding-right: 4px; }
  #view > .rows .actions { gap: 0; flex-direction: column; }
  .clamp { -webkit-line-clamp: 3; }
  .beside { grid-template-columns: 1fr; }
  .row > input { margin-left: 12px; }
  .selection { padding-left: 13px; }
  .queue .row { flex-wrap: wrap; justify-content: end; padding-bottom: 10px; }
  .queue .row > a { flex-basis: 100%; padding-bottom: 4px; }
  .graph > svg { height: max(340px, 100dvh - 350px); }
  #toast { bottom: 76px; }
}
"""

DASHBOARD_SCRIPT = r"""
"use strict";

// ---- Words. The English text is the key; {0} and {1} are filled in by t().

const CHINESE = new Map(Object.entries({
  "Memory": "记忆", "Overview": "概览", "Memories": "记忆", "Timeline": "时间线", "Graph": "关系图", "Review": "审核",
  "Transfer": "导入导出", "Project": "项目", "All projects": "全部项目", "Switch theme": "切换主题",
  "New memory": "新建记忆", "Close": "关闭", "Cancel": "取消", "Save": "保存", "Undo": "撤销", "Try again": "重试",
  "Previous": "上一页", "Next": "下一页", "{0}-{1} of {2}": "第 {0}-{1} 条，共 {2} 条",
  "Something went wrong": "出错了",
  "The server cannot be reached. Is it still running?": "无法连接服务器，请确认它仍在运行。",
  "Access token": "访问令牌", "Unlock": "解锁", "That token was not accepted.": "令牌不正确。",
  "Enter the server's MEMORY_MCP_AUTH_TOKEN. Only this tab keeps it.":
    "请输入服务器的 MEMORY_MCP_AUTH_TOKEN，它只保存在当前标签页。",
  "Messages": "消息", "Links": "关联", "To review": "待审核", "Types": "类型", "Projects": "项目", "Storage": "存储",
  "Last 30 days": "最近 30 天", "Busiest day: {0}": "单日最多 {0} 条", "Last backup": "上次备份", "None yet": "暂无",
  "Size": "大小", "File": "文件", "Search mode": "搜索方式", "Nothing remembered yet": "还没有记忆",
  'Tell your assistant "remember that…", write one here, or bring a file in under Transfer.':
    "对助手说“记住……”，在这里新建一条，或在“导入导出”中导入文件。",
  "Search memories": "搜索记忆", "Type": "类型", "All types": "全部类型", "Tag": "标签", "Tags": "标签", "Show": "显示",
  "Newest": "最新", "Oldest": "最早", "Most used": "最常用", "Superseded": "已取代", "Deleted": "已删除",
  "Best matches: {0}": "最佳匹配 {0} 条",
  "Add a word or a filter to see others.": "增加关键词或筛选条件可查看其他结果。", "No matches": "没有匹配的记忆",
  "Try other words or fewer filters.": "换个关键词，或减少筛选条件。",
  "There are matches outside these filters.": "当前筛选范围之外有匹配的结果。", "Clear filters": "清除筛选",
  "similar meaning": "语义相近", "Pin": "置顶", "Pinned": "已置顶", "Unpinned": "已取消置顶", "Edit": "编辑",
  "Delete": "删除", "Restore": "恢复", "Restored": "已恢复", "Saved": "已保存", "Undone": "已撤销", "Details": "详情",
  "History": "历史", "Address": "地址", "Created": "创建时间", "Updated": "更新时间", "Expires": "过期时间",
  "Source": "来源", "Times used": "使用次数", "Conversation": "对话", "Show in graph": "在关系图中查看",
  "Relation": "关系", "Search for a memory to link": "搜索要关联的记忆", "Add link": "添加关联",
  "Remove link": "移除关联", "Linked": "已关联", "Link removed": "已移除关联", "automatic": "自动",
  "Version {0}": "版本 {0}", "current": "当前", "Roll back to this": "回滚到此版本",
  "rolled back to {0}": "回滚到版本 {0}", "Content": "内容", "Status": "状态", "Edit memory": "编辑记忆", "Key": "键名",
  "Optional": "可选", "Separated by commas": "用逗号分隔", "One per line": "每行一项", "Expires in (days)": "有效天数",
  "Never": "永不过期", "Text or a JSON object": "文本或 JSON 对象", "Discard your changes?": "放弃未保存的修改？",
  "Save mine anyway": "仍然保存我的修改", "Similar to {0}": "与 {0} 相似",
  "That key is taken. Choose another, or leave it empty.": "该键名已存在，请换一个或留空。",
  "This memory changed while you were editing. It now reads:": "这条记忆在你编辑期间已被修改，最新内容如下：",
  "This memory was deleted while you were editing. Saving brings it back.":
    "这条记忆在你编辑期间已被删除，保存将重新创建它。",
  "It changed meanwhile, so nothing was done. Look again.": "这条记忆刚被修改，操作未执行，请重新查看。",
  "Everything": "全部", "Conversations": "对话", "Up to this day": "截至日期", "Show more": "显示更多", "You": "你",
  "Assistant": "助手", "Remembered from it": "从中记住的内容", "No messages are kept.": "没有保留消息。",
  "Nothing here yet": "这里还没有内容",
  "Memories and captured conversations appear here, day by day.": "记忆和捕获的对话会按天显示在这里。",
  "No links yet": "还没有关联",
  "Open a memory and add a link, or ask your assistant to.": "打开一条记忆添加关联，或让助手来添加。",
  "Zoom in": "放大", "Zoom out": "缩小", "Fit": "适应窗口", "Whole graph": "完整关系图",
  "{0} of {1} links. Drag to move, scroll to zoom, click to open.":
    "显示 {0} / {1} 条关联。拖动平移，滚轮缩放，点击打开。",
  "Candidates": "候选记忆", "Stale": "久未使用", "Confirm": "确认", "Confirmed": "已确认", "Reject": "拒绝",
  "Rejected": "已拒绝", "Keep": "保留", "Kept": "已保留", "All clear": "已全部处理",
  "Noticed in conversations. Until you confirm one, assistants see it only as a quotation.":
    "从对话中识别。确认之前，助手只会把它当作一句引述。",
  "Never fetched, and unchanged for 30 days.": "从未被读取，且 30 天没有改动。", "Export": "导出", "Import": "导入",
  "Format": "格式", "Download": "下载", "Into project": "导入到项目",
  "JSON keeps everything and can be imported again. Markdown is for reading.":
    "JSON 保留全部数据，可再次导入；Markdown 便于阅读。",
  "Choose a file to see what would change. Nothing is written until you confirm.":
    "选择文件后先预览变化，确认后才会写入。",
  "Overwrite memories that already exist": "覆盖已有的记忆", "Preview": "预览", "Imported": "已导入",
  "Added: {0} · Updated: {1} · Skipped: {2} · Links: {3}": "新增 {0} · 更新 {1} · 跳过 {2} · 关联 {3}",
  "Conflicts, left as they are: {0}": "存在冲突，保持原样：{0}",
  "Replaced: {0}": "被替换：{0}", "Into: {0}": "导入到：{0}",
  "Even without this, a memory is replaced if the file has a later date for it.":
    "即使不勾选，文件中日期更晚的记忆也会替换已有的那条。",
  "Sign out": "退出登录", "Keywords": "关键词", "Other…": "其他…", "Name of the type": "类型名称",
  "Written by": "写入者", "Make active": "恢复生效", "Active again": "已恢复生效", "Select": "选择",
  "Select all": "全选", "Selected: {0}": "已选 {0} 条", "Move": "移动", "Move to project": "移动到项目",
  "Deleted: {0}": "已删除 {0} 条", "Moved: {0}": "已移动 {0} 条", "Left alone: {0}. {1}": "{0} 条未处理。{1}",
  "Name": "名称", "Pros": "优点", "Cons": "缺点", "Add option": "添加方案", "Remove option": "移除方案",
  "Details is not valid JSON, so nothing was saved. Look for a stray comma or quote.":
    "详情不是有效的 JSON，未保存。请检查多余的逗号或引号。",
  "A deleted memory had this key: {0} Saving continues its history.":
    "一条已删除的记忆用过这个键名：{0} 保存后将接续它的历史。",
  "Use the key anyway": "仍然使用该键名", "Linked. This hides: {0}": "已关联，并隐藏了：{0}", "hidden": "已隐藏",
  "Briefing": "简报", "Type a prompt to see its reminders": "输入一条提问，查看它会得到的提醒",
  "A new conversation opens with exactly these words. Click a line to open its memory.":
    "新对话开始时，助手收到的原文如下。点击一行可打开对应的记忆。",
  "This prompt would get exactly these words. Click a line to open its memory.":
    "发送这条提问时，助手收到的原文如下。点击一行可打开对应的记忆。",
  "Choose a project to see its briefing.": "选择项目可查看该项目的简报。",
  "No memory bears on this prompt.": "没有与这条提问相关的记忆。", "Conversation of {0}": "{0} 的对话",
  "Decided": "决定", "Open": "待办", "{0}: ": "{0}：",
  // Stored words: fields of details, types, states, operations and relations.
  "habit": "习惯", "concept": "概念", "entity": "实体", "purged": "已清除", "may_outdate": "可能更新了",
  "capture": "自动捕获", "hook": "自动捕获", "dashboard": "本页面", "command line": "命令行", "library": "程序调用",
  "Question": "问题", "Options": "备选方案", "Chosen": "最终选择", "Reason": "理由", "Problem": "问题",
  "Root cause": "根本原因", "Solution": "解决办法", "Prevention": "预防措施", "Summary": "摘要", "Decisions": "决定",
  "Asked": "提问", "Unfinished tasks": "未完成的任务", "Next steps": "下一步", "Notes": "备注", "note": "笔记",
  "decision": "决策", "solution": "解决方案", "session": "会话", "episode": "对话", "message": "消息",
  "preference": "偏好", "fact": "事实", "architecture": "架构", "config": "配置", "code": "代码", "error": "错误",
  "file": "文件", "active": "生效", "pending": "待确认", "superseded": "已取代", "deleted": "已删除", "created": "创建",
  "modified": "修改", "expired": "已过期", "moved": "已移动", "related": "相关", "replaces": "取代", "impacts": "影响",
  "derived_from": "源自",
  "exact and words": "精确匹配与关键词",
}));

// What the server says, by pattern. It speaks only English, and a message may say several of these things.
const CHINESE_MESSAGES = [
  [/looks like a secret/, "这看起来像密钥或密码，而记忆并未加密。可用 forget KEY --purge 彻底清除。"],
  [/above the soft cap of (\d+)/, "记忆数量已超过建议上限 $1 条，请清理久未使用的。"],
  [/'(.*)' is not the same namespace as '(.*)'/, "“$1”与“$2”不是同一个项目，请确认没有写错。"],
  [/^Warning: ([\d,]+) .*a secret.*?: (.*)/, "有 $1 条记忆似乎含有密钥或密码，而记忆并未加密：$2"],
  [/^Left out ([\d,]+) comment/, "有 $1 处注释未导入。"], [/^Left out ([\d,]+) heading/, "有 $1 个空标题未导入。"],
  [/^Left out ([\d,]+) link/, "有 $1 条关联未导入。"], [/^Left out ([\d,]+) row/, "有 $1 行未导入。"],
  [/^Left out ([\d,]+) file/, "文件中没有可导入的文字。"],
  [/^([\d,]+) .*skipped as expired/, "有 $1 条已过期，未导入。"],
  [/^([\d,]+) .*hidden as superseded/, "有 $1 条在文件中标为已废弃，导入后不会显示。"],
  [/^([\d,]+) .*from an earlier import/, "之前导入的 $1 条与文件已不一致。可在命令行用 import --sync 同步。"],
  [/^([\d,]+) .*given another key.*?: (.*)/, "有 $1 条因键名重复而改用了新键名：$2"],
  [/^This is one page/, "这只是导出内容的一页，请接着导入后面各页。"], [/^The field '(.*)' beside/, "字段“$1”未导入。"],
  [/read as GB18030/, "文件不是 UTF-8 编码，已按 GB18030 读取。"],
  [/^content (?:must not be empty|is required)/, "内容不能为空。"],
  [/longer than the limit of (\d+) characters/, "名称、键名或标签过长，最多 $1 个字符。"],
  [/larger than the limit of ([\d,]+ [KM]iB)/, "内容过大，上限是 $1。"],
  [/^tags may hold at most (\d+)/, "标签最多 $1 个。"], [/^keywords may hold at most (\d+)/, "关键词最多 $1 个。"],
  [/^ttl /, "有效天数必须在 0 到 36,500 之间。"], [/must be in the future/, "过期时间必须晚于现在。"],
  [/^(\[.*\]) exists already/, "$1 已存在，请换一个键名。"], [/^(\[.*\]) was (?:deleted|purged)/, "$1 已被删除。"],
  [/^No entry|has expired/, "找不到这条记忆，它可能已被移动、清除或已过期。"],
  [/has no .*version/, "该版本已不再保留。"],
  [/has no .*link/, "这条关联已不存在。"], [/linked to itself/, "记忆不能关联到它自己。"],
  [/line (\d+).*not valid (JSON|CSV)/, "第 $1 行不是有效的 $2，未导入任何内容。"],
  [/line (\d+).*content is missing/, "第 $1 行的记录缺少 content 字段，未导入任何内容。"],
  [/line (\d+)\)?: (\w+) (?:must be a date|.* is ambiguous)/,
    "第 $1 行的 $2 不是明确的日期，请写成 2026-03-14 的形式。"],
  [/input is empty/, "文件是空的。"],
  [/text is not UTF-8|damaged or cut short/, "无法识别文件的编码，请另存为 UTF-8。"],
  [/CSV table/, "表格中没有名为 content 或“内容”的列。"],
  [/Import reads /, "无法导入这个文件。可导入 JSON、CSV、Markdown 笔记、对话记录和数据库文件。"],
  [/cannot be reached/, "暂时连不上共享存储。"], [/may be behind/, "显示的内容可能不是最新的。"],
  [/is busy/, "存储正忙，未做任何修改，请稍后再试。"],
  [/Try again in a moment/, "存储正在升级或复制，请稍后再试。"], [/disk may be full/, "磁盘可能已满，请清理后再试。"],
  [/^Cannot use|moved or deleted while/, "无法使用数据库文件，请运行 doctor 命令查看原因。"],
  [/^exact.*meaning/, "精确匹配、关键词与语义"], [/by words only/, "语义搜索暂不可用，目前只按关键词搜索。"],
];

function storage(name) {
  try { return window[name]; } catch { return {}; } // A browser that blocks cookies throws here.
}
const preferences = storage("localStorage");
const session = storage("sessionStorage");
const chinese = (preferences.memoryLanguage ?? navigator.language).startsWith("zh");
const locale = chinese ? "zh-CN" : navigator.language.startsWith("en") ? navigator.language : "en";

const word = (text) => (chinese && CHINESE.get(text)) || text;
const shown = (value) => (typeof value === "number" ? value.toLocaleString(locale) : value);
const t = (text, ...values) => word(text).replace(/\{(\d)\}/g, (_, index) => shown(values[index]));
const clip = (text, length) => (text.length > length ? text.slice(0, length).replace(/\p{Cs}$/u, "") + "…" : text);
const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isBlank = (value) => value == null || value.length === 0;
const isText = (value) => typeof value === "string" && !value.startsWith("\0");
const asText = (value) => (isText(value) ? value : value == null ? "" : toJson(value, 2));
const pieces = (text, separator) => text.split(separator).map((piece) => piece.trim()).filter(Boolean);
const dated = (when, style) => new Date(when).toLocaleString(locale, style);
const moment = (when) => when && dated(when, { dateStyle: "medium", timeStyle: "short" });

// JavaScript would round a long integer, so that travels as text after a NUL, which no stored text has.
const parseJson = (text) => JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g,
  (token) => (/^-?[1-9]\d{15,}$/.test(token) ? `"\\u0000${token}"` : token)));
const toJson = (value, indent) => JSON.stringify(value, null, indent).replace(/"\\u0000(-?\d+)"/g, "$1");

function translated(message) {
  const known = CHINESE_MESSAGES.filter(([pattern]) => chinese && pattern.test(message));
  const sentences = known.map(([pattern, words]) => words.replace(/\$(\d)/g, (_, n) => message.match(pattern)[n]));
  return sentences.join(" ") || word(message);
}

// The server titles and sums up a conversation in English, and in its own time zone.
const SUMMARY_LABELS = /(?<!\S)(Asked|Decided|Open): /g;
const localised = (text, { type, createdAt }) => (type !== "episode" ? text : text
  .replace(/^Conversation of [\d-]{10} \d\d:\d\d/, () => t("Conversation of {0}", moment(createdAt)))
  .replace(SUMMARY_LABELS, (_, label) => t("{0}: ", word(label))));
const titleOf = (entry) => localised(asText(entry.meta?.title), entry);
const contentOf = (entry) => localised(entry.content, entry);
const isoDay = (when) => new Date(when).toLocaleDateString("sv"); // Swedish dates are ISO dates.

function ago(when) {
  const minutes = (new Date(when) - Date.now()) / 60000;
  if (Math.abs(minutes) > 30 * 1440) return dated(when, { dateStyle: "medium" });
  const units = [["day", 1440], ["hour", 60], ["minute", 1]];
  const [unit, size] = units.find(([, size]) => Math.abs(minutes) >= size) ?? ["second", Infinity];
  return new Intl.RelativeTimeFormat(locale, { numeric: "auto" }).format(Math.round(minutes / size), unit);
}

function fieldName(name) {
  const words = name.replace(/([a-z])([A-Z])/g, (_, before, capital) => `${before} ${capital.toLowerCase()}`);
  return word(words.charAt(0).toUpperCase() + words.slice(1));
}

// ---- Elements. Stored text only ever becomes a text node or an attribute value, so it cannot become markup.

const $ = (id) => document.getElementById(id);
const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);
const fill = (node, ...children) => node.replaceChildren(...present(children));

function assign(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  return node;
}

// el("a.card", {href}, "text") makes <a class="card">. An "svg:" prefix makes an SVG element.
function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4)) : document.createElement(tag);
  node.classList.add(...classes);
  fill(node, children);
  return assign(node, attributes);
}
const h = (selector, ...children) => el(selector, {}, children);

const ICONS = {
  brand: "M6 3h12v18l-6-5-6 5z", overview: "M4 4h6v9H4zM14 4h6v5h-6zM4 17h6v3H4zM14 13h6v7h-6z",
  memories: "M4 6h16M4 12h16M4 18h10", timeline: "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 7v5l3 2",
  graph: "M3 10h5v5H3zM16 3h5v5h-5zM16 16h5v5h-5zM8 11l8-5M8 14l8 4", review: "M4 13l5 5L20 7",
  briefing: "M4 5h16v11H10l-4 4v-4H4zM8 9h8M8 12h5", leave: "M10 4H5v16h5M15 8l4 4-4 4M9 12h10",
  transfer: "M8 20V4M4 8l4-4 4 4M16 4v16M12 16l4 4 4-4", search: "M4 11a7 7 0 1 0 14 0 7 7 0 1 0-14 0M16 16l5 5",
  theme: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10z", pin: "M9 3h6v7l3 5H6l3-5zM12 15v6",
  edit: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4", delete: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  close: "M6 6l12 12M18 6L6 18", plus: "M12 5v14M5 12h14", minus: "M5 12h14", alert: "M12 5v9M12 18v1",
};
const HUES = new Map(Object.entries({
  note: 250, decision: 300, solution: 150, episode: 65, preference: 355, config: 105, architecture: 205, error: 25,
}));
const hue = (type) => HUES.get(type) ?? [...type].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);
const icon = (name) =>
  el("svg:svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, el("svg:path", { d: ICONS[name] }));
const typeLabel = (type) => el("span.type", { "--hue": hue(type) }, word(type));
const field = (label, control) => h("label.tight", h("span", label), control);
const card = (title, ...children) => h("section.card.stack", h("h2", title), children);
const rows = (children) => children.length > 0 && h("div.card.rows", children);
const noticeOf = ({ notice }) => notice && h("p.note", translated(notice));
const problem = (text) => el("p.note.error", { role: "alert" }, text);
const suggestions = (id, values) => el("datalist", { id }, values.map((value) => new Option(value)));
const terms = (selector, pairs) =>
  h(selector, pairs.filter(([, value]) => !isBlank(value)).map(([name, value]) => [h("dt", name), h("dd", value)]));
const empty = (symbol, title, hint, action) =>
  h("div.card.stack.empty", icon(symbol), h("h2", title), h("p.muted", hint), action);
const button = (label, action, style = "") => el("button" + style, { type: "button", onclick: guarded(action) }, label);
const iconButton = (symbol, label, action, style = ".quiet") =>
  assign(button(icon(symbol), action, style), { title: label, "aria-label": label });

function choose(select, options, chosen = "") {
  // A filter from the address bar stays visible even when nothing has that value any more.
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, word(chosen)]];
  fill(select, all.map(([value, label]) => new Option(label, value, false, value === chosen)));
  return select;
}

// An event handler that ignores a second click while it works, and reports its failure.
function guarded(action) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy || event.detail > 1 && event.target.closest(".row")) return; // The next row may have moved up by now.
    busy = true;
    try { await action(event); } catch (error) { toast(error.message); } finally { busy = false; }
  };
}

function debounced(action) {
  let timer;
  return () => { clearTimeout(timer); timer = setTimeout(action, 150); };
}

// Fills a region with what build() resolves to. An answer that a later one has overtaken is dropped. A `quiet` load
// leaves the region alone unless there is something new to show.
async function load(region, build, quiet = false) {
  const ticket = region.ticket = Symbol();
  if (!quiet) region.ariaBusy = true;
  const content = h("div", await build().catch((error) =>
    empty("alert", t("Something went wrong"), error.message, button(t("Try again"), () => refresh()))));
  if (ticket !== region.ticket) return;
  const isNew = !quiet || !region.firstChild || region.drawn !== content.innerHTML;
  region.drawn = content.innerHTML;
  if (isNew) keepingFocus(region, () => fill(region, [...content.childNodes]));
  region.ariaBusy = false;
}

// Focus keeps its position, so that a queue can be worked through by pressing Enter.
function keepingFocus(region, redraw) {
  const stops = () => [...region.querySelectorAll("a, button, input, summary")];
  const position = stops().indexOf(document.activeElement);
  redraw();
  if (position >= 0) [region, stops()[position]].forEach((node) => node?.focus({ preventScroll: true }));
}

let toastTimer;
function toast(text, undo) {
  const dismiss = () => fill($("toast"));
  const undoOnce = async () => { dismiss(); await change(t("Undone"), undo); };
  raiseToast();
  fill($("toast"), h("span", text), undo && button(t("Undo"), undoOnce), iconButton("close", t("Close"), dismiss, ""));
  $("toast").undo = undo && undoOnce;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(dismiss, 12000);
}

// Everything outside the topmost dialog is inert, so the toast has to live inside it.
function raiseToast() {
  const host = [$("editor"), $("drawer")].find((dialog) => dialog.open) ?? document.body;
  if ($("toast").parentNode !== host) host.append($("toast"));
}

// ---- The server

async function request(url, options = {}) {
  const token = session.memoryToken;
  const headers = { ...options.headers, "Memory-Client": "dashboard" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new Error(t("The server cannot be reached. Is it still running?"));
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (token === session.memoryToken) await askForToken(Boolean(token));
    return request(url, options);
  }
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(translated(error ?? `HTTP ${response.status}`)), { status: response.status });
}

const post = async (url, type, body) =>
  parseJson(await (await request(url, { method: "POST", headers: { "Content-Type": type }, body })).text());
const api = (tool, parameters) => post(`api/${tool}`, "application/json", toJson(parameters));
const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

// Every change names the version that was on the screen, and is refused if there is a later one.
const seen = (entry) => ({ seenVersion: entry.version, seenUpdatedAt: entry.updatedAt });
const edit = (entry, changes) =>
  api("edit", { key: entry.address, version: entry.version, updatedAt: entry.updatedAt, ...changes }).then(follow);
const remove = (entry) => api("forget", { key: entry.address, ...seen(entry) });
const rollBack = (entry, version) => api("rollback", { key: entry.address, version, ...seen(entry) }).then(follow);
const link = (key, relation, target, remove) =>
  api("link", { key, to: target.address, relation, remove, ...seen(target) });

// The open entry may have moved.
function follow(reply) {
  if (place.open && reply.entry.id === $("entry").entryId) {
    place = { ...place, open: reply.entry.address };
    history.replaceState(null, "", href(place));
  }
  return reply;
}

let tokenPrompt; // Shared by all the requests that were refused together.
function askForToken(refused) {
  return tokenPrompt ??= new Promise((resolve) => {
    const input = el("input", { type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
    const onsubmit = guarded(() => {
      session.memoryToken = input.value.trim();
      tokenPrompt = null;
      $("login").close();
      $("leave").hidden = false;
      resolve();
    });
    fill($("login"), el("form.stack", { onsubmit }, el("h2", { id: "login-title" }, t("Unlock")),
      h("p.muted", t("Enter the server's MEMORY_MCP_AUTH_TOKEN. Only this tab keeps it.")),
      refused && problem(t("That token was not accepted.")),
      field(t("Access token"), input), h("button.primary", t("Unlock"))));
    $("login").showModal();
  });
}

const reasonOf = (error) =>
  (error.status === 409 ? t("It changed meanwhile, so nothing was done. Look again.") : error.message);

// `undo` gets the action's reply, and so does `done` if it is a function.
async function change(done, action, undo) {
  try {
    const reply = await action();
    toast(typeof done === "function" ? done(reply) : done, undo && (() => undo(reply)));
  } catch (error) {
    toast(reasonOf(error));
  }
  await refresh();
}

const backTo = (before) => ({ entry }) => rollBack(entry, before.version);
const revise = (entry, done, changes) => change(done, () => edit(entry, changes), backTo(entry));
const forget = (entry, done) => change(done, () => remove(entry), backTo(entry));

// Acts on each item in turn. One that is refused does not stop the rest.
async function forEvery(items, action) {
  const [done, errors] = [[], []];
  for (const item of items) await action(item).then((reply) => done.push([item, reply]), (error) => errors.push(error));
  return { done, errors };
}

function changeAll(report, entries, action) {
  const summary = ({ done, errors }) => present([t(report, done.length),
    errors.length > 0 && t("Left alone: {0}. {1}", errors.length, reasonOf(errors[0]))]).join(" · ");
  return change(summary, () => forEvery(entries, action), async ({ done }) => {
    const { errors } = await forEvery(done, ([entry, reply]) => backTo(entry)(reply));
    if (errors.length) throw new Error(t("Left alone: {0}. {1}", errors.length, reasonOf(errors[0])));
  });
}

// ---- Places. The address bar holds the view, its filters and the open entry, so Back and bookmarks work.

let place = {};
let overview; // A promise of the totals. Only the overview waits for it, since counting is the slowest request.

const href = ({ view, ...filters }) => `#/${view}?${query(filters)}`;
const here = (changes) => href({ ...place, ...changes });
const elsewhere = (view, filters) => href({ view, project: place.project, ...filters });
const opening = (address) => here({ open: address, tab: "" });
const entryLink = ({ address }) => ({ href: opening(address), "data-address": address });
const go = (target) => { location.hash = target; };

// Typing must not fill the browser's history or redraw the box that is being typed in.
function refine(changes) {
  place = { ...place, offset: "", ...changes };
  history.replaceState(null, "", href(place));
  return drawView();
}

function filterInput(name, label, attributes) {
  const input = el("input", { value: place[name], placeholder: label, "aria-label": label, ...attributes });
  return assign(input, { oninput: debounced(() => input.isConnected && refine({ [name]: input.value.trim() })) });
}

function filterSelect(name, label, options) {
  const select = el("select", { id: name, "aria-label": label, onchange: () => refine({ [name]: select.value }) });
  return choose(select, options, place[name]);
}

const PAGE_SIZE = 30;

// One page of a listing, and the buttons that turn it. `cursor` names the offset's place in the address.
async function listing(filters, cursor = "offset") {
  const offset = Math.max(0, parseInt(place[cursor]) || 0);
  const reply = await api("list", { namespace: place.project, ...filters, limit: PAGE_SIZE, offset });
  const { entries, total } = reply;
  if (offset && !entries.length) { // The last entry of the last page has gone.
    place[cursor] = Math.max(0, Math.min(offset - PAGE_SIZE, Math.floor((total - 1) / PAGE_SIZE) * PAGE_SIZE));
    return listing(filters, cursor);
  }
  const turn = (label, to) => assign(
    button(label, async () => { await refine({ offset: place.offset, [cursor]: to }); scrollTo(0, 0); }),
    { disabled: to <= -PAGE_SIZE || to >= total });
  const pager = total > PAGE_SIZE && h("div.line",
    h("span.muted.grow", t("{0}-{1} of {2}", offset + 1, offset + entries.length, total)),
    turn(t("Previous"), offset - PAGE_SIZE), turn(t("Next"), offset + PAGE_SIZE));
  return { entries, total, pager, notice: noticeOf(reply) };
}

// ---- Entries in lists

const isPin = (tag) => tag.toLowerCase() === "pinned";
const statusLabel = (entry) => entry.status !== "active" && h("span.tag", word(entry.status));
const newButton = () => button([icon("plus"), t("New memory")], () => openEditor(), ".primary");

function entryRow(entry, actions, text, remark = "") {
  const title = titleOf(entry);
  text ??= clip(contentOf(entry).includes(title) ? contentOf(entry) : t("{0}: ", title) + contentOf(entry), 400);
  const about = h("div.line.muted", typeLabel(entry.type), h("span", clip(`${entry.namespace} / ${entry.key}`, 60)),
    entry.tags.filter((tag) => !isPin(tag)).slice(0, 4).map((tag) => h("span.tag", tag)),
    el("time", { title: moment(entry.updatedAt) }, ago(entry.updatedAt)), remark && h("span.tag.on", remark));
  return el("div.row", { "data-version": entry.version },
    el("a.tight", entryLink(entry), h("p.clamp", text), about), h("div.actions", actions));
}

function entryActions(entry) {
  if (entry.status === "deleted") {
    return button(t("Restore"), () => change(t("Restored"), () => rollBack(entry), (reply) => remove(reply.entry)));
  }
  if (entry.status === "pending") {
    return [button([icon("review"), t("Confirm")], () => revise(entry, t("Confirmed"), { status: "active" })),
      button(t("Reject"), () => forget(entry, t("Rejected")), ".quiet")];
  }
  const discard = iconButton("delete", t("Delete"), () => forget(entry, t("Deleted")));
  if (entry.status === "superseded") {
    return [button(t("Make active"), () => revise(entry, t("Active again"), { status: "active" })), discard];
  }
  const pinned = entry.tags.some(isPin);
  const tags = pinned ? entry.tags.filter((tag) => !isPin(tag)) : [...entry.tags, "pinned"];
  const pin = iconButton("pin", t("Pin"), () => revise(entry, pinned ? t("Unpinned") : t("Pinned"), { tags }));
  return [assign(pin, { "aria-pressed": String(pinned) }), discard];
}

const ticked = new Set(); // Of versions, so that a row which has changed loses its tick.
const versionOf = ({ id, version, updatedAt }) => `${id} ${version} ${updatedAt}`;

// Rows with a box to tick on each, under a bar that acts on the ticked ones.
function selectable(entries, entryRows) {
  if (place.show === "deleted") return rows(entryRows);
  const tickBox = (label, onchange) => el("input", { type: "checkbox", "aria-label": label, onchange });
  const chosen = () => entries.filter((_, index) => boxes[index].checked);
  const update = () => {
    ticked.clear();
    for (const entry of chosen()) ticked.add(versionOf(entry));
    fill(count, chosen().length ? t("Selected: {0}", chosen().length) : t("Select all"));
    [actions.hidden, all.checked] = [!chosen().length, chosen().length === entries.length];
  };
  const boxes = entryRows.map((row) => row.insertBefore(tickBox(t("Select"), update), row.firstChild));
  boxes.forEach((box, index) => { box.checked = ticked.has(versionOf(entries[index])); });
  const all = tickBox(t("Select all"), () => { for (const box of boxes) box.checked = all.checked; update(); });
  const label = t("Move to project");
  const project = el("input.grow", { placeholder: label, "aria-label": label, list: "projects", required: true });
  const onsubmit = guarded(() =>
    changeAll("Moved: {0}", chosen(), (entry) => edit(entry, { namespace: project.value.trim() })));
  const count = h("span.muted");
  const actions = el("form.line", { onsubmit }, project, h("button", t("Move")),
    button(t("Delete"), () => changeAll("Deleted: {0}", chosen(), remove)));
  update();
  return [h("div.line.selection", h("label.line", all, count), h("span.grow"), actions), rows(entryRows)];
}

// ---- Overview

async function overviewView() {
  const totals = await overview;
  const size = totals.bytes < 1e6 ? `${Math.round(totals.bytes / 1e3)} kB` : `${(totals.bytes / 1e6).toFixed(1)} MB`;
  const store = card(t("Storage"), terms("dl.facts", [
    [t("Last backup"), totals.lastBackup ? `${moment(totals.lastBackup)} · ${ago(totals.lastBackup)}` : t("None yet")],
    [t("Size"), size], [t("Search mode"), translated(totals.searchMode)], [t("File"), h("code", totals.path)]]));
  if (!totals.entries && !totals.messages && !totals.pending) return [firstSteps(), store];
  const total = (label, count, href) => el("a.card", { href }, h("span.muted", label), h("strong", shown(count)));
  const tags = totals.tags.slice(0, 20).map(({ name, count }) =>
    el("a.tag", { href: elsewhere("memories", { tag: name }) }, `${name} · ${shown(count)}`));
  return [
    h("div.columns.totals", total(t("Memories"), totals.entries, elsewhere("memories")),
      total(t("Messages"), totals.messages, elsewhere("timeline", { type: "episode" })),
      total(t("Links"), totals.links, elsewhere("graph")),
      total(t("To review"), totals.pending + totals.stale, elsewhere("review"))),
    activityChart(totals.quarters),
    h("div.columns", card(t("Types"), meters(totals.types, "type")), store),
    h("div.columns", card(t("Projects"), meters(totals.namespaces, "project")),
      tags.length > 0 && card(t("Tags"), h("div.line", tags))),
  ];
}

const firstSteps = () => empty("brand", t("Nothing remembered yet"),
  t('Tell your assistant "remember that…", write one here, or bring a file in under Transfer.'), newButton());

function activityChart(quarters) {
  const byDay = Map.groupBy(quarters, ([start]) => isoDay(Number(start)));
  const days = Array.from({ length: 30 }, (_, index) => {
    const day = isoDay(new Date().setDate(new Date().getDate() - 29 + index));
    return { day, count: (byDay.get(day) ?? []).reduce((sum, [, count]) => sum + count, 0) };
  });
  const most = Math.max(...days.map(({ count }) => count));
  const label = ({ day }) => dated(`${day}T00:00`, { month: "short", day: "numeric" });
  const bars = days.map((day) => el("a",
    { href: elsewhere("timeline", { until: day.day }), title: `${label(day)}: ${shown(day.count)}`, tabindex: -1 },
    el("i", { "--share": `${100 * day.count / (most || 1)}%` })));
  return h("section.card.tight",
    h("div.line", h("h2.grow", t("Last 30 days")), h("span.muted", t("Busiest day: {0}", most))),
    h("div.chart", bars), h("div.line.muted", h("span.grow", label(days[0])), label(days.at(-1))));
}

function meters(counts, filter) {
  const top = [...counts].sort((a, b) => b.count - a.count).slice(0, 8);
  return h("div.tight", top.map(({ name, count }) => el("a.meter",
    { href: elsewhere("memories", { [filter]: name }), "--hue": filter === "type" ? hue(name) : 180 },
    h("span", clip(filter === "type" ? word(name) : name, 30)),
    el("i", { "--share": `${100 * count / top[0].count}%` }), h("span.muted", shown(count)))));
}

// ---- Memories

const SEARCH_LIMIT = 50;

function memoryFilters() {
  return [
    filterInput("q", t("Search memories"), { id: "search", type: "search", "aria-keyshortcuts": "/" }),
    filterSelect("type", t("Type"), [["", t("All types")]]), filterInput("tag", t("Tag"), { list: "tags" }),
    filterSelect("show", t("Show"), [["", t("Newest")], ["oldest", t("Oldest")], ["hits", t("Most used")],
      ["superseded", t("Superseded")], ["deleted", t("Deleted")]]),
  ];
}

async function memoriesView() {
  const filters = { type: place.type || undefined, tags: place.tag ? [place.tag] : undefined };
  const status = ["superseded", "deleted"].includes(place.show) ? place.show : undefined;
  if (place.q) return searchResults(filters, status);
  const { entries, pager, notice } = await listing({ ...filters, status, sort: !status && place.show || undefined });
  if (!entries.length) return isFiltered() ? noMatches(t("Try other words or fewer filters.")) : firstSteps();
  return [notice, selectable(entries, entries.map((entry) => entryRow(entry, entryActions(entry)))), pager];
}

const isFiltered = () => Boolean(place.project || place.type || place.tag || place.show);
const noMatches = (hint) => empty("search", t("No matches"), hint,
  isFiltered() && button(t("Clear filters"), () => go(href({ view: "memories", q: place.q }))));

async function searchResults(filters, status) {
  const asked = { query: place.q, namespace: place.project, ...filters, status, limit: SEARCH_LIMIT };
  const found = await api(status ? "find" : "search", asked);
  const notice = noticeOf(found);
  const hint = found.elsewhere ? t("There are matches outside these filters.") : t("Try other words or fewer filters.");
  if (!found.hits.length) return [notice, noMatches(hint)];
  const hitRow = ({ entry, excerpt, marks, level }) =>
    entryRow(entry, entryActions(entry), entry.type === "episode" ? undefined : marked(excerpt, marks),
      level === "meaning" && t("similar meaning"));
  return [notice, el("p.muted", { role: "status" }, t("Best matches: {0}", found.hits.length)),
    selectable(found.hits.map(({ entry }) => entry), found.hits.map(hitRow)),
    found.hits.length === SEARCH_LIMIT && h("p.muted", t("Add a word or a filter to see others."))];
}

function marked(excerpt, marks) {
  const letters = [...excerpt]; // The server counts code points, where JavaScript counts UTF-16 units.
  const between = (start, end) => letters.slice(start, end).join("");
  const skipped = marks[0]?.[0] > 60 ? marks[0][0] - 24 : 0; // A row shows few lines, and the match must be in them.
  const parts = marks.map(([start, end], index) =>
    [between(marks[index - 1]?.[1] ?? skipped, start), h("mark", between(start, end))]);
  return [skipped > 0 && "…", parts, between(marks.at(-1)?.[1] ?? 0)];
}

// ---- One entry

async function fetchEntry(key) {
  try {
    return await api("view", { key });
  } catch (error) { // A deleted entry lives on in its history.
    if (error.status !== 404) throw error;
    return { entry: (await api("history", { key })).versions[0], links: [] };
  }
}

async function entryPanel() {
  const heading = (title) => h("div.line", el("h2.grow", { id: "entry-title" }, title),
    iconButton("close", t("Close"), () => $("drawer").close()));
  try {
    const { entry, links } = await fetchEntry(place.open);
    $("entry").entryId = entry.id;
    const tab = (name, label) =>
      el("a", { href: here({ tab: name }), "aria-current": (place.tab ?? "") === name && "page" }, label);
    const tags = entry.tags.map((tag) => el("a.tag", { href: elsewhere("memories", { tag }) }, tag));
    return [heading(titleOf(entry) || entry.key),
      el("div.line", { "data-version": entry.version },
        h("div.line.grow", typeLabel(entry.type), statusLabel(entry), tags), entryActions(entry),
        entry.status !== "deleted" && button([icon("edit"), t("Edit")], () => openEditor(entry))),
      h("div.line.tabs", tab("", t("Details")), tab("history", t("History"))),
      await (place.tab === "history" ? historyTab(entry) : detailsTab(entry, links))];
  } catch (error) {
    return [heading(place.open), problem(error.message)];
  }
}

// An entry names its episode by key alone. The two usually share a namespace, but a preference goes to the user's.
async function episodeLink({ address, episode: key }) {
  const beside = `${address.split(":")[0]}:${encodeURIComponent(key)}]`;
  const anywhere = async () => (await api("search", { query: key, type: "episode", limit: 5 })).hits;
  const found = await api("view", { key: beside }).then((reply) => [reply], anywhere);
  const episode = found.find(({ entry }) => entry.key === key)?.entry;
  return episode ? el("a.tag.on", entryLink(episode), clip(titleOf(episode) || key, 80)) : key;
}

const teammate = ({ writtenBy }) => writtenBy !== "default" && writtenBy;
const signature = (entry) => present([teammate(entry), word(entry.writtenWith)]).join(" · ");

async function detailsTab(entry, links) {
  const episode = entry.episode && entry.type !== "episode" ? await episodeLink(entry) : null;
  const facts = terms("dl.facts.note", [
    [t("Address"), h("code", entry.address)], [t("Created"), moment(entry.createdAt)],
    [t("Updated"), moment(entry.updatedAt)], [t("Written by"), signature(entry)],
    [t("Expires"), moment(entry.expiresAt)], [t("Keywords"), entry.keywords.join(", ")],
    [t("Source"), word(entry.source)], [t("Conversation"), episode], [t("Times used"), shown(entry.hits)]]);
  const live = entry.status !== "deleted";
  const repeatsDetails = entry.type === "episode" && entry.details && entry.content.search(SUMMARY_LABELS) === 0;
  return [!repeatsDetails && h("p.prose.lead", contentOf(entry)), detailsLayout(entry.details),
    live && entry.type === "episode" && await conversation(entry), live && linkSection(entry, links), facts];
}

const FIELD_ORDER = ["question", "options", "chosen", "reason", "problem", "rootCause", "solution", "prevention",
  "summary", "asked", "decisions", "unfinishedTasks", "nextSteps"];

// Details come from models and from imports, so any field may hold any JSON.
function detailsLayout(value) {
  if (isBlank(value)) return null;
  if (Array.isArray(value)) return h("ul", value.map((item) => h("li", detailsLayout(item))));
  if (!isRecord(value)) return h("p.prose", asText(value));
  const names = new Set([...FIELD_ORDER.filter((name) => name in value), ...Object.keys(value)]);
  return terms("dl.fields", [...names].map((name) => [fieldName(name),
    name === "options" && Array.isArray(value.options) ? optionCards(value) : detailsLayout(value[name])]));
}

function optionCards({ options, chosen }) {
  const points = (selector, items) => h(selector, [items ?? []].flat().map((item) => h("li", asText(item))));
  const cards = options.map((option) => {
    const { name, pros, cons, ...rest } = isRecord(option) ? option : { name: option };
    const won = name !== undefined && name === chosen;
    return h(won ? "div.card.chosen" : "div.card",
      h("div.line", h("strong.grow", asText(name)), won && h("span.tag.on", t("Chosen"))),
      points("ul.pros", pros), points("ul.cons", cons), detailsLayout(rest));
  });
  return cards.length ? h("div.columns.options", cards) : null;
}

function linkSection(entry, links) {
  const linkRow = ({ relation, direction, meta, entry: other }) => {
    const [{ address: key }, to] = direction === "out" ? [entry, other] : [other, entry];
    const unlink = () => change(t("Link removed"),
      () => link(key, relation, to, true), ({ target }) => link(key, relation, target));
    const remark = [direction === "out" ? "→ " : "← ", word(relation), meta?.automatic && ` · ${t("automatic")}`,
      other.status === "superseded" && ` · ${t("hidden")}`];
    return entryRow(other, iconButton("close", t("Remove link"), unlink), undefined, remark);
  };
  const graph = el("a.tag.on", { href: href({ view: "graph", around: entry.address }) }, t("Show in graph"));
  return h("section.tight", h("div.line", h("h3.grow", t("Links")), links.length > 0 && graph),
    rows(links.slice(0, 100).map(linkRow)),
    links.length > 100 && h("p.muted", t("{0}-{1} of {2}", 1, 100, links.length)), linkForm(entry));
}

function linkForm(entry) {
  const label = t("Search for a memory to link");
  const relations = ["related", "replaces", "impacts", "derived_from"].map((name) => [name, word(name)]);
  const relation = choose(el("select", { "aria-label": t("Relation") }), relations, "related");
  const matches = h("div");
  const outcome = ({ target }) =>
    (target.status === "superseded" ? t("Linked. This hides: {0}", clip(contentOf(target), 120)) : t("Linked"));
  const linkTo = (other) => button(t("Add link"), () => change(outcome,
    () => link(entry.address, relation.value, other),
    ({ links, target }) => link(entry.address, links[0].relation, target, true)));
  const suggest = async () => {
    if (!input.value.trim()) return null;
    const { hits } = await api("search", { query: input.value, limit: 6 });
    const others = hits.map((hit) => hit.entry).filter(({ id }) => id !== entry.id);
    return rows(others.map((other) => entryRow(other, linkTo(other)))) || h("p.muted", t("No matches"));
  };
  const oninput = debounced(() => load(matches, suggest));
  const input = el("input.grow", { type: "search", placeholder: label, "aria-label": label, oninput });
  return [h("div.line", relation, input), matches];
}

// ---- History

async function historyTab(entry) {
  const { versions } = await api("history", { key: entry.address });
  return versions.map((version, index) => {
    const target = version.operation.match(/^rollback_to_(\d+)$/)?.[1];
    const operation = target ? t("rolled back to {0}", target) : word(version.operation.replace(/^(deleted)_.*/, "$1"));
    const goBack = () => change(t("Restored"), () => rollBack(versions[0], version.version),
      versions[0].status === "deleted" ? (reply) => remove(reply.entry) : backTo(versions[0]));
    const title = h("div.line.grow", h("strong", t("Version {0}", version.version)),
      h("span.muted", present([operation, moment(version.updatedAt), signature(version)]).join(" · ")));
    const action = index === 0 ? h("span.tag.on", t("current"))
      : version.status !== "deleted" && button(t("Roll back to this"), goBack);
    return h("section.card.tight.version", h("div.line", title, action), differences(versions[index + 1], version));
  });
}

function differences(older, newer) {
  if (!older) return h("p.prose", clip(contentOf(newer), 2000));
  const aspects = [[t("Content"), contentOf], [t("Type"), (entry) => word(entry.type)],
    [t("Keywords"), (entry) => entry.keywords.join(", ")],
    [t("Tags"), (entry) => entry.tags.join(", ")], [t("Status"), (entry) => word(entry.status)],
    [t("Expires"), (entry) => moment(entry.expiresAt) ?? ""], [t("Details"), (entry) => asText(entry.details)]];
  return terms("dl.fields", aspects.filter(([, read]) => read(older) !== read(newer))
    .map(([label, read]) => [label, h("p.prose", diff(read(older), read(newer)))]));
}

function diff(before, after) {
  // Chinese has no spaces, so each of its characters counts as a word.
  const words = (text) => text.match(/\p{sc=Han}|[^\p{sc=Han}\p{P}\s]+|\s+|./gsu) ?? [];
  const [old, fresh] = [words(before), words(after)];
  let head = 0, tail = 0;
  const shortest = Math.min(old.length, fresh.length);
  while (head < shortest && old[head] === fresh[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const middle = (list) => list.slice(head, list.length - tail);
  const runs = [["span", old.slice(0, head).join("")], ...align(middle(old), middle(fresh)),
    ["span", old.slice(old.length - tail).join("")]];
  const abridged = (text) => (text.length > 400 ? `${clip(text, 150)} ${[...text].slice(-150).join("")}` : text);
  return runs.map(([tag, text]) => text && h(tag, tag === "span" ? abridged(text) : text));
}

// Runs of [tag, text] along the longest common subsequence. That is quadratic, so a huge rewrite is shown whole.
function align(old, fresh) {
  if (old.length * fresh.length > 1e6) return [["del", old.join("")], ["ins", fresh.join("")]];
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === fresh[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const runs = [];
  const add = (tag, text) => (runs.at(-1)?.[0] === tag ? runs.at(-1)[1] += text : runs.push([tag, text]));
  for (let i = 0, j = 0; i < old.length || j < fresh.length;) {
    if (old[i] === fresh[j]) { add("span", old[i++]); j++; }
    else if (i < old.length && common[i][j] === common[i + 1][j]) add("del", old[i++]);
    else add("ins", fresh[j++]);
  }
  return runs;
}

// ---- Editor

const TYPES = ["note", "preference", "decision", "solution", "session", "architecture", "config", "code", "error",
  "file"];
const FORM_FIELDS = new Map([
  ["decision", ["question", "options", "chosen", "reason"]],
  ["solution", ["problem", "rootCause", "solution", "prevention"]],
  ["session", ["summary", "decisions", "unfinishedTasks", "nextSteps"]],
]);
const LIST_FIELDS = ["options", "pros", "cons", "decisions", "unfinishedTasks", "nextSteps"];
let typesInUse = [];

const textarea = (value = "", lines, attributes) =>
  Object.assign(el("textarea", { rows: lines, "--rows": lines, ...attributes }), { value });
const across = (...fields) => el("div.columns", { "--column": "150px" }, fields);
const isSame = (one, other) => toJson({ value: one }) === toJson({ value: other });
const withoutBlanks = (record) => Object.fromEntries(Object.entries(record).filter(([, value]) => value !== undefined));

// Each editor below has a `node`, and read() for what it holds now. It is null if it could not hold the value unharmed.
function valueEditor(name, value) {
  const isList = LIST_FIELDS.includes(name) && !isText(value);
  const isLine = (item) => isText(item) && !item.includes("\n");
  if (name === "options" && Array.isArray(value) && value.some(isRecord)) return optionsEditor(value);
  if (value != null && !(isList ? Array.isArray(value) && value.every(isLine) : isText(value))) return null;
  const box = textarea([value ?? []].flat().join("\n"), 1, { placeholder: isList && t("One per line") });
  const untouched = box.value;
  const typed = () => (!box.value.trim() ? undefined : isList ? pieces(box.value, "\n") : box.value);
  return { node: field(fieldName(name), box), read: () => (box.value === untouched ? value : typed()) };
}

// A box for each of `names` that fits one. The rest of the record is kept as it is.
function recordEditor(names, record) {
  const editors = names.map((name) => [name, valueEditor(name, record[name])]).filter(([, editor]) => editor);
  const rest = withoutBlanks({ ...record, ...Object.fromEntries(editors.map(([name]) => [name, undefined])) });
  const read = () => withoutBlanks(Object.fromEntries(editors.map(([name, editor]) => [name, editor.read()])));
  return { node: editors.map(([, editor]) => editor.node), read, rest };
}

function optionsEditor(options) {
  const list = h("div.tight");
  const add = (option) => {
    const { node, read, rest } = recordEditor(["name", "pros", "cons"], isRecord(option) ? option : { name: option });
    const drop = iconButton("close", t("Remove option"), () => { row.remove(); list.dispatchEvent(edited()); });
    const row = h("div.note.line.option", h("div.grow", across(node)), drop);
    row.read = () => ({ ...read(), ...rest });
    list.append(row);
  };
  options.forEach(add);
  const read = () => [...list.children].map((row) => row.read()).filter((option) => Object.keys(option).length);
  const more = button([icon("plus"), t("Add option")], () => add({}));
  return { node: h("div.tight", h("h3", t("Options")), list, h("p", more)), read };
}

const edited = () => new Event("input", { bubbles: true });

function parseDetails(text) {
  try { return isRecord(parseJson(text)) ? parseJson(text) : text; } catch { return text; }
}

const BROKEN = "\0"; // The field in which a draft keeps JSON that cannot be parsed yet. No stored name has a NUL.

// The known fields of the type, and below them a box for plain text or for the rest of the JSON.
function detailsEditor(type, details, wasText) {
  const { [BROKEN]: broken, ...record } = isRecord(details) ? details : {};
  const known = recordEditor(FORM_FIELDS.get(type) ?? [], record);
  const rest = Object.keys(known.rest).length ? asText(known.rest) : isRecord(details) ? "" : asText(details);
  const other = textarea(broken ?? rest, 2, { placeholder: t("Text or a JSON object") });
  const read = () => {
    const fields = { ...(broken && known.rest), ...known.read() };
    const more = parseDetails(other.value);
    if (!wasText && !isRecord(more) && /^\s*\{|":[^]*\}\s*$/.test(more)) return { ...fields, [BROKEN]: more };
    return Object.keys(fields).length ? { ...fields, ...(isRecord(more) ? more : more && { notes: more }) } : more;
  };
  return { node: [known.node, field(t("Details"), other)], read };
}

// A type is stored in English, so one that is typed in Chinese becomes the type of that name.
function typeEditor(type, onchange) {
  const types = [...new Set([...TYPES, ...typesInUse.filter((name) => !["episode", "message"].includes(name))])];
  const options = [...types.map((name) => [name, word(name)]), ["", t("Other…")]];
  const select = choose(el("select", { "aria-label": t("Type") }), options, type);
  const name = el("input", { hidden: true, placeholder: t("Name of the type"), "aria-label": t("Name of the type") });
  select.onchange = name.onchange = () => { name.hidden = select.value !== ""; onchange(); };
  const typed = () => [...TYPES, "fact", "habit"].find((known) => CHINESE.get(known) === name.value.trim());
  const read = () => select.value || typed() || name.value.trim();
  return { node: h("div.tight", field(t("Type"), select), name), read };
}

function expiryEditor(expiresAt) {
  const local = expiresAt && new Date(expiresAt).toLocaleString("sv").slice(0, 16).replace(" ", "T");
  const input = el("input", { type: "datetime-local", value: local });
  const read = () => input.value && (input.value === local ? expiresAt : new Date(input.value).toISOString());
  return { node: field(t("Expires"), input), read };
}

// `values` has the fields of an entry. `stored` is the entry as it was loaded, unless it is a new one.
function entryEditor(values, stored) {
  const content = textarea(values.content, 4, { required: true });
  const listInput = (items = []) => el("input", { value: items.join(", "), placeholder: t("Separated by commas") });
  const [tags, keywords] = [listInput(values.tags), listInput(values.keywords)];
  const optional = stored ? { required: true } : { placeholder: t("Optional") };
  const key = el("input", { value: values.key, maxlength: 256, ...optional });
  const project = el("input", { value: values.namespace, list: "projects", ...optional });
  const days = { type: "number", min: 0, max: 36500, step: "any" };
  const ttl = el("input", { value: values.ttl, placeholder: t("Never"), ...days });
  const expiry = expiryEditor(values.expiresAt);
  let details = detailsEditor(values.type, values.details, isText(stored?.details));
  const region = h("div.stack", details.node);
  const type = typeEditor(values.type || "note",
    () => fill(region, (details = detailsEditor(type.read(), details.read(), isText(stored?.details))).node));
  const node = h("div.stack", field(t("Content"), content), across(type.node, field(t("Tags"), tags)), region,
    field(t("Keywords"), keywords), across(field(t("Project"), project), field(t("Key"), key),
      stored ? expiry.node : field(t("Expires in (days)"), ttl)));
  const read = () => ({
    content: content.value, type: type.read(), details: details.read(), key: key.value.trim(),
    tags: pieces(tags.value, /[,，]/), keywords: pieces(keywords.value, /[,，]/), namespace: project.value.trim(),
    ...(stored ? { expiresAt: expiry.read() } : { ttl: ttl.value }),
  });
  return { node, read };
}

// What `newer` becomes when the user's changes, from `before` to `after`, are made to it. Only those fields are given.
function changesTo(newer, before, after) {
  const touched = Object.keys({ ...before, ...after }).filter((name) => !isSame(before[name], after[name]));
  return Object.fromEntries(touched.map((name) => {
    const [theirs, old, mine] = [newer, before, after].map((values) => values[name]);
    if (Array.isArray(theirs) && Array.isArray(old) && Array.isArray(mine) && !isSame(theirs, old)) {
      const has = (items, item) => items.some((other) => isSame(other, item));
      const kept = theirs.filter((item) => has(mine, item) || !has(old, item));
      return [name, [...kept, ...mine.filter((item) => !has(old, item) && !has(kept, item))]];
    }
    const isMergeable = isRecord(theirs) && [old, mine].every((value) => isRecord(value) || isBlank(value));
    return [name, isMergeable ? withoutBlanks({ ...theirs, ...changesTo(theirs, old || {}, mine || {}) }) : mine];
  }));
}

// A draft is kept in the tab while the editor is open, so that it survives a reload.
function openEditor(entry, draft) {
  const blank = entry ?? { namespace: place.project };
  const original = entryEditor(blank, entry).read();
  const editor = entryEditor(draft ?? blank, entry);
  const mayClose = () => isSame(editor.read(), original) || confirm(t("Discard your changes?"));
  const [feedback, submit] = [el("div.tight", { hidden: true }), h("button.primary", t("Save"))];
  const isOpen = () => form.isConnected && $("editor").open;
  let base = entry; // The latest version that the user has been shown.
  let deletedAddress; // Of a deleted memory that the user has been told has this key.
  const attempt = async () => {
    const values = editor.read();
    if (values.details[BROKEN]) {
      return problem(t("Details is not valid JSON, so nothing was saved. Look for a stray comma or quote."));
    }
    const deleted = !entry && await deletedAt(values);
    if (deleted && deleted.address !== deletedAddress) {
      deletedAddress = deleted.address;
      fill(submit, t("Use the key anyway"));
      return problem(t("A deleted memory had this key: {0} Saving continues its history.", clip(deleted.content, 200)));
    }
    if (base?.status === "deleted") base = (await rollBack(base)).entry;
    return saved(await (base ? update(base, original, values) : api("create", values)), base, isOpen());
  };
  const explain = async (error) => {
    if (!entry && error.status === 409) return problem(t("That key is taken. Choose another, or leave it empty."));
    if (!entry || ![404, 409].includes(error.status)) return problem(error.message);
    base = (await fetchEntry(entry.address)).entry;
    fill(submit, t("Save mine anyway"));
    refresh();
    return conflictNotice(entry, base);
  };
  const onsubmit = guarded(async () => {
    const focused = document.activeElement;
    editor.node.inert = true; // What is typed during a slow save would be lost.
    const notice = await attempt().catch(explain).finally(() => { editor.node.inert = false; });
    if (!isOpen()) return notice && toast(present(notice)[0].textContent);
    focused.focus();
    fill(feedback, notice);
    feedback.hidden = !notice;
    submit.scrollIntoView({ block: "nearest" });
  });
  const oninput = () => { session.memoryDraft = toJson([entry ?? null, editor.read()]); };
  const cancel = button(t("Cancel"), () => mayClose() && $("editor").close());
  const form = el("form.stack", { onsubmit, oninput, onchange: oninput, onkeydown: formKeys(submit, cancel) },
    el("h2", { id: "editor-title" }, entry ? t("Edit memory") : t("New memory")), editor.node, feedback,
    h("div.line", h("span.grow"), cancel, submit));
  fill($("editor"), form);
  $("editor").oncancel = mayClose;
  $("editor").showModal();
}

function editorClosed() {
  raiseToast();
  if (!$("editor").open) delete session.memoryDraft;
}

async function deletedAt({ key, namespace }) {
  const { versions } = key ? await api("history", { key, namespace }).catch(() => ({})) : {};
  return versions?.[0].status === "deleted" && versions[0];
}

function update(base, before, after) {
  const { key, ...changes } = changesTo(base, before, after);
  return edit(base, { ...changes, newKey: key });
}

// Escape is handled here because a browser lets a dialog refuse it only once in a row.
const formKeys = (submit, cancel) => (event) => {
  const pressed = { Escape: cancel, Enter: (event.ctrlKey || event.metaKey) && submit }[event.key];
  if (!pressed || event.isComposing) return;
  event.preventDefault();
  pressed.click();
};

function conflictNotice(loaded, newer) {
  return newer.status === "deleted"
    ? problem(t("This memory was deleted while you were editing. Saving brings it back."))
    : [problem(t("This memory changed while you were editing. It now reads:")),
      h("div.note", differences(loaded, newer))];
}

// By the time a slow save is done, the user may have left its editor and opened another.
async function saved({ entry, warning, similar = [] }, before, isStillOpen) {
  if (isStillOpen) $("editor").close();
  const resemblance = similar.length > 0 && t("Similar to {0}", similar.map(({ address }) => address).join(" "));
  toast(present([t("Saved"), warning && translated(warning), resemblance]).join(" · "),
    before && (() => rollBack(entry, before.version)));
  if (isStillOpen && !before) go(opening(entry.address));
  await refresh();
}

// ---- Timeline

const timelineFilters = () => [
  filterSelect("type", t("Show"), [["", t("Everything")], ["episode", t("Conversations")]]),
  filterInput("until", t("Up to this day"), { type: "date", title: t("Up to this day") }),
];

async function timelineView() {
  const until = place.until ? new Date(`${place.until}T23:59:59.999`).toJSON() : undefined;
  const { entries, pager } = await listing({ type: place.type || undefined, until });
  if (!entries.length) {
    return empty("timeline", t("Nothing here yet"), t("Memories and captured conversations appear here, day by day."));
  }
  const days = Map.groupBy(entries, (entry) => dated(entry.updatedAt, { dateStyle: "full" }));
  const row = (entry) => (entry.type === "episode" ? episodeRow(entry) : entryRow(entry));
  return [[...days].map(([day, ofDay]) => h("section.tight", h("h2.muted", day), rows(ofDay.map(row)))), pager];
}

function episodeRow(entry) {
  const body = h("div.stack");
  const title = titleOf(entry);
  const summary = h("summary.tight", title && h("strong", clip(title, 200)),
    contentOf(entry) !== title && h("p.clamp", clip(contentOf(entry), 400)),
    h("div.line.muted", typeLabel(entry.type), h("span", entry.namespace), h("time", ago(entry.updatedAt)),
      h("span.disclose", t("Messages"))));
  const details = el("a.tag.on", entryLink(entry), t("Details"));
  const ontoggle = ({ target }) => target.open && load(body, async () => [await conversation(entry), h("p", details)]);
  return el("details.episode", { ontoggle }, summary, body);
}

function bubble(message) {
  const { content, meta, createdAt } = message;
  const [style, speaker] = meta?.role === "user" ? [".user", teammate(message) || t("You")] : ["", t("Assistant")];
  const time = dated(createdAt, { timeStyle: "short" });
  return h("div.note.message" + style, h("p.muted", speaker, " · ", time), h("p.prose", content));
}

async function conversation(episode) {
  const first = await api("episode", { key: episode.address });
  const thread = h("div.tight", first.messages.map(bubble));
  const more = button(t("Show more"), async () => {
    const { messages, total } = await api("episode", { key: episode.address, offset: thread.children.length });
    thread.append(...messages.map(bubble));
    more.hidden = thread.children.length >= total;
  });
  return [first.total ? thread : h("p.muted", t("No messages are kept.")), first.total > first.messages.length && more,
    first.entries.length > 0
      && h("section.tight", h("h3", t("Remembered from it")), rows(first.entries.map((entry) => entryRow(entry))))];
}

// ---- Graph

async function graphView() {
  const { nodes, links, total } = await api("graph", { namespace: place.project, key: place.around });
  const whole = place.around && button(t("Whole graph"), () => go(elsewhere("graph")));
  if (!links.length) {
    return empty("graph", t("No links yet"), t("Open a memory and add a link, or ask your assistant to."), whole);
  }
  const byId = new Map(nodes.map((node) => [node.id, node]));
  for (const node of nodes) Object.assign(node, { neighbours: new Set(), label: localised(node.label, node) });
  const edges = links.map((link) => ({ ...link, from: byId.get(link.from), to: byId.get(link.to) }));
  for (const { from, to } of edges) { from.neighbours.add(to); to.neighbours.add(from); }
  const graph = new Graph(nodes.sort((a, b) => b.neighbours.size - a.neighbours.size), edges);
  const controls = h("div.line", whole, iconButton("plus", t("Zoom in"), () => graph.zoom(1.4), ""),
    iconButton("minus", t("Zoom out"), () => graph.zoom(1 / 1.4), ""), button(t("Fit"), () => graph.fit()));
  const legend = h("div.line.legend", [...new Set(nodes.map(({ type }) => type))].slice(0, 12).map(typeLabel));
  return [h("div.beside", h("div.card.graph", graph.svg, controls), graph.relations), h("div.line", legend,
    h("p.muted", t("{0} of {1} links. Drag to move, scroll to zoom, click to open.", links.length, total)))];
}

// Nodes repel, links pull and gravity holds islands close. It starts from a spiral, so a graph always looks the same.
function layOut(nodes) {
  nodes.forEach((node, index) => {
    const [radius, angle] = [40 * Math.sqrt(index + 1), 2.4 * index];
    Object.assign(node, { x: radius * Math.cos(angle), y: radius * Math.sin(angle) });
  });
  for (let step = 60; step > 0.5; step *= 0.98) {
    for (const node of nodes) {
      let [forceX, forceY] = [-node.x * 0.5, -node.y * 0.5];
      for (const other of nodes) {
        const dx = node.x - other.x, dy = node.y - other.y;
        const squared = dx * dx + dy * dy || 1;
        const push = 2500 / squared - (node.neighbours.has(other) ? Math.sqrt(squared) / 90 : 0);
        forceX += dx * push;
        forceY += dy * push;
      }
      const damping = Math.min(0.3, step / Math.hypot(forceX, forceY));
      node.x += forceX * damping;
      node.y += forceY * damping;
    }
  }
}

// Once fitted, positions are in pixels: zooming spreads the nodes, while dots and labels keep their size.
class Graph {
  constructor(nodes, edges) {
    Object.assign(this, { nodes, edges, relations: h("div.card.tight.relations") });
    this.listRelations(nodes.find(({ address }) => address === place.around) ?? nodes[0]);
    layOut(nodes);
    const arrow = el("svg:marker", { id: "arrow", markerWidth: 7, markerHeight: 6, refX: 18, refY: 3, orient: "auto" },
      el("svg:path", { d: "M0 0l7 3-7 3z" }));
    this.svg = el("svg:svg", {
      role: "group", "aria-label": t("Graph"),
      onpointerdown: (event) => this.drag(event, nodes.filter(({ shape }) => shape.contains(event.target))),
      onwheel: (event) => { event.preventDefault(); this.zoom(0.998 ** event.deltaY, event.offsetX, event.offsetY); },
      onkeydown: (event) => this.steer(event),
    }, arrow, edges.map((edge) => this.edgeShape(edge)), nodes.map((node) => this.nodeShape(node)));
    new ResizeObserver(() => this.svg.isConnected && this.fit()).observe(this.svg);
  }

  edgeShape(edge) {
    return edge.shape = h(edge.automatic ? "svg:g.edge.automatic" : "svg:g.edge",
      h("svg:line"), h("svg:text", word(edge.relation)));
  }

  nodeShape(node) {
    const radius = node.address === place.around ? 12 : Math.min(10, 5 + node.neighbours.size);
    const [trace, untrace] = [() => this.trace(node), () => this.trace()];
    const caption = clip(node.label, /\p{sc=Han}/u.test(node.label) ? 10 : 20);
    node.labelWidth = widthOf(caption);
    return node.shape = el("svg:a.node", {
      ...entryLink(node), "aria-label": node.label, "--hue": hue(node.type),
      onpointerenter: trace, onfocus: trace, onpointerleave: untrace, onblur: untrace,
      onclick: (event) => event.detail && this.dragged && event.preventDefault(),
    }, h("svg:title", node.label), el("svg:circle", { r: radius }), h("svg:text", caption));
  }

  trace(node) {
    this.svg.classList.toggle("tracing", Boolean(node));
    for (const other of this.nodes) {
      other.shape.classList.toggle("near", other === node || other.neighbours.has(node));
      other.shape.classList.toggle("traced", other === node);
    }
    const near = this.edges.filter(({ from, to }) => from === node || to === node);
    for (const edge of this.edges) edge.shape.classList.toggle("near", near.includes(edge));
    this.traced = near;
    this.placeLabels();
    if (node) this.listRelations(node);
  }

  // All the relations of the node that was last pointed at. Their lines may not have room for them.
  listRelations(node) {
    const edges = this.edges.filter(({ from, to }) => from === node || to === node);
    const kinds = Map.groupBy(edges, ({ from, relation }) => `${from === node ? "→" : "←"} ${word(relation)}`);
    const farEnd = ({ from, to }) => (from === node ? to : from);
    fill(this.relations, h("strong", clip(node.label, 40)), [...kinds].map(([kind, members]) =>
      [h("h3", kind), members.map(farEnd).map((other) => el("a", entryLink(other), clip(other.label, 40)))]));
  }

  drag(start, grabbed) {
    start.preventDefault();
    this.dragged = false;
    let last = start;
    const dragging = new AbortController();
    addEventListener("pointermove", (event) => {
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (event.pointerId !== start.pointerId || !this.dragged && Math.hypot(dx, dy) < 4) return; // A shaky click.
      [this.dragged, last] = [true, event];
      this.move(grabbed.length ? grabbed : this.nodes, dx, dy);
    }, { signal: dragging.signal });
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, () => dragging.abort(), { signal: dragging.signal });
    }
  }

  steer(event) {
    const step = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
    if (!step) return;
    event.preventDefault();
    this.move(this.nodes, ...step);
  }

  move(nodes, dx, dy) {
    for (const node of nodes) Object.assign(node, { x: node.x + dx, y: node.y + dy });
    this.draw();
  }

  zoom(factor, x = this.svg.clientWidth / 2, y = this.svg.clientHeight / 2) {
    for (const node of this.nodes) Object.assign(node, { x: x + (node.x - x) * factor, y: y + (node.y - y) * factor });
    this.draw();
  }

  fit() {
    for (const [axis, room, margin] of [["x", this.svg.clientWidth, 150], ["y", this.svg.clientHeight, 160]]) {
      const values = this.nodes.map((node) => node[axis]);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const scale = Math.min(room - margin, 90 * values.length) / (high - low || 1);
      for (const node of this.nodes) node[axis] = room / 2 + (node[axis] - (low + high) / 2) * scale;
    }
    this.draw();
  }

  draw() {
    for (const { shape, x, y } of this.nodes) assign(shape, { transform: `translate(${x} ${y})` });
    for (const { shape, from, to } of this.edges) {
      assign(shape.firstChild, { x1: from.x, y1: from.y, x2: to.x, y2: to.y });
    }
    this.placeLabels();
  }

  // A label goes below its dot, else above, else waits for a hover. The best-connected nodes choose first. The
  // relations of a traced node then take what room there is along their lines.
  placeLabels() {
    const taken = this.nodes.map(({ x, y }) => ({ x, y, width: 14 }));
    const claim = (spots, width) => {
      const collides = (box, { x, y }) => Math.abs(box.x - x) < (box.width + width) / 2 && Math.abs(box.y - y) < 15;
      const spot = spots.find((spot) => !taken.some((box) => collides(box, spot)));
      if (spot) taken.push({ ...spot, width });
      return spot;
    };
    for (const { shape, x, y, labelWidth } of this.nodes) {
      const spot = claim([{ x, y: y + 19 }, { x, y: y - 19 }], labelWidth);
      shape.classList.toggle("crowded", !spot);
      assign(shape.lastChild, { y: (spot ? spot.y - y : 19) + 4 });
      if (!spot && shape.classList.contains("traced")) taken.push({ x, y: y + 19, width: labelWidth });
    }
    for (const edge of this.edges) {
      const { shape, from, to } = edge;
      const along = (share) => ({ x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share });
      const spots = [0.5, 0.65, 0.35, 0.8, 0.2].map(along);
      const spot = this.traced?.includes(edge) && claim(spots, widthOf(shape.lastChild.textContent));
      shape.classList.toggle("labelled", Boolean(spot));
      if (spot) assign(shape.lastChild, { x: spot.x, y: spot.y + 4 });
    }
  }
}

const widthOf = (label) => [...label].reduce((width, letter) => width + (letter >= "\u2e80" ? 12 : 7), 0);

// ---- What the assistant is told

const promptFilter = () => filterInput("prompt", t("Type a prompt to see its reminders"), { id: "prompt" });

async function briefingView() {
  const { lines } = await api(`preview?${query({ project: place.project })}`, { prompt: place.prompt });
  if (!lines.length) return empty("briefing", t("No matches"), t("No memory bears on this prompt."));
  const hint = place.prompt ? t("This prompt would get exactly these words. Click a line to open its memory.")
    : t("A new conversation opens with exactly these words. Click a line to open its memory.");
  const line = ({ text, addresses: [address] }) => (address ? el("a", entryLink({ address }), text) : h("p", text));
  return [h("p.muted", hint, !place.project && ` ${t("Choose a project to see its briefing.")}`),
    h("div.card.told", lines.map(line))];
}

// ---- Review

async function reviewView() {
  const [pending, stale] = await Promise.all([listing({ status: "pending" }), listing({ sort: "stale" }, "stale")]);
  const queue = (title, hint, { entries, total, pager }, actions) => h("section.tight.queue",
    h("div.line", h("h2", title), h("span.tag", shown(total))), h("p.muted", hint),
    rows(entries.map((entry) => entryRow(entry, actions(entry))))
      || h("p.card.line.muted", icon("review"), t("All clear")), pager);
  return [
    queue(t("Candidates"),
      t("Noticed in conversations. Until you confirm one, assistants see it only as a quotation."),
      pending, entryActions),
    queue(t("Stale"), t("Never fetched, and unchanged for 30 days."), stale,
      (entry) => [button([icon("review"), t("Keep")], () => change(t("Kept"), () => edit(entry, {}))),
        button(t("Delete"), () => forget(entry, t("Deleted")), ".quiet")]),
  ];
}

// ---- Export and import

const transferView = async () => h("div.columns", exportCard(), importCard());

function exportCard() {
  const format = choose(h("select"), [["json", "JSON"], ["markdown", "Markdown"]], "json");
  const download = async () => {
    const response = await request(`export?${query({ format: format.value, namespace: place.project })}`);
    const url = URL.createObjectURL(await response.blob());
    const name = `${place.project ?? "memory"}-${isoDay(Date.now())}`;
    el("a", { href: url, download: `${name}.${format.value === "json" ? "json" : "md"}` }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60000);
  };
  return card(t("Export"), h("p.muted", t("JSON keeps everything and can be imported again. Markdown is for reading.")),
    field(t("Format"), format),
    h("div.line", button(t("Download"), download, ".primary"), h("span.muted", place.project ?? t("All projects"))));
}

function importCard() {
  const [file, overwrite] = [el("input", { type: "file" }), el("input", { type: "checkbox" })];
  const project = el("input", { value: place.project, placeholder: t("Optional"), list: "projects" });
  const outcome = el("div.stack", { role: "status" });
  const send = (dryRun) => load(outcome, async () => {
    if (!file.files.length) return null;
    const options = { dryRun, overwrite: overwrite.checked, namespace: project.value.trim(), name: file.files[0].name };
    const url = `import?${query(options)}`;
    try {
      const report = await post(url, "application/octet-stream", file.files[0]);
      if (!dryRun) recount();
      return [importReport(dryRun ? t("Preview") : t("Imported"), report),
        dryRun && h("p", button(t("Import"), () => send(false), ".primary"))];
    } catch (error) {
      return problem(error.message);
    }
  });
  const preview = debounced(() => send(true));
  file.onchange = overwrite.onchange = project.oninput = () => {
    outcome.ticket = null; // The last preview, shown or on its way, was of another import.
    fill(outcome);
    preview();
  };
  return card(t("Import"),
    h("p.muted", t("Choose a file to see what would change. Nothing is written until you confirm.")),
    field(t("File"), file), field(t("Into project"), project),
    h("label.line", overwrite, t("Overwrite memories that already exist")),
    h("p.muted", t("Even without this, a memory is replaced if the file has a later date for it.")),
    outcome);
}

function importReport(title, { added, updated, skipped, links, namespaces, replaced, conflicts, notes }) {
  const listed = (phrase, items) => items.length > 0 && h("p.muted", t(phrase, clip(items.join(" "), 900)));
  return h("div.note.tight", h("strong", title),
    h("p", t("Added: {0} · Updated: {1} · Skipped: {2} · Links: {3}", added, updated, skipped, links)),
    listed("Into: {0}", Object.entries(namespaces).map(([name, count]) => `${name} (${shown(count)})`)),
    listed("Replaced: {0}", replaced), listed("Conflicts, left as they are: {0}", conflicts),
    notes.map((note) => h("p.muted", translated(note))));
}

// ---- The frame

const VIEWS = new Map([
  ["overview", { title: t("Overview"), body: overviewView }],
  ["memories", { title: t("Memories"), body: memoriesView, filters: memoryFilters }],
  ["timeline", { title: t("Timeline"), body: timelineView, filters: timelineFilters }],
  ["graph", { title: t("Graph"), body: graphView }],
  ["briefing", { title: t("Briefing"), body: briefingView, filters: promptFilter }],
  ["review", { title: t("Review"), body: reviewView }],
  ["transfer", { title: t("Transfer"), body: transferView }],
]);
const drawView = (quiet) => load($("view"), VIEWS.get(place.view).body, quiet);
const drawEntry = (quiet) => place.open && load($("entry"), entryPanel, quiet);

function refresh(quiet) {
  recount();
  return Promise.all([drawView(quiet), drawEntry(quiet)]);
}

// Assistants write while the user looks elsewhere.
const catchUp = () => document.hidden || tokenPrompt || refresh(true);

function recount() {
  overview = api("overview", { namespace: place.project });
  drawTotals();
}

async function drawTotals() {
  const asked = overview;
  const totals = await asked.catch(() => null); // The view itself reports a failure.
  if (!totals || asked !== overview) return;
  const names = (counts) => counts.map(({ name }) => name);
  typesInUse = names(totals.types);
  const projects = names(totals.namespaces).map((name) => [name, name]);
  choose($("project"), [["", t("All projects")], ...projects], place.project);
  fill($("suggestions"), suggestions("projects", names(totals.namespaces)), suggestions("tags", names(totals.tags)));
  fill($("waiting"), totals.pending > 0 && h("span.badge", totals.pending > 99 ? "99+" : totals.pending));
  if (place.view !== "memories") return;
  const kinds = [...new Set([...typesInUse, ...TYPES, "message"])].map((type) => [type, word(type)]);
  choose($("type"), [["", t("All types")], ...kinds], place.type);
}

function drawFrame() {
  const { title, filters } = VIEWS.get(place.view);
  document.title = `${title} · ${t("Memory")}`;
  for (const link of $("nav").children) {
    link.href = elsewhere(link.dataset.view);
    link.ariaCurrent = link.dataset.view === place.view ? "page" : null;
  }
  ticked.clear();
  fill($("title"), title);
  fill($("filters"), filters?.());
  $("filters").hidden = !filters;
  scrollTo(0, 0);
}

function navigate() {
  const [, view, filters] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const before = place;
  place = { ...Object.fromEntries(new URLSearchParams(filters)), view: VIEWS.has(view) ? view : "overview" };
  const behindDrawer = (somewhere) => href({ ...somewhere, open: "", tab: "" }).split(/[?&]/).sort().join();
  if (behindDrawer(before) !== behindDrawer(place)) {
    if (before.view !== place.view) fill($("view"));
    drawFrame();
    const showsTotals = ["overview", "review"].includes(place.view);
    if (!overview || showsTotals || before.project !== place.project) recount();
    else drawTotals();
    drawView();
  } else if (!place.open) {
    drawView(true);
  }
  if (!place.open) return $("drawer").close();
  if (before.open !== place.open) fill($("entry"));
  if (!$("drawer").open) $("drawer").showModal();
  if (before.open !== place.open) $("entry").focus();
  drawEntry();
}

function drawerClosed() {
  raiseToast();
  if (!place.open || $("drawer").open) return;
  const opener = [...$("view").querySelectorAll("[data-address]")].find((link) => link.dataset.address === place.open);
  place = { ...place, open: "", tab: "" };
  history.pushState(null, "", href(place));
  // The browser has given the focus back, and the user may have moved it since. It is lost if its row was redrawn.
  if (document.activeElement.matches("body, #drawer, #drawer *")) opener?.focus();
  drawView(true);
}

function shortcut(event) {
  if (event.target.closest("input, textarea, select") || $("editor").open || $("login").open || event.altKey) return;
  const modified = event.ctrlKey || event.metaKey;
  const action = modified ? event.key === "z" && $("toast").firstChild && $("toast").undo
    : { "/": focusSearch, n: () => openEditor() }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function focusSearch() {
  history.pushState(null, "", place.view === "memories" ? opening("") : elsewhere("memories"));
  navigate();
  $("search").focus();
  $("search").select();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (preferences.memoryTheme || system) === "dark" ? "light" : "dark";
  // Switching back to the system's theme follows the system again.
  document.documentElement.dataset.theme = preferences.memoryTheme = next === system ? "" : next;
}

function switchLanguage() {
  preferences.memoryLanguage = chinese ? "en" : "zh";
  location.reload();
}

function signOut() {
  delete session.memoryToken;
  delete session.memoryDraft;
  location.reload();
}

function start() {
  assign(document.documentElement, { lang: locale, "data-theme": preferences.memoryTheme });
  fill($("brand"), icon("brand"), h("span", t("Memory")));
  fill($("nav"), [...VIEWS].map(([view, { title }]) =>
    el("a", { "data-view": view }, icon(view), title, view === "review" && el("span.waiting", { id: "waiting" }))));
  fill($("preferences"), iconButton("theme", t("Switch theme"), switchTheme),
    button(chinese ? "EN" : "中文", switchLanguage, ".quiet"),
    assign(iconButton("leave", t("Sign out"), signOut), { id: "leave", hidden: !session.memoryToken }));
  $("title").after(newButton());
  assign(choose($("project"), [["", t("All projects")]]), {
    "aria-label": t("Project"),
    onchange: () => go(here({ project: $("project").value, offset: "", stale: "", around: "" })),
  });
  assign($("drawer"), { onclose: drawerClosed, onmousedown: ({ target }) => target === $("drawer") && target.close() });
  assign($("editor"), { onclose: editorClosed });
  assign($("login"), { onclose: () => tokenPrompt && $("login").showModal() }); // Nothing works without the token.
  assign(window, { onhashchange: navigate, onkeydown: shortcut, onfocus: catchUp });
  assign(document, { onvisibilitychange: catchUp });
  navigate();
  if (session.memoryDraft) openEditor(...parseJson(session.memoryDraft));
}

start();
"""

DASHBOARD_PAGE = r"""<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>Memory</title>
  <link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E%3Crect
    width='24' height='24' rx='7' fill='%230d7467'/%3E%3Cpath d='M8 6h8v12l-4-3-4 3z' fill='white'/%3E%3C/svg%3E">
  <style></style>
</head>
<body>
  <header id="side">
    <a id="brand" href="#/overview" tabindex="-1" aria-hidden="true"></a>
    <select id="project"></select>
    <nav id="nav"></nav>
    <div id="preferences"></div>
  </header>
  <main class="stack">
    <div class="line"><h1 id="title" class="grow"></h1></div>
    <div id="filters" class="line filters"></div>
    <div id="view" class="stack" tabindex="-1"></div>
    <noscript>This page needs JavaScript. 此页面需要启用 JavaScript。</noscript>
  </main>
  <dialog id="drawer" aria-labelledby="entry-title"><div id="entry" class="stack" tabindex="-1"></div></dialog>
  <dialog id="editor" aria-labelledby="editor-title"></dialog>
  <dialog id="login" aria-labelledby="login-title"></dialog>
  <div id="suggestions"></div>
  <div id="toast" class="line" role="status"></div>
  <script></script>
</body>
</html>
"""


if __name__ == "__main__":
    sys.exit(main())
