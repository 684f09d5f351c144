"""One export of stations that differ in their channels, their lines and their rates."""

from collections import Counter

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from gridcls.cli.init import init
from gridcls.config.load import load
from gridcls.readers.files.recordings import read_files
from tests.readers.samples import stamps, write

TIMES = stamps(240, 60)


def three_phases(name, magnitude):
    return {
        f"{name}{phase}:{part}": value
        for phase, angle in zip("abc", (0, -120, 120), strict=True)
        for part, value in (("Magnitude", magnitude), ("Angle", angle))
    }


BUS = {"Freq": 60} | three_phases("V", 7620)
STATIONS = {
    "ASH": BUS | three_phases("Line1:I", 100) | three_phases("Line2:I", 200),
    "ELM": BUS | three_phases("Line2:I", 300) | three_phases("North:I", 400),
    "FIR": BUS | three_phases("South:I", 500) | three_phases("Line2:I", 600),
    "OAK": {"Freq": 60, "V1:Magnitude": 7620, "V1:Angle": 0, "I1:Magnitude": 700, "I1:Angle": 0},
}


@pytest.mark.parametrize(("form", "mark"), [("wide", ":"), ("wide", "."), ("wide", "_"), ("long", ":")])
def test_every_line_is_read_once_with_its_voltage_and_at_its_own_rate(tmp_path, monkeypatch, form, mark):
    noise = np.random.default_rng(0).normal(0, 0.001, len(TIMES))
    columns = {
        f"{station}:{name}".replace(":", mark): np.where(
            (station == "OAK") & (np.arange(len(TIMES)) % 2 == 1), np.nan, value + noise
        )
        for station, own in STATIONS.items()
        for name, value in own.items()
    }
    rows = [["time", *columns], *zip(TIMES, *columns.values(), strict=True)]
    if form == "long":
        cells = ([tag, *pair] for tag, own in columns.items() for pair in zip(TIMES, own, strict=True))
        rows = [["tag", "time", "value"], *cells]
    monkeypatch.chdir(tmp_path)
    app, path, rejected = typer.Typer(), write(tmp_path / "export.csv", rows), Counter()
    app.command()(init)
    assert CliRunner().invoke(app, [str(path)], catch_exceptions=False).exit_code == 0

    config, lines = load(), {}
    for block in read_files([path], config, rejected):
        first = dict(zip(block.channels or config.signal.channels, block.values[0].round(), strict=True))
        if (amperes := np.fmax(first.get("ia_mag", np.nan), first.get("i1_mag", np.nan))) > 0:
            assert 7620 in (first.get("va_mag"), first.get("v1_mag"))
            lines.setdefault(block.source, [block.source[:3], amperes, 0])[2] += len(block.time_ns)
    expected = zip(["ASH", "ASH", "ELM", "ELM", "FIR", "FIR", "OAK"], range(100, 800, 100), strict=True)
    assert sorted(lines.values()) == [[name, amps, 120 if name == "OAK" else 240] for name, amps in expected]
    assert not rejected
