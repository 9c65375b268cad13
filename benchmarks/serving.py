"""The proxy's part of `speed`: routed, local and passed requests, against a scripted model on loopback.

The label routers learn from the demo's tickets, and are asked tickets that they have not seen. The default
router for recorded word problems is measured too, which reads long replies.
"""

import asyncio
import random
import time
from collections import Counter

import aiohttp
import orjson
import psutil

from benchmarks.common import POLYROUTE, imported, timed
from benchmarks.inputs import tickets
from benchmarks.servers import LITELLM_KEY, litellm_proxy, only_model, polyroute_proxy, upstream
from polyroute.store import Store

CLIENTS, REQUESTS, ROUNDS = 50, 300, 4
LATENCY = 0.02
TICKETS = random.Random(0).sample(tickets(), k=len(tickets()))
TRAINED, UNSEEN = TICKETS[:-REQUESTS], TICKETS[-REQUESTS:]
QUEUES = {row["ticket"]: row["queue"] for row in TICKETS}
PROMPT = f"Name the queue of the customer's ticket: {', '.join(sorted(set(QUEUES.values())))}."
COSTS = {"big": 1e-3, "small": 1e-4}
SMALL_MODELS_ERRORS = 0.12
ECONOMY = ["dataset=tickets", "routes=all", "reference=big/as_is", "policy=economy"]
# A baseline has no limits by language unless they are given, and no student.
NO_LANGUAGE_LIMITS, NO_STUDENT = "policy.language_tolerance=100", "student=null"


def request(message, prompt=PROMPT, model="big"):
    system = [{"role": "system", "content": prompt}] if prompt else []
    return {"model": model, "messages": [*system, {"role": "user", "content": message}]}


def label(body):
    """The ticket's queue. The small model gives a wrong one for a fixed share of the tickets."""
    ticket = body["messages"][-1]["content"]
    errs = body["model"] == "small" and random.Random(ticket).random() < SMALL_MODELS_ERRORS
    return "feedback" if errs else QUEUES[ticket]


def write_tickets(path):
    with path.open("wb") as file:
        for row in TRAINED:
            for model, cost in COSTS.items():
                body = request(row["ticket"], model=model)
                logged = {"request": body, "response": label(body), "language": row["language"], "cost": cost}
                file.write(orjson.dumps(logged) + b"\n")
    return path


def trained(program, folder, source, *overrides):
    """The override that serves what this program trains. A router that is already in the folder is kept."""
    router, root = folder / "run" / "router", f"paths.root={folder}"
    if not router.exists():
        timed([program, "import", f"path={source}", root])
        timed([program, "train", *overrides, "jobs=1", root, f"hydra.run.dir={router.parent}"])
    return f"router={router}"


async def send(url, bodies):
    """For each request, its route if it was routed, and otherwise the proxy's mode."""
    waiting, routes = list(enumerate(bodies)), [None] * len(bodies)

    async def client(session):
        while waiting:
            position, body = waiting.pop()
            async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as reply:
                await reply.read()
                mode = reply.headers.get("x-polyroute-mode", "passed")
                routes[position] = reply.headers["x-polyroute-route"] if mode == "routed" else mode

    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {LITELLM_KEY}"}) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return routes


def cpu_seconds(process):
    own = psutil.Process(process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children(recursive=True)))


def measured(name, case, proxy, bodies):
    """A row with the request rate, and the CPU time of the proxy and its workers. One round warms them up."""
    url, process = proxy
    routes, count = asyncio.run(send(url, bodies)), ROUNDS * len(bodies)
    started, cpu_before = time.perf_counter(), cpu_seconds(process)
    asyncio.run(send(url, ROUNDS * bodies))
    return {
        "": name,
        "request": case,
        "per second": f"{count / (time.perf_counter() - started):.0f}",
        "CPU per request": f"{1000 * (cpu_seconds(process) - cpu_before) / count:.1f} ms",
        "answered by": ", ".join(f"{route} {count}" for route, count in Counter(routes).most_common()),
    }


def passed_requests(model):
    return [request(row["ticket"], "Reply to the customer.", model) for row in UNSEEN]


def label_rows(name, program, root, url):
    """Only this version has a student. Its local requests are those that it answers, repeated."""
    source, has_student = write_tickets(root / "tickets.jsonl"), program == POLYROUTE
    bodies, served = [request(row["ticket"]) for row in UNSEEN], ["audit.share=0"]
    for model in COSTS:
        settings = {"provider": "vllm", "base_url": url, "id": model}
        served += [f"+models.{model}.{setting}={value}" for setting, value in settings.items()]
    folder = root / name / "labels"
    router = trained(
        program, folder, source, *ECONOMY, *([NO_LANGUAGE_LIMITS, NO_STUDENT] if has_student else [])
    )
    with polyroute_proxy(program, folder, router, *served) as proxy:
        yield measured(name, "routed label", proxy, bodies)
        yield measured(name, "passed", proxy, passed_requests("big"))
    if has_student:
        folder = root / name / "student"
        router = trained(program, folder, source, *ECONOMY, NO_LANGUAGE_LIMITS)
        with polyroute_proxy(program, folder, router, *served) as proxy:
            routes = asyncio.run(send(proxy[0], bodies))
            local = [body for body, route in zip(bodies, routes, strict=True) if route == "student"]
            yield measured(name, "label, with a student", proxy, bodies)
            yield measured(name, "local", proxy, random.Random(0).choices(local, k=REQUESTS))


def reasoning_rows(programs, root, recordings):
    """`policy=verify` on recorded word problems. The model gives recorded replies in turn."""
    [(model, dataset)] = imported(recordings, root)
    shards = Store(root / "store").select(model, dataset)
    recorded = [pair for (route, _), shard in shards.items() for pair in shard.read().rows.values()]
    recorded = random.Random(0).sample(recorded, REQUESTS)
    bodies = [
        request(example.question.text, None) | {"polyroute": {"task": example.question.task}}
        for example, _ in recorded
    ]
    # A router that fell back would score nothing and make one call, and so compare as far too quick.
    data = ["model=recorded", f"model.name={model}", "dataset=recorded", f"dataset.name={dataset}"]
    data.append("policy.fallback=false")
    with upstream(LATENCY, [response.text for _, response in recorded]) as url:
        for name, program in programs.items():
            folder = root / name / "reasoning"
            router = trained(program, folder, recordings, *data)
            with polyroute_proxy(program, folder, router, *only_model(url)) as proxy:
                yield measured(name, "routed reasoning", proxy, bodies)


def proxy_rows(programs, root, recordings, litellm=None):
    """A row for each program and kind of request. `recordings` are one model's responses to one dataset."""
    root.mkdir(parents=True)
    with upstream(LATENCY, label) as url:
        for name, program in programs.items():
            yield from label_rows(name, program, root, url)
        if litellm:
            with litellm_proxy(litellm, url, root) as proxy:
                yield measured("LiteLLM", "passed", proxy, passed_requests("model"))
    yield from reasoning_rows(programs, root, recordings)
