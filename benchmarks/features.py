"""Feature speed beside a plain loop over the same libraries, and what each group costs."""

import time
from dataclasses import replace

import numpy as np
from langdetect import LangDetectException, detect_langs
from sentence_transformers import SentenceTransformer
from wordfreq import available_languages, word_frequency

from benchmarks.common import TWO_ROUTES, imported, loader, parser, print_table
from polyroute.features import Cache
from polyroute.features.embedding import has_native_bfloat16
from polyroute.features.overlap import PAIRS, texts_of
from polyroute.features.responses import parse_responses
from polyroute.languages import display_order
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


def sample(each, options):
    """The replies that `each.load` reads, in its order; and each language's first two, to warm up with."""
    shards, items = each.store.select(options.model, options.dataset), []
    for language in sorted({language for _, language in shards}, key=display_order):
        stored = [shards[route, language].read().rows for route in TWO_ROUTES]
        ids = sample_ids(stored[0], options.limit)
        items += [(rows[key][0].question, rows[key][1], "en") for key in ids for rows in stored]
    replies = parse_responses(items, Cache())
    return replies, replies[:: 2 * options.limit] + replies[1 :: 2 * options.limit]


def similarities(batch):
    columns = [batch.response_columns.index(f"labse_{a}_{b}_similarity") for a, b in PAIRS]
    return batch.responses[:, :, columns].reshape(-1, len(PAIRS))


def speed(uncached, encoder, options):
    def timed_load(limit, *overrides):
        """The first load brings up the workers and their models."""
        each = uncached(*overrides)
        each.load(options.dataset, limit=limit and 1)
        total, loaded = milliseconds(lambda: each.load(options.dataset, limit=limit), 1)
        return total / loaded.data.correct.size, loaded.data.batch

    fast, _ = timed_load(None, "features=fast")
    precisions = ["float32", "int8", *(["bfloat16"] if has_native_bfloat16() else [])]
    papers = {
        name: timed_load(options.limit, "features=paper", f"features.precision={name}") for name in precisions
    }
    replies, first = sample(uncached(), options)
    pipelines = uncached("features=paper").features.active["entities"]
    for reply in first:
        plain_row(reply, encoder, pipelines)
    plain, expected = milliseconds(lambda: [plain_row(r, encoder, pipelines) for r in replies], len(replies))

    def row(name, cost, batch=None):
        cells = {"": name, "ms per response": f"{cost:.1f}", "speed-up": f"{plain / cost:.1f}"}
        moved = None if batch is None else np.abs(similarities(batch) - np.array(expected))
        return cells | {
            "largest change of a cosine": None if moved is None else f"{np.nanmax(moved):.4f}",
            "over 0.02": None if moved is None else f"{(moved > 0.02).sum()} of {moved.size}",
        }

    rows = [row(f"paper, {name}", *timing) for name, timing in papers.items()]
    print_table(f"{len(replies)} responses", [row("plain loop", plain), *rows, row("fast", fast)])


def groups(uncached, encoder, options):
    everything, costs = uncached("features=all").features, []
    replies, first = sample(uncached(), options)
    quick = {"language_id (py3langid)": uncached().features.active["language_id"]}
    for name, group in (everything.active | quick).items():
        alone = everything.replace(groups={name: group})
        alone.extract(first, Cache())
        cost, _ = milliseconds(lambda alone=alone: alone.extract(replies, Cache()), len(replies) / 2)
        costs.append({"group": name, "ms per question": f"{cost:.1f}"})
    print_table("Each group alone, in one process, for two responses", costs)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("overrides", nargs="*", help="such as features.parser=spacy")
    arguments.add_argument("--model", default="gpt35")
    arguments.add_argument("--dataset", default="mgsm")
    arguments.add_argument("--limit", type=int, default=8, help="questions per language for the slow sets")
    arguments.add_argument("--encoder", default="sentence-transformers/LaBSE", help="it reads 256 tokens")
    arguments.add_argument("--only", choices=["speed", "groups"])
    options = arguments.parse_intermixed_args()
    imported(options.recordings, options.root)
    encoder = SentenceTransformer(options.encoder, device="cpu")
    encoder.max_seq_length = 256
    encoder.save(str(options.root / "encoder"))
    overrides = [*options.overrides, f"features.encoder={options.root / 'encoder'}"]

    def uncached(*more):
        return replace(loader(options.root, options.model, overrides=[*overrides, *more]), cache=Cache())

    for part in (speed, groups):
        if options.only in (None, part.__name__):
            part(uncached, encoder, options)


if __name__ == "__main__":
    main()
