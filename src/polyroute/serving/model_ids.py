"""Noticing that a model is not the one that a router was trained on, by the id that is given or reported."""

import re
from collections.abc import Mapping

from polyroute.backends.endpoint import Endpoint
from polyroute.money import list_price
from polyroute.routing.saved import RouterFile

# As in gpt-4o-2024-08-06, claude-3-5-haiku-20241022, gpt-4-0613, mistral-large-2411 and mistral-large-latest.
_MONTH = "(?:0[1-9]|1[0-2])"
_SNAPSHOT = re.compile(rf"[-@:](?:(20\d\d-?{_MONTH}-?[0-3]\d|{_MONTH}[0-3]\d|2\d{_MONTH})|latest)$")
# A provider that makes up an id for each reply must not start new audits for ever.
_MOST_CHANGES = 8
_LONGEST_ID = 200


def _name_and_date(model_id: str) -> tuple[str, str | None]:
    """An id without its maker's prefix and its snapshot, and the snapshot's date."""
    name = model_id.lower().rpartition("/")[2]
    snapshot = _SNAPSHOT.search(name)
    if not snapshot:
        return name, None
    return name[: snapshot.start()], snapshot[1] and snapshot[1].replace("-", "")


def is_same_model(one: str, other: str) -> bool:
    """Whether two ids can name one model. One without a date stands for any, as does one without a maker."""
    makers = {each.lower().rpartition("/")[0] for each in (one, other)} - {""}
    (name, date), (other_name, other_date) = _name_and_date(one), _name_and_date(other)
    return len(makers) < 2 and name == other_name and (date == other_date or None in (date, other_date))


class ModelIds:
    """The served models' ids that differ from training's, as `given` to the proxy and `reported` in replies.

    Where training does not know an id, the first that was served stands in. Those are kept in `first`.
    """

    def __init__(self, saved: RouterFile, endpoints: Mapping[str, Endpoint]) -> None:
        self.first: dict[str, str] = {}
        self.reported: set[str] = set()
        self._ids = {model: endpoints[model].id for model in saved.models if model in endpoints}
        # By model, the ids that it was asked by in training, and those that its replies named.
        self._asked_then: dict[str, list[str]] = {model: [] for model in self._ids}
        self._reported_then: dict[str, list[str]] = {model: [] for model in self._ids}
        for route in saved.routes_in_use:
            if (model := saved.route(route).model) in self._ids:
                self._learn(saved, route, model)

    def _learn(self, saved: RouterFile, route: str, model: str) -> None:
        self._reported_then[model] += saved.trained_on.get("reported_models", {}).get(route, ())
        if settings := saved.settings(route):
            self._asked_then[model].append(settings["id"])
        elif _name_and_date(model)[1]:  # A log names a model as its replies did.
            self._asked_then[model].append(model)
            self._reported_then[model].append(model)
        elif is_same_model(model, self._ids[model]) or list_price(model):
            self._asked_then[model].append(model)
        else:  # The imported name is only a label.
            self.first[model] = self._ids[model]

    @property
    def given(self) -> list[str]:
        return [f"{model} is asked as {id}" for model, id in self._ids.items() if not self._is_trained(model)]

    def _is_trained(self, model: str) -> bool:
        known = self._reported_then[model] + (self._asked_then[model] or [self.first[model]])
        dated = [each for each in self._reported_then[model] if _name_and_date(each)[1]]
        if dated and _name_and_date(self._ids[model])[1]:
            known = dated
        return any(is_same_model(self._ids[model], each) for each in known)

    def notice(self, model: str, reported: str | None) -> None:
        """Take in the id that one of a model's replies named."""
        if not reported or model not in self._ids or len(self.reported) >= _MOST_CHANGES:
            return
        reported, given = reported[:_LONGEST_ID], self._ids[model]
        if self._reported_then[model] and self._is_trained(model):
            is_known = any(is_same_model(reported, each) for each in self._reported_then[model])
        else:
            is_known = is_same_model(reported, given) or is_same_model(reported, model)
            if is_known and _name_and_date(reported)[1]:
                is_known = is_same_model(reported, self.first.setdefault(f"{model} as {given}", reported))
        if not is_known:
            self.reported.add(f"{model} has replied as {reported}")
