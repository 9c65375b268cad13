"""Names that a release offered and that have since moved. They keep resolving through old_names.toml."""

import sys
import tomllib
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
MOVED_MODULES: dict[str, list[str]] = _TABLES["modules"]
MOVED_NAMES: dict[str, str] = _TABLES["names"]
# What `records` said of tasks when there were three.
TASKS = ("choice", "number", "span")
TaskName = str


def _look_up(module: str, name: str) -> Any:
    if moved := MOVED_NAMES.get(f"{module}.{name}"):
        home, _, new_name = moved.rpartition(".")
        return getattr(import_module(f"polyroute.{home}"), new_name)
    for home in () if name.startswith("__") else MOVED_MODULES[module]:
        if name in (names := vars(import_module(f"polyroute.{home}"))):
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
        if package != "polyroute" or module not in MOVED_MODULES:
            return None
        spec = PathFinder.find_spec(fullname, path)
        if (
            spec is None or spec.origin is None
        ):  # A folder without code may be left of a package that is gone.
            return ModuleSpec(fullname, _GoneModuleLoader(), is_package=True)
        spec.loader = _ChangedModuleLoader(fullname, spec.origin)
        return spec


def install() -> None:
    sys.meta_path.insert(0, OldNameFinder())
