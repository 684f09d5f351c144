import numpy as np
import pytest

from benchmarks.classifier import methods, report
from benchmarks.classifier.__main__ import main, measure
from benchmarks.classifier.datasets import Dataset


def test_a_run_sees_no_test_row_and_is_not_repeated(tmp_path, tones, monkeypatch, capsys):
    X, y = tones
    rows = np.tile(np.arange(60), (2, 1))
    np.savez(
        tmp_path / "tones.npz", X=X[..., None], y=y, test=rows >= 30, pool=rows < 30, labelled_2=rows < 6
    )
    tasks = []

    def always_zero(task):
        tasks.append(task)
        return lambda X: np.zeros(len(X), int)

    monkeypatch.setitem(methods.METHODS, "QUANT", always_zero)
    arguments = [str(tmp_path), "--methods", "QUANT", "--results", str(tmp_path / "results.jsonl")]
    main([*arguments, "--runs", "1"])
    main(arguments)
    assert [(len(task.X), (task.y >= 0).sum(), task.seed) for task in tasks] == [(30, 6, 0), (30, 6, 1)]
    assert "| QUANT | 16.7 | 16.7 | 2 |" in capsys.readouterr().out


def test_the_interval_is_that_of_a_paired_t_test():
    # Differences 1, 2, 3: a standard error of 0.577, and t = 4.303 at two degrees of freedom.
    assert report.difference({"a": {0: 51, 1: 72, 2: 93}}, {"a": {0: 50, 1: 70, 2: 90}}) == "+2.0 ± 2.5"


@pytest.mark.parametrize(("name", "setting", "least"), [("generator", "20", 0.72), ("wafer", "5pct", 0.9)])
def test_accuracy_on_real_windows_holds(data, name, setting, least):
    # Rounding alone, as on another processor, moves a single run by a point or two.
    dataset = Dataset(data / "windows" / f"{name}.npz")
    assert sum(measure(dataset, setting, run, "gridcls")["macro_f1"] for run in range(3)) / 3 >= least
