"""A reply while a local model writes it."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from polyroute.backends.local.chat import ChatFormat


@dataclass(eq=False)
class Draft:
    """A prompt and the tokens generated for it so far.

    `alternatives` is how many likely tokens to list at each position. None keeps no log-probabilities.
    """

    prompt: list[int]
    max_tokens: int
    alternatives: int | None
    tokens: list[int] = field(default_factory=list)
    # For each token: its log-probability, and the likely ones as (token, log-probability).
    logprobs: list[tuple[float, list[tuple[int, float]]]] = field(default_factory=list)
    finish_reason: str | None = None

    def add(self, token: int, logits: Any, ends: set[int]) -> None:
        """Append a token, given the model's logits at its position."""
        self.tokens.append(token)
        if self.alternatives is not None:
            scores = logits.float().log_softmax(-1)
            likely = scores.topk(min(self.alternatives, len(scores)))
            listed = list(zip(likely.indices.tolist(), likely.values.tolist(), strict=True))
            self.logprobs.append((float(scores[token]), listed))
        if token in ends:
            self.finish_reason = "stop"
        elif len(self.tokens) >= self.max_tokens:
            self.finish_reason = "length"

    def completion(self, chat: ChatFormat) -> dict[str, Any]:
        """The finished reply, as a server's chat completion."""

        def entry(token: int, logprob: float) -> dict[str, Any]:
            return {"token": chat.text_of([token]), "logprob": round(logprob, 4)}

        message = {"role": "assistant", "content": chat.reply(self.tokens, self.finish_reason == "length")}
        choice: dict[str, Any] = {"message": message, "finish_reason": self.finish_reason}
        if self.logprobs:
            choice["logprobs"] = {
                "content": [
                    {**entry(token, logprob), "top_logprobs": [entry(*other) for other in listed]}
                    for token, (logprob, listed) in zip(self.tokens, self.logprobs, strict=True)
                ]
            }
        usage = {"prompt_tokens": len(self.prompt), "completion_tokens": len(self.tokens)}
        return {"choices": [choice], "usage": usage}


class Decoder(Protocol):
    def pick(self, unfinished: list[Draft]) -> list[Draft]:
        """The drafts to work on next, given all in their order of arrival."""

    def advance(self, batch: list[Draft]) -> None:
        """Generate more tokens for each draft. Raises RuntimeError or IndexError when out of memory."""
