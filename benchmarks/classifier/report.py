"""Markdown tables of recorded runs."""

from collections import defaultdict

import numpy as np
from scipy import stats

OURS = "gridcls"


def table(records: list[dict], methods: list[str]) -> str:
    """Mean macro-F1 of each setting, and each method's difference from ours on the runs that both have."""
    scores: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for record in records:
        scores[record["method"]][_setting(record)][record["run"]] = 100 * record["macro_f1"]
    settings = list(dict.fromkeys(map(_setting, records)))
    rows = [["", *settings, "mean", "runs", "against gridcls (95 %)"], ["---"] * (len(settings) + 4)]
    for method in filter(scores.__contains__, methods):
        own = scores[method]
        means = [np.mean(list(own[setting].values())) if setting in own else np.nan for setting in settings]
        runs = "/".join(map(str, sorted({len(runs) for runs in own.values()})))
        against = difference(own, scores[OURS]) if method != OURS and OURS in scores else ""
        rows.append([method, *(f"{value:.1f}" for value in [*means, np.mean(means)]), runs, against])
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def difference(scores: dict[str, dict[int, float]], others: dict[str, dict[int, float]]) -> str:
    """The mean over settings of paired differences. Its interval covers the draw of labels and seeds."""
    pairs = [
        [score - others[setting][run] for run, score in runs.items() if run in others[setting]]
        for setting, runs in scores.items()
        if setting in others
    ]
    if not pairs or min(map(len, pairs)) < 2:
        return ""
    mean = np.mean([np.mean(pair) for pair in pairs])
    variances = np.array([np.var(pair, ddof=1) / len(pair) + 1e-12 for pair in pairs])
    freedom = variances.sum() ** 2 / (variances**2 / [len(pair) - 1 for pair in pairs]).sum()  # Welch
    return f"{mean:+.1f} ± {stats.t.ppf(0.975, freedom) * variances.sum() ** 0.5 / len(pairs):.1f}"


def costs(records: list[dict], methods: list[str]) -> str:
    names = list(dict.fromkeys(record["dataset"] for record in records))
    rows = [["slowest fit, s / median prediction, µs", *names], ["---"] * (len(names) + 1)]
    for method in methods:
        row = [method]
        for name in names:
            own = [record for record in records if (record["method"], record["dataset"]) == (method, name)]
            fit_s, predict_s = ([record[key] for record in own] for key in ("fit_s", "predict_s_per_window"))
            row.append(f"{max(fit_s):.1f} / {1e6 * np.median(predict_s):.0f}" if own else "")
        rows.append(row)
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def _setting(record: dict) -> str:
    return f"{record['dataset']} {record['setting']}"
