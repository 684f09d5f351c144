import time

import pytest

from gridcls.signals.samples import SECOND
from tests.grids import EPOCH_NS
from tests.incidents.made import open_hub


@pytest.fixture
def hub(tmp_path):
    with (made := open_hub(tmp_path)).store:
        yield made


@pytest.fixture
def clock(monkeypatch):
    """The wall clock stands still, and this moves it on by so many seconds."""
    moves = [EPOCH_NS]
    monkeypatch.setattr(time, "time_ns", lambda: sum(moves))
    return lambda seconds: moves.append(seconds * SECOND)
