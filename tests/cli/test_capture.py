"""Exported COMTRADE, read by the `comtrade` library and replayed."""

from collections import Counter
from pathlib import Path

import comtrade
import numpy as np
import pytest

from gridcls.cli.init import init
from gridcls.config.load import load
from gridcls.errors import UserError
from gridcls.readers.files.recordings import read_files
from gridcls.records import Capture
from gridcls.signals.samples import SECOND
from gridcls.signals.signal import Signal
from gridcls.store import captures, events
from gridcls.store.database import Store
from gridcls.stream.detect.engine import Engine
from gridcls.stream.replay import replay, reports
from tests.cli.operator_commands import run
from tests.grids import Recording, with_sag
from tests.labeling.stocked import SIGNAL, add_event, open_store, recorded
from tests.wide_area import swing


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(tmp_path, input__angle_unit="rad", input__scale__va_mag=1000) as opened:
        yield opened


def signal_section(settings):
    return f'[signal]\nkind = "phasor"\nsample_rate_hz = 30\nchannels = {settings.signal.channels}'


def read(name, settings):
    return list(read_files([Path(name)], settings, Counter()))


def replayed(names, settings):
    blocks = read_files(list(map(Path, names)), settings, Counter())
    return {one.event.id: one.event for done in reports(Engine(settings), blocks) for one in done.findings}


@pytest.mark.parametrize("name", ["out.cfg", "OUT.CFG", "out.cff"])
def test_phasors_keep_every_value_their_gaps_their_stat_and_any_name(store, name):
    signal, source = Signal("phasor", 30, 60, [*SIGNAL.channels, "stat"]), "Süd, 100%/bay\n2"
    event, values = add_event(store, 0, source=source), np.pad(recorded("fault_lg", 0), [(0, 0), (0, 1)])
    values[10, 0], values[20:23], values[30:33, -1] = np.nan, np.nan, 0x2800
    captures.save(store, event.id, values, Capture(event.start_ns - 2 * SECOND, values.copy(), signal))
    run("events capture", event.id, name)
    record = comtrade.load(name, use_numpy_arrays=True)
    assert (record.analog_channel_ids, record.frequency) == (list(SIGNAL.channels), 60)
    np.testing.assert_array_equal(np.transpose(record.analog), values[:, :-1])
    np.testing.assert_array_equal(2 ** np.arange(16) @ record.status, np.nan_to_num(values[:, -1]))
    assert (record.trigger_time, record.time[30]) == (2, 1) and event.incident in record.hdr
    (block,) = read(name, store.settings)
    assert (block.source, block.channels, block.time_ns[60]) == (source, signal.channels, event.start_ns)
    np.testing.assert_array_equal(block.values, values)


@pytest.mark.parametrize(
    "signal",
    [
        Signal("waveform", 1600, 50, ["vab", "vbc", "ia", "in", "trip", "breaker"]),
        Signal("phasor", 1 / 15, 50, ["va_mag", "v1_mag", "i1_mag", "freq"]),
    ],
)
def test_a_source_keeps_its_own_rate_and_channels_with_contacts_as_status(store, signal):
    values = 50 + np.random.default_rng(0).normal(size=(400, len(signal.channels))).astype(np.float32)
    if contacts := signal.columns("trip", "breaker"):
        values[:, contacts] = np.transpose([np.arange(400) > 100, np.arange(400) < 200])
    event = add_event(store, 0)
    captures.save(store, event.id, values, Capture(event.start_ns, values.copy(), signal))
    run("events capture", event.id, "out.cfg")
    record = comtrade.load("out.cfg", use_numpy_arrays=True)
    np.testing.assert_array_equal(np.transpose([*record.analog, *record.status]), values)
    assert (record.cfg.sample_rates, record.status_count) == ([[signal.sample_rate_hz, 400]], len(contacts))
    (block,) = read("out.cfg", store.settings)
    assert (block.channels, block.rate_hz, block.nominal_hz) == (signal.channels, signal.sample_rate_hz, 50)
    np.testing.assert_array_equal(block.values, values)


def test_an_incident_is_a_record_for_each_source_the_worst_first_and_replays_whole(store):
    near, far = with_sag(30, 10, 10.3, 0.3), Recording(30, source="oak")
    near.voltage[near.at(15, 15.3)], far.voltage[far.at(10, 10.3)] = 0.4, 0.8
    settings = near.settings(store={"path": store.path.parent / "own"})
    with Store(settings) as own:
        replay(own, [far.block(), near.block()], "run")
        stored = {event.id: event for event in events.select(own, events.Filter())}
    (incident,) = {event.incident for event in stored.values()}
    Path("own.toml").write_text(f'store.path = "own"\n{signal_section(settings)}')
    Path("out-2.dat").write_text("kept")
    with pytest.raises(UserError, match=r"out-2\.dat exists"):
        run("events capture --config own.toml", incident, "out.cfg")
    assert not Path("out.cfg").exists()
    run("events capture --config own.toml --force", incident, "out.cfg")
    files = sorted(Path().glob("*.cfg"), reverse=True)
    assert [comtrade.load(str(one)).station_name for one in files] == ["elm", "oak"]
    again = replayed(files, settings)
    assert again.keys() == stored.keys() and len(again) == 3
    assert all(again[one].lowest_pu == pytest.approx(stored[one].lowest_pu, abs=0.002) for one in again)


def missed_on_replay(settings, blocks, most=6):
    """The events of a recording, and those of them that their own exported record does not give again."""
    with Store(settings) as store:
        replay(store, blocks, "run")
        stored, missed = list(events.select(store, events.Filter()))[:most], []
    for event in stored:
        run("events capture", event.id, f"{event.id}.cfg")
        again = replayed([f"{event.id}.cfg"], settings).get(event.id)
        missed += [event] * (not again or again.conditions != event.conditions)
    return stored, missed


@pytest.mark.parametrize(
    ("recording", "least"),
    [("files/comtrade", 5), ("streams/generator/learn.parquet", 5), ("streams/wide-area/britain.parquet", 1)],
)
def test_real_events_replay_to_the_same_id_and_conditions(data, tmp_path, monkeypatch, recording, least):
    monkeypatch.chdir(tmp_path)
    init([data / recording])
    settings = load()
    stored, missed = missed_on_replay(settings, read(data / recording, settings))
    assert len(stored) >= least and missed == []


def test_a_slow_event_and_a_mere_step_have_enough_before_them_to_be_found_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    swinging, stepping = Recording(130), Recording(40, source="oak")
    swinging.frequency += swing(swinging.seconds, 1.1, 0.004, 60, 110)
    stepping.frequency[stepping.at(20.5, 21)] += 0.06
    settings = swinging.settings(store={"path": tmp_path / "gridcls-state"})
    Path("gridcls.toml").write_text(signal_section(settings))
    stored, _ = missed_on_replay(settings, [swinging.block(), stepping.block()])
    assert [event.conditions for event in stored] == [[], ["oscillation"]]
    for event in stored:
        (again,) = replayed([f"{event.id}.cfg"], settings).values()
        assert again.conditions == event.conditions and abs(again.start_ns - event.start_ns) < SECOND
