"""The base of every part that config builds and a saved router describes in JSON."""

from importlib import import_module
from sys import modules
from typing import Any, Self

import orjson
import xxhash
from pydantic import BaseModel, ConfigDict

from polyroute.errors import UserError


def digest(value: Any) -> str:
    """A short, stable fingerprint of JSON-like data or records."""
    return xxhash.xxh3_64_hexdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


class Component(BaseModel):
    """Validated settings. Fields are plain data; fitted state lives elsewhere."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    def spec(self) -> dict[str, Any]:
        kind = type(self)
        return {"_target_": f"{kind.__module__}.{kind.__qualname__}", **self.model_dump(mode="json")}

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> Self:
        """Rebuild a subclass. A file can neither import foreign modules nor call anything else."""
        settings = dict(spec)
        target = settings.pop("_target_")
        module, _, name = target.rpartition(".")
        if module.startswith("polyroute."):
            import_module(module)
        if module not in modules:
            raise UserError(
                f"This file needs the class {target}, and polyroute imports no code that a file names. "
                f"If you trust it, `import {module}` first, or pass plugins=[{module}] to the command."
            )
        kind = vars(modules[module]).get(name)
        if not (isinstance(kind, type) and issubclass(kind, cls)):
            raise UserError(f"This file names {target}, which is not a {cls.__name__}.")
        return kind(**settings)
