"""Two ways to run polyroute's commands in a project and time them: the command line, and `Project`."""

import json
import os
import resource
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_POLL_SECONDS = 0.05
# A notebook or script: one Python process, which calls `Project` for each line that it reads.
_CALLER = """
import json, os, sys
from polyroute import Project
done, project = os.fdopen(int(sys.argv[1]), "w"), Project(".")
for line in sys.stdin:
    command, *overrides = json.loads(line)
    getattr(project, "import_responses" if command == "import" else command)(*overrides)
    print(file=done, flush=True)
"""


class Cost(NamedTuple):
    """Wall time, CPU time, and the peak of the resident memory of all processes together."""

    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.0f} CPU s, {self.megabytes:,.0f} MB"


def _family(process):
    return [process, *process.children(recursive=True)]


def _peak_megabytes(process, has_ended):
    """Watch a process and its children until `has_ended`, which waits a moment, says so."""
    peak = 0
    while not has_ended():
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in _family(process)))
    return peak / 1e6


def _ended_childrens_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class CommandLine:
    """Runs each command as a process of its own."""

    def __init__(self, program, root):
        self.program, self.root = program, root
        self._log = (root / "benchmark.log").open("w")
        self._options = {
            "cwd": root,
            "env": os.environ | {"PYTHONPATH": str(root)},
            "stdout": self._log,
            "stderr": self._log,
        }

    def run(self, arguments):
        return self.run_program([self.program, *arguments])

    def run_program(self, command):
        started, cpu_before = time.perf_counter(), _ended_childrens_seconds()
        process = psutil.Popen(list(map(str, command)), **self._options)
        megabytes = _peak_megabytes(process, lambda: time.sleep(_POLL_SECONDS) or process.poll() is not None)
        if process.returncode:
            self._fail(command)
        return Cost(time.perf_counter() - started, _ended_childrens_seconds() - cpu_before, megabytes)

    def close(self):
        self._log.close()

    def _fail(self, command):
        sys.exit(f"Failed: {command}\n{Path(self._log.name).read_text()[-2000:]}")


class ProjectCalls(CommandLine):
    """Runs all commands in one Python process, so only the first to need a library waits for its import."""

    def __init__(self, program, root):
        super().__init__(program, root)
        reading, writing = os.pipe()
        command = [Path(program).with_name("python"), "-c", _CALLER, str(writing)]
        self._process = psutil.Popen(command, stdin=subprocess.PIPE, pass_fds=[writing], **self._options)
        os.close(writing)
        self._done = os.fdopen(reading, "rb", buffering=0)

    def run(self, arguments):
        started, cpu_before = time.perf_counter(), self._cpu_seconds()
        self._process.stdin.write(json.dumps(arguments).encode() + b"\n")
        self._process.stdin.flush()
        megabytes = _peak_megabytes(self._process, self._has_answered)
        if not self._done.read(1):
            self._fail(arguments)
        return Cost(time.perf_counter() - started, self._cpu_seconds() - cpu_before, megabytes)

    def close(self):
        self._process.communicate()
        self._done.close()
        super().close()

    def _has_answered(self):
        return bool(select.select([self._done], [], [], _POLL_SECONDS)[0])

    def _cpu_seconds(self):
        """With those of the children that have ended."""
        return sum(sum(each.cpu_times()[:4]) for each in _family(self._process))
