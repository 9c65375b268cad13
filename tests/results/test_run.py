"""A run's record: writing it, finding it, and reading those of earlier releases."""

import json
import shutil
from dataclasses import fields

import pytest

from polyroute import Project, UserError
from polyroute.base.folders import find_runs, resolve_router, run_folder
from polyroute.results.comparison import describe_score
from polyroute.results.frame import compare
from polyroute.results.run import Run, read_runs
from tests import toy

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    import pandas as pd

    project = Project(tmp_path_factory.mktemp("project"))
    project.import_responses(pd.DataFrame(toy.rows(40)))
    settings = "policy=economy", "classifier=linear", "split=paper", "split.train_share=0.6"
    return project.train(*settings, prices={"native": 0.001, "translate": 0.004}, jobs=1)


@pytest.fixture
def copied(trained, tmp_path):
    """The run alone, in a project of its own."""
    return shutil.copytree(trained.folder, tmp_path / "outputs" / "train" / trained.folder.name)


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def test_a_run_reads_back_as_it_was_returned(trained):
    read = Run.read(trained.folder)
    for name in {each.name for each in fields(Run)} - {"text"}:
        assert getattr(read, name) == getattr(trained, name), name
    assert (read.method, read.prices["translate"].call) == ("economy@1pt/linear", 0.004)
    assert read.router.routes == ("native", "translate")


def test_its_results_give_what_it_printed_and_its_curve(trained):
    results, entry = trained.results(), trained.metrics["toy"]
    assert describe_score(compare(results, "router", entry["best_fixed"]), "The router") in str(trained)
    for point in entry["curve"]:
        outcome = results.outcome(f"max_cost={point['max_cost']:g}")
        assert (outcome.score, outcome.cost) == pytest.approx((point["accuracy"], point["cost"]))


def test_every_way_to_name_a_router_finds_it_and_its_run(copied, tmp_path):
    for source in ("latest", copied, copied / "router", copied / "router" / "router.json"):
        assert resolve_router(source, tmp_path) == str(copied / "router")
        assert run_folder(source, tmp_path) == copied
    assert resolve_router("runs:/abc/router", tmp_path) == "runs:/abc/router"


def test_status_gives_todays_interval_for_a_run_of_the_last_release(trained, copied, tmp_path):
    def as_last_release(metrics):
        del metrics["toy"]["accuracy_by_question"]
        metrics["toy"]["gain"] |= {"low": 0.9, "high": 0.99}

    edit(copied / "metrics.json", as_last_release)
    edit(copied / "run.json", lambda record: record.pop("route_details"))
    assert Run.read(copied).routes == trained.routes
    compared = compare(trained.results(), "router", trained.metrics["toy"]["best_fixed"])
    assert describe_score(compared, "The router") in str(Project(tmp_path).status())


def test_an_older_run_is_skipped_with_one_line_and_its_router_is_still_found(copied, tmp_path, caplog):
    edit(copied / "metrics.json", lambda metrics: metrics["toy"].pop("gain_by_question"))
    assert read_runs(find_runs(tmp_path, "train")) == []
    assert len(caplog.records) == 1 and "Skipped 1 older or damaged run" in caplog.text
    assert resolve_router("latest", tmp_path) == str(copied / "router")
    with pytest.raises(UserError, match="Train it again"):
        Run.read(copied)
