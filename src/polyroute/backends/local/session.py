"""An open local model: calls wait together, and a decoder works on them in a thread."""

import asyncio
import time
from typing import Any

from polyroute.backends.backend import Backend, RequestFailed, Session
from polyroute.backends.local.drafts import Decoder, Draft
from polyroute.backends.local.loading import encode
from polyroute.calls import Call, Reply

# Seconds for which an idle model waits, so that the calls that start together are batched together.
_GATHERING = 0.02


class LocalSession(Session):
    def __init__(
        self, backend: Backend, tokenizer: Any, decoder: Decoder, context_tokens: int | None
    ) -> None:
        self._backend, self._tokenizer, self._decoder = backend, tokenizer, decoder
        self._context_tokens = context_tokens
        self._unfinished: dict[Draft, asyncio.Future[None]] = {}
        self._worker: asyncio.Task[None] | None = None

    async def send(self, call: Call) -> Reply:
        draft, started = self._draft(call), time.monotonic()
        self._unfinished[draft] = finished = asyncio.get_running_loop().create_future()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            await finished
        finally:
            self._unfinished.pop(draft, None)
        cost = self._backend.price(len(draft.prompt), len(draft.tokens))
        return Reply(draft.completion(self._tokenizer), None, round(time.monotonic() - started, 4), cost)

    def _draft(self, call: Call) -> Draft:
        backend, prompt = self._backend, encode(self._tokenizer, list(call.messages))
        limit = min(backend.max_tokens, call.max_tokens or backend.max_tokens)
        if self._context_tokens:
            limit = min(limit, self._context_tokens - len(prompt))
            if limit < 1:
                raise RequestFailed(f"the prompt is longer than the model's {self._context_tokens:,} tokens")
        return Draft(prompt, limit, call.top_logprobs if call.top_logprobs or backend.logprobs else None)

    async def _work(self) -> None:
        await asyncio.sleep(_GATHERING)
        while self._unfinished:
            batch, failure = self._decoder.pick(list(self._unfinished)), None
            try:
                await asyncio.to_thread(self._decoder.advance, batch)
            except Exception as error:
                failure = RequestFailed(str(error)) if isinstance(error, RuntimeError | IndexError) else error
            for draft in (draft for draft in batch if failure or draft.finish_reason):
                finished = self._unfinished.pop(draft, None)
                if finished and not finished.done():
                    finished.set_exception(failure) if failure else finished.set_result(None)
