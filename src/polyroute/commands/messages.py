"""A user's mistake as one message that names the fix, and keeping API keys out of what is saved."""

import errno
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue, OmegaConfBaseException

from polyroute.base.errors import UserError, suggest
from polyroute.base.nesting import flatten
from polyroute.project.config import CONFIG_FOLDER

_SECRET_NAME = r"(?:api[_-]?key|[_.-]token|secret|password|authorization)"
_SECRET_OVERRIDE = re.compile(
    rf"(?i:(?:{_SECRET_NAME}|\bkey|\btoken)['\"]?\s*[=:](?!\s))|://[^/\s]*@"
    r"|api_key_env=(?!(?:[A-Z_]{2}[A-Z0-9_]*|[a-z_]+)$)"
)
# Groups' files that only hold what others share.
_PARTIAL = {"base", "hub", "endpoint"}
_shown: set[str] = set()


def secrets() -> list[str]:
    """The values of environment variables that are named like keys."""
    named = (
        value.strip()
        for name, value in os.environ.items()
        if re.search(f"(?i)(?:{_SECRET_NAME}|_key)$", name)
    )
    return [value for value in named if len(value) >= 12]


def check_overrides(arguments: Sequence[str]) -> None:
    """Hydra makes its folder and saves its overrides before a job starts, so these must stop it first."""
    for argument in arguments:
        if re.search("[\ud800-\udfff]", argument):
            raise UserError(
                f"The override of {argument.partition('=')[0][:40]!a} is not UTF-8 text. Type it again."
            )
        if re.match(r"""paths\.root=['"]?~""", argument):
            raise UserError("paths.root does not expand ~. Write $HOME in its place.")
        if _SECRET_OVERRIDE.search(argument) or any(secret in argument for secret in secrets()):
            raise UserError(
                f"The override of {argument.partition('=')[0][:40]} seems to hold a key or password, and "
                "overrides are saved. Export the key in a variable, and give that variable's name as "
                "provider.api_key_env=NAME."
            )


def show(message: str) -> None:
    """Once, although a job and then its launcher both report it."""
    if message not in _shown:
        _shown.add(message)
        print(f"Error: {message}", file=sys.stderr)


def _unknown_key(key: str, command: str) -> str:
    GlobalHydra.instance().clear()
    groups = [folder.name for folder in CONFIG_FOLDER.iterdir() if folder.is_dir()]
    chosen = [argument for argument in sys.argv[1:] if re.fullmatch(rf"(?:{'|'.join(groups)})=\w+", argument)]
    with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        try:
            cfg = compose(command, chosen)
        except CompactHydraException:
            cfg = compose(command)
    known = {name for name, _ in flatten(OmegaConf.to_container(cfg)) if "_target_" not in name} | set(
        map(str, cfg)
    )
    if key == "policy.budget":
        return "Only policy=cascade and policy=vote have a budget. Choose one of them."
    if key in ("policy.tolerance", "policy.max_cost"):
        return f"Only policy=economy has the setting {key}. Choose it."
    if key.startswith(("prices.", "models.", "strategy.wordings.")):
        return f"{key} is a new entry, so it needs a plus: +{key}=VALUE."
    siblings = {name for name in known if "." in key and name.startswith(f"{key.partition('.')[0]}.")}
    hint = suggest(key, siblings or known)
    return f"{command} has no setting '{key}'. {hint if len(hint) < 300 else '`--help` lists the settings.'}"


def describe(error: BaseException, command: str) -> str | None:
    """None if the error is no mistake of the user's."""
    text = str(error).strip()
    if isinstance(error, UserError):
        return text
    if isinstance(error, MissingConfigException):
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher":
            return f"The launcher {name} is not installed. Install polyroute's extra `ray` or `slurm`."
        if options := set(error.options or ()) - _PARTIAL:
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
            return _unknown_key(unknown[1], command)
        if text.startswith("Ambiguous value"):
            return f"{text.splitlines()[0]}. Add -m to sweep over the values, or write a list as key=[a,b]."
        return text
    if isinstance(error, OmegaConfBaseException):
        return text.partition("\n")[0]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"Cannot write {error.filename or 'under paths.root'}: {error.strerror}. What was stored is "
            "kept. Free some space, then run the same command."
        )
    if isinstance(error, OSError) and error.filename:
        return (
            f"Cannot use {error.filename}: {error.strerror}. Check the path, its permissions and the free "
            "space."
        )
    return None


@contextmanager
def explained() -> Iterator[None]:
    """In a job: show a mistake at once, since a sweep goes on and reports only its first."""
    try:
        yield
    except Exception as error:
        message = describe(error, str(HydraConfig.get().job.config_name))
        if message is None:
            raise
        show(message)
        raise UserError(message) from None
