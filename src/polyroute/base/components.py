"""The base of every part that config builds and a saved router describes in JSON."""

from importlib import import_module
from sys import modules
from typing import Any, ClassVar, Self

import orjson
import xxhash
from pydantic import BaseModel, ConfigDict

from polyroute.base.errors import UserError
from polyroute.base.tags import PLACES

_TAGS = {f"polyroute.{place}": tag for tag, place in PLACES.items()}
_PLUGIN_PLACES: dict[str, str] = {}


def digest(value: Any) -> str:
    """A short, stable fingerprint of JSON-like data or records."""
    return xxhash.xxh3_64_hexdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def _place(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def tag_of(target: str) -> str:
    """The tag of the shipped class that a config names by its module. Any other name is returned as it is."""
    return _TAGS.get(target, target)


def _find_class(target: str) -> object:
    """What a tag or a place names. A file can neither import foreign modules nor call anything."""
    place = f"polyroute.{PLACES[target]}" if target in PLACES else _PLUGIN_PLACES.get(target, target)
    module, _, name = place.rpartition(".")
    if module.startswith("polyroute."):
        return getattr(import_module(module), name, None)
    if module not in modules:
        module = module if module and ":" not in target else "MODULE"
        raise UserError(
            f"This file needs the class {target}, and polyroute imports no code that a file names. "
            f"If you trust it, `import {module}` first, or pass plugins=[{module}] to the command."
        )
    return vars(modules[module]).get(name)


class Component(BaseModel):
    """A part's validated settings, which are plain data and all of its state."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
    # A plugin's lasting name in stored files, such as "mine:shouting". Without one, its module is named.
    stored_as: ClassVar[str | None] = None

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if tag := vars(cls).get("stored_as"):
            _PLUGIN_PLACES[tag] = _place(cls)

    def spec(self) -> dict[str, Any]:
        """The settings as JSON data, with the class's tag."""
        tag = vars(type(self)).get("stored_as") or tag_of(_place(type(self)))
        return {"_target_": tag, **self.model_dump(mode="json")}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> Self:
        """The instance of a subclass that `spec` describes."""
        settings = dict(spec)
        target = settings.pop("_target_")
        kind = _find_class(target)
        if not (isinstance(kind, type) and issubclass(kind, cls)):
            raise UserError(f"This file names {target}, which is not a {cls.__name__}.")
        return kind(**settings)
