"""Feature speed beside a plain loop over the same libraries, and what each group costs."""

import time
from dataclasses import replace

import numpy as np
from langdetect import LangDetectException, detect_langs
from sentence_transformers import SentenceTransformer
from wordfreq import available_languages, word_frequency

from benchmarks.common import TWO_ROUTES, imported, loader, parser, print_table
from polyroute.features import Cache
from polyroute.features.base import read_replies
from polyroute.features.embedding import has_native_bfloat16
from polyroute.features.overlap import PAIRS, texts_of
from polyroute.languages.detection import written_in
from polyroute.languages.words import words
from polyroute.store.catalog import sample_ids


def plain_row(reply, encoder, pipelines):
    """One response on its own, in float32, with one pass of spaCy. Returns the similarities."""
    language = written_in(reply.text, reply.question.language)
    if nlp := pipelines.spacy(language):
        document = nlp(reply.text)
        _ = len(document.ents), [(token.pos_, len(list(token.ancestors))) for token in document]
    try:
        detect_langs(reply.text)
        _ = [
            word_frequency(word, language) for word in words(reply.text) if language in available_languages()
        ]
    except (LangDetectException, ImportError):
        pass
    texts = texts_of(reply)
    vectors = {name: encoder.encode(text, normalize_embeddings=True) for name, text in texts.items() if text}
    return [vectors[a] @ vectors[b] if a in vectors and b in vectors else np.nan for a, b in PAIRS]


def milliseconds(work, count):
    started = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - started) / count, result


def main():
    arguments = parser(__doc__)
    arguments.add_argument("overrides", nargs="*", help="such as features.parser=spacy")
    arguments.add_argument("--model", default="gpt35")
    arguments.add_argument("--dataset", default="mgsm")
    arguments.add_argument("--limit", type=int, default=12, help="questions per language for the slow sets")
    arguments.add_argument("--encoder", default="sentence-transformers/LaBSE", help="it reads 256 tokens")
    options = arguments.parse_intermixed_args()
    imported(options.recordings, options.root)
    encoder = SentenceTransformer(options.encoder, device="cpu")
    encoder.max_seq_length = 256
    encoder.save(str(options.root / "encoder"))
    overrides = [*options.overrides, f"features.encoder={options.root / 'encoder'}"]

    def uncached(*more):
        return replace(loader(options.root, options.model, overrides=[*overrides, *more]), cache=Cache())

    def timed_load(limit, *more):
        """The first load brings up the workers and their models."""
        each = uncached(*more)
        each.load(options.dataset, limit=limit and 1)
        total, loaded = milliseconds(lambda: each.load(options.dataset, limit=limit), 1)
        return total / loaded.data.correct.size, loaded.data

    fast, _ = timed_load(None, "features=fast")
    paper, data = timed_load(options.limit, "features=paper")
    exact, _ = timed_load(options.limit, "features=paper", "features.precision=float32")

    everything = uncached("features=all")
    shards, items = everything.store.select(options.model, options.dataset), []
    for language in dict.fromkeys(data.batch.languages):
        stored = [shards[route, language].read().rows for route in TWO_ROUTES]
        items += [
            (rows[key][0].question, rows[key][1], "en")
            for key in sample_ids(stored[0], options.limit)
            for rows in stored
        ]
    replies, groups = read_replies(items, Cache()), everything.features.active
    first_of_each = replies[:: 2 * options.limit] + replies[1 :: 2 * options.limit]
    for reply in first_of_each:
        plain_row(reply, encoder, groups["entities"])
    plain, expected = milliseconds(
        lambda: [plain_row(r, encoder, groups["entities"]) for r in replies], len(replies)
    )
    columns = [data.batch.response_columns.index(f"labse_{a}_{b}_similarity") for a, b in PAIRS]
    error = np.nanmax(np.abs(data.batch.responses[:, :, columns].reshape(-1, 3) - np.array(expected)))
    times = {"plain loop": plain, "paper": paper, "paper, in float32": exact, "fast": fast}
    rows = [
        {"": name, "ms per response": f"{ms:.1f}", "speed-up": f"{plain / ms:.1f}"}
        for name, ms in times.items()
    ]
    print_table(
        f"Native bfloat16: {has_native_bfloat16()}. Largest change in a similarity: {error:.4f}", rows
    )

    costs = []
    for name, group in {
        **groups,
        "language_id (py3langid)": uncached().features.active["language_id"],
    }.items():
        alone = everything.features.replace(groups={name: group})
        alone.extract(first_of_each, Cache())
        cost, _ = milliseconds(lambda alone=alone: alone.extract(replies, Cache()), len(replies) / 2)
        costs.append({"group": name, "ms per question": f"{cost:.1f}"})
    print_table("Each group alone, in one process, for two responses", costs)


if __name__ == "__main__":
    main()
