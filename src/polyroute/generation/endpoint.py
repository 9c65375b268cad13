"""A model behind an OpenAI-compatible endpoint."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from polyroute.components import Component
from polyroute.errors import UserError
from polyroute.generation.backend import Backend, Generate


class Provider(Component):
    """Where a model is served. The key is read from the variable `api_key_env` and is kept nowhere else."""

    base_url: str = Field(pattern=r"^https?://[^/@?\s]+(/[^?\s]*)?$")
    name: str = "custom"
    api_key_env: str | None = None
    needs_key: bool = False
    concurrency: PositiveInt = 16
    requests_per_minute: PositiveFloat | None = None
    timeout: PositiveFloat = 600
    retries: NonNegativeInt = 5
    backoff: PositiveFloat = 1.0
    poll_url: str | None = None
    thinking_on: dict[str, Any] = {}
    thinking_off: dict[str, Any] = {}

    def key(self) -> str:
        key = os.environ.get(self.api_key_env or "", "").strip()
        if self.needs_key and not key:
            raise UserError(f"provider={self.name} needs an API key: export {self.api_key_env}=YOUR_KEY")
        if not (key.isascii() and key.isprintable()):
            raise UserError(f"{self.api_key_env} holds characters that no API key has. Set it again.")
        return key


class Endpoint(Backend):
    """`ids` lists the model's id at each provider, for config to choose from."""

    provider: Provider
    ids: dict[str, str] = {}
    thinking: bool | None = None
    top_p: float | None = Field(default=None, gt=0, le=1)
    seed: int | None = None
    extra_body: dict[str, Any] = {}

    @property
    def capacity(self) -> int:
        return self.provider.concurrency

    @property
    def _switch(self) -> dict[str, Any]:
        return {True: self.provider.thinking_on, False: self.provider.thinking_off, None: {}}[self.thinking]

    def check(self) -> None:
        self.provider.key()

    def settings(self) -> dict[str, Any]:
        optional = self.model_dump(include={"thinking", "top_p", "seed", "extra_body"}, exclude_defaults=True)
        return {**super().settings(), **optional, **({"switch": self._switch} if self._switch else {})}

    def body(self, messages: list[dict[str, Any]], overrides: dict[str, Any]) -> dict[str, Any]:
        sampling = self.model_dump(include={"max_tokens", "temperature", "top_p", "seed"})
        body = {"model": self.id, "messages": messages, **sampling, "logprobs": self.logprobs or None}
        return {
            name: value
            for name, value in {**body, **self._switch, **self.extra_body, **overrides}.items()
            if value is not None
        }

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Generate]:
        from polyroute.generation.connection import Connection

        async with Connection(self) as connection:
            yield connection.generate
