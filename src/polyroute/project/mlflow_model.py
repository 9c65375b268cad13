"""A saved router as an MLflow model. Its folder gains an MLmodel file and an environment, and no code."""

import json
import platform
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from polyroute.routing.router import Router
from polyroute.routing.saved import FILE

_DETAILS = ("language", "task", "options", "context", "subject", "category", "dataset")
_PYTHON_ENV, _CONDA_ENV = "python_env.yaml", "conda.yaml"
# MLflow itself, and the libraries whose version shapes a default router's features.
_PINNED = ("mlflow", "icu4py", "py3langid", "wordfreq")


def _own_requirement() -> str:
    """polyroute from where this copy was installed. An index may hold another project of the same name."""
    installed = distribution("polyroute")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"polyroute @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"polyroute @ {origin['url']}" if origin else f"polyroute=={installed.version}"


def _write_environment(folder: Path) -> None:
    """The files from which MLflow builds an environment with pip, uv or conda."""
    python = platform.python_version()
    requirements = [_own_requirement(), *(f"{name}=={version(name)}" for name in _PINNED)]
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in requirements))
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
    (folder / _PYTHON_ENV).write_text(yaml.safe_dump(virtualenv))
    (folder / _CONDA_ENV).write_text(yaml.safe_dump({"name": "polyroute", **conda}))


def describe_model(folder: Path) -> None:
    import mlflow.pyfunc

    _write_environment(folder)
    model = mlflow.models.Model(artifact_path=folder.name)
    mlflow.pyfunc.add_to_model(
        model, loader_module=__name__, data=FILE, conda_env=_CONDA_ENV, python_env=_PYTHON_ENV
    )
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
