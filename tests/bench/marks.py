"""What a long run of combining marks costs at each entrance, against ordinary text of the same length.

Run it on Python 3.9 too: the newest releases sort marks quickly, and so hide the cost.
"""

import argparse
import random
import time

import harness
from support import product
from support.marks import ENTRANCES, MAX_CONTENT, RUNS, marks

WORDS = "größe café the deploy runs on Fridays because 数据库 备份 is slow. Why does the naïve test fail?"


def ordinary(length):
    return ("Remember that " + " ".join(random.Random(0).choices(WORDS.split(), k=length)))[:length]


def seconds(entrance, text, folder, repeats):
    """The least processor time of some runs, each on a new store in which the text is already once."""
    times = []
    for number in range(repeats):
        env = {"MEMORY_MCP_DB": folder / f"{number}.db", "MEMORY_MCP_BACKUP_HOURS": 0}
        product.here("remember", text[:MAX_CONTENT], "--details", text, "--key", "k", env=env).ok()
        start = time.process_time()
        entrance(folder, text, env)
        times.append(time.process_time() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=62_000, help="characters in each text")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    texts = {"ordinary": ordinary(options.length), **{name: marks(name, options.length) for name in RUNS}}
    rows = []
    with harness.scratch() as home:
        for name, entrance in ENTRANCES.items():
            costs = {}
            for kind, text in texts.items():
                (folder := home / name / kind).mkdir(parents=True)
                costs[kind] = seconds(entrance, text, folder, options.repeats) * 1000
            usual, worst = costs.pop("ordinary"), max(costs, key=costs.get)
            ratio = costs[worst] / usual
            rows.append([name, usual, costs[worst], worst, ratio, harness.against(ratio, at_most=2)])
    header = ["Entrance", "Ordinary ms", "Worst ms", "Worst run", "Times ordinary", "Target"]
    harness.table(f"Texts of {options.length:,} characters", header, rows)


if __name__ == "__main__":
    main()
