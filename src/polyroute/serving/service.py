"""The proxy on a port: until the process is stopped, or in a thread of a program of your own."""

import ipaddress
import signal
import socket
import threading
from collections.abc import Sequence
from typing import Self

import uvicorn
from fastapi import FastAPI

from polyroute.base.errors import UserError
from polyroute.serving.workers import dedicate_process

# Longer than clients keep an idle connection, so that none is closed just as a request sets out on it.
_KEEP_ALIVE_SECONDS = 75


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a server that listens on that address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another host= or port=."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Service:
    """An `app` that listens at `url`. It prints as what it serves, followed by `notes`."""

    def __init__(
        self, app: FastAPI, host: str, port: int, deadline: float, served: str, notes: Sequence[str] = ()
    ) -> None:
        self.app, self._served, self._notes = app, served, notes
        self._listener = _listen(host, port)
        port = self._listener.getsockname()[1]
        self.url = f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
        # Requests end by their own deadline. The server's limit is for a client that has stopped reading.
        grace = int(deadline) + 1
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=grace,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)

    def __repr__(self) -> str:
        return "\n".join([f"Serving {self._served} at {self.url}", *self._notes])

    def wait(self) -> None:
        """Serve in the main thread until Ctrl-C or SIGTERM, and then end the requests in progress."""

        def stop(*_: object) -> None:
            self._server.should_exit = True

        # Once it has shut down, uvicorn raises the signal again, for the handler that it found.
        handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        dedicate_process()
        try:
            self._server.run([self._listener])
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def start(self) -> Self:
        """Serve in a thread with an event loop of its own, so also beside one that is running."""
        if self._thread.ident is None:
            self._thread.start()
        return self

    def stop(self) -> None:
        """Close the port, and wait for the requests in progress."""
        self._server.should_exit = True
        if self._thread.ident is not None:
            self._thread.join()
        self._listener.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
