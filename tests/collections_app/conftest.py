import pytest

from tests.collections_app.case import Case
from tests.stand_in import StandIn


@pytest.fixture
def case(cast):
    with StandIn() as provider:
        yield Case(cast, provider)
