"""What polyroute knows about each language: its YAML file if it has one, and CLDR for the rest."""

import logging
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from polyroute.base.errors import UserError
from polyroute.languages import cldr
from polyroute.languages.codes import CODE, base_code, code_of_name, selects, spelling_in, standard_code

__all__ = [
    "FOLDER_VARIABLE",
    "LEVELS",
    "PAPER_LANGUAGES",
    "UNDETERMINED",
    "Language",
    "Prompts",
    "base_code",
    "core_languages",
    "display_order",
    "get_language",
    "get_prompts",
    "known_languages",
    "language_code",
    "language_name",
    "selects",
    "spelling_in",
    "warn_of_missing_cues",
]

log = logging.getLogger(__name__)

FOLDER_VARIABLE = "POLYROUTE_LANGUAGES"
# The language of a text that does not show its own.
UNDETERMINED = "und"
LEVELS = ("high", "mid", "low", "unknown")
PAPER_LANGUAGES = ("zh", "es", "de", "hi", "bn", "id", "ko", "si", "sw", "yo")
_SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


class Prompts(BaseModel):
    """The pieces of a prompt, in one language. `en.yaml` explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    native: str
    scot: str
    choice: str
    number: str
    span: str
    question: str
    context: str
    cause: str
    effect: str
    # Where a file lacks one of these, `get_prompts` gives the English one.
    direct: str = ""
    short: str = ""
    math: str = ""
    open: str = ""


class Language(BaseModel):
    """A language's file. `en.yaml` explains each field."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    # The code that it was asked for by, which `get_language` fills in.
    code: str = "en"
    resource: Literal["high", "mid", "low", "unknown"] = "unknown"
    own_decimal: Literal[".", ","] | None = Field(default=None, alias="decimal")
    spacy: str | None = None
    stanza: str | None = None
    letters: tuple[str, ...] = ()
    numerals: tuple[str, ...] = ()
    multipliers: dict[str, int] = {}
    negatives: tuple[str, ...] = ()
    articles: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    after_letters: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    negations: tuple[str, ...] = ()
    conjunctions: tuple[str, ...] = ()
    refusals: tuple[str, ...] = ()
    hedges: tuple[str, ...] = ()
    corrections: tuple[str, ...] = ()
    denials: tuple[str, ...] = ()
    denials_after: tuple[str, ...] = ()
    denial_ends: tuple[str, ...] = ()
    asides: tuple[str, ...] = ()
    asides_after: tuple[str, ...] = ()
    ands: tuple[str, ...] = ()
    ors: tuple[str, ...] = ()
    thans: tuple[str, ...] = ()
    thans_after: tuple[str, ...] = ()
    fractions: dict[str, float] = {}
    bounds: tuple[str, ...] = ()
    bounds_after: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    prompts: Prompts | None = None
    plugin_lines: dict[str, str] = {}

    @property
    def decimal(self) -> str:
        """The decimal mark: the file's, or else CLDR's."""
        return self.own_decimal or cldr.decimal_mark(self.code)

    def task_line(self, task: str) -> str:
        """How a reply to that task must end; empty if the file does not say."""
        lines = self.prompts.model_dump() if self.prompts else {}
        return self.plugin_lines.get(task) or lines.get(task, "")


def _standard(code: str) -> str:
    """`standard_code`, without loading langcodes for the codes that are plainly standard."""
    return code if code in _SHIPPED else standard_code(code)


def _users_files() -> dict[str, Path]:
    folder = os.environ.get(FOLDER_VARIABLE)
    paths = sorted(Path(folder).glob("*.yaml")) if folder else []
    return {_standard(path.stem.lower().replace("_", "-")): path for path in paths}


def _read(path: Path) -> Language:
    try:
        return Language.model_validate(yaml.load(path.read_bytes(), yaml.CBaseLoader))
    except (yaml.YAMLError, ValidationError) as error:
        raise UserError(f"{path} is not a valid language file: {error}") from None


@cache
def known_languages() -> dict[str, Language]:
    """The shipped files, and those in the folder that POLYROUTE_LANGUAGES names, which win."""
    return {code: _read(path) for code, path in (_SHIPPED | _users_files()).items()}


@cache
def core_languages() -> frozenset[str]:
    """The languages that features look for in every text: the paper's, MGSM's and the user's own.

    Saved routers learned from such features, so shipping a further language must not widen this set.
    """
    return frozenset([*PAPER_LANGUAGES, "en", "fr", "ja", "ru", "te", "th", *_users_files()])


def language_code(text: str) -> str:
    """The standard code for a code or a name: `swa`, `swh_Latn`, `SW_KE` and `Swahili` all give `sw`."""
    code = text.strip().lower().replace("_", "-")
    if CODE.fullmatch(code):
        return _standard(code)
    by_name = {language.name.lower(): known for known, language in known_languages().items()}
    if found := by_name.get(code) or code_of_name(text.strip().replace("_", " ")):
        return found
    raise UserError(f"'{text}' is not a language code or name; use an ISO 639 code such as de or sw.")


@cache
def get_language(code: str) -> Language:
    """A regional code falls back to its language's file; a code without a file gets what CLDR has."""
    known, code = known_languages(), _standard(code)
    file = known.get(code) or known.get(base_code(code)) or Language(name=cldr.english_name(code))
    return file.model_copy(update={"code": code})


def language_name(code: str) -> str:
    """The English name, with any script or region."""
    file = known_languages().get(code)
    return file.name if file else cldr.english_name(_standard(code))


def get_prompts(code: str) -> Prompts:
    """A language's prompts, with the English ones in place of the optional pieces that its file lacks."""
    prompts = get_language(code).prompts
    if prompts is None:
        raise UserError(f"There are no prompts in the language '{code}'. {_how_to_add(code)}")
    return _english_prompts().model_copy(update=prompts.model_dump(exclude_defaults=True))


@cache
def _english_prompts() -> Prompts:
    """Those of the shipped file, since a user's own en.yaml may lack pieces too."""
    prompts = _read(_SHIPPED["en"]).prompts
    assert prompts is not None
    return prompts


def warn_of_missing_cues(codes: Iterable[str]) -> None:
    """Log a warning for the languages whose word for "answer" the reader does not know."""
    if missing := sorted({code for code in codes if not get_language(code).cues} - {UNDETERMINED}):
        names = ", ".join(f"{language_name(code)} ({code})" for code in missing)
        log.warning(
            f"There are no answer cues for {names}, so such replies are read by their layout, and some may "
            f"be misread. {_how_to_add(missing[0])}"
        )


def _how_to_add(code: str) -> str:
    folder = os.environ.get(FOLDER_VARIABLE)
    path = Path(folder or "languages") / f"{code}.yaml"
    setup = "" if folder else f", and set {FOLDER_VARIABLE}=languages"
    return f"Add the file {path}, a translated copy of {_SHIPPED['en']}{setup}."


def display_order(code: str) -> tuple[int, int, str]:
    """Sort key: by resource level, and within a level as in the paper."""
    rank = PAPER_LANGUAGES.index(code) if code in PAPER_LANGUAGES else len(PAPER_LANGUAGES)
    return LEVELS.index(get_language(code).resource), rank, code
