"""The real proxy for a test, and an upstream that can stream, stall, and tell when a call is dropped."""

import json
import os
import select
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families

from polyroute import Endpoint, Router
from polyroute.serving.app import create_app
from polyroute.serving.service import Service
from polyroute.serving.settings import Settings
from polyroute.training.saving import router_file
from tests import toy
from tests.conftest import POLYROUTE
from tests.server import Handler, Request, Server
from tests.toy import QUESTION

KEY = "proxy-key-0123456789"
EVERYDAY = "Meine Bestellung 48213 vom 12. März ist nicht angekommen"
# Scripted in place of a reply: the upstream says nothing until its client hangs up.
STALL = object()
HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
# One for all tests, since making a client takes longer than most requests.
_HTTP = httpx2.Client(timeout=30, limits=httpx2.Limits(max_keepalive_connections=0))


def sse(delta=None, finish_reason=None, **fields):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return f"data: {json.dumps({'id': 'upstream', 'choices': choices, **fields})}\n\n".encode()


class _LiveHandler(Handler):
    def do_POST(self):
        server = self.server
        if server.parts is None:
            return super().do_POST()
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(Request(self.path, body, {}, time.monotonic()))
        self.close_connection = True
        if server.parts[0] is not STALL:
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
        for part in [*server.parts, b""]:
            if part is None:
                break
            if part is STALL:
                server.dropped += select.select([self.connection], [], [], 30)[0]
                break
            if isinstance(part, threading.Event):
                if not part.wait(10):
                    break
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        return None


class LiveServer(Server):
    """With `parts` it streams them: bytes, an `Event` to wait for, `STALL`, or None to break off."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _LiveHandler
        self.parts, self.dropped = None, []


def wait_until(condition):
    ends = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < ends
        time.sleep(0.01)


def client_of(url):
    return openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, http_client=_HTTP)


def chat(client, text=QUESTION, before=(), model=openai.omit, **options):
    messages = [*before, {"role": "user", "content": text}]
    return client.chat.completions.create(model=model, messages=messages, **options)


def post(client, text=EVERYDAY, path="chat/completions", **fields):
    body = {"messages": [{"role": "user", "content": text}], **fields}
    return _HTTP.post(f"{client.base_url}{path}", content=json.dumps(body), headers=HEADERS)


def get(client, path, headers=HEADERS):
    return _HTTP.get(str(client.base_url.join(path)), headers=headers)


def metric(client, name, **labels):
    """The sum of the series that have these labels; None if there is none."""
    families = text_string_to_metric_families(get(client, "/metrics").text)
    samples = [each for family in families for each in family.samples if each.name == f"polyroute_{name}"]
    values = [each.value for each in samples if labels.items() <= each.labels.items()]
    return sum(values) if values else None


def trained(rows, routes, policy, *overrides, **loading):
    """A router that is fitted to all the rows, with no run around it."""
    with TemporaryDirectory() as folder:
        loader = replace(toy.loader(Path(folder), rows, routes), **loading)
        dataset, recipe = loader.load("toy"), toy.recipe(policy, "linear", *overrides)
        fit = recipe.fit(dataset.data).with_baselines(dataset.data)
        return Router(router_file([dataset], loader.features, fit, prices=loader.prices))


@cache
def sums_router():
    """It asks `native` and `translate` of one model, and believes the reply that does not hedge."""
    return trained(toy.rows(40, routes=toy.ROUTES[:2]), toy.ROUTES[:2], "verify", "policy.fallback=false")


@contextmanager
def proxy(router, upstream, provider=None, root=None, key=KEY, **settings):
    """The proxy in a thread, as a client of it. `upstream` is a server, or by model one with its price.

    By default a token costs $1 a million, so a usual call $0.00015. Random audits would upset the counts
    of calls, so they are off unless `audit` is given.
    """

    def endpoint(name, id, server, price):
        address = {"base_url": server.url, **(provider or {})}
        return Endpoint(id=id, name=name, provider=address, input_price=price, output_price=price)

    if isinstance(upstream, dict):
        endpoints = {name: endpoint(name, f"{name}-id", *each) for name, each in upstream.items()}
    else:
        endpoints = endpoint("toy", "the-id", upstream, 1)
    settings.setdefault("audit", {"share": 0})
    app = create_app(router, endpoints, key, settings=Settings(**settings), root=root, source="the/router")
    with Service(app, "127.0.0.1", 0, deadline=0, served="") as service:
        yield client_of(service.url)


@contextmanager
def serve_command(root, *overrides, stderr=None, **environment):
    """`polyroute serve` in a process of its own: that process, and the base URL."""
    command = [POLYROUTE, "serve", "port=0", *overrides, f"paths.root={root}"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=os.environ | environment
    ) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.terminate()
