"""A router on disk: one JSON file. docs/formats.md describes it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from pydantic import ValidationError

from polyroute.base.components import Component, digest
from polyroute.base.errors import UserError, suggest
from polyroute.base.files import replacing
from polyroute.base.folders import is_uri
from polyroute.features import FeatureSet
from polyroute.features.responses import language_versions, reader_version
from polyroute.generation.strategies import Strategy
from polyroute.logs.templates import Request, Template
from polyroute.logs.uses import matching_use
from polyroute.money import Price
from polyroute.routes import Route
from polyroute.routing.classifiers import Model
from polyroute.routing.classifiers.base import Constant
from polyroute.routing.policies import Policy, Rule
from polyroute.routing.policies.curve import Goal
from polyroute.routing.policies.economy import Economy
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.untrained import routes_in_use
from polyroute.routing.scope import Scope
from polyroute.routing.student import WithStudent
from polyroute.routing.upgrade import FORMAT, upgrade
from polyroute.table.needs import Needs, needs_of, with_needs
from polyroute.tasks import require_extras

log = logging.getLogger(__name__)
FILE = "router.json"


def _locate(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if is_uri(source):
        import mlflow

        try:
            path = Path(mlflow.artifacts.download_artifacts(str(source)))
        except (mlflow.MlflowException, OSError) as error:
            raise UserError(
                f"MLflow cannot fetch {source}: {error} Check the URI and MLFLOW_TRACKING_URI."
            ) from None
    for file in (path, path / FILE, path / "router" / FILE):
        if file.is_file():
            return file
    raise UserError(f"{source} holds no router. Give the folder `router` that train wrote, or an MLflow URI.")


def _reader() -> dict[str, Any]:
    return {"code": reader_version(), "languages": language_versions()}


def _warn_if_read_differently(file: Path, then: dict[str, Any] | None) -> None:
    now = _reader()
    if then == now:
        return
    if then and then["code"] == now["code"]:
        codes = sorted({code for code, _ in then["languages"].items() ^ now["languages"].items()})
        change = f"other language files ({' '.join(codes)})"
    else:
        change = "another version of the answer reader"
    log.warning(
        "%s was trained with %s, so a few replies may be read or scored differently now. It still works; "
        "training it again takes no new call.", file, change,
    )  # fmt: skip


class Promise(Component):
    """What a router that was trained without gold keeps to on new questions. Agreement is not accuracy.

    With `confidence`, its answer differs from that of the route `reference` on at most the share `bound`,
    which is within `max_disagreement`. `cost_share` is its expected cost as a share of that route's.
    """

    reference: str
    max_disagreement: float
    confidence: float
    language_tolerance: float | None = None
    bound: float
    cost_share: float

    @property
    def language_limit(self) -> float | None:
        """The share of a language's questions on which the answer may differ."""
        return None if self.language_tolerance is None else self.language_tolerance / 100

    @classmethod
    def of(cls, policy: Policy, rule: Rule, routes: Sequence[str]) -> Self | None:
        """What was shown of the rule's plan, if anything."""
        if not (isinstance(policy, Economy) and isinstance(rule, EconomyRule)):
            return None
        if rule.plan.bound is None or rule.best is None:
            return None
        limits = policy.limits
        return cls(
            reference=routes[rule.best],
            max_disagreement=limits.overall,
            confidence=limits.confidence,
            language_tolerance=policy.language_points(has_promise=True) if rule.highest_levels else None,
            bound=rule.plan.bound,
            cost_share=rule.plan.cost,
        )


