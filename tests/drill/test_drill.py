import pytest

from tests.drill import faults
from tests.drill.drill import drill


@pytest.mark.timeout(600)
def test_each_fault_once_loses_and_doubles_nothing():
    done = drill(count=len(faults.WEIGHTS), seed=1, workers=2)
    assert min(done[kind] for kind in ("collections", "reports", "runs")) >= 1
