import numpy as np
import pytest

from gridcls.config.load import validate
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect.device import Expected
from gridcls.stream.detect.device_learner import DeviceLearner

SETTINGS = validate({"signal": {"kind": "phasor", "sample_rate_hz": 30, "channels": ["va_mag"]}})


def share_at_own_rate(rate_hz, loss, jitter_s, seed):
    random = np.random.default_rng(seed)
    seconds = (np.arange(600) / rate_hz + random.normal(0, jitter_s, 600))[random.random(600) >= loss]
    time_ns = 1_773_532_800 * SECOND + np.floor(seconds * 1000).astype(np.int64) * 1_000_000
    block = Block("ELM", time_ns, np.ones((len(time_ns), 1), np.float32))
    parts = DeviceLearner().push(block, Expected(SETTINGS), SETTINGS.source("ELM"))
    return sum(len(rows.time_ns) for device, rows in parts if device.rate_hz == rate_hz) / len(time_ns)


@pytest.mark.parametrize("rate_hz", [25, 30, 50, 60, 120])
@pytest.mark.parametrize(("loss", "jitter"), [(0.45, 0), (0, 0.22)])
def test_a_rate_is_learned_through_heavy_loss_or_jitter(rate_hz, loss, jitter):
    if rate_hz == 25 and jitter:
        jitter = 0.1  # beyond that, its stamps pass for those of 30 with frames lost
    assert min(share_at_own_rate(rate_hz, loss, jitter / rate_hz, seed) for seed in range(8)) > 0.75
