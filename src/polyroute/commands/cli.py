"""The `polyroute` command. It imports little, so that `--help` answers at once."""

import atexit
import gc
import logging
import os
import re
import sys
from contextlib import chdir, nullcontext
from importlib.metadata import version
from io import TextIOWrapper
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from polyroute.base.collector import rare_collections
from polyroute.base.errors import UserError, suggest
from polyroute.base.files import private_files
from polyroute.commands.help import COMMANDS, help_of, overview
from polyroute.commands.process import (
    printing_only_text,
    show_error,
    terminating_like_ctrl_c,
    withholding_hydras_line,
)
from polyroute.project import perform
from polyroute.project.arguments import prepared, with_saved_config
from polyroute.project.config import CONFIG_FOLDER
from polyroute.project.invocation import ASKING_COMMANDS, Invocation
from polyroute.project.messages import describe, explained


# A launcher may run the job in a process of its own.
@private_files()
@printing_only_text()
def _job(command: str, cfg: DictConfig) -> float | None:
    """Do the work and print its result. Returns the objective for Hydra's sweepers, if there is one."""
    invocation = Invocation(command, cfg, HydraConfig.get())
    # Relative paths mean what they meant where the user typed them, even with hydra.job.chdir=true.
    folder = invocation.cwd if invocation.cwd.is_dir() else Path.cwd()
    try:
        with explained(command, invocation.overrides), terminating_like_ctrl_c(), chdir(folder):
            result = perform(invocation)
            if result is not None:
                print(result, flush=True)
            if hasattr(result, "wait"):  # The proxy.
                result.wait()
            return getattr(result, "validation_objective", None)
    except UserError as error:
        show_error(str(error))  # At once, since a sweep goes on and reports only its first.
        raise


def run(command: str) -> None:
    """Run one command with the overrides in `sys.argv`."""
    if not {"-h", "--help"}.isdisjoint(sys.argv[1:]):
        print(help_of(command))
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would print.
    logging.raiseExceptions = False  # Or a full disk prints a traceback for each line of the log file.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    failed_jobs: list[str] = []
    atexit.register(gc.freeze)  # Or Python walks through every library's objects several times as it exits.
    # A command that asks a model may run for days, and leaves garbage with each request.
    collecting = nullcontext() if command in ASKING_COMMANDS else rare_collections()
    with collecting, private_files(), printing_only_text(), terminating_like_ctrl_c() as interruption:
        try:
            sys.argv[1:] = with_saved_config(prepared(sys.argv[1:], command), command)

            def job(cfg: DictConfig) -> float | None:
                return _job(command, cfg)

            with withholding_hydras_line(failed_jobs):
                hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")(job)()
        except KeyboardInterrupt:
            print("\nStopped. What was stored is kept; run the same command to go on.", file=sys.stderr)
            sys.exit(interruption.exit_code)
        except Exception as error:
            message = describe(error, command, sys.argv[1:])
            if message is None:
                sys.stderr.writelines(failed_jobs)
                raise
            show_error(message)
            sys.exit(1)


def _complete() -> None:
    """Answer Hydra's `-sc`. The shell's line names a command after the program, which Hydra must not see."""
    typed = re.match(r"\s*\S+\s+(?P<command>\S+)(?P<rest>\s.*)", os.environ.get("COMP_LINE", ""))
    if not any(argument.startswith("query=") for argument in sys.argv):
        run("train")  # To install or uninstall, any command will do.
    elif typed is None:
        print(*COMMANDS, sep="\n")
    elif typed["command"] in COMMANDS:
        os.environ["COMP_LINE"] = f"polyroute{typed['rest']}"
        run(typed["command"])


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print(overview())
    elif command == "--version":
        print(version("polyroute"))
    elif command in ("-sc", "--shell-completion"):
        _complete()
    elif command in COMMANDS:
        del sys.argv[1]
        run(command)
    else:
        sys.exit(f"Error: there is no command '{command}'. {suggest(command, COMMANDS)}")
