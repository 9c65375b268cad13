"""An OpenAI-compatible server on loopback, whose replies a test scripts."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    path: str
    body: dict
    headers: dict
    time: float
    method: str = "POST"

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 50}}


def replay(rows):
    """Answers a prompt with the recorded response to the question in it."""
    recorded = {(row["question"].strip(), row["strategy"]): row["response"] for row in rows}

    def reply(request):
        marks = {
            "<translation>": "translate",
            "English translation:": "translate",
            "without translating": "sel_trans",
        }
        strategy = next((name for mark, name in marks.items() if mark in request.prompt), "native")
        return next(
            text for (asked, name), text in recorded.items() if name == strategy and asked in request.prompt
        )

    return reply


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_form = headers.get("content-type", "").startswith("multipart/")
        sent = raw if is_form else json.loads(raw or "{}")
        request = Request(self.path, sent, headers, time.monotonic(), self.command)
        server.requests.append(request)
        result = server.reply(request)
        if result is None:
            self.close_connection = True
            return
        status, body, headers = result if isinstance(result, tuple) else (200, result, {})
        body = completion(body) if isinstance(body, str) else body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {
                "content-type": "application/json",
                "content-length": len(data),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`reply` maps a request to a text, a body, (status, body, headers), or None to drop the connection."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.reply = lambda request: "Answer: 7"

    def script(self, *replies):
        """These in turn, and then the last for good."""
        left = list(replies)
        self.reply = lambda request: left.pop(0) if len(left) > 1 else left[0]

    def handle_error(self, *_):
        """A client that was killed is no error of the server's."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
