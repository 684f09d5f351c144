"""When a whole fleet sends at once, events go ahead of the quiet sources, and stay the same events."""

import math
import time
from collections import Counter, namedtuple
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import chaos
from gridcls.config.load import validate
from gridcls.readers.messages.encoder import encode
from gridcls.signals.samples import SECOND, iso
from gridcls.signals.simulator.fleet import Fleet, default_signal
from gridcls.stream.detect.engine import Engine
from gridcls.stream.worker.burst_scheduler import BLOCKS_A_TURN, MAX_WAITING_BYTES, BurstScheduler
from gridcls.stream.worker.partition import Partition
from gridcls.stream.worker.read_queue import Urgency
from tests.grids import Result, rows, run
from tests.sites import Site, comparable

CONFIG = validate({"signal": asdict(default_signal()), "model": {"base": False}})
Record = namedtuple("Record", "topic key value offset timestamp")


class Log:
    def __init__(self):
        self.end = 0

    def records(self, blocks, form="block", key=str.encode):
        values = [(key(block.source), value) for block in blocks for value in encode(block, CONFIG, form)]
        first, self.end = self.end, self.end + len(values)
        return [Record("in", *pair, offset, 0) for offset, pair in enumerate(values, first)]


def read(partitions, most, urgency=Urgency.QUIET):
    result = Result()
    for one in Partition.read(partitions, most, Engine(CONFIG), 0.0, urgency):
        result.add(one.report)
    return result


def disturbed_at_the_last_source():
    """A partition in which a fault has begun, and the fleet and the log that go on with it."""
    fleet, log, partition = Fleet(sources=10, interval_s=None), Log(), Partition(CONFIG, "in/0", 0)
    fleet.inject("fault_lg", fleet.start_ns + round(10.2 * SECOND), sources=[fleet.sources[-1]])
    partition.add(log.records(fleet.blocks(13)), False, 0.0)
    assert read([partition], math.inf).findings == []
    return partition, fleet, log


@pytest.mark.parametrize("key", [str.encode, lambda _: None], ids=["keyed", "unkeyed"])
@pytest.mark.parametrize("form", ["sample", "block", "arrow"])
def test_an_event_is_reported_before_any_quiet_source_is_read(form, key):
    partition, fleet, log = disturbed_at_the_last_source()
    partition.add(log.records(fleet.blocks(1), form, key), True, 0.0)
    urgent = read([partition], math.inf, Urgency.DUE)
    assert {finding.event.source for finding in urgent.findings} == {fleet.sources[-1]}
    assert (urgent.accepted, len(partition.read_queue)) == (30, 9)
    assert [read([partition], 4).accepted for _ in range(4)] == [120, 120, 30, 0]
    assert partition.read_queue.size == 0


def test_a_source_is_due_in_just_the_seconds_in_which_its_event_opens_or_closes():
    fleet, log, partition = Fleet(sources=3, interval_s=None), Log(), Partition(CONFIG, "in/0", 0)
    fleet.inject("fault_lg", fleet.start_ns + round(10.9 * SECOND), sources=[fleet.sources[-1]])
    turns = []
    for _ in range(17):
        partition.add(log.records(fleet.blocks(1)), True, 0.0)
        turns.append(
            (partition.read_queue.urgency, [one.event.state for one in read([partition], math.inf).findings])
        )
    assert [turn for turn in turns if turn != (Urgency.QUIET, [])] == [
        (Urgency.DISTURBED, []),
        (Urgency.DISTURBED, []),
        (Urgency.DUE, ["open"]),
        (Urgency.DUE, ["closed"]),
    ]


