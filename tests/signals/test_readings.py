"""The meter's figures are right at any rate, and a hop's do not depend on the others in its batch."""

from dataclasses import fields

import numpy as np
import pytest

from gridcls.signals.readings import Meter
from gridcls.signals.signal import Signal
from gridcls.signals.slow.spectra import bands
from gridcls.signals.slow.trend import Decimator
from tests.grids import Recording


def hops_of(recording):
    """Its meter, and enough hops for several passes."""
    signal = Signal(recording.kind, recording.rate, recording.nominal, recording.channels)
    frame = round(signal.samples_per_cycle / 2) if recording.kind == "waveform" else 1
    hop = 4 * frame if recording.kind == "waveform" else round(recording.rate)
    meter, values = Meter(signal, frame, hop, 4 * hop), recording.block().values
    return meter, np.array([values[at : at + meter.length] for at in range(0, 60 * frame, frame)])


@pytest.mark.parametrize(("rate", "nominal"), [(7680, 60), (7680, 50), (4000, 60), (1000, 60)])
def test_a_waveform_s_rms_and_frequency_are_right_at_any_rate(rate, nominal):
    recording = Recording(1, "waveform", rate, nominal)
    recording.noise, recording.voltage[:, 1] = 0, 0.7
    recording.frequency += 0.05
    meter, pieces = hops_of(recording)
    for summary in meter.read(pieces).summaries().each():
        assert summary.mean == pytest.approx(recording.volts * np.array([1, 0.7, 1]), rel=0.002)
        assert summary.current == pytest.approx(200, rel=0.002)
        assert summary.frequency == pytest.approx(0.05, abs=0.01)
        assert max(summary.irregularity) < 0.002


def test_a_missing_sample_spoils_only_the_cycles_that_hold_it():
    meter, pieces = hops_of(Recording(1, "waveform", 7680))
    pieces[0, -150, 1] = np.nan
    assert np.argwhere(np.isnan(meter.read(pieces).voltage)).tolist() == [[0, 1, 1], [0, 1, 2]]


@pytest.mark.parametrize(
    ("kind", "rate"), [("waveform", 7680), ("waveform", 4000), ("phasor", 30), ("phasor", 120)]
)
def test_a_hop_reads_the_same_alone_as_in_a_batch(kind, rate):
    meter, pieces = hops_of(Recording(1 if kind == "waveform" else 5, kind, rate))
    pieces[3, : -meter.hop - 5] = pieces[7, -9:] = pieces[11, :, 1] = pieces[30, -4, 0] = np.nan
    decimator, together = Decimator(meter.signal, meter.frame, meter.hop), meter.read(pieces)
    trends, summaries = decimator.read(pieces, together), list(together.summaries().each())
    for at, piece in enumerate(pieces[:, None]):
        alone = meter.read(piece)
        for name in (field.name for field in fields(alone)):
            assert np.array_equal(getattr(alone, name)[0], getattr(together, name)[at], equal_nan=True), name
        assert repr(next(alone.summaries().each())) == repr(summaries[at])
        assert np.array_equal(decimator.read(piece, alone)[0], trends[at], equal_nan=True)


@pytest.mark.parametrize("band", bands(12.0), ids=lambda band: str(band.length))
def test_a_spectrum_is_the_same_alone_as_in_a_batch(band):
    trends = np.random.default_rng(0).normal(5, 1, (9, band.length, 4)).astype(np.float32)
    trends[2, :3] = trends[4, -1] = np.nan
    alone = [band.spectra(trend)[0][0] for trend in trends[:, None]]
    assert np.array_equal(alone, band.spectra(trends)[0])
