"""The student's time and memory on a large log, the time of a local answer, and texts unlike the log's.

The log is made up of the halves of banking77 texts, joined by label, so its saving means nothing.
"""

import gzip
import os
import random
import subprocess
import sys
import time

import numpy as np
import orjson

from benchmarks.common import POLYROUTE, parser
from polyroute import Router
from polyroute.base.containers import grouped


def logged(file, model):
    rows = map(orjson.loads, gzip.decompress(file.read_bytes()).splitlines())
    return [row for row in rows if row["model"] == model]


def write_log(file, rows, count):
    by_label, chance = grouped(rows, lambda row: row["response"]), random.Random(0)
    system = {"role": "system", "content": "Name the intent of the customer's message."}
    with file.open("wb") as lines:
        for number in range(count):
            label = chance.choice(rows)["response"]
            first, second = (chance.choice(by_label[label])["question"].split() for _ in range(2))
            text = " ".join([*first[: len(first) // 2], *second[len(second) // 2 :], f"Case {number}."])
            row = {"model": "dear", "dataset": "large", "id": number, "language": "en", "task": "label"}
            row |= {"messages": [system, {"role": "user", "content": text}], "response": label, "cost": 0.001}
            lines.write(orjson.dumps(row) + b"\n")


def run(root, *arguments):
    process = subprocess.Popen([POLYROUTE, *arguments], cwd=root)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments}")
    print(
        f"{arguments[0]}: {usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1e6:.2f} GB",
        flush=True,
    )


def local_answers(router, rows):
    """The share of the rows that the student answers, and the median CPU milliseconds of such an answer."""
    times = []
    for row in rows:
        started = time.process_time()
        if router.choose(row["question"], row["language"]).strategy == "student":
            times.append(1000 * (time.process_time() - started))
    return f"{len(times) / len(rows):.1%} answered locally" + (
        f", in {np.median(times):.2f} ms" if times else ""
    )


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=100_000)
    options = arguments.parse_args()
    root, banking = options.root.absolute(), logged(options.recordings / "banking77.jsonl.gz", "gpt4")
    root.mkdir(parents=True, exist_ok=True)
    write_log(root / "large.jsonl", banking, options.rows)
    run(root, "import", "path=large.jsonl")
    run(root, "train", "dataset=large", "reference=dear/as_is", "policy=economy", "jobs=1")
    file = max(root.rglob("router/router.json"), key=lambda path: path.stat().st_mtime)
    print(f"The router has {file.stat().st_size / 1e6:.0f} MB.")
    router, topics = Router.load(file), logged(options.recordings / "topics.jsonl.gz", "gpt41")
    print("banking77:", local_answers(router, banking[:500]))
    print("topics:", local_answers(router, topics[:1000]))


if __name__ == "__main__":
    main()
