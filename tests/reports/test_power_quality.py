"""SARFI and ITIC counts, against a case worked out on paper and against plain loops."""

import numpy as np
import pytest

from gridcls.reports.pages.period import Period, PeriodFilter
from gridcls.reports.power_quality import ABOVE, BELOW, WITHIN, itic_regions, sarfi
from gridcls.signals.samples import SECOND
from gridcls.store.database import Store
from gridcls.store.incident_index import IncidentIndex
from gridcls.stream.replay import replay
from tests.grids import Recording
from tests.incidents.made import at, dip, event, open_hub, take


def period(store, **wanted):
    index = IncidentIndex()
    index.refresh(store)
    return Period(index, PeriodFilter(**wanted))


def sag(source, start_s, pu, length_s, **more):
    return dip(source, start_s, pu, length_s, duration_s=length_s, **more)


def swell(source, start_s, pu, length_s):
    return event(source, "swell", start_s, length_s, residual_pu=pu, peak_pu=pu, duration_s=length_s)


def test_a_case_worked_out_on_paper(tmp_path):
    # fmt: off
    case = [                             # SARFI 90 70 50   ITIC
        sag("elm", 0, 0.85, 0.1),        #  these three     within
        sag("elm", 25, 0.45, 0.2),       #  are one:        below
        sag("elm", 59, 0.65, 0.01),      #        1  1  1   within, as it is under 20 ms
        sag("elm", 80, 0.75, 1.0),       #        1         below; 21 s after the last, but 80 after the first
        sag("elm", 300, 0.7, 0.5),       #        1         within: on the curve, and not below 70 %
        sag("elm", 600, 0.02, 60),       #        1  1  1   below
        sag("elm", 900, 0.02, 61),       #  sustained       below
        swell("elm", 1200, 1.15, 0.3),   #                  within
        swell("elm", 1500, 1.15, 0.6),   #                  above
        sag("oak", 0, 0.6, 0.1),         #        1  1      below; elm's incident, but a source of its own
        sag("oak", 300, 0.85, 9),        #        1         within
        sag("oak", 600, 0.85, 11),       #        1         below
        sag("oak", 1800, 0.3, 0.5, state="open"),  # how long it lasts is not yet known
        # Gradual, so no sag, but below the curve.
        event("oak", "undervoltage", 900, 30, residual_pu=0.88, duration_s=30, category="undervoltage"),
        event("ash", "underfrequency", 2000, 5, frequency_hz=59.3),
    ]
    # fmt: on
    hub = open_hub(tmp_path)
    take(hub, *case)
    found = period(hub.store)
    counts = {one.source: (one.sarfi, one.outside_itic) for one in found.by_source()}
    assert counts == {"elm": ([4, 2, 2], 5), "oak": ([3, 1, 0], 3), "ash": ([0, 0, 0], 0)}
    assert found.by_region() == {"within": 5, "below": 7, "above": 1}
    assert period(hub.store, since_ns=at(300), until_ns=at(600)).sarfi.sum(axis=0).tolist() == [4, 1, 1]
    assert period(hub.store, source="oak").sarfi.sum(axis=0).tolist() == [3, 1, 0]


def test_from_samples_a_sag_on_three_phases_counts_once(tmp_path):
    recording = Recording(240)
    for start_s, end_s, pu in [
        (10, 10.2, [0.8, 0.6, 0.85]),
        (40, 40.2, 0.8),
        (100, 102, 0.4),
        (170, 235, 0.85),
    ]:
        recording.voltage[recording.at(start_s, end_s)] = pu
    with Store(recording.settings(store={"path": tmp_path})) as store:
        replay(store, [recording.block()], "run")
        found = period(store)
    assert found.sarfi.tolist() == [[2, 2, 1]]
    assert found.by_region() == {"within": 1, "below": 3, "above": 0}


@pytest.mark.parametrize(
    ("pu", "duration_s", "region"),
    [
        *[
            (0, 0.02, WITHIN),
            (0.69, 0.021, BELOW),
            (0.7, 0.501, BELOW),
            (0.8, 10, WITHIN),
            (0.9, 1e5, WITHIN),
        ],
        *[(1.2, 0.5, WITHIN), (1.21, 0.004, ABOVE), (1.1, 1e5, WITHIN), (1.4, 0.003, WITHIN)],
        *[(1.9, 0.001, WITHIN), (1.9, 0.002, ABOVE)],
    ],
)
def test_the_corners_of_the_itic_curve(pu, duration_s, region):
    assert itic_regions(np.array([pu], float), np.array([duration_s], float)).tolist() == [region]


@pytest.mark.parametrize("seconds", [100, 3000, 100_000])
def test_sarfi_agrees_with_a_plain_loop(seconds):
    rng, count = np.random.default_rng(seconds), 600
    source, start_s = rng.integers(0, 4, count), rng.integers(0, seconds, count)
    pu, duration_s = rng.integers(0, 24, count) / 20, rng.choice([0.1, 5, 60, 90], count)
    expected = []
    for own in range(5):
        aggregates = []
        for row in sorted(range(count), key=start_s.__getitem__):
            if source[row] == own and pu[row] < 0.9 and duration_s[row] <= 60:
                if not aggregates or start_s[row] - aggregates[-1][0] >= 60:
                    aggregates.append((start_s[row], []))
                aggregates[-1][1].append(pu[row])
        expected.append([sum(min(depths) < limit for _, depths in aggregates) for limit in (0.9, 0.7, 0.5)])
    assert sarfi(source, start_s * SECOND, pu, duration_s, 5).tolist() == expected


@pytest.mark.parametrize(
    ("pu", "peak_pu", "region"), [(0.8, 1.3, "above"), (0.8, 1.15, "within"), (0.4, 1.3, "below")]
)
def test_the_healthy_phases_of_an_earth_fault_can_put_it_above_the_curve(tmp_path, pu, peak_pu, region):
    hub = open_hub(tmp_path)
    take(hub, sag("elm", 0, pu, 0.2, peak_pu=peak_pu))
    found = period(hub.store)
    assert [name for name, count in found.by_region().items() if count] == [region]
    assert found.sarfi[0, 0] == 1
