import pytest

from tests.stream.hub.monitor import Monitor


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    made = []
    yield lambda **sections: made.append(Monitor(tmp_path, monkeypatch, **sections)) or made[0]
    made[0].store.close()