def test_the_events_of_a_wide_disturbance_come_in_slices_and_ahead_of_a_later_one():
    fleet, log, partition = Fleet(sources=8, interval_s=None), Log(), Partition(CONFIG, "in/0", 0)
    fleet.inject("fault_lll", fleet.start_ns + round(10.2 * SECOND), fleet.sources[3:], severity=1)
    fleet.inject("fault_lg", fleet.start_ns + round(12.2 * SECOND), fleet.sources[:1])
    partition.add(log.records(fleet.blocks(13)), False, 0.0)
    read([partition], math.inf)
    partition.add(log.records(fleet.blocks(1)), True, 0.0)
    slices = [read([partition], 2, Urgency.DUE).findings for _ in range(3)]
    assert [sorted({one.event.source for one in own}) for own in slices] == [
        fleet.sources[at : at + 2] for at in (3, 5, 7)
    ]
    assert partition.read_queue.urgency is Urgency.DISTURBED
    assert read([partition], math.inf, Urgency.DISTURBED).accepted == 30
    assert (partition.read_queue.urgency, len(partition.read_queue)) == (Urgency.QUIET, 2)


def test_a_block_that_can_hold_a_whole_event_does_not_wait():
    fleet, partition = Fleet(sources=3, interval_s=None), Partition(CONFIG, "in/0", 0)
    for urgency in (Urgency.QUIET, Urgency.DUE):
        partition.add(Log().records(fleet.blocks(5, 5)), False, 0.0)
        assert read([partition], math.inf, urgency).accepted == 3 * 150


def test_short_messages_that_have_piled_up_do_not_go_first():
    fleet, log, partition = Fleet(sources=3, interval_s=None), Log(), Partition(CONFIG, "in/0", 0)
    partition.add(log.records(fleet.blocks(5)), False, 0.0)
    read([partition], math.inf)
    partition.add(log.records(fleet.blocks(5)), False, 0.0)
    assert (len(partition.read_queue), partition.read_queue.urgency) == (3, Urgency.QUIET)


def test_new_sources_are_admitted_in_the_order_that_they_came():
    (early, late), partition = Fleet(sources=2, interval_s=None).blocks(9, 9), Partition(CONFIG, "in/0", 0)
    partition.add(Log().records([rows(early, slice(30)), late]), False, 0.0)
    read([partition], math.inf, Urgency.DUE)
    read([partition], math.inf)
    assert list(partition.sources) == [early.source, late.source]


def test_no_partition_waits_for_ever_behind_another():
    fleet, partitions = Fleet(sources=4, interval_s=None), [Partition(CONFIG, f"in/{n}", 0) for n in (0, 1)]
    for now, partition in enumerate(reversed(partitions)):
        partition.add(Log().records(fleet.blocks(1)), False, now)
    read(partitions, 5)
    assert [len(partition.read_queue) for partition in partitions] == [3, 0]


def test_a_bad_message_that_was_put_off_is_counted():
    partition, fleet, log = disturbed_at_the_last_source()
    (record, *_) = log.records(fleet.blocks(1))
    partition.add([record._replace(value=record.value[:-9])], True, 0.0)
    assert read([partition], 0).problems == {}
    assert read([partition], 1).problems == {"undecodable": 1}


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_any_pace_gives_the_same_events(seed):
    fleet, rng = Fleet(sources=5, seed=seed, interval_s=12, independent=True), np.random.default_rng(seed)
    blocks, log, records = list(fleet.blocks(45)), Log(), []
    for block in blocks:
        form = rng.choice(["sample", "block", "arrow"], p=[0.02, 0.49, 0.49])
        key = block.source if rng.random() < 0.8 else str(rng.choice(["bridge", *fleet.sources * 3]))
        records += log.records([block], form, lambda _, key=key: key.encode())
    partition, findings = Partition(CONFIG, "in/0", 0), []
    while records:
        count = rng.integers(1, 25)
        partition.add(records[:count], rng.random() < 0.8, 0.0)
        findings += read([partition], rng.choice([0, 1, 2, math.inf]), Urgency(rng.integers(3))).findings
        del records[:count]
    findings += (
        read([partition], math.inf).findings + Engine(CONFIG).preview(partition.sources, [])[0].findings
    )
    expected = run(CONFIG, *blocks)
    assert expected.events and not any(source.health.problems for source in partition.sources.values())
    assert comparable(Result(findings).objects) == comparable(expected.objects)


