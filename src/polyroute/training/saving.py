"""From a fit to the file of a router."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.features import Cache, FeatureSet
from polyroute.features.responses import package_version, reading_version
from polyroute.generation.strategies import Strategy
from polyroute.money import Prices
from polyroute.records import Question
from polyroute.results.frame import known_mean
from polyroute.routing.saved import Promise, RouterFile
from polyroute.routing.scope import Scope
from polyroute.training.fitting import Fit
from polyroute.training.loading import StoredDataset


def _pinned(strategy: Strategy, languages: Sequence[str]) -> Strategy:
    """Return the strategy with today's prompt template fixed in each language that has one."""
    for language in languages:
        with suppress(UserError):
            strategy = strategy.pin([*strategy.pinned, language])
    return strategy


def _scope(questions: list[Question], cache: Cache) -> Scope:
    """Return the scope of these questions. It is cached, so that every run of a sweep shares it."""
    version = digest(
        [package_version("polyroute.routing.scope", (".py", ".csv", ".yaml")), reading_version()]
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


def router_file(
    trained: Sequence[StoredDataset],
    features: FeatureSet,
    fit: Fit,
    cache: Cache | None = None,
    prices: Prices | None = None,
) -> RouterFile:
    """Return the router of a fit. It keeps the strategies and prices of the first dataset in `trained`."""
    main = trained[0]
    names = main.data.batch.routes
    languages = sorted({language for each in trained for language in each.data.batch.languages})
    questions = [question for each in trained for question in each.questions]
    trained_on = {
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
        "languages": languages,
        "tasks": sorted({task for each in trained for task in each.data.batch.tasks}),
        **_shared_by(questions),
    }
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
