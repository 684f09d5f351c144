"""From messages to metrics, on a pretended clock."""

import math
import time
from collections import namedtuple

from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND, Block
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.hub.ingest import Hub
from gridcls.stream.metrics.hub_stats import HubStatsReader
from gridcls.stream.worker.partition import Partition
from tests.grids import EPOCH_NS, Recording, rows

Record = namedtuple("Record", "topic key value offset timestamp")
EPOCH_S = EPOCH_NS / SECOND


class Monitor:
    """A partition and a hub. `now` is in seconds from the start of the recordings."""

    def __init__(self, folder, monkeypatch, **sections):
        self.now, self.log, self.open_transaction = 0.0, [], None
        monkeypatch.setattr(time, "time_ns", lambda: EPOCH_NS + round(self.now * SECOND))
        self.settings = Recording(1).settings(store={"path": folder}, learning={"enabled": False}, **sections)
        self.engine = Engine(self.settings)
        self.store = Store(self.settings)
        self.hub = Hub(self.store, live=True)
        self.partition, self.watch = Partition(self.settings, "in/0", 0), HubStatsReader(self.hub)
        self.pages, self.most_missed = [], 0

    def send(self, block, slow_s=0, stamp_slow_s=0):
        """With the source's clock, and that of the Kafka timestamp, so many seconds slow. None gives -1."""
        block = Block(block.source, block.time_ns - slow_s * SECOND, block.values)
        stamp = -1 if stamp_slow_s is None else round(1000 * (EPOCH_S + self.now - stamp_slow_s))
        for value in encode(block, self.settings, "arrow") if len(block.time_ns) else ():
            self.log.append(Record("in", block.source.encode(), value, len(self.log), stamp))

    def turn(self, most=1000):
        partition, now = self.partition, EPOCH_S + self.now
        readable = len(self.log) if self.open_transaction is None else self.open_transaction
        if records := self.log[partition.offset : readable][:most]:
            partition.add(records, False, now)
        deliveries = [read.delivery for read in Partition.read([partition], math.inf, self.engine, now)]
        partition.arrivals.look(partition.offset, readable, len(self.log), now)
        deliveries.append(partition.health(now))
        if partition.offset == len(self.log) and (settled := partition.settle(self.engine, now)):
            deliveries.append(settled[1])
        self.hub.take([delivery for delivery in deliveries if delivery])
        self.hub.update_incidents()
        self.stats = self.watch.read({}, 0, now)
        self.most_missed = max(self.most_missed, self.stats.missed_incidents)
        for incident in self.stats.active_incidents:
            page = incident.id, incident.escalation
            if incident.severity == "critical" and page not in [known for known, *_ in self.pages]:
                self.pages.append((page, incident.name, incident.source, self.now))

    def live(self, blocks, until_s, step_s=1, running=True, **slow):
        while self.now < until_s:
            span = slice(round(30 * self.now), round(30 * (self.now + step_s)))
            self.now += step_s
            for block in blocks:
                self.send(rows(block, span), **slow)
            if running:
                self.turn()

    def restart(self, **sections):
        saved, offset = self.partition.checkpoint(), self.partition.offset
        self.engine = Engine(Recording(1).settings(**sections))
        self.partition = Partition(self.engine.params.settings, "in/0", offset)
        self.partition.restore(saved, EPOCH_S + self.now)

    @property
    def paged(self):
        return [(name, source) for _, name, source, _ in self.pages]

    @property
    def events(self):
        return list(events.select(self.store, events.Filter()))


def blackout(length_s, start_s, end_s, source="elm"):
    recording = Recording(length_s, source=source)
    recording.voltage[recording.at(start_s, end_s)], recording.current[recording.at(start_s, end_s)] = 0, 0
    return recording.block()
