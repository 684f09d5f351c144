"""Avro messages and line protocol as producers write them, and a schema registry on loopback."""

import io
import json

import fastavro

from tests.http_server import HttpServer

MICROS = {"type": "long", "logicalType": "timestamp-micros"}


def record(name="Sample", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def array(items):
    return {"type": "array", "items": items}


def bare(schema, datum):
    fastavro.schemaless_writer(stream := io.BytesIO(), schema, datum)
    return stream.getvalue()


def framed(number, body):
    return b"\0" + number.to_bytes(4) + body


def container(schema, data, codec="null"):
    fastavro.writer(stream := io.BytesIO(), schema, data, codec, sync_marker=bytes(range(16)))
    return stream.getvalue()


def folder(path, schemas):
    path.mkdir(exist_ok=True)
    for name, schema in schemas.items():
        (path / f"{name}.avsc").write_text(json.dumps(schema))
    return {"schemas": str(path)}


def registry(schemas, login=None, certificates=None):
    """`schemas` has a schema for an id, or a whole answer for a path."""

    def answer(request):
        if request.login != login:
            return 401, {"error_code": 401, "message": f"not {request.login}"}
        number = request.path.removeprefix("/schemas/ids/")
        if request.path in schemas:
            return 200, schemas[request.path]
        if number.isdecimal() and int(number) in schemas:
            return 200, {"schema": json.dumps(schemas[int(number)])}
        return 404, {"error_code": 40403, "message": "Schema not found"}

    return HttpServer(answer, certificates)


def line(series, time, **fields):
    """As Telegraf, it leaves NaN out."""
    written = [
        f"{key}={value!r}{'i' * (type(value) is int)}" for key, value in fields.items() if value == value
    ]
    return f"{series} {','.join(written)} {time}\n".encode()
