"""Avro and line protocol against JSON, whole and damaged."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as limits
from hypothesis import strategies as st

from gridcls.config.load import validate
from gridcls.readers.messages.decoder import Decoder
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import Fleet, default_signal
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import reports
from tests.readers.avro import MICROS, array, bare, container, folder, framed, line, record
from tests.readers.samples import T0, by_source, decode, messages, settings

RICH = record(
    source="string",
    time=MICROS,
    va_mag=array(["null", "float"]),
    freq={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    more={"type": "map", "values": record("Note", kind={"type": "enum", "name": "Kind", "symbols": ["A"]})},
)
DATUM = {
    "source": "OAK",
    "time": T0 // 1000,
    "va_mag": [1.0, None],
    "freq": b"\x17\x70",
    "more": {"a": {"kind": "A"}},
}
WHOLE = [
    framed(7, bare(RICH, DATUM)),
    container(RICH, [DATUM] * 2),
    container(RICH, [DATUM] * 2, "deflate"),
    line(r"pmu,source=OAK,a=b\ c", T0, va_mag=1.5, freq=60) + b'pmu,source=OAK s="a\\"",freq=6e1 1772352001',
]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return settings(avro=folder(tmp_path_factory.mktemp("schemas"), {7: RICH}))


def test_the_same_recording_gives_the_same_events_in_every_format(tmp_path):
    fleet, signal = Fleet(sources=2, interval_s=None), default_signal()
    fleet.inject("fault_lll", fleet.start_ns + 10 * SECOND, severity=1)
    rows = [
        (block.source, time // 1000, dict(zip(signal.channels, values, strict=True)))
        for block in fleet.blocks(20)
        for time, values in zip(block.time_ns.tolist(), block.values.tolist(), strict=True)
    ]
    rows[100][2]["vb_mag"] = np.nan
    schema = record(source="string", time=MICROS, **dict.fromkeys(signal.channels, "float"))
    config = validate({"signal": asdict(signal), "avro": folder(tmp_path, {7: schema})})
    objects = [{"source": source, "time": time} | fields for source, time, fields in rows]
    lines = [line(f"pmu,source={source}", time * 1000, **fields) for source, time, fields in rows]

    def events(values):
        decoder = Decoder(config)
        decoded = decoder.decode(messages(values), "pmus/0")
        assert not decoded.failures
        found = reports(Engine(config), decoded.blocks + decoder.pending())
        return [finding.event.to_json() for report in found for finding in report.findings]

    expected = events(objects)
    assert "sag" in {event["rule_class"] for event in expected}
    assert events([framed(7, bare(schema, one)) for one in objects]) == expected
    assert events(lines) == expected


def test_no_cut_avro_message_gives_a_sample(config):
    assert [len(decode(messages([whole]), config)[0]["OAK"][0]) for whole in WHOLE] == [2, 4, 4, 2]
    found, failures = decode(
        messages([whole[:at] for whole in WHOLE[:3] for at in range(len(whole))]), config
    )
    assert not found and len(failures) == sum(map(len, WHOLE[:3]))


@limits(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(WHOLE),
            st.integers(0, 999),
            st.integers(0, 9) | st.just(999),
            st.binary(max_size=10),
        ),
        max_size=8,
    )
)
def test_damage_raises_nothing_and_spares_other_messages_however_they_are_batched(config, damage):
    values = []
    for at, (whole, start, length, junk) in enumerate(damage):
        start %= len(whole)
        good = json.dumps({"source": "ELM", "time": T0 + at * SECOND, "freq": 60}).encode()
        values += [whole[:start] + junk + whole[start + length :], good]
    records, decoder = messages(values), Decoder(config)
    found, failures = decode(records, config)
    assert len(found["ELM"][0]) == len(damage) if damage else not found
    singly = [decoder.decode([one], "pmus/0") for one in records]
    assert [failure.reason for one in singly for failure in one.failures] == failures
    np.testing.assert_equal(
        by_source([block for one in singly for block in one.blocks] + decoder.pending()), found
    )


def test_a_further_circuit_is_a_source_in_every_format(tmp_path):
    schema, fields = record(source="string", time="long", v="double", i2="double"), {"v": 132.0, "i2": 5.0}
    given = {"channels": {"va_mag": "v"}, "circuits": {"east": {"ia_mag": "i2"}}}
    config, datum = (
        settings(input=given, avro=folder(tmp_path, {7: schema})),
        {"source": "ELM", "time": T0} | fields,
    )
    expected, _ = decode(messages([datum]), config)
    assert list(expected) == ["ELM", "ELM/east"]
    for value in (framed(7, bare(schema, datum)), line("pmu,source=ELM", T0, **fields)):
        np.testing.assert_equal(decode(messages([value]), config), (expected, []))
