"""A trained router: choosing among given responses, or asking a model by its policy."""

import asyncio
import math
import textwrap
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import orjson

from polyroute.backends.backend import Backend, FunctionSession, Generate, Session
from polyroute.backends.meter import Meter
from polyroute.base.errors import UserError, suggest
from polyroute.base.folders import resolve_router
from polyroute.chat.calls import Call, Reply
from polyroute.languages import get_language, get_prompts, language_code, spelling_in
from polyroute.languages.detection import detect
from polyroute.records import Question, Response, canonical_request
from polyroute.routing.inquiry import Inquiry
from polyroute.routing.outlook import Outlook
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision, Turn
from polyroute.tasks import default_task, get_task

MAX_OPTIONS = 26
Llm = Backend | Session | Generate
_Model = TypeVar("_Model")
ResponseLike = str | Response | Mapping[str, Any] | None


def _is_blank(cell: Any) -> bool:
    """pandas marks an empty cell with NaN."""
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _as_response(value: ResponseLike) -> Response | None:
    """A mapping may be a row of an import file, whose `response` is the text."""
    if _is_blank(value):
        return None
    if isinstance(value, Response):
        return value
    if isinstance(value, str):
        return Response(value)
    if not isinstance(value, Mapping) or not value.keys() & {"text", "response"}:
        raise UserError("A response is a string, a Response, or a mapping with the key 'text' or 'response'.")
    given = {name: cell for name, cell in value.items() if not _is_blank(cell)}
    known = {field.name: given[field.name] for field in fields(Response) if field.name in given}
    if "calls" in given:
        known["recorded_calls"] = int(given["calls"])
    kinds = {"logprobs": float, "option_logprobs": float, "steps": str}
    lists = {name: tuple(map(kind, known.get(name, ()))) for name, kind in kinds.items()}
    return Response(**{"text": given.get("response", ""), **known, **lists})


def _likely_task(options: Sequence[str], context: str | None, trained: Sequence[str]) -> str:
    """A question of a router of labels need not repeat them as its options."""
    return "label" if list(trained) == ["label"] else default_task(options, context, trained)


async def _open(llm: Llm, stack: AsyncExitStack) -> Session:
    """A backend's session, one that is open, or a function, which may return any `ResponseLike`."""
    if isinstance(llm, Backend):
        return await stack.enter_async_context(llm.session())
    if isinstance(llm, Session):
        return llm

    async def reply_to(call: Call) -> Reply:
        return Reply(response=_as_response(await llm(call.text)) or Response(""))

    return FunctionSession(reply_to)


