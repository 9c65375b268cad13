"""One run of a command: its settings, how it was started, and the presets that it can name."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from omegaconf import DictConfig, OmegaConf

from polyroute.base.folders import Paths
from polyroute.base.terminal import printable
from polyroute.project.config import CONFIG_FOLDER, build, groups_of, plain, setting

if TYPE_CHECKING:
    import pandas as pd

    from polyroute.generation.strategies import Strategy
    from polyroute.project.tracking import TrackedRun

# Groups' files that only hold what others share.
PARTIAL_PRESETS = {"base", "hub", "endpoint"}
# The commands that buy responses of the model in `model=`.
BUYING_COMMANDS = ("generate", "grade", "review")
# Those, and the one that asks it for clients.
ASKING_COMMANDS = (*BUYING_COMMANDS, "serve")
_KEYWORDS = ("null", "true", "false", "inf", "nan")


def override_key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def override_value(value: object) -> str:
    """A Python value as Hydra reads it. A text is in quotes unless it is plain, and is never interpolated."""
    if value is None or isinstance(value, bool | int | float):
        return "null" if value is None else str(value).lower()
    if isinstance(value, dict):
        entries = ((re.sub(r"([\\()\[\]{}:=, ])", r"\\\1", str(key)), each) for key, each in value.items())
        return "{" + ",".join(f"{key}:{override_value(each)}" for key, each in entries) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(override_value, value)) + "]"
    text = str(value)
    if re.fullmatch(r"[A-Za-z_/][\w/.@-]*", text, re.ASCII) and text.lower() not in _KEYWORDS:
        return text
    escaped = re.sub(r"(\\*)('|\$\{|\Z)", lambda found: _escaped(*found.groups()), text)
    return f"'{escaped}'"


def _escaped(backslashes: str, special: str) -> str:
    return 2 * backslashes + (f"\\{special}" if special else "")


def model_key(model: str) -> str:
    """A model's name as an override can spell it: a dot or a slash there would start another key."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", model)


