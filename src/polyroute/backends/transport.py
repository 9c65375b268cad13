"""One HTTP exchange with a provider."""

import asyncio
import json
import math
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import aiohttp
import truststore

from polyroute.backends.provider import Provider
from polyroute.backends.replies import OverLimit

_NVIDIA_POLL_URL = "https://api.nvcf.nvidia.com/v2/nvcf/pexec/status"
_CONNECT_TIMEOUT = 30
_NOT_CONNECTED = aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError


class NoReply(Exception):
    """No whole reply arrived. If the request `was_sent`, the server may bill it all the same."""

    def __init__(self, cause: str, was_sent: bool) -> None:
        super().__init__(cause)
        self.was_sent = was_sent


class Received(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks to wait."""
        value = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(value)) if math.isfinite(float(value)) else None
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        return None


class Transport:
    """A pool of connections to one provider, opened on first use."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._headers = {**provider.headers(), "Content-Type": "application/json"}
        self._pool: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    async def exchange(self, request: dict[str, Any]) -> Received:
        """The whole reply to a chat request, within the timeout. Raises `NoReply` or `OverLimit`."""
        try:
            async with (
                asyncio.timeout(self._provider.timeout),
                self.post(json.dumps(request).encode()) as reply,
            ):
                return Received(reply.status, reply.headers, await self._read(reply))
        except (*_NOT_CONNECTED, aiohttp.InvalidURL) as error:
            raise NoReply(str(error), was_sent=False) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NoReply(str(error) or "timed out", was_sent=True) from None

    @asynccontextmanager
    async def post(self, body: bytes) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply to a chat request, with its body not yet read. NIM answers 202 while it works."""
        provider = self._provider
        reply = await self._request("POST", provider.url("chat/completions"), body)
        pending = quote(reply.headers.get("nvcf-reqid", ""), safe="")
        while reply.status == 202 and pending:
            reply.release()
            await asyncio.sleep(min(1.0, provider.backoff))
            reply = await self._request("GET", f"{self._poll_url().rstrip('/')}/{pending}")
        async with reply:
            yield reply

    def _poll_url(self) -> str:
        """Only a key for NVIDIA's API goes to NVIDIA's status host."""
        provider = self._provider
        hosted = (urlsplit(provider.base_url).hostname or "").endswith(".nvidia.com")
        return provider.poll_url or (_NVIDIA_POLL_URL if hosted else provider.url("status"))

    async def _request(self, method: str, url: str, body: bytes | None = None) -> aiohttp.ClientResponse:
        self._pool = self._pool or self._open()
        # A redirect to another host drops Authorization, but would take a key in another header along.
        follows = self._provider.key_header is None
        return await self._pool.request(
            method, url, data=body, headers=self._headers, allow_redirects=follows
        )

    async def _read(self, reply: aiohttp.ClientResponse) -> bytes:
        limit, content = self._provider.max_reply_megabytes, bytearray()
        async for part in reply.content.iter_any():
            content += part
            if len(content) > limit * 1e6:
                raise OverLimit(f"the reply is over the limit of {limit:g} MB (provider.max_reply_megabytes)")
        return bytes(content)

    def _open(self) -> aiohttp.ClientSession:
        """The throttle limits the connections. Certificates are checked against the system's own store."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
            timeout=aiohttp.ClientTimeout(connect=min(_CONNECT_TIMEOUT, 0.9 * self._provider.timeout)),
            proxy=self._provider.proxy(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
