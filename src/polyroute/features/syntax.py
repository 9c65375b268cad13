"""Table 7, syntactic depth and complexity."""

from polyroute.features.parsing import ParseGroup


class Syntax(ParseGroup):
    title = "Syntax"
    probe = "syntactic_depth_max"

    @property
    def columns(self) -> tuple[str, ...]:
        return "syntactic_depth_max", "syntactic_complexity_score"
