import pytest

from tests import tickets


@pytest.fixture
def models():
    with tickets.models() as opened:
        yield opened
