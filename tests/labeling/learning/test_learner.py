import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.simulated_site import settings_values
from gridcls.cli.status import describe_training
from gridcls.labeling.child_process import ChildProcess
from gridcls.labeling.learning.candidates import BusyError, training_lock
from gridcls.labeling.learning.fine_tune import train
from gridcls.labeling.learning.learner import Learner
from gridcls.labeling.learning.schedule import FIRST_BACKOFF_S, Schedule
from gridcls.reports import times
from gridcls.store import activations, labels, pool, versions
from tests.labeling.learning.trained import CLASSES, active, fill_pool, new_site, trained_site

HOUR, DAY = 3600, 86_400
LOCKS = Path("/proc/locks")


def wait_for(condition):
    for _ in range(15_000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it never happened")


def finish(learner, now):
    learner.tick(now)
    assert learner.training
    wait_for(lambda: learner.tick(now) or not learner.training)


def lock_is_held(store):
    try:
        with training_lock(store):
            return False
    except BusyError:
        return True


def has_locked(pid):
    """Seen from outside: taking the lock to look could turn the trainer away."""
    if not LOCKS.exists():
        pytest.skip("only Linux lists its locks")
    return any("FLOCK" in line and f" {pid} " in line for line in LOCKS.read_text().splitlines())


def test_labels_give_a_model_and_then_the_pool_moves_its_prototypes(tmp_path):
    site = new_site(tmp_path)
    learner = Learner(site.store)
    site.label(site.balanced(5, CLASSES))
    finish(learner, time.time())
    assert learner.fine_tunes == {"promoted": 1, "held": 0, "refused": 0, "insufficient": 0, "failed": 0}

    learner.observe(*site.run(1200), {"phasor": active(site)})
    learner.tick(time.time())
    assert len(pool.counts(site.store)) > 2
    assert not learner.training
    finish(learner, time.time() + HOUR)
    assert versions.active(site.store).kind == "prototypes"
    assert learner.fine_tunes["promoted"] == 1


def test_status_and_the_log_say_when_training_runs(tmp_path, caplog):
    site = new_site(tmp_path)
    learner, findings = Learner(site.store), site.balanced(2, CLASSES)

    def said():
        daemon = {"training": json.loads(json.dumps(learner.plans(time.time())))}
        return describe_training(daemon, "phasor", "Asia/Tokyo")

    assert said() == "next after 5 more labels"
    site.label(findings[:2])
    in_six_hours = times.moment(labels.given_at(site.store, 0) + 6 * HOUR * 10**9, "Asia/Tokyo", "seconds")
    assert said() == f"next at {in_six_hours}, or after 3 more labels"
    site.label(findings[2:])
    with caplog.at_level("INFO"):
        learner.tick(time.time())
    assert said().startswith("running since 20") and "Fine-tune started (phasor model)" in caplog.text
    learner.close()


def test_a_trainer_killed_in_mid_run_leaves_the_active_version_whole(tmp_path):
    site = trained_site(tmp_path)
    findings = site.balanced(2, CLASSES)
    windows = np.stack([finding.window for finding in findings])
    before = active(site).classifier.predict_proba(windows)
    site.label(findings)
    trainer = ChildProcess("fine_tune", site.store.settings, time.time())
    wait_for(lambda: has_locked(trainer.process.pid))
    trainer.process.send_signal(signal.SIGKILL)
    trainer.process.wait()

    assert trainer.outcome()[0] == "failed"
    assert [version.id for version in versions.every(site.store)] == ["v1"]
    assert np.array_equal(active(site).classifier.predict_proba(windows), before)
    assert not lock_is_held(site.store)


@pytest.mark.parametrize("step", ["os.fsync", "os.replace", "gridcls.store.activations._activate"])
def test_so_does_one_killed_while_it_saves(tmp_path, step):
    site = trained_site(tmp_path)
    before = versions.weights(site.store, "v1")
    code = f"""
import json, os, sys, gridcls.store.activations
from gridcls.config.load import validate
from gridcls.labeling.learning.candidates import submit
from gridcls.store import database, versions
store = database.Store(validate(json.loads(sys.argv[1])))
{step} = lambda *_: os.kill(os.getpid(), 9)
submit(store, versions.Draft(b"new", ["a"], "fine_tune", "v1", labels_seq=99))"""
    killed = subprocess.run([sys.executable, "-c", code, json.dumps(settings_values(tmp_path))])

    assert killed.returncode == -signal.SIGKILL
    assert versions.active_id(site.store) == "v1"
    assert versions.weights(site.store, "v1") == before
    assert [version.status for version in versions.every(site.store)[1:]] in ([], ["held"])


def test_the_trainer_runs_at_low_priority_and_dies_with_its_parent(tmp_path):
    site = trained_site(tmp_path)
    site.label(site.balanced(2, CLASSES))
    code = """
import json, sys
from gridcls.config.load import validate
from gridcls.labeling.child_process import ChildProcess
trainer = ChildProcess("fine_tune", validate(json.loads(sys.argv[1])), 0)
print(trainer.process.pid, flush=True)
input()"""
    command = [sys.executable, "-c", code, json.dumps(settings_values(tmp_path, niceness=1))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        wait_for(lambda: has_locked(pid))
        assert os.getpriority(os.PRIO_PROCESS, pid) == min(19, os.getpriority(os.PRIO_PROCESS, 0) + 1)
        parent.kill()
    wait_for(lambda: not lock_is_held(site.store))
    assert len(versions.every(site.store)) == 1


def test_a_failure_is_counted_and_waited_out_for_longer_each_time(tmp_path):
    site = trained_site(tmp_path, timeout_s=1)
    site.label(site.balanced(2, CLASSES))
    learner, now = Learner(site.store), time.time()
    for failures in (1, 2):
        learner.tick(now)
        assert learner.training
        learner.tick(now + 2)
        assert (learner.training, learner.last_failed, learner.fine_tunes["failed"]) == (
            False,
            True,
            failures,
        )
        now += 2 + failures * FIRST_BACKOFF_S
        learner.tick(now - 1)
        assert not learner.training
    learner.tick(now)
    learner.close()
    assert not learner.training


def test_a_training_by_hand_is_no_failure(tmp_path):
    site = trained_site(tmp_path)
    site.label(site.balanced(2, CLASSES))
    learner = Learner(site.store)
    with training_lock(site.store):
        finish(learner, time.time())
    assert not any(learner.fine_tunes.values())


def test_enough_labels_start_a_fine_tune_once_they_have_settled(tmp_path):
    site = trained_site(tmp_path, settle_s=600)
    schedule, findings = Schedule(site.store), site.run(600)[0]
    site.label(findings[:4])
    assert schedule.due(time.time() + 601) is None
    site.label(findings[4:5])
    assert schedule.due(time.time()) is None
    assert schedule.due(time.time() + 601) == "fine_tune"


def test_fewer_labels_are_tried_periodically_but_not_for_ever(tmp_path):
    site = trained_site(tmp_path)
    assert Schedule(site.store).due(time.time() + DAY) is None
    site.label(site.run(600)[0][:1])
    for _ in range(2):
        assert Schedule(site.store).due(time.time()) is None
        assert Schedule(site.store).due(time.time() + DAY) == "fine_tune"
        assert train(site.store).result == "insufficient"
    assert Schedule(site.store).due(time.time() + DAY) is None


def test_the_daemon_does_not_retrain_what_was_rolled_back(tmp_path):
    site = trained_site(tmp_path)
    activations.rollback(site.store, "test")
    assert Schedule(site.store).due(time.time() + DAY) is None
    site.label(site.run(600)[0][:5])
    assert Schedule(site.store).due(time.time()) == "fine_tune"


def test_prototypes_wait_their_hour_across_restarts_and_need_a_changed_pool(tmp_path):
    site = trained_site(tmp_path)
    assert Schedule(site.store).due(time.time() + HOUR) is None
    fill_pool(site, 600)
    schedule = Schedule(site.store)
    assert schedule.due(time.time()) is None
    assert schedule.due(time.time() + HOUR) == "prototypes"
    schedule.ended("prototypes", "refused", time.time() + HOUR)
    assert schedule.due(time.time() + DAY) is None


def test_learning_can_be_switched_off(tmp_path):
    site = trained_site(tmp_path, enabled=False)
    learner = Learner(site.store)
    findings, quiet = site.run(600)
    site.label(findings[:6])
    learner.observe(findings, quiet, {"phasor": active(site)})
    learner.tick(time.time() + DAY)
    assert not learner.training
    assert pool.counts(site.store) == {}
