"""Each contender reads a filled topic in a process of its own, and prints its CPU time for a message.

    python -m benchmarks.throughput.contenders NAME CONFIG FORM WARM_UP_MESSAGES ALL_MESSAGES

The time is that of all the process's threads, from the end of the warm-up to the last message.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import numpy as np

from gridcls.config.load import load
from gridcls.store import versions
from gridcls.store.database import Store


class Stopwatch:
    def __init__(self, warm_up, total):
        self.warm_up, self.total = warm_up, total
        self.started = None
        self.memory = []  # messages read, and resident bytes

    def done(self, messages):
        if self.started is None and messages >= self.warm_up:
            self.started = messages, time.process_time()
        return messages >= self.total

    def result(self):
        messages, cpu_s = self.started
        return {
            "cpu_s_a_message": (time.process_time() - cpu_s) / (self.total - messages),
            "memory": self.memory,
        }


def count(counter):
    return int(counter.collect()[0].samples[0].value)


def active_model(settings):
    with Store(settings) as store:
        return versions.load(store, versions.active_id(store))


def gridcls(settings, form, watch):
    """The whole daemon, in both roles. Its last checkpoint counts, as one in every 30 s of signal would."""
    from gridcls.stream.daemon import Daemon

    # A group and a state folder of its own, so that it can read the same topic again.
    name = uuid.uuid4().hex
    state = shutil.copytree(settings.store.path, settings.store.path.with_name(name))
    kafka, store = (
        settings.kafka.model_copy(update={"group": name}),
        settings.store.model_copy(update={"path": state}),
    )

    class Stopping(threading.Event):
        def is_set(self):
            """The daemon asks between two polls, when its count of messages matches the time spent."""
            messages, pages = count(daemon.metrics.messages), Path("/proc/self/statm").read_text().split()[1]
            watch.memory.append((messages, int(pages) * os.sysconf("SC_PAGE_SIZE")))
            return watch.done(messages)

    daemon = Daemon(settings.model_copy(update={"kafka": kafka, "store": store}), "all", Stopping())
    daemon.run()
    return watch.result() | {"windows": count(daemon.metrics.windows)}


def poll_only(settings, form, watch):
    """The limit: the same client with the same settings, doing nothing with what it reads."""
    from kafka import TopicPartition

    from gridcls.stream.kafka import client

    consumer, topic, messages = client.consumer(settings.kafka), settings.kafka.topic, 0
    places = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
    consumer.assign(places)
    for place in places:
        consumer.seek(place, 0)
    # Small polls are the client's fastest, since their records stay in the processor's cache.
    while not watch.done(messages):
        messages += sum(map(len, consumer.poll(1000, max_records=500).values()))
    return watch.result()


def quix(settings, form, watch):
    """The peer: Quix Streams' own windows, with the same features and model on batches in a sink.

    It does less than gridcls: no quality checks, rules, detector, events or store.
    """
    from quixstreams import Application
    from quixstreams.sinks import BatchingSink

    classifier, channels, length = (
        active_model(settings).classifier,
        settings.signal.channels,
        settings.window_samples,
    )
    counts = {"messages": 0, "windows": 0}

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
        if watch.done(counts["messages"]):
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
    return watch.result() | {"windows": counts["windows"]}


def model_alone(settings, form, watch):
    """Features and model on ready-made batches, at the batch size that suits them best."""
    from gridcls.signals.simulator.fleet import default_signal, examples

    classifier = active_model(settings).classifier
    windows = examples(default_signal(), ["normal"] * 1024, settings.window_samples)
    costs = []
    for size in (64, 128, 256, 512, 1024):
        classifier.assess(windows[:size])
        started = time.process_time()
        for first in range(0, 4096, size):
            classifier.assess(windows[first % 1024 :][:size])
        costs.append((time.process_time() - started) / 4096)
    return {"cpu_s_a_window": min(costs)}


if __name__ == "__main__":
    name, config, form, warm_up, total = sys.argv[1:]
    contender = {function.__name__: function for function in (gridcls, poll_only, quix, model_alone)}[name]
    print(json.dumps(contender(load(Path(config)), form, Stopwatch(int(warm_up), int(total)))))
