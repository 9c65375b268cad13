"""Optuna's search for a classifier's settings. It sees only scores on validation folds."""

import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pydantic import Field, NonNegativeInt
from tqdm import tqdm

from polyroute.base.components import Component
from polyroute.routing.classifiers import Classifier

# Yields a classifier's objective after each validation fold, and whether that fold was the last.
Validation = Callable[[Classifier], Iterator[tuple[float, bool]]]


class Trial(NamedTuple):
    """One trial of tuning, with the policy's objective: accuracy, or under a tolerance the share saved."""

    settings: dict[str, Any]
    objective: float
    pruned: bool


class Tuning(Component):
    """How to search. With `prune`, a trial that is below the median after some folds is given up.

    `sampler` makes Optuna's sampler from a `seed`, and `storage` is the URL of a database for its studies.
    The settings in `fixed` keep their values, even where a classifier's own `suggest` changes them.
    """

    trials: NonNegativeInt = 0
    folds: int = Field(default=3, ge=2)
    prune: bool = True
    sampler: Callable[..., Any] | None = None
    storage: str | None = None
    fixed: tuple[str, ...] = ()

    def search(
        self, classifier: Classifier, validation: Validation, seed: int
    ) -> tuple[Classifier, tuple[Trial, ...]]:
        """Return the classifier with the best settings, and every trial."""
        import optuna

        candidates = {}
        kept = {name: getattr(classifier, name) for name in self.fixed}

        def objective(trial: optuna.Trial) -> float:
            candidates[trial.number] = candidate = classifier.suggest(trial).replace(**kept)
            for step, (value, is_last) in enumerate(validation(candidate)):
                trial.report(value, step)
                if not is_last and trial.should_prune():
                    raise optuna.TrialPruned
            return value

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            # Always a new study: another fit's trials may have been scored on this one's test questions.
            study_name=f"{classifier.name} {uuid.uuid4().hex[:12]}",
            storage=self.storage,
            direction="maximize",
            sampler=(self.sampler or optuna.samplers.TPESampler)(seed=seed),
            pruner=optuna.pruners.MedianPruner() if self.prune else optuna.pruners.NopPruner(),
        )
        for _ in tqdm(range(self.trials), "tuning", unit=" trials", delay=2, leave=False):
            study.optimize(objective, n_trials=1)
        trials = []
        for each in study.trials:
            searched = {name: value for name, value in each.params.items() if name not in kept}
            trials.append(Trial(searched, each.value or 0.0, each.state == optuna.trial.TrialState.PRUNED))
        return candidates[study.best_trial.number], tuple(trials)
