"""A command's overrides, before Hydra reads them."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from polyroute.base.errors import UserError
from polyroute.base.folders import OutputFolder, run_folder
from polyroute.base.secrets import holds_secret
from polyroute.project.config import CONFIG_FOLDER, groups_of
from polyroute.project.invocation import ASKING_COMMANDS, Presets, override_key, override_value
from polyroute.serving.state import set_password_aside

# The settings that hold names or paths, alone or in a list or a sweep.
_NAME_SETTING = re.compile(
    r"\+{0,2}(?:(?:[\w.-]+\.)?(?:name|id|path|root|revision|column|(?:values|columns)\.\w+)"
    r"|model|dataset|reference|run|verdicts|router|routes|uses|setups|eval_datasets|train_datasets|strategy\.after)"
)
_NUMBER_ITEM = re.compile(r"(?<![^\[,])[-+]?(?:\d[\d_]*\.?[\d_]*|\.\d+)(?:[eE][-+]?\d+)?(?![^\],])")
# The commands that read whatever stored names they are given.
_FILTERING_COMMANDS = ("analyze", "export", "status")
_TOGETHER = {
    "dataset": "train_datasets=[a,b]",
    "model": "routes=[a/native,b/translate]",
    "strategy": "routes=[a,b]",
}


def keep_names(argument: str) -> str:
    """An override with quotes around names that look like numbers, so that `3.10` does not become 3.1."""
    key, equals, value = argument.partition("=")
    if not _NAME_SETTING.fullmatch(key) or re.search("['\"(]", value):
        return argument
    return key + equals + _NUMBER_ITEM.sub(r"'\g<0>'", value)


def refuse_lists(argument: str, command: str) -> None:
    """Hydra merges a list of a group's files into one, so all but the last would be dropped unseen."""
    listed = re.fullmatch(r"\+{0,2}(dataset|model|strategy)(\.name)?=\[(.+,.+)\]", argument)
    if not listed or (listed[2] and command in _FILTERING_COMMANDS):
        return
    group, key, values = listed[1], argument.partition("=")[0], listed[3].replace(" ", "")
    fix = f"For a run of each, write -m {key}={values}."
    if command in _FILTERING_COMMANDS and group != "strategy":
        fix = f"Write {group}.name=[{values}]."
    elif command == "train":
        fix += f" For one router over several, use {_TOGETHER[group]}."
    raise UserError(f"{key} takes one value, not a list. {fix}")


def _refuse_unsavable(argument: str) -> None:
    """Hydra makes its folder and saves its overrides before a job starts, so these must stop it first."""
    key = argument.partition("=")[0][:40]
    if re.search("[\ud800-\udfff]", argument):
        raise UserError(f"The override of {key!a} is not UTF-8 text. Type it again.")
    if re.match(r"""paths\.root=['"]?~""", argument):
        raise UserError("paths.root does not expand ~. Write $HOME in its place.")
    # The URL of state= may name a user, once its password has been set aside.
    if holds_secret(re.sub("://[^:/@]*@", "://", argument) if key == "state" else argument):
        raise UserError(
            f"The override of {key} seems to hold a key or password, and overrides are saved. Export the key "
            "in a variable, and give that variable's name as provider.api_key_env=NAME."
        )


def _without_state_password(argument: str) -> str:
    key, _, url = argument.partition("=")
    if key != "state" or "://" not in url:
        return argument
    return f"""state='{set_password_aside(url.strip("'").strip('"'))}'"""


