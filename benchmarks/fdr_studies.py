"""The simulated studies on which the FDR is measured. Panel and study are drawn independently.

Each generator takes the number of a round, which draws new panels and traits, and yields cases.
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from populations import coalescent_populations, real_population

from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.datasets.population import Population
from sklearn_gwas.datasets.studies import score_test

PANELS = (300, 1_000, 5_000, None)
BLOCKS = (100, 400, 1_000)
SCALES = (5, 10, 30)
# The share of variants that are causal, and the traits a round. Sparse ones are the noisier.
TRAITS = {"sparse": (0.004, 2), "polygenic": (0.03, 1)}
N = 400_000
TAGGING_R2 = 0.2


@dataclass
class Case:
    """One study. ``causal`` and ``tagging`` are masks over the panel's variants."""

    labels: dict
    sumstats: pd.DataFrame
    panel: LDPanel
    causal: np.ndarray
    tagging: np.ndarray | None = None
    options: dict = field(default_factory=dict)


@cache
def population(name):
    """Real LD, or a coalescent population and one that split from it 400 generations ago."""
    if name == "real":
        return real_population()
    return coalescent_populations(splits=(0, 400))[name == "diverged"]


def draw_effects(size, scale, share, rng):
    effects = np.zeros(size)
    effects[rng.choice(size, round(share * size), replace=False)] = rng.normal(
        0, scale, round(share * size)
    )
    return effects


@cache
def grid_traits(ld, round_number):
    """The same traits meet every panel, so that powers compare well."""
    people, rng = population(ld), np.random.default_rng([round_number, len(ld)])
    traits = []
    for trait, (share, count) in TRAITS.items():
        for scale in SCALES * count:
            effects = draw_effects(len(people.variants), scale, share, rng)
            sumstats = people.sumstats(people.z_scores(effects, rng), N)
            traits.append(({"trait": trait, "scale": scale}, sumstats, effects != 0))
    return traits


def grid(ld, block_size, round_number):
    """Every panel, effect size and architecture; and the method as published, on small panels."""
    for n_genomes in PANELS:
        seed = np.random.default_rng([round_number, block_size, n_genomes or 0])
        panel = population(ld).panel(n_genomes, block_size=block_size, random_state=seed)
        where = {"ld": ld, "blocks": block_size, "panel": n_genomes or math.inf}
        for labels, sumstats, causal in grid_traits(ld, round_number):
            yield Case(where | labels | {"study": "grid"}, sumstats, panel, causal)
            if (ld, block_size, labels["trait"]) == ("real", 400, "sparse"):
                published = where | labels | {"study": "as published"}
                yield Case(published, sumstats, panel, causal, options={"n_reference": math.inf})


def scenarios(ld, round_number, repeats=3):
    """What else real studies bring, each with a sparse trait, s = 10 and 500 genomes."""
    people, rng = population(ld), np.random.default_rng([round_number, len(ld), 1])
    panel, size = people.panel(500, random_state=rng), len(people.variants)

    def case(study, z, causal, panel=panel, n=N, tagging=None):
        table = people.sumstats(z, N).assign(n=n)
        return Case({"ld": ld, "study": study}, table, panel, causal, tagging)

    traits = [draw_effects(size, 10, TRAITS["sparse"][0], rng) for _ in range(repeats)]
    for effects in traits:
        z, causal = people.z_scores(effects, rng), effects != 0
        yield case("clean", z, causal)
        yield case("1% of signs flipped", z * np.where(rng.random(size) < 0.01, -1, 1), causal)
        share = rng.choice([1, 1, 0.6], size)
        fewer = np.sqrt(share) * z + np.sqrt(1 - share) * people.z_scores(0 * effects, rng)
        yield case("a third of the variants in 60% of the people", fewer, causal, n=N * share)
        inflated = people.z_scores(effects, rng, noise=1.5)
        yield case("null variance 1.5", inflated, causal)
        effects = effects.copy()
        effects[rng.choice(panel.edges[1:-1]) - rng.integers(2)] = 60
        yield case("z = 60 at a block boundary", people.z_scores(effects, rng), effects != 0)
    for z, effects in zip(_binary_traits(people, traits, rng), traits, strict=True):
        yield case("binary trait, 10% cases", z, effects != 0, n=_BINARY_PEOPLE)
    kept = rng.random(size) < 0.8
    smaller = Population(people.founders[kept], people.variants[kept], people.tract_cm)
    lacking = smaller.panel(500, random_state=rng)
    for effects in traits:
        tags = _tags(people, np.flatnonzero((effects != 0) & ~kept))[kept]
        z, causal = people.z_scores(effects, rng), (effects != 0)[kept]
        yield case("a fifth of the variants missing from the panel", z, causal, lacking, N, tags)
    if ld == "coalescent":
        other = population("diverged")
        foreign, drift = other.panel(500, random_state=rng), _drift(people, other)
        for effects in traits:
            z = people.z_scores(effects, rng)
            yield case("panel from a diverged population", z, effects != 0, foreign)
            yield case("stratified study", z + math.sqrt(0.5) * drift, effects != 0)


_BINARY_PEOPLE = 20_000


def _binary_traits(people, traits, rng):
    """Score tests of simulated people, whose liability passes a threshold."""
    genotypes = people.genotypes(_BINARY_PEOPLE, rng)
    for effects in traits:
        causal = np.flatnonzero(effects)
        # A threshold at 10% keeps about 0.58 of a standardised effect.
        weights = effects[causal] / 0.58 / math.sqrt(_BINARY_PEOPLE)
        genetic = weights / genotypes[causal].std(axis=1) @ genotypes[causal]
        liability = genetic + rng.normal(0, math.sqrt(max(1 - genetic.var(), 0.2)), len(genetic))
        cases = liability > np.quantile(liability, 0.9)
        yield score_test(genotypes, cases.astype(float), rng.standard_normal(len(cases)))


def _tags(people, missing):
    """The variants in LD with a causal variant that the panel lacks."""
    tags = np.zeros(len(people.variants), bool)
    for j in missing:
        one = np.zeros(len(tags))
        one[j] = 1
        tags |= people.z_scores(one, 0, noise=0) ** 2 >= TAGGING_R2
    return tags


def _drift(people, other):
    """Standardised differences in allele frequency: what an uncorrected mixture adds to z."""
    own, theirs = people.variants["eaf"].to_numpy(), other.variants["eaf"].to_numpy()
    mean = (own + theirs) / 2
    drift = (own - theirs) / np.sqrt(mean * (1 - mean))
    return drift / drift.std()
