"""The time from the message that decides an event to that event's arrival from the events topic."""

import gc
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer

from benchmarks.throughput import workload
from gridcls.labeling.labels import give
from gridcls.readers.messages.encoder import encode
from gridcls.reports.evaluation import match
from gridcls.signals.samples import SECOND
from gridcls.signals.simulator.fleet import START_NS, Fleet
from gridcls.store import events
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import replay

EVENTS_A_SECOND = 5
SECONDS = 90
# The form; whether all sources send at the same moment, as they do behind one concentrator; and the roles.
SCENES = [
    ("sample", True, ["all"]),
    ("block", False, ["all"]),
    ("block", True, ["all"]),
    ("block", True, ["hub", "worker"]),
]


def report(site, model, sources, form, in_step, roles):
    """Fine-tunes run one after another through the second half, in a process like the daemon's own."""
    _label_many(site)
    command = ["nice", "-n", str(site.settings.learning.niceness), sys.executable, "-m", "gridcls", "train"]
    started, trainers = [], []

    def meanwhile(second):
        if second >= SECONDS // 2 and (not trainers or trainers[-1].poll() is not None):
            started.append(time.time())
            trainers.append(subprocess.Popen(command, cwd=site.folder, stdout=subprocess.DEVNULL))

    try:
        measured, busy = measure(site, model, sources, form, in_step, roles, meanwhile)
    finally:
        for trainer in trainers:
            trainer.kill()
    arrival = "in step" if in_step else "in turn"
    print(f"  {sources:,} sources, {form}s {arrival}, roles {'+'.join(roles)}: {busy:.0%} of a core")
    during = measured[:, 1] >= started[0]
    for name, part in (("no fine-tune", measured[~during, 0]), ("during fine-tunes", measured[during, 0])):
        median, high = np.percentile(part, [50, 99]) * 1000
        print(
            f"    {name:18} median {median:4.0f} ms, 99 % {high:4.0f} ms, "
            f"{np.mean(part <= 0.25):.1%} of {len(part)} within 250 ms"
        )


def deciding_blocks(settings, model, seconds_of_blocks, disturbed):
    """For each announcement and each close, the source and second of the block that brings it about."""
    engine, deciding = Engine(settings, model and {settings.signal.kind: model}), {}
    for second, blocks in enumerate(seconds_of_blocks):
        for finding in engine.feed([block for block in blocks if block.source in disturbed]).findings:
            deciding.setdefault(
                (finding.event.id, finding.event.state == "open"), (finding.event.source, second)
            )
    return deciding


def measure(site, model, sources, form, in_step, roles, meanwhile):
    """Returns each latency with the time that it ended, and the share of a core that the worker used."""
    settings, fleet = site.settings, workload.fleet(sources, interval_s=1 / EVENTS_A_SECOND)
    seconds_of_blocks = [list(fleet.blocks(1)) for _ in range(SECONDS)]
    deciding = deciding_blocks(settings, model, seconds_of_blocks, {span.source for span in fleet.truth})
    messages = [[(b.source, list(encode(b, settings, form))) for b in blocks] for blocks in seconds_of_blocks]
    rate = workload.MESSAGES_A_SECOND[form]

    gc.freeze()  # or collections over all those messages would stall the listener, and count as latency
    *_, daemon = [site.start(role) for role in roles]
    site.wait_for(lambda: daemon.metric("gridcls_partitions"), "the daemon")
    sent, arrived, stopping = {}, {}, threading.Event()
    listener = threading.Thread(target=_listen, args=(settings, arrived, stopping))
    listener.start()
    sender, topic = workload.producer(settings.kafka.bootstrap_servers), settings.kafka.topic
    started, cpu_s = time.time() + 3, _cpu_s(daemon.process.pid)
    try:
        for second, of_second in enumerate(messages):
            meanwhile(second)
            for turn in range(rate):
                due = started + second + turn / rate
                for place, (source, own) in enumerate(of_second):
                    if (early_s := due + (0 if in_step else place / sources / rate) - time.time()) > 0.005:
                        time.sleep(early_s)
                    if turn == rate - 1:  # the last sample of a hop decides
                        sent[source, second] = time.time()
                    sender.produce(topic, own[turn], source)
                sender.poll(0)
        sender.flush()
        if (late_s := time.time() - started - SECONDS) > 1:
            raise SystemExit(f"The sender fell {late_s:.1f} s behind, so the load was too light.")
        site.wait_for(lambda: deciding.keys() <= arrived.keys(), "every event")
    finally:
        stopping.set()
        listener.join()
        gc.unfreeze()
    measured = np.array([(arrived[key] - sent[block], arrived[key]) for key, block in deciding.items()])
    return measured, (_cpu_s(daemon.process.pid) - cpu_s) / SECONDS


def _cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _listen(settings, arrived, stopping):
    options = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": settings.kafka.bootstrap_servers, **options})
    consumer.subscribe([settings.kafka.events_topic])
    while not stopping.is_set():
        if (message := consumer.poll(0.2)) and not message.error():
            event = json.loads(message.value())
            arrived.setdefault((event["id"], event["state"] == "open"), time.time())
    consumer.close()


def _label_many(site):
    """Labels for fine-tunes to work on. Their results are held, so that the model in use stays."""

    site.configure(learning={"enabled": False, "promotion": "manual"})
    fleet = Fleet(sources=2, seed=9, start_ns=START_NS - 86_400 * SECOND)
    with Store(site.settings) as store:
        replay(store, fleet.blocks(4500, 60), "labels")
        for index, event in match(
            fleet.truth, list(events.select(store, events.Filter())), 4 * SECOND
        ).items():
            give(store, event, fleet.truth[index].label, "benchmark", "simulator")
