"""Telling runs apart: the groups of those that differ only in seed, and a short name for each."""

from collections import Counter
from collections.abc import Sequence

from polyroute.base.components import digest
from polyroute.results.run import Run
from polyroute.results.wording import route_list

DEFAULT_ROUTES = ["native", "translate"]
CONSTANT = "constant classifier"
# A name gives at most this many of the settings in which runs differ.
_MOST_SETTINGS = 2


def traits(run: Run) -> dict[str, str]:
    """What may tell a run from another of the same method, in words. A trait that it lacks is empty."""
    return {
        "routes": "" if run.route_names == DEFAULT_ROUTES else route_list(run.route_names),
        "features": run.features,
        "dropped": f"without {'+'.join(run.dropped)}" if run.dropped else "",
        "pooled": f"also trained on {'+'.join(run.train_datasets)}" if run.train_datasets else "",
        "evaluated": "trained for {} on {}".format(*run.source) if run.evaluated else "",
        "split": f"{run.split} split",
        "trials": f"{run.trials} trials" if run.trials else "",
    }


def seed_groups(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs that differ only in seed, in their order. A second run of a seed joins another group."""
    groups: dict[tuple[str, int], list[Run]] = {}
    seen: Counter[tuple[str, int]] = Counter()
    for run in runs:
        data = [run.model, run.dataset, sorted(run.metrics), run.fingerprint]
        variant = digest([data, run.method, traits(run), run.settings])
        groups.setdefault((variant, seen[variant, run.seed]), []).append(run)
        seen[variant, run.seed] += 1
    return list(groups.values())


def _as_override(key: str, value: object) -> str:
    if isinstance(value, list):
        return f"{key}=[{route_list(value) if key == 'routes' else ','.join(map(str, value))}]"
    return f"{key}={'null' if value is None else value}"


def _telling_apart(run: Run, twins: Sequence[Run]) -> list[str]:
    """The first settings in which a run differs from its twins, or else its id."""
    differing = [
        key
        for key, value in run.settings.items()
        if key != "eval_datasets" and any(twin.settings.get(key, value) != value for twin in twins)
    ][:_MOST_SETTINGS]
    if any(all(twin.settings.get(key) == run.settings[key] for key in differing) for twin in twins):
        return [f"run {run.id[:6]}"]
    return [_as_override(key, run.settings[key]) for key in differing]


def name_among(run: Run, peers: Sequence[Run], marks: Sequence[str] = ()) -> str:
    """A run's method, with whatever tells it from the `peers`, and then the `marks`."""
    own = traits(run)
    notes = [text for name, text in own.items() if text and any(traits(peer)[name] != text for peer in peers)]
    twins = [peer for peer in peers if (peer.method, traits(peer)) == (run.method, own)]
    tested_too = run.metrics.keys() - {run.dataset}
    alike = [twin for twin in twins if twin.metrics.keys() - {twin.dataset} == tested_too]
    if tested_too and len(alike) < len(twins):
        notes.append(f"also tested on {'+'.join(sorted(tested_too))}")
    notes += [*_telling_apart(run, alike), *marks]
    return f"{run.method} ({', '.join(notes)})" if notes else run.method
