"""What a mute and an acknowledgement keep from the pager, and what they must let through."""

import json

import pytest

from gridcls.errors import UserError
from gridcls.store import incident_updates
from gridcls.stream.metrics.collector import SnapshotCollector
from gridcls.stream.metrics.snapshot import Snapshot
from tests.cli.operator_commands import objects, run
from tests.grids import Recording, rows, with_sag
from tests.incidents.made import at, dip, event, open_hub, take
from tests.stream.hub.monitor import EPOCH_S, blackout


@pytest.fixture
def grid(monitor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = monitor()
    monkeypatch.setattr("time.time", lambda: EPOCH_S + made.now)
    signal = f'kind = "phasor", sample_rate_hz = 30, channels = {list(made.settings.signal.channels)}'
    (tmp_path / "gridcls.toml").write_text(f'signal = {{ {signal} }}\nstore.path = "."')
    return made


def series(grid, name):
    collector = SnapshotCollector(grid.settings)
    collector.update(Snapshot(EPOCH_S + grid.now, EPOCH_S, hub=grid.stats))
    return [sample for family in collector.collect() for sample in family.samples if sample.name == name]


def test_what_begins_and_ends_under_a_mute_is_stored_and_never_pages_but_the_next_event_does(grid):
    run("mute elm --for 40s --reason 'line work' --who ann")
    recording = with_sag(130, 110, 111, 0.3)
    recording.voltage[recording.at(10, 25)] = 0
    grid.live([recording.block()], 36, step_s=2)
    (muted,) = series(grid, "gridcls_source_muted_until_timestamp_seconds")
    assert (muted.labels, muted.value) == ({"source": "elm"}, EPOCH_S + 40)
    assert [one.value for one in series(grid, "gridcls_muted_incidents")] == [1]
    assert "elm until 2026-03-01T08:00:40Z, by ann: line work" in run("status")
    assert "only muted sources" in run("incidents show", grid.events[0].incident)
    grid.live([recording.block()], 100, step_s=2)
    assert [event.severity for event in grid.events] == ["critical"] and grid.pages == []
    assert objects("status")[0]["mutes"] == []
    grid.live([recording.block()], 130, step_s=2)
    assert grid.paged == [("sag", "elm")]


@pytest.mark.parametrize("ending", ["by itself", "by unmute"])
@pytest.mark.parametrize("from_s", [0, 20])
def test_a_condition_that_outlasts_its_mute_pages_once_at_the_end_even_if_it_had_paged(grid, from_s, ending):
    blocks = [blackout(90, 10, 90)]
    grid.live(blocks, from_s, step_s=2)
    run("mute elm --for", f"{50 - from_s}s" if ending == "by itself" else "8h")
    grid.live(blocks, 48, step_s=2)
    assert not grid.stats.active_incidents and len(grid.pages) == bool(from_s)
    if ending == "by unmute":
        assert run("unmute elm") == "Unmuted elm.\n"
    grid.live(blocks, 90, step_s=2)
    assert len(grid.pages) == 1 + bool(from_s) and 50 <= grid.pages[-1][-1] <= 60


def test_an_incident_that_reaches_another_source_pages_and_names_it(grid):
    run("mute elm --for 1h")
    oak = Recording(30, source="oak")
    oak.voltage[oak.at(11, 11.3)] = 0.85
    grid.live([blackout(30, 10, 30), oak.block()], 30, step_s=2)
    assert grid.paged == [("interruption", "elm")]
    assert [one.labels["beyond_mute"] for one in series(grid, "gridcls_incident_info")] == ["oak"]


@pytest.mark.parametrize(
    ("command", "name", "pages"),
    [
        ("elm", "elm/line2", 0),
        ("elm --no-circuits", "elm/line2", 1),
        ("elm", "elm2", 1),
        ("elm/line2", "elm", 1),
    ],
)
def test_a_device_is_muted_with_its_circuits_and_nothing_else(grid, command, name, pages):
    run(f"mute {command} --for 1h")
    grid.live([blackout(16, 10, 16, name)], 16, step_s=2)
    assert (len(grid.events), len(grid.pages)) == (1, pages)


def test_silence_and_blindness_do_not_alert_until_the_mute_ends(grid):
    stops, blind = Recording(130).block(), Recording(130, source="oak").block()
    blind.values[600:, :6] = float("nan")
    blocks = [rows(stops, slice(600)), blind]
    grid.live(blocks, 10, step_s=5)
    run("mute '*' --for 100s")
    grid.live(blocks, 105, step_s=5)
    assert (grid.stats.silent, grid.stats.blind) == ({}, {}) and "silent, muted" in run("status")
    grid.live(blocks, 120, step_s=5)
    assert ([*grid.stats.silent], [*grid.stats.blind]) == (["elm"], ["oak"])


@pytest.mark.parametrize(("mute_from_s", "missed"), [(0, 0), (395, 1)])
def test_what_is_read_late_gives_a_ticket_unless_it_happened_under_a_mute(grid, mute_from_s, missed):
    blocks = [blackout(440, 10, 15)]
    grid.live(blocks, mute_from_s, step_s=5, running=False)
    run("mute elm --for 60s")
    grid.live(blocks, 400, step_s=5, running=False)
    grid.live(blocks, 440, step_s=5)
    assert grid.events[0].backlog and (grid.most_missed, grid.pages) == (missed, [])


def test_an_acknowledgement_ends_the_alert_is_published_and_lapses_when_it_gets_worse(grid):
    recording = with_sag(170, 10, 170, 0.3)
    recording.voltage[recording.at(150, 170)] = 0

    def alerting():
        return [not one.labels["acknowledged"] for one in series(grid, "gridcls_incident_info")]

    def told():
        return json.loads(grid.store.value("SELECT body FROM incident_outbox"))["acknowledged_by"]

    grid.live([recording.block()], 20, step_s=2)
    run("incidents ack --who ann", grid.events[0].incident)
    assert "already acknowledged by ann" in run("incidents ack --who bob", grid.events[0].incident)
    grid.live([recording.block()], 30, step_s=2)
    assert (alerting(), told()) == ([True], "ann")  # its page may still be on the way
    grid.live([recording.block()], 145, step_s=5)
    assert alerting() == [False] and objects("incidents")[0]["acknowledged_by"] == "ann"
    grid.live([recording.block()], 170, step_s=5)
    assert (alerting(), told(), len(grid.pages)) == ([True], None, 2)


def test_both_survive_a_backup(grid, tmp_path_factory):
    grid.live([blackout(16, 10, 16)], 16, step_s=2)
    run("incidents ack --who ann", grid.events[0].incident)
    run("mute elm --for 8h")
    kept, copy = objects("status")[0]["mutes"], tmp_path_factory.mktemp("copy")
    run("backup", copy / "backup")
    (copy / "gridcls.toml").write_text((copy / "backup/gridcls.toml").read_text().replace('"."', '"state"'))
    run("restore", copy / "backup", "--config", copy / "gridcls.toml")
    assert objects("status --config", copy / "gridcls.toml")[0]["mutes"] == kept != []
    assert objects("incidents --config", copy / "gridcls.toml")[0]["acknowledged_by"] == "ann"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("mute elm --for 8", "such as 30m"),
        ("mute elm --for 0h", "from 1s"),
        ("mute elm --for 99w", "to 366d"),
        ("mute 'x*' --for 1h", "No source matches"),
        ("unmute elk", "No source 'elk' is muted"),
        ("unmute elm/line2", "muted with its device"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(grid, command, said):
    run("mute elm --for 1h")
    before = objects("status")[0]["mutes"]
    with pytest.raises(UserError, match=said):
        run(command)
    assert objects("status")[0]["mutes"] == before


def test_an_id_is_no_source_and_an_empty_id_is_no_incident(grid):
    grid.live([blackout(16, 10, 16)], 16, step_s=2)
    for given in (grid.events[0].id, grid.events[0].incident):
        with pytest.raises(UserError, match="takes a source's name"):
            run("mute --for 1h", given)
    with pytest.raises(UserError, match="No incident has the id"):
        run("incidents ack ''")
    assert objects("status")[0]["mutes"] == [] and objects("incidents")[0]["acknowledged_by"] is None


@pytest.mark.parametrize("acknowledged", [0, 1])
@pytest.mark.parametrize("alike", [True, False])
def test_a_merge_keeps_an_acknowledgement_only_for_the_same_emergency(
    tmp_path, monkeypatch, acknowledged, alike
):
    hub = open_hub(tmp_path)
    other = dip("oak", 10, 0.3) if alike else event("oak", "underfrequency", 16, 5, frequency_hz=59.0)
    monkeypatch.setattr("time.time_ns", lambda: at(20))
    apart = take(hub, dip("elm", 0, 0.3), other)
    incident_updates.acknowledge(hub.store, apart[acknowledged].id, "ann")
    monkeypatch.setattr("time.time_ns", lambda: at(220))  # both pages have gone out
    (merged,) = take(hub, *(dip("ash", start_s, 0.88) for start_s in (2.5, 5, 7.5)))
    assert merged.acknowledged_by == ("ann" if alike else None)
