"""Devices that differ from the config in rate, nominal frequency, channels or kind."""

from dataclasses import replace

import numpy as np
import pytest

from gridcls import wire
from gridcls.signals.samples import SECOND, Block
from gridcls.stream.detect.engine import Engine, compacted
from gridcls.stream.detect.source import Source
from tests.grids import Recording, Result, found, run, seconds, with_sag

FLEET = Recording(1).settings()
POSITIVE = ("v1_mag", "v1_ang", "i1_mag", "i1_ang", "freq")


def own(recording):
    return replace(recording.block(), channels=tuple(recording.channels))


def positive_sequence(recording):
    block = recording.block()
    return replace(block, values=block.values[:, [0, 1, 6, 7, 12]], channels=POSITIVE)


def learnt(config, *blocks):
    engine = Engine(config)
    engine.feed(blocks)
    health = engine.sources["elm"].health
    return health.signal_kind, health.rate_hz, health.nominal_hz, health.triggered


@pytest.mark.parametrize("to_the_millisecond", [False, True])
@pytest.mark.parametrize(
    ("rate", "nominal"), [(10, 50), (12, 60), (25, 50), (30, 50), (50, 50), (60, 60), (120, 60), (240, 60)]
)
def test_a_pmu_gives_the_events_of_a_config_of_its_own(rate, nominal, to_the_millisecond):
    recording = with_sag(rate=rate, nominal=nominal)
    recording.frequency[recording.at(20, 23)] -= 0.8
    block = own(recording)
    if to_the_millisecond:
        block.time_ns = block.time_ns // 10**6 * 10**6
    result = run(FLEET, block)
    assert result.names == ["sag", "underfrequency"] and result.objects == found(recording).objects
    assert not result.problems and result.accepted == 30 * rate
    assert learnt(FLEET, block) == ("phasor", rate, nominal, False)


@pytest.mark.parametrize(
    ("rate", "nominal"), [(400, 50), (1000, 60), (7680, 60), (8000, 50), (30707.244, 60)]
)
def test_a_recorder_beside_pmus_gives_the_events_of_a_config_of_its_own(rate, nominal):
    recording = with_sag(0.7, 0.2, 0.3, kind="waveform", rate=rate, nominal=nominal)
    result, (alone,) = run(FLEET, own(recording)), found(recording).events
    (event,) = result.events
    assert not result.problems and event.name == "sag"
    assert event.measures["residual_pu"] == pytest.approx(alone.measures["residual_pu"], abs=1e-3)
    assert abs(event.start_ns - alone.start_ns) < SECOND / 100
    assert {finding.signal_kind for finding in result.findings} == {"waveform"}
    assert result.findings[-1].window.shape == (512, 8)
    assert result.findings[-1].capture.signal.nominal_frequency_hz == nominal


@pytest.mark.parametrize("channels", [FLEET.signal.channels, [*FLEET.signal.channels, *POSITIVE[:4]]])
def test_a_positive_sequence_pmu_is_read_beside_three_phase_ones(channels):
    config = Recording(1).settings(signal={"channels": channels})
    result = run(config, positive_sequence(with_sag(residual=0.47)))
    (event,) = result.events
    assert (event.measures["phases"], round(event.measures["residual_pu"], 2)) == (["1"], 0.47)
    assert (
        not result.problems
        and np.nanmin(result.findings[-1].window[:, [0, *[14][: len(channels) > 14]]]) < 4000
    )


@pytest.mark.parametrize("filler", [0, -9999])
def test_phases_that_an_export_fills_in_are_not_read(filler):
    block = positive_sequence(with_sag())
    values = np.hstack([block.values, np.full((900, 3), filler, np.float32)])
    block = replace(block, values=values, channels=(*POSITIVE, "va_mag", "vb_mag", "vc_mag"))
    assert run(FLEET, block).names == ["sag"]


def test_a_quantity_that_the_config_leaves_out_stays_out():
    recording = Recording(30)
    recording.current[recording.at(10, 30)] = 3
    assert found(recording).names == ["unknown"]
    assert not run(recording.settings(signal={"channels": ["va_mag", "freq"]}), own(recording)).events


def test_a_sources_own_settings_outrank_its_samples():
    recording = with_sag(nominal=50)
    config = Recording(1).settings(
        sources={"elm": {"nominal_frequency_hz": 60, "channels": ["vb_mag", "freq"]}}
    )
    assert [event.conditions for event in run(config, own(recording)).events] == [["underfrequency"]]


def test_the_samples_outrank_a_header():
    block = replace(own(with_sag(0.7, 0.2, 0.3, kind="waveform", rate=3840)), nominal_hz=50, rate_hz=4000)
    assert learnt(FLEET, block) == ("waveform", 3840, 60, True)


def test_a_collapse_to_50_hz_is_no_other_grid():
    recording = Recording(60)
    recording.frequency[recording.at(10, 60)] = 50
    block = recording.block()
    lossy = block.rows(np.r_[0:600, 600:1800:2])
    assert learnt(FLEET, lossy)[2] == 60 and run(FLEET, lossy).events[-1].name == "underfrequency"


@pytest.mark.parametrize("kind", ["phasor", "waveform"])
def test_a_line_that_starts_dead_shows_its_grid_when_it_comes_alive(kind):
    recording = with_sag(12, 9, 9.5, kind=kind, nominal=50, rate=30 if kind == "phasor" else 1600)
    recording.voltage[recording.at(0, 3)] = recording.current[recording.at(0, 3)] = 0
    block = own(recording)
    if kind == "phasor":
        block.values[:90, 12] = 65.536
    assert run(FLEET, block).names == ["sag"] and learnt(FLEET, block)[2] == 50


