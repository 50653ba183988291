"""Write VERSION/hooks/: what hooks, reviews, imports and forgetting leave in stores, the queue and a synced folder.

freeze.py runs this, and frozen.py loads the files. The conversations are model-written.
"""

import gzip
import json
import os
import shutil
import time
from pathlib import Path
from unittest import mock

from releases.shared import DUMPS, PREFIX
from support.chat import DAY, ChatHere
from support.http_server import HttpServer
from support.importing import write
from support.old_store import held_up
from support.product import enter_scratch_home, here

HOME = Path("/tmp/example")  # imports and backups record their paths
FILES = {
    "notes.md": "# Shop\n- Refunds need a second approval\n- 日志保留七天\n",
    "contacts.csv": "key,content,tags\nprinter,The label printer is leased from Inkwell,vendor\n",
}

# The texts that are looked for afterwards, by what becomes of each.
TEXTS = {
    "hook note": "We decided to use PostgreSQL for the orders database.",
    "hook note in Chinese": "发票金额以分为单位",
    "hook note of the other project": "We decided to build the site with Hugo.",
    "quotation": "I prefer small commits with imperative subjects.",
    "quotation of the other project": "Never publish a post without alt text.",
    "quotation that may outdate a note": "Actually the staging server moved to port 6544 now.",
    "fix": "The cause was a missing index on invoice_lines.",
    "note of a review": "Keep each commit small",
    "rejected quotation": "Always use tabs in the Makefile templates.",
    "beside the rejected quotation": "Why is the checkout test flaky?",
    "reply to the rejected quotation": "The cause was a frozen clock in the fixture.",
    "first of two rejected sentences": "The pelican parser is vendored, and upstream owns it.",
    "second of two rejected sentences": "Our patches sit in a separate folder, next to the fixtures.",
    "forgotten hook note": "We decided to use Walrus for the parcel queue.",
    "echo of the forgotten hook note": "Understood, the parcel queue will run on Walrus.",
    "beside the echo": "I also tidied the changelog.",
    "forgotten saved note": "The warehouse alarm is serviced by Heron Security",
    "superseded note": "We decided to host the images on Flamingo.",
    "quotation before its rewording": "Never deploy the storefront on Fridays",
    "added to the reworded quotation": "after 3pm",
    "purged sentence": "We decided to pay the Ocelot agency in cash.",
    "beside the purged sentence": "Can you sort the supplier table?",
    "forgotten in bulk": "The newsletter goes out through Marmot Mail",
}
CONVERSATIONS = [  # the project, the age in days, and the user's and the assistant's texts by turns
    ("shop", 12, "{hook note} {quotation}", "Noted.", "记住：{hook note in Chinese}。", "好的。"),
    ("shop", 11, "Remember that the staging server listens on port 5433.", "Saved."),
    ("shop", 10, "{rejected quotation} {beside the rejected quotation}", "{reply to the rejected quotation}"),
    ("shop", 9, "{first of two rejected sentences} {second of two rejected sentences}", "Good to know."),
    ("shop", 8, "{forgotten hook note}", "{echo of the forgotten hook note} {beside the echo}"),
    ("shop", 7, "{forgotten saved note}. Can you draft a letter to them?", "The draft is in letters/alarm.txt."),
    ("shop", 6, "{quotation before its rewording}", "All right."),
    ("shop", 5, "{purged sentence} {beside the purged sentence}", "It is sorted by name."),
    ("blog", 4, "{hook note of the other project} {quotation of the other project}", "Fine. TODO: add an RSS feed."),
    ("blog", 3, "{superseded note}", "Done.", "{forgotten in bulk}. Is the footer right?", "The footer is right."),
    ("shop", 2, "{quotation that may outdate a note}", "Thanks."),
    ("shop", 1, "the invoice export times out", "{fix}"),
]
QUEUED = {
    "user": "We decided to ship parcels with Puffin Post. I prefer metric units on the labels.",
    "assistant": "The labels use grams now. I still need to update the tracking page.",
    "draft": "The returns desk closes at five",
}


def command(*arguments, project="shop"):
    return here(*arguments, "--tools", "all", "--project", project).ok().stdout


def listed(project, *filters):
    return json.loads(command("list", "--namespace", project, "--limit", 100, "--json", *filters))["entries"]


def entry_of(case, project="shop"):
    """The note that holds a case's text, or else the quotation."""
    entries = listed(project) + listed(project, "--status", "pending")
    return next(entry for entry in entries if TEXTS[case] in entry["content"] and entry["type"] != "episode")


def talk(session, project, days_ago, *texts, end=True):
    chat = ChatHere(HOME / project, {"MEMORY_MCP_PROJECT": project}, later=-days_ago * DAY)
    chat.session = session
    for number, text in enumerate(texts):
        (chat.reply if number % 2 else chat.say)(text.format_map(TEXTS))
    if end:
        chat.end()


def review():
    """Answer a batch with one note. The batch after it is left open."""
    batch = json.loads(command("review", "--json"))
    source = next(message["id"] for message in batch["messages"] if TEXTS["quotation"] in message["text"])
    change = {"from": source, "key": "commits", "type": "rule", "content": TEXTS["note of a review"]}
    command("review", "--batch", batch["batch"], "--changes", json.dumps([change]))
    talk("under-review", "shop", 0, "Can you shorten the receipt?", "It has six lines now.")
    assert json.loads(command("review", "--json"))["batch"]


