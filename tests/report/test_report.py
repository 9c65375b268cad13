import re
import shutil
import subprocess
from urllib.request import urlopen

import pandas as pd
import pytest

from polyroute.report import page as reporting
from polyroute.report.study import Study
from polyroute.results.run import Run
from polyroute.routes import Route
from tests import toy
from tests.conftest import latest, read_rows, run_cli, succeed, tracked_runs, write_rows
from tests.report.made_up import NoCommands

pytestmark = pytest.mark.slow
MARKUP = (
    '=1+1 </script><script>window.ran = 1</script><img src=x onerror="window.ran = 1"> <!-- $x^2_\\bad{ & '
    "5%. I cannot answer."
)
NAME = "=<b>m$_{x"
DATA = ["model=recorded", "model.name=llama", "dataset=global_mmlu", "split=kfold", "split.folds=2", "jobs=1"]
RIGHT_TO_LEFT = "كم تفاحة لدى آنا؟"
QUIET = ["background-networking", "component-update", "sync", "quic"]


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
    odd += [
        {**row, "language": "ar", "question": RIGHT_TO_LEFT, "response": "In English.\nAnswer: 13"}
        for row in odd[:2]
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
    return succeed(home, "analyze", "verbose=true"), latest(home, "analyze", "report.html")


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
        "languages",
        "transfer",
        "cost",
        "flow",
        "selection",
        "quality",
    }
    assert "llama on global_mmlu: Ask " in text and "out of domain" in text and str(path) in text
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
    whole, ablated = table(path, "ablations").itertuples()
    assert (whole.dropped, ablated.dropped) == ("nothing", "evidence") and "fell back" not in whole.router
    assert (
        ablated.change == pytest.approx(ablated.accuracy - whole.accuracy, abs=1e-3)
        and ablated.low < ablated.change < 0
    )
    assert set(table(path, "health_flags")["dataset"]) == {"odd"}
    assert table(path, "health")["truncated"].isna().all()


def test_runs_of_one_method_are_named_by_what_tells_them_apart(tmp_path):
    routes = [Route(name, "m", name) for name in ("native", "translate")]
    facts = {"dataset": "mgsm", "routes": routes, "policy": "verify", "classifier": "xgb", "features": "fast"}

    def labels(*tested):
        runs = [Run(folder=tmp_path, id=f"id{n}", **facts) for n in range(len(tested))]
        for run, datasets in zip(runs, tested, strict=True):
            vars(run)["metrics"] = {name: {"fallback_share": 0} for name in datasets}
        return list(map(Study({}, pd.DataFrame(), runs, NoCommands()).label, runs))

    assert labels(["mgsm"], ["mgsm", "xcopa"]) == ["verify/xgb", "verify/xgb (also tested on xcopa)"]
    assert labels(["mgsm"], ["mgsm"]) == ["verify/xgb (run id0)", "verify/xgb (run id1)"]


def test_verdict_gains_and_cost_name_one_best_fixed_route_and_csv_has_no_float_noise(report):
    text, path = report
    first = table(path, "table1_strategies").query("dataset == 'global_mmlu'").set_index("strategy")["mean"]
    best = first[list(toy.ROUTES)].idxmax()
    assert f"The best fixed route, {best}, scores {first[best]:.1f}%" in text
    gains = table(path, "router_gains").query("dataset == 'global_mmlu'")
    assert set(gains["best_fixed"]) == {best} and gains[["retry", "majority"]].notna().all(axis=None)
    assert gains["gain"].tolist() == pytest.approx((gains["accuracy"] - first[best]).tolist(), abs=1e-3)
    assert set(toy.ROUTES) <= set(table(path, "accuracy_against_cost").query("dataset == 'xcopa'")["method"])
    assert not any(
        re.search(r"[1-9]\d*\.\d{7}", file.read_text()) for file in path.parent.glob("tables/*.csv")
    )


