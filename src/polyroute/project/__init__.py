"""A project folder, with one method per command. Each command's own work is in the module of its name."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import open_dict, read_write

from polyroute.base.errors import UserError
from polyroute.base.files import private_files
from polyroute.project.arguments import prepared
from polyroute.project.config import composed
from polyroute.project.invocation import BUYING_COMMANDS, Invocation, override_value
from polyroute.project.messages import explained

if TYPE_CHECKING:
    import pandas as pd

    from polyroute.results.run import Run

_MODULES = {"import": "importing"}


def perform(invocation: Invocation) -> Any:
    """Do a command's work. The result's `str` is what the command prints."""
    from polyroute.project.models import asking_model
    from polyroute.project.stored import check_stored_names
    from polyroute.store.catalog import naming_damage_once

    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    for module in invocation.cfg.plugins:
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(f"plugins names '{module}': {error}. Add its folder to PYTHONPATH.") from None
    name = _MODULES.get(invocation.command, invocation.command)
    with naming_damage_once():
        check_stored_names(invocation)
        asks_model = invocation.command in BUYING_COMMANDS and "model" in invocation.cfg
        with asking_model(invocation) if asks_model else nullcontext():
            return import_module(f"polyroute.project.{name}").run(invocation)


class Project:
    """A folder of stored responses and runs. `config_dir` holds your own presets, as `--config-dir` does.

    A method takes its command's overrides as strings, and top-level settings as keywords:
    `project.train("policy=economy", routes="all", dataset="tickets")`. It raises `UserError` for a mistake,
    and returns a result that prints as the command's output does.
    """

    def __init__(self, folder: str | Path = ".", config_dir: str | Path | None = None) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.config_dir = Path(config_dir).expanduser().resolve() if config_dir else None

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def import_responses(
        self, source: "pd.DataFrame | str | Path | None" = None, *overrides: str, **settings: Any
    ) -> Any:
        """Store the responses in a DataFrame, a file or a folder."""
        if isinstance(source, str) and "=" in source and not Path(source).exists():
            return self._run("import", [source, *overrides], settings)
        if source is None or isinstance(source, str | Path):
            return self._run("import", overrides, {"path": source, **settings} if source else settings)
        return self._run("import", overrides, {"path": "DataFrame", **settings}, source)

    def generate(self, *overrides: str, questions: "pd.DataFrame | None" = None, **settings: Any) -> Any:
        """Ask a model a dataset's questions. `questions` are stored under the name in `dataset`."""
        if questions is None:
            return self._run("generate", overrides, settings)
        given = [each for each in overrides if not each.startswith("dataset=")]
        named = [each.partition("=")[2] for each in overrides if each.startswith("dataset=")]
        name = settings.pop("dataset", named[-1] if named else "questions")
        file = ["dataset=file", f"dataset.name={override_value(name)}", "dataset.path=DataFrame"]
        return self._run("generate", [*file, *given], settings, questions)

    def grade(self, *overrides: str, grader: Callable[..., Any] | str = "", **settings: Any) -> Any:
        """Score stored free-text responses, by a judge model or by `grader(question, answer, references)`."""
        if not callable(grader):
            return self._run("grade", overrides, {"grader": grader, **settings} if grader else settings)
        from polyroute.generation.grading import FunctionGrader

        name = FunctionGrader(function=grader).name
        named = {**settings, "grader": "function", "grader.function": name}
        return self._run("grade", overrides, named, function=grader)

    def train(self, *overrides: str, **settings: Any) -> "Run":
        """Train a router, and test it on held-out questions."""
        return self._run("train", overrides, settings)

    def evaluate(self, *overrides: str, **settings: Any) -> "Run":
        """Test a saved router on stored responses, with no fitting."""
        return self._run("evaluate", overrides, settings)

    def review(self, *overrides: str, **settings: Any) -> Any:
        """Write a run's disagreements with its reference to a sheet, or read the verdicts back."""
        return self._run("review", overrides, settings)

    def analyze(self, *overrides: str, **settings: Any) -> Any:
        """Build the report."""
        return self._run("analyze", overrides, settings)

    def status(self, *overrides: str, **settings: Any) -> Any:
        """What is stored, spent, running and trained."""
        return self._run("status", overrides, settings)

    def export(self, *overrides: str, **settings: Any) -> Any:
        """Write stored responses to a file."""
        return self._run("export", overrides, settings)

    def responses(self, *overrides: str, **settings: Any) -> "pd.DataFrame":
        """The rows that `export` would write."""
        from polyroute.project.export import frame_of

        with private_files(), explained("export", overrides):
            return frame_of(self._invocation("export", overrides, settings))

    def serve(self, *overrides: str, **settings: Any) -> Any:
        """Serve a router in a thread, at the result's `url`, until its `stop()` or the end of its `with`."""
        return self._run("serve", overrides, settings).start()

    def _invocation(
        self, command: str, overrides: Sequence[str], settings: dict[str, Any], frame: Any = None
    ) -> Invocation:
        if not all(isinstance(each, str) for each in overrides):
            raise UserError(f'Each override is a text of its own, such as "seed=1", and not {overrides}.')
        keywords = [f"{key}={override_value(_place_of(value))}" for key, value in settings.items()]
        arguments = prepared(
            [*overrides, *keywords, f"paths.root={override_value(self.folder)}"], command, self.config_dir
        )
        if self.config_dir:
            arguments.append(f"hydra.searchpath=[{override_value(f'file://{self.config_dir}')}]")
        cfg = composed(command, arguments)
        hydra = cfg.hydra
        with read_write(hydra):
            hydra.runtime.output_dir = str(Path(hydra.run.dir).resolve())
        with open_dict(cfg):
            del cfg["hydra"]
        return Invocation(command, cfg, hydra, frame)

    def _run(
        self,
        command: str,
        overrides: Sequence[str],
        settings: dict[str, Any],
        frame: Any = None,
        function: Any = None,
    ) -> Any:
        with private_files(), explained(command, overrides):
            invocation = replace(self._invocation(command, overrides, settings, frame), function=function)
            invocation.save_config()
            return perform(invocation)


def _place_of(value: Any) -> Any:
    """A run or a loaded router stands for its folder. Any other value stays as it is."""
    return getattr(value, "folder", None) or getattr(value, "source", None) or value
