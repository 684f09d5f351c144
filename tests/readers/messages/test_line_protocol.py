import numpy as np
import pytest

from tests.readers.avro import line
from tests.readers.samples import T0, decode, messages, settings, stamps

TIMES = stamps(40, 50).tolist()
VALUES = np.column_stack([132_800 + np.arange(40), np.full(40, 49.98)]).astype(np.float32)
ROWS = [(time, int(v), f) for time, (v, f) in zip(TIMES, VALUES.tolist(), strict=True)]
LINES = [line("pmu,host=a,station=ELM", t, vmag=v, f=f) for t, v, f in ROWS]
PLAIN = {"source": "station", "channels": {"va_mag": "vmag", "freq": "f"}}
AS_TELEGRAFS_JSON = {
    "batch": "metrics",
    "source": "tags.station",
    "time": "timestamp",
    "channels": {"va_mag": "fields.vmag", "freq": "fields.f"},
}
LAYOUTS = {
    "plain names": (LINES, PLAIN),
    "the mapping of Telegraf's JSON": (LINES, AS_TELEGRAFS_JSON),
    "several lines a message": ([b"".join(LINES[:7]), b"".join(LINES[7:]).rstrip()], PLAIN),
    "comments, blank lines and CRLF": (
        [b"\xef\xbb\xbf# a\n\n" + b"".join(LINES).replace(b"\n", b"\r\n")],
        PLAIN,
    ),
    "native names": ([line("pmu,source=ELM", t, va_mag=v, freq=f) for t, v, f in ROWS], {}),
    "milliseconds": ([line("pmu,station=ELM", t // 10**6, vmag=v, f=f) for t, v, f in ROWS], PLAIN),
    "microseconds": ([line("pmu,station=ELM", t // 1000, vmag=v, f=f) for t, v, f in ROWS], PLAIN),
    "the measurement as source": ([line("ELM", t, va_mag=v, freq=f) for t, v, f in ROWS], {"source": "name"}),
    "escapes and other types": (
        [
            one.replace(b"pmu,", rb"a\ pmu,x\,y=\=,").replace(b" vmag", b' s="a, b=\\"",ok=t,n=1u,vmag')
            for one in LINES
        ],
        PLAIN,
    ),
    "a line for each field": (
        [line("pmu,station=ELM", t, vmag=v) + line("pmu,station=ELM", t, f=f) for t, v, f in ROWS],
        PLAIN,
    ),
    "one value a line": (
        [
            line(f"{n},station=ELM", t, value=x)
            for t, v, f in ROWS
            for n, x in [("vmag", v), ("f", f), ("mw", 1)]
        ],
        PLAIN | {"tag": "name"},
    ),
}


def assert_all_of_elm(values, given, failures=()):
    found, refused = decode(messages(values), settings(rate=50, input=given))
    assert (list(found), refused) == (["ELM"], list(failures))
    assert found["ELM"][0].tolist() == TIMES
    np.testing.assert_array_equal(found["ELM"][1], VALUES)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples(layout):
    assert_all_of_elm(*LAYOUTS[layout])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"garbage", "undecodable"),
        (b'pmu,station=ELM vmag="open 1', "undecodable"),
        (b'pmu,station=ELM note="\xff" 1', "undecodable"),
        (b"pmu,station=\xff vmag=1 1", "undecodable"),
        (b'pmu,station=ELM vmag="high" %d' % (T0 - 10**9), "bad_value"),
        pytest.param(b"pmu" + b",a=b" * 3000 + b" f=1 1", "too_large", id="many tags"),
        (b"pmu,station=ELM vmag=1", "bad_time"),
        (b"pmu vmag=1 %d" % T0, "bad_source"),
        (b"cpu,host=a idle=1 %d" % T0, "no_channels"),
    ],
)
def test_a_bad_line_loses_only_itself(bad, reason):
    for at in (0, 20):
        assert_all_of_elm([b"".join([*LINES[:at], bad + b"\n", *LINES[at:]])], PLAIN, [reason])


def test_a_field_that_telegraf_left_out_is_missing_and_a_repeated_line_is_kept():
    lines = LINES[0] + line("pmu,station=ELM", TIMES[1], vmag=np.nan, f=50.0) + LINES[0]
    found, failures = decode(messages([lines]), settings(rate=50, input=PLAIN))
    assert not failures
    np.testing.assert_array_equal(found["ELM"][1], [VALUES[0], [np.nan, 50], VALUES[0]])


def test_too_many_lines_or_jumps_in_one_message_are_refused():
    sparse = b"".join(
        line("pmu,station=OAK", T0 + at // 2 * 10**9 + at % 2 * 10**7, f=50.0) for at in range(8400)
    )
    assert_all_of_elm([b"a b=1\n" * 70_000, sparse, *LINES], PLAIN, ["too_large", "wrong_rate"])
