"""What a server's error means: wait, give up on this prompt, or stop and name the fix."""

import random
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from polyroute.backends.backend import Hopeless, RequestFailed, UpstreamError
from polyroute.backends.meter import Attempt
from polyroute.chat.calls import LIMIT_FIELDS, Call, Reply

if TYPE_CHECKING:
    from polyroute.backends.endpoint import Endpoint

MAX_RETRY_AFTER = 900
# Providers agree on few codes, so these read the error's text.
_FILTERED = (
    r"content[_ ]?(filter|policy|management policy|exists risk)|ResponsibleAI|moderation|flagged"
    r"|prohibited_content|data_inspection_failed"
)
_ABOUT_ACCOUNT = r"(account|organi[sz]ation|key) (has been|is|was) (flagged|suspended|banned|disabled)"
_NO_CREDIT = (
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|billing_hard_limit|key limit exceeded"
)
_DAILY_QUOTA = r"PerDay|free-models-per-day"
_BAD_KEY = r"API key not valid|API_KEY_INVALID|invalid[_ ]api[_ ]key|pass a valid API key"
_UNKNOWN_MODEL = (
    r"not a valid model|(invalid|unknown|unsupported|unexpected) model|model_not_found"
    r"|supported API model names|model\b.{0,80}\b(not exist|not found)"
)
_NO_HOST = r"no (endpoints|allowed providers).*(parameters|provider|quantization)"
_LONG_PROMPT = r"context[_ ](length|window|size|limit)|too long"
_REGION = r"region_restricted|unsupported_country|not available in your (region|country)"
_MOST_LOGPROBS = r"(?:equal to|at most|<=|maximum(?: value)?(?: of| is)?|exceed|between 0 and|\[0,)\s*(\d+)"
_REASONING_MODELS = r"gpt-?[5-9]"
# The most that OpenAI's models list from GPT-5.4, and only when they do not reason.
_FEW_LOGPROBS = 5


@dataclass
class Rejection(Exception):
    """An attempt that failed. `status` is None where the server gave none, and `text` has the key masked."""

    status: int | None
    text: str
    retry_after: float | None = None
    # Whether asking again would buy the same.
    is_final: bool = False

    def failure(self, paid: Reply | None = None, fix: str | None = None) -> UpstreamError:
        """The error for callers: of this request alone, or of all until the `fix` is applied."""
        error = Hopeless(fix) if fix else RequestFailed(str(self), reply=paid)
        error.status, error.body, error.retry_after = self.status, self.text, self.retry_after
        return error

    def __str__(self) -> str:
        one_line = " ".join(self.text[:2000].split())[:400]
        return f"HTTP {self.status}: {one_line}" if self.status else one_line

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.text[:10_000], re.IGNORECASE) is not None

    @property
    def is_refusal(self) -> bool:
        """Whether a filter refused this prompt."""
        return (
            self.status in (None, 400, 403, 422, 451)
            and self.says(_FILTERED)
            and not self.says(_ABOUT_ACCOUNT)
        )

    @property
    def is_overload(self) -> bool:
        """OpenRouter sends a 402 while the calls in flight could use up the credit."""
        is_for_now = self.retry_after is not None or self.says("in_flight_budget")
        return self.status == 429 or (self.status == 402 and is_for_now)

    @property
    def is_transient(self) -> bool:
        may_pass = self.status is None or self.status in (408, 409) or self.status >= 500 or self.is_overload
        return may_pass and not self.is_final


@dataclass(frozen=True)
class RetryRule:
    """Whether and when a request is made again. Unless it `waits`, only a lost one is, and at once."""

    endpoint: "Endpoint"
    retries: int
    waits: bool = True

    def apply(
        self,
        rejection: Rejection,
        request: dict[str, Any],
        attempt: Attempt,
        failures: int,
        was_answered: bool,
    ) -> None:
        """Give a rejected attempt its error, and its `retry_in` if it is to be made again."""
        is_refused = bool(attempt.reply and attempt.reply.refused)
        fix = None if is_refused else hopeless(rejection, self.endpoint, request, was_answered)
        attempt.error, asked_wait = rejection.failure(attempt.reply, fix), rejection.retry_after
        if is_refused or fix or not rejection.is_transient or failures >= self.retries:
            return
        if not self.waits:
            if (rejection.status or 500) >= 500 and asked_wait is None and attempt.reply is None:
                attempt.retry_in = 0.0
        elif asked_wait is None:
            attempt.retry_in = min(60, self.endpoint.provider.backoff * 2**failures) * random.uniform(0.5, 1)
        elif asked_wait <= MAX_RETRY_AFTER:
            attempt.retry_in = asked_wait


