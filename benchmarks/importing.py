"""The CPU time and peak memory of `import`, on logs whose every request has a system prompt of 10 kB."""

import csv
import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.common import POLYROUTE, parser, print_table

TICKETS = Path(__file__).parents[1] / "demo" / "tickets.tsv"
PROMPT_BYTES = 10_000


def tickets():
    """The demo's support tickets, each with its `language`, `queue` and `ticket`."""
    with TICKETS.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def _long_prompt():
    chance, prompt = random.Random(0), "Name the queue of the customer's ticket."
    words = "refund parcel invoice password courier warranty account order belongs never always queue".split()  # noqa: SIM905
    while len(prompt) < PROMPT_BYTES:
        prompt += f" {' '.join(chance.choices(words, k=chance.randint(6, 18))).capitalize()}."
    return prompt


def write_log(path, count, has_slot=False):
    """Requests that all differ, with whole completions. With a slot, their system prompts differ too."""
    prompt, rows = _long_prompt(), tickets()
    with path.open("wb") as file:
        for number in range(count):
            row = rows[number % len(rows)]
            system = f"The customer has the number {number}. {prompt}" if has_slot else prompt
            messages = [
                {"role": "system", "content": system},
                {"role": "user", "content": f"{row['ticket']} #{number}"},
            ]
            reply = {"role": "assistant", "content": row["queue"]}
            response = {
                "id": f"chatcmpl-{number}",
                "model": "big",
                "choices": [{"index": 0, "message": reply, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 2500, "completion_tokens": 2, "total_tokens": 2502},
            }
            request = {"model": "big", "temperature": 0, "messages": messages}
            file.write(orjson.dumps({"request": request, "response": response}) + b"\n")


def measured(command):
    """The command's CPU seconds and peak resident memory, as the kernel counts them."""
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    return {
        "CPU": f"{usage.ru_utime + usage.ru_stime:.1f} s",
        "peak": f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB",
    }


def main():
    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("--rows", type=int, nargs="+", default=[2000, 20_000])
    arguments.add_argument("--slot", action="store_true", help="put a number that varies into the prompt")
    arguments.add_argument("--baseline", metavar="PROGRAM", help="another version's polyroute")
    options = arguments.parse_args()
    programs = {"polyroute": POLYROUTE} | ({"baseline": options.baseline} if options.baseline else {})
    results = []
    for count in options.rows:
        with TemporaryDirectory() as folder:
            write_log(log := Path(folder, "log.jsonl"), count, options.slot)
            for name, program in programs.items():
                figures = measured([program, "import", f"path={log}", f"paths.root={folder}/{name}"])
                results.append({"": name, "rows": f"{count:,}", **figures})
    print_table("import", results)


if __name__ == "__main__":
    main()
