"""The servers that benchmarks start on loopback: a scripted model, polyroute's proxy and LiteLLM's."""

import asyncio
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import cycle
from urllib.request import urlopen

from aiohttp import web

TOKEN_SECONDS = 0.002
# LiteLLM otherwise fetches these when it is imported or started.
_LITELLM_FILES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_FILES} | {
    "LITELLM_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_OFFLINE": "1",
}
LITELLM_KEY = "sk-benchmark-on-loopback-only"


def _completion(text, body):
    with_tool_call = "tools" in body
    call = {"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": '{"order": 7}'}}
    message = {"content": None, "tool_calls": [call]} if with_tool_call else {"content": text}
    choice = {
        "index": 0,
        "message": {"role": "assistant", **message},
        "finish_reason": "tool_calls" if with_tool_call else "stop",
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 300, "total_tokens": 400}
    heading = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": body.get("model", "model"),
    }
    return {**heading, "choices": [choice], "usage": usage}


async def _stream(request, whole):
    """A completion as events: its text word by word, or its tool call."""
    [choice] = whole["choices"]
    words = re.findall(r"\s*\S+", choice["message"]["content"] or "")
    deltas = [{"content": word} for word in words]
    deltas += [{"tool_calls": [{"index": 0, **call}]} for call in choice["message"].get("tool_calls", ())]
    deltas[0]["role"] = "assistant"
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)
    for delta in [*deltas, {}]:
        part = {"index": 0, "delta": delta, "finish_reason": None if delta else choice["finish_reason"]}
        chunk = {**whole, "object": "chat.completion.chunk", "choices": [part], "usage": None}
        await reply.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await asyncio.sleep(TOKEN_SECONDS)
    await reply.write_eof(b"data: [DONE]\n\n")
    return reply


def _serve(listener, latency, replies):
    texts, times = None if callable(replies) else cycle(replies), []

    async def chat(request):
        arrived = time.perf_counter()
        body = await request.json()
        await asyncio.sleep(latency)
        whole = _completion(next(texts) if texts else replies(body), body)
        times.append((arrived, time.perf_counter()))
        return await _stream(request, whole) if body.get("stream") else web.json_response(whole)

    async def rate(_):
        return web.json_response([len(times), len(times) / (times[-1][1] - min(times)[0])])

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/rate", rate)])
    web.run_app(app, sock=listener, print=None, backlog=1024)


@contextmanager
def upstream(latency, replies):
    """The base URL of a model that gives `replies` in turn, or what that function gives for a request."""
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


@contextmanager
def _running(command, **options):
    with subprocess.Popen([str(part) for part in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def only_model(upstream_url):
    """The overrides that send a router's only model to that URL."""
    return ["model=llama", "model.id=model", "provider=vllm", f"provider.base_url={upstream_url}"]


@contextmanager
def polyroute_proxy(program, folder, *overrides):
    """Its base URL and its process. Its log goes to a file in the folder."""
    command = [program, "serve", "port=0", *overrides, f"paths.root={folder}"]
    with (
        (folder / "serve.log").open("w") as log,
        _running(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        if not (line := process.stdout.readline()):
            sys.exit(f"{program} did not start: see {log.name}.")
        yield re.search(r"http://\S+", line)[0], process


@contextmanager
def litellm_proxy(program, upstream_url, folder):
    """Its base URL and its process, with its default settings and one model, called `model`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config, url = folder / "litellm.yaml", f"http://127.0.0.1:{port}"
    parameters = f"{{model: openai/model, api_base: '{upstream_url}', api_key: none}}"
    config.write_text(f"model_list: [{{model_name: model, litellm_params: {parameters}}}]\n")
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", port]
    environment = os.environ | OFFLINE | {"LITELLM_MASTER_KEY": LITELLM_KEY}
    with (
        (folder / "litellm.log").open("w") as log,
        _running(command, stdout=log, stderr=log, env=environment) as process,
    ):
        while process.poll() is None:
            with suppress(OSError), urlopen(f"{url}/health/liveliness"):
                break
            time.sleep(0.5)
        else:
            sys.exit(f"{program} did not start: see {log.name}.")
        yield f"{url}/v1", process
