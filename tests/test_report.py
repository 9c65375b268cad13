import shutil

import pandas as pd
import pytest

from polyroute.analysis import report as reporting
from polyroute.analysis.study import Study, TrainedRun
from tests import toy
from tests.conftest import latest, read_rows, run_cli, succeed, tracked_runs, write_rows

MARKUP = (
    '=1+1 </script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"> <!-- $x^2_\\bad{ & '
    "5%. I cannot answer."
)
NAME = "=<b>m$_{x"
DATA = ["model=recorded", "model.name=llama", "dataset=global_mmlu", "split=kfold", "split.folds=2", "jobs=1"]


@pytest.fixture(scope="module")
def home(new_root):
    root = new_root()
    rows = [
        {**row, "subset": "CS" if row["id"] < "q3" else "CA"} for row in toy.rows(50, "global_mmlu", "llama")
    ]
    odd = [
        {**row, "response": MARKUP if row["strategy"] == "native" else row["response"], "question": MARKUP}
        for row in toy.rows(2, "odd", NAME, toy.ROUTES[:2])
    ]
    succeed(
        root,
        "import",
        f"path={write_rows(root / 'rows.jsonl', rows + odd + toy.rows(10, 'xcopa', 'llama', start=70))}",
    )
    succeed(root, "train", *DATA, "policy=pair", "classifier=xgb", "eval_datasets=[xcopa]")
    succeed(root, "train", "-m", *DATA, "classifier=linear", "features.drop=[],[],[evidence]")
    succeed(root, "train", "-m", *DATA, "classifier=linear", "policy=cascade", "policy.budget=1.1,1.3")
    return root


@pytest.fixture(scope="module")
def report(home):
    return succeed(home, "analyze"), latest(home, "analyze", "report.html")


def table(path, name):
    return pd.read_csv(path.parent / "tables" / f"{name}.csv")


def test_every_table_and_figure_is_written_in_both_forms(report, home):
    text, path = report
    names = {file.stem for file in (path.parent / "tables").glob("*.csv")}
    assert {name.partition("_")[0] for name in names} >= {f"table{n}" for n in (1, 2, 3, 4, 5, 6, 8, 11)}
    assert names >= {
        "ablations",
        "accuracy_against_cost",
        "beside_the_paper",
        "gain_regression",
        "health_flags",
    }
    assert names == {file.stem for file in (path.parent / "tables").glob("*.tex")}
    figures = [{file.stem for file in (path.parent / "figures").glob(f"*.{kind}")} for kind in ("png", "pdf")]
    assert figures[0] == figures[1] and {name.partition("_")[0] for name in figures[0]} == {
        "strategies",
        "cost",
        "selection",
        "quality",
    }
    assert "llama on global_mmlu: Use the router" in text and "out of domain" in text and str(path) in text
    assert "quality.bleurt.checkpoint=" in path.read_text()
    assert tracked_runs(home, "analyze")[0].data.tags["training_runs"] == "5"


def test_the_tables_agree_with_the_responses_and_with_each_other(report):
    _, path = report
    rows = [row for row in toy.rows(50) if (row["strategy"], row["language"]) == ("native", "sw")]
    expected = 2 * sum(row["response"].endswith(f": {row['answer']}") for row in rows)
    first = table(path, "table1_strategies").query("dataset == 'global_mmlu'").set_index("strategy")
    second = table(path, "table2_routers").query("dataset == 'global_mmlu'").set_index("method")
    assert first.loc["native", "sw"] == second.loc["native", "sw"] == pytest.approx(expected)
    last = table(path, "table4_quality").query("dataset == 'global_mmlu' and metric == 'chrF'").iloc[-1]
    assert last["translate"] == pytest.approx(first.loc["translate", "mean"])
    assert (
        table(path, "table3_importance")
        .set_index(["router", "measure"])
        .filter(like="pair", axis=0)["Evidence"]
        .min()
        > 30
    )
    assert table(path, "ablations")["dropped"].tolist() == ["nothing", "evidence"]
    assert set(table(path, "health_flags")["dataset"]) == {"odd"}
    assert table(path, "health")["truncated"].isna().all()


