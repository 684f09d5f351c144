import base64
import json
import tracemalloc
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest

from gridcls.config.avro import Avro
from gridcls.errors import UserError
from gridcls.readers.messages import avro_catalog
from gridcls.readers.messages.avro_catalog import Catalog
from gridcls.readers.messages.avro_registry import RegistryDown
from tests.http_server import HttpServer
from tests.readers.avro import MICROS, array, bare, container, folder, framed, record, registry
from tests.readers.samples import decode, messages, settings, stamps
from tools.certificates import write_certificates

TIMES = stamps(40, 50).tolist()
VALUES = np.column_stack([132_800.25 + np.arange(40), np.full(40, 49.98)]).astype(np.float32)
FLAT = record(source="string", time=MICROS, va_mag=["null", "double"], freq="float")
ROWS = [
    {"source": "ELM", "time": time // 1000, "va_mag": v, "freq": f}
    for time, (v, f) in zip(TIMES, VALUES.tolist(), strict=True)
]
GOOD = [framed(7, bare(FLAT, row)) for row in ROWS]
PHASOR = record("Phasor", mag="double")
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}


def config(avro, **sections):
    return settings(rate=50, avro=avro, **sections)


def assert_all_of_elm(values, config, failures=(), key=None):
    found, refused = decode(messages(values, key), config)
    assert (list(found), refused) == (["ELM"], list(failures))
    assert found["ELM"][0].tolist() == TIMES
    np.testing.assert_array_equal(found["ELM"][1], VALUES)


