"""`polyroute evaluate`."""

from dataclasses import dataclass, replace

from polyroute.base.components import digest
from polyroute.base.folders import run_folder
from polyroute.project.config import names, setting
from polyroute.project.invocation import Invocation
from polyroute.project.router_runs import record_results, used_params
from polyroute.project.settings import load_router, settings_of
from polyroute.project.stored import configured_prices
from polyroute.project.train_data import load, loader_for
from polyroute.results.run import Run
from polyroute.results.summary import summary_lines
from polyroute.routing.saved import RouterFile
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.training.evaluation import evaluate_saved, evaluation_run, routes_of
from polyroute.training.loading import Loader
from polyroute.training.record import write_results


@dataclass(frozen=True)
class EvaluateSettings:
    """The settings of conf/evaluate.yaml that say how the router is tested."""

    skip_trained: bool
    gold: bool


def _loader(invocation: Invocation, saved: RouterFile, model: str | None, uses_gold: bool) -> Loader:
    """A loader that labels and prices as the router's training did, unless the command says otherwise."""
    routes = routes_of(saved, model)
    reference = saved.promise.reference if saved.promise and not uses_gold else None
    ignored = tuple(saved.trained_on.get("ignored_fields", ()))
    loader = loader_for(invocation, routes, saved.features, reference=reference, ignored_fields=ignored)
    is_as_trained = all(route == saved.route(route.name) for route in routes)
    prices = configured_prices(invocation, routes, saved.token_prices if is_as_trained else None)
    return replace(loader, prices=prices)


def run(invocation: Invocation) -> Run:
    cfg, paths = invocation.cfg, invocation.paths
    settings, model = settings_of(cfg, EvaluateSettings), setting(cfg, "model.name", str | None)
    router = load_router(cfg, paths)
    whole, source = router.saved, str(router.source)
    cfg.dataset.name = dataset = setting(cfg, "dataset.name", str | None) or whole.dataset

    # If the store lacks some of the router's routes, those that it never asks are left out.
    in_store = {route.place for route in stored_routes(Store(paths.store), dataset)}
    is_all_stored = all(route.place in in_store for route in routes_of(whole, model))
    saved = whole if is_all_stored else whole.narrowed()
    loader = _loader(invocation, saved, model, settings.gold)
    [stored] = load(invocation, loader, [dataset])

    training = run_folder(source, paths.root)
    evaluation = evaluate_saved(saved, stored.data, training, settings.skip_trained)
    tested = evaluation_run(paths.output, saved, training, loader, stored)
    selection = [loader.models, dataset, names(cfg, "dataset.languages"), cfg.dataset.limit]
    prices = {route: price.model_dump() for route, price in tested.prices.items()}
    configuration = digest([whole.id, *selection, tested.scoring, settings.skip_trained, prices])
    name = f"{tested.model} on {dataset}, by router {whole.id[:6]} ({tested.policy} on {saved.dataset})"
    with invocation.tracked(name, used_params(cfg, tested, [stored])) as tracking:
        tested = replace(
            tested,
            id=tracking.id,
            router_source=source,
            # The saved untrained rules of a narrowed router ask other routes than those that were tested.
            rules=tested.rules if saved is whole else {},
            family=configuration,
            configuration=configuration,
        )
        write_results(tested, evaluation, [stored])
        record_results(tracking, tested)
    return replace(tested, text=[name, *summary_lines(tested.metrics), f"Results: {tested.folder}"])