def test_runs_of_one_method_are_named_by_what_tells_them_apart():
    about = {"model": "m", "dataset": "mgsm", "policy": "verify", "budget": None, "classifier": "xgb"}
    about |= {"routes": ["native", "translate"], "features": "fast", "dropped": [], "split": "kfold"}

    def labels(*tested):
        runs = [
            TrainedRun(f"id{n}", {**about, "trials": 0, "seed": 0}, dict.fromkeys(names), None, None, None)
            for n, names in enumerate(tested)
        ]
        return [Study([], pd.DataFrame(), runs).label(run) for run in runs]

    assert labels(["mgsm"], ["mgsm", "xcopa"]) == ["verify/xgb", "verify/xgb (also tested on xcopa)"]
    assert labels(["mgsm"], ["mgsm"]) == ["verify/xgb (run id0)", "verify/xgb (run id1)"]


def test_no_cell_is_a_formula(report):
    for file in (report[1].parent / "tables").glob("*.csv"):
        assert not pd.read_csv(file, dtype=str).stack().dropna().str.startswith("=").any()
    assert f"'{MARKUP}" in table(report[1], "samples")["text"].tolist()


def test_filters_and_the_size_limit(home, report, monkeypatch):
    monkeypatch.setattr(reporting, "MAX_BYTES", 250_000)
    succeed(
        home,
        "analyze",
        "model=llama",
        "dataset=global_mmlu",
        "runs.filter=\"params.policy.name = 'pair'\"",
        "quality.meteor=null",
        "quality.chrf=null",
    )
    path = latest(home, "analyze", "report.html")
    assert set(table(path, "router_gains")["router"]) == {"pair/xgb"}
    assert set(table(path, "table8_datasets")["dataset"]) == {"global_mmlu"}
    assert path.stat().st_size <= 250_000 and 0 < len(table(path, "samples")) < 450
    assert "The store holds" in run_cli(home, "analyze", "model=deepseek").text


def test_without_data_each_section_names_its_command(root):
    succeed(root, "analyze")
    sections = latest(root, "analyze", "report.html").read_text().split("<section")[1:-1]
    assert len(sections) == 12 and all("polyroute " in section for section in sections)


@pytest.fixture(scope="module")
def browse():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)

        def visit(path):
            page, problems = browser.new_page(offline=True), []
            page.on("pageerror", problems.append)
            page.on("console", lambda message: problems.append(message.text))
            page.on(
                "request",
                lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url),
            )
            page.goto(path.as_uri())
            return page, problems

        yield visit
        browser.close()


def test_in_a_browser_text_stays_text_and_filters_work(report, browse):
    page, problems = browse(report[1])
    page.select_option("select[name=model]", NAME)
    assert page.locator(".question > .text").first.inner_text() == MARKUP
    assert page.evaluate("window.ran") is None and page.locator("main b").count() == 0
    page.select_option("select[name=model]", "llama")
    page.select_option("select[name=language]", "sw")
    page.select_option("select[name=outcome]", "routes differ, router right")
    assert all("· sw ·" in title for title in page.locator(".question h3").all_inner_texts())
    assert page.locator(".reply.right", has_text="(chosen)").count() == page.locator(".question").count() > 0
    assert page.evaluate(
        "[...document.images].every(image => image.naturalWidth > 400) && document.images.length > 5"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert problems == []


def test_in_a_browser_every_script_of_the_recordings_has_glyphs(shared, root, browse):
    rows = [
        row
        for row in read_rows(shared / "recordings" / "gpt35.mgsm.jsonl.gz")
        if row["id"] == "0" or row["id"] == 0
    ]
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', rows)}")
    succeed(root, "analyze")
    page, problems = browse(latest(root, "analyze", "report.html"))
    drawn = """letter => { const c = document.createElement('canvas').getContext('2d');
        c.font = '30px system-ui';
        c.fillText(letter, 5, 40); return c.canvas.toDataURL(); }"""
    for language in {row["language"] for row in rows}:
        page.select_option("select[name=language]", language)
        text = page.locator(".question > .text").first.text_content()
        assert text == next(row["question"].strip() for row in rows if row["language"] == language)
        assert page.evaluate(drawn, max(filter(str.isalpha, text))) != page.evaluate(drawn, "\U0010fffd")
    assert len(rows) == 40 and problems == []
