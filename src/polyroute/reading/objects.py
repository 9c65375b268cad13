"""The JSON that a reply gives as its answer, and whether it fits the schema that was asked for."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

import regex

from polyroute.languages.spelling import normalize

_FENCE = re.compile(r"```[a-zA-Z5]{0,10}")
# In prose, a bracket may open a footnote or a formula.
_OPENS = re.compile(r"""\{\s*["'}]|\[\s*[{"]""")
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


def _last_json(text: str) -> Any:
    """A text's last outermost object. None if the text ends inside one, so that no part of it is read."""
    found, position = None, 0
    while opening := _OPENS.search(text, position):
        end = _end_of_brackets(text, opening.start())
        if end is None:
            return None
        value = parse_json(text[opening.start() : end])
        if isinstance(value, dict) or (value and not isinstance(found, dict)):
            found = value
        position = end
    return found


def find_json(text: str) -> Any:
    """The JSON that a reply is or ends in; else that of its last code fence; else the last in its prose."""
    text = text.strip().removeprefix("\ufeff")
    if _end_of_brackets(text, 0) == len(text) and (whole := parse_json(text)) is not None:
        return whole
    if text.endswith("}") and (closing := _last_json(text)) is not None:
        return closing
    for fenced in reversed(_FENCE.split(text)[1::2]):
        fenced = fenced.strip()
        if _end_of_brackets(fenced, 0) == len(fenced) and (value := parse_json(fenced)) is not None:
            return value
    return _last_json(text)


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
