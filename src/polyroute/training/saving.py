"""From a fit to the file of a router."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.features import Cache, FeatureSet
from polyroute.features.question import Metadata
from polyroute.features.responses import package_version, reading_version
from polyroute.generation.strategies import Strategy
from polyroute.logs.uses import request_of, templates_of
from polyroute.money import Prices
from polyroute.records import Question
from polyroute.results.frame import known_mean
from polyroute.routing.classifiers.base import Constant
from polyroute.routing.policies.fixed import Fixed, Rates
from polyroute.routing.policies.upfront import Upfront
from polyroute.routing.saved import Promise, RouterFile
from polyroute.routing.scope import Scope
from polyroute.training.fitting import Fit
from polyroute.training.loading import StoredDataset

NO_FEATURES = FeatureSet(name="none", groups={"metadata": Metadata()})


def _pinned(strategy: Strategy, languages: Sequence[str]) -> Strategy:
    """Return the strategy with today's prompt template fixed in each language that has one."""
    for language in languages:
        with suppress(UserError):
            strategy = strategy.pin([*strategy.pinned, language])
    return strategy


def _scope(questions: list[Question], cache: Cache) -> Scope:
    """Return the scope of these questions. It is cached, so that every run of a sweep shares it."""
    version = digest(
        [
            package_version("polyroute.routing.scope", (".py", ".csv", ".yaml")),
            package_version("polyroute.logs", (".py",)),
            reading_version(),
        ]
    )
    [stored] = cache.fetch(
        f"scope-{version}",
        [questions],
        lambda lists: [Scope.fit(each).model_dump_json().encode() for each in lists],
    )
    return Scope.model_validate_json(stored)


def _shared_by(questions: Sequence[Question]) -> dict[str, Any]:
    """Return the labels and ignored fields of the training questions, which new questions get too."""
    labels = (label for each in questions if each.task == "label" for label in each.options)
    return {
        "labels": list(dict.fromkeys(labels)),
        "ignored_fields": sorted({path for each in questions for path in each.ignored_fields}),
    }


def _trained_on(trained: Sequence[StoredDataset]) -> dict[str, Any]:
    main = trained[0]
    names = main.data.batch.routes
    languages = sorted({language for each in trained for language in each.data.batch.languages})
    questions = [question for each in trained for question in each.questions]
    return {
        "model": main.routes[0].model,
        "settings": main.settings,
        "routes": {
            column.route.name: {
                "model": column.route.model,
                "strategy": column.route.strategy,
                "sample": column.route.sample,
                "settings": column.settings,
            }
            for column in main.columns
        },
        "prices": dict(zip(names, map(known_mean, main.data.spent_alone("cost").T), strict=True)),
        "reported_models": dict(main.reported_models),
        "agreement_grader": main.agreement_grader,
        "languages": languages,
        "tasks": sorted({task for each in trained for task in each.data.batch.tasks}),
        **_shared_by(questions),
    }


def router_file(
    trained: Sequence[StoredDataset],
    features: FeatureSet,
    fit: Fit,
    cache: Cache | None = None,
    prices: Prices | None = None,
) -> RouterFile:
    """Return the router of a fit. It keeps the strategies and prices of the first dataset in `trained`."""
    main, trained_on = trained[0], _trained_on(trained)
    names, languages = main.data.batch.routes, trained_on["languages"]
    questions = [question for each in trained for question in each.questions]
    return RouterFile(
        routes=names,
        dataset=main.data.dataset,
        trained_on=trained_on,
        fallback=fit.fallback_note,
        strategies={route: _pinned(strategy, languages) for route, strategy in main.strategies.items()},
        features=features,
        policy=fit.policy,
        rule=fit.rule,
        model=fit.model,
        scope=_scope(questions, cache or Cache()),
        promise=Promise.of(fit.policy, fit.rule, names),
        best=names[fit.per_language.default],
        baselines={**fit.baselines, "per_language": fit.per_language},
        token_prices={route.name: prices.for_route(route) for route in main.routes} if prices else {},
    )


def _always(route: str, routes: Sequence[str]) -> Fixed:
    agreement = Rates(overall=[float(each == route) for each in routes], by_language={})
    return Fixed(default=routes.index(route), accuracy=agreement)


def reference_router(stored: StoredDataset, prices: Prices, use: str) -> RouterFile:
    """Return the router of a use that stays with the reference, which is the one route of `stored`."""
    [route], trained_on = stored.routes, _trained_on([stored])
    templates = {trained_on["tasks"][0]: templates_of(list(map(request_of, stored.questions)))}
    return RouterFile(
        routes=(route.name,),
        dataset=stored.data.dataset,
        trained_on=trained_on,
        fallback=None,
        strategies=stored.strategies,
        features=NO_FEATURES,
        policy=Upfront(),
        rule=_always(route.name, [route.name]),
        model=Constant(),
        scope=Scope(tasks={}, templates=templates),
        best=route.name,
        token_prices={route.name: prices.for_route(route)},
        use=use,
    )


def router_of_uses(uses: Sequence[RouterFile]) -> RouterFile:
    """Return one router for the routers of several uses. Its own rule asks their reference."""

    def merged(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
        return {key: value for part in parts for key, value in part.items()}

    first = uses[0]
    assert first.best is not None
    trained_on: dict[str, Any] = first.trained_on | {"labels": []}
    for key in ("routes", "prices"):
        trained_on[key] = merged(each.trained_on[key] for each in uses)
    for key in ("languages", "tasks"):
        trained_on[key] = sorted({name for each in uses for name in each.trained_on[key]})
    routes = tuple(trained_on["routes"])
    return RouterFile(
        routes=routes,
        dataset=first.dataset,
        trained_on=trained_on,
        fallback=None,
        strategies=merged(each.strategies for each in uses),
        features=NO_FEATURES,
        policy=Upfront(),
        rule=_always(first.best, routes),
        model=Constant(),
        scope=Scope(tasks={}),
        best=first.best,
        token_prices=merged(each.token_prices for each in uses),
        uses={str(each.use): each for each in uses},
    )
