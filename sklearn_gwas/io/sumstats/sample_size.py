"""The sample size of each variant, from a file's columns or header, or from the user."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.layout import Layout, header_key
from sklearn_gwas.io.sumstats import dialects
from sklearn_gwas.io.sumstats.gwas_vcf import header_counts
from sklearn_gwas.io.sumstats.recognition import Recognised
from sklearn_gwas.io.sumstats.zscores import fill_gaps


def effective_size(cases: Any, controls: Any) -> Any:
    """The size of a balanced study with the same power."""
    return 4 * cases * controls / (cases + controls)


def given_size(n: float | None, n_cases: float | None, n_controls: float | None) -> float | None:
    """The sample size that the user's arguments state, if they do."""
    if n_cases is None and n_controls is None:
        return None if n is None else check_number(n, "n", 1)
    if n is not None or n_cases is None or n_controls is None:
        raise InputError("Give either n, or both n_cases and n_controls.")
    return effective_size(check_number(n_cases, "n_cases"), check_number(n_controls, "n_controls"))


def header_size(layout: Layout, found: Recognised) -> float:
    """The effective size that the header states for the whole study, or NaN."""
    cases = controls = 0.0
    if found.dialect is dialects.GWAS_VCF:
        cases, controls = header_counts(layout.preamble, layout.names[found.columns["sample"]])
    else:
        counts = dict(re.findall(r"\bFRQ([AU])(\d+)\b", " ".join(map(header_key, layout.names))))
        cases, controls = float(counts.get("A", 0)), float(counts.get("U", 0))
    return effective_size(cases, controls) if cases and controls else np.nan


def row_sizes(values: Mapping[str, Floats], found: Recognised, whole_study: float) -> Floats:
    """Each row's size: the effective one where the file gives the means to know it."""
    total, cases, stated = values.get("n"), values.get("n_cases"), values.get("n_eff")
    controls = values.get("n_controls", None if total is None or cases is None else total - cases)
    pooled = None
    if cases is not None and controls is not None:
        cases, controls = (np.where(x > 0, x, np.nan) for x in (cases, controls))
        pooled = effective_size(cases, controls)
        # Some of the consortium's releases write half the effective size under the name NEFF.
        from_consortium = found.dialect is dialects.PGC_VCF and stated is not None
        if from_consortium and not (values["n_eff"] > 0.501 * pooled).any():
            stated = 2 * values["n_eff"]
    doubled = 2 * values["half_n_eff"] if "half_n_eff" in values else None
    if total is not None and not np.isnan(whole_study):
        total = None  # counts people, where the header's cases and controls give the power
    rest = np.full(len(next(iter(values.values()))), whole_study)
    return fill_gaps(stated, doubled, pooled, total, rest)
