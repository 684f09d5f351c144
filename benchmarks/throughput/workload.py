"""The job that every contender does: simulated PMUs at 30 frames a second, with 14 channels."""

from confluent_kafka import Producer

from gridcls.readers.messages.encoder import encode
from gridcls.signals.simulator.disturbances import GRID_WIDE
from gridcls.signals.simulator.fleet import Fleet, classes, default_signal

PARTITIONS = 4
# Read before the clock starts: imports, the group join and each source's first windows.
WARM_UP_S = 6
MESSAGES_A_SECOND = {"sample": 30, "block": 1, "arrow": 1}


def fleet(sources, **options):
    """Each source is disturbed about once an hour, far more often than a real one."""
    local = {name: 1 for name in classes(default_signal()) if name not in GRID_WIDE}
    return Fleet(sources=sources, **{"interval_s": 3600 / sources, "weights": local} | options)


def producer(address):
    return Producer(
        {"bootstrap.servers": address, "compression.type": "lz4", "linger.ms": 2, "batch.size": 2**18}
    )


def fill(settings, form, sources, seconds):
    """Publishes in the order of a live fleet: one message of every source, then the next of each."""
    sender, topic = producer(settings.kafka.bootstrap_servers), settings.kafka.topic
    simulation = fleet(sources)
    for _ in range(seconds):
        encoded = [(block.source, list(encode(block, settings, form))) for block in simulation.blocks(1)]
        for turn in range(MESSAGES_A_SECOND[form]):
            for source, messages in encoded:
                sender.produce(topic, messages[turn], source)
            sender.poll(0)
        sender.flush()
