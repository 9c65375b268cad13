"""The JSON that a reply gives as its answer, and whether it fits the schema that was asked for."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import regex

from polyroute.languages.spelling import normalize

# In prose, a bracket may open a footnote or a formula.
_OPENS = re.compile(r"""\{\s*(?:["'}]|\w{1,40}\s*:|//|/\*)|\[\s*[{"]""")
_FENCED = re.compile(r"```[a-zA-Z5]{0,10}\s*(\[[^`]*\])\s*```")
# What stands before and after a value that is a part of a broken one.
_AFTER_KEY = re.compile(r"""["']\s*:\s*\Z""")
_GOES_ON = re.compile(r"""\s*(?:[}\]]|,\s*["'{])""")
_WRAPPED = re.compile(r"\\(?:boxed|text)\{\s*\Z")
_OPENS_LINE = re.compile(r"(?:\A|\n|```\w*|>|answer\**:\**)[ \t]*\Z", re.IGNORECASE)
_ENDS_LINE = re.compile(r"[ \t\r]*(?:\Z|\n|```|</)")
_NEAR_CHARS = 40
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_MAX_DEPTH = 100
_PATTERN_SECONDS = 0.1


def _number(text: str) -> int | float:
    """A JSON number in its simplest form, so that `1.0` and `1e0` are `1`."""
    value = Decimal(text)
    is_whole = value.adjusted() < 100 and value == value.to_integral_value()
    return int(value) if is_whole else float(value)


def canonical_json(value: Any) -> str:
    return normalize("NFC", json.dumps(value, ensure_ascii=False, allow_nan=False, sort_keys=True))


def parse_json(text: str) -> Any:
    """The object or array that a text is, or None."""
    try:
        value = json.loads(text, parse_float=_number, strict=False)
        canonical_json(value).encode()  # Refuses NaN, and half of a surrogate pair.
    except (ValueError, ArithmeticError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def _below(paths: set[str], key: str) -> set[str]:
    return {path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")}


def without_fields(value: Any, paths: set[str]) -> Any:
    """A value without the fields at dotted paths. `items.id` and `items.*.id` reach into a list's items."""
    if isinstance(value, dict) and paths:
        return {
            key: without_fields(field, _below(paths, key) | _below(paths, "*"))
            for key, field in value.items()
            if key not in paths
        }
    if isinstance(value, list) and paths:
        shared = {path.removeprefix("*.") for path in paths}
        return [without_fields(item, shared | _below(paths, str(index))) for index, item in enumerate(value)]
    return value


def _end_of_brackets(text: str, start: int) -> int | None:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
        if depth > _MAX_DEPTH:
            break
    return None


class _Found(NamedTuple):
    """An outermost value in a reply, or None for a broken one, and whether it has its lines to itself."""

    value: Any
    stands_apart: bool
    start: int
    end: int


def _values_in(text: str) -> list[_Found] | None:
    """A text's outermost objects and arrays. None if it ends inside one, or has a part of a broken one."""
    found, position = [], 0
    while opening := _OPENS.search(text, position):
        start = opening.start()
        if (position := _end_of_brackets(text, start) or 0) == 0:
            return None
        before = text[max(0, start - _NEAR_CHARS) : start]
        if _AFTER_KEY.search(before) or (_GOES_ON.match(text, position) and not _WRAPPED.search(before)):
            return None
        stands_apart = bool(_OPENS_LINE.search(before) and _ENDS_LINE.match(text, position))
        found.append(_Found(parse_json(text[start:position]), stands_apart, start, position))
    return found


def _is_schema(value: Any) -> bool:
    is_object = isinstance(value, dict) and value.get("type") == "object"
    return is_object and ("properties" in value or "required" in value)


def find_json(text: str) -> Any:
    """The JSON that a reply is, or else the last that it gives as its answer.

    A value with lines of its own outranks one within a sentence, and any outranks a schema. Several in a row
    are a list that no application can parse, and no answer.
    """
    text = text.strip().removeprefix("\ufeff")
    if _end_of_brackets(text, 0) == len(text) and (whole := parse_json(text)) is not None:
        return whole
    if (found := _values_in(text)) is None:
        return None
    if not found:
        return parse_json(fenced[-1]) if (fenced := _FENCED.findall(text)) else None
    for first, second in pairwise(found):
        are_rivals = first.value != second.value and type(first.value) is type(second.value)
        if are_rivals and not text[first.end : second.start].strip():
            return None
    return max(reversed(found), key=_rank).value


def _rank(found: _Found) -> tuple[bool, ...]:
    return not _is_schema(found.value), found.stands_apart, not isinstance(found.value, list)


@cache
def _validator_class(draft: Any) -> Any:
    """A draft's validator, with a time limit on `pattern`: in the proxy, a client writes the schema."""
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, wanted: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not regex.search(wanted, instance, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"does not match {wanted}")

    return validators.extend(draft, {"pattern": pattern})


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Any:
    """A schema's validator. Its empty registry keeps jsonschema from fetching what a `$ref` names."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = json.loads(schema_text)
    draft = validators.validator_for(schema, Draft202012Validator)
    schema.pop("$schema", None)
    return _validator_class(draft)(schema, registry=Registry())


def _schema(request: str) -> Any:
    """The schema of a request's `response_format`: OpenAI nests it, and some other servers do not."""
    holder = json.loads(request).get("response_format")
    if isinstance(holder, dict):
        holder = holder.get("json_schema", holder)
    return holder.get("schema") if isinstance(holder, dict) else None


def fits_response_format(value: Any, request: str | None) -> bool:
    """Whether a value fits the request's schema. Any value fits one that is missing or cannot be applied."""
    schema = _schema(request) if request and '"schema"' in request else None
    if not isinstance(schema, dict):
        return True
    try:
        return _validator(json.dumps(schema)).is_valid(value)
    except Exception:  # jsonschema raises errors of any type for a faulty schema.
        return True
