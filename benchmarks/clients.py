"""Whether the openai, LangChain and LiteLLM clients get the same replies through the proxy as without it.

Run it with the Python of an environment that has `litellm` and `langchain-openai`.
"""

import argparse
import os
import sys
from functools import reduce
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.servers import OFFLINE, only_model, polyroute_proxy, upstream

MESSAGES = [{"role": "user", "content": "Meine Bestellung 48213 vom 12. März ist nicht angekommen"}]
REPLY = "Das tut mir leid. Ein <think> im Text bleibt stehen."
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOLS = [
    {"type": "function", "function": {"name": "look_up", "description": "An order", "parameters": SCHEMA}}
]


def as_data(reply, stream):
    """A reply or its chunks, less the field that the proxy adds and the time that LiteLLM stamps."""
    return [part.model_dump(exclude={"polyroute", "created"}) for part in (reply if stream else [reply])]


def ask_openai(url, stream, **tools):
    import openai

    client = openai.OpenAI(base_url=url, api_key="none")
    return as_data(
        client.chat.completions.create(model="model", messages=MESSAGES, stream=stream, **tools), stream
    )


def ask_langchain(url, stream, **tools):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(base_url=url, api_key="none", model="model").bind(**tools)
    reply = reduce(add, model.stream(MESSAGES)) if stream else model.invoke(MESSAGES)
    return reply.model_dump(exclude={"id"})


def ask_litellm(url, stream, **tools):
    import litellm

    reply = litellm.completion("openai/model", MESSAGES, api_base=url, api_key="none", stream=stream, **tools)
    return as_data(reply, stream)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("polyroute", help="the program, such as .venv/bin/polyroute")
    program = parser.parse_args().polyroute
    os.environ |= OFFLINE
    differences = 0
    with (
        TemporaryDirectory() as folder,
        upstream(0, [REPLY]) as direct,
        polyroute_proxy(program, Path(folder), *only_model(direct), "route=translate") as (proxied, _),
    ):
        for ask in (ask_openai, ask_langchain, ask_litellm):
            for name, tools in (("chat", {}), ("tools", {"tools": TOOLS})):
                for stream in (False, True):
                    without, through = (ask(url, stream, **tools) for url in (direct, proxied))
                    differences += without != through
                    verdict = "same" if without == through else f"DIFFERENT\n{without}\n{through}"
                    print(f"{ask.__name__.removeprefix('ask_')}, {name}{', streamed' * stream}: {verdict}")
    sys.exit(differences)


if __name__ == "__main__":
    main()
