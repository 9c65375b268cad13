"""Have granite-3.3-2b sort the help desk's tickets, and write the log of its calls. It resumes.

python demo/record_tickets.py [--work FILE] [--to FILE] [--only-write]
"""

import argparse
import asyncio
import csv
import gzip
import json
from pathlib import Path
from typing import Any

from tqdm import tqdm

from polyroute.backends.backend import Session
from polyroute.backends.local import LocalModel
from polyroute.chat.calls import Call

TICKETS = Path(__file__).with_name("tickets.tsv")
LOG = Path(__file__).with_name("tickets.jsonl.gz")
GRANITE = LocalModel(id="ibm-granite/granite-3.3-2b-instruct", precision="int8", max_tokens=6, batch_size=32)
SYSTEM_PROMPT = (
    "You are a ticket classifier for an online shop. Tickets come in any language. Never answer or "
    "translate them. Questions about an item's features, size or stock are product. "
    "Classify the ticket as one of: shipping, returns, billing, product, account, repair, feedback. "
    "Output exactly one word from that list, in English and in lower case, with no explanation."
)


def read_tickets(path: Path) -> list[str]:
    with path.open(encoding="utf-8", newline="") as file:
        return [row["ticket"] for row in csv.DictReader(file, delimiter="\t")]


def read_calls(work: Path) -> dict[str, dict[str, Any]]:
    """The calls made so far, by their ticket."""
    lines = work.read_bytes().splitlines() if work.exists() else []
    return {call["request"]["messages"][-1]["content"]: call for call in map(json.loads, lines)}


async def ask(session: Session, tickets: list[str], work: Path) -> None:
    """Send each ticket, and append its call to `work` when the reply comes."""
    in_flight = asyncio.Semaphore(GRANITE.capacity)
    settings = {"model": GRANITE.id, "temperature": GRANITE.temperature, "max_tokens": GRANITE.max_tokens}

    async def ask_one(ticket: str) -> None:
        messages = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": ticket}]
        async with in_flight:
            reply = await session.send(Call(tuple(messages)))
        call = {"request": {**settings, "messages": messages}, "response": reply.body}
        with work.open("a", encoding="utf-8") as file:
            file.write(json.dumps(call, ensure_ascii=False) + "\n")
        progress.update()

    work.parent.mkdir(parents=True, exist_ok=True)
    with tqdm(total=len(tickets), unit="ticket") as progress:
        await asyncio.gather(*map(ask_one, tickets))


async def record(tickets: list[str], work: Path) -> None:
    answered = read_calls(work)
    if waiting := [ticket for ticket in tickets if ticket not in answered]:
        async with GRANITE.session() as session:
            await ask(session, waiting, work)


def write_log(tickets: list[str], work: Path, path: Path) -> None:
    """Write the calls in the tickets' order. The same calls give the same bytes."""
    calls = read_calls(work)
    if not calls:
        raise SystemExit(f"{work} holds no calls. Leave out --only-write, or name another file with --work.")
    lines = [json.dumps(calls[ticket], ensure_ascii=False) + "\n" for ticket in tickets if ticket in calls]
    path.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    print(f"Wrote {path}: {len(lines):,} of {len(tickets):,} tickets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, default=Path("outputs/tickets.jsonl"), help="the calls so far")
    parser.add_argument("--to", type=Path, default=LOG, help="the finished log")
    parser.add_argument("--only-write", action="store_true", help="write the log from the calls so far")
    arguments = parser.parse_args()
    tickets = read_tickets(TICKETS)
    if not arguments.only_write:
        asyncio.run(record(tickets, arguments.work))
    write_log(tickets, arguments.work, arguments.to)


if __name__ == "__main__":
    main()