def fill():
    """Fill the store that the environment names. Returns the address of what was changed, by case."""
    command("stats")
    for number, conversation in enumerate(CONVERSATIONS):
        talk(f"conversation-{number}", *conversation)
    talk("still-open", "blog", 0, "Can you shorten the about page?", "It has three paragraphs now.", end=False)
    command(
        "mpulse_store_session", "Tuned the connection pool", "--unfinished-tasks", '["Measure the pool under load"]'
    )
    for name, text in FILES.items():
        command("import", write(HOME / name, text), "--namespace", "shop")
    command("remember", TEXTS["forgotten saved note"], "--key", "[shop:alarm]")
    command("remember", TEXTS["forgotten in bulk"], "--key", "[blog:newsletter]", "--tags", "trial")
    command("remember", "Comments are moderated by Lapwing", "--key", "[blog:comments]", "--tags", "trial")
    quotations = ("rejected quotation", "second of two rejected sentences", "quotation before its rewording")
    others = ("forgotten hook note", "forgotten saved note", "purged sentence")
    entries = {case: entry_of(case) for case in (*quotations, *others)}
    entries |= {case: entry_of(case, "blog") for case in ("superseded note", "forgotten in bulk")}
    address = {case: entry["address"] for case, entry in entries.items()}
    assert TEXTS["first of two rejected sentences"] in entries["second of two rejected sentences"]["content"]

    command("memory_reject_candidate", address["rejected quotation"])
    command("memory_reject_candidate", address["second of two rejected sentences"])
    command("forget", address["forgotten hook note"])
    command("forget", address["forgotten saved note"])
    command("remember", "Images are on Toucan", "--key", "[blog:images]", "--replaces", address["superseded note"])
    with HttpServer() as server:
        reworded = f"{TEXTS['quotation before its rewording']}, {TEXTS['added to the reworded quotation']}"
        server.api("edit", key=address["quotation before its rewording"], version=1, content=reworded)
    command("forget", address["purged sentence"], "--purge")
    command("forget", "--tag", "trial", "--yes")
    review()
    return address


def observe():
    """Which texts `search`, and `recall` of each message, summary and quotation, give. This counts as hits."""
    told = []
    for project in ("shop", "blog", "default"):
        for filters in (("--type", "message"), ("--type", "episode"), ("--status", "pending")):
            for entry in listed(project, *filters):
                recalled = json.loads(command("recall", entry["address"], "--json", project=project))["entry"]
                told.append(json.dumps([recalled["content"], recalled["details"]], ensure_ascii=False))
        for text in TEXTS.values():
            hits = json.loads(command("search", text, "--json", project=project))["hits"]
            told.append(json.dumps(hits, ensure_ascii=False))
    shown = {case: text for case, text in TEXTS.items() if any(text.rstrip(".") in reply for reply in told)}
    hidden = {case: text for case, text in TEXTS.items() if case not in shown}
    return {"hidden": hidden, "shown": shown}


def pack(db, target):
    assert not Path(f"{db}-wal").exists(), "the database must be one file"
    target.write_bytes(gzip.compress(db.read_bytes(), mtime=0) if target.suffix == ".gz" else db.read_bytes())


def freeze_local(folder):
    db, addresses = HOME / ".memory-mcp" / "memory.db", fill()
    (HOME / "synced").mkdir()
    with mock.patch("socket.gethostname", return_value="laptop"):
        command("sync", HOME / "synced")
    shutil.copytree(HOME / "synced", folder / "synced")
    command("export", HOME / "export.json", "--everyone")
    command("backup", HOME / "backup.db")
    for path in (db, HOME / "backup.db", HOME / "export.json"):
        pack(path, folder / path.name)
    seen = observe()
    with held_up(db):
        talk("queued", "shop", 0, QUEUED["user"], QUEUED["assistant"], end=False)
    shutil.copytree(f"{db}.spool", folder / "memory.db.spool")
    return {"addresses": addresses, **seen}


def freeze_engine(folder, engine, dump):
    os.environ.update(MEMORY_MCP_STORE_URL=engine.url(), MEMORY_MCP_DB=str(HOME / engine.name / "memory.db"))
    addresses = fill()
    (replica,) = (HOME / engine.name).glob("replica-*.db")
    command("stats")  # the replica catches up
    (folder / f"{engine.name}.txt").write_text(dump(engine), encoding="utf-8")
    pack(replica, folder / f"{engine.name}-replica.db.gz")
    seen = observe()
    if engine.name == "valkey":  # only a shared store queues a save, and every store reads the same queue
        with engine.stopped():
            command("remember", QUEUED["draft"], "--key", "[shop:returns]", "--tags", "desk")
        (queue,) = replica.parent.glob("*.spool")
        shutil.copytree(queue, folder / "memory.db.spool", dirs_exist_ok=True)
    return {"addresses": addresses, **seen}


def freeze_hooks(release):
    folder = release / "hooks"
    folder.mkdir()
    HOME.mkdir()
    try:
        enter_scratch_home(HOME)
        os.chdir(HOME)
        os.environ.update(
            TZ="UTC", MEMORY_MCP_BACKUP_HOURS="0", MEMORY_MCP_CAPTURE="all", MEMORY_MCP_STORE_PREFIX=PREFIX
        )
        time.tzset()
        stores = {"local": freeze_local(folder)}
        for kind, dump in DUMPS.items():
            with kind() as engine:
                stores[engine.name] = freeze_engine(folder, engine, dump)
    finally:
        os.chdir(release)
        shutil.rmtree(HOME)
    facts = {"frozenAt": int(time.time()) + 1, "queued": QUEUED, **stores}
    (folder / "facts.json").write_text(json.dumps(facts, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")