class Result:
    """What a command returns. It prints its `lines`, also in a notebook."""

    def lines(self) -> Iterable[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return printable("\n".join(self.lines()))


@dataclass(frozen=True, repr=False)
class Text(Result):
    """A result that is only there to be read."""

    text: Sequence[str]

    def lines(self) -> Iterable[str]:
        return self.text


class _File(NamedTuple):
    path: Path
    content: bytes


@lru_cache(maxsize=256)
def _merged(files: tuple[_File, ...]) -> dict[str, Any]:
    """The files' settings, each over those before it. OmegaConf is slow, and they are asked for often."""
    return plain(DictConfig(OmegaConf.merge({}, *(OmegaConf.load(file.path) for file in files))))


@dataclass(frozen=True)
class Presets:
    """The config groups' files, read by name outside a command's own defaults.

    Hydra's compose cannot do that: in a launcher's worker it has lost the search path.
    """

    folders: tuple[Path, ...] = (CONFIG_FOLDER,)

    def _files(self, group: str) -> list[Path]:
        return [path for folder in self.folders for path in (folder / group).glob("*.yaml")]

    def names(self, group: str) -> set[str]:
        return {path.stem for path in self._files(group)}

    def _layers(self, group: str, name: str) -> tuple[_File, ...]:
        """The files that a preset's `defaults` list, and then its own."""
        if (path := next((path for path in self._files(group) if path.stem == name), None)) is None:
            return ()
        own = _File(path, path.read_bytes())
        parents = (parent for parent in _merged((own,)).get("defaults", []) if parent != "_self_")
        return *(layer for parent in parents for layer in self._layers(group, parent)), own

    def read(self, group: str, name: str) -> dict[str, Any]:
        """The settings of the group's preset of that name, or none. Interpolations stay as written."""
        settings = deepcopy(_merged(self._layers(group, name)))
        settings.pop("defaults", None)
        return settings

    def strategy(self, name: str) -> "Strategy | None":
        """The strategy of a route whose responses were imported, and so came without their prompts."""
        settings = self.read("strategy", name)
        return build(DictConfig({"strategy": settings}), "strategy") if settings else None


@dataclass(frozen=True)
class Invocation:
    """`hydra` is Hydra's record of the run.

    Python may give a `frame` in place of a file, and a `function` in place of its name.
    """

    command: str
    cfg: DictConfig
    hydra: Any
    frame: "pd.DataFrame | None" = None
    function: Callable[..., Any] | None = None

    @property
    def cwd(self) -> Path:
        return Path(self.hydra.runtime.cwd)

    @property
    def _root(self) -> Path:
        return (self.cwd / str(self.cfg.paths.root)).resolve()

    @property
    def paths(self) -> Paths:
        return Paths(self._root, Path(self.hydra.runtime.output_dir))

    def short(self, path: Path | str) -> str:
        """A path as briefly as it can be typed where the command was started."""
        cwd = self.cwd.resolve()
        return str(Path(path).relative_to(cwd) if Path(path).is_relative_to(cwd) else path)

    @property
    def overrides(self) -> list[str]:
        """As they were typed. A sweep escapes the colons of a URL, which reads badly and is not needed."""
        return [override.replace("\\:", ":") for override in self.hydra.overrides.task]

    def overrides_of(self, *keys: str) -> list[str]:
        """The overrides that set one of these keys, or a key under it."""
        prefixes = tuple(f"{key}." for key in keys)
        return [each for each in self.overrides if f"{override_key(each)}.".startswith(prefixes)]

    def sets(self, *keys: str) -> bool:
        """Whether an override sets one of these very keys."""
        return any(override_key(each) in keys for each in self.overrides)

    def choice(self, group: str) -> str | None:
        """The name that was picked from a config group, by an override or by default."""
        return self.hydra.runtime.choices.get(group)

    @property
    def presets(self) -> Presets:
        sources = self.hydra.runtime.config_sources
        return Presets(
            tuple(Path(source.path.removeprefix("file://")) for source in sources if source.schema == "file")
        )

    @property
    def sweep_folder(self) -> Path | None:
        """The folder of the multirun that this is a job of."""
        is_sweep = getattr(self.hydra.mode, "name", None) == "MULTIRUN"
        return self.cwd / self.hydra.sweep.dir if is_sweep else None

    @property
    def jobs(self) -> int:
        from joblib import cpu_count
        from pydantic import PositiveInt

        shares_cores = self.choice("hydra/launcher") in ("joblib", "ray")
        return setting(self.cfg, "jobs", PositiveInt | None) or (1 if shares_cores else min(8, cpu_count()))

    @property
    def root_override(self) -> list[str]:
        """What a command needs to work on this project from where this one was started."""
        root = self.short(self._root)
        return [] if root == "." else [f"paths.root={override_value(root)}"]

    def command_line(self, command: str, *arguments: str) -> str:
        """A command to paste into a shell. To one who ran a script, it names the script beside it."""
        script = Path(sys.argv[0]).with_name(f"{command}.py") if sys.argv[0].endswith(".py") else None
        is_script = script and script.exists() and script.with_name("conf").is_dir()
        program = ["python", str(script)] if is_script else ["polyroute", command]
        kept = [each for each in self._experiment_arguments(command) if each not in arguments]
        if any(each.startswith("experiment=") for each in (*arguments, *kept)):
            program += [f"--config-dir={each}" for each in self.presets.folders if each != CONFIG_FOLDER]
        return shlex.join([*program, *arguments, *kept, *self.root_override])

    def _experiment_arguments(self, command: str) -> list[str]:
        """What another command needs to belong to the same experiment as this one."""
        kept = self.overrides_of("experiment_name")
        if (experiment := self.choice("experiment")) and "experiment" in groups_of(command):
            kept.append(f"experiment={experiment}")
        return kept

    def save_config(self) -> None:
        """Write the settings and overrides to the files in which Hydra leaves them."""
        if self.hydra.get("output_subdir") is None:
            return
        folder = self.paths.output / self.hydra.output_subdir
        folder.mkdir(parents=True, exist_ok=True)
        files = {"config": self.cfg, "hydra": {"hydra": self.hydra}, "overrides": self.hydra.overrides.task}
        for name, content in files.items():
            (folder / f"{name}.yaml").write_text(OmegaConf.to_yaml(content), encoding="utf-8")

    @contextmanager
    def tracked(self, name: str, params: Mapping[str, Any] | None = None) -> "Iterator[TrackedRun]":
        """This run in MLflow. The jobs of a multirun share the tag `multirun`, by which it can group them."""
        from polyroute.project.tracking import tracked

        with tracked(self.cfg, self.paths, self.command, name, params) as run:
            if self.sweep_folder:
                run.tags(multirun=self.sweep_folder.name)
            yield run
