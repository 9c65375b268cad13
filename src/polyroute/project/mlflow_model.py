"""A saved router as an MLflow model. Its folder gains an MLmodel file and an environment, and no code."""

import json
import shutil
import warnings
from collections.abc import Sequence
from importlib.metadata import distribution, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from polyroute.routing.router import Router

_DETAILS = ("language", "task", "options", "context", "subject", "category", "dataset", "use", "request")
# MLflow itself, and the libraries whose version shapes a default router's features.
_PINNED = ("mlflow", "icu4py", "py3langid", "wordfreq")


def _own_requirement() -> str:
    """polyroute from where this copy was installed. An index may hold another project of the same name."""
    installed = distribution("polyroute")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"polyroute @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"polyroute @ {origin['url']}" if origin else f"polyroute=={installed.version}"


def _signature(routes: Sequence[str]) -> Any:
    """The columns that `RouterModel.predict` takes and gives."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    inputs = [ColSpec("string", "question")]
    for name in dict.fromkeys([*routes, *_DETAILS]):
        kind = Array(DataType.string) if name == "options" else DataType.string
        inputs.append(ColSpec(kind, name, required=False))
    outputs = [
        ColSpec("string", "strategy"),
        ColSpec("string", "answer", required=False),
        ColSpec("double", "confidence", required=False),
    ]
    return ModelSignature(Schema(inputs), Schema(outputs))


def describe_model(folder: Path, routes: Sequence[str]) -> None:
    """Add the files that make a router's folder an MLflow model."""
    import mlflow.pyfunc

    requirements = [_own_requirement(), *(f"{name}=={version(name)}" for name in _PINNED)]
    # MLflow writes only into an empty folder. It warns of a missing input example, which it would run.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=UserWarning):
        mlflow.pyfunc.save_model(
            scratch, loader_module=__name__, signature=_signature(routes), pip_requirements=requirements
        )
        for file in Path(scratch).iterdir():
            shutil.copyfile(file, folder / file.name)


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