def _logprobs_fix(rejection: Rejection, endpoint: "Endpoint", request: dict[str, Any]) -> str:
    """Ask for fewer, or without thinking, before going without them."""
    most, asked = re.search(_MOST_LOGPROBS, rejection.text[:10_000]), request.get("top_logprobs", 0)
    if most and 0 < int(most[1]) < asked:
        return f"Add strategy.top_logprobs={most[1]}."
    without = "model.logprobs=false strategy.top_logprobs=0"
    if rejection.says("reasoning") or re.search(_REASONING_MODELS, endpoint.id):
        if endpoint.thinking is not False:
            fewer = f" strategy.top_logprobs={_FEW_LOGPROBS}" if asked > _FEW_LOGPROBS else ""
            return f"If the model can stop reasoning, add model.thinking=false{fewer}; otherwise {without}."
        if asked > _FEW_LOGPROBS:
            return f"Try strategy.top_logprobs={_FEW_LOGPROBS}; otherwise add {without}."
    return f"Add {without}."


def _field_fix(rejection: Rejection, endpoint: "Endpoint", request: dict[str, Any]) -> tuple[str, str] | None:
    """The field of the request that the error names first, and how to change it."""
    if request.get("logprobs") and rejection.says(r"log_?probs|log.probabilities"):
        return "logprobs", _logprobs_fix(rejection, endpoint, request)
    fixes = {name: f"Add model.{name}=null." for name in ("temperature", "top_p", "seed")}
    for sent, other in (LIMIT_FIELDS, LIMIT_FIELDS[::-1]):
        is_unknown = rejection.says(r"unsupported|not supported|unknown|unrecognized|not permitted")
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
    named = re.search(rf"\b({sent_fields})\b", rejection.text[:10_000].lower()) if sent_fields else None
    return (named[1], fixes[named[1]]) if named else None


def hopeless(
    rejection: Rejection, endpoint: "Endpoint", request: dict[str, Any], was_answered: bool
) -> str | None:
    """The message that names the fix, if every request would be rejected alike.

    Once a request `was_answered`, the key and the fields have been accepted, so less is blamed on them.
    """
    provider, status, server = endpoint.provider, rejection.status, endpoint.provider.base_url
    if rejection.says(_NO_CREDIT) or (status == 402 and not rejection.is_overload):
        return (
            f"{server} wants payment ({rejection}). Add credit, or raise the quota or limit of the key, then "
            "run this again."
        )
    seconds = rejection.retry_after or 0
    if rejection.is_overload and (rejection.says(_DAILY_QUOTA) or seconds > MAX_RETRY_AFTER):
        wait = f" for {seconds / 60:.0f} minutes" if seconds > 60 else ""
        return f"The quota at {server} is spent{wait} ({rejection}). Raise it, or run this again later."
    if rejection.is_transient or rejection.is_final:
        return None
    if status in (403, 451) and rejection.says(_REGION):
        return (
            f"{server} does not serve '{endpoint.id}' in your region ({rejection}). Name another model with "
            "model.id=ID, or another provider."
        )
    is_about_settings = not (was_answered or rejection.says(_LONG_PROMPT))
    refuses_fields = status in (400, 422) or (status == 403 and rejection.says("log_?probs"))
    if refuses_fields and is_about_settings and (found := _field_fix(rejection, endpoint, request)):
        return f"{server} refuses the parameter {found[0]} for '{endpoint.id}' ({rejection}). {found[1]}"
    # A 403 is a bad key at NIM, and may be a verdict on one prompt elsewhere.
    is_about_prompt = was_answered or rejection.says("content|policy|guardrail|prompt")
    if status == 401 or rejection.says(_BAD_KEY) or (status == 403 and not is_about_prompt):
        variable = provider.api_key_env or "a variable, and name it in provider.api_key_env"
        return f"{server} refused the API key ({rejection}). Put a valid key in {variable}."
    if status == 404 and "provider" in request and rejection.says(_NO_HOST):
        return (
            f"No host of '{endpoint.id}' takes this request ({rejection}). Leave out a parameter, as with "
            "model.temperature=null or strategy.top_logprobs=0; widen provider.hosts and "
            "provider.quantizations; or let hosts ignore parameters with provider.require_parameters=false."
        )
    if status in (404, 410) or (is_about_settings and rejection.says(_UNKNOWN_MODEL)):
        version = " Older Azure URLs need provider.api_version=VERSION." if provider.name == "azure" else ""
        return (
            f"{server} does not serve '{endpoint.id}' ({rejection}). Name another model with model.id=ID, or "
            f"switch with provider=openrouter, provider=vllm or provider.base_url=URL.{version}"
        )
    return None
