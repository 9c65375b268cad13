"""What `--help` prints."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from polyroute.project.config import CONFIG_FOLDER, groups_of
from polyroute.project.invocation import PARTIAL_PRESETS, Presets

COMMANDS: dict[str, Any] = yaml.safe_load(Path(__file__).with_name("help.yaml").read_bytes())
_WIDTH = 110
_FOOTER = "Quote a list, as in 'routes=[a,b]'. `-m key=a,b` runs each value. `--cfg job` shows all settings."


def overview() -> str:
    listing = "".join(f"\n  {name:<10}{command['summary']}" for name, command in COMMANDS.items())
    return (
        f"usage: polyroute COMMAND [key=value ...]\n{listing}\n\n`polyroute COMMAND --help` explains one.\n"
        'For tab completion, run: eval "$(polyroute -sc install=bash)"'
    )


def _commented_settings(name: str) -> Iterator[str]:
    """The lines of a config file, less those that speak to Hydra."""
    is_hydras = False
    for line in (CONFIG_FOLDER / f"{name}.yaml").read_text("utf-8").splitlines():
        if line and not line.startswith(" "):
            is_hydras = line.startswith(("defaults:", "hydra:"))
        if line and not is_hydras:
            yield f"  {line}"


def _presets(command: str) -> Iterator[str]:
    """The names in each config group that the command's main settings mention."""
    mentioned = " ".join([*COMMANDS[command]["settings"], *COMMANDS[command]["settings"].values()])
    for group in groups_of(command):
        if f"{group}=NAME" in mentioned:
            names = ", ".join(sorted(Presets().names(group) - PARTIAL_PRESETS))
            yield textwrap.fill(f"{group}: {names}", _WIDTH, initial_indent="  ", subsequent_indent="    ")


def help_of(command: str) -> str:
    about = COMMANDS[command]
    width = max(map(len, about["settings"]))
    sections = {
        "Example": [f"  polyroute {command} {about['example']}"],
        "Main settings": [f"  {name:<{width}}  {meaning}" for name, meaning in about["settings"].items()],
        "Further settings, with their defaults": [
            *_commented_settings(command),
            *_commented_settings("common"),
        ],
        "Presets": list(_presets(command)),
    }
    return "\n\n".join(
        [
            f"polyroute {command}: {about['summary']}.\n{textwrap.fill(about['about'], _WIDTH)}",
            *("\n".join([f"{title}:", *lines]) for title, lines in sections.items() if lines),
            _FOOTER,
        ]
    )
