"""Names that a release offered and that have since moved. They keep resolving through the tables here."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A module that is gone, and the modules that now hold its names. All are within polyroute.
MOVED_MODULES = {
    "answers": ("tasks",),
    "answers.choice": ("tasks.choice", "reading.choosing"),
    "answers.extraction": ("tasks", "reading.candidates"),
    "answers.number": ("tasks.number",),
    "answers.numerals": ("reading.numerals",),
    "answers.scoring": ("tasks", "tasks.span"),
    "answers.span": ("tasks.span",),
    "answers.text": ("reading.text", "reading.markup", "reading.candidates"),
    "benchmarks": ("datasets",),
    "benchmarks.base": ("datasets.base",),
    "benchmarks.catalog": ("datasets.catalog",),
    "benchmarks.cells": ("datasets.cells",),
    "benchmarks.columns": ("datasets.columns",),
    "benchmarks.examples": ("datasets.examples",),
    "benchmarks.exported": ("datasets.exported",),
    "benchmarks.fields": ("datasets.fields",),
    "benchmarks.golds": ("datasets.golds",),
    "benchmarks.hub": ("datasets.hub",),
    "benchmarks.layout": ("datasets.layout",),
    "benchmarks.local": ("datasets.local",),
    "benchmarks.naming": ("datasets.naming",),
    "benchmarks.presets": ("datasets.presets",),
    "benchmarks.rows": ("datasets.rows",),
    "benchmarks.streams": ("datasets.streams",),
    "benchmarks.tables": ("datasets.tables",),
    "benchmarks.translations": ("datasets.translations",),
    "commands.advice": ("project.advice",),
    "commands.analyze": ("project.analyze",),
    "commands.config": ("project.config",),
    "commands.database": ("runs.database",),
    "commands.export": ("project.export",),
    "commands.generate": ("project.generate",),
    "commands.grade": ("project.grade",),
    "commands.importing": ("project.importing",),
    "commands.mlflow_model": ("runs.mlflow_model",),
    "commands.presets": ("project.presets",),
    "commands.pricing": ("project.pricing",),
    "commands.saved_runs": ("runs.saved_runs",),
    "commands.selecting": ("project.selecting",),
    "commands.status": ("project.status",),
    "commands.strategies": ("project.presets",),
    "commands.sweep": ("project.sweep",),
    "commands.tracking": ("runs.tracking",),
    "commands.train": ("project.train",),
    "commands.train_data": ("project.train_data",),
    "commands.train_outputs": ("project.train_outputs",),
    "commands.training_run": ("runs.training_run",),
    "components": ("base.components",),
    "errors": ("base.errors",),
    "files": ("base.files",),
    "generation.backend": ("backends.backend",),
    "generation.connection": ("backends.connection",),
    "generation.endpoint": ("backends.endpoint",),
    "generation.local": ("backends.local",),
    "generation.local.attention": ("backends.local.attention",),
    "generation.local.drafts": ("backends.local.drafts",),
    "generation.local.loading": ("backends.local.loading",),
    "generation.local.model": ("backends.local.model",),
    "generation.local.packed": ("backends.local.packed",),
    "generation.local.padded": ("backends.local.padded",),
    "generation.local.session": ("backends.local.session",),
    "generation.masking": ("backends.masking",),
    "generation.meter": ("backends.meter",),
    "generation.provider": ("backends.provider",),
    "generation.rejections": ("backends.rejections",),
    "generation.replies": ("backends.replies",),
    "generation.throttle": ("backends.throttle",),
    "generation.transport": ("backends.transport",),
    "grading": ("generation.grading",),
    "int8": ("backends.int8",),
    "measures": ("reading.measures",),
    "nesting": ("base.nesting",),
    "parallel": ("base.parallel",),
    "prices": ("money",),
    "routing.experiment": ("training.experiment",),
    "routing.fitting": ("training.fitting",),
    "routing.importance": ("training.importance",),
    "routing.loading": ("training.loading",),
    "routing.metrics": ("training.metrics",),
    "routing.splits": ("training.splits", "routing.folds"),
    "store.changes": ("exchange.changes",),
    "store.entries": ("exchange.entries",),
    "store.export_files": ("exchange.export_files",),
    "store.exporting": ("exchange.exporting",),
    "store.harness_logs": ("exchange.harness_logs",),
    "store.importing": ("exchange.importing",),
    "store.inspect_logs": ("exchange.inspect_logs",),
    "store.merging": ("exchange.merging",),
    "store.sources": ("exchange.sources",),
    "tags": ("base.tags",),
    "tasks.amounts": ("reading.amounts",),
    "tasks.arithmetic": ("reading.arithmetic",),
    "tasks.choosing": ("reading.choosing",),
    "tasks.equations": ("reading.equations",),
    "tasks.equivalence": ("reading.equivalence",),
    "tasks.markup": ("reading.markup",),
    "tasks.numerals": ("reading.numerals",),
    "tasks.options": ("reading.options",),
    "tasks.reading": ("reading.candidates",),
    "tasks.run_on": ("reading.run_on",),
    "tasks.spelled": ("reading.spelled",),
    "tasks.text": ("reading.text",),
    "trained": ("runs.trained",),
    "usage": ("money",),
}
# By old module: a name that was changed or that left it, and what it is now.
MOVED_NAMES = {
    "analysis.figures": {"frontier": "analysis.frontier.frontier"},
    "analysis.sections.routers": {"cost": "analysis.sections.cost.cost"},
    "analysis.study": {"KEYS": "analysis.scoring.KEYS", "score_shards": "analysis.scoring.score_shards"},
    "benchmarks.rows": {"Row": "datasets.fields.Row"},
    "features": {"Reply": "tasks.ParsedResponse"},
    "features.base": {
        "MAX_CHARS": "reading.measures.MAX_CHARS",
        "MISSING": "reading.measures.MISSING",
        "Reply": "tasks.ParsedResponse",
        "clip": "reading.measures.clip",
        "read_replies": "features.responses.parse_responses",
        "reader_version": "features.responses.reading_version",
        "share": "reading.measures.share",
    },
    "records": {"TASKS": "old_names.TASKS", "Task": "old_names.TaskName"},
    "routing.batch": {"Labelled": "routing.batch.LabelledBatch"},
    "routing.loading": {"Loaded": "training.loading.StoredDataset"},
    "routing.policies.base": {
        "Examples": "routing.policies.base.TrainingRows",
        "Played": "routing.policies.base.Decisions",
    },
    "routing.policies.calibration": {"Jury": "routing.policies.calibration.AgreementModel"},
    "routing.policies.fixed": {"gains": "routing.estimates.gains"},
    "routing.saved": {"Saved": "routing.saved.RouterFile"},
}
# What `records` said of tasks when there were three.
TASKS = ("choice", "number", "span")
TaskName = str


def _look_up(module: str, name: str) -> Any:
    if moved := MOVED_NAMES.get(module, {}).get(name):
        home, _, new_name = moved.rpartition(".")
        return getattr(import_module(f"polyroute.{home}"), new_name)
    for home in MOVED_MODULES.get(module, ()):
        if not name.startswith("__") and name in (names := vars(import_module(f"polyroute.{home}"))):
            return names[name]
    raise AttributeError(f"module 'polyroute.{module}' has no attribute {name!r}")


def _add_old_names(module: ModuleType) -> None:
    short_name = module.__name__.removeprefix("polyroute.")
    vars(module)["__getattr__"] = lambda name: _look_up(short_name, name)


class _GoneModuleLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        _add_old_names(module)


class _ChangedModuleLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_old_names(module)


class OldNameFinder(MetaPathFinder):
    """Lets `import` find the modules and names in the tables, and leaves every other module alone."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, module = fullname.partition(".")
        if package != "polyroute":
            return None
        if module in MOVED_MODULES:
            return ModuleSpec(fullname, _GoneModuleLoader(), is_package=True)
        spec = PathFinder.find_spec(fullname, path) if module in MOVED_NAMES else None
        if spec and spec.origin:
            spec.loader = _ChangedModuleLoader(fullname, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, OldNameFinder())
