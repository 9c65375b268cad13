"""What polyroute knows about each language: one YAML file per code."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from polyroute.errors import UserError

FOLDER_VARIABLE = "POLYROUTE_LANGUAGES"
LEVELS = ("high", "mid", "low", "unknown")
PAPER_LANGUAGES = ("zh", "es", "de", "hi", "bn", "id", "ko", "si", "sw", "yo")
_CODE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})*")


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


class Language(BaseModel):
    """`en.yaml` explains each field."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    resource: Literal["high", "mid", "low", "unknown"] = "unknown"
    decimal: Literal[".", ","] = "."
    spacy: str | None = None
    stanza: str | None = None
    letters: tuple[str, ...] = ()
    numerals: tuple[str, ...] = ()
    multipliers: dict[str, int] = {}
    articles: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    negations: tuple[str, ...] = ()
    conjunctions: tuple[str, ...] = ()
    refusals: tuple[str, ...] = ()
    hedges: tuple[str, ...] = ()
    corrections: tuple[str, ...] = ()
    prompts: Prompts | None = None


@cache
def known_languages() -> dict[str, Language]:
    """The shipped files, and those in the folder that POLYROUTE_LANGUAGES names, which win."""
    paths = sorted(Path(__file__).parent.glob("*.yaml"))
    if folder := os.environ.get(FOLDER_VARIABLE):
        paths += sorted(Path(folder).glob("*.yaml"))
    found = {}
    for path in paths:
        try:
            found[path.stem.lower()] = Language.model_validate(yaml.load(path.read_bytes(), yaml.BaseLoader))
        except (yaml.YAMLError, ValidationError) as error:
            raise UserError(f"{path} is not a valid language file: {error}") from None
    return found


def language_code(text: str) -> str:
    """Normalise a code such as ` PT_br`."""
    code = text.strip().lower().replace("_", "-")
    if _CODE.fullmatch(code):
        return code
    for known, language in known_languages().items():
        if language.name.lower() == code:
            return known
    raise UserError(f"'{text}' is not a language code; use an ISO 639 code such as de or sw.")


def base_code(code: str) -> str:
    return code.partition("-")[0]


@cache
def get_language(code: str) -> Language:
    """A regional code falls back to its language; a code without a file gets the defaults."""
    known = known_languages()
    return known.get(code) or known.get(base_code(code)) or Language(name=code)


def get_prompts(code: str) -> Prompts:
    prompts = get_language(code).prompts
    if prompts is None:
        folder = os.environ.get(FOLDER_VARIABLE)
        path = Path(folder or "languages") / f"{code}.yaml"
        setup = "" if folder else f", and set {FOLDER_VARIABLE}=languages"
        raise UserError(
            f"There are no prompts in the language '{code}'. Add the file {path}, a translated copy of "
            f"{Path(__file__).with_name('en.yaml')}{setup}."
        )
    return prompts


def display_order(code: str) -> tuple[int, int, str]:
    """Sort key: by resource level, and within a level as in the paper."""
    rank = PAPER_LANGUAGES.index(code) if code in PAPER_LANGUAGES else len(PAPER_LANGUAGES)
    return LEVELS.index(get_language(code).resource), rank, code
