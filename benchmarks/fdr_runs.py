"""Analyse each simulated study, and keep the records so that a run can be resumed or extended."""

import warnings

import numpy as np
import pandas as pd
from fdr_studies import BLOCKS, grid, scenarios
from joblib import Parallel, delayed
from timing import WORK

import sklearn_gwas as sg
from sklearn_gwas import metrics

TARGETS = (0.05, 0.1, 0.2)
FILTERS = {
    "variant": {},
    "group": {"level": "group"},
    "paper": {"decoys": "all"},
}


def judge(case, seed):
    """One record for each filter and target."""
    options = {"n_reference": case.panel.n_samples} | case.options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sg.DataWarning)
        data = sg.SummaryData(case.sumstats, case.panel, **options)
    knockoffs = sg.GhostKnockoffSampler(random_state=seed).fit_transform(data)
    importances = sg.SummaryLassoBASIL().fit_transform(knockoffs)
    rows, groups = data.variants["panel_index"].to_numpy(), importances.groups
    causal = case.causal[rows]
    true = causal if case.tagging is None else causal | case.tagging[rows]
    report = data.report
    facts = {
        "touched": len(report.changed) / len(rows),
        "confounding": report.confounding,
        "marginal_fdp": metrics.false_discovery_proportion(
            metrics.marginal_sets(data)[0], true, groups
        ),
    }
    for name, parameters in FILTERS.items():
        fitted = sg.KnockoffFilter(**parameters).fit(importances)
        for target in TARGETS:
            selected = fitted.get_support(fdr=target)
            false = metrics.false_discovery_proportion(
                selected, true, groups, by_group=name == "group"
            )
            found = metrics.power(selected, causal, groups)
            outcome = {"filter": name, "target": target, "fdp": false, "power": found}
            yield case.labels | facts | outcome


def _part(ld, block_size, round_number):
    path = WORK / "fdr" / f"{ld}-{block_size}-{round_number}.csv"
    if not path.exists():
        cases = grid(ld, block_size, round_number) if block_size else scenarios(ld, round_number)
        seeds = np.random.default_rng(round_number)
        records = [record for case in cases for record in judge(case, seeds)]
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(records).assign(round=round_number).to_csv(path, index=False)
    return pd.read_csv(path)


def run(n_rounds, n_jobs=1):
    """The records of so many rounds. Delete ``benchmarks/work/fdr`` to start afresh."""
    parts = [
        (ld, block_size, round_number)
        for round_number in range(n_rounds)
        for ld in ("real", "coalescent")
        for block_size in (0, *BLOCKS)
    ]
    return pd.concat(Parallel(n_jobs)(delayed(_part)(*part) for part in parts), ignore_index=True)
