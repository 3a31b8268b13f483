"""The SparsePro paper's simulation: causal variants that favour five of ten annotations."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from sklearn_gwas.core.arrays import Floats, Mask
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.runner import Seed, random_stream, resolve_seed
from sklearn_gwas.datasets.population import Population, make_population

# The share of variants that each covers, and the mean length of its intervals in base pairs.
_ENRICHED = {
    "conserved": (0.03, 100),
    "dnase": (0.17, 500),
    "non_synonymous": (0.005, 1),
    "h3k27ac": (0.39, 5_000),
    "h3k4me3": (0.13, 2_000),
}
_NEUTRAL = {
    "transcribed": (0.35, 20_000),
    "tss": (0.02, 1_000),
    "promoter": (0.05, 2_000),
    "utr5": (0.005, 200),
    "utr3": (0.01, 1_000),
}


def make_annotated_loci(
    population: Population | None = None,
    *,
    n_causal: int = 50,
    heritability: float = 0.01,
    n: int = 353_606,
    fold: float = 2.0,
    random_state: Seed = None,
) -> Bunch:
    """A GWAS with ten binary annotations. The defaults are those of one chromosome in the paper.

    The annotations are random intervals, independent of one another and of the LD.

    Parameters
    ----------
    population : Population, optional
        By default, 12,000 variants along 36 Mb.
    n_causal : int
        Their standardised effects are normal.
    heritability : float
        The expected share of the trait's variance that they explain.
    n : int
        The sample size.
    fold : float
        How much each of the five enriched annotations raises the chance of being causal.
    random_state : int, optional

    Returns
    -------
    Bunch
        ``sumstats``; ``annotations``, with ``variant_id``; the names of the ``enriched`` ones; the
        true ``effects`` on the z scale; and the ``population``.
    """
    rng = random_stream(resolve_seed(random_state))
    population = population or make_population(12_000, random_state=rng)
    variants = population.variants
    check_count(n_causal, "n_causal", high=len(variants))
    variance = check_count(n, "n") * check_number(heritability, "heritability", 0, 1) / n_causal
    gaps = np.abs(np.diff(variants["pos"].to_numpy(float), prepend=-np.inf))
    shapes = _ENRICHED | _NEUTRAL
    annotations = pd.DataFrame({name: _intervals(gaps, *shapes[name], rng) for name in shapes})
    odds = check_number(fold, "fold") ** annotations[list(_ENRICHED)].sum(axis=1).to_numpy()
    effects = np.zeros(len(variants))
    causal = rng.choice(len(variants), n_causal, replace=False, p=odds / odds.sum())
    effects[causal] = rng.normal(0, np.sqrt(variance), n_causal)
    annotations.insert(0, "variant_id", variants["variant_id"])
    return Bunch(
        sumstats=population.sumstats(population.z_scores(effects, rng), n),
        annotations=annotations,
        enriched=list(_ENRICHED),
        effects=effects,
        population=population,
    )


def _intervals(gaps: Floats, share: float, length: float, rng: np.random.Generator) -> Mask:
    """A two-state Markov chain along the genome: each variant copies the last, or draws afresh."""
    fresh = rng.random(len(gaps)) >= np.exp(-gaps / (length * (1 - share)))
    return (rng.random(len(gaps)) < share)[np.cumsum(fresh) - 1]
