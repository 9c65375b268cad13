"""Running each text through its own language's spaCy or Stanza model, and Table 7's named entities."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import version
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.base.files import locked
from polyroute.features.base import FeatureGroup, Row
from polyroute.languages import get_language, known_languages
from polyroute.languages.detection import written_in
from polyroute.reading.measures import MISSING

log = logging.getLogger(__name__)
_DOWNLOADS = Path(gettempdir()) / "polyroute-download"


class PipelineGroup(FeatureGroup):
    """A group that runs each text through its language's NLP model.

    `spacy_models` replaces a language's pipeline; null there means that it has none.

    `models_dir` holds `<spaCy pipeline>/` and `stanza/`, for machines that cannot download.
    """

    spacy_models: dict[str, str | None] = {}
    models_dir: Path | None = None
    download: bool = True

    runtime_fields = frozenset({"models_dir", "download"})
    extra = "paper"
    heavy = True
    batch = 256

    def outside_inputs(self) -> Any:
        """Which models each language's file names, and the versions of the libraries and of local models."""
        named = {code: (file.spacy, file.stanza) for code, file in known_languages().items()}
        pipelines = {*self.spacy_models.values(), *(spacy for spacy, _ in named.values())}
        local = {name: _local_version(name, self.models_dir) for name in pipelines if name}
        return named, local, version("spacy"), version("stanza")

    def spacy(self, language: str) -> Any:
        name = self.spacy_models.get(language, get_language(language).spacy)
        return name and _load_spacy(name, self.models_dir, self.download)

    def by_language(
        self,
        sources: list[tuple[str, str]],
        width: int,
        analyse: Callable[[str, list[str]], Iterable[Row] | None],
    ) -> list[Row]:
        """A row per text. `analyse` gets a language and its texts, and gives None if it lacks that one."""
        rows: list[Row] = [[MISSING] * width for _ in sources]
        places = defaultdict(list)
        for place, (text, question_language) in enumerate(sources):
            if text:
                places[written_in(text, question_language)].append(place)
        for language, batch in places.items():
            for place, row in zip(
                batch, analyse(language, [sources[i][0] for i in batch]) or (), strict=False
            ):
                rows[place] = row
        return rows


def _local_version(name: str, folder: Path | None) -> list[str]:
    """A fingerprint of a pipeline that is a folder. An installed one has the version that spaCy's implies."""
    return [digest(file.read_text("utf-8")) for file in sorted(Path(folder or "", name).glob("**/meta.json"))]


@cache
def _load_spacy(name: str, folder: Path | None, download: bool) -> Any:
    import spacy

    # An installed pipeline keeps its files in a versioned subfolder, and a saved one at the top.
    saved = sorted((folder / name).glob("**/config.cfg")) if folder else []
    try:
        if not saved and name not in spacy.util.get_installed_models():
            if not download:
                raise OSError("it is not installed, and features.download is off")
            with locked(_DOWNLOADS):
                log.info("Downloading spaCy's %s", name)
                spacy.cli.download(name)
            invalidate_caches()
        return spacy.load(saved[0].parent if saved else name, exclude=["lemmatizer"])
    except ImportError as error:  # The pipeline is there, and its tokenizer's library is not.
        raise UserError(
            f"spaCy's {name} needs a further library: {' '.join(str(error).split())[:120]}\n"
            "Run `pip install 'polyroute[spacy-languages]'`, or go without it: "
            f"+features.spacy_models.{name.partition('_')[0]}=null."
        ) from None
    except (OSError, ValueError, SystemExit) as error:
        raise UserError(
            f"Could not load spaCy's {name}: {' '.join(str(error).split())[:200]}\n"
            f"Get it with `python -m spacy download {name}`, put it in features.models_dir, or go without: "
            "features.drop=[entities], and pos and syntax too if features.parser=spacy."
        ) from None


@cache
def load_stanza(code: str, folder: Path | None, download: bool, options: tuple[tuple[str, Any], ...]) -> Any:
    import stanza

    settings = {
        "processors": "tokenize,pos,lemma,depparse",
        # Stanza's default would fetch its index again on every load.
        "download_method": stanza.DownloadMethod.REUSE_RESOURCES if download else None,
        "logging_level": "WARNING",
        **({"dir": str(folder / "stanza")} if folder else {}),
        **dict(options),
    }
    try:
        with locked(_DOWNLOADS):
            return stanza.Pipeline(code, **settings)
    except Exception as error:  # Its network, index and model errors share no base.
        place = f", model_dir='{folder / 'stanza'}'" if folder else ""
        raise UserError(
            f"Could not load Stanza's models for '{code}': {' '.join(str(error).split())[:200]}\n"
            f"Get them with `python -c \"import stanza; stanza.download('{code}'{place})\"`, "
            "use features.parser=spacy, or go without: "
            "features.drop=[pos,syntax]."
        ) from None


# Persons, places and organisations, in each of the three label sets that spaCy's pipelines use.
_LABELS = {"PERSON", "GPE", "LOC", "ORG", "PER", "PS", "LC", "OG"}


class Entities(PipelineGroup):
    title = "Named Entities"
    probe = "named_entity_count"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("named_entity_count",)

    def load_models(self, language: str) -> None:
        self.spacy(language)

    def rows(self, sources: list[tuple[str, str]]) -> list[Row]:
        return self.by_language(sources, 1, self._count)

    def _count(self, language: str, texts: list[str]) -> Iterable[Row] | None:
        nlp = self.spacy(language)
        if not nlp:
            return None
        shares_encoder = "tok2vec" in nlp.pipe_names and "ner" in nlp.get_pipe("tok2vec").listening_components
        needed = {"ner", "tok2vec"} if shares_encoder else {"ner"}
        docs = nlp.pipe(texts, batch_size=16, disable=[name for name in nlp.pipe_names if name not in needed])
        return ([sum(entity.label_ in _LABELS for entity in doc.ents)] for doc in docs)
