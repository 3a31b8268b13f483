"""Made-up variants and studies whose right answers are known."""

import numpy as np
import pandas as pd

OTHER_STRAND = str.maketrans("ACGT", "TGCA")
PLAIN = ["AC", "CA", "AG", "GA", "CT", "TC", "GT", "TG"]
PALINDROMES = ["AT", "TA", "CG", "GC"]


def make_panel(size=400, seed=0, pairs=PLAIN, chromosomes=("1", "2", "X")):
    rng = np.random.default_rng(seed)
    alleles = rng.choice(pairs, size)
    return pd.DataFrame(
        {
            "variant_id": [f"rs{j}" for j in rng.permutation(size) + 1],
            "chrom": np.array(chromosomes)[np.arange(size) * len(chromosomes) // size],
            "pos": 1_000_000 + np.cumsum(rng.integers(10, 5_000, size)),
            "effect_allele": [pair[0] for pair in alleles],
            "other_allele": [pair[1] for pair in alleles],
            "eaf": rng.uniform(0.05, 0.95, size),
        }
    )


def make_study(panel, seed=1, n=10_000.0):
    z = np.random.default_rng(seed).normal(size=len(panel))
    return panel.assign(z=z, n=n, beta=z * 0.02, se=0.02)


def swap(study, rows):
    """The same results, stated for the other allele."""
    turned = study.assign(effect_allele=study["other_allele"], other_allele=study["effect_allele"])
    turned = turned.assign(**{k: -study[k] for k in ("z", "beta") if k in study})
    if "eaf" in study:
        turned["eaf"] = 1 - study["eaf"]
    return _choose(rows, turned, study)


def flip(study, rows):
    """The same results, stated on the other strand."""
    names = ("effect_allele", "other_allele")
    turned = study.assign(**{k: study[k].str.translate(OTHER_STRAND) for k in names})
    return _choose(rows, turned, study)


def _choose(rows, these, others):
    rows = np.broadcast_to(rows, len(these))
    return pd.DataFrame({name: these[name].where(rows, others[name]) for name in these})
