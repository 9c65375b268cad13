"""The `polyroute` command. It imports little, so that `--help` answers at once."""

import os
import sys
from contextlib import chdir
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path

import hydra
from omegaconf import DictConfig

from polyroute.base.errors import UserError, suggest
from polyroute.commands import messages
from polyroute.commands.arguments import keep_names, refuse_lists
from polyroute.commands.process import terminating_like_ctrl_c, withholding_hydras_line
from polyroute.project.config import CONFIG_FOLDER

COMMANDS = {
    "generate": "ask a model a dataset's questions, and store the responses",
    "import": "add responses that were recorded elsewhere to the store",
    "grade": "score stored free-text responses, by a judge model or your function",
    "train": "train and test a router on stored responses",
    "analyze": "build the report, with its tables and figures",
    "status": "show what is stored, spent, running and trained",
    "export": "write stored responses, with their answers and scores, to a file",
    "serve": "put a router in front of a live endpoint",
}
_MODULES = {"import": "project.importing", "serve": "commands.serve"}


def _job(cfg: DictConfig) -> None:
    from hydra.core.hydra_config import HydraConfig

    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    hydra_config = HydraConfig.get()
    command, started_in = str(hydra_config.job.config_name), hydra_config.runtime.cwd
    # Relative paths mean what they meant where the user typed them, even with hydra.job.chdir=true.
    folder = started_in if Path(started_in).is_dir() else Path.cwd()
    with messages.explained(), terminating_like_ctrl_c(), chdir(folder):
        for module in cfg.plugins:
            try:
                import_module(module)
            except ModuleNotFoundError as error:
                raise UserError(f"plugins names '{module}': {error}. Add its folder to PYTHONPATH.") from None
        import_module(f"polyroute.{_MODULES.get(command, f'project.{command}')}").main(cfg)


def run(command: str) -> None:
    """Run one command with the overrides in `sys.argv`."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would print.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    sys.argv[1:] = map(keep_names, sys.argv[1:])
    failed_jobs: list[str] = []
    with terminating_like_ctrl_c() as interruption:
        try:
            messages.check_overrides(sys.argv[1:])
            for argument in sys.argv[1:]:
                refuse_lists(argument, command)
            with withholding_hydras_line(failed_jobs):
                hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")(_job)()
        except KeyboardInterrupt:
            print("\nStopped. What was stored is kept; run the same command to go on.", file=sys.stderr)
            sys.exit(interruption.exit_code)
        except Exception as error:
            message = messages.describe(error, command)
            if message is None:
                sys.stderr.writelines(failed_jobs)
                raise
            messages.show(message)
            sys.exit(1)


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        listing = "".join(f"\n  {name:<10}{purpose}" for name, purpose in COMMANDS.items())
        print(
            f"usage: polyroute COMMAND [key=value ...]\n{listing}\n\n`polyroute COMMAND --help` lists its "
            "settings."
        )
    elif command == "--version":
        print(version("polyroute"))
    elif command in COMMANDS:
        del sys.argv[1]
        run(command)
    else:
        sys.exit(f"Error: there is no command '{command}'. {suggest(command, COMMANDS)}")
