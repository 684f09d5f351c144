"""The calm hops of an event are passed over, which must change nothing."""

from dataclasses import asdict

import pytest

from gridcls.config.load import validate
from gridcls.signals.simulator.fleet import Fleet, default_signal
from gridcls.stream.detect.tracker import Tracker
from tests.grids import run


@pytest.mark.parametrize(("kind", "seconds", "interval_s"), [("phasor", 40, 6), ("waveform", 4, 0.5)])
def test_reading_them_frame_by_frame_gives_the_same_events(monkeypatch, kind, seconds, interval_s):
    fleet = Fleet(default_signal(kind), sources=4, interval_s=interval_s, independent=True)
    settings = validate({"signal": asdict(fleet.signal), "model": {"base": False}})
    blocks, passed_over, judge = list(fleet.blocks(seconds, seconds)), [], Tracker._is_aftermath

    def counted(*arguments):
        passed_over.append(judge(*arguments))
        return passed_over[-1]

    monkeypatch.setattr(Tracker, "_is_aftermath", counted)
    found = run(settings, *blocks).objects
    monkeypatch.setattr(Tracker, "_is_aftermath", lambda *_: False)
    assert len(found) > 10 and sum(passed_over) > 5
    assert found == run(settings, *blocks).objects
