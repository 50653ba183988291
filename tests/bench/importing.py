"""The peak memory and the time of large imports, and what becomes of a save that meets one.

The program runs from cached bytecode, as an installed copy does. Compiling the bare script has a peak of its own, which
the first row shows.
"""

import json
import random
import subprocess
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import harness
from corpus import FIRST_DAY, Corpus
from support import product

MAX_PEAK_MB = 120
MAX_SAVE_SECONDS = 10
ENTRIES = 1_000_000
EXPORT_MB = 500
HEAD_START = 3  # seconds that an import runs before the save


def chat(corpus, number):
    """One conversation as ChatGPT exports it: short prompts, long replies, and in every other exchange a web search."""
    rng, start = random.Random(number), FIRST_DAY.timestamp() + number * 3600
    messages = []
    for turn in range(number * 100, number * 100 + rng.randint(1, 12)):
        messages.append(("user", corpus.entry(turn)["content"]))
        if turn % 2:
            messages.append(("tool", "\n".join(corpus.page(turn + 2 * page) for page in range(3))))
        messages.append(("assistant", corpus.page(turn)))
    ids = [f"{rng.getrandbits(128):032x}" for _ in messages]
    mapping = {}
    for place, (role, text) in enumerate(messages):
        message = {
            "id": ids[place],
            "author": {"role": role, "name": None, "metadata": {}},
            "create_time": start + place * 20,
            "content": {"content_type": "text", "parts": [text]},
            "status": "finished_successfully",
            "metadata": {"request_id": ids[place], "message_type": None, "timestamp_": "absolute"},
            "recipient": "all",
        }
        parent, children = ids[place - 1] if place else None, ids[place + 1 : place + 2]
        mapping[ids[place]] = {"id": ids[place], "message": message, "parent": parent, "children": children}
    return {"title": "Chat", "create_time": start, "mapping": mapping, "current_node": ids[-1], "id": ids[0]}


def write_chats(path, corpus, megabytes):
    """One line, with the newest conversation first and everything but ASCII escaped."""
    with path.open("wb") as file:
        number = 25_000
        while file.tell() < megabytes * 1e6:
            file.write((b", " if file.tell() else b"[") + json.dumps(chat(corpus, number)).encode())
            number -= 1
        file.write(b"]")
    return path


def zipped(path):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(path, path.name)
    return path.with_suffix(".zip")


def peak_of(arguments, env):
    """Run an import, which must succeed, and return its peak in MB."""
    command, peak = [*product.CACHED, "import", *map(str, arguments)], 0
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=product.environment(env), stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(OSError):
                peak = max(peak, harness.resident_mb(process.pid, peak=True))
            time.sleep(0.1)
        log.seek(0)
        report = log.read().decode(errors="replace")
    if process.returncode:
        raise SystemExit(f"import failed:\n{report}")
    harness.progress(report.splitlines()[0])
    return peak


def measure(name, db, *arguments):
    """Run one import with a save beside it, and return a row of the table."""
    harness.progress(name)
    env = {"MEMORY_MCP_DB": db, "MEMORY_MCP_BACKUP_HOURS": 0}  # or the save's time would include the daily backup
    key, start = f"beside-{time.time_ns()}", time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(peak_of, arguments, env)
        time.sleep(HEAD_START)
        has_met, asked = not running.done(), time.perf_counter()
        reply = product.cli("remember", "Saved beside an import", "--key", key, env=env, timeout=None).ok().stdout
        waited = time.perf_counter() - asked
        peak = running.result()
    costs = [time.perf_counter() - start, peak, harness.against(peak, at_most=MAX_PEAK_MB), harness.store_mb(db)]
    product.cli("recall", key, env=env).ok()
    save = [waited, "queued" if "queued" in reply else "saved", harness.against(waited, at_most=MAX_SAVE_SECONDS)]
    row = [name, *costs, *(save if has_met else ["", "came too late", ""])]
    harness.progress(" | ".join(map(harness.cell, row)))
    return row


def entry_rows(corpus, share, folder):
    count, db = int(ENTRIES * share), folder / "entries.db"
    path = harness.write_lines(folder / "entries.jsonl", corpus.entries(0, count))
    yield measure(f"{count:,} entries, JSON Lines", db, path)
    yield measure("the same again, as a dry run", db, path, "--dry-run")
    harness.run_command("export", folder / "export.json", env={"MEMORY_MCP_DB": db})
    yield measure("the export of that store", folder / "copy.db", folder / "export.json")


def chat_rows(corpus, share, folder):
    path = write_chats(folder / "conversations.json", corpus, EXPORT_MB * share)
    yield measure(f"{EXPORT_MB * share:g} MB of chats, conversations.json", folder / "bare.db", path)
    yield measure(f"{EXPORT_MB * share:g} MB of chats, zip", folder / "zip.db", zipped(path))


def main():
    kinds = {"entries": entry_rows, "chats": chat_rows}
    parser = harness.parser(__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of a million entries and of 500 MB; default 1")
    parser.add_argument("--only", choices=kinds)
    options = parser.parse_args()
    with harness.scratch() as folder:
        corpus = Corpus(options.data)
        chosen = [kinds[options.only]] if options.only else kinds.values()
        product.cache_bytecode()
        rows = [["no import: `stats` from the bare script", *harness.run_command("stats"), *[""] * 5]]
        rows += (row for rows_of in chosen for row in rows_of(corpus, options.share, folder))
        header = ["Import", "Seconds", "Peak MB", "Target", "Store, MB", "A save, seconds", "Outcome", "Target"]
        harness.table("Large imports", header, rows)


if __name__ == "__main__":
    main()
