"""A model that keeps its own bill, and replies in every way that real providers do."""

import json
import multiprocessing
import random
import threading
import time
from typing import NamedTuple

from tests.server import completion

# Processes to kill, which start in milliseconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.generation.test_billing", "polyroute.backends.connection"])
INPUT_PRICE, OUTPUT_PRICE = 2, 10
PRICES = {"input_price": INPUT_PRICE, "output_price": OUTPUT_PRICE}
# Seconds. A reply of the kind "late" takes longer.
TIMEOUT = 0.4
WITH_USAGE = (
    *("plain", "hidden thinking", "own key", "zero cost", "cost object", "cost string", "broken character"),
    *("no chance", "cut short", "empty", "filtered reply"),
)
WITHOUT_USAGE = ("no usage", "NaN usage", "zero tokens", "too deep")
UNDELIVERED = ("dropped", "late")
FREE = {
    "overloaded": (429, {"error": "slow down"}, {"Retry-After": "0"}),
    "broken": (500, b"oops", {}),
    "filtered prompt": (400, {"error": {"code": "content_filter"}}, {}),
}
KINDS = (*WITH_USAGE, *WITHOUT_USAGE, *UNDELIVERED, *FREE)


class Charge(NamedTuple):
    id: str
    kind: str
    path: str
    prompt: str
    dollars: float


def _body(kind, text, prompt_tokens, completion_tokens, dollars):
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    usage = {
        "hidden thinking": {**counts, "completion_tokens": 1, "total_tokens": sum(counts.values())},
        "own key": {
            **counts,
            "is_byok": True,
            "cost": dollars / 20,
            "cost_details": {"upstream_inference_cost": dollars * 19 / 20},
        },
        "zero cost": {**counts, "cost": 0},
        "cost object": {**counts, "cost": {"currency": "USD"}},
        "cost string": {**counts, "cost": str(dollars)},
        "no usage": None,
        "NaN usage": dict.fromkeys([*counts, "cost"], float("nan")),
        "zero tokens": dict.fromkeys(counts, 0),
    }.get(kind, counts)
    choice = {
        "cut short": completion("Answer: ", "abort"),
        "empty": completion(""),
        "filtered reply": {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
    }.get(kind, completion(f"{text} é. Answer: 7"))["choices"][0]
    if kind == "no chance":
        choice["logprobs"] = {"content": [{"token": "7", "logprob": float("-inf")}]}
    if kind == "too deep":
        choice["nested"] = json.loads("[" * 200 + "]" * 200)
    return {"choices": [choice], "usage": usage}


class BillingModel:
    """A server's `reply`. A prompt costs a token a byte, and `length` draws a reply's share of its limit."""

    def __init__(self, kinds=("plain",), seed=0, length=lambda chance: chance.random() ** 3):
        self.charges = []
        self._kinds, self._chance, self._length = kinds, random.Random(seed), length
        self.lock = threading.Lock()

    @property
    def bill(self):
        return sum(charge.dollars for charge in self.charges)

    def __call__(self, request):
        prompt_tokens = sum(len(message["content"].encode()) + 4 for message in request.body["messages"])
        with self.lock:
            kind = self._chance.choice(self._kinds)
            if kind in FREE:
                return FREE[kind]
            completion_tokens = max(1, int(self._length(self._chance) * request.body["max_tokens"]))
            dollars = (prompt_tokens * INPUT_PRICE + completion_tokens * OUTPUT_PRICE) / 1e6
            charge = Charge(f"reply-{len(self.charges)}", kind, request.path, request.prompt, dollars)
            self.charges.append(charge)
        if kind in UNDELIVERED:
            time.sleep(1.5 * TIMEOUT * (kind == "late"))
            return None
        body = {"id": charge.id, **_body(kind, charge.id, prompt_tokens, completion_tokens, dollars)}
        data = json.dumps(body, ensure_ascii=False).encode()
        return data.replace("é".encode(), b"\xc3") if kind == "broken character" else data
