"""The tokens and the cost that a reply's body reports."""

from typing import Any

from polyroute.base.json_values import amount, mapping


def token_counts(body: Any) -> tuple[int | None, int | None]:
    """The prompt and completion tokens that a reply's body reports.

    Gemini counts thinking only in the total, so the completion is all of the total that is not prompt. No
    prompt has 0 tokens: servers that do not count send that.
    """
    usage = mapping(mapping(body).get("usage"))
    prompt = amount(usage.get("prompt_tokens", usage.get("input_tokens")))
    completion = amount(usage.get("completion_tokens", usage.get("output_tokens")))
    total = amount(usage.get("total_tokens"))
    if not prompt:
        return None, int(completion) if completion else None
    if total and total > prompt:
        completion = max(completion or 0, total - prompt)
    return int(prompt), None if completion is None else int(completion)


def cached_token_counts(body: Any) -> tuple[float, float]:
    """How many of a reply's prompt tokens were read from the provider's cache, and written to it."""
    usage, prompt = mapping(mapping(body).get("usage")), token_counts(body)[0] or 0
    details = mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = min(prompt, amount(details.get("cached_tokens")) or 0)
    return read, min(prompt - read, amount(details.get("cache_write_tokens")) or 0)


def usage_details(bodies: list[Any]) -> dict[str, dict[str, int]]:
    """The cached and reasoning tokens of these replies together, as a chat completion's usage has them."""
    cached = [cached_token_counts(body) for body in bodies]
    written = [
        mapping(mapping(mapping(body).get("usage")).get("completion_tokens_details")) for body in bodies
    ]
    return {
        "prompt_tokens_details": {
            "cached_tokens": int(sum(read for read, _ in cached)),
            "cache_write_tokens": int(sum(write for _, write in cached)),
        },
        "completion_tokens_details": {
            "reasoning_tokens": int(sum(amount(each.get("reasoning_tokens")) or 0 for each in written))
        },
    }


def billed_cost(body: Any, priced: float | None) -> float | None:
    """A reply's cost: the one that its body reports, or else `priced`, its tokens at the model's prices."""
    usage = mapping(mapping(body).get("usage"))
    given = usage.get("cost")
    reported = amount(given.get("total_cost") if isinstance(given, dict) else given)
    if usage.get("is_byok"):  # With the user's own key, OpenRouter's `cost` is only its fee.
        upstream = amount(mapping(usage.get("cost_details")).get("upstream_inference_cost")) or priced
        return None if upstream is None else upstream + (reported or 0)
    return reported or priced
