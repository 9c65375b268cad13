"""The command line, before Hydra reads it."""

import re

from polyroute.base.errors import UserError

# The settings that hold names or paths, alone or in a list or a sweep.
_NAME_SETTING = re.compile(
    r"\+{0,2}(?:(?:[\w.-]+\.)?(?:name|id|path|root|revision|column|(?:values|columns)\.\w+)"
    r"|router|routes|setups|eval_datasets|train_datasets|strategy\.after)"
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
