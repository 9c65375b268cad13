"""What a server's error says: that a filter refused the prompt, that it is overloaded, or what to fix.

An error may quote the prompt, so the prompt's own words are never taken for the server's.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from polyroute.backends.backend import Hopeless, RequestFailed, UpstreamError
from polyroute.backends.remote import RemoteModel
from polyroute.base.json_values import amount, mapping
from polyroute.chat.calls import LIMIT_FIELDS, Call

_SEARCHED_CHARS = 10_000
# The codes and types with which content filters refuse a prompt, in lower case.
_FILTER_CODES = {
    "content_filter",
    "content_policy_violation",
    "data_inspection_failed",
    "datainspectionfailed",
    "moderation_blocked",
    "prohibited_content",
    "responsibleaipolicyviolation",
}
# Filters that have no code of their own are known by how their message begins.
_FILTER_MESSAGES = (
    "content exists risk",
    "invalid prompt: your prompt was flagged",
    "your input was flagged",
)
# Providers agree on few other codes, so these patterns are also looked for in the error's text.
_NO_CREDIT = (
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|billing_hard_limit|key limit exceeded"
    r"|reached your specified [\w ]{0,20}usage limit"
)
_DAILY_QUOTA = r"PerDay|free-models-per-day"
_BAD_KEY = r"API key not valid|API_KEY_INVALID|invalid[_ ]api[_ ]key|pass a valid API key"
_UNKNOWN_MODEL = (
    r"not a valid model|(invalid|unknown|unsupported|unexpected) model|model_not_found"
    r"|supported API model names|model\b.{0,80}\b(not exist|not found)"
)
_NO_HOST = r"no (endpoints|allowed providers).*(parameters|provider|quantization)"
_LONG_PROMPT = r"context[_ ](length|window|size|limit)|too long"
# How OpenAI may report that thinking used up the token limit, in place of an empty reply.
_SPENT_ON_THINKING = r"max_tokens or model output limit was reached"
_REFUSED_ROLE = r"(unknown|unsupported|invalid|unexpected)\b.{0,40}\bdeveloper\b"
_REGION = r"region_restricted|unsupported_country|not available in your (region|country)"
_MOST_LOGPROBS = r"(?:equal to|at most|<=|maximum(?: value)?(?: of| is)?|exceed|between 0 and|\[0,)\s*(\d+)"
_REASONING_MODELS = r"gpt-?[5-9]"
# The most that OpenAI's models list from GPT-5.4, and only when they do not reason.
_FEW_LOGPROBS = 5


@dataclass
class Rejection(Exception):
    """Why a request failed. `status` is None where the server gave none, and `text` has the key masked."""

    status: int | None
    text: str
    retry_after: float | None = None
    # Whether asking again would buy the same.
    is_final: bool = False

    def __str__(self) -> str:
        one_line = " ".join(self.text[:2000].split())[:400]
        return f"HTTP {self.status}: {one_line}" if self.status else one_line

    def failure(self, fix: str | None = None) -> UpstreamError:
        """The error for callers: of this request alone, or of all requests until the `fix` is applied."""
        error = Hopeless(fix) if fix else RequestFailed(str(self))
        error.status, error.body, error.retry_after = self.status, self.text, self.retry_after
        error.refused = self.is_refusal
        return error

    @cached_property
    def _error(self) -> dict[str, Any]:
        """The body's error object. Gemini puts the body in a list, and some servers leave out the wrapper."""
        try:
            body = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        body = mapping(body[0] if isinstance(body, list) and body else body)
        return mapping(body.get("error")) or body

    @cached_property
    def codes(self) -> set[str]:
        """The error's code and type, and those of Azure's inner error, in lower case."""
        errors = self._error, mapping(self._error.get("innererror"))
        return {str(error[key]).lower() for error in errors for key in ("code", "type") if error.get(key)}

    @property
    def is_refusal(self) -> bool:
        """Whether a content filter refused this prompt."""
        if self.status not in (None, 400, 403, 422, 451):
            return False
        is_moderated = "flagged_input" in mapping(self._error.get("metadata"))  # OpenRouter's mark.
        message = str(self._error.get("message")).lower()
        return bool(self.codes & _FILTER_CODES) or is_moderated or message.startswith(_FILTER_MESSAGES)

    @property
    def is_overload(self) -> bool:
        """Whether the server wants fewer requests. OpenRouter's 402 may mean that too."""
        if self.status == 402:
            return self.retry_after is not None or self.mentions("in_flight_budget")
        return self.status == 429

    def mentions(self, pattern: str) -> bool:
        """Whether the pattern is anywhere in the error, where it may be a quotation."""
        return re.search(pattern, self.text[:_SEARCHED_CHARS], re.IGNORECASE) is not None

    def says(self, pattern: str, request: dict[str, Any]) -> bool:
        """Whether the pattern is in the error's codes, or in words of the error that the prompt lacks."""
        is_coded = any(re.search(pattern, code, re.IGNORECASE) for code in self.codes)
        return is_coded or any(self.own_words(pattern, request))

    def own_words(self, pattern: str, request: dict[str, Any]) -> Iterator[str]:
        """The pattern's matches in the error, in lower case, without those that are also in the prompt."""
        for match in re.finditer(pattern, self.text[:_SEARCHED_CHARS], re.IGNORECASE):
            prompt = json.dumps(request.get("messages"), ensure_ascii=False)
            if match[0].lower() not in prompt.lower():
                yield match[0].lower()


