import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from polyroute import Response
from polyroute.features import Cache
from polyroute.generation.adherence import parse_translation
from polyroute.report.content import ResultTable
from polyroute.report.export import write_table
from polyroute.report.quality import Bleurt, Chrf, Meteor, Unavailable
from polyroute.report.sections.across import published, signed_rank_test
from polyroute.report.sections.translation import gain_regression, quality_bins
from tests.conftest import read_rows

TABLE_11 = {
    "deepseek": {"xgb": [0.000873, 0.000006], "mlp": [0.037474, 0.000051]},
    "llama": {"xgb": [0.000219, 0.000009], "mlp": [0.007202, 0.000035]},
}


def test_table_11_from_the_published_accuracies():
    for model, methods in TABLE_11.items():
        for method, expected in methods.items():
            own = published().query(f"model == '{model}'")
            wide = own.pivot(index=["dataset", "language"], columns="method", values="accuracy")
            tests = [signed_rank_test(wide[method] - wide[fixed]) for fixed in ("translate", "native")]
            # The paper's values come back only where errors of rounding break the ties.
            noisy = [stats.wilcoxon(wide[method] - wide[fixed]).pvalue for fixed in ("translate", "native")]
            assert [round(p_value, 6) for p_value in noisy] == expected
            tenths = (10 * wide).round()
            exact = [
                stats.wilcoxon(tenths[method] - tenths[fixed]).pvalue for fixed in ("translate", "native")
            ]
            assert [test["p_value"] for test in tests] == pytest.approx(exact)
            assert tests[0]["pairs"] == 28
            assert tests[0]["direction"] == ("worse" if (model, method) == ("deepseek", "mlp") else "better")


def test_a_tiny_p_value_is_not_written_as_zero(tmp_path):
    frame = pd.DataFrame({"gain": [1e-17], "p_value": [3.2e-15], "p_holm": [6.4e-15]})
    csv, latex = write_table(ResultTable("t", "T.", frame), tmp_path)
    assert csv.read_text().split()[1] == "0.0,3.2e-15,6.4e-15" and "3.2e-15 & 6.4e-15" in latex.read_text()


def test_a_wide_table_is_cut_into_even_numbered_parts(tmp_path):
    frame = pd.DataFrame({"name": ["a"], **{f"column{n}": [1.0] for n in range(11)}})
    latex = write_table(ResultTable("t", "Caption.", frame), tmp_path)[1].read_text()
    assert re.findall(r"Part \d of \d", latex) == ["Part 1 of 2", "Part 2 of 2"] and "continued" not in latex
    assert sorted(map(len, re.findall(r"tabular\}\{l(r+)", latex))) == [5, 6]


def test_the_shipped_accuracies_are_the_papers(shared):
    theirs = pd.read_csv(shared / "paper" / "accuracy.csv")
    assert len(published().merge(theirs)) == len(theirs) == len(published())


def test_real_translations_are_parsed_and_score_well(shared):
    rows = [
        row
        for row in read_rows(shared / "recordings" / "gpt41.mgsm.jsonl.gz")
        if row["strategy"] == "translate"
    ]
    pairs = [
        (text, row["question_en"])
        for row in rows
        if (text := parse_translation(Response(row["response"]), "translate"))
    ]
    assert len(pairs) > 0.97 * len(rows)
    assert np.mean([len(text) < 1.6 * len(reference) for text, reference in pairs]) > 0.98
    assert np.median(Chrf().cached(pairs, Cache())) > 60


@pytest.mark.slow
def test_meteor_knows_synonyms(tmp_path):
    try:
        synonym, other = Meteor().score(
            [("the car is red", "the auto is red"), ("the cow is red", "the auto is red")]
        )
    except Unavailable:
        pytest.skip("needs WordNet")
    assert synonym > 0.99 > 0.7 > other
    with pytest.raises(Unavailable, match=r"nltk\.downloader wordnet"):
        Meteor(wordnet=tmp_path).score([("a", "a")])


def test_bleurt_reads_the_reference_first_and_refuses_a_checkpoint_without_a_head(tmp_path):
    import torch
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    torch.manual_seed(0)
    tokenizer = BertTokenizer(
        {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cat", "dog"])}
    )
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = BertForSequenceClassification(
        BertConfig(vocab_size=7, num_labels=1, initializer_range=1.0, **shape)
    ).eval()
    for name, part in (("whole", model), ("headless", model.bert)):
        part.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
    scores = Bleurt(checkpoint=str(tmp_path / "whole")).score(
        [("dog dog", "cat"), ("cat", "dog dog"), ("cat " * 900, "dog")]
    )
    assert scores[0] == pytest.approx(
        model(**tokenizer("cat", "dog dog", return_tensors="pt")).logits.item(), abs=1e-4
    )
    assert scores[0] != pytest.approx(scores[1], abs=1e-3)
    with pytest.raises(Unavailable, match="not a BLEURT checkpoint"):
        Bleurt(checkpoint=str(tmp_path / "headless")).score([("a", "a")])


def test_cumulative_bins_end_at_the_overall_result():
    rows = pd.DataFrame({"decile": range(1, 11), "native": [0] * 5 + [1] * 5}).assign(
        translate=1, router=1, gain=0, translate_rate=1, quality=1
    )
    assert quality_bins(rows, cumulative=True)["native"].iloc[[4, 9]].tolist() == [0, 50]
    assert quality_bins(rows, cumulative=False)["native"].iloc[[4, 9]].tolist() == [0, 100]


def test_the_regression_tells_resource_level_from_the_quality_that_goes_with_it():
    random = np.random.default_rng(0)
    low = np.arange(4000) % 2
    rows = pd.DataFrame(
        {"id": np.arange(4000) // 2, "level": np.where(low, "low", "high"), "quality": random.normal(-low)}
    )
    _, level, quality = gain_regression(rows.assign(gain=random.binomial(1, 0.1 + 0.3 * low))).itertuples()
    assert level.low < 30 < level.high and quality.low < 0 < quality.high


def test_text_stays_text_in_csv_and_latex(tmp_path):
    frame = pd.DataFrame({"text": ["=1+1", " @x", "-2+3", "-2", r"[a] \input{x} 5% & $_#^~"], "value": -1.5})
    write_table(ResultTable("t", "Caption.", frame), tmp_path)
    assert pd.read_csv(tmp_path / "t.csv")["text"][:4].tolist() == ["'=1+1", "' @x", "'-2+3", "-2"]
    latex = (tmp_path / "t.tex").read_text().partition("\n")[2]
    assert r"{[}a] \textbackslash{}input\{x\} 5\% \& \$\_\#" in latex and not re.search(
        r"(?<!\\)[%$#^~]", latex
    )
