"""A user's mistake as one message that names the fix."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hydra.errors import CompactHydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue, OmegaConfBaseException

from polyroute.base.containers import flatten
from polyroute.base.errors import UserError, suggest
from polyroute.project.config import CONFIG_FOLDER, composed
from polyroute.project.invocation import PARTIAL_PRESETS

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_ROOM_IN_SQLITE = ("SQLITE_FULL", "SQLITE_IOERR")


def _unknown_key(key: str, command: str, arguments: Sequence[str]) -> str:
    groups = [folder.name for folder in CONFIG_FOLDER.iterdir() if folder.is_dir()]
    chosen = [argument for argument in arguments if re.fullmatch(rf"(?:{'|'.join(groups)})=\w+", argument)]
    try:
        cfg = composed(command, chosen)
    except CompactHydraException:
        cfg = composed(command, [])
    tree: Any = OmegaConf.to_container(cfg)
    del tree["hydra"]
    known = {name for name, _ in flatten(tree) if "_target_" not in name} | set(tree)
    if key == "policy.budget":
        return "Only policy=cascade and policy=vote have a budget. Choose one of them."
    if key.startswith("policy.") and key.removeprefix("policy.") in OmegaConf.load(
        CONFIG_FOLDER / "policy" / "economy.yaml"
    ):
        return f"Only policy=economy has the setting {key}. Choose it."
    if key.startswith(("prices.", "models.", "strategy.wordings.")):
        return f"{key} is a new entry, so it needs a plus: +{key}=VALUE."
    siblings = {name for name in known if "." in key and name.startswith(f"{key.partition('.')[0]}.")}
    hint = suggest(key, siblings or known)
    return f"{command} has no setting '{key}'. {hint if len(hint) < 300 else '`--help` lists the settings.'}"


def _failed_write(error: BaseException | None) -> str | None:
    """Where and why a write found no room, whichever library wrapped that error in one of its own."""
    while error:
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            return f"{error.filename or 'under paths.root'}: {os.strerror(error.errno)}"
        if getattr(error, "sqlite_errorname", "").startswith(_NO_ROOM_IN_SQLITE):
            return f"under paths.root: {error}"
        if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
            return "a temporary file"
        error = error.__cause__ or error.__context__
    return None


def describe(error: BaseException, command: str, arguments: Sequence[str] = ()) -> str | None:
    """None if the error is no mistake of the user's."""
    text = str(error).strip()
    if isinstance(error, UserError):
        return text
    if isinstance(error, MissingConfigException):
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher":
            return f"The launcher {name} is not installed. Install polyroute's extra `ray` or `slurm`."
        if options := set(error.options or ()) - PARTIAL_PRESETS:
            return f"There is no {group}={name}. {suggest(name, options)}"
        return text.partition("\n\nConfig search path")[0]
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the override {error.override}. Write key=value, and quote a value that has unusual "
            "characters twice, for the shell and for Hydra: \"key='a value'\"."
        )
    if isinstance(error, MissingMandatoryValue | InterpolationToMissingValueError):
        key = (
            str(error.full_key).removeprefix("model.")
            if ".provider." in str(error.full_key)
            else error.full_key
        )
        return f"{key} is not set. Add {key}=VALUE to the command."
    if isinstance(error, CompactHydraException):
        if unknown := re.match(r"Could not override '([^']+)'", text):
            return _unknown_key(unknown[1], command, arguments)
        if text.startswith("Ambiguous value"):
            return f"{text.splitlines()[0]}. Add -m to sweep over the values, or write a list as key=[a,b]."
        return text
    if isinstance(error, OmegaConfBaseException):
        return text.partition("\n")[0]
    if failure := _failed_write(error):
        return f"Cannot write {failure}. What was stored is kept. Free some space, then run the same command."
    if isinstance(error, OSError) and error.filename:
        return (
            f"Cannot use {error.filename}: {error.strerror}. Check the path, its permissions and the free "
            "space."
        )
    return None


@contextmanager
def explained(command: str, arguments: Sequence[str]) -> Iterator[None]:
    """Raises a user's mistake as a `UserError`, whichever library noticed it."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if (message := describe(error, command, arguments)) is None:
            raise
        raise UserError(message) from None