@dataclass(frozen=True, repr=False)
class RouterFile:
    """All that a router is.

    `trained_on` records the `languages` and `tasks` of the training responses, the first route's `model` and
    `settings`, and under `routes` each route's own. It may also have each route's mean cost (`prices`), and
    the questions' `labels` and `ignored_fields`. `token_prices` are the routes' prices at training.
    """

    routes: tuple[str, ...]
    dataset: str
    trained_on: dict[str, Any]
    fallback: str | None
    strategies: dict[str, Strategy]
    features: FeatureSet
    policy: Policy
    rule: Rule
    model: Model
    scope: Scope | None = None
    promise: Promise | None = None
    token_prices: dict[str, Price] = field(default_factory=dict)
    # The best route on the training questions, or the reference, and the untrained rules of those questions.
    best: str | None = None
    baselines: dict[str, Rule] = field(default_factory=dict)
    # The name of its one use, or else the routers of its several uses. Its own rule then asks the reference.
    use: str | None = None
    uses: dict[str, "RouterFile"] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<router {self.id}: policy={self.policy.name} on {self.dataset}, {len(self.routes)} routes>"

    @cached_property
    def id(self) -> str:
        """A fingerprint of what decides. Another point of the cost curve has another."""
        own = [self.routes, self.dataset, self.rule.spec(), self.model.spec()]
        return digest([*own, *filter(None, [self.use]), *(each.id for each in self.uses.values())])[:12]

    @property
    def parts(self) -> list["RouterFile"]:
        """The routers that decide: those of its uses, or else itself."""
        return list(self.uses.values()) or [self]

    @property
    def by_use(self) -> dict[str, "RouterFile"]:
        return {each.use: each for each in self.parts if each.use}

    def of_use(self, name: str | None) -> "RouterFile":
        """The router that decides for a question of this use."""
        return self.uses.get(name or "", self)

    @cached_property
    def templates(self) -> dict[str, list[Template]]:
        """The prompt templates of each use."""
        return {
            name: [template for own in each.scope.templates.values() for template in own]
            for name, each in self.by_use.items()
            if each.scope
        }

    def use_of(self, request: Mapping[str, Any]) -> str | None:
        """The use whose prompt template a chat request has, if any."""
        return matching_use(self.templates, Request.of(request)) if self.templates else None

    @property
    def is_routing(self) -> bool:
        """Whether it ever asks another route than its best one, which without gold is the reference."""
        if isinstance(self.rule, EconomyRule) and self.rule.plan.first == self.rule.best:
            return False
        if isinstance(self.model, WithStudent):
            return True
        return self.routes_in_use != (self.best,)

    def _with_each_use(self, change: Callable[["RouterFile"], "RouterFile"]) -> Self:
        return replace(
            self, uses={name: change(each) if each.is_routing else each for name, each in self.uses.items()}
        )

    def route(self, name: str) -> Route:
        """A route with its model. A router that was never trained has one model, and lists no routes."""
        if own := self.trained_on.get("routes", {}).get(name):
            return Route(name, own["model"], own["strategy"], own["sample"])
        return Route(name, self.trained_on["model"], name)

    def settings(self, route: str) -> dict[str, Any] | None:
        """The model id and sampling that a route's responses were made with; None if they were imported."""
        return self.trained_on.get("routes", {}).get(route, self.trained_on)["settings"]

    @cached_property
    def routes_in_use(self) -> tuple[str, ...]:
        """The routes that the rule can ask, or that of any use."""
        if self.uses:
            return tuple(dict.fromkeys(route for each in self.parts for route in each.routes_in_use))
        return tuple(self.routes[route] for route in routes_in_use(self.rule, len(self.routes), self.needs))

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.route(name).model for name in self.routes_in_use))

    @property
    def prices(self) -> dict[str, float | None]:
        """Each route's mean cost in training, with the routes that it needs; None if unknown."""
        return self.trained_on.get("prices") or dict.fromkeys(self.routes)

    @cached_property
    def needs(self) -> Needs:
        return needs_of([self.route(name) for name in self.routes], self.strategies)

    def strategy(self, route: str) -> Strategy:
        """The strategy to ask a route by."""
        if route not in self.strategies:
            raise UserError(
                f"The responses of the route '{route}' were imported, and no strategy has that name, so it "
                f"cannot be asked. Add strategy/{self.route(route).strategy}.yaml to your config folder and "
                "train again."
            )
        return self.strategies[route]

    def check_servable(self) -> None:
        for route, strategy in self.strategies.items():
            if route in self.routes_in_use and not strategy.servable:
                raise UserError(
                    f"The route '{route}' is not servable: it asks a given English version, which a new "
                    "question does not have. Train a router without it."
                )

    def reply_language(self, route: str, language: str) -> str | None:
        return self.strategies[route].reply_language(language) if route in self.strategies else None

    def moved(self, tolerance: float | None = None, max_cost: float | None = None) -> Self:
        """An economy router at another point of its curve, as if it had been trained with that setting."""
        if self.uses:
            return self._with_each_use(lambda each: each.moved(tolerance, max_cost))
        if not isinstance(self.rule, EconomyRule):
            raise UserError(
                f"This router has policy={self.policy.name}, and only policy=economy has a cost curve. "
                "Train with that, or leave out tolerance and max_cost."
            )
        try:
            goal = Goal(tolerance=tolerance, max_cost=max_cost)
        except ValidationError:
            raise UserError(
                "tolerance is a number of points from 0 up, and max_cost a share above 0."
            ) from None
        goal.pick(self.rule.curve)  # Raises if no rule is that cheap.
        rule = self.rule.replace(goal=goal)
        if self.promise:  # Its curve holds only the plans that keep the promise.
            return replace(self, rule=rule, promise=Promise.of(self.policy, rule, self.routes))
        return replace(self, policy=self.policy.replace(**dict(goal)), rule=rule)

    def narrowed(self) -> Self:
        """The router without the routes that no point of its curve asks, and so without untrained rules."""
        if not isinstance(self.rule, EconomyRule) or set(self.rule.candidates) >= set(
            range(len(self.routes))
        ):
            return self
        is_kept = with_needs(np.isin(range(len(self.routes)), self.rule.candidates), self.needs)
        kept = np.flatnonzero(is_kept).tolist()
        student = [] if self.rule.student is None else [self.rule.student]
        rule, routes = self.rule.only(kept + student), tuple(self.routes[route] for route in kept)
        return replace(
            self, routes=routes, rule=rule, policy=self.policy.replace(team=rule.team), baselines={}
        )

    def untrained(self, name: str) -> Self:
        """The router with one of the untrained rules in place of its own. It promises nothing."""
        if self.uses:
            return self._with_each_use(lambda each: each.untrained(name))
        if not self.baselines:
            raise UserError("This router was saved without its untrained rules. Train it again.")
        if name not in self.baselines:
            raise UserError(f"This router has no untrained rule '{name}'. {suggest(name, self.baselines)}")
        model = Constant() if isinstance(self.model, WithStudent) else self.model
        return replace(self, rule=self.baselines[name], model=model, promise=None)

    def _content(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            **{name: getattr(self, name) for name in ("routes", "dataset", "trained_on", "fallback")},
            "reader": _reader(),
            "strategies": {route: strategy.spec() for route, strategy in self.strategies.items()},
            **{name: getattr(self, name).spec() for name in ("features", "policy", "rule", "model")},
            "scope": self.scope and self.scope.model_dump(mode="json"),
            "promise": self.promise and self.promise.model_dump(),
            "token_prices": {route: price.model_dump() for route, price in self.token_prices.items()},
            "best": self.best,
            "baselines": {name: rule.spec() for name, rule in self.baselines.items()},
            "use": self.use,
            "uses": {name: each._content() for name, each in self.uses.items()},
        }

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE) as scratch:
            scratch.write_bytes(orjson.dumps(self._content()))

    @classmethod
    def read(cls, source: str | Path, models_dir: Path | None = None) -> Self:
        file = _locate(source)
        try:
            content = orjson.loads(file.read_bytes())
            if content["format"] > FORMAT:
                raise UserError(
                    f"{file} has format {content['format']}, from a newer polyroute. Upgrade to read it."
                )
            upgrade(content)
            _warn_if_read_differently(file, content["reader"])
            return cls._of(content, models_dir)
        except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError, ImportError) as error:
            problem = " ".join(str(error).split())[:200]
            raise UserError(
                f"{file} is not a whole router ({problem}). Copy it again, or train again."
            ) from None

    @classmethod
    def _of(cls, content: dict[str, Any], models_dir: Path | None) -> Self:
        for group in content["features"]["groups"].values():
            if models_dir and "models_dir" in group:
                group["models_dir"] = models_dir
        require_extras(content["trained_on"]["tasks"])
        return cls(
            routes=tuple(content["routes"]),
            **{name: content[name] for name in ("dataset", "trained_on", "fallback")},
            strategies={route: Strategy.from_spec(spec) for route, spec in content["strategies"].items()},
            features=FeatureSet.from_spec(content["features"]),
            policy=Policy.from_spec(content["policy"]),
            rule=Rule.from_spec(content["rule"]),
            model=Model.from_spec(content["model"]),
            scope=Scope.model_validate(content["scope"]) if content["scope"] else None,
            promise=Promise(**content["promise"]) if content["promise"] else None,
            token_prices={name: Price(**each) for name, each in content["token_prices"].items()},
            best=content["best"],
            baselines={name: Rule.from_spec(spec) for name, spec in content["baselines"].items()},
            use=content["use"],
            uses={name: cls._of(each, models_dir) for name, each in content["uses"].items()},
        )
