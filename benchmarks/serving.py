"""The time that a decision takes, and the proxy under 100 concurrent clients."""

import asyncio
import random
import subprocess
import time
from tempfile import mkdtemp

import numpy as np
import openai

from benchmarks.common import POLYROUTE, imported, parser, print_table, timed
from benchmarks.upstream import upstream
from polyroute import Router
from polyroute.store import Store

CLIENTS, REQUESTS_EACH, LATENCY = 100, 10, 0.5


def percentiles(seconds):
    median, tail = 1000 * np.percentile(seconds, [50, 99])
    return {"count": len(seconds), "median": f"{median:.1f} ms", "99th percentile": f"{tail:.1f} ms"}


async def load(url, questions):
    times, errors = [], []

    async def client(api):
        for question in random.sample(questions, REQUESTS_EACH):
            started = time.perf_counter()
            details = {"polyroute": {"task": question.task}}
            try:
                messages = [{"role": "user", "content": question.text}]
                reply = await api.chat.completions.create(model="any", messages=messages, extra_body=details)
                errors.extend(reply.polyroute.get("missing", ()))
            except openai.APIError as error:
                errors.append(error)
            times.append(time.perf_counter() - started)

    transport = openai.DefaultAioHttpClient()
    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, http_client=transport) as api:
        await api.models.list()
        started = time.perf_counter()
        await asyncio.gather(*(client(api) for _ in range(CLIENTS)))
    return {
        **percentiles(times),
        "errors": str(len(errors)),
        "per second": f"{len(times) / (time.perf_counter() - started):.0f}",
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="gpt35")
    arguments.add_argument("--dataset", default="mgsm")
    options = arguments.parse_args()
    imported(options.recordings, options.root)
    output, root = mkdtemp(prefix="serving-", dir=options.root), f"paths.root={options.root}"
    data = [
        "model=recorded",
        f"model.name={options.model}",
        "dataset=recorded",
        f"dataset.name={options.dataset}",
    ]
    timed([POLYROUTE, "train", *data, "split=kfold", root, f"hydra.run.dir={output}"])
    router, asked = Router.load(output), {}
    for (route, _), shard in Store(options.root / "store").select(options.model, options.dataset).items():
        for example, response in shard.read().rows.values() if route in router.routes else ():
            asked.setdefault(example.question, {})[route] = response.text
    router.warm_up()
    times = []
    for question, responses in asked.items():
        started = time.perf_counter()
        router.choose(question, responses=responses)
        times.append(time.perf_counter() - started)
    rows = [{"": "Router.choose", **percentiles(times)}]

    with upstream(LATENCY, [text for responses in asked.values() for text in responses.values()]) as url:
        model = [
            "model=llama",
            "provider=vllm",
            f"provider.base_url={url}",
            f"provider.concurrency={2 * CLIENTS}",
        ]
        command = [POLYROUTE, "serve", f"router={output}", "port=0", *model, root]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                result = asyncio.run(load(proxy.stdout.readline().split()[-1], list(asked)))
            finally:
                proxy.terminate()
    print_table("Serving", [*rows, {"": f"{CLIENTS} clients, upstream at {LATENCY} s", **result}])


if __name__ == "__main__":
    main()
