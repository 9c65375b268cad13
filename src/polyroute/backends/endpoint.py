"""`Endpoint`, the public name for a model behind an OpenAI-compatible API."""

from contextlib import AbstractAsyncContextManager

from polyroute.backends.backend import Session
from polyroute.backends.remote import RemoteModel


class Endpoint(RemoteModel):
    """A model at a provider. Its settings are the fields of `RemoteModel`, and `session()` connects to it."""

    def session(self) -> AbstractAsyncContextManager[Session]:
        from polyroute.backends.connection import Connection  # It loads aiohttp.

        return Connection(self)