def test_a_generator_that_passes_50_hz_ends_on_its_own_grid():
    recording = Recording(40)
    recording.frequency[:600] = np.linspace(49.5, 60, 600)
    assert learnt(FLEET, recording.block())[2] == 60


def joined(*recordings):
    blocks, start_ns = [], 0
    for recording in recordings:
        block = recording if isinstance(recording, Block) else own(recording)
        blocks.append(replace(block, time_ns=block.time_ns + start_ns))
        start_ns += round((block.time_ns[-1] - block.time_ns[0]) / SECOND) * SECOND
    return blocks


@pytest.mark.parametrize("rate", [10, 25, 60])
def test_a_new_rate_is_followed_and_the_reference_voltage_kept(rate):
    blocks = joined(Recording(20), with_sag(40, 0, 20, rate=rate))
    assert learnt(FLEET, *blocks)[1] == rate
    last = run(FLEET, *blocks).events[-1]
    assert last.name == "sag" and seconds(last.end_ns) == pytest.approx(40, abs=0.2)


def test_a_pmu_that_loses_its_phases_is_read_in_its_positive_sequence():
    result = run(FLEET, *joined(Recording(20), positive_sequence(with_sag())))
    assert result.names == ["sag"] and seconds(result.events[0].start_ns) == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("lost", [0.05, 0.3, 0.5])
def test_lost_frames_are_no_other_rate(lost):
    block = Recording(120).block()
    engine = Engine(FLEET)
    for second in np.array_split(np.flatnonzero(np.random.default_rng(1).random(3600) > lost), 60):
        engine.feed([block.rows(second)])
        assert engine.sources["elm"].health.rate_hz in (None, 30)


def test_a_slow_logger_is_read_at_its_own_pace():
    result = run(FLEET, own(with_sag(300, 200, 220, rate=0.5)))
    assert result.names == ["sag"] and not result.problems and not result.samples


def test_a_waveform_that_never_pauses_is_no_recorder():
    block = own(Recording(62, kind="waveform", rate=480))
    assert learnt(FLEET, block.rows(slice(0, 20_000)))[3] and not learnt(FLEET, block)[3]
    assert not run(FLEET, block).problems


def test_a_waveform_too_slow_to_read_is_counted():
    result = run(FLEET, own(Recording(10, kind="waveform", rate=100)))
    assert result.problems == {"wrong_rate": 1000} and not result.accepted


@pytest.mark.parametrize(
    ("kind", "rate", "nominal"),
    [("phasor", 25, 50), ("phasor", 120, 60), ("waveform", 800, 50), ("waveform", 15_360, 60)],
)
def test_the_model_sees_the_same_window_from_any_device(kind, rate, nominal):
    def window(**device):
        recording = Recording(12 if kind == "phasor" else 0.5, kind=kind, **device)
        recording.noise = 0
        params = Engine(Recording(1, kind=kind).settings()).params
        own = params.of(
            type(params.device)(kind, recording.rate, recording.nominal, params.device.channels, False)
        )
        turns = recording.seconds * (recording.nominal / 8 if kind == "waveform" else 0.25)
        recording.voltage[:, 0] = 1 - 0.4 * np.sin(np.pi * turns) ** 2
        block = recording.block()
        if kind == "waveform":  # both start at the same point on the wave
            angles = 2 * np.pi * (recording.nominal * recording.seconds[:, None] - np.arange(3) / 3)
            block.values[:, :3] = 11_000 * recording.voltage * np.cos(angles)
        return own.common_form(block.values[None, : own.window])[0]

    usual, other = window(), window(rate=rate, nominal=nominal)
    columns = [0, 1, 2] if kind == "waveform" else [0, 1, 2, 12]
    assert (
        np.abs(other - usual)[:-2, columns].max(0) <= 0.01 * np.abs(usual[:, columns]).max(0) + 1e-3
    ).all()


@pytest.mark.parametrize("seed", range(4))
def test_batching_and_restarts_change_nothing(seed):
    rng = np.random.default_rng(seed)
    dead = with_sag(20, 14, 15, nominal=50, rate=25)
    dead.voltage[:100] = 0
    record = with_sag(1, 0.3, 0.4, kind="waveform", rate=1000, nominal=50)
    stages = [dead, with_sag(20, rate=60, nominal=50), positive_sequence(with_sag(20, nominal=50))]
    blocks = joined(*stages, record, Recording(5, nominal=50))
    blocks[0].values[:100, 12] = 0
    expected, engine, result = run(FLEET, *blocks), Engine(FLEET), Result()
    for block in blocks:
        for rows in np.split(np.arange(len(block.time_ns)), np.sort(rng.integers(0, len(block.time_ns), 25))):
            result.add(engine.feed([block.rows(rows)]))
            if rng.random() < 0.3:
                saved, engine = wire.pack(compacted(engine.sources)), Engine(FLEET)
                engine.sources = wire.unpack(saved, dict[str, Source])
    result.add(engine.finish())
    assert expected.names == ["sag"] * 4
    assert (result.objects, result.problems) == (expected.objects, expected.problems)


def test_a_source_that_turns_continuous_keeps_its_trend_beside_one_that_already_is():
    recording = Recording(110)
    recording.frequency -= np.clip((recording.seconds - 77) * 0.02, 0, 0.12)
    block = recording.block()
    blocks = [
        Recording(5, source="oak").block(),
        replace(block.rows(recording.at(0, 80)), triggered=True),
        replace(block.rows(recording.at(80, 110)), triggered=False),
    ]
    engine, together = Engine(FLEET), Result()
    together.add(engine.feed(blocks))
    together.add(engine.finish())
    assert together.objects == run(FLEET, *blocks).objects
    assert [seconds(event.start_ns) for event in together.events] == [pytest.approx(77, abs=0.5)]
