from dataclasses import replace

import pytest

from gridcls.records import Delivery, Health
from gridcls.store import availability, sources
from tests.incidents.made import at, open_hub


def report(store, run, first_s, last_s, good_s, partition="in/0", **more):
    health = Health("elm", at(first_s), at(last_s), round(30 * good_s), 1, signal_kind="phasor", rate_hz=30)
    sources.record(store, Delivery(run, partition, health=[replace(health, **{"triggered": False} | more)]))


def share(store, since_s, until_s, **silent_s):
    found = availability.of_sources(store, at(since_s), at(until_s), silent_s)
    return found[0].share if found else "not listed"


@pytest.fixture
def store(tmp_path):
    return open_hub(tmp_path).store


def test_an_outage_counts_in_the_period_in_which_it_was(store):
    # A month whole, an hour dead, and an hour whole.
    month = 30 * 86_400
    for last_s, good_s in [(month, month), (month + 3605, month + 5), (month + 7200, month + 3600)]:
        report(store, "run", 0, last_s, good_s)
    assert share(store, month - 3600, month) == pytest.approx(1, abs=1e-3)
    assert share(store, month, month + 3600) == pytest.approx(0, abs=2e-3)
    assert share(store, month, month + 7200) == pytest.approx(0.5, abs=1e-3)


def test_scattered_loss_is_spread_over_the_run(store):
    for last_s in range(10, 101, 10):
        report(store, "run", 0, last_s, 0.9 * last_s)
    assert share(store, 20, 40) == pytest.approx(0.9, abs=1e-3)


def test_a_stream_is_missed_between_its_runs_and_while_it_is_silent(store):
    report(store, "one", 0, 100, 100)
    report(store, "two", 200, 300, 100)
    assert share(store, 0, 1000) == pytest.approx(2 / 3, abs=1e-3)
    assert share(store, 0, 1000, elm=100) == pytest.approx(1 / 2, abs=1e-3)
    assert share(store, 320, 380, elm=100) == 0


def test_a_recording_is_expected_only_while_it_lasts(store):
    report(store, "one", 0, 100, 100, None)
    report(store, "two", 200, 300, 100, None)
    assert share(store, 0, 1000) == pytest.approx(1, abs=1e-3)
    assert share(store, 120, 180) == "not listed"


def test_a_triggered_source_has_no_share_and_one_without_good_data_has_none_of_it(store):
    report(store, "run", 0, 0, 0, problems={"all_zero": 90})
    assert share(store, 0, 10) == 0
    report(store, "run", 0, 100, 1, triggered=True)
    assert share(store, 0, 10) is None


def test_gaps_are_bounded_and_go_with_their_run(store):
    with store.transaction():
        for hour in range(1, 250):
            report(store, "run", 0, 3600 * hour, 1800 * hour)
    assert store.value("SELECT count(*) FROM data_gaps") == 200
    assert share(store, 0, 3600 * 249) == pytest.approx(0.5, abs=1e-3)
    store.execute("DELETE FROM sources")
    assert store.value("SELECT count(*) FROM data_gaps") == 0
