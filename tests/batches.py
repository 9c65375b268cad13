"""A provider's Batch API, in OpenAI's shape and OpenRouter's, as the `reply` of a test server."""

import json
import random
import re
import threading
from copy import deepcopy
from email import message_from_bytes, policy

from tests.billing import BillingModel
from tests.server import Request

ENDED = ("completed", "failed", "expired", "cancelled")


def result_line(model, custom_id, body):
    """What a model of tests/server.py says to one request of a batch."""
    result = model(Request("batch", body, {}, 0))
    status, body, _ = result if isinstance(result, tuple) else (200, result, {})
    if isinstance(body, bytes):
        body = json.loads(body) if body.startswith(b"{") else {"error": body.decode()}
    return {"custom_id": custom_id, "response": {"status_code": status, "body": body}, "error": None}


class BatchProvider:
    """A batch ends when it is polled after `polls` others, as `ending` says; None leaves it running.

    An expired or cancelled one has finished half of its requests. `model` answers them, and live ones too.
    """

    def __init__(self, model=None, polls=0):
        self.model, self.polls = model or BillingModel(), polls
        self.ending = lambda batch: "completed"
        self.files, self.batches, self.requests = {}, {}, {}
        self.deleted, self._polled, self._lock = set(), {}, threading.Lock()

    def copy(self):
        """One that goes on from the same state."""
        return deepcopy(self, {id(self._lock): threading.Lock(), id(self.model.lock): threading.Lock()})

    @property
    def bill(self):
        return sum(charge.dollars / (2 if charge.path == "batch" else 1) for charge in self.model.charges)

    def __call__(self, request):
        path = request.path.partition("?")[0].removeprefix("/v1")
        if path == "/chat/completions":
            return self.model(request)
        with self._lock:
            if path == "/files":
                return self._upload(request)
            if path == "/batches":
                listed = [{**batch, "results": None} for batch in reversed(self.batches.values())]
                return self._create(request.body) if request.body else {"data": listed, "has_more": False}
            kind, name, action = re.fullmatch(r"/(\w+)/([^/]+)/?(\w*)", path).groups()
            if name not in (self.files if kind == "files" else self.batches):
                return 404, {"error": {"message": "No such thing"}}, {}
            if request.method == "DELETE":
                self.deleted.add(name)
                return {"id": name, "deleted": True}
            return self.files[name] if kind == "files" else self._report(self.batches[name], action)

    def _upload(self, request):
        head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
        form = {p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts}
        assert form["purpose"] == b"batch"
        return {"id": self._add_file(form["file"]), "object": "file"}

    def _add_file(self, content):
        self.files[name := f"file-{len(self.files)}"] = content
        return name

    def _create(self, body):
        if "requests" in body:
            assert list(body)[-1] == "requests" and all("provider" not in r["body"] for r in body["requests"])
            requests = body["requests"]
        else:
            requests = list(map(json.loads, self.files[body["input_file_id"]].splitlines()))
            assert body["completion_window"] == "24h"
            assert {(each["method"], each["url"]) for each in requests} == {("POST", body["endpoint"])}
        ids = [each["custom_id"] for each in requests]
        assert len(set(ids)) == len(ids) and all(re.fullmatch(r"[\w-]{1,64}", each) for each in ids)
        name, counts = f"batch_{len(self.batches)}", {"total": len(ids), "completed": 0, "failed": 0}
        given = {key: value for key, value in body.items() if key != "requests"}
        self.batches[name] = {**given, "id": name, "status": "validating", "request_counts": counts}
        self.requests[name], self._polled[name] = requests, 0
        return self.batches[name]

    def _report(self, batch, action):
        self._polled[batch["id"]] += 1
        if action == "cancel":
            batch["status"] = "cancelling"
        elif batch["status"] == "cancelling":
            self._end(batch, "cancelled")
        elif batch["status"] not in ENDED:
            status = self._polled[batch["id"]] > self.polls and self.ending(batch)
            self._end(batch, status) if status else batch.update(status="in_progress")
        return batch

    def _end(self, batch, status):
        requests = self.requests[batch["id"]]
        is_inline = "input_file_id" not in batch
        done = {"completed": len(requests), "failed": 0}.get(status, 0 if is_inline else len(requests) // 2)
        lines = [result_line(self.model, each["custom_id"], each["body"]) for each in requests[:done]]
        random.Random(0).shuffle(lines)
        batch.update(status=status, request_counts={"total": len(requests), "completed": done, "failed": 0})
        if is_inline:
            batch["results"] = lines if status == "completed" else None
            return
        dropped = {"response": None, "error": {"code": f"batch_{status}", "message": "Not run."}}
        errors = [
            {"custom_id": each["custom_id"], **dropped} for each in requests[done:] if status != "failed"
        ]
        errors += [line for line in lines if line["response"]["status_code"] != 200]
        output = [line for line in lines if line["response"]["status_code"] == 200]
        for name, own in (("output_file_id", output), ("error_file_id", errors)):
            content = "".join(json.dumps(line) + "\n" for line in own).encode()
            batch[name] = self._add_file(content) if own else None
