"""The language and the split that the name of a file or a task gives away."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from polyroute.base.errors import UserError
from polyroute.languages import base_code, known_languages, language_code, language_name

_SPLITS = {
    "train": "train",
    "test": "test",
    **dict.fromkeys(("dev", "val", "valid", "validation"), "validation"),
}
# Usual English names that are not CLDR's.
_FURTHER_NAMES = ("bengali", "tagalog", "farsi", "north macedonian")
_SHARD_NUMBERS = re.compile(r"-\d+(?:-of-\d+)?$")


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def standard_split(word: str) -> str | None:
    return _SPLITS.get(word.lower())


def split_of(path: Path) -> str | None:
    """The split that a path names last, such as `test` for `sw/test-00000.parquet`."""
    return next(filter(None, map(standard_split, reversed(name_words(str(path))))), None)


@cache
def _is_usual(code: str) -> bool:
    """Whether a language is in common use. Most words of three letters are some language's code."""
    from babel.localedata import exists

    return code in known_languages() or exists(code)


@cache
def language_named(*words: str) -> str | None:
    """The language of one word (`sw`, `swa`, `Swahili`) or of two (`SW`, `KE`; `swh`, `Latn`)."""
    from babel import Locale

    if len(words) == 2:
        english = Locale("en")
        is_script, is_region = words[1].title() in english.scripts, words[1].upper() in english.territories
        # MMMLU's Arabic has the made-up region XY.
        is_variety = is_script or is_region or words[1].upper() == "XY"
        return language_code("-".join(words)) if is_variety and _is_code(words[0]) else None
    [word] = words
    if len(word) <= 3:
        return language_code(word) if _is_code(word) else None
    with suppress(UserError):
        code = language_code(word)
        is_english_name = word.lower() in (language_name(code).lower(), *_FURTHER_NAMES)
        return code if is_english_name else None
    return None


def _is_code(word: str) -> bool:
    return bool(re.fullmatch("[A-Za-z]{2,3}", word)) and _is_usual(base_code(language_code(word)))


def language_in(setting: object) -> str | None:
    """The language that a setting's whole value names, such as a config `xquad.de` or an argument `SW_KE`."""
    words = name_words(setting.rpartition(".")[2]) if isinstance(setting, str) else []
    if len(words) == 2 and not _is_code(words[0]):
        words = [" ".join(words)]
    return language_named(*words) if 1 <= len(words) <= 2 else None


def language_of_file(path: Path) -> str | None:
    """The language with which a file's name ends, or its folder's if the name only gives a split."""
    stem = _SHARD_NUMBERS.sub("", re.sub(r"\.\w+(?:\.gz)?$", "", path.name, flags=re.IGNORECASE))
    words = [word for word in name_words(stem) if not standard_split(word)]
    words = words or name_words(path.absolute().parent.name)
    return (language_named(*words[-2:]) or language_named(words[-1])) if words else None


def split_off_language(name: str) -> tuple[str, str | None]:
    """A task's name without its language, and that language. `mgsm_en_cot_de` is in German."""
    words = name_words(name)
    found = {}
    start = 0
    while start < len(words):
        size = 2 if start + 1 < len(words) and language_named(*words[start : start + 2]) else 1
        if code := language_named(*words[start : start + size]):
            found[code] = "_".join(words[:start] + words[start + size :])
        start += size
    if len(found) > 1:
        found.pop("en", None)
    if len(found) != 1:
        return name, None
    [(code, rest)] = found.items()
    return rest or name, code
