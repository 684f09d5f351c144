"""Frequencies and oscillations shaped like those of real grids, and the real recordings as blocks."""

import numpy as np
import pyarrow.parquet as pq
from scipy.signal import lfilter

from gridcls.config.load import validate
from gridcls.signals.samples import SECOND, Block
from tests.grids import EPOCH_NS


def loss(seconds, size_hz=0.027, in_4_s_hz=0.017, nadir_s=13.0):
    """The change of frequency at these times since a loss of generation."""
    halfway = in_4_s_hz + 0.7 * (size_hz - in_4_s_hz)
    times = [0, 0.5, 4, (4 + nadir_s) / 2, nadir_s, 60, 400]
    return -np.interp(seconds, times, [0, 0.28 * in_4_s_hz, in_4_s_hz, halfway, size_hz, 0.8 * size_hz, 0])


def swing(seconds, hz, amplitude, start_s, end_s=np.inf, damping_ratio=0.0):
    since = np.clip(seconds - start_s, 0, None) * (seconds < end_s)
    return amplitude * np.exp(-2 * np.pi * hz * damping_ratio * since) * np.sin(2 * np.pi * hz * since)


def wander(count, rate, in_4_s_hz, rng):
    """Coloured noise with an inter-area mode, whose change in 4 s has this standard deviation."""
    warm = round(300 * rate)

    def through(*poles):
        series = lfilter([1], np.poly(np.exp(np.array(poles) / rate)).real, rng.normal(size=warm + count))
        return series / np.std(series[round(4 * rate) :] - series[: -round(4 * rate)])

    mode = 2 * np.pi * 0.25 * (-0.08 + 1j)
    total = 0.75 * through(-1 / 40, -1 / 10) + 0.55 * through(-1 / 5) + 0.35 * through(mode, mode.conjugate())
    return in_4_s_hz * total[warm:]


def frequency_only(hertz, rate, source="elm"):
    time_ns = EPOCH_NS + np.rint(np.arange(len(hertz)) / rate * SECOND).astype(np.int64)
    return Block(source, time_ns, np.asarray(hertz, np.float32)[:, None])


def settings_for(rate, nominal=60, channels=("freq",), kind="phasor"):
    signal = {"kind": kind, "sample_rate_hz": rate, "nominal_frequency_hz": nominal, "channels": [*channels]}
    window = {"length_s": max(4, 8 / rate)} if kind == "phasor" else {}
    return validate({"signal": signal, "window": window, "model": {"base": False}})


def recorded(path):
    """The channels of a table in the native layout, and a block for each of its sources."""
    table = pq.read_table(path)
    channels = [name for name in table.schema.names if name not in ("source", "time")]
    sources = np.array(table["source"].to_pylist())
    time_ns = table["time"].to_numpy().astype("datetime64[ns]").astype(np.int64)
    values = np.column_stack([table[name].to_numpy() for name in channels]).astype(np.float32)
    return channels, [
        Block(str(one), time_ns[sources == one], values[sources == one]) for one in np.unique(sources)
    ]
