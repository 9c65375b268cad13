"""Where a model is served, and how that server wants to be asked."""

import os
import re
from typing import Any, Literal, Self
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from polyroute.backends.masking import KeyMask
from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.base.json_values import mapping


def _header_value(variable: str | None) -> str:
    value = os.environ.get(variable or "", "").strip()
    if not (value.isascii() and value.isprintable()):
        raise UserError(f"{variable} holds characters that no API key or header has. Set it again.")
    return value


class Provider(Component):
    """A server's address, limits and dialect. Its key is read from `api_key_env`, and never stored.

    conf/provider/base.yaml explains each field.
    """

    base_url: str = Field(pattern=r"^https?://[^/@?\s]+(/[^?\s]*)?(\?api-version=[\w.-]+)?$")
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
    hides_reasoning: bool = False
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    responses_api: Literal["stateful", "stateless"] | None = "stateful"
    no_temperature: str | None = None
    api_version: str | None = None
    key_header: str | None = None
    header_envs: dict[str, str] = {}
    context_tokens: PositiveInt | None = None
    max_reply_megabytes: PositiveFloat = 32
    require_parameters: bool = False
    hosts: list[str] = []
    quantizations: list[str] = []
    thinks_by_default: str | None = None
    no_thinking_on: str | None = None
    always_thinks: str | None = None
    developer_role: Literal["developer", "system"] = "developer"
    priced_cache: str | None = None
    batch: bool = False
    batch_api: Literal["openai", "openrouter", "vllm"] | None = "openai"
    batch_price: float = Field(default=0.5, gt=0, le=1)
    batch_requests: PositiveInt = 50_000
    batch_megabytes: PositiveFloat = 200

    @model_validator(mode="after")
    def _has_batches(self) -> Self:
        if self.batch and self.batch_api is None:
            raise UserError(
                f"provider={self.name} has no Batch API that polyroute can use. Leave out "
                "provider.batch=true, or buy the model through provider=openrouter."
            )
        if self.batch and self.quantizations:
            raise UserError("A batch cannot choose provider.quantizations. Pin provider.hosts, or buy live.")
        return self

    @field_validator("hosts", "quantizations", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("no_temperature", "thinks_by_default", "no_thinking_on", "always_thinks", "priced_cache")
    @classmethod
    def _compiles(cls, pattern: str | None, field: ValidationInfo) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise UserError(f"provider.{field.field_name} is no regular expression: {error}.") from None
        return pattern

    def key(self) -> str:
        key = _header_value(self.api_key_env)
        if self.needs_key and not key:
            raise UserError(f"provider={self.name} needs an API key: export {self.api_key_env}=YOUR_KEY")
        return key

    @property
    def is_hosted(self) -> bool:
        """Whether it may bill for requests: it is a hosted preset, or is sent a key over HTTPS."""
        return self.needs_key or (self.base_url.startswith("https:") and bool(self.key()))

    def mask(self) -> KeyMask:
        return KeyMask(self.key())

    def url(self, path: str) -> str:
        """The address of a path, such as `chat/completions`."""
        base, _, query = self.base_url.partition("?")
        query = urlencode({"api-version": self.api_version}) if self.api_version else query
        return f"{base.rstrip('/')}/{path}" + (f"?{query}" if query else "")

    def headers(self) -> dict[str, str]:
        """The key, and those of `header_envs` that are set. No other variable reaches the server."""
        key = self.key()
        named = {header: _header_value(variable) for header, variable in self.header_envs.items()}
        if self.key_header:
            named[self.key_header] = key
        return {"Authorization": f"Bearer {key or 'none'}", **{name: v for name, v in named.items() if v}}

    def proxy(self) -> str | None:
        """The HTTP proxy that the environment names for this server."""
        address, proxies = urlsplit(self.base_url), getproxies()
        return None if proxy_bypass(address.netloc) else proxies.get(address.scheme) or proxies.get("all")

    def with_hosts(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request with OpenRouter's field `provider`, if this limits the hosts that may serve it."""
        choice: dict[str, Any] = {"require_parameters": True} if self.require_parameters else {}
        if self.hosts:
            choice |= {"order": self.hosts, "allow_fallbacks": False}
        if self.quantizations:
            choice["quantizations"] = self.quantizations
        return {**request, "provider": choice | mapping(request.get("provider"))} if choice else request
