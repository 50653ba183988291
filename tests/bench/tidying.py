"""How well a large, untidy project is put in order: invented notes, among them duplicates and contradictions."""

import argparse
import random
import time
from itertools import product as combinations
from typing import NamedTuple

import harness
from memory_mcp import Memory

PARTS = (
    "billing checkout invoice refund catalog search preview thumbnail upload export signup login session audit ledger "
    "payroll shipping returns coupon loyalty newsletter survey chat ticket forecast inventory warehouse pricing tax "
    "fraud partner webhook mobile kiosk calendar booking rating media archive sitemap"
)
KINDS = "cache queue worker gateway database scheduler dashboard importer indexer proxy"
CHINESE_PARTS = "订单 支付 库存 发票 退款 搜索 登录 消息 报表 物流 会员 优惠券 评论 日历 客服 风控 结算 推荐 相册 问卷"
CHINESE_KINDS = "缓存 队列 网关 数据库 调度器 看板"
HOSTS = ["cedar", "maple", "birch", "aspen", "rowan", "alder", "willow", "spruce", "hazel", "juniper", "larch", "elm"]
PEOPLE = ["Ana", "Bo", "Chidi", "Dara", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun", "Kemi", "Luis", "Mira", "Noor"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
NUMBERS = range(3, 90)


class Topic(NamedTuple):
    """One thing that can be said of a subject. The wordings are for `{s}`, the subject, and `{v}`, one of `values`."""

    values: object
    wordings: str  # of the fact, parted by |
    changes: str  # of the news that it has changed
    question: str


ENGLISH = [
    Topic(
        HOSTS,
        "The {s} lives on host {v} and restarts nightly|Host {v} is where the {s} runs|We run the {s} on {v}",
        "The {s} moved to {v}|We migrated the {s} to host {v} last week",
        "which host is the {s} on?",
    ),
    Topic(
        range(3000, 9000),
        "The {s} listens on port {v}|Port {v} is used by the {s}|To reach the {s}, connect to port {v}",
        "The {s} now uses port {v}|We changed the port of the {s} to {v}",
        "{s} port",
    ),
    Topic(
        PEOPLE,
        "The {s} is owned by {v}|{v} owns the {s} and approves changes to it|Ask {v}, the owner of the {s}",
        "{v} has taken over as owner of the {s}|The {s} is now owned by {v}",
        "who owns the {s}?",
    ),
    Topic(
        NUMBERS,
        "The {s} times out after {v} seconds|The timeout of the {s} is {v} seconds|"
        "Calls to the {s} get a {v} s timeout",
        "We raised the {s} timeout to {v} seconds|The {s} times out after {v} seconds since the outage",
        "what is the timeout of the {s}?",
    ),
    Topic(
        DAYS,
        "The {s} is deployed every {v}|Deploy the {s} on {v} only|{v} is the day for deploying the {s}",
        "Deploys of the {s} have moved to {v}|From now on the {s} is deployed on {v}",
        "when do we deploy the {s}?",
    ),
    Topic(
        ["Go", "Rust", "Python", "Kotlin", "Elixir", "TypeScript", "Ruby", "Scala"],
        "The {s} is written in {v}|We chose {v} as the language of the {s}|{v} is what the {s} is written in",
        "The {s} was rewritten in {v}|We ported the {s}, which is now written in {v}",
        "what language is the {s} written in?",
    ),
    Topic(
        NUMBERS,
        "Logs of the {s} are kept for {v} days|The {s} keeps its logs {v} days|After {v} days, {s} logs are deleted",
        "The {s} now keeps logs for {v} days|Legal asked us to keep {s} logs for {v} days instead",
        "how long are {s} logs kept?",
    ),
    Topic(
        range(2, 12),
        "The {s} retries {v} times before giving up|Allow the {s} {v} retries|A failed call to the {s} has {v} retries",
        "Retries for the {s} were cut to {v}|The {s} retries {v} times now",
        "how many retries does the {s} make?",
    ),
]
CHINESE = [
    Topic(
        HOSTS, "{s}部署在 {v} 主机上|{v} 主机上跑的是{s}", "{s}已经迁移到 {v}|上周把{s}搬到了 {v} 主机", "{s}在哪台主机"
    ),
    Topic(
        range(3000, 9000), "{s}的端口是 {v}|连接{s}要用 {v} 端口", "{s}的端口改成了 {v}|现在{s}监听 {v} 端口", "{s}端口"
    ),
    Topic(PEOPLE, "{s}由 {v} 负责|{v} 是{s}的负责人", "{s}改由 {v} 负责|{v} 接手负责{s}了", "谁负责{s}"),
    Topic(
        NUMBERS,
        "{s}的超时是 {v} 秒|调用{s}超过 {v} 秒算超时",
        "{s}的超时调到了 {v} 秒|现在{s} {v} 秒就超时",
        "{s}超时多久",
    ),
]


class Pair(NamedTuple):
    """An earlier note by its key, and a later note that repeats or contradicts it."""

    kind: str
    earlier: str
    later: str
    text: str
    question: str


def invent(count, duplicates, contradictions, seed):
    """The earlier notes by key, and the planted pairs. A subject has about three notes, each on another topic."""
    chance = random.Random(seed)
    english = map(" ".join, combinations(PARTS.split(), KINDS.split()))
    chinese = map("".join, combinations(CHINESE_PARTS.split(), CHINESE_KINDS.split()))
    facts = [*combinations(english, ENGLISH), *combinations(chinese, CHINESE)]
    kinds = ["duplicate"] * duplicates + ["contradiction"] * contradictions
    notes, pairs = {}, []
    for number, (subject, topic) in enumerate(chance.sample(facts, count - len(kinds))):
        value, other = chance.sample(topic.values, 2)
        wording, rewording = chance.sample(topic.wordings.split("|"), 2)
        notes[f"n{number}"] = wording.format(s=subject, v=value)
        if number < len(kinds):
            change = chance.choice([wording, *topic.changes.split("|")]).format(s=subject, v=other)
            text = rewording.format(s=subject, v=value) if kinds[number] == "duplicate" else change
            pairs.append(Pair(kinds[number], f"n{number}", f"m{number}", text, topic.question.format(s=subject)))
    chance.shuffle(pairs)
    return notes, pairs


def offered_groups(memory):
    """The keys in each group that `review` hands out until it has none, when every group is left alone."""
    groups, batches = {}, 0
    while (batch := memory.review())["batch"]:
        batches += 1
        for note in batch["notes"]:
            groups.setdefault((batches, note["group"]), set()).add(note["key"])
        memory.review(batch["batch"], [])
    return list(groups.values()), batches


def outdated_first(memory, pair):
    keys = [hit.entry.key for hit in memory.search(pair.question)]
    return pair.earlier in keys and pair.later not in keys[: keys.index(pair.earlier)]


def tidying(path, notes, pairs, verbose):
    with Memory(path, project="shop", upkeep=False) as memory:
        month_ago = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 30 * 86_400))
        dates = {"createdAt": month_ago, "updatedAt": month_ago}
        memory.import_entries(({"key": key, "content": text, **dates} for key, text in notes.items()), namespace="shop")
        named = {pair: [other.key for other in memory.remember(pair.text, pair.later).similar] for pair in pairs}
        stale = {pair for pair in pairs if pair.kind == "contradiction" and outdated_first(memory, pair)}
        groups, batches = offered_groups(memory)
    offered = {pair for pair in pairs if any({pair.earlier, pair.later} <= group for group in groups)}
    rows = []
    for kind in ("duplicate", "contradiction"):
        some = {pair for pair in pairs if pair.kind == kind}
        found = sum(pair.earlier in named[pair] for pair in some)
        rows.append([kind, len(some), len(some & offered), found, len(stale) if kind == "contradiction" else ""])
    header = ["Planted", "Pairs", "Offered by `review`", "Named by `remember`", "Search puts the outdated one first"]
    harness.table(f"Tidying {len(notes) + len(pairs):,} notes", header, rows)
    planted = {key for pair in pairs for key in (pair.earlier, pair.later)}
    others = f"{len(set().union(*groups) - planted):,} of the {len(notes) - len(pairs):,} other notes"
    print(f"\n`review` took {batches} batches of {len(groups):,} groups in all, which held {others}.")
    for pair in pairs if verbose else ():
        faults = {"not offered": pair not in offered, "not named": pair.earlier not in named[pair]}
        if wrong := [name for name, applies in {**faults, "outdated first": pair in stale}.items() if applies]:
            print(f"{', '.join(wrong)}: {notes[pair.earlier]} / {pair.text}")


