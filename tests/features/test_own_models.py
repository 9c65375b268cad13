"""Feature groups of the user's, and the check of every model before any work."""

import importlib
import sys
from dataclasses import replace

import pytest

from polyroute import Response, UserError
from polyroute.features import Cache, FeatureGroup, FeatureSet
from polyroute.features.responses import parse_responses
from tests import toy
from tests.feature_tools import ENGLISH

SOURCE = """
from polyroute.features import FeatureGroup

class Edited(FeatureGroup):
    @property
    def columns(self):
        return ("value",)

    def row(self, source):
        return [{}]
"""


def test_an_edited_group_is_not_served_from_the_old_cache(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    replies, names = parse_responses([(ENGLISH, Response("4"), "en")], Cache()), []
    for value in (1, 22, 1):
        (tmp_path / "edited.py").write_text(SOURCE.format(value))
        importlib.invalidate_caches()
        group = importlib.import_module("edited").Edited()
        del sys.modules["edited"]
        assert group.extract(replies, Cache(tmp_path / "cache")).tolist() == [[value]]
        names.append(group.cache_name)
    assert names[0] == names[2]


class Lacking(FeatureGroup):
    heavy = True

    def load_models(self, language):
        if language != "de":
            raise UserError(f"Get the model for {language}.")

    def extract(self, replies, cache):
        pytest.fail("Features were computed before the models were checked.")


def test_every_missing_model_is_named_before_any_feature_is_computed(tmp_path):
    loader = toy.loader(tmp_path, toy.rows(2))
    loader = replace(loader, features=FeatureSet(name="mine", groups={"lacking": Lacking()}))
    with pytest.raises(UserError, match=r"(?s)for en\..*for es\..*for sw\."):
        loader.load("toy")
