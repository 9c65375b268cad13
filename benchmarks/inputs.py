"""The inputs that the speed benchmarks make: stores of any size, and logs with a long system prompt."""

import csv
import gzip
import random
from pathlib import Path

import orjson

from benchmarks.common import TWO_ROUTES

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


def write_log(path, count):
    """Requests that all differ, with whole completions."""
    prompt, rows = _long_prompt(), tickets()
    with path.open("wb") as file:
        for number in range(count):
            row = rows[number % len(rows)]
            messages = [
                {"role": "system", "content": prompt},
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


def recorded(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return [orjson.loads(line) for line in file]


def write_rows(path, rows):
    with path.open("wb") as file:
        file.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def varied(rows, count):
    """Every question and response gets its copy's name as a first word, so that no two texts are equal."""
    rows = [row for row in rows if row["strategy"] in TWO_ROUTES]
    rows.sort(key=lambda row: (str(row["id"]), row["language"]))
    for index in range(count):
        row = rows[index % len(rows)]
        copy = "".join(chr(ord("a") + int(digit)) for digit in str(index // len(rows)))
        texts = {
            key: f"x{copy} {row[key]}" for key in ("question", "question_en", "response") if row.get(key)
        }
        yield {**row, **texts, "model": "made", "dataset": "made", "id": f"{row['id']}{copy}"}
