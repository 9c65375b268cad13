"""The time that a decision takes, the delay that passing through adds, and throughput under 100 clients."""

import asyncio
import json
import random
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import numpy as np
import openai
import psutil

from benchmarks.common import POLYROUTE, imported, parser, print_table, timed
from benchmarks.proxies import LITELLM_KEY, litellm_proxy, polyroute_proxy
from benchmarks.upstream import upstream
from polyroute.store import Store

CLIENTS, REQUESTS_EACH, LATENCY = 100, 5, 0.5
ROUNDS, DECISIONS = 3, 500
STREAMS, FIRST_TOKEN_LATENCY = 200, 0.02
EVERYDAY = "Meine Bestellung 48213 vom 12. März ist nicht angekommen"
# Run by each version's own Python, on the folder of a router and a file of questions with their responses.
TIME_DECISIONS = """
import json, sys, time
from polyroute import Router
router, seconds = Router.load(sys.argv[1]), []
router.warm_up()
for row in json.load(open(sys.argv[2])):
    started = time.process_time()
    router.choose(**row)
    seconds.append(time.process_time() - started)
print(json.dumps(seconds))
"""


def percentiles(seconds):
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return {"count": len(seconds), "median": f"{median:.1f} ms", "99th percentile": f"{tail:.1f} ms"}


def recorded_questions(options):
    """The arguments of `Router.choose` for each recorded question."""
    imported(options.recordings, options.root)
    responses = {}
    for (route, _), shard in Store(options.root / "store").select(options.model, options.dataset).items():
        for example, response in shard.read().rows.values() if route in ("native", "translate") else ():
            responses.setdefault(example.question, {})[route] = response.text
    details = ("language", "task", "options", "context")
    return [
        {"question": question.text, "responses": own, **{name: getattr(question, name) for name in details}}
        for question, own in responses.items()
    ]


def trained(program, folder, options):
    """The default router, as this program trains it. One that is already in the folder is kept."""
    router, root = folder / "run" / "router", f"paths.root={folder}"
    if not router.exists():
        timed([program, "import", f"path={options.recordings}", root])
        data = [
            "model=recorded",
            f"model.name={options.model}",
            "dataset=recorded",
            f"dataset.name={options.dataset}",
        ]
        # A router that fell back would score nothing and make one call, and so compare as far too quick.
        timed(
            [
                program,
                "train",
                *data,
                "split=kfold",
                "policy.fallback=false",
                "jobs=1",
                root,
                f"hydra.run.dir={router.parent}",
            ]
        )
    return router


def decision_times(program, router, questions):
    (file := router.parent / "questions.json").write_text(json.dumps(questions))
    command = [Path(program).with_name("python"), "-c", TIME_DECISIONS, router, file]
    return json.loads(subprocess.check_output(command))


async def load(url, process, questions):
    times, errors, chance = [], [], random.Random(0)

    async def client(api):
        for question in chance.sample(questions, REQUESTS_EACH):
            started = time.perf_counter()
            details = {"polyroute": {"task": question["task"]}}
            try:
                messages = [{"role": "user", "content": question["question"]}]
                reply = await api.chat.completions.create(model="any", messages=messages, extra_body=details)
                errors.extend(reply.polyroute.get("missing", ()))
            except openai.APIError as error:
                errors.append(error)
            times.append(time.perf_counter() - started)

    def cpu_seconds():
        """Those of the proxy's own process, and of its workers together."""
        own = psutil.Process(process.pid)
        return np.array([sum(own.cpu_times()[:2]), sum(sum(each.cpu_times()[:2]) for each in own.children())])

    transport = openai.DefaultAioHttpClient()
    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, http_client=transport) as api:
        await api.models.list()
        started, cpu_before = time.perf_counter(), cpu_seconds()
        await asyncio.gather(*(client(api) for _ in range(CLIENTS)))
    return {
        **percentiles(times),
        "errors": str(len(errors)),
        "per second": f"{len(times) / (time.perf_counter() - started):.0f}",
        "CPU per request, proxy + workers": "{:.1f} + {:.1f} ms".format(
            *1000 * (cpu_seconds() - cpu_before) / len(times)
        ),
    }


async def first_token_times(urls):
    """By name, the seconds to each stream's first token. The servers take turns; ten streams warm up."""
    body = {"stream": True, "messages": [{"role": "user", "content": EVERYDAY}]}
    times = {name: [] for name in urls}
    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {LITELLM_KEY}"}) as session:
        for _ in range(10 + STREAMS):
            for name, url in urls.items():
                started = time.perf_counter()
                async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as reply:
                    await reply.content.readuntil(b"Gern")
                    times[name].append(time.perf_counter() - started)
                    await reply.read()
                await asyncio.sleep(0.02)  # A server's work after one reply must not delay the next.
    return {name: seconds[10:] for name, seconds in times.items()}


def first_token_rows(programs, routers, folders, litellm):
    with ExitStack() as stack:
        direct = stack.enter_context(upstream(FIRST_TOKEN_LATENCY, ["Gern helfe ich Ihnen."]))
        proxies = {
            name: polyroute_proxy(program, direct, folders[name], f"router={routers[name]}")
            for name, program in programs.items()
        }
        proxies |= {"LiteLLM": litellm_proxy(litellm, direct, folders["polyroute"])} if litellm else {}
        urls = {"no proxy": direct} | {name: stack.enter_context(each)[0] for name, each in proxies.items()}
        times = asyncio.run(first_token_times(urls))
    base = np.median(times["no proxy"])
    return [
        {"": name, **percentiles(seconds), "added": f"{1000 * (np.median(seconds) - base):.1f} ms"}
        for name, seconds in times.items()
    ]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="gpt35")
    arguments.add_argument("--dataset", default="mgsm")
    arguments.add_argument(
        "--baseline", metavar="PROGRAM", help="another version's polyroute, to compare with"
    )
    arguments.add_argument("--litellm", metavar="PROGRAM", help="LiteLLM's proxy, to compare with")
    options = arguments.parse_args()
    programs = {"polyroute": POLYROUTE} | ({"baseline": options.baseline} if options.baseline else {})
    folders = {name: (options.root / "serving" / name).resolve() for name in programs}
    routers = {name: trained(program, folders[name], options) for name, program in programs.items()}
    questions = random.Random(0).sample(recorded_questions(options), DECISIONS)

    times = {name: decision_times(program, routers[name], questions) for name, program in programs.items()}
    print_table("Router.choose, CPU time", [{"": name, **percentiles(each)} for name, each in times.items()])

    rows, replies = [], [text for question in questions for text in question["responses"].values()]
    with ExitStack() as stack:
        url, proxies = stack.enter_context(upstream(LATENCY, replies)), {}
        for name, program in programs.items():
            overrides = f"router={routers[name]}", f"provider.concurrency={2 * CLIENTS}"
            proxies[name] = stack.enter_context(polyroute_proxy(program, url, folders[name], *overrides))
        for _ in range(ROUNDS):  # In turns, so that the machine's other work weighs on both.
            rows += [{"": name, **asyncio.run(load(*proxy, questions))} for name, proxy in proxies.items()]
    print_table(f"Routed: {CLIENTS} clients, upstream at {LATENCY} s", rows)

    rows = first_token_rows(programs, routers, folders, options.litellm)
    print_table("Passed through: time to the first token", rows)


if __name__ == "__main__":
    main()
