"""polyroute outside its checkout. The packages that it needs are borrowed from this environment."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import REPOSITORY, hub_model

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, folder):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", folder, source)
    return {str(path.relative_to(folder)) for path in (folder / "polyroute").rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("src", "conf"):
        shutil.copytree(
            REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, folder)
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        run("git", *step.split(), cwd=folder)
    return folder


def test_a_git_url_installs_every_file(source, tmp_path):
    listed = run("git", "ls-files", "src", "conf", cwd=source).split()
    expected = {
        name.removeprefix("src/") if name.startswith("src/") else f"polyroute/{name}" for name in listed
    }
    assert install(f"git+{source.as_uri()}", tmp_path) == expected


def test_the_wheel_runs_the_demos_steps_in_an_empty_folder(source, tmp_path, root):
    model = hub_model("google/flan-t5-small")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    install(next(tmp_path.glob("*.whl")), tmp_path / "site")
    # -S leaves out the editable install, which would supply whatever the wheel lacks.
    python = [sys.executable, "-S"]
    options = {
        "cwd": root,
        "env": os.environ
        | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])},
    }
    assert Path(run(*python, "-c", "import polyroute; print(polyroute.__file__)", **options)).is_relative_to(
        tmp_path
    )
    demo = ["model=local", f"model.id={model}", "model.max_tokens=3", "dataset=sample", "dataset.limit=10"]
    for step in (
        ["generate", "-m", "strategy=native,translate"],
        ["train", "split=kfold", "jobs=1"],
        ["analyze"],
    ):
        output = run(*python, tmp_path / "site" / "bin" / "polyroute", *step, *demo, **options)
    assert "local on sample: " in output and list(root.glob("outputs/analyze/*/report.html"))
