"""Small helpers for turning texts into numbers."""

MISSING = float("nan")
# Longer texts are analysed by their two ends, so that one runaway reply cannot stall a run.
MAX_CHARS = 20_000


def clip(text: str, limit: int = MAX_CHARS, gap: str = "\n") -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}{gap}{text[-limit // 2 :]}"


def share(part: float, whole: float) -> float:
    return part / whole if whole else MISSING