def _flags(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Hydra's flags that say where configs are, and the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-path", "-cp", type=lambda path: Path(path).expanduser().resolve())
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--config-dir", "-cd", type=Path)
    return parser.parse_known_args(arguments)


def _admit_stored_name(group: str, name: str, presets: Presets, command: str) -> None:
    """Let `group=name` name what the project has stored or remembered, unless it names a preset."""
    configs = ConfigStore.instance()
    if name in presets.names(group):  # Hydra would take an earlier call's entry for the preset's schema.
        configs.repo.get(group, {}).pop(f"{name}.yaml", None)
    elif name != "null":
        *folders, last = name.split("/")
        node: dict[str, Any] = {"defaults": [f"/{group}/recorded@_here_", "_self_"], "name": name}
        if group == "model" and command in ASKING_COMMANDS:
            # Hydra lets a command override only the keys that exist, so every kind of model's are here.
            kinds = [presets.read("model", kind) for kind in ("endpoint", "local")]
            node = {key: None for kind in kinds for key in kind if key != "_target_"} | node
        configs.store(f"{last}.yaml", node, "/".join([group, *folders]), package=group)


def with_saved_config(arguments: list[str], command: str) -> list[str]:
    """The arguments, where `--config-path` and `--config-name` name the config that a run saved.

    That file lacks Hydra's own settings, the presets' folder and any setting that is newer than it.
    """
    flags, others = _flags(arguments)
    if flags.config_path is None:
        return arguments
    name = flags.config_name or command
    others += [f"--config-dir={flags.config_dir}"] if flags.config_dir else []
    file = flags.config_path / f"{name.removesuffix('.yaml')}.yaml"
    if not file.exists():
        raise UserError(f"There is no {file}. A run's config is .hydra/config.yaml in its folder.")
    if "defaults" in (saved := DictConfig(OmegaConf.load(file))):
        return [f"--config-path={flags.config_path}", f"--config-name={name}", *others]
    node = OmegaConf.merge(OmegaConf.load(CONFIG_FOLDER / f"{command}.yaml"), saved)
    node.defaults = ["common", "_self_", {"launcher": None}]
    ConfigStore.instance().store("saved_config", node)
    return ["--config-name=saved_config", *others]


def _given(arguments: Sequence[str], key: str) -> Any:
    values = [each for each in arguments if each.startswith(f"{key}=")]
    return OverridesParser.create().parse_override(values[-1]).value() if values else None


def _with_repeated(arguments: Sequence[str]) -> list[str]:
    """The arguments, with the overrides of the training that `repeat=` names, unless they are given anew."""
    if (source := _given(arguments, "repeat")) is None:
        return list(arguments)
    folder = run_folder(str(source), Path(str(_given(arguments, "paths.root") or ".")))
    if not (file := folder / ".hydra" / "overrides.yaml").exists() or not (folder / "run.json").exists():
        raise UserError(f"{folder} holds no training to repeat. Give repeat=latest, or the folder of one.")
    earlier = list(map(str, OmegaConf.load(file)))
    if not {"dataset", "dataset.name"} & set(map(override_key, [*earlier, *arguments])):
        earlier.append(f"dataset={override_value(OutputFolder(folder).json('run.json')['dataset'])}")
    anew = {"paths.root", *map(override_key, arguments)}
    kept = [each for each in earlier if override_key(each) not in anew]
    # Hydra wants all overrides side by side, and a later one wins.
    pinned = f"repeat={override_value(folder)}"
    given = [pinned if each.startswith("repeat=") else each for each in arguments]
    first = next(at for at, each in enumerate(given) if "=" in each and not each.startswith("-"))
    return [*given[:first], *kept, *given[first:]]


def prepared(arguments: Sequence[str], command: str, config_dir: Path | None = None) -> list[str]:
    """The arguments as Hydra should read them. Raises for those that it would save or misread."""
    arguments = list(map(_without_state_password, arguments))
    arguments = _with_repeated(arguments) if command == "train" else arguments
    flags, _ = _flags(arguments)
    presets = Presets(tuple(filter(None, (CONFIG_FOLDER, config_dir, flags.config_dir, flags.config_path))))
    has_other_presets = any("hydra.searchpath" in argument for argument in arguments)
    for argument in arguments:
        _refuse_unsavable(argument)
        refuse_lists(argument, command)
        group, _, values = argument.partition("=")
        if group.startswith("+") and group.lstrip("+") in groups_of(command):
            raise UserError(f"Write {argument.lstrip('+')}, without the plus: {command} already has it.")
        if group in ("dataset", "model") and not (has_other_presets or values.startswith("{")):
            for name in values.split(","):
                _admit_stored_name(group, name.strip("'\""), presets, command)
    return [keep_names(argument) for argument in arguments]
