from datetime import datetime

import pytest

from gridcls.errors import UserError
from gridcls.reports import times
from gridcls.signals.samples import SECOND


def ns(text):
    return int(datetime.fromisoformat(text).timestamp()) * SECOND


# A Monday, just after midnight in Berlin and still Sunday in UTC. Berlin's Sunday had 23 hours.
NOW = ns("2026-03-29T22:30:00Z")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("now", "2026-03-29T22:30Z"),
        ("12h", "2026-03-29T10:30Z"),
        ("-90m", "2026-03-29T21:00Z"),
        ("now-1d12h", "2026-03-28T10:30Z"),
        ("1.5 Hours ago", "2026-03-29T21:00Z"),
        ("9999w", "1970-01-01T00:00Z"),
        ("today", "2026-03-30T00:00+02:00"),
        ("Yesterday", "2026-03-29T00:00+01:00"),
        ("yesterday 18:00", "2026-03-29T18:00+02:00"),
        ("0:15", "2026-03-30T00:15+02:00"),
        ("6:00", "2026-03-29T06:00+02:00"),
        ("friday", "2026-03-27T00:00+01:00"),
        ("monday", "2026-03-30T00:00+02:00"),
        ("monday 06:00", "2026-03-23T06:00+01:00"),
        ("2026-03-01", "2026-03-01T00:00+01:00"),
        ("2026-03-01T08:00:00Z", "2026-03-01T08:00Z"),
        ("1772352000", "2026-03-01T08:00Z"),
    ],
)
def test_a_time_is_read_in_the_zone(text, meant):
    assert times.parse(text, "Europe/Berlin", NOW) == ns(meant)


@pytest.mark.parametrize(
    "text", ["", "noon", "12x", "12", "2026", "3M", "h", "25:00", "yesterday 02:30", "03/04/2026", "9" * 999]
)
def test_what_is_no_single_time_is_refused_with_an_example(text):
    with pytest.raises(UserError, match="2026-03-01T08:00:00"):
        times.parse(text, "Europe/Berlin", NOW)


def test_a_day_without_a_midnight_starts_when_its_clocks_do():
    assert times.parse("today", "America/Havana", ns("2026-03-08T20:00Z")) == ns("2026-03-08T01:00-04:00")


def test_what_is_shown_reads_back_also_in_a_repeated_hour():
    for at in (ns("2026-10-25T00:30Z"), ns("2026-10-25T01:30Z")):
        shown = times.moment(at, "Europe/Berlin")
        assert "T02:30:00.000+0" in shown and times.parse(shown, "Asia/Tokyo") == at


def test_a_period_that_runs_backwards_or_an_unknown_zone_is_refused():
    with pytest.raises(UserError, match="Swap"):
        times.period("1h", "12h", "UTC")
    with pytest.raises(UserError, match="IANA"):
        times.period("1h", None, "Mars/Olympus")
