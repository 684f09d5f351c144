"""`init` on topics of Avro and line protocol."""

import tomllib

import numpy as np
import pytest

from gridcls.config.avro import Avro
from gridcls.config.load import validate
from gridcls.errors import UserError
from gridcls.probe.config_text import config_text
from gridcls.probe.draft import draft
from gridcls.probe.findings import Options
from gridcls.probe.topic import probe_messages
from tests.readers.avro import MICROS, array, bare, container, folder, framed, line, record, registry
from tests.readers.samples import decode, messages, stamps

TIMES = stamps(300, 50).tolist()
VALUES = np.column_stack([132_800.5 + np.arange(300), np.full(300, 49.98)]).astype(np.float32)
ROWS = [(time, *row) for time, row in zip(TIMES, VALUES.tolist(), strict=True)]
SCHEMA = record(station="string", ts=MICROS, VA_MAG=["null", "double"], Freq="float")
DATA = [{"station": "ELM", "ts": t // 1000, "VA_MAG": v, "Freq": f} for t, v, f in ROWS]
BODIES = [bare(SCHEMA, datum) for datum in DATA]
BLOCK = record(ts=MICROS, vmag=array("float"), f="float")
BLOCKS = [
    framed(8, bare(BLOCK, {"ts": TIMES[at] // 1000, "vmag": VALUES[at : at + 100, 0].tolist(), "f": 49.98}))
    for at in (0, 100, 200)
]
KEY = framed(9, bare("string", "ELM"))


def assert_drafted(records, avro, said, sources=("ELM",), **given):
    options = Options(given, avro=Avro(**avro))
    findings = probe_messages({0: records}, options)
    config = validate(tomllib.loads(config_text(draft(findings, options) | {"avro": avro}, findings.guessed)))
    assert (config.signal.kind, config.signal.sample_rate_hz) == ("phasor", 50)
    assert [note for note in findings.found if note.startswith(said)]
    found, failures = decode(records, config)
    assert (sorted(found), failures) == (sorted(sources), [])
    for times, values in found.values():
        assert times.tolist() == TIMES
        np.testing.assert_array_equal(values, VALUES)


def test_the_draft_reads_avro_in_every_framing(tmp_path):
    avro = folder(tmp_path, {7: SCHEMA, 8: BLOCK, 9: "string", "own": SCHEMA})
    assert_drafted(messages([framed(7, body) for body in BODIES]), avro, "Avro")
    assert_drafted(messages(BLOCKS, KEY), avro, "Avro, arrays")
    assert_drafted(messages(BODIES), {"schemas": str(tmp_path / "own.avsc")}, "Avro")
    assert_drafted(messages([container(SCHEMA, DATA)]), {}, "Avro")


@pytest.mark.parametrize(
    "series",
    [
        "pmu,host=a,station={}",
        "pmu,area=north,bus={},host=a",
        "pmu,pmu=1,site={}",
        "pmu,host={},quality=good",
        "{},host=a",
    ],
)
def test_the_tag_that_tells_devices_apart_names_the_source(series):
    lines = [b"".join(line(series.format(n), t, vmag=v, f=f) for n in ("ELM", "OAK")) for t, v, f in ROWS]
    assert_drafted(messages(lines), {}, "Influx line protocol", ["ELM", "OAK"])


@pytest.mark.parametrize(
    "series", ["{},station=ELM", "pmu,bus=ELM,kind={}", "historian,point=ELM:{}", "{},host=a"]
)
def test_one_value_a_line_is_assembled(series):
    lines = [line(series.format(n), t, value=x) for t, v, f in ROWS for n, x in [("VPHM", v), ("FREQ", f)]]
    assert_drafted(messages(lines, b"ELM"), {}, "Influx line protocol, one value")


def test_several_tags_name_the_source_where_no_one_does():
    pairs = [(station, bay) for station in ("ELM", "OAK") for bay in "123"]
    lines = [
        line(f"pmu,bay={bay},host=a,station={at}", t, vmag=v, f=f) for t, v, f in ROWS for at, bay in pairs
    ]
    assert_drafted(messages(lines), {}, "Influx", [f"{at}:{bay}" for at, bay in pairs])
    assert_drafted(messages(lines), {}, "Influx", [f"{bay}:{at}" for at, bay in pairs], source="bay+station")


def test_a_missing_schema_is_named_with_what_to_give(tmp_path):
    def refused(records, said, **avro):
        with pytest.raises(UserError, match=said):
            probe_messages({0: records}, Options(avro=Avro(**avro)))

    folder(tmp_path, {"own": BLOCK})
    refused(messages(BLOCKS), r"schema id 8.*--schema-registry URL.*8\.avsc")
    refused(messages(BLOCKS), "a folder in which the file has that name", schemas=tmp_path / "own.avsc")
    refused(messages(BODIES), "give their schema's file with --schemas")
    refused(messages([{"time": t, "freq": f} for t, _, f in ROWS], KEY), "keys.*schema id 9")
    with registry({}) as server:
        refused(messages(BLOCKS), "the registry has no schemas/ids/8", registry_url=server.url)
    refused(messages(BLOCKS), "does not answer", registry_url=server.url + "/other")
