"""The providers' Batch APIs, through OpenAI's SDK: sending a file of requests, and reading what came back."""

import json
import logging
import re
import time
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Final, NamedTuple, TypeVar
from urllib.parse import parse_qsl, quote

import orjson

from polyroute.backends.backend import Hopeless, UpstreamError
from polyroute.backends.rejections import Rejection
from polyroute.backends.remote import RemoteModel
from polyroute.backends.replies import Received
from polyroute.backends.retries import RetryRule, is_transient
from polyroute.base.errors import UserError
from polyroute.base.json_values import amount, mapping
from polyroute.chat.calls import Call

_URL: Final = "/v1/chat/completions"
_ENDED = ("completed", "failed", "expired", "cancelled")
# The headers that describe a request itself. The SDK adds others from OPENAI_* variables, for any server.
_BODY_HEADERS = {"host", "content-type", "content-length", "transfer-encoding"}
# Azure keeps files and batches outside any deployment.
_DEPLOYMENT = re.compile(r"(?<=/openai/)deployments/[^/]+/$")
_Result = TypeVar("_Result")
log = logging.getLogger(__name__)


class BatchError(UserError):
    """The Batch API did not do what it was asked. `rejection` holds its answer."""

    def __init__(self, message: str, rejection: Rejection) -> None:
        super().__init__(message)
        self.rejection = rejection


class BatchUnknown(BatchError):
    """The provider could not be asked whether it has started a batch."""


@dataclass(kw_only=True)
class ProviderBatch:
    """A file of `size` requests in `folder`, and the ids by which the provider comes to know it."""

    folder: Path
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    size: int = 0
    file_id: str | None = None
    id: str | None = None

    @property
    def requests_path(self) -> Path:
        return self.folder / f"{self.name}.requests.jsonl"

    @property
    def results_path(self) -> Path:
        """Where `vllm run-batch` is to write."""
        return self.folder / f"{self.name}.results.jsonl"


class Progress(NamedTuple):
    """A batch's state. `report` is all that the provider said of it."""

    status: str
    done: int
    report: dict[str, Any]

    @property
    def has_ended(self) -> bool:
        return self.status in _ENDED

    def errors(self) -> list[dict[str, Any]]:
        """Why the whole batch failed. An entry may name the `line` that is at fault."""
        listed = mapping(self.report.get("errors")).get("data") or [self.report.get("error")]
        return [each if isinstance(each, dict) else {"message": each} for each in listed if each]


def request_line(key: str, body: dict[str, Any]) -> bytes:
    line = {"custom_id": key, "method": "POST", "url": _URL, "body": body}
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def as_received(result: dict[str, Any]) -> Received:
    """A line of results, as the HTTP reply that a live request would have got."""
    response, error = mapping(result.get("response")), result.get("error")
    body = response.get("body") or {"error": mapping(error).get("error") or error or "no reply"}
    status = amount(response.get("status_code")) or (400 if "invalid_request" in str(error) else 200)
    return Received(int(status), {}, json.dumps(body).encode())