def test_a_burst_is_gathered_until_it_pauses_or_is_whole():
    for came, share in ((False, 0.6), (True, 1.0)):
        scheduler = BurstScheduler()
        assert [
            scheduler.allowance(at, True, part, 0) for at, part in ((1, 0.02), (1.05, 0.1), (1.2, 0.6))
        ] == [0] * 3
        assert scheduler.timeout_s(busy=True) > 0
        assert scheduler.allowance(1.25, came, share, 0) == BLOCKS_A_TURN
        assert scheduler.timeout_s(busy=True) == 0


def test_sources_that_send_in_turn_are_not_kept_waiting():
    scheduler, times = BurstScheduler(), np.arange(0, 3, 0.02)
    allowed = [scheduler.allowance(at, True, min(at, 0.1), 0) for at in times]
    assert set(np.array(allowed)[times > 0.11]) == {BLOCKS_A_TURN}
    assert not scheduler.expects_burst(3.0) and scheduler.expects_burst(3.5)


def test_chores_keep_clear_of_the_next_burst_unless_it_stays_away():
    scheduler = BurstScheduler()
    for at in (11, 12):
        scheduler.allowance(at, True, 0.5, 0)
        assert scheduler.is_burst_near(at)
        scheduler.allowance(at + 0.05, True, 1, 0)
    assert [scheduler.is_burst_near(at) for at in (12.5, 12.9, 13.02, 13.2)] == [False, True, True, False]


def test_a_backlog_is_read_whole():
    assert BurstScheduler().allowance(0, True, 0.1, MAX_WAITING_BYTES + 1) == math.inf


def test_quiet_windows_come_in_no_waves_and_are_the_same_fed_together_or_one_by_one():
    fleet = Fleet(sources=60, interval_s=None)
    blocks = list(fleet.blocks(160, 160))
    together, engine = Engine(CONFIG).feed(blocks).samples, Engine(CONFIG)
    apart = [sample for block in blocks for sample in engine.feed([block]).samples]
    assert sorted(sample.id for sample in together) == sorted(sample.id for sample in apart)
    each_second = Counter((sample.start_ns - fleet.start_ns) // SECOND for sample in together)
    assert each_second[0] == 60  # a short recording gives one of each source
    assert 0 < max(count for second, count in each_second.items() if second > 60) < 12


def test_a_large_partition_sheds_quiet_windows():
    partition = Partition(CONFIG, "in/0", 0)
    blocks = list(Fleet(sources=200, interval_s=None).blocks(75, 75))
    partition.add(Log().records(blocks, "arrow"), False, 0.0)
    [taken] = Partition.read([partition], math.inf, Engine(CONFIG), 0.0)
    assert 0.4 < len(taken.delivery.samples) / len(Engine(CONFIG).feed(blocks).samples) < 0.6


def test_a_crowd_loses_nothing_to_a_kill_or_a_stop_within_a_burst(broker, phasor_model, tmp_path):
    fleet, sent = Fleet(sources=2 * BLOCKS_A_TURN, interval_s=0.5), []
    with Site(tmp_path, broker, learning={"enabled": False}) as site:
        chaos.install(site.settings, phasor_model)
        site.publish([])
        for end in ("kill", "stop", None):
            daemon = site.start()
            site.wait_for(lambda daemon=daemon: daemon.metric("gridcls_partitions"), "the daemon")
            for _ in range(6):
                time.sleep(0.2)
                sent += (blocks := list(fleet.blocks(1)))
                site.publish(blocks)
            if end:
                getattr(daemon, end)()
        # Those that the end of the data cuts off would be reported only after a silence.
        last = iso(fleet.now_ns - 5 * SECOND)
        expected = chaos.undisturbed(site.settings, sent, phasor_model)

        def early(events):
            return comparable(
                [event for event in events if event["state"] == "closed" and event["end"] < last]
            )

        assert len(early(expected)) > 5
        site.wait_for(lambda: early(site.events()) == early(expected), "the same events", 60)
        samples = 30 * len(sent)
        site.wait_for(lambda: site.value("SELECT sum(samples) FROM sources") == samples, "every sample", 60)
