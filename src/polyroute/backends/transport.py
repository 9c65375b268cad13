"""One HTTP exchange with a provider."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote, urlsplit

import aiohttp
import truststore

from polyroute.backends.provider import Provider
from polyroute.backends.replies import OverLimit, Received

CHAT = "chat/completions"
# The errors of a request that never left.
NOT_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)
_NVIDIA_POLL_URL = "https://api.nvcf.nvidia.com/v2/nvcf/pexec/status"
_CONNECT_TIMEOUT = 30


class Transport:
    """A pool of connections to one provider, opened on first use."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._headers = {**provider.headers(), "Content-Type": "application/json"}
        self._pool: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    @asynccontextmanager
    async def open(self, body: bytes | None, path: str = CHAT) -> AsyncIterator[aiohttp.ClientResponse]:
        """The reply to a body, or to a GET, not yet read. NIM answers 202 while it works."""
        provider = self._provider
        reply = await self._request(provider.url(path), body)
        pending = quote(reply.headers.get("nvcf-reqid", ""), safe="")
        while reply.status == 202 and pending:
            reply.release()
            await asyncio.sleep(min(1.0, provider.backoff))
            reply = await self._request(f"{self._poll_url().rstrip('/')}/{pending}")
        async with reply:
            yield reply

    async def forward(self, method: str, path: str, query: str, body: bytes | None) -> Received:
        """The whole reply to a request of any method."""
        url = self._provider.url(path)
        url += ("&" if "?" in url else "?") + query if query else ""
        async with await self._request(url, body, method) as reply:
            return await self.read(reply)

    async def lines(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """A reply's bytes as they come, cut at the ends of lines, so that no key or event is split."""
        limit, size, held = self._provider.max_reply_megabytes, 0, bytearray()
        async for part in reply.content.iter_any():
            if (size := size + len(part)) > limit * 1e6:
                raise OverLimit(f"the reply is over the limit of {limit:g} MB (provider.max_reply_megabytes)")
            lines, newline, rest = part.rpartition(b"\n")
            if newline:
                yield bytes(held + lines + newline)
                held.clear()
            held += rest
        if held:
            yield bytes(held)

    async def read(self, reply: aiohttp.ClientResponse) -> Received:
        return Received(reply.status, reply.headers, b"".join([lines async for lines in self.lines(reply)]))

    def _poll_url(self) -> str:
        """Only a key for NVIDIA's API goes to NVIDIA's status host."""
        provider = self._provider
        hosted = (urlsplit(provider.base_url).hostname or "").endswith(".nvidia.com")
        return provider.poll_url or (_NVIDIA_POLL_URL if hosted else provider.url("status"))

    async def _request(self, url: str, body: bytes | None = None, method: str = "") -> aiohttp.ClientResponse:
        self._pool = self._pool or self._new_pool()
        # A redirect to another host drops Authorization, but would take a key in another header along.
        follows = self._provider.key_header is None
        method = method or ("GET" if body is None else "POST")
        return await self._pool.request(
            method, url, data=body, headers=self._headers, allow_redirects=follows
        )

    def _new_pool(self) -> aiohttp.ClientSession:
        """The throttle limits the connections. Certificates are checked against the system's own store."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)),
            timeout=aiohttp.ClientTimeout(connect=min(_CONNECT_TIMEOUT, 0.9 * self._provider.timeout)),
            proxy=self._provider.proxy(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
