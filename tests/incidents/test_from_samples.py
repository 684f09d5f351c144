"""Whole disturbances, from the samples of several sources to their incidents."""

import numpy as np
import pytest

from gridcls.store import events, incidents
from gridcls.store.database import Store
from gridcls.stream.replay import replay
from tests.grids import Recording
from tests.sites import Site


def fleet(length_s, count):
    return [Recording(length_s, source=f"pmu-{number}", seed=number) for number in range(count)]


def found(folder, grid):
    with Store(grid[0].settings(store={"path": folder}, learning={"enabled": False})) as store:
        replay(store, [recording.block() for recording in grid], "run")
        return list(incidents.select(store, events.Filter()))


def moves(recording, seconds, hertz):
    recording.frequency += np.interp(recording.seconds, seconds, hertz)


def test_a_fault_that_trips_a_generator_is_one_incident_and_no_page(tmp_path):
    grid = fleet(150, 4)
    for late_s, recording in enumerate(grid):
        moves(recording, [61 + late_s / 2, 72, 100], [0, -0.09, -0.05])
    grid[1].voltage[grid[1].at(60, 60.1), 0] = 0.6
    (incident,) = found(tmp_path, grid)
    assert (incident.conditions, incident.severity) == (["sag", "frequency_drop"], "warning")
    assert (incident.first_source, len(incident.ranked)) == ("pmu-1", 4)


@pytest.mark.parametrize("island_hz", [0.3, -0.3, -0.8])
@pytest.mark.parametrize("rest_hz", [0, -0.04])
def test_two_sources_that_keep_another_frequency_are_an_island(tmp_path, island_hz, rest_hz):
    grid = fleet(180, 5)
    for number, recording in enumerate(grid):
        moves(recording, [60, 66], [0, island_hz if number < 2 else rest_hz])
    (incident,) = found(tmp_path, grid)
    assert (incident.name, incident.island, incident.severity) == ("island", ["pmu-0", "pmu-1"], "critical")


@pytest.mark.parametrize("dead_pu", [1, 0.001], ids=["bus-side VTs", "line-side VTs"])
def test_a_reclosing_sequence_is_one_incident_however_long_its_dead_times(tmp_path, dead_pu):
    line, neighbour = grid = fleet(260, 2)
    for fault_s, reclose_s in ((20, 21), (21, 60), (60, 230), (230, 260)):
        fault, dead = line.at(fault_s, fault_s + 0.1), line.at(fault_s + 0.1, reclose_s)
        line.voltage[fault, 0], line.current[fault, 0], neighbour.voltage[fault, 0] = 0.55, 8, 0.85
        line.voltage[dead], line.current[dead] = dead_pu, 0.001
    (incident,) = found(tmp_path, grid)
    assert (incident.ranked[0].source, len(incident.ranked), incident.measures["fault_phases"]) == (
        "pmu-0",
        2,
        "AG",
    )


def test_a_large_loss_of_generation_is_no_island(tmp_path):
    grid = fleet(180, 5)
    for number, recording in enumerate(grid):
        since_s = np.maximum(recording.seconds - 60, 0)
        recording.frequency += 0.03 * (number - 2) * np.sin(4 * since_s) * np.exp(-since_s / 3)
        moves(recording, [60, 67, 90], [0, -0.35, -0.15])
    assert [(one.island, one.severity, len(one.ranked)) for one in found(tmp_path, grid)] == [
        ([], "warning", 5)
    ]


def test_a_dip_that_all_see_is_no_part_of_an_undervoltage_at_one(tmp_path):
    grid = fleet(700, 2)
    grid[0].voltage *= np.interp(grid[0].seconds, [20, 420], [1, 0.87])[:, None]
    for recording in grid:
        recording.voltage[recording.at(600, 600.1), 0] *= 0.7
    assert [(one.name, len(one.ranked)) for one in found(tmp_path, grid)] == [("undervoltage", 1), ("sag", 2)]


def test_a_real_forced_oscillation_is_one_incident(data, tmp_path):
    recording, site = data / "streams" / "wide-area" / "new-england.parquet", Site(tmp_path)
    (tmp_path / "gridcls.toml").unlink()
    site("init", recording)
    site("replay", recording)
    incident = site.json("incidents")
    assert (incident["class"], incident["state"]) == ("oscillation", "closed")
    assert incident["mode_hz"] == pytest.approx(1.13, abs=0.02) and incident["sources"] >= 18
