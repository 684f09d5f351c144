"""What a store that came from a backup lacks.

The consumer group keeps its place in Kafka, so after a restore the daemon goes on from where the lost store
ended. The backup's database carries a note of this, which is read however it is put back.
"""

import json
import sqlite3
from typing import Self

import msgspec

from gridcls.config.settings import Settings
from gridcls.signals.samples import iso

FACT = "backup_gap"


class Gap(msgspec.Struct, frozen=True):
    since_at: int  # when the backup began
    group: str

    @classmethod
    def of(cls, fact: object, settings: Settings) -> Self | None:
        """None once the config names another group, which reads Kafka from the oldest message."""
        gap = msgspec.convert(fact, cls) if fact else None
        return gap if gap and gap.group == settings.kafka.group else None

    def __str__(self) -> str:
        since = iso(self.since_at)
        group = f"{self.group[:180]}-{since[:19].replace('-', '').replace(':', '')}"
        return (
            f"This state is from a backup. It lacks the events that were stored after {since[:19]}Z, and the "
            f"consumer group {self.group!r} will not read their messages again. To get them back, set "
            f'kafka.group = "{group}" for the hub and every worker, and restart them before Kafka deletes '
            "those messages. To do without, run `gridcls restore --accept-gap`."
        )


def mark(copy: sqlite3.Connection, settings: Settings, began_at: int) -> None:
    """Notes the gap in a backup's database, unless the site only replays files."""
    facts = dict(copy.execute("SELECT key, value FROM facts").fetchall())
    copy.execute("UPDATE facts SET value = 'null' WHERE key = 'daemon'")  # none runs on the copy
    if "daemon" in facts or settings.kafka.model_fields_set:
        # A store that still has a gap hands it on.
        gap = Gap.of(json.loads(facts.get(FACT, "null")), settings) or Gap(began_at, settings.kafka.group)
        copy.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [FACT, msgspec.json.encode(gap).decode()])
    copy.commit()
