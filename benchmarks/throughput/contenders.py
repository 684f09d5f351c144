"""Each contender is a process of its own, which reads a topic one stretch at a time.

    python -P contenders.py NAME CONFIG FORM

Its first line of output says which gridcls it has imported. Then each line of its input is the number of
further messages to read, and it answers with a line of JSON. `cpu_s` is the time of all its threads.

This file also runs on the code of the release, so it imports nothing else of the benchmark.
"""

import importlib
import json
import sys
import tempfile
import threading
import time
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np

from gridcls.config.load import load
from gridcls.store import versions
from gridcls.store.database import Store

_PATIENCE_S = 180
_PEER_WARM_UP_SHARE = 1 / 6


class Stopwatch(threading.Event):
    """Stops a daemon when it has read `messages`. The clock starts with the turn that brings the first."""

    def __init__(self, messages):
        super().__init__()
        self.messages, self.counters, self.started = messages, None, None
        self._read, self._read_at = 0, time.monotonic()

    def is_set(self):
        """The daemon asks between two polls."""
        if not self.counters.has_polled():
            self.started = time.process_time()
        if (read := self.counters.messages()) > self._read:
            self._read, self._read_at = read, time.monotonic()
        if time.monotonic() - self._read_at > _PATIENCE_S:
            raise SystemExit(f"The daemon got no further than {read:,} of {self.messages:,} messages.")
        return read >= self.messages


class Metrics:
    """A daemon's counters."""

    def __init__(self, daemon):
        self._metrics = daemon.metrics

    def has_polled(self):
        return bool(self._metrics.stats.message_at)

    def messages(self):
        return int(self._metrics.messages.collect()[0].samples[0].value)

    def totals(self):
        value = self._metrics.registry.get_sample_value
        return {"samples": value("gridcls_samples_total"), "scored": value("gridcls_confidence_ratio_count")}


class Tally:
    """The same, where c62bf6f keeps them."""

    def __init__(self, daemon):
        self._vitals = daemon.tally.vitals

    def has_polled(self):
        return bool(self._vitals().message_at)

    def messages(self):
        return self._vitals().messages

    def totals(self):
        return {"samples": self._vitals().samples, "scored": sum(self._vitals().confidence.counts)}


def active_model(settings):
    with Store(settings) as store:
        return versions.load(store, versions.active_id(store))


def gridcls(settings, form, stretches):
    """The whole daemon, in both roles. A stretch goes on from the checkpoint that ended the one before.

    Writing a checkpoint counts. Joining the group and reading one do not.
    """
    from gridcls.stream.daemon import Daemon

    for messages in stretches:
        watch = Stopwatch(messages)
        daemon = Daemon(settings, "all", watch)
        watch.counters = (Tally if hasattr(daemon, "tally") else Metrics)(daemon)
        daemon.run()
        cpu_s = time.process_time() - watch.started
        yield {"cpu_s": cpu_s, "messages": watch.counters.messages()} | watch.counters.totals()


def poll_only(settings, form, stretches):
    """The limit: the same client with the same settings, doing nothing with what it reads."""
    from kafka import TopicPartition

    from gridcls.stream.kafka import client

    topic, offsets = settings.kafka.topic, {}
    for messages in stretches:
        # A client that stayed would fetch ahead while the clock stands.
        with closing(client.consumer(settings.kafka)) as consumer:
            places = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(places)
            for place in places:
                consumer.seek(place, offsets.get(place, 0))
            read, started = 0, time.process_time()
            # Small polls are the client's fastest, since their records stay in the processor's cache.
            while read < messages:
                read += sum(map(len, consumer.poll(1000, max_records=500).values()))
            cpu_s = time.process_time() - started
            offsets = {place: consumer.position(place) for place in places}
        yield {"cpu_s": cpu_s, "messages": read}


def quix(settings, form, stretches):
    """The peer: Quix Streams' own windows, with the same features and model on batches in a sink.

    It does less than gridcls: no quality checks, rules, detector, events or store. So its warm-up is short,
    and is the start of the only stretch that it reads.
    """
    from quixstreams import Application
    from quixstreams.sinks import BatchingSink

    classifier, channels, length = (
        active_model(settings).classifier,
        settings.signal.channels,
        settings.window_samples,
    )
    counts, messages = {"messages": 0, "windows": 0}, next(stretches)
    warm_up = round(messages * _PEER_WARM_UP_SHARE)

    class Classify(BatchingSink):
        def write(self, batch):
            windows = [item.value["value"] for item in batch]
            if form == "block":
                windows = [np.concatenate(blocks, axis=1).T for blocks in windows]
            windows = [window for window in windows if len(window) == length]
            for first in range(0, len(windows), 256):
                counts["windows"] += len(
                    classifier.assess(np.array(windows[first : first + 256], np.float32)).proba
                )

    def processed(*_):
        counts["messages"] += 1
        if counts["messages"] == warm_up:
            counts["started"] = time.process_time()
        if counts["messages"] == messages:
            app.stop()

    with tempfile.TemporaryDirectory() as state:
        app = Application(
            broker_address=settings.kafka.bootstrap_servers,
            consumer_group=uuid.uuid4().hex,
            auto_offset_reset="earliest",
            state_dir=state,
            on_message_processed=processed,
            loglevel="ERROR",
        )
        topic = app.topic(
            settings.kafka.topic, timestamp_extractor=lambda value, *_: value["time"] // 1_000_000
        )
        frames = app.dataframe(topic).apply(lambda value: [value[name] for name in channels])
        frames.hopping_window(duration_ms=4000, step_ms=1000).collect().final().sink(Classify())
        app.run()
    cpu_s = (time.process_time() - counts["started"]) * messages / (messages - warm_up)
    yield {"cpu_s": cpu_s, "scored": counts["windows"]}


def model_alone(settings, form, stretches):
    """Features and model on ready-made batches, at the batch size that suits them best. It reads nothing."""
    from gridcls.signals.signal import Signal
    from gridcls.signals.simulator.fleet import examples

    classifier = active_model(settings).classifier
    windows = examples(Signal.of(settings), ["normal"] * 512, settings.window_samples)

    def cpu_s(size):
        started = time.process_time()
        for first in range(0, len(windows), size):
            classifier.assess(windows[first : first + size])
        return time.process_time() - started

    for _ in stretches:
        yield {"cpu_s": min(map(cpu_s, (32, 64, 128, 256, 512))), "scored": len(windows)}


if __name__ == "__main__":
    name, config, form = sys.argv[1:]
    contender = {function.__name__: function for function in (gridcls, poll_only, quix, model_alone)}[name]
    print(json.dumps(importlib.import_module("gridcls").__file__), flush=True)
    for answer in contender(load(Path(config)), form, map(int, sys.stdin)):
        print(json.dumps(answer), flush=True)
