import pytest

from gridcls.errors import UserError
from gridcls.readers.files.label_files import parse_time, read_spans
from gridcls.signals.samples import Span
from tests.readers.samples import T0

DAY = 86_400 * 10**9
TEXT = """source,start,end,label
ELM,2026-03-01T08:00:00Z,2026-03-01T08:00:00.5Z,LG
OAK,2026-03-21T08:00:00Z,2026-03-21T08:00:00.5Z,LG
"""
SPANS = [Span("ELM", T0, T0 + 5 * 10**8, "LG"), Span("OAK", T0 + 20 * DAY, T0 + 20 * DAY + 5 * 10**8, "LG")]
VARIANTS = {
    "plain": TEXT,
    "spreadsheet": "\ufeff" + TEXT.replace(",", ";").replace(".5", ",5").replace("\n", ";\r\n") + ";;;;\r\n",
    "title": "Faults, March\nExported,2026-04-01\n\n" + TEXT,
    "headings": TEXT.replace("source,start,end,label", "Station, Start Time (UTC), END, Class"),
    "extra column": TEXT.replace("label", "label,note").replace("LG\nOAK", 'LG,"tree, wind\nagain"\nOAK'),
    "day first": TEXT.replace("2026-03-01T", "01/03/2026 ").replace("2026-03-21T", "21/03/2026 "),
    "month first": TEXT.replace("2026-03-01T", "3/1/2026 ").replace("2026-03-21T", "3/21/2026 "),
    "letter case": TEXT[:-3] + "lg.\n",
}


@pytest.fixture
def spans_of(tmp_path):
    def spans_of(text, **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_spans(tmp_path / "labels.csv", **options)

    return spans_of


@pytest.mark.parametrize("variant", VARIANTS)
def test_labels_read_the_same_however_they_were_saved(spans_of, variant):
    assert spans_of(VARIANTS[variant]) == SPANS


def test_an_outage_log_has_local_times_and_neither_source_nor_end(spans_of):
    found = spans_of(
        "Time\tCause\n03/01/2026 2:00 AM\tárvore\n", zone="America/Chicago", order="mdy", encoding="utf-16"
    )
    assert found == [Span("", T0, T0, "árvore")]


def test_the_guard_against_formulas_is_taken_off(spans_of):
    (span,) = spans_of("source,start,label\n'-7,2026-03-01T08:00Z,'=1+1\n")
    assert (span.source, span.label) == ("-7", "=1+1")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("start,label\n03/01/2026 08:00,a\n", {}, "line 2.*03/01/2026.*--date-order"),
        ("start,label\n13/01/2026 08:00,a\n01/13/2026 08:00,a\n", {}, "line 3.*order"),
        ("start,label\n\n2026-11-01 01:30,a\n", {"zone": "America/Chicago"}, "line 3.*happens twice"),
        ("start,label\n2026-03-08 02:30,a\n", {"zone": "America/Chicago"}, "does not exist"),
        ("start,label\n46082.333,a\n", {}, "spreadsheet"),
        ("start,label\nyesterday,a\n2026-03-01,a\n", {}, "line 2.*yesterday"),
        (TEXT, {"zone": "Mars/Olympus"}, "IANA"),
        (TEXT.replace("label", "x"), {}, "no label column"),
        (TEXT.replace("LG", ""), {}, "label is empty"),
        (TEXT.replace("01T08:00:00.5", "01T07:00:00.5"), {}, "before the start"),
        (TEXT.replace("LG", "tree, wind"), {}, "5 cells"),
    ],
)
def test_a_doubtful_row_stops_the_import(spans_of, text, options, message):
    with pytest.raises(UserError, match=message):
        spans_of(text, **options)


def test_an_options_time_may_be_a_bare_date():
    assert parse_time("2026-03-01") == T0 - 8 * 3600 * 10**9
    with pytest.raises(UserError, match="ISO-8601"):
        parse_time("noon")


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("Substation,Date,Time,Cause\nELM,01.03.2026,08:00:00,tree", 0),
        ("Time,Date,Sub-station,Reason\n8:00 AM,1 Mar 2026,ELM,tree", 0),
        (
            "Site,Start Date,Start Time,End Date,End Time,Cause\nELM,2026-03-01,08:00,2026-03-03,09:00,tree",
            49,
        ),
        ("Site,Date,Duration (h:mm),Time Off,Time On,Cause\nELM,2026-03-01,17:00,08:00,01:00,tree", 17),
        ("Site,Outage Start,Restored,Cause Code,Root Cause\nELM,2026-03-01 08:00,2026-03-01 10:00,7,tree", 2),
        ("Site,Date,Restored,Category\nELM,2026-03-01 08:00,yes,tree", 0),
        ("Site,Date Reported,Event Date,Event Time,Cause\nELM,2026-03-09,2026-03-01 00:00:00,08:00,tree", 0),
    ],
)
def test_an_outage_log_may_have_its_own_headings(spans_of, text, hours):
    assert spans_of(text) == [Span("ELM", T0, T0 + hours * DAY // 24, "tree")]


@pytest.mark.parametrize(
    "text",
    [
        "Sub,Date,Time,Customers Out,Cause\nELM,14-Mar-2026,0815,1500,tree",
        "Substation,Start Date,Start Time,Fault Type\nELM,20260314,815,tree",
        "Substation,Date,Hour,Cause\nELM,2026-03-14,08:15,tree",
    ],
)
def test_a_dispatchers_date_and_time_are_put_together(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    (span,) = read_spans(tmp_path / "log.csv")
    assert (span.source, span.start_ns, span.label) == ("ELM", 1_773_476_100 * 10**9, "tree")