def _logprobs_fix(rejection: Rejection, endpoint: RemoteModel, request: dict[str, Any]) -> str:
    """The fix for refused log-probabilities: ask for fewer, or without thinking, or else go without."""
    most, asked = re.search(_MOST_LOGPROBS, rejection.text[:_SEARCHED_CHARS]), request.get("top_logprobs", 0)
    if most and 0 < int(most[1]) < asked:
        return f"Add strategy.top_logprobs={most[1]}."
    without = "model.logprobs=false strategy.top_logprobs=0"
    if rejection.says("reasoning", request) or re.search(_REASONING_MODELS, endpoint.id):
        if endpoint.thinking is not False:
            fewer = f" strategy.top_logprobs={_FEW_LOGPROBS}" if asked > _FEW_LOGPROBS else ""
            return f"If the model can stop reasoning, add model.thinking=false{fewer}; otherwise {without}."
        if asked > _FEW_LOGPROBS:
            return f"Try strategy.top_logprobs={_FEW_LOGPROBS}; otherwise add {without}."
    return f"Add {without}."


def _field_fix(
    rejection: Rejection, endpoint: RemoteModel, request: dict[str, Any]
) -> tuple[str, str] | None:
    """The field of the request that the error names first, and how to change it."""
    if request.get("logprobs") and rejection.says(r"log_?probs|log.probabilities", request):
        return "logprobs", _logprobs_fix(rejection, endpoint, request)
    fixes = {name: f"Add model.{name}=null." for name in ("temperature", "top_p", "seed")}
    for sent, other in (LIMIT_FIELDS, LIMIT_FIELDS[::-1]):
        is_unknown = rejection.says(r"unsupported|not supported|unknown|unrecognized|not permitted", request)
        fixes[sent] = f"Add provider.token_limit_field={other}." if is_unknown else "Lower model.max_tokens."
    fixes |= dict.fromkeys(
        endpoint.switch, "Add model.thinking=null, or correct provider.thinking_on and _off."
    )
    fixes |= dict.fromkeys(endpoint.extra_body, "Take it out of model.extra_body.")
    # What the model's own settings do not explain came with a logged request.
    own = endpoint.request(Call(()))
    for name in request.keys() - {"messages", "logprobs", "top_logprobs", "seed", *LIMIT_FIELDS}:
        if request[name] != own.get(name):
            fixes[name] = f"With strategy=as_is, leave it out: +strategy.settings.{name}=null."
    sent_fields = "|".join(re.escape(name) for name in fixes if name in request)
    named = next(rejection.own_words(rf"\b({sent_fields})\b", request), "") if sent_fields else ""
    return (named, fixes[named]) if named in fixes else None