@dataclass(frozen=True)
class Router:
    """Where a method takes a question's text, `details` are the further arguments of `Router.question`."""

    saved: RouterFile
    # Where it was loaded from. One that was moved or changed since has no source.
    source: str | Path | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        saved, routes = self.saved, textwrap.shorten(", ".join(self.routes), 200, placeholder=" ...")
        return f"Router({saved.id}: policy={saved.policy.name}, dataset={saved.dataset}, routes=[{routes}])"

    @classmethod
    def load(cls, source: str | Path, models_dir: str | Path | None = None) -> Self:
        """From a folder, an MLflow URI, or "latest": the newest that was trained in the working folder.

        `models_dir` is where this machine keeps the NLP models.
        """
        found = resolve_router(source, Path.cwd())
        return cls(RouterFile.read(found, None if models_dir is None else Path(models_dir)), found)

    @property
    def routes(self) -> tuple[str, ...]:
        return self.saved.routes

    @property
    def uses(self) -> dict[str, Self]:
        """The router of each use, by name. It is empty unless the router was trained on a log."""
        return {name: type(self)(saved) for name, saved in self.saved.by_use.items()}

    def at(self, tolerance: float | None = None, max_cost: float | None = None) -> Self:
        """An economy router at another point of its cost curve, given as `policy=economy` takes it."""
        return type(self)(self.saved.moved(tolerance, max_cost))

    def untrained(self, name: str) -> Self:
        """The same routes under `retry`, `majority` or `agreement`, as training ordered them."""
        return type(self)(self.saved.untrained(name))

    def question(
        self,
        text: str,
        language: str | None = None,
        task: str | None = None,
        options: Sequence[str] | None = None,
        context: str | None = None,
        subject: str | None = None,
        category: str | None = None,
        dataset: str | None = None,
        request: str | Mapping[str, Any] | None = None,
        use: str | None = None,
    ) -> Question:
        """By default the language is detected, and options make a choice, a context a span, else a number.

        `request` is the application's own chat request, which an `as_is` route sends unchanged. The labels
        and ignored fields of the training questions apply. A router with several uses needs the
        `request` or the name of its `use`; a request of none of them goes to the reference.
        """
        saved = self._of_use(use, request)
        trained_on = saved.trained_on
        if saved.uses or (saved.use and len(trained_on["tasks"]) == 1):
            task = task or ("open" if saved.uses else trained_on["tasks"][0])
        listed = () if options is None else tuple(options)
        task = get_task(task or _likely_task(listed, context, trained_on["tasks"])).name
        if isinstance(options, str) or (len(listed) > MAX_OPTIONS and get_task(task).shows_letters):
            raise UserError(f"options must be a list of at most {MAX_OPTIONS} texts.")
        if not language:
            language, _ = detect(" ".join([text, *listed])) or detect(context or "") or ("en", 0.0)
        if task == "label" and not listed:
            listed = tuple(trained_on.get("labels", ()))
        return Question(
            text,
            spelling_in(language_code(language), trained_on["languages"]),
            task,
            listed,
            context,
            subject,
            category,
            dataset or self.saved.dataset,
            canonical_request(request) if isinstance(request, Mapping) else request,
            tuple(trained_on.get("ignored_fields", ())),
            saved.use,
        )

    def _of_use(self, name: str | None, request: str | Mapping[str, Any] | None) -> RouterFile:
        saved = self.saved
        if name is not None and name not in saved.by_use:
            raise UserError(f"'{name}' is not a use of this router. {suggest(name, saved.by_use)}")
        if name is None and saved.uses:
            if request is None:
                raise UserError(f"This router has the uses {', '.join(saved.uses)}. Pass use= or request=.")
            name = saved.use_of(orjson.loads(request) if isinstance(request, str) else request)
        return saved.of_use(name)

    def choose(
        self,
        question: str | Question,
        language: str | None = None,
        task: str | None = None,
        responses: Mapping[str, ResponseLike] | None = None,
        **details: Any,
    ) -> Decision:
        """Decide among responses that you have. Only those that the policy would have asked for are read."""
        given = {
            route: response for route, value in (responses or {}).items() if (response := _as_response(value))
        }
        for route in given:
            if route not in self.routes:
                raise UserError(f"'{route}' is not a route of this router. {suggest(route, self.routes)}")
        asked = self._complete(question, language=language, task=task, **details)
        turn = Turn(self.saved.of_use(asked.use), asked)
        if not given:
            return Outlook([turn]).only_plan()
        while routes := (outlook := Outlook([turn])).wanted()[0]:
            turn.receive({route: given.get(route) for route in routes})
        return outlook.only_decision()

    async def aask(self, question: str | Question, llm: Llm | Mapping[str, Llm], **details: Any) -> Decision:
        """Call `llm` as the policy says: an `Endpoint`, or an async function from a prompt to a `Response`.

        A router over several models takes a mapping from each model's name to its own. Routes that are needed
        together run concurrently. Raises `RequestFailed` if no route gets a reply.
        """
        self.saved.check_servable()
        asked = self._complete(question, **details)
        async with AsyncExitStack() as stack:
            llms: dict[str, Llm] = self.by_model(llm)
            sessions = {model: await _open(each, stack) for model, each in llms.items()}
            return await Inquiry(self.saved.of_use(asked.use), asked, sessions, Meter()).decide()

    def ask(self, question: str | Question, llm: Llm | Mapping[str, Llm], **details: Any) -> Decision:
        """`aask`, blocking. It runs in a thread, so it also works in a notebook."""
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, self.aask(question, llm, **details)).result()

    def warm_up(self) -> None:
        """Load the training languages' word lists and models now, so that no first question waits."""
        if self.saved.uses:
            for router in self.uses.values():
                if router.saved.is_routing:
                    router.warm_up()
            return
        for language in dict.fromkeys(["en", *self.saved.trained_on["languages"]]):
            prompts = get_language(language).prompts or get_prompts("en")
            self.choose(prompts.effect, language, responses=dict.fromkeys(self.routes, prompts.scot))

    def by_model(self, llm: _Model | Mapping[str, _Model]) -> dict[str, _Model]:
        """What to call for each of the router's models. A router over one model needs no mapping."""
        models = self.saved.models
        given = llm if isinstance(llm, Mapping) else {models[0]: llm}
        if not given.keys() >= set(models):
            example = ", ".join(f'"{model}": Endpoint(...)' for model in models)
            raise UserError(f"This router asks {' and '.join(models)}. Pass llm={{{example}}}.")
        return {model: given[model] for model in models}

    def _complete(self, question: str | Question, **details: Any) -> Question:
        if not isinstance(question, Question):
            return self.question(question, **details)
        if question.use in self.saved.uses or not self.saved.uses:
            return question
        return replace(question, use=self._of_use(None, question.request).use)
