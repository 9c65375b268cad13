"""Turns the JSON of an older router into today's format. No other module knows the older ones.

The file itself is never changed. A new format adds one function here, which takes the format before it.
"""

from typing import Any

from polyroute.features import FeatureGroup

FORMAT = 4
Content = dict[str, Any]

# Format 1 named a part by where its class was then. Later formats use the tags of base/tags.py.
_FORMAT_1_TAGS = {
    "polyroute.generation.strategies.Native": "strategy:native",
    "polyroute.generation.strategies.Instructed": "strategy:instructed",
    "polyroute.generation.strategies.SelfTranslate": "strategy:self_translate",
    "polyroute.generation.strategies.PromptRouting": "strategy:prompt_routing",
    "polyroute.features.embedding.Embedding": "features:embedding",
    "polyroute.features.entities.Entities": "features:entities",
    "polyroute.features.evidence.Evidence": "features:evidence",
    "polyroute.features.language_id.LanguageId": "features:language_id",
    "polyroute.features.metadata.Metadata": "features:metadata",
    "polyroute.features.overlap.Overlap": "features:overlap",
    "polyroute.features.pos.Pos": "features:pos",
    "polyroute.features.question.QuestionLevel": "features:question",
    "polyroute.features.response_quality.ResponseQuality": "features:response_quality",
    "polyroute.features.syntax.Syntax": "features:syntax",
    "polyroute.routing.policies.pair.Pair": "policy:pair",
    "polyroute.routing.policies.sequential.Cascade": "policy:cascade",
    "polyroute.routing.policies.sequential.Vote": "policy:vote",
    "polyroute.routing.policies.upfront.Upfront": "policy:upfront",
    "polyroute.routing.policies.verify.Verify": "policy:verify",
    "polyroute.routing.policies.fixed.Fixed": "rule:fixed",
    "polyroute.routing.policies.pair.Compare": "rule:compare",
    "polyroute.routing.policies.sequential.AskInTurn": "rule:ask_in_turn",
    "polyroute.routing.policies.upfront.AskBest": "rule:ask_best",
    "polyroute.routing.policies.verify.AskAll": "rule:ask_all",
    "polyroute.routing.classifiers.blend.BlendModel": "model:blend",
    "polyroute.routing.classifiers.dense.DenseModel": "model:dense",
    "polyroute.routing.classifiers.neural.NeuralModel": "model:neural",
    "polyroute.routing.classifiers.trees.TreeModel": "model:trees",
}
# What an agreement model of format 1 read, in the order of its weights.
_FORMAT_1_SIGNALS = [
    "lone_score",
    "shared_score",
    "other_backers",
    "best_rival_score",
    "largest_rival_group",
    "silent_routes",
    "contested_backers_by_kind",
]


def upgrade(content: Content) -> None:
    """Change the content of a router.json, in place, so that it has today's format and decides as it did."""
    if content["format"] < 2:
        _to_format_2(content)
    if content["format"] < 3:
        _to_format_3(content)
    if content["format"] < 4:
        _to_format_4(content)
    content["format"] = FORMAT


def _to_format_2(content: Content) -> None:
    groups = content["features"]["groups"].values()
    for spec in (
        *content["strategies"].values(),
        *groups,
        content["policy"],
        content["rule"],
        content["model"],
    ):
        spec["_target_"] = _FORMAT_1_TAGS.get(spec["_target_"], spec["_target_"])

    # All routes had the one model, and were named after their strategy.
    trained_on = content["trained_on"]
    shared = {"model": trained_on["model"], "sample": 1, "settings": trained_on["settings"]}
    trained_on["routes"] = {name: {**shared, "strategy": name} for name in content["routes"]}

    # A column counted as the question's if its name said so.
    columns = [column for spec in groups for column in _feature_group(spec).columns]
    content["features"]["question_columns"] = [name for name in columns if name.startswith("question_")]

    if "jury" in content["rule"]:
        content["rule"]["jury"]["signals"] = _FORMAT_1_SIGNALS
    content |= {"reader": None, "scope": None}


def _feature_group(spec: Content) -> FeatureGroup:
    return FeatureGroup.from_spec({name: value for name, value in spec.items() if name != "version"})


def _to_format_3(content: Content) -> None:
    rule = content["rule"]
    if "jury" in rule:
        rule["agreement"] = rule.pop("jury")
    if rule["_target_"] == "rule:ask_if_worth_it":
        for plan in rule["curve"]:
            if "thrift" in plan:
                plan["level"] = plan.pop("thrift")
    content |= {"promise": None, "token_prices": {}, "best": None, "baselines": {}}


def _to_format_4(content: Content) -> None:
    """Its scope keeps the `prompts` that it was saved with, since templates cannot be made from hashes."""
    content |= {"use": None, "uses": {}}
