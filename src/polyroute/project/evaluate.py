"""`polyroute evaluate`."""

import logging
from dataclasses import dataclass, replace

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.folders import run_folder
from polyroute.project.config import names, setting
from polyroute.project.invocation import Invocation
from polyroute.project.printing import with_text
from polyroute.project.router_runs import record_results, used_params
from polyroute.project.settings import Names, load_router, settings_of
from polyroute.project.stored import configured_prices
from polyroute.project.train_data import load, loader_for
from polyroute.project.train_uses import read_log, routed_share
from polyroute.results.run import Run
from polyroute.routing.saved import RouterFile
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.training.bill import TestedUse, whole_bill
from polyroute.training.evaluation import evaluate_saved, evaluation_run, routes_of
from polyroute.training.loading import Loader
from polyroute.training.record import write_results
from polyroute.training.uses import Log, Use

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluateSettings:
    """The settings of conf/evaluate.yaml that say how the router is tested."""

    skip_trained: bool | None
    gold: bool
    uses: Names


def _loader(invocation: Invocation, saved: RouterFile, model: str | None, uses_gold: bool) -> Loader:
    """A loader that labels and prices as the router's training did, unless the command says otherwise."""
    routes = routes_of(saved, model)
    reference = saved.best if saved.uses else saved.promise and saved.promise.reference
    reference = None if uses_gold else reference
    ignored = tuple(saved.trained_on.get("ignored_fields", ()))
    loader = loader_for(invocation, routes, saved.features, reference=reference, ignored_fields=ignored)
    is_as_trained = all(route == saved.route(route.name) for route in routes)
    prices = configured_prices(invocation, routes, saved.token_prices if is_as_trained else None)
    return replace(loader, prices=prices)


def _tested_use(
    invocation: Invocation, whole: RouterFile, logged: Log, use: Use, loader: Loader
) -> TestedUse:
    """The router's results on one use. A use that it does not route is tested as the reference."""
    cfg, saved = invocation.cfg, whole.by_use.get(use.name)
    dataset = str(cfg.dataset.name)
    if saved is None or (whole.uses and not saved.is_routing):
        return TestedUse.with_reference(
            use, logged.loader_of(loader, [use], routable_only=False), dataset, ()
        )
    own = replace(logged.loader_of(loader, [use]), routes=saved.routes, features=saved.features)
    [stored] = load(invocation, own, [dataset])
    training = run_folder(str(cfg.router), invocation.paths.root)
    evaluation = evaluate_saved(saved, stored.data, training, cfg.skip_trained)
    return TestedUse(use, saved, stored, evaluation, routed_share(use, saved))


def _tested_uses(
    invocation: Invocation, whole: RouterFile, logged: Log, loader: Loader, wanted: Names
) -> list[TestedUse]:
    """The uses that can be tested. One with no new or no replayed requests is left out, unless all are."""
    parts, problems = [], {}
    for use in logged.selected(wanted):
        try:
            parts.append(_tested_use(invocation, whole, logged, use, loader))
        except UserError as problem:
            problems[use.name] = problem
    if problems and not any(part.saved.is_routing for part in parts):
        raise next(iter(problems.values()))
    for name, reason in problems.items():
        log.warning("%s is not tested, and counts at its full cost. For that use: %s", name, reason)
    return parts


def run(invocation: Invocation) -> Run:
    cfg, paths = invocation.cfg, invocation.paths
    settings, model = settings_of(cfg, EvaluateSettings), setting(cfg, "model.name", str | None)
    router = load_router(cfg, paths)
    whole, source = router.saved, str(router.source)
    cfg.dataset.name = dataset = setting(cfg, "dataset.name", str | None) or whole.dataset

    cfg.skip_trained = settings.skip_trained
    if cfg.skip_trained is None:
        # The router has never seen another model's responses, even to the questions that it learned from.
        cfg.skip_trained = routes_of(whole, model) == routes_of(whole, None)

    # If the store lacks some of the router's routes, those that it never asks are left out.
    in_store = {route.place for route in stored_routes(Store(paths.store), dataset)}
    is_all_stored = all(route.place in in_store for route in routes_of(whole, model))
    saved = whole if is_all_stored else whole.narrowed()
    loader = _loader(invocation, saved, model, settings.gold)
    training = run_folder(source, paths.root)
    if saved.by_use and loader.reference and (logged := read_log(invocation, loader)):
        logged = logged.as_served_by(saved)
        parts = _tested_uses(invocation, saved, logged, loader, settings.uses)
        evaluation, read = whole_bill(logged, parts), [part.stored for part in parts]
        used = {route for each in read for route in each.data.batch.routes}
        loader = replace(loader, routes=tuple(route for route in loader.routes if route in used))
    elif saved.uses:
        raise UserError("A router of several uses is tested on a log, by agreement with its reference.")
    else:
        read = load(invocation, loader, [dataset])
        evaluation = evaluate_saved(saved, read[0].data, training, cfg.skip_trained)
    tested = evaluation_run(paths.output, saved, training, loader, read[0])
    selection = [loader.models, dataset, names(cfg, "dataset.languages"), cfg.dataset.limit]
    prices = {route: price.model_dump() for route, price in tested.prices.items()}
    configuration = digest([whole.id, *selection, tested.scoring, cfg.skip_trained, prices])
    name = f"{tested.model} on {dataset}, by router {whole.id[:6]} ({tested.policy} on {saved.dataset})"
    with invocation.tracked(name, used_params(cfg, tested, read)) as tracking:
        tested = replace(
            tested,
            id=tracking.id,
            router_source=source,
            # The saved untrained rules of a narrowed router ask other routes than those that were tested.
            rules=tested.rules if saved is whole else {},
            family=configuration,
            configuration=configuration,
        )
        write_results(tested, evaluation, read)
        record_results(tracking, tested)
        return with_text(invocation, tested, name)
