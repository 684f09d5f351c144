"""One trained state folder, of which each test gets a copy, because training is the slow part."""

import copy
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.simulated_site import Site, open_store
from gridcls.labeling.learning.fine_tune import train
from gridcls.labeling.learning.pool import admit, update_prototypes
from gridcls.signals.simulator.fleet import Fleet
from gridcls.store import versions

# Each shows plainly within a window, as a small loss of generation does not.
CLASSES = ("capacitor_switching", "fault_lg", "line_trip", "motor_start")
# Any confidence admits, so that the tests hold however the classifier is calibrated.
QUICK = {"gate": {"folds": 2}, "pool": {"confidence": 0.3}, "niceness": 0, "settle_s": 0}


def new_site(folder, **learning):
    fleet = Fleet(sources=4, seed=1, weights=dict.fromkeys(CLASSES, 1))
    return Site(open_store(folder, **QUICK | learning), fleet)


@functools.cache
def _original():
    folder = tempfile.TemporaryDirectory()
    site = new_site(Path(folder.name))
    with site.store:
        site.label(site.balanced(5, CLASSES))
        told = []
        outcome = train(site.store, lambda stage, done: told.append(done))
    return folder, site.fleet, outcome, told


def first_training():
    """Its outcome, and what it told of its progress."""
    return _original()[2:]


def trained_site(folder, **learning):
    """With 20 labels in 4 classes, and v1 active."""
    original, fleet, outcome, _ = _original()
    assert outcome.result == "promoted", outcome.reason
    shutil.copytree(original.name, folder, dirs_exist_ok=True)
    return Site(open_store(folder, **QUICK | learning), copy.deepcopy(fleet))


def active(site):
    return versions.load(site.store, versions.active_id(site.store))


def fill_pool(site, duration_s=1200):
    findings, quiet = site.run(duration_s)
    admit(site.store, active(site), findings, quiet)
    return findings


def move_prototypes(site):
    """Makes a prototype update, and returns its outcome with the windows that it was made from."""
    windows = np.stack([finding.window for finding in fill_pool(site)])
    return update_prototypes(site.store), windows
