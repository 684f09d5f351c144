import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridcls.readers.timestamps import BAD, END_S, AmbiguousDate, AmbiguousTime, BadTime, TimeParser
from tests.readers.samples import T0


@pytest.mark.parametrize(
    "value",
    [
        1772352000.02,
        1772352000020,
        1772352000020000,
        1772352000020000000,
        "1772352000,02",
        "2026-03-01T08:00:00.02Z",
        "2026-03-01 08:00:00,020",
        "2026-03-01T13:30:00.020+05:30",
        "2026-03-01T03:00:00.020-0500",
        "2026/03/01 8:00:00.02 AM UTC",
        "01.03.2026 08:00:00.02",
        "01-Mar-2026 08:00:00.020",
        "March 1, 2026 08:00:00.02",
        "20260301T080000.02Z",
    ],
)
def test_every_spelling_gives_the_same_instant(value):
    assert TimeParser().one(value) == T0 + 20_000_000


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -1,
        float("nan"),
        10**30,
        20260301080000,
        "",
        "soon",
        "08:00:00",
        "1969-12-31T23:59:59Z",
        "2300-01-01T00:00:00Z",
        "2026-02-30 08:00",
        "2026-03-01 25:00",
        "2026-03-01 08:00:00 EST",
    ],
)
def test_what_is_no_time_in_range_is_refused(value):
    with pytest.raises(BadTime):
        TimeParser().one(value)


def test_day_and_month_are_never_guessed():
    with pytest.raises(AmbiguousDate):
        TimeParser().one("03/01/2026 08:00")
    assert TimeParser(order="mdy").one("03/01/2026 08:00") == TimeParser(order="dmy").one("1/3/26 8:00") == T0
    with pytest.raises(AmbiguousDate):
        TimeParser(order="mdy").one("13/01/2026 08:00")


def test_local_times_follow_their_zone_and_stop_where_the_clocks_change():
    clock = TimeParser(zone="America/Chicago")
    assert clock.one("2026-03-01 02:00") == clock.one("2026-03-01T08:00Z") == T0
    assert clock.column(pa.array([T0 - 6 * 3600 * 10**9], pa.timestamp("ns"))).tolist() == [T0]
    for text in ("2026-03-08 02:30", "2026-11-01 01:30"):
        with pytest.raises(AmbiguousTime):
            clock.one(text)


ISO = r"(1969|2026|2199|2262|2611)-0[23]-(01|30)"
ISO += r"([T ](08|24)(:00(:(00|60)(\.[0-9]{1,10})?)?)?(Z|[+-]05(:?30)?)?)?"
VALUES = st.one_of(
    st.integers(0, 10**19), st.floats(), st.floats(1e9, 2e12), st.from_regex(ISO, fullmatch=True), st.none()
)


@given(
    st.lists(VALUES, min_size=1, max_size=3), st.sampled_from([TimeParser(), TimeParser("ms", "Asia/Tokyo")])
)
def test_a_time_is_the_same_alone_as_among_others(values, clock):
    for value, together in zip(values, clock.many(values).tolist(), strict=True):
        try:
            alone = clock.one(value)
        except BadTime:
            alone = BAD
        assert together == alone == clock.many([value])[0] < END_S * 10**9
