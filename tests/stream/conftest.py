import pytest

from tests.models import simulated_model


@pytest.fixture(scope="session")
def phasor_model():
    return simulated_model()
