"""A saved router as an MLflow model. Its folder gains an MLmodel file that points here, and no code."""

from pathlib import Path
from typing import Any

import pandas as pd

from polyroute.routing.router import Router
from polyroute.routing.saved import FILE

_DETAILS = ("language", "task", "options", "context", "subject", "category", "dataset")


def describe_model(folder: Path) -> None:
    import mlflow.pyfunc

    model = mlflow.models.Model(artifact_path=folder.name)
    mlflow.pyfunc.add_to_model(model, loader_module=__name__, data=FILE)
    model.save(str(folder / "MLmodel"))


class RouterModel:
    def __init__(self, router: Router) -> None:
        self.router = router

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """A row has `question`, a column per route with its response, and any of the question's details."""
        decisions = []
        for cells in pd.DataFrame(model_input).to_dict("records"):
            row = {str(name): value for name, value in cells.items() if pd.isna(value) is not True}
            responses = {route: row[route] for route in self.router.routes if route in row}
            details = {name: row[name] for name in _DETAILS if name in row}
            decision = self.router.choose(row["question"], responses=responses, **details)
            decisions.append((decision.strategy, decision.answer, decision.confidence))
        return pd.DataFrame(decisions, columns=["strategy", "answer", "confidence"])


def _load_pyfunc(path: str) -> RouterModel:
    """The name by which MLflow loads a model."""
    return RouterModel(Router.load(path))
