"""A large live fleet, made of a few simulated PMUs whose samples are sent under many names.

Simulating a PMU costs more than watching it, and the sender shares the machine with the daemon.
"""

import time
from dataclasses import replace

import numpy as np

from benchmarks.throughput import workload
from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND
from gridcls.stream.detect.engine import Engine

_QUIET_ORIGINALS = 40
_ENCODING_S = 0.2  # so long before a burst is due, by when the daemon is done with the one before


class Crowd:
    def __init__(self, fleet, disturbed, sources, seconds):
        """The first `disturbed` names share the sources of `fleet`, and the rest those of a quiet one."""
        quiet = workload.fleet(_QUIET_ORIGINALS, interval_s=None, seed=1)
        self.seconds, self._simulated_from_ns = seconds, fleet.start_ns
        self._originals = [block for own in (fleet, quiet) for block in own.blocks(seconds, seconds)]
        self._loud, self._rate = len(fleet.sources), round(fleet.signal.sample_rate_hz)
        originals = [number % self._loud for number in range(disturbed)]
        originals += [self._loud + number % _QUIET_ORIGINALS for number in range(sources - disturbed)]
        # In the order of sending, where the disturbed ones get no head start.
        order = np.random.default_rng(0).permutation(sources).tolist()
        self.members = [(f"pmu-{number}", originals[number]) for number in order]
        self.start_s = 0
        self.sent_at = {}  # by disturbed source and second: when the last message of that hop was sent

    def blocks(self, second):
        """One of each original, dated by the clock, since only news shows in the metrics."""
        rows = slice(second * self._rate, (second + 1) * self._rate)
        shift_ns = self.start_s * SECOND - self._simulated_from_ns
        return [
            replace(
                block, source=f"pmu-{at}", time_ns=block.time_ns[rows] + shift_ns, values=block.values[rows]
            )
            for at, block in enumerate(self._originals)
        ]

    def messages(self, second, settings, form):
        """Gives a message of each member with its key, and then the next of each."""
        blocks = self.blocks(second)
        for turn in zip(*(encode(block, settings, form) for block in blocks), strict=True):
            parts = [text.split(block.source.encode(), 1) for text, block in zip(turn, blocks, strict=True)]
            yield [(name, name.encode().join(parts[original])) for name, original in self.members]

    def send(self, settings, form, in_step, meanwhile=lambda second: None):
        """In real time. `in_step`, all send at the same moment, as they do behind one concentrator."""
        sender, topic = workload.producer(settings.kafka.bootstrap_servers), settings.kafka.topic
        sender.list_topics(topic, timeout=30)
        rate, self.start_s = workload.MESSAGES_A_SECOND[form], round(time.time()) + 1
        spacing_s = 0 if in_step else 1 / len(self.members) / rate
        watched = {name for name, original in self.members if original < self._loud}
        for second in range(self.seconds):
            meanwhile(second)
            _sleep_until(self.start_s + second + 1 / rate - _ENCODING_S)
            for turn, messages in enumerate(self.messages(second, settings, form), 1):
                due = self.start_s + second + turn / rate
                _sleep_until(due)
                for place, (name, message) in enumerate(messages):
                    if spacing_s:
                        _sleep_until(due + place * spacing_s)
                    if turn == rate and name in watched:
                        self.sent_at[name, second] = time.time()
                    sender.produce(topic, message, name)
                sender.poll(0)
        sender.flush()
        if (late_s := time.time() - self.start_s - self.seconds) > 2:
            raise SystemExit(f"The sender fell {late_s:.1f} s behind, so the load was too light.")

    def deciding(self, settings, model):
        """Each finding at a disturbed original, with the second whose block brings it about."""
        engine = Engine(settings, model and {settings.signal.kind: model})
        for second in range(self.seconds):
            for finding in engine.feed(self.blocks(second)[: self._loud]).findings:
                yield second, finding.event

    def copies(self, source):
        """The names that a disturbed original is sent under."""
        return [name for name, original in self.members if f"pmu-{original}" == source]


def _sleep_until(due):
    if (early_s := due - time.time()) > 0.002:
        time.sleep(early_s)
