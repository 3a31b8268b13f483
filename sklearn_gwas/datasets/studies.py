"""Association studies with known causal variants, each with an independent LD panel."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.runner import Seed, random_stream, resolve_seed
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.datasets.population import Population, make_population

_ROWS_AT_ONCE = 512
_ARRAY_SPACING_BP = 4_400  # 650,000 variants in the genome


def make_study(
    population: Population | None = None,
    *,
    n_causal: int = 40,
    effect_size: float = 6.0,
    n: int = 100_000,
    n_reference: int | None = 1_000,
    random_state: Seed = None,
) -> Bunch:
    """The summary statistics of a large study, drawn from the population's exact LD.

    Parameters
    ----------
    population : Population, optional
        By default that of :func:`make_population`.
    n_causal : int
    effect_size : float
        The z that a causal variant has on its own is between 0.5 and 1.5 times this.
    n : int
        The study's sample size.
    n_reference : int or None
        The genomes in the LD panel; None for exact LD.
    random_state : int, optional

    Returns
    -------
    Bunch
        ``data`` with its ``sumstats``, ``panel`` and ``population``; and, aligned with
        ``data.variants``, the mask ``causal`` and the standardised ``effects``.
    """
    rng = random_stream(resolve_seed(random_state))
    population = make_population(random_state=rng) if population is None else population
    effects = draw_effects(len(population.variants), n_causal, effect_size, rng)
    sumstats = population.sumstats(population.z_scores(effects, rng), check_count(n, "n"))
    panel = population.panel(n_reference, random_state=rng)
    return _study(population, sumstats, panel, effects / np.sqrt(n))


def draw_effects(
    n_variants: int, n_causal: int, effect_size: float, rng: np.random.Generator
) -> Floats:
    """Effects on the z scale, of either sign, at random variants."""
    check_count(n_causal, "n_causal", 0, n_variants)
    sizes = check_number(effect_size, "effect_size") * rng.uniform(0.5, 1.5, n_causal)
    effects = np.zeros(n_variants)
    effects[rng.choice(n_variants, n_causal, replace=False)] = rng.choice([-1, 1], n_causal) * sizes
    return effects


def make_regions_study(
    population: Population | None = None,
    *,
    n_regions: int = 500,
    n_causal: int = 50,
    n: int = 10_000,
    n_reference: int = 5_000,
    region_bp: int = 200_000,
    genetic_variance: float = 1.2,
    random_state: Seed = None,
) -> Bunch:
    """The CIT-Lasso paper's simulation: independent regions, of which some hold a causal variant.

    The trait is a standard normal covariate, plus equal standardised effects, plus noise of
    variance 3. z is the score test of the simulated people, given the covariate.

    Parameters
    ----------
    population : Population, optional
        The regions are cut from it at random. By default it has a genotyping array's density.
    n_regions, n_causal : int
        Each region is a chromosome, and a block, of its own.
    n, n_reference : int
        The people in the study and in the LD panel.
    region_bp : int
    genetic_variance : float
    random_state : int, optional

    Returns
    -------
    Bunch
        As :func:`make_study`.
    """
    rng = random_stream(resolve_seed(random_state))
    check_count(n_causal, "n_causal", 1, check_count(n_regions, "n_regions"))
    if population is None:
        population = make_population(20_000, spacing_bp=_ARRAY_SPACING_BP, random_state=rng)
    regions, starts = _cut_regions(population, n_regions, check_count(region_bp, "region_bp"), rng)
    chosen = rng.choice(n_regions, n_causal, replace=False)
    causal = rng.integers(starts[chosen], starts[chosen + 1])
    genotypes, share = regions.genotypes(n, rng), check_number(genetic_variance, "genetic_variance")
    size = np.sqrt(share / n_causal)
    covariate = rng.standard_normal(n)
    genetic = size / regions.founders[causal].std(axis=1) @ genotypes[causal]
    trait = covariate + genetic + rng.normal(0, np.sqrt(3), n)
    sumstats = regions.sumstats(score_test(genotypes, trait, covariate), n)
    effects = np.zeros(len(genotypes))
    effects[causal] = size / np.sqrt(share + 3)
    panel = regions.panel(n_reference, blocks=len(genotypes), random_state=rng)
    return _study(regions, sumstats, panel, effects)


def _cut_regions(
    population: Population, n_regions: int, width: int, rng: np.random.Generator
) -> tuple[Population, Indices]:
    """A population with one chromosome a region, and the rows where those start, with the end."""
    variants = population.variants
    place = pd.factorize(variants["chrom"])[0] * 10**10 + variants["pos"].to_numpy(np.int64)
    first = rng.integers(len(place), size=n_regions)
    sizes = np.searchsorted(place, place[first] + width) - first
    starts = np.concatenate([[0], np.cumsum(sizes)])
    rows = np.arange(starts[-1]) + np.repeat(first - starts[:-1], sizes)
    table = variants.iloc[rows].assign(
        variant_id=[f"v{j + 1}" for j in range(len(rows))],
        chrom=np.repeat(np.arange(1, n_regions + 1), sizes).astype(str),
    )
    return Population(population.founders[rows], table, population.tract_cm), starts


def score_test(genotypes: Floats, trait: Floats, covariate: Floats) -> Floats:
    """z for each row of ``genotypes``, given the covariate."""
    basis = np.linalg.qr(np.column_stack([np.ones(len(trait)), covariate]))[0]
    residual = trait - basis @ (basis.T @ trait)
    columns = np.column_stack([residual / residual.std(ddof=2), basis]).astype(np.float32)
    z = np.empty(len(genotypes))
    for start in range(0, len(z), _ROWS_AT_ONCE):
        chunk = genotypes[start : start + _ROWS_AT_ONCE].astype(np.float32)
        chunk -= chunk.mean(axis=1, keepdims=True)
        products = chunk @ columns
        squares = np.einsum("ij,ij->i", chunk, chunk) - (products[:, 1:] ** 2).sum(axis=1)
        z[start : start + _ROWS_AT_ONCE] = products[:, 0] / np.sqrt(squares.clip(1e-12))
    return z


def _study(
    population: Population, sumstats: pd.DataFrame, panel: LDPanel, effects: Floats
) -> Bunch:
    data = SummaryData(sumstats, panel, n_reference=panel.n_samples)
    effects = effects[data.variants["panel_index"]]
    return Bunch(
        data=data,
        causal=effects != 0,
        effects=effects,
        sumstats=sumstats,
        panel=panel,
        population=population,
    )