def stamped(logical, unit_ns, ahead_s=0):
    schema = record(
        source="string", time={"type": "long", "logicalType": logical}, va_mag="double", freq="float"
    )
    return schema, [
        row | {"time": (t + ahead_s * 10**9) // unit_ns} for row, t in zip(ROWS, TIMES, strict=True)
    ]


LAYOUTS = {  # the schema, the data and the [input] section
    "millis, whatever the unit of numbers": (*stamped("timestamp-millis", 10**6), {"time_unit": "s"}),
    "nanos, whatever the zone": (*stamped("timestamp-nanos", 1), {"time_zone": "Europe/Berlin"}),
    "local time": (*stamped("local-timestamp-micros", 1000, 3600), {"time_zone": "Europe/Berlin"}),
    "a plain number": (*stamped("unheard-of", 1000), {}),
    "decimals and an enum": (
        record(
            source={"type": "enum", "name": "Station", "symbols": ["OAK", "ELM"]},
            time=["null", MICROS],
            va_mag=DECIMAL,
            freq=DECIMAL | {"type": "fixed", "name": "Hz", "size": 8},
        ),
        [row | {"va_mag": Decimal(row["va_mag"]), "freq": Decimal("49.98")} for row in ROWS],
        {},
    ),
    "nested records, a named type and a map": (
        record(
            source="string",
            time=MICROS,
            vb=PHASOR,
            va=["null", "Phasor"],
            more={"type": "map", "values": "float"},
        )
        | {"namespace": "grid.pmu"},
        [row | {"vb": {"mag": 1}, "va": {"mag": row["va_mag"]}, "more": {"f": row["freq"]}} for row in ROWS],
        {"channels": {"va_mag": "va.mag", "freq": "more.f"}},
    ),
    "arrays": (
        record(source="string", time=MICROS, va_mag=array("float"), freq="float"),
        [ROWS[at] | {"va_mag": VALUES[at : at + 20, 0].tolist()} for at in (0, 20)],
        {},
    ),
    "arrays with times": (
        record(source="string", time=array(MICROS), va_mag=array(["null", "double"]), freq="float"),
        [ROWS[0] | {"time": [row["time"] for row in ROWS], "va_mag": VALUES[:, 0].tolist()}],
        {},
    ),
    "a batch": (record("Batch", frames=array(FLAT)), [{"frames": ROWS}], {"batch": "frames"}),
    "a list": (array(FLAT), [ROWS], {}),
    "one value a message": (
        record(tag="string", time=MICROS, value="double"),
        [row | {"tag": f"ELM:{name}", "value": row[name]} for row in ROWS for name in ("va_mag", "freq")],
        {"tag": "tag"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_samples_in_every_framing(layout, tmp_path):
    schema, data, given = LAYOUTS[layout]
    bodies, avro = [bare(schema, datum) for datum in data], folder(tmp_path, {7: schema, "own": schema})
    assert_all_of_elm([framed(7, body) for body in bodies], config(avro, input=given))
    assert_all_of_elm(bodies, config({"schemas": str(tmp_path / "own.avsc")}, input=given))
    for codec in ("null", "deflate"):
        assert_all_of_elm([container(schema, data, codec)], config({}, input=given))


def test_avro_and_json_keep_their_order_and_null_or_nan_is_a_missing_value(tmp_path):
    mixed = [GOOD[at] if at % 3 else ROWS[at] for at in range(40)]
    assert_all_of_elm(mixed, own := config(folder(tmp_path, {7: FLAT})))
    found, failures = decode(
        messages([framed(7, bare(FLAT, ROWS[0] | {"va_mag": None, "freq": np.nan}))]), own
    )
    assert np.isnan(found["ELM"][1]).all() and not failures


def test_a_message_under_another_schema_is_refused(tmp_path):
    longer = record(source="string", time=MICROS, va_mag=["null", "double"], freq="double")
    wrong = [framed(7, bare(longer, ROWS[0])), GOOD[0][:-1], b"\0", framed(8, b"")]
    assert_all_of_elm(
        wrong + GOOD, config(folder(tmp_path, {7: FLAT})), ["undecodable"] * 3 + ["unknown_schema"]
    )
    assert decode(messages(GOOD[:1]), config({})) == ({}, ["unknown_schema"])


def test_a_file_may_use_the_types_beside_it_or_be_a_registrys_answer(tmp_path):
    schemas = {7: {"schema": json.dumps(record("Outer", payload="Sample"))}, "sample": FLAT}
    assert_all_of_elm(GOOD, config(folder(tmp_path, schemas), input={"batch": "payload"}))


@pytest.mark.parametrize(
    ("schemas", "said"),
    [
        ({7: record(a="Nowhere")}, "7.avsc.*'Nowhere'"),
        ({7: {"a": 1}}, "not an Avro"),
        ({"a": FLAT}, "7.avsc"),
    ],
)
def test_a_wrong_schema_file_stops_the_start(schemas, said, tmp_path):
    with pytest.raises(UserError, match=said):
        decode([], config(folder(tmp_path, schemas)))


def doubling(levels):
    """A few kilobytes that stand for 2**levels fields."""
    schema = record("R0", a="null")
    for level in range(1, levels):
        schema = record(f"R{level}", a=schema, b=f"R{level - 1}")
    return schema


def nested(levels):
    return array(nested(levels - 1)) if levels else "int"


HUGE = bare("long", 2**62)
BOMBS = {  # the schema, the message, and the reason
    "nulls": (array("null"), HUGE, "too_large"),
    "empty records": (array(record()), HUGE, "too_large"),
    "empty fixed": (array({"type": "fixed", "name": "F", "size": 0}), HUGE, "unknown_schema"),
    "nulls in a sized block": (array("null"), bare("long", -(2**62)) + b"\0", "too_large"),
    "one-byte records": (array(record(a="boolean")), HUGE + bytes(10**6), "too_large"),
    "long names": (array(record(**{"a" * 10**5: "boolean"})), bare("long", 999) + bytes(1000), "too_large"),
    "one long name": (record(**{"a" * 10**5: "boolean"}), b"\0", "too_large"),
    "numbers": (array("double"), HUGE, "undecodable"),
    "a string": ("string", HUGE, "undecodable"),
    "a negative length": ("bytes", bare("long", -5), "undecodable"),
    "a fixed": ({"type": "fixed", "name": "F", "size": 2**40}, b"a", "undecodable"),
    "recursion": (record("R", next=["null", "R"]), b"\2" * 10**6, "too_deep"),
    "endless recursion": (record("R", next="R"), b"", "too_deep"),
    "nesting": (nested(100), b"\2" * 200, "too_deep"),
    "a deep schema": (nested(300), b"\0", "unknown_schema"),
    "a schema that doubles": (doubling(30), b"", "unknown_schema"),
    "a long schema": (FLAT | {"doc": "a" * 2**21}, b"", "unknown_schema"),
}


def test_what_a_schema_or_a_message_claims_costs_little():
    numbered = dict(enumerate(BOMBS.values(), 10))
    bombs = [framed(number, body) for number, (_, body, _) in numbered.items()]
    packed = [container("bytes", [bytes(2**22)], "deflate"), container("null", [None] * 20_000)]
    reasons = [reason for *_, reason in BOMBS.values()] + ["too_large"] * 2
    with registry({7: FLAT} | {number: bomb[0] for number, bomb in numbered.items()}) as server:
        tracemalloc.start()
        try:
            assert_all_of_elm(bombs + packed + GOOD, config({"registry_url": server.url}), reasons)
            assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
        finally:
            tracemalloc.stop()


def test_a_registry_is_asked_once_for_a_schema_its_references_and_an_unknown_id():
    reference = {"name": "Sample", "subject": "grid/sample value", "version": 2}
    schemas = {
        "/schemas/ids/7": {
            "schema": json.dumps(record("Outer", payload="Sample")),
            "references": [reference],
        },
        "/subjects/grid%2Fsample%20value/versions/2": {"schema": json.dumps(FLAT), "references": [reference]},
        "/schemas/ids/9": {"schema": "syntax = 'proto3';", "schemaType": "PROTOBUF"},
    }
    with registry(schemas, "Basic " + base64.b64encode(b"key:secret").decode()) as server:
        avro = {"registry_url": server.url + "/", "username": "key", "password": "secret"}
        strange = [framed(8, b"a"), framed(9, b"a")] * 50
        for _ in range(2):
            assert_all_of_elm(
                strange + GOOD, config(avro, input={"batch": "payload"}), ["unknown_schema"] * 100
            )
    assert len(server.requests) == 4


def test_a_registry_over_tls_takes_a_token_and_must_be_trusted(tmp_path):
    write_certificates(tmp_path)
    (tmp_path / "token").write_text("abc\n")
    with registry({7: FLAT}, "Bearer abc", tmp_path) as server:
        avro = {"registry_url": server.url, "token_file": str(tmp_path / "token")}
        assert_all_of_elm(GOOD, config(avro | {"ca_file": str(tmp_path / "ca.crt")}))
        with pytest.raises(RegistryDown, match="certificate"):
            decode(messages(GOOD), config(avro))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((503, b""), "HTTP 503"),
        ((401, {"message": "hunter2"}), "refused the login"),
        ((404, b"no backend"), "HTTP 404"),
        ((404, {"error_code": 404}), "HTTP 404"),
        ((200, b"<html>Please log in"), "gave no schema"),
        ((200, b'{"schema": "{', ("Content-Length", "99")), "gave no schema"),
        ((302, b""), "a redirect"),
    ],
)
def test_any_answer_but_the_registrys_own_no_is_an_outage(answer, said, monkeypatch):
    with registry({7: FLAT}) as other, HttpServer(lambda _: (*answer, ("Location", other.url))) as server:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(RegistryDown, match=said) as outage:
            decode(messages(GOOD), config({"registry_url": server.url, "token": "hunter2"}))
    assert "hunter2" not in str(outage.value) and not other.requests


def test_unknown_ids_are_asked_for_again_later_and_a_flood_of_them_is_not(monkeypatch):
    schemas, now = {}, [0.0]
    monkeypatch.setattr(avro_catalog, "time", SimpleNamespace(monotonic=lambda: now[0]))
    with registry(schemas) as server:
        catalog = Catalog(Avro(registry_url=server.url), 32)
        catalog.fetch(messages(GOOD + [framed(number, b"") for number in range(100, 2000)]))
        assert len(server.requests) == avro_catalog.FLOOD
        schemas |= {7: FLAT, 1999: FLAT}
        catalog.fetch(messages([*GOOD, framed(1999, b"")]))
        assert catalog.get(1999) and len(server.requests) == avro_catalog.FLOOD + 1
        now[0] += avro_catalog.ASK_AGAIN_S
        catalog.fetch(messages(GOOD))
        assert catalog.get(7)


def test_the_cache_drops_its_oldest_schemas(monkeypatch):
    monkeypatch.setattr(avro_catalog, "MAX_WEIGHT", 12)
    with registry(dict.fromkeys((1, 2, 3), FLAT)) as server:
        catalog = Catalog(Avro(registry_url=server.url), 32)
        for number in (1, 2, 3, 2, 1):
            catalog.get(number)
    assert [request.path[-1] for request in server.requests] == list("1231")


@pytest.mark.parametrize(
    "key",
    [
        b'{"schema":{"type":"string","optional":false},"payload":"ELM"}',
        b'{"schema": {"type": "struct"}, "payload": {"station": "ELM"}}',
        framed(1, bare("string", "ELM")),
        framed(2, bare("string", "ELM")),
    ],
)
def test_the_source_is_the_name_within_kafka_connects_key(key, tmp_path):
    own = config(
        folder(tmp_path, {1: "string", 2: record("Key", station="string"), 7: FLAT}),
        input={"source_from": "key"},
    )
    assert_all_of_elm(GOOD, own, key=key)
    assert_all_of_elm(ROWS, own, key=key)


def test_a_key_whose_schema_is_unknown_names_no_source(tmp_path):
    avro, key = folder(tmp_path, {7: FLAT}), framed(1, b"\6OAK")
    assert decode(messages(GOOD[:1], key), config(avro, input={"source_from": "key"})) == ({}, ["bad_source"])
    assert_all_of_elm(GOOD, config(avro), key=key)
