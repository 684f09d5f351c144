"""The time from the message that decides an event to that event's arrival from the events topic."""

import gc
import json
import threading
import time
import uuid

from confluent_kafka import Consumer

from benchmarks.throughput import workload
from gridcls.stream.inputs.encode import encode
from gridcls.stream.pipeline import Pipeline

EVENTS_A_SECOND = 5


def deciding_blocks(settings, model, seconds_of_blocks, disturbed):
    """For each announcement and each close, the source and second of the block that brings it about."""
    pipeline, deciding = Pipeline(settings, model), {}
    for second, blocks in enumerate(seconds_of_blocks):
        for finding in pipeline.feed([block for block in blocks if block.source in disturbed]).findings:
            deciding.setdefault(
                (finding.event.id, finding.event.state == "open"), (finding.event.source, second)
            )
    return deciding


def measure(site, model, sources, seconds, form, meanwhile):
    """Sources send in turn, evenly over each second. Returns the latencies, with the time that each ended."""
    settings, fleet = site.settings, workload.fleet(sources, interval_s=1 / EVENTS_A_SECOND)
    seconds_of_blocks = [list(fleet.blocks(1)) for _ in range(seconds)]
    deciding = deciding_blocks(settings, model, seconds_of_blocks, {span.source for span in fleet.truth})
    messages = [[(b.source, *encode(b, settings, form)) for b in blocks] for blocks in seconds_of_blocks]

    gc.freeze()  # or collections over all those messages would stall the listener, and count as latency
    daemon = site.start()
    site.wait_for(lambda: daemon.metric("gridcls_partitions"), "the daemon")
    sent, arrived, stopping = {}, {}, threading.Event()
    listener = threading.Thread(target=_listen, args=(settings, arrived, stopping))
    listener.start()
    sender, started = workload.producer(settings.kafka.bootstrap_servers), time.time() + 3
    try:
        for second, of_second in enumerate(messages):
            meanwhile(second, daemon)
            for place, (source, message) in enumerate(of_second):
                if (early_s := started + second + place / sources - time.time()) > 0.005:
                    time.sleep(early_s)
                sent[source, second] = time.time()
                sender.produce(settings.kafka.topic, message, source)
            sender.poll(0)
        sender.flush()
        site.wait_for(lambda: deciding.keys() <= arrived.keys(), "every event")
    finally:
        stopping.set()
        listener.join()
        gc.unfreeze()
    return [(arrived[key] - sent[block], arrived[key]) for key, block in deciding.items()]


def _listen(settings, arrived, stopping):
    options = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": settings.kafka.bootstrap_servers, **options})
    consumer.subscribe([settings.kafka.events_topic])
    while not stopping.is_set():
        if (message := consumer.poll(0.2)) and not message.error():
            event = json.loads(message.value())
            arrived.setdefault((event["id"], event["state"] == "open"), time.time())
    consumer.close()
