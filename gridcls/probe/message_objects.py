"""A topic's messages as plain objects, whichever of JSON, Avro and line protocol they are in."""

import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gridcls.config.avro import Avro
from gridcls.config.settings import Limits
from gridcls.errors import UserError
from gridcls.readers.messages.avro_catalog import catalog, schema_id
from gridcls.readers.messages.json_paths import too_deep
from gridcls.readers.messages.parsed import KafkaRecord, Refused
from gridcls.readers.messages.transcoder import Transcoder
from gridcls.readers.names import shown

Message = tuple[KafkaRecord, Any]


def plain_messages(records: Sequence[KafkaRecord], avro: Avro) -> tuple[str, list[Message]]:
    """The commonest format, and the messages in it. Raises UserError if most lack their schema."""
    limits = Limits()
    catalog(avro, limits.nesting).fetch(records)
    transcoder = Transcoder(avro, limits)
    deep = set(too_deep([record.value for record in records], limits.nesting))
    found: dict[str, list[Message]] = {"JSON": []}
    unknown: list[KafkaRecord] = []
    why = ""
    for at, record in enumerate(records):
        if form := transcoder.format_of(record.value):
            for one in transcoder.objects(record.value, form):
                if not isinstance(one, Refused):
                    found.setdefault(form, []).append((record, one))
                elif one.reason == "unknown_schema":
                    unknown.append(record)
                    why = why or one.detail
        elif at not in deep:
            with contextlib.suppress(ValueError):
                found["JSON"].append((record, json.loads(record.value.decode("utf-8-sig"))))
    if len(unknown) > len(records) / 2:
        raise schema_needed("messages", [record.value for record in unknown], avro, why)
    return max(found.items(), key=lambda pair: len({id(record) for record, _ in pair[1]}))


def schema_needed(what: str, framed: Sequence[bytes | None], avro: Avro, why: str = "") -> UserError:
    number = Counter(map(schema_id, framed)).most_common(1)[0][0]
    return UserError(
        f"The {what} are in a schema registry's framing, with the schema id {number}. "
        + (f"The schema cannot be had ({why}). " if why and avro.registry_url else "")
        + f"Give their registry with --schema-registry URL, or a folder with {number}.avsc with --schemas."
    )


def unreadable(records: Sequence[KafkaRecord], avro: Avro) -> UserError:
    example = shown(records[0].value if records else b"")
    if avro.schemas or avro.registry_url:
        return UserError(
            f"The messages are not records of the Avro schema, as in {example}. If they start with a zero "
            "byte and a schema's id, give --schemas a folder in which the file has that name, as in 7.avsc."
        )
    return UserError(
        f"The messages are neither JSON objects, line protocol nor Arrow streams, as in {example}. "
        "If they are Avro without a registry's framing, give their schema's file with --schemas."
    )
