"""The groups that run a neural model, with real ones."""

import math
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from polyroute import Question, UserError
from polyroute.features import Cache
from polyroute.features.embedding import Embedding
from polyroute.features.parsing import Pos, Syntax
from polyroute.features.pipelines import Entities
from tests import toy
from tests.conftest import ENCODER, hub_encoder
from tests.feature_tools import SWAHILI, values

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("language", "text", "count"),
    [
        ("en", "Albert Einstein worked at Princeton in Germany", 3),
        ("sw", "Albert Einstein worked at Princeton University and lived in Germany for ten years", 3),
        ("de", "Angela Merkel wohnt seit vielen Jahren in Berlin.", 2),
        ("zh", "他去年从北京搬到了上海。", 2),
    ],
)
def test_entities_are_counted_in_the_language_of_the_text(models_dir, language, text, count):
    group = Entities(models_dir=models_dir, download=False)
    assert values(group, text, Question("?", language, "number")) == {"named_entity_count": count}


def test_spacy_as_tagger_and_parser(models_dir):
    settings = {"parser": "spacy", "models_dir": models_dir, "download": False}
    assert list(values(Pos(**settings), "The cat sat on the mat").values()) == pytest.approx([2, 4, 4 / 6])
    assert list(values(Syntax(**settings), "The cat sat on the mat").values()) == pytest.approx(
        [4, 4 / math.log2(7)]
    )


@pytest.mark.parametrize(
    "group", [Entities(download=False), Pos(download=False), Syntax(parser="spacy", download=False)]
)
def test_a_language_without_a_model_is_missing(group):
    assert np.isnan(list(values(group, SWAHILI, Question("?", "sw", "number")).values())).all()


def test_a_model_that_cannot_be_had_says_how_to_get_it_or_go_without(tmp_path):
    offline = {"models_dir": tmp_path, "download": False}
    for group, message in (
        (
            Entities(spacy_models={"en": "en_core_web_trf"}, **offline),
            r"spacy download en_core_web_trf.*drop=\[entities\]",
        ),
        (Pos(**offline), r"stanza\.download\('en', model_dir=.*/stanza'\).*drop=\[pos,syntax\]"),
        (Embedding(model="nobody/nothing", **offline), r"hf download nobody/nothing.*features=fast"),
    ):
        with pytest.raises(UserError, match=message):
            values(group, "The cat sat on the mat")


@pytest.fixture(scope="module")
def tiny_stanza(tmp_path_factory):
    from stanza.models import parser, tagger

    folder = tmp_path_factory.mktemp("models") / "stanza"
    folder.mkdir()
    (folder / "resources.json").write_text("{}")
    treebank = folder / "toy.conllu"
    roles = (("DET", 2, "det"), ("NOUN", 3, "nsubj"), ("VERB", 0, "root"))
    sentences = [
        (a, b, c) for a in ("the", "a") for b in ("cat", "dog", "bird") for c in ("sat", "ran", "slept")
    ]
    treebank.write_text(
        "".join(
            "".join(
                f"{n}\t{word}\t{word}\t{tag}\t{tag}\t_\t{head}\t{role}\t_\t_\n"
                for n, word, (tag, head, role) in zip((1, 2, 3), words, roles, strict=True)
            )
            + "\n"
            for words in sentences
        )
    )
    arguments = f"""
        --train_file {treebank} --eval_file {treebank} --output_file {folder / "out.conllu"}
        --lang en --shorthand en_toy --mode train --save_dir {folder} --device cpu
        --no_pretrain --no_char --hidden_dim 16 --deep_biaff_hidden_dim 16 --num_layers 1
        --max_steps 100 --eval_interval 50 --dropout 0 --word_dropout 0 --lr 0.02
    """.split()
    tagger.main([*arguments, "--save_name", "tagger.pt"])
    parser.main([*arguments, "--save_name", "parser.pt"])
    options = {"allow_unknown_language": True, "tokenize_pretokenized": True, "lemma_use_identity": True}
    paths = {"pos_model_path": str(folder / "tagger.pt"), "depparse_model_path": str(folder / "parser.pt")}
    return {"models_dir": folder.parent, "download": False, "stanza_options": options | paths}


def test_stanza_as_tagger_and_parser(tiny_stanza):
    assert list(values(Pos(**tiny_stanza), "the cat sat").values()) == [1, 3, 1]
    assert list(values(Syntax(**tiny_stanza), "the cat sat").values()) == [3, 1.5]


@pytest.fixture(scope="module")
def encoder():
    """LaBSE where it can be had, else a smaller multilingual encoder."""
    try:
        return hub_encoder(Embedding().model)
    except pytest.skip.Exception:
        return hub_encoder(ENCODER)


def similarity(group, text):
    return values(group, text, Question("La capital es París", "es", "span"))[
        "labse_question_response_similarity"
    ]


@pytest.mark.parametrize(("precision", "tolerance"), [("bfloat16", 0.01), ("int8", 0.02)])
def test_similarity_crosses_languages_in_any_precision(encoder, precision, tolerance):
    exact, rough = (Embedding(model=encoder, precision=name) for name in ("float32", precision))
    assert similarity(exact, "The capital is Paris") > 0.85 > 0.5 > similarity(exact, "Seven dogs bark")
    # The last three use channels that int8's sample text leaves silent.
    for text in ("The capital is Paris", "18", "Jibu ni mayai tisa.", "ดังนั้นคำตอบคือ 9"):
        assert 0 < abs(similarity(rough, text) - similarity(exact, text)) < tolerance


def test_a_long_reply_is_truncated_unless_its_ends_are_asked_for(encoder):
    start, ends = (Embedding(model=encoder, precision="float32", window=name) for name in ("start", "ends"))
    texts = [
        "We count the sheep. " * 100 + ending * 5
        for ending in ("The capital is Paris. ", "Seven dogs bark. ")
    ]
    assert similarity(start, texts[0]) == pytest.approx(similarity(start, texts[1]), abs=1e-5)
    assert similarity(ends, texts[0]) > similarity(ends, texts[1]) + 0.01


def test_a_cached_rerun_loads_no_model_and_vectors_reach_the_neural_router(tmp_path, models_dir, encoder):
    settings = [
        "features=all",
        "features.parser=spacy",
        f"features.models_dir={models_dir}",
        "features.download=false",
    ]
    settings += [f"features.encoder={encoder}", "features.vectors=4", "features.precision=float32"]
    rows = [row for row in toy.rows(12) if row["language"] == "de"]
    loader = replace(toy.loader(tmp_path, rows, toy.ROUTES[:2], *settings), cache=Cache(tmp_path / "cache"))
    data = loader.load("toy").data
    model, _ = toy.recipe("verify", "neural", "policy.folds=2", "classifier.trainer.max_epochs=1").learn(data)
    assert data.batch.response_columns.index("labse_vector_3") in model.encoding.response.kept
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).load('toy'); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(loader), capture_output=True, check=True
    )
    assert not {"torch", "spacy", "stanza", "langdetect", "py3langid", "wordfreq"} & set(
        done.stdout.decode().split()
    )
