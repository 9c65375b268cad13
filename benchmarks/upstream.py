"""An OpenAI-compatible server on loopback that replies after a fixed time, in a process of its own."""

import asyncio
import json
import multiprocessing
import socket
import time
from contextlib import contextmanager
from itertools import cycle
from urllib.request import urlopen

from aiohttp import web


def _serve(listener, latency, replies):
    texts, times = cycle(replies), []

    async def chat(request):
        arrived = time.perf_counter()
        await request.read()
        await asyncio.sleep(latency)
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": next(texts)},
            "finish_reason": "stop",
        }
        times.append((arrived, time.perf_counter()))
        return web.json_response(
            {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 300}}
        )

    async def rate(_):
        return web.json_response([len(times), len(times) / (times[-1][1] - min(times)[0])])

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/rate", rate)])
    web.run_app(app, sock=listener, print=None, backlog=1024)


@contextmanager
def upstream(latency, replies):
    """Its base URL."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(listener, latency, replies)
        )
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()


def served(url):
    """The number of requests, and how many per second from the first request to the last reply."""
    with urlopen(f"{url}/rate") as reply:
        return json.load(reply)