def _room_to_think(rejection: Rejection, endpoint: RemoteModel, request: dict[str, Any]) -> str | None:
    """The fix for a short limit that thinking used up. At the full limit, only this request fails."""
    limit = max(amount(request.get(name)) or 0 for name in LIMIT_FIELDS)
    if not 0 < limit < endpoint.max_tokens:
        return None
    return (
        f"{endpoint.id} used all {limit:.0f} tokens of its reply on thinking ({rejection}). Add "
        "model.thinking=false. If it cannot stop, give it room: model.thinking=true "
        "provider.thinking_on.reasoning_effort=low, and for as_is "
        f"+strategy.settings.max_tokens={endpoint.max_tokens}."
    )


def spent_account(
    rejection: Rejection, endpoint: RemoteModel, request: dict[str, Any], longest_wait: float
) -> str | None:
    """The message that names the fix, if the credit is spent, or the quota for over `longest_wait`."""
    server = endpoint.provider.base_url
    if rejection.says(_NO_CREDIT, request) or (rejection.status == 402 and not rejection.is_overload):
        return (
            f"{server} wants payment ({rejection}). Add credit, or raise the quota or limit of the key, then "
            "run this again."
        )
    seconds = rejection.retry_after or 0
    if rejection.is_overload and (rejection.says(_DAILY_QUOTA, request) or seconds > longest_wait):
        wait = f" for {seconds / 60:.0f} minutes" if seconds > 60 else ""
        return f"The quota at {server} is spent{wait} ({rejection}). Raise it, or run this again later."
    return None


def wrong_setting(
    rejection: Rejection, endpoint: RemoteModel, request: dict[str, Any], was_answered: bool
) -> str | None:
    """The message that names the fix, if the key, the model or a parameter would fail every request alike.

    Once a request `was_answered`, the key and the parameters have been accepted, so less is blamed on them.
    """
    provider, status, server = endpoint.provider, rejection.status, endpoint.provider.base_url
    if rejection.is_final:
        return None
    if status in (403, 451) and rejection.says(_REGION, request):
        return (
            f"{server} does not serve '{endpoint.id}' in your region ({rejection}). Name another model with "
            "model.id=ID, or another provider."
        )
    is_about_settings = not (was_answered or rejection.mentions(_LONG_PROMPT))
    if status == 400 and rejection.says(_SPENT_ON_THINKING, request):
        return _room_to_think(rejection, endpoint, request) if is_about_settings else None
    if status in (400, 422) and rejection.says(_REFUSED_ROLE, request):
        return f"{server} refuses the role `developer` ({rejection}). Add provider.developer_role=system."
    refuses_fields = status in (400, 422) or (status == 403 and rejection.says("log_?probs", request))
    if refuses_fields and is_about_settings and (found := _field_fix(rejection, endpoint, request)):
        return f"{server} refuses the parameter {found[0]} for '{endpoint.id}' ({rejection}). {found[1]}"
    # A 403 is a bad key at NIM, and may be a verdict on one prompt elsewhere.
    is_about_prompt = was_answered or rejection.mentions("content|policy|guardrail|prompt")
    if status == 401 or rejection.says(_BAD_KEY, request) or (status == 403 and not is_about_prompt):
        variable = provider.api_key_env or "a variable, and name it in provider.api_key_env"
        return f"{server} refused the API key ({rejection}). Put a valid key in {variable}."
    if status == 404 and "provider" in request and rejection.says(_NO_HOST, request):
        return (
            f"No host of '{endpoint.id}' takes this request ({rejection}). Leave out a parameter, as with "
            "model.temperature=null or strategy.top_logprobs=0; widen provider.hosts and "
            "provider.quantizations; or let hosts ignore parameters with provider.require_parameters=false."
        )
    if status in (404, 410) or (is_about_settings and rejection.says(_UNKNOWN_MODEL, request)):
        version = " Older Azure URLs need provider.api_version=VERSION." if provider.name == "azure" else ""
        return (
            f"{server} does not serve '{endpoint.id}' ({rejection}). Name another model with model.id=ID, or "
            f"switch with provider=openrouter, provider=vllm or provider.base_url=URL.{version}"
        )
    return None
