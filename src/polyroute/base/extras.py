"""The optional parts of the install, and the check that a setting's part is there."""

from importlib.util import find_spec

from polyroute.base.errors import UserError

# The modules that each extra of pyproject.toml supplies.
MODULES = {
    "neural": ("torch", "lightning"),
    "encoder": ("torch", "sentence_transformers", "numba"),
    "paper": ("torch", "sentence_transformers", "numba", "spacy", "stanza"),
    "local": ("torch", "transformers", "numba"),
    "math": ("math_verify",),
}


def is_installed(extra: str) -> bool:
    """Whether the extra's libraries are there. None of them is imported, so this takes no time."""
    return all(find_spec(module) is not None for module in MODULES[extra])


def require(extra: str, needed_by: str) -> None:
    """Refuse, naming the install command, unless the extra is installed. `needed_by` opens the message."""
    if not is_installed(extra):
        raise UserError(f"{needed_by} needs the extra `{extra}`. Run: pip install 'polyroute[{extra}]'")
