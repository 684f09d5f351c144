"""The code that a contender runs: this working tree, or a commit of its history."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "c62bf6f"
_TRAIN = """
from pathlib import Path
from sys import argv
from benchmarks.chaos import install
from gridcls.config.load import load
from tests.models import simulated_model
install(load(Path(argv[1])), simulated_model())
"""


def extract(commit, folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", "--end-of-options", commit], capture_output=True)
    if archive.returncode:
        raise SystemExit(
            f"This clone has no commit {commit} to compare with ({archive.stderr.decode().strip()}). "
            "Fetch its history with `git fetch --unshallow`, name another with --against, or use --alone."
        )
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder.resolve()


def python(root, *arguments, **options):
    """Starts an interpreter that imports from `root`, whichever gridcls is installed."""
    env = os.environ | {"PYTHONPATH": str(root)}
    return subprocess.Popen([sys.executable, "-P", *arguments], cwd=root, env=env, text=True, **options)


def train(root, site):
    """Gives the site the default model of the code in `root`, trained by that code."""
    if python(root, "-c", _TRAIN, site.folder / "gridcls.toml").wait():
        raise SystemExit(f"The code in {root} could not train its model.")
