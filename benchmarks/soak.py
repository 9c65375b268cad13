"""The real `serve` on loopback under hangs, 5xx, killed workers and clients that leave.

One of two models is faulty at a time, with a deadline's calm between, so the other could answer every
request. None may be lost, and the proxy's memory must stay flat. `--seconds` and `--rate` bound the run.
"""

import asyncio
import json
import random
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import numpy as np
import psutil
from aiohttp import web

from benchmarks.common import POLYROUTE, parser, print_table
from polyroute import Project

MODELS = ("cheap", "dear")
SYSTEM = {"role": "system", "content": "You sort support tickets of a shop. Reply with the topic only."}
TICKETS = {
    "billing": ["Rechnung {} wurde doppelt abgebucht", "La factura {} está mal", "我的账单{}有问题"],
    "refund": ["Ich möchte das Geld für {} zurück", "Devuélvanme el pedido {}", "订单{}请退款，谢谢"],
}
PHASES = [(model, fault) for fault in ("hang", "5xx", "drop") for model in MODELS]
PHASE_SECONDS, KILL_SECONDS, DEADLINE, LEAVING_SHARE = 40, 45, 16, 0.05


def ticket(chance):
    topic = chance.choice(list(TICKETS))
    return chance.choice(TICKETS[topic]).format(chance.randrange(10**5)), topic


def train(root):
    chance, rows = random.Random(0), []
    for number in range(400):
        text, topic = ticket(chance)
        for model, cost in zip(MODELS, (0.0001, 0.001), strict=True):
            reply = "billing" if model == "cheap" and number % 50 == 0 else topic
            messages = [SYSTEM, {"role": "user", "content": text}]
            rows.append({"id": number, "model": model, "messages": messages, "response": reply, "cost": cost})
    (log := root / "tickets.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    project = Project(root)
    project.import_responses(log)
    project.train(
        "policy=economy", "policy.max_disagreement=0.1", reference="dear/as_is", classifier="linear", jobs=1
    )


class Models:
    """Both models on one port. `phase` is the one that is faulty now, and how."""

    def __init__(self):
        self.phase, self.faults = None, Counter()

    async def reply(self, request):
        body, (model, fault) = await request.json(), self.phase or (None, None)
        if body["model"] == model:
            self.faults[fault] += 1
            if fault == "hang":
                await asyncio.sleep(2 * DEADLINE)
            if fault == "drop":
                request.transport.abort()
            return web.json_response({"error": {"message": "Down."}}, status=503)
        await asyncio.sleep(0.1)
        usage = {"prompt_tokens": 40, "completion_tokens": 2}
        choice = {"index": 0, "delta" if body.get("stream") else "message": {"content": "refund"}}
        whole = json.dumps({"choices": [{**choice, "finish_reason": "stop"}], "usage": usage})
        if body.get("stream"):
            return web.Response(text=f"data: {whole}\n\ndata: [DONE]\n\n", content_type="text/event-stream")
        return web.json_response(text=whole)


async def ask(session, url, chance, outcomes):
    kind = chance.choice(["routed", "routed", "routed stream", "routed response", "passed", "passed stream"])
    messages = [*([SYSTEM] if "routed" in kind else []), {"role": "user", "content": ticket(chance)[0]}]
    path, field = ("responses", "input") if "response" in kind else ("chat/completions", "messages")
    leaves, body = (chance.random() < LEAVING_SHARE, {field: messages, "stream": "stream" in kind})
    try:
        async with (
            asyncio.timeout(0.05 if leaves else 2 * DEADLINE),
            session.post(f"{url}/{path}", json=body) as reply,
        ):
            text = await reply.text()
        is_answered = reply.ok and "refund" in text and reply.headers["x-polyroute-mode"] == kind.split()[0]
        outcomes["answered" if is_answered else f"LOST: {kind}, status {reply.status}"] += 1
    except (TimeoutError, aiohttp.ClientError) as error:
        outcomes["left" if leaves else f"LOST: {kind}, {type(error).__name__}"] += 1


def workers_of(proxy):
    """Its child processes, less loky's resource trackers."""
    return [child for child in proxy.children() if "resource_tracker" not in " ".join(child.cmdline())]


async def soak(listener, url, proxy, options):
    models, outcomes, chance, samples, kills = Models(), Counter(), random.Random(1), [], 0
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", models.reply)])
    await (runner := web.AppRunner(app, handler_cancellation=True, access_log=None)).setup()
    await web.SockSite(runner, listener).start()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        async with asyncio.TaskGroup() as clients:
            started = time.monotonic()
            for number in range(options.seconds * options.rate):
                seconds = number / options.rate
                await asyncio.sleep(started + seconds - time.monotonic())
                phase, within = divmod(seconds, PHASE_SECONDS)
                models.phase = PHASES[int(phase) % len(PHASES)] if within > DEADLINE else None
                clients.create_task(ask(session, url, chance, outcomes))
                if number and seconds % KILL_SECONDS == 0:
                    for worker in workers_of(proxy):
                        worker.kill()
                        kills += 1
                if seconds % 5 == 2:
                    samples.append((seconds, proxy.memory_info().rss / 1e6, proxy.num_fds()))
        async with session.get(url.replace("/v1", "/metrics")) as reply:
            metrics = await reply.text()
    await runner.cleanup()
    shown = (
        "polyroute_requests_in_progress",
        "polyroute_worker_restarts",
        'polyroute_audit_compared{language="all',
    )
    print(*(line for line in metrics.splitlines() if line.startswith(shown)), sep="\n")
    return outcomes, {**models.faults, "workers killed": kills}, np.array(samples)


def main():
    arguments = parser(__doc__, recordings=False)
    arguments.add_argument("--seconds", type=int, default=600)
    arguments.add_argument("--rate", type=int, default=10, help="requests a second")
    options = arguments.parse_args()
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        train(root := Path(folder))
        provider = ["provider=vllm", f"provider.base_url=http://127.0.0.1:{listener.getsockname()[1]}/v1"]
        settings = [
            f"provider.concurrency={DEADLINE * options.rate // 2}",
            f"deadline={DEADLINE}",
            "audit.share=0.05",
        ]
        command = [
            POLYROUTE,
            "serve",
            "router=latest",
            "port=0",
            *provider,
            *settings,
            "record=traffic.jsonl",
        ]
        with (root / "serve.log").open("w+") as log:
            proxy = psutil.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, cwd=root)
            try:
                url = proxy.stdout.readline().split()[-1]
                outcomes, faults, samples = asyncio.run(soak(listener, url, proxy, options))
            finally:
                proxy.terminate()
                proxy.wait()
            log.seek(0)
            lines = log.readlines()
    tracebacks = sum("Traceback" in line for line in lines)
    print(*(line for line in lines if not re.search("status=(200|499)", line)), sep="", file=sys.stderr)
    print_table("Requests", [dict(outcomes)])
    print_table("Faults", [{**faults, "tracebacks in the log": tracebacks}])
    fifths = [
        {
            "From second": f"{part[0, 0]:.0f}",
            "Most MB": f"{part[:, 1].max():.1f}",
            "Most files": f"{part[:, 2].max():.0f}",
        }
        for part in np.array_split(samples, 5)
    ]
    print_table("The proxy's process", fifths)
    sys.exit(tracebacks > 0 or any(outcome.startswith("LOST") for outcome in outcomes))


if __name__ == "__main__":
    main()
