import io
import os
import subprocess
import sys

from gridcls.text import print_any_text
from tests.readers.samples import stamps, write

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_accents_in_a_files_name_and_in_an_option_are_understood_and_shown(tmp_path):
    write(tmp_path / "Älder.csv", [["tïme", "va_mag"], *([time, 7620 + time % 7] for time in stamps(60))])
    command = [sys.executable, "-m", "gridcls", "init", "Älder.csv", "--time", "tïme"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | ASCII, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert r"1 source: '\xc4lder'" in done.stdout.decode("ascii")
    assert 'time = "tïme"' in (tmp_path / "gridcls.toml").read_text(encoding="utf-8")


def test_a_plot_keeps_its_shape(monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    print_any_text()
    print("1┤⠀⠉⠀ ━─")
    assert sys.stdout.buffer.getvalue() == b"1+ *  =-\n"
