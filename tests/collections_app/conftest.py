import pytest

from tests.collections_app.case import Case
from tests.collections_app.exports import Exports
from tests.stand_in import StandIn


@pytest.fixture
def case(cast):
    with StandIn() as provider:
        yield Case(cast, provider)


@pytest.fixture
def exports(cast, api):
    return Exports(cast, api)
