"""A user's mistake gives a message with the remedy, a non-zero exit and no traceback."""

import subprocess
import sys

import pytest

from gridcls.signals.samples import Block
from gridcls.store.database import Store
from gridcls.stream.replay import replay
from tests.grids import PHASOR_CHANNELS, with_sag
from tests.sites import Site


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["status", "--config", "other.toml"], "gridcls init"),
        (["replay", "absent.csv"], "absent.csv"),
        (["evaluate", "absent.csv"], "absent.csv"),
        (["produce"], "either recordings or --simulate"),
        (["run", "--role", "boss"], "worker"),
        (["demo", "--folder", "."], "another --folder"),
    ],
)
def test_mistakes_are_explained(tmp_path, arguments, words):
    done = Site(tmp_path)(*arguments, ok=False)
    assert words in done.stderr
    assert not done.stdout


def test_help_loads_nothing_heavy():
    heavy = {"torch", "river", "kafka", "pyarrow"}
    code = f"import sys, gridcls.cli.main; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_status_shows_bad_data_by_source_and_names_as_text(tmp_path):
    site, block = Site(tmp_path, signal={"channels": PHASOR_CHANNELS}), with_sag().block()
    block.values[100:103, 0] = -9999
    with Store(site.settings) as store:
        replay(store, [Block("[red]\x1b[2Jelm", block.time_ns, block.values)], "run")
    shown = site("status", env={"COLUMNS": "120"}).stdout
    assert "[red]\\x1b[2Jelm" in shown
    assert "sentinel 3" in shown
    facts = site.json("status")
    assert (facts["events"], facts["daemon"], facts["sources"][0]["problems"]) == (1, None, {"sentinel": 3})
