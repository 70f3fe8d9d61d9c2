import pytest

from tests.reports.desk import Desk


@pytest.fixture
def desk(cast, api):
    return Desk(cast, api)
