"""The SARFI indices and the ITIC curve, over arrays with one entry for each voltage event."""

import numpy as np

from gridcls.signals.samples import SECOND

SARFI_PERCENTS = (90, 70, 50)
SARFI_LONGEST_S = 60.0
AGGREGATION_NS = 60 * SECOND

# The corners of the ITI (CBEMA) curve of 2000, as (seconds, per unit). Both limits then stay level.
ITIC_LOWER = ((0.02, 0.0), (0.02, 0.7), (0.5, 0.7), (0.5, 0.8), (10.0, 0.8), (10.0, 0.9))
ITIC_UPPER = ((0.001, 2.0), (0.003, 1.4), (0.003, 1.2), (0.5, 1.2), (0.5, 1.1))
BELOW, WITHIN, ABOVE = -1, 0, 1


def itic_regions(pu: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
    """A point on the curve is within it."""
    lower = np.select([duration_s <= 0.02, duration_s <= 0.5, duration_s <= 10], [0.0, 0.7, 0.8], 0.9)
    upper = np.where(duration_s <= 0.5, 1.2, 1.1)
    brief = duration_s <= 0.003
    upper[brief] = np.interp(np.log(duration_s[brief].clip(1e-6)), np.log([0.001, 0.003]), [2.0, 1.4])
    return np.asarray((pu > upper).astype(np.int8) - (pu < lower))


def itic_voltage(pu: np.ndarray, peak_pu: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
    """Of a sag with a swell, the swell where only that is outside the curve.

    How long the swell lasted is not stored, so it must pass the limit that holds for every duration.
    """
    swelled = np.flatnonzero(peak_pu > ITIC_UPPER[2][1])
    swelled = swelled[itic_regions(pu[swelled], duration_s[swelled]) == WITHIN]
    plotted = pu.copy()
    plotted[swelled] = peak_pu[swelled]
    return plotted


def sarfi(
    source: np.ndarray, start_ns: np.ndarray, pu: np.ndarray, duration_s: np.ndarray, sources: int
) -> np.ndarray:
    """(sources, 3): how often each source fell below each of SARFI_PERCENTS, for a minute or less.

    What starts within a minute of a source's first sag counts as one with it, at the lowest voltage.
    """
    rows = np.flatnonzero((pu < max(SARFI_PERCENTS) / 100) & (duration_s <= SARFI_LONGEST_S))
    if not len(rows):
        return np.zeros((sources, len(SARFI_PERCENTS)), int)
    rows = rows[np.argsort(start_ns[rows], kind="stable")]
    # numpy sorts short integers in linear time.
    rows = rows[np.argsort(source[rows].astype(np.min_scalar_type(sources)), kind="stable")]
    source = source[rows]
    firsts = _aggregates(source, start_ns[rows])
    lowest, where = np.minimum.reduceat(pu[rows], firsts), source[firsts]
    counts = [np.bincount(where[lowest < percent / 100], minlength=sources) for percent in SARFI_PERCENTS]
    return np.stack(counts, axis=1)


def _aggregates(source: np.ndarray, start_ns: np.ndarray) -> np.ndarray:
    """The rows that begin one, of rows in order of source and time."""
    gaps = np.where(np.diff(source) == 0, np.diff(start_ns).clip(max=AGGREGATION_NS), AGGREGATION_NS)
    # On this clock, all sources follow each other, a minute apart.
    clock = np.concatenate([[0], np.cumsum(gaps)])
    following = np.searchsorted(clock, clock + AGGREGATION_NS)
    begins = np.concatenate([[True], gaps == AGGREGATION_NS, [True]])
    # Only within a run of sags with no free minute must each aggregate be found from the one before.
    for row in following[begins[:-1] & ~begins[following]].tolist():
        while not begins[row]:
            begins[row], row = True, following[row]
    return np.flatnonzero(begins[:-1])