def _objects(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The JSON objects among the lines. The last may be torn."""
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield mapping(json.loads(line.decode(errors="replace"), strict=False))


def may_have_started(rejection: Rejection) -> bool:
    """Whether the provider may have taken a batch although the request to start it failed."""
    return is_transient(rejection) and not rejection.is_overload


def _keep_own_headers(host: bytes, own_headers: dict[str, str], request: Any) -> None:
    """Send a live request's headers and no others; and none to another host, should a download move there."""
    for name in set(request.headers) - _BODY_HEADERS:
        del request.headers[name]
    request.headers["user-agent"] = "polyroute"
    if request.url.netloc == host:
        request.headers.update(own_headers)


class BatchApi(ABC):
    """What all shapes of batch offer. One that `runs_by_itself` can be waited for."""

    runs_by_itself = True

    def __init__(self, endpoint: RemoteModel) -> None:
        self.endpoint = endpoint

    def body(self, call: Call) -> dict[str, Any]:
        return self.endpoint.request(call)

    def upload(self, batch: ProviderBatch) -> str | None:
        """The id of the batch's file at the provider, if it takes one. This buys nothing."""
        return None

    def delete_upload(self, batch: ProviderBatch) -> None:
        """Remove the uploaded prompts from the provider, once the batch no longer needs them."""
        return

    @abstractmethod
    def create(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str:
        """Start the batch exactly once, and return its id. `known_ids` are those of other batches."""

    @abstractmethod
    def find(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str | None:
        """The id of the batch that `create` started, if it did."""

    @abstractmethod
    def progress(self, batch: ProviderBatch) -> Progress: ...

    @abstractmethod
    def results(self, batch: ProviderBatch, progress: Progress) -> Iterator[dict[str, Any]]:
        """A line for each request that has ended, in any order."""

    @abstractmethod
    def cancel(self, batch: ProviderBatch) -> None: ...


class OpenAiBatches(BatchApi):
    """OpenAI's Batch API, and those that copy it."""

    def __init__(self, endpoint: RemoteModel) -> None:
        import httpx2
        import openai

        super().__init__(endpoint)
        provider = endpoint.provider
        hook = partial(_keep_own_headers, httpx2.URL(provider.base_url).netloc, provider.headers())
        base_url, _, query = provider.url("").partition("?")
        self._client = openai.OpenAI(
            api_key="set by the hook",
            base_url=_DEPLOYMENT.sub("", base_url),
            default_query=dict(parse_qsl(query)),
            timeout=provider.timeout,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [hook]}),
        )
        weakref.finalize(self, self._client.close)

    def upload(self, batch: ProviderBatch) -> str | None:
        def send() -> str:
            with batch.requests_path.open("rb") as file:
                return self._id_of(self._client.files.create(file=file, purpose="batch"))

        return self._ask("take a file of requests", send)

    def delete_upload(self, batch: ProviderBatch) -> None:
        try:
            if batch.file_id:
                self._translated(partial(self._client.files.delete, batch.file_id))
        except Rejection as error:
            log.warning("The uploaded prompts in %s stay at the provider (%s).", batch.file_id, error)

    def create(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str:
        start = partial(
            self._client.batches.create,
            input_file_id=str(batch.file_id),
            endpoint=_URL,
            completion_window="24h",
            metadata={"polyroute": batch.name},
        )
        return self._start_once(start, batch, known_ids)

    def find(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str | None:
        def search() -> str | None:
            for listed in self._listed():
                if self._id_of(listed) not in known_ids and self._is_it(listed, batch):
                    return self._id_of(listed)
            return None

        try:
            return self._ask("list its batches, to show whether it took the last one", search)
        except BatchError as error:
            raise BatchUnknown(str(error), error.rejection) from None

    def progress(self, batch: ProviderBatch) -> Progress:
        def retrieve() -> dict[str, Any]:
            return mapping(self._client.get(f"/batches/{quote(str(batch.id), safe='')}", cast_to=object))

        report = self._ask(f"report on batch {batch.id}", retrieve)
        counts = mapping(report.get("request_counts"))
        done = sum(amount(counts.get(name)) or 0 for name in ("completed", "failed"))
        return Progress(str(report.get("status")).lower(), int(done), report)

    def results(self, batch: ProviderBatch, progress: Progress) -> Iterator[dict[str, Any]]:
        for file_id in filter(None, map(progress.report.get, ("output_file_id", "error_file_id"))):
            with TemporaryFile() as file:
                self._ask(f"send the results of batch {batch.id}", partial(self._download, file_id, file))
                file.seek(0)
                yield from _objects(file)

    def cancel(self, batch: ProviderBatch) -> None:
        self._ask(f"cancel batch {batch.id}", lambda: self._client.batches.cancel(str(batch.id)))

    def _listed(self) -> Iterator[dict[str, Any]]:
        """The account's batches, newest first."""
        params: dict[str, Any] = {"limit": 100}
        while True:
            page = self._client.get("/batches", cast_to=object, options={"params": params})
            if not (isinstance(page, dict) and "data" in page):
                raise Rejection(None, "its Batch API is not OpenAI's, so it cannot be used", is_final=True)
            batches = [mapping(each) for each in page["data"] or ()]
            yield from batches
            if not (batches and page.get("has_more")):
                return
            params["after"] = batches[-1].get("id")

    def _is_it(self, listed: dict[str, Any], batch: ProviderBatch) -> bool:
        name = mapping(listed.get("metadata")).get("polyroute")
        return name == batch.name if name else listed.get("input_file_id") == batch.file_id

    def _id_of(self, created: Any) -> str:
        if found := getattr(created, "id", None) or mapping(created).get("id"):
            return str(found)
        raise Rejection(None, self.endpoint.provider.mask().in_error(f"its answer has no id: {created}"))

    def _download(self, file_id: str, file: IO[bytes]) -> None:
        file.truncate(file.seek(0))
        with self._client.files.with_streaming_response.content(file_id) as reply:
            file.writelines(reply.iter_bytes())

    def _start_once(
        self, start: Callable[[], Any], batch: ProviderBatch, known_ids: Collection[str | None]
    ) -> str:
        """The new batch's id. A lost reply may hide that it started, so a retry looks for it first."""
        was_sent = False

        def find_or_start() -> str:
            nonlocal was_sent
            if was_sent and (found := self.find(batch, known_ids)):
                return found
            was_sent = True
            try:
                return self._id_of(self._translated(start))
            except Rejection as rejection:
                was_sent = may_have_started(rejection)
                raise

        return self._ask("start a batch", find_or_start)

    def _ask(self, what: str, request: Callable[[], _Result]) -> _Result:
        """The result of one of the SDK's requests, which is retried as a live one is."""
        provider = self.endpoint.provider
        try:
            for attempt in RetryRule(self.endpoint, provider.retries).attempts({}):
                time.sleep(attempt.delay)
                try:
                    result = self._translated(request)
                except Rejection as error:
                    attempt.error = rejection = error
        except UpstreamError as error:
            # A 404 is about a batch or the Batch API here, and not about the model.
            if isinstance(error, Hopeless) and rejection.status not in (404, 410):
                raise BatchError(str(error), rejection) from None
            raise BatchError(f"{provider.base_url} did not {what} ({rejection}).", rejection) from None
        return result

    def _translated(self, request: Callable[[], _Result]) -> _Result:
        """Make one of the SDK's requests, and raise its errors as a `Rejection` with the key masked."""
        import httpx2
        import openai

        mask = self.endpoint.provider.mask()
        try:
            return request()
        except openai.APIStatusError as error:
            received = Received(error.status_code, error.response.headers, error.response.content)
            raise Rejection(received.status, received.text(mask), received.retry_after) from None
        except (openai.APIError, httpx2.TransportError) as error:
            raise Rejection(None, mask.in_error(str(error))) from None


class OpenRouterBatches(OpenAiBatches):
    """OpenRouter's: the requests go in the batch itself, and the results come back in it."""

    def body(self, call: Call) -> dict[str, Any]:
        """A batch takes no choice of hosts in its requests."""
        return {name: value for name, value in super().body(call).items() if name != "provider"}

    def upload(self, batch: ProviderBatch) -> str | None:
        return None

    def create(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str:
        hosts = self.endpoint.provider.hosts
        with batch.requests_path.open("rb") as file:
            requests = [
                {name: line[name] for name in ("custom_id", "body")} for line in map(orjson.loads, file)
            ]
        choice = {"provider": {"only": hosts}} if hosts else {}
        body = {"endpoint": _URL, "model": self.endpoint.id, **choice, "requests": requests}  # These go last.
        start = partial(self._client.post, "/batches", body=body, cast_to=object)
        return self._start_once(start, batch, known_ids)

    def progress(self, batch: ProviderBatch) -> Progress:
        progress = super().progress(batch)
        is_early = progress.status == "completed" and progress.report.get("results") is None
        return progress._replace(status="finalizing") if is_early else progress

    def results(self, batch: ProviderBatch, progress: Progress) -> Iterator[dict[str, Any]]:
        return map(mapping, progress.report.get("results") or ())

    def cancel(self, batch: ProviderBatch) -> None:
        if not self.endpoint.id.startswith("openai/"):
            log.warning("Cancelling %s. Its host may bill the finished requests, and return none.", batch.id)
        try:
            super().cancel(batch)
        except BatchError as error:
            is_forbidden = error.rejection.status == 403
            cause = (
                f"OpenRouter does not let this account cancel ({error.rejection})." if is_forbidden else error
            )
            advice = "Run this without cancel=true to keep the batch's results."
            raise BatchError(f"{cause} {advice}", error.rejection) from None

    def _is_it(self, listed: dict[str, Any], batch: ProviderBatch) -> bool:
        """It has no name here, so the newest of its model and size is taken. Results name their requests."""
        model = str(listed.get("model", self.endpoint.id)).partition(":")[0]
        size = mapping(listed.get("request_counts")).get("total") or batch.size
        return (model, size) == (self.endpoint.id.partition(":")[0], batch.size)


class VllmBatches(BatchApi):
    """`vllm run-batch`, a program that the user runs on the file. What it has written so far can be read."""

    runs_by_itself = False

    def __init__(self, endpoint: RemoteModel) -> None:
        super().__init__(endpoint)
        self._cancelled: set[str] = set()

    def create(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str:
        return batch.name

    def find(self, batch: ProviderBatch, known_ids: Collection[str | None]) -> str | None:
        return batch.name

    def progress(self, batch: ProviderBatch) -> Progress:
        answered = {str(result.get("custom_id")) for result in self.results(batch, None)}
        with batch.requests_path.open("rb") as file:
            is_done = [request["custom_id"] in answered for request in map(orjson.loads, file)]
        unfinished = "cancelled" if batch.name in self._cancelled else "waiting for vllm"
        return Progress("completed" if all(is_done) else unfinished, sum(is_done), {})

    def results(self, batch: ProviderBatch, progress: Progress | None) -> Iterator[dict[str, Any]]:
        with suppress(FileNotFoundError), batch.results_path.open("rb") as file:
            yield from _objects(file)

    def cancel(self, batch: ProviderBatch) -> None:
        self._cancelled.add(batch.name)


def batch_api(endpoint: RemoteModel) -> BatchApi:
    kinds = {"openai": OpenAiBatches, "openrouter": OpenRouterBatches, "vllm": VllmBatches}
    return kinds[str(endpoint.provider.batch_api)](endpoint)
