"""Contenders read the same topic in turn, so that a slow spell of the machine falls on all alike.

The topic grows by one stretch of signal at a time, and each contender reads to its end. So every clock covers
exactly the same messages, and one checkpoint.
"""

import json
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from benchmarks.throughput import checkouts, workload

# The slow scale's longest window is 32 s, and its buffers are full at 48 s.
WARM_UP_S = 60
STRETCH_S = 30  # the default of kafka.checkpoint_interval_s
_SCRIPT = Path(__file__).with_name("contenders.py")


class Contender:
    """One of contenders.py, with a site of its own, on the code in `root`."""

    def __init__(self, name, job, site, feed, root=checkouts.ROOT):
        self.name, self.job, self.site, self.feed, self._root = name, job, site, feed, root
        self.answers = []  # to the timed stretches

    def __enter__(self):
        arguments = _SCRIPT, self.job, self.site.folder / "gridcls.toml", self.feed.form
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = checkouts.python(self._root, *arguments, **pipes)
        if (imported := Path(self._answer())) != self._root / "gridcls" / "__init__.py":
            self.__exit__()
            raise SystemExit(f"{self.name} has imported {imported}, and not the gridcls in {self._root}.")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def read(self, messages, seconds):
        print(messages, file=self._process.stdin, flush=True)
        answer = self._answer() | {"source_s": self.feed.sources * seconds}
        if answer.get("messages", messages) != messages:
            raise SystemExit(f"{self.name} has read {answer['messages']:,} messages of {messages:,}.")
        samples = answer["source_s"] * self.feed.fleet.signal.sample_rate_hz
        # The rows of each source's last hop may wait for the next message.
        if answer.get("samples", samples) < samples * (1 - 1 / seconds):
            raise SystemExit(f"{self.name} has accepted {answer['samples']:,.0f} samples of {samples:,.0f}.")
        return answer

    def _answer(self):
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"{self.name} has failed.")
        return json.loads(line)

    @property
    def capacities(self):
        """For each timed stretch, the sources that one core would keep up with."""
        return [answer["source_s"] / answer["cpu_s"] for answer in self.answers]

    @property
    def capacity(self):
        return statistics.median(self.capacities)

    @property
    def scored(self):
        """Windows that the site model saw, for each second of a source."""
        return statistics.mean(answer["scored"] / answer["source_s"] for answer in self.answers)

    @property
    def events(self):
        return self.site.value("SELECT count(*) FROM events")


def race(contenders, repeats):
    """Leaves each with its answers. Those that share a feed must share its topic."""
    kafkas = {contender.feed: contender.site.settings.kafka for contender in contenders}
    sender = workload.producer(contenders[0].site.broker.address)
    with ExitStack() as running:
        for contender in contenders:
            running.enter_context(contender)
        for turn, seconds in enumerate([WARM_UP_S] + [STRETCH_S] * repeats):
            sent = {
                feed: workload.publish(sender, kafka.topic, feed.messages(seconds))
                for feed, kafka in kafkas.items()
            }
            for contender in contenders:
                answer = contender.read(sent[contender.feed], seconds)
                if turn:
                    contender.answers.append(answer)
    for contender in contenders:
        if contender.job == "gridcls" and not contender.events:
            raise SystemExit(f"{contender.name} has found no event.")


def run_peer(peer):
    """Once, on the start of a topic that a race has filled, since it takes minutes."""
    feed, seconds = peer.feed, STRETCH_S + 6
    with peer:
        peer.answers.append(
            peer.read(feed.sources * seconds * workload.MESSAGES_A_SECOND[feed.form], seconds)
        )
    # It closes a window only when a later message comes, so it may lack each source's last.
    if peer.scored * seconds < seconds - 4:
        raise SystemExit(f"{peer.name} has classified only {peer.answers[0]['scored']} windows.")


def ratio(ours, theirs):
    """Our capacity as a multiple of theirs: the median over the stretches, and the least and the most."""
    # The peer has only one.
    ratios = [a / b for a, b in zip(ours.capacities, theirs.capacities, strict=False)]
    return statistics.median(ratios), min(ratios), max(ratios)