def test_every_latex_table_compiles_and_fits_the_page(report, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex, with booktabs")
    # The samples are in any script, which takes XeLaTeX and its fonts.
    files = [file for file in report[1].parent.glob("tables/*.tex") if file.stem != "samples"]
    inputs = "".join(f"\\input{{{file}}}\\clearpage\n" for file in files)
    (tmp_path / "all.tex").write_text(
        "\\documentclass[a4paper]{article}\\usepackage{booktabs}\\usepackage[margin=2cm]{geometry}\\parindent=0pt"
        f"\\begin{{document}}\\small\n{inputs}\\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and len(files) > 15, done.stdout[-2000:]
    assert not re.findall(r"Overfull \\hbox.*", done.stdout)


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


def test_an_empty_section_is_only_listed_with_its_command(root):
    succeed(root, "analyze")
    page = latest(root, "analyze", "report.html").read_text()
    left_out = page.partition('id="not-shown"')[2].partition("</aside>")[0].split("<dt>")[1:]
    assert len(left_out) + page.count('class="results"') == 11 and page.count('class="results"') <= 1
    assert all("polyroute " in section for section in left_out)


@pytest.fixture(scope="module")
def browse():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium, args=[*(f"--disable-{name}" for name in QUIET), "--no-first-run"]
        )

        def visit(path, width=1280):
            page, problems = browser.new_page(offline=True, viewport={"width": width, "height": 800}), []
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
    page.select_option("select[name=language]", "ar")
    directions = "texts => texts.map(text => getComputedStyle(text).direction)"
    assert page.locator(".question .text").evaluate_all(directions) == ["rtl", "ltr", "ltr"]
    page.select_option("select[name=language]", "de")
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


def test_in_a_browser_every_download_works_when_the_page_is_sent_alone(report, browse, tmp_path):
    folder = report[1].parent
    page, problems = browse(shutil.copy(report[1], tmp_path / "report.html"))
    files = {file.name: file for file in folder.glob("[tf]*/*") if file.stem != "samples"}
    links = page.locator("a[download]").evaluate_all("links => links.map(link => [link.download, link.href])")
    assert {name: urlopen(address).read() for name, address in links if address.startswith("data:")} == {
        name: file.read_bytes() for name, file in files.items()
    }
    for label in ("table2_routers.csv", "LaTeX", "PNG", "PDF"):
        with page.expect_download() as started:
            page.get_by_role("link", name=label, exact=True).first.click()
        assert started.value.path().read_bytes() == files[started.value.suggested_filename].read_bytes()
    assert page.get_by_role("cell", name="pair/xgb", exact=True).first.is_visible() and problems == []


def test_in_a_browser_samples_follow_the_chosen_router_and_the_address_keeps_the_filters(report, browse):
    page, problems = browse(report[1])
    recommended = re.search(r"(?s)llama on global_mmlu: .*?Recommended: the router (.+?)\. It ", report[0])[1]
    for name, value in {"model": "llama", "dataset": "global_mmlu", "outcome": "all wrong"}.items():
        page.select_option(f"select[name={name}]", value)
    cards = page.locator(".question")
    assert cards.count() == cards.filter(has_text=f"{recommended} chose").count() > 0
    assert page.locator(".reply.right").count() == 0 and page.locator(".verdict:visible").count() == 1
    page.select_option("select[name=router]", "cascade@1.3/linear")
    page.select_option("select[name=outcome]", "routes differ")
    page.reload()
    assert cards.filter(has_text="cascade@1.3/linear chose").filter(has_text="routes differ").count() == 10
    assert "of 150 questions in all" in page.locator("#count").inner_text()
    page.go_back()
    assert page.input_value("select[name=outcome]") == "all wrong"
    page.go_forward()
    page.press("#more", "Enter")
    assert cards.nth(10).evaluate("card => card === document.activeElement")
    place, shown = page.evaluate("scrollY"), cards.count()
    page.locator("nav a", has_text="Glossary").click()
    assert page.evaluate("scrollY") > place
    page.go_back()
    page.wait_for_function("place => Math.abs(scrollY - place) < 2", arg=place)
    assert cards.count() == shown > 10 and problems == []


def test_on_a_phone_row_names_stay_and_nothing_is_hidden_or_clipped(report, browse):
    page, _ = browse(report[1], width=390)
    assert page.locator(".verdict:visible").count() == page.locator(".verdict").count() > 2
    clipped = "all => all.filter(each => each.scrollHeight > each.clientHeight + 1).length"
    assert page.locator(".choice .command").evaluate_all(clipped) == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    scrolled = page.locator(".has-more > .scroll:has(table):visible").first.element_handle()
    assert scrolled.evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 50
    assert scrolled.query_selector("td").bounding_box()["x"] == scrolled.bounding_box()["x"]
    page.wait_for_function("box => !box.parentElement.matches('.has-more')", arg=scrolled)
    assert page.locator(".cells:visible").count() > 0 == page.locator(".has-cells img:visible").count()


def test_on_a4_no_table_is_cut_off(report, browse):
    page, _ = browse(report[1], width=round((210 - 24) / 25.4 * 96))
    page.emulate_media(media="print")
    edges = page.locator("table:visible, img:visible").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().right - innerWidth)"
    )
    assert len(edges) > 20 and max(edges) <= 0
    assert page.locator("th:visible", has_text="Evidence").count() > 0


def test_the_menu_works_in_a_sandboxed_frame_as_in_mlflow(report, browse, tmp_path):
    (tmp_path / "frame.html").write_text(
        '<iframe sandbox="allow-scripts" width="1200" height="700"></iframe>'
    )
    page, _ = browse(tmp_path / "frame.html")
    show = "(frame, html) => { frame.src = URL.createObjectURL(new Blob([html], {type: 'text/html'})) }"
    page.locator("iframe").evaluate(show, report[1].read_text())
    frame = page.frame_locator("iframe")
    frame.locator(".question").first.wait_for()
    frame.locator("nav a", has_text="Significance").click()
    assert (
        0 <= frame.locator("h2", has_text="Significance").evaluate("h => h.getBoundingClientRect().top") < 200
    )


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
