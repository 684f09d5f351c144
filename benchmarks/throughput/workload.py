"""The jobs that contenders do: simulated PMUs with 14 channels, or devices that send six waveforms."""

from dataclasses import replace
from itertools import count

from confluent_kafka import Producer

from gridcls.readers.messages.encoder import encode
from gridcls.signals.simulator.disturbances import GRID_WIDE
from gridcls.signals.simulator.fleet import Fleet, classes, default_signal
from tests.pmus import Pmu, Stream

PARTITIONS = 4
MESSAGES_A_SECOND = {"sample": 30, "block": 1, "arrow": 1}
WAVEFORM = replace(default_signal("waveform"), sample_rate_hz=7680)
PMUS_A_FRAME = 100
_FRAMES_A_MESSAGE = 3  # the bridge publishes every 0.1 s
_LONGEST_QUIET_S = 30


def fleet(sources, signal=None, **options):
    """Each source is disturbed about once an hour, far more often than a real one.

    In a small fleet it is more often still, so that a short run has events.
    """
    local = {name: 1 for name in classes(signal or default_signal()) if name not in GRID_WIDE}
    usual = {"interval_s": min(3600 / sources, _LONGEST_QUIET_S), "weights": local}
    return Fleet(signal, sources, **usual | options)


def producer(address):
    return Producer(
        {"bootstrap.servers": address, "compression.type": "lz4", "linger.ms": 2, "batch.size": 2**18}
    )


def publish(sender, topic, messages):
    """Takes keys with their values, and returns how many there were, once the broker has them all."""
    sent = 0
    for sent, (key, value) in enumerate(messages, 1):
        sender.produce(topic, value, key)
        if not sent % 20_000:  # the producer's queue is bounded
            sender.flush()
    sender.flush()
    return sent


class Native:
    """A fleet in one of gridcls's own forms. With `copies`, each JSON message goes out under that many names.

    A source's copies are a whole fleet apart, too far for compression to gain from them.
    """

    def __init__(self, simulation, settings, form, copies=1):
        self.fleet, self.form, self.sources = simulation, form, copies * len(simulation.sources)
        self._settings, self._suffixes = settings, [f"-{copy}".encode() for copy in range(1, copies)]

    def messages(self, seconds):
        """The next seconds, in the order of a live fleet: a message of each source, then the next of each."""
        names = [name.encode() for name in self.fleet.sources]
        for _ in range(seconds):
            encoded = [list(encode(block, self._settings, self.form)) for block in self.fleet.blocks(1)]
            for turn in zip(*encoded, strict=True):
                yield from zip(names, turn, strict=True)
                for suffix in self._suffixes:
                    for name, value in zip(names, turn, strict=True):
                        yield name + suffix, value.replace(name, name + suffix, 1)


class Concentrators:
    """A fleet in C37.118 as `gridcls bridge` publishes it: the configuration, then a few data frames."""

    form = "c37118"

    def __init__(self, simulation):
        self.fleet, self.sources, self._configurations = simulation, len(simulation.sources), {}

    def messages(self, seconds):
        channels, blocks = list(self.fleet.signal.channels), self.fleet.blocks(seconds, seconds)
        pmus = [Pmu(block, channels, idcode=idcode) for idcode, block in enumerate(blocks, 1)]
        frames = {}
        for idcode, first in zip(count(1), range(0, len(pmus), PMUS_A_FRAME)):
            stream, key = Stream(pmus[first : first + PMUS_A_FRAME], idcode=idcode), f"concentrator-{idcode}"
            # The writer takes its scale factors from the samples, and a device's do not change.
            self._configurations.setdefault(key, b"".join(stream.configuration(3)))
            frames[key] = stream.data()
        for first in range(0, len(pmus[0].block.time_ns), _FRAMES_A_MESSAGE):
            for key, own in frames.items():
                yield key, self._configurations[key] + b"".join(own[first : first + _FRAMES_A_MESSAGE])
