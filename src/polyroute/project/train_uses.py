"""Training and testing each use of an application's log on its own."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import orjson
from pydantic import PositiveInt

from polyroute.base.errors import UserError
from polyroute.chat.requests import ChatRequest
from polyroute.datasets.base import Languages
from polyroute.logs.uses import OTHER
from polyroute.project.config import names, setting
from polyroute.project.invocation import Invocation, override_value
from polyroute.project.train_data import load
from polyroute.records import Question
from polyroute.routing.policies.economy import Economy, check_prices
from polyroute.routing.router import Router
from polyroute.routing.saved import RouterFile
from polyroute.serving.triage import Triage
from polyroute.table.batch import LabelledBatch
from polyroute.training.bill import TestedUse
from polyroute.training.experiment import Experiment, run_experiment
from polyroute.training.explanation import saved_router_lines
from polyroute.training.fitting import Recipe
from polyroute.training.loading import Loader, StoredDataset
from polyroute.training.record import learned_from
from polyroute.training.saving import router_file
from polyroute.training.splits import Split
from polyroute.training.uses import Log, Use, free_text_advice

log = logging.getLogger(__name__)
# With fewer requests, no fold of a split is worth fitting.
_FEWEST_REQUESTS = 30


def read_log(invocation: Invocation, loader: Loader) -> Log | None:
    """The uses of the command's dataset, or None if it is no application's log."""
    cfg = invocation.cfg
    languages = setting(cfg, "dataset.languages", Languages)
    found = Log.read(
        loader, str(cfg.dataset.name), languages, setting(cfg, "dataset.limit", PositiveInt | None)
    )
    if found is None and names(cfg, "uses"):
        raise UserError(f"{cfg.dataset.name} is no application's log, so it has no uses. Leave out uses=.")
    return found


def recipe_for(use: Use, recipe: Recipe, invocation: Invocation) -> Recipe:
    """A use whose requests stream gets a one-call rule, since comparing replies delays the first token."""
    policy = recipe.policy
    if not (use.streams and isinstance(policy, Economy)):
        return recipe
    if policy.max_calls or invocation.sets("policy.max_calls"):
        return recipe
    log.info("%s streams, so its rule makes one call. policy.max_calls=null lifts that.", use.name)
    return replace(recipe, policy=policy.replace(max_calls=1))


def routed_share(use: Use, saved: RouterFile) -> float:
    """The share of a use's bill that the proxy gives to this router, by the proxy's own check."""
    if not saved.is_routing:
        return 0.0
    if not saved.strategies.keys() >= set(saved.routes_in_use):  # No proxy can ask an imported route.
        return 1.0
    triage = Triage(Router(saved), route_with_tools=False)

    def is_routed(question: Question) -> bool:
        try:
            return not (
                question.request and isinstance(triage(ChatRequest.of(orjson.loads(question.request))), str)
            )
        except UserError:
            return False

    return use.share_where(is_routed)


def tested_use(use: Use, saved: RouterFile, stored: StoredDataset, experiment: Experiment) -> TestedUse:
    ignored = saved.trained_on["ignored_fields"]
    advice = free_text_advice(stored.data, ignored) if stored.data.reference is not None else None
    share = routed_share(use, saved)
    return TestedUse(use, saved, stored, experiment.evaluation(), share, [advice] if advice else [])


class UseTrainer:
    """Trains a log's uses. `experiments` has those that got a rule, and `learned` their rows."""

    def __init__(
        self, invocation: Invocation, logged: Log, loader: Loader, recipe: Recipe, split: Split
    ) -> None:
        self._invocation, self._log, self._loader = invocation, logged, loader
        self._recipe, self._split = recipe, split
        self._dataset = str(invocation.cfg.dataset.name)
        self.experiments: dict[str, Experiment] = {}
        self.learned: list[LabelledBatch] = []

    def train(self, use: Use, train_languages: Sequence[str] | None) -> TestedUse:
        loader = replace(self._log.loader_of(self._loader, [use]), routes=use.candidates(self._loader))
        if obstacle := self._obstacle(use, loader):
            return self._with_reference(use, obstacle)
        try:
            [stored] = load(self._invocation, loader, [self._dataset])
        except UserError as missing:
            return self._with_reference(use, str(missing))
        recipe = recipe_for(use, self._recipe, self._invocation)
        if isinstance(recipe.policy, Economy):
            check_prices(stored.data.batch.routes, stored.data.cost)
        try:
            experiment = run_experiment(
                recipe, self._split, stored.data, (), loader.jobs, (), train_languages
            )
        except UserError as problem:
            return self._with_reference(use, str(problem))
        saved = router_file([stored], loader.features, experiment.final, loader.cache, loader.prices)
        tested = tested_use(use, replace(saved, use=use.name), stored, experiment)
        if not saved.is_routing:
            *_, verdict = saved_router_lines(experiment)
            return self._with_reference(use, *(tested.advice or [verdict]))
        self.experiments[use.name] = experiment
        self.learned += learned_from(experiment, [stored])
        return tested

    def _obstacle(self, use: Use, loader: Loader) -> str | None:
        if use.name == OTHER:
            return (
                "Its prompts are too rare to learn from. Import more rows, or group them with columns.use=."
            )
        if len(use.requests) < _FEWEST_REQUESTS:
            return f"Its {len(use.requests)} requests are too few. Import more rows: several hundred will do."
        if len(loader.routes) < 2 and not (loader.student and use.task == "label"):
            selection = f"dataset={override_value(self._dataset)}", f"uses={override_value([use.name])}"
            replay = self._invocation.command_line("generate", "strategy=as_is", *selection, "model=MODEL")
            return f"No cheaper model has answered its requests. Replay them: {replay}"
        return None

    def _with_reference(self, use: Use, *advice: str) -> TestedUse:
        loader = self._log.loader_of(self._loader, [use], routable_only=False)
        return TestedUse.with_reference(use, loader, self._dataset, advice)

    def lines(self, parts: Sequence[TestedUse]) -> Iterator[str]:
        """What the saved router does in each use."""
        for part in parts:
            name = part.use.name
            if name in self.experiments:
                yield f"\n{name}:"
                yield from (
                    f"  {line}" for line in (*saved_router_lines(self.experiments[name]), *part.advice)
                )
            else:
                yield f"\n{name} stays with {part.saved.best}. {' '.join(part.advice)}"