def forgetting(folder, notes, pairs, count):
    """Time reminders in two stores with the same notes. One has also held, and forgotten, many more."""
    plain, used = (Memory(folder / name, project="shop", upkeep=False) for name in ("a.db", "b.db"))
    with plain, used:
        texts = list(notes.values())
        old = ({"content": f"{texts[n % len(texts)]} (take {n})", "tags": ["old"]} for n in range(count))
        used.undo(used.import_entries(old, namespace="shop")["batch"])
        times = {plain: harness.Times(), used: harness.Times()}
        for memory in times:
            memory.import_entries(({"content": text} for text in texts), namespace="shop")
        for number, pair in enumerate(pairs[:100]):
            for memory, taken in times.items():
                with taken.measure():
                    memory.context(f"talk {number}", pair.question)
    row = [times[plain].median, times[used].median, times[used].median / times[plain].median]
    harness.table(f"A reminder after {count:,} entries were forgotten", ["Without, ms", "With, ms", "Ratio"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=2_000, help="in all, of which 15%% repeat and 10%% contradict")
    parser.add_argument("--forgotten", type=int, default=60_000, help="entries for the timing; 0 leaves it out")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("-v", "--verbose", action="store_true", help="show the misses")
    options = parser.parse_args()
    notes, pairs = invent(options.notes, options.notes * 15 // 100, options.notes // 10, options.seed)
    with harness.scratch() as folder:
        tidying(folder / "untidy.db", notes, pairs, options.verbose)
        if options.forgotten:
            forgetting(folder, notes, pairs, options.forgotten)


if __name__ == "__main__":
    main()
