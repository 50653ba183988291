"""Small ways to read what the product returns, and to move its clock."""

import io
import json
import re
import time
from datetime import datetime, timedelta, timezone

REPLY_LIMIT = 8_000


def keys(results):
    """The keys of some entries or search hits, in order."""
    return [getattr(result, "entry", result).key for result in results]


def addresses(reply):
    """The addresses that start lines of a reply, by the widest notion of a line."""
    return [found[0] for line in reply.splitlines() if (found := re.match(r"\[[^\]]*\]", line))]


def exported(memory, **options):
    """The file export, without the time at which it was made."""
    file = io.BytesIO()
    memory.export(file, **options)
    document = json.loads(file.getvalue())
    del document["exportedAt"]
    return document


def days_ago(days):
    return (datetime.now(timezone.utc) - timedelta(days=days)).isoformat()


def skip_ahead(monkeypatch, **span):
    """Move this process's clock on, for the rest of the test."""
    earlier = time.time
    monkeypatch.setattr(time, "time", lambda: earlier() + timedelta(**span).total_seconds())
