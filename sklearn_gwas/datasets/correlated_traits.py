"""Traits on structured genotypes, with known genetic correlations."""

from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.runner import Seed, random_stream, resolve_seed

SETTINGS = ("Ia", "Ib", "Ic", "IIa", "IIb", "IIc")
_BLOCK = 20
_FOUNDERS = 12
_CONCENTRATION = 6.0  # an F_ST of 1/7 between lineages
_MUTATION = 0.02


class StructuredPopulation:
    """Lineages that share haplotypes at different frequencies, with an exactly known LD.

    Each block of 20 variants has 12 founder haplotypes. A genome picks one founder a block with
    the frequencies of its lineage (F_ST = 1/7), and 2% of its alleles then mutate.

    Parameters
    ----------
    n_variants : int, default=5000
    n_lineages : int, default=20
    ploidy : {1, 2}, default=1
        1 gives the 0/1 genotypes of bacteria.
    random_state : int, Generator, RandomState or None
    """

    def __init__(
        self,
        n_variants: int = 5000,
        *,
        n_lineages: int = 20,
        ploidy: int = 1,
        random_state: Seed = None,
    ) -> None:
        self.n_variants = check_count(n_variants, "n_variants")
        self.n_lineages = check_count(n_lineages, "n_lineages")
        self.ploidy = check_count(ploidy, "ploidy", high=2)
        rng = random_stream(resolve_seed(random_state), 0)
        n_blocks = -(-n_variants // _BLOCK)
        # The carriers of an allele are a run of founders, like a clade of their tree.
        start = rng.integers(_FOUNDERS, size=(n_blocks, 1, _BLOCK))
        length = rng.integers(1, _FOUNDERS // 2 + 1, size=(n_blocks, 1, _BLOCK))
        self._founders = (np.arange(_FOUNDERS)[:, None] - start) % _FOUNDERS < length
        self._frequencies = rng.dirichlet(
            np.full(_FOUNDERS, _CONCENTRATION / _FOUNDERS), size=(n_lineages, n_blocks)
        )

    def sample(self, n_samples: int, random_state: Seed = None) -> tuple[Floats, Floats]:
        """Draw int8 genotypes of shape (n_samples, n_variants), and each sample's lineage."""
        rng = random_stream(resolve_seed(random_state), 1)
        lineages = rng.integers(self.n_lineages, size=check_count(n_samples, "n_samples"))
        genotypes = np.zeros((n_samples, len(self._founders), _BLOCK), np.int8)
        for block, founders in enumerate(self._founders):
            thresholds = self._frequencies[:, block].cumsum(axis=1)[lineages, :-1]
            for _ in range(self.ploidy):
                picks = (rng.random((n_samples, 1)) > thresholds).sum(axis=1)
                mutated = rng.random((n_samples, _BLOCK), np.float32) < _MUTATION
                genotypes[:, block] += founders[picks] ^ mutated
        return genotypes.reshape(n_samples, -1)[:, : self.n_variants], lineages

    def covariance(self, effects: Floats) -> Floats:
        """βᵀΣβ in the population, for ``effects`` of shape (n_variants, n_traits)."""
        padded = np.pad(effects, ((0, -self.n_variants % _BLOCK), (0, 0)))
        blocks = padded.reshape(len(self._founders), _BLOCK, -1)
        values = (1 - 2 * _MUTATION) * (self._founders @ blocks)
        means = np.einsum("lbf,bfk->lbk", self._frequencies, values)
        within = np.einsum("bf,bfj,bfk->jk", self._frequencies.mean(axis=0), values, values)
        within -= np.einsum("lbj,lbk->jk", means, means) / self.n_lineages
        within += _MUTATION * (1 - _MUTATION) * effects.T @ effects
        totals = means.sum(axis=1) - means.sum(axis=1).mean(axis=0)
        return self.ploidy * within + self.ploidy**2 * totals.T @ totals / self.n_lineages


@dataclass(frozen=True)
class CorrelatedTraits:
    """A simulated study.

    ``effects`` is (n_variants, n_traits). ``covariance`` and ``correlation`` are the population's
    genetic ones, both (n_traits, n_traits).
    """

    genotypes: Floats
    traits: Floats
    effects: Floats
    covariance: Floats
    correlation: Floats


def make_correlated_traits(
    n_samples: int = 1000,
    setting: str = "Ib",
    *,
    n_traits: int = 2,
    heritability: float | None = None,
    correlation: float = 0.0,
    environmental_correlation: float = 0.0,
    n_causal: tuple[int, int] = (50, 1000),
    population: StructuredPopulation | None = None,
    genotypes: Floats | None = None,
    random_state: Seed = None,
) -> CorrelatedTraits:
    """Simulate traits in one of the six settings of Mai (2023).

    Parameters
    ----------
    n_samples : int, default=1000
    setting : {"Ia", "Ib", "Ic", "IIa", "IIb", "IIc"}, default="Ib"
        In I the traits share half of the causal variants of the sparser one; in II, none. Both
        are polygenic in a, both sparse in b, and the first polygenic and the second sparse in c.
    n_traits : int, default=2
        Further traits are of the first and the second kind in turn, and share the same variants.
    heritability : float, optional
        By default effects and noise are N(0, 1), as published, which makes heritability 0.9 or
        more. Otherwise each trait has variance 1 and this heritability.
    correlation : float, default=0
        If not 0, the shared variants act alike on the traits and carry this share of each one's
        genetic variance. LD moves the true correlation a little: the result holds it.
    environmental_correlation : float, default=0
        For both correlations, a negative value holds between traits of different kinds.
    n_causal : (int, int), default=(50, 1000)
        Causal variants of a sparse and of a polygenic trait.
    population : StructuredPopulation, optional
        By default a new one with 5,000 haploid variants.
    genotypes : ndarray, optional
        An earlier sample of ``population``, to use in place of a new one.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    CorrelatedTraits
    """
    check_choice(setting, "setting", SETTINGS)
    check_count(n_traits, "n_traits", low=2)
    check_number(correlation, "correlation", -1, 1, "[]")
    check_number(environmental_correlation, "environmental_correlation", -1, 1, "[]")
    if genotypes is not None and population is None:
        raise InputError("genotypes needs the population that it was sampled from.")
    seed = resolve_seed(random_state)
    rng = random_stream(seed, 2)
    population = population or StructuredPopulation(random_state=seed)
    sparse, polygenic = (check_count(count, "n_causal", low=2) for count in n_causal)
    kinds = {"a": (polygenic, polygenic), "b": (sparse, sparse), "c": (polygenic, sparse)}
    counts = np.resize(kinds[setting[-1]], n_traits)
    n_shared = 0 if setting.startswith("II") else counts.min() // 2
    if correlation and not n_shared:
        raise InputError(f"Setting {setting} shares no causal variant, so correlation must be 0.")
    edges = np.cumsum([n_shared, *(counts - n_shared)])
    if edges[-1] > population.n_variants:
        raise InputError(
            f"The traits need {edges[-1]:,} causal variants, and there are "
            f"{population.n_variants:,}. Lower n_causal or n_traits."
        )

    causal = rng.permutation(population.n_variants)[: edges[-1]]
    shared, *private = np.split(causal, edges[:-1])
    own, common = np.zeros((2, population.n_variants, n_traits))
    common[shared] = rng.standard_normal((n_shared, n_traits))
    for trait, variants in enumerate(private):
        own[variants, trait] = rng.standard_normal(len(variants))

    def sd(effects: Floats) -> Floats:
        return np.sqrt(np.diag(population.covariance(effects)))

    effects = own + common
    if correlation:
        effects = sd(effects) * _mix(own / sd(own), (common / sd(common))[:, :1], correlation)

    if genotypes is None:
        genotypes = population.sample(n_samples, seed)[0]
    draws = rng.standard_normal((len(genotypes), n_traits + 1))
    noise = _mix(draws[:, 1:], draws[:, :1], environmental_correlation)
    if heritability is not None:
        check_number(heritability, "heritability", 0, 1, "[]")
        effects *= np.sqrt(heritability) / sd(effects)
        noise *= np.sqrt(1 - heritability)
    covariance = population.covariance(effects)
    scale = np.where(sd(effects) > 0, sd(effects), np.nan)
    traits = genotypes[:, causal] @ effects[causal] + noise
    return CorrelatedTraits(
        genotypes, traits, effects, covariance, covariance / np.outer(scale, scale)
    )


def _mix(own: Floats, common: Floats, correlation: float) -> Floats:
    """Give independent columns of variance 1 a correlation, through one common column."""
    signs = np.resize([1, np.sign(correlation)], own.shape[1])
    return np.sqrt(1 - abs(correlation)) * own + np.sqrt(abs(correlation)) * common * signs
