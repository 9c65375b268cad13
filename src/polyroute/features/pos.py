"""Table 7, POS."""

from polyroute.features.parsing import ParseGroup


class Pos(ParseGroup):
    title = "POS"
    probe = "pos_diversity_score"

    @property
    def columns(self) -> tuple[str, ...]:
        return "pos_noun_verb_ratio", "pos_diversity_unique_tags", "pos_diversity_score"
