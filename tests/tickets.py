"""An application that sorts short tickets, a router that learned from its log, and its two models."""

import json
import random
from contextlib import contextmanager
from functools import cache

from polyroute.money import Price, Prices
from tests.proxy import LiveServer, trained
from tests.server import completion

SYSTEM = {"role": "system", "content": "You sort support tickets of a shop. Reply with the topic only."}
TICKETS = {
    "de": {"billing": "Rechnung {} wurde doppelt abgebucht", "refund": "Ich möchte das Geld für {} zurück"},
    "es": {"billing": "La factura {} está mal, por favor", "refund": "Quiero que me devuelvan el pedido {}"},
    "zh": {"billing": "我的账单{}有问题", "refund": "订单{}请退款，谢谢"},
}
TICKET = TICKETS["de"]["refund"].format(48213)
SCHEMA = {"type": "object", "properties": {"topic": {"enum": ["billing", "refund"]}}, "required": ["topic"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "ticket", "schema": SCHEMA}}
ROUTES = ("cheap/as_is", "dear/as_is")
PRICES = {"cheap": 1, "dear": 10}
REPLIES = {"label": str, "json": lambda topic: json.dumps({"topic": topic})}


def rows(task):
    """The cheap model differs on one ticket in a hundred."""
    made, chance = [], random.Random(0)
    for number in range(240):
        language, topic = chance.choice(list(TICKETS)), chance.choice(["billing", "refund"])
        text = TICKETS[language][topic].format(1000 + number)
        request = {"messages": [SYSTEM, {"role": "user", "content": text}]}
        request |= {"response_format": FORMAT} if task == "json" else {}
        place = {"dataset": "toy", "id": number, "language": language, "task": task, "strategy": "as_is"}
        place |= {"options": ["billing", "refund"]} if task == "label" else {}
        for model in PRICES:
            said = "billing" if model == "cheap" and number % 100 == 0 else topic
            usage = {"prompt_tokens": 100, "completion_tokens": 50}
            made.append(
                {**place, **usage, "model": model, "request": request, "response": REPLIES[task](said)}
            )
    return made


@cache
def router(task="label"):
    prices = Prices({model: Price(input=price, output=price) for model, price in PRICES.items()})
    limits = "policy.max_disagreement=0.1", "policy.max_calls=1"
    return trained(rows(task), ROUTES, "economy", *limits, reference=ROUTES[1], prices=prices)


@contextmanager
def models(task="label"):
    """The two servers, which both say `refund`, and the mapping that `proxy` takes."""
    with LiveServer() as cheap, LiveServer() as dear:
        for name, server in (("cheap", cheap), ("dear", dear)):
            server.script({"id": name, **completion(REPLIES[task]("refund"))})
        yield cheap, dear, {"cheap": (cheap, PRICES["cheap"]), "dear": (dear, PRICES["dear"])}
