"""The simulated studies of validate_correlation.py. Each yields one record a pair of traits."""

from dataclasses import dataclass, field

import numpy as np
from populations import real_population
from scipy.linalg import orth

from sklearn_gwas import LDScoreRegression, SummaryData
from sklearn_gwas.correlation.plug_in import plug_in_lasso
from sklearn_gwas.correlation.results import correlations
from sklearn_gwas.correlation.split_smooth import SplitSmoothCorrelation
from sklearn_gwas.datasets.correlated_traits import (
    SETTINGS,
    StructuredPopulation,
    make_correlated_traits,
)

SIZES = (1000, 2000, 3000)
# Setting, heritability (None: as published) and the correlation asked for.
SCENARIOS = [(setting, None, 0) for setting in SETTINGS]
SCENARIOS += [(setting, 0.3, 0) for setting in SETTINGS]
SCENARIOS += [(setting, 0.3, rho) for rho in (0.5, 0.8) for setting in SETTINGS[:3]]


class SharedKinship(SplitSmoothCorrelation):
    """The same estimator, with the relationships of one sample computed once for all scenarios."""

    def _relationships(self, cohort, seed):
        if not hasattr(self, "_kept"):
            self._kept = super()._relationships(cohort, seed)
        return self._kept


def pair_records(model, truth, across_kinds=False, **rivals):
    for a, b in zip(*np.triu_indices(len(truth), 1), strict=True):
        if not across_kinds or (a + b) % 2:
            yield {
                "truth": truth[a, b],
                "estimate": model.correlation_[a, b],
                "se": model.correlation_se_[a, b],
                "lower": model.interval_[a, b, 0],
                "upper": model.interval_[a, b, 1],
                "heritability": model.heritability_[[a, b]].mean(),
            } | {name: values[a, b] for name, values in rivals.items()}


def haseman_elston(genotypes):
    """A function that regresses the trait products of all pairs of people on their kinship."""
    centred = (genotypes - genotypes.mean(axis=0)).astype(np.float32)
    centred /= np.maximum(centred.std(axis=0), 1e-9)
    kinship = centred @ centred.T
    np.fill_diagonal(kinship, 0)

    def correlation(traits):
        traits = (traits - traits.mean(axis=0)).astype(np.float32)
        return correlations(traits.T @ kinship @ traits)

    return correlation


def oracle(study):
    """Corrected least squares on everyone, told the causal variants and the noise's covariance."""
    traits = study.traits - study.traits.mean(axis=0)
    causal = study.effects.any(axis=1)
    genotypes = study.genotypes[:, causal] - study.genotypes[:, causal].mean(axis=0)
    noise = np.cov((traits - genotypes @ study.effects[causal]).T)
    bases = [orth(genotypes[:, effects != 0]) for effects in study.effects[causal].T]
    fitted = np.array([basis @ (y @ basis) for basis, y in zip(bases, traits.T, strict=True)])
    traces = np.array([[np.sum((a.T @ b) ** 2) for a in bases] for b in bases])
    return correlations(fitted @ fitted.T - noise * traces)


def paper_study(replicate, n_splits):
    """Five traits in every scenario, on one new sample of each size."""
    population = StructuredPopulation(random_state=replicate)
    for n in SIZES:
        rng = np.random.default_rng([replicate, n])
        genotypes = population.sample(n, rng)[0]
        model, regression = SharedKinship(n_splits, random_state=rng), haseman_elston(genotypes)
        for setting, heritability, rho in SCENARIOS:
            study = make_correlated_traits(
                setting=setting,
                n_traits=5,
                heritability=heritability,
                correlation=rho,
                environmental_correlation=0.5 if heritability else 0,
                population=population,
                genotypes=genotypes,
                random_state=rng,
            )
            model.fit(genotypes, study.traits)
            splits = correlations(model.published_covariances_)
            low, median, high = np.nanquantile(splits, [0.025, 0.5, 0.975], axis=0)
            rivals = {"published": median, "published_lower": low, "published_upper": high}
            rivals["haseman_elston"] = regression(study.traits)
            if setting.endswith("b"):
                rivals["oracle"] = oracle(study)
            if n == SIZES[0]:  # slow, so on the first pair of the smallest sample alone
                rivals["plug_in"] = np.full_like(median, np.nan)
                rivals["plug_in"][:2, :2] = plug_in_lasso(
                    genotypes, study.traits[:, :2], random_state=0
                )[1]
            labels = {"setting": setting, "h2": heritability or 1, "rho": rho, "n": n}
            for record in pair_records(model, study.correlation, "c" in setting, **rivals):
                yield labels | record


@dataclass
class Design:
    """A departure from sparse traits of heritability 0.4 and correlation 0.5 in 1,200 people."""

    name: str
    traits: dict = field(default_factory=dict)
    model: dict = field(default_factory=dict)
    overlap: float = 1
    binary: bool = False
    missing: float = 0
    shared_by: str = ""
    grouped: bool = False


_UNCORRELATED = {"correlation": 0}
DESIGNS = [
    Design("Default: 50 splits", model={"n_splits": 50}),
    Design("Half of each trait's people have the other", overlap=0.5),
    Design("Different people", overlap=0),
    Design(
        "Different people, polygenic, ρ = 0.9",
        {"setting": "Ia", "correlation": 0.9, "n_causal": (50, 500)},
        overlap=0,
    ),
    Design("Polygenic, ρ = 0.2", {"setting": "Ia", "correlation": 0.2, "n_causal": (50, 500)}),
    Design("Binary traits, 30% cases", binary=True),
    Design("5% of calls missing", missing=0.05),
    Design("Marginal screening to 200", model={"screening": "marginal", "n_screened": 200}),
    Design("Ridge screening to 200", model={"screening": "ridge", "n_screened": 200}),
    Design("Environments correlated 0.9, genes not", _UNCORRELATED | {"environment": 0.9}),
    Design("Environments correlated 0.9, no genes", {"heritability": 0, "environment": 0.9}),
    Design("Family environment, no `groups`", _UNCORRELATED, shared_by="family"),
    Design("Family environment, `groups`", _UNCORRELATED, shared_by="family", grouped=True),
    Design("Lineage environment, no `groups`", _UNCORRELATED, shared_by="lineage"),
    Design("Lineage environment, `groups`", _UNCORRELATED, shared_by="lineage", grouped=True),
]


def sibships(population, n, rng, size=4):
    """Siblings take each block of 20 variants from one of two parents of the same lineage."""
    parents, lineages = population.sample(2 * n // size, rng)
    parents = parents[np.argsort(lineages)]
    families = np.arange(n) // size
    first = np.repeat(rng.random((n, parents.shape[1] // 20)) < 0.5, 20, axis=1)
    return np.where(first, parents[2 * families], parents[2 * families + 1]), families


def design_study(replicate, n_splits, designs=DESIGNS):
    """Four traits under each design, on 2,000 variants."""
    for design in designs:
        rng = np.random.default_rng([replicate, *design.name.encode()])
        population = StructuredPopulation(2000, random_state=rng)
        n = round(1200 * (2 - design.overlap))
        genotypes, groups = (
            sibships(population, n, rng)
            if design.shared_by == "family"
            else population.sample(n, rng)
        )
        settings = {"heritability": 0.4, "correlation": 0.5, "environment": 0.5} | design.traits
        study = make_correlated_traits(
            n_traits=4,
            environmental_correlation=settings.pop("environment"),
            **settings,
            population=population,
            genotypes=genotypes,
            random_state=rng,
        )
        traits = study.traits
        if design.shared_by:
            traits += 0.5 * rng.standard_normal((groups.max() + 1, 1))[groups]
        if design.binary:
            traits = (traits > np.quantile(traits, 0.7, axis=0)).astype(float)
        traits[1200:, ::2] = traits[: n - 1200, 1::2] = np.nan
        if design.missing:
            genotypes[rng.random(genotypes.shape) < design.missing] = -127
        model = SplitSmoothCorrelation(**{"n_splits": n_splits} | design.model, random_state=rng)
        model.fit(genotypes, traits, groups=groups if design.grouped else None)
        for record in pair_records(model, np.nan_to_num(study.correlation), design.overlap < 1):
            yield {"design": design.name} | record


# The name, the genetic correlation, the correlation of the noise, and the share of causal variants.
SUMMARY_DESIGNS = [
    ("Different people", 0.5, 0, 1),
    ("The same people, phenotypes correlated 0.6", 0, 0.6, 1),
    ("Half the people shared, phenotypes correlated 0.6", 0.5, 0.3, 1),
    ("The same people, phenotypes correlated 0.2", 0.8, 0.2, 1),
    ("As the third, with 2% of variants causal", 0.5, 0.3, 0.02),
]


def summary_study(replicate, n=100_000, heritability=0.015):
    """Four GWAS of chromosome 22 under each design, and a new panel of 500 genomes."""
    rng = np.random.default_rng([replicate, 22])
    population = real_population()
    panel, size = population.panel(500, random_state=rng), len(population.variants)
    noise = np.array([population.z_scores(np.zeros(size), rng) for _ in range(5)])
    signals = {}
    for share in {design[-1] for design in SUMMARY_DESIGNS}:
        effects = rng.standard_normal((5, size)) * (rng.random(size) < share)
        effects *= np.sqrt(n * heritability / size / share)
        signals[share] = np.array([population.z_scores(row, rng, noise=0) for row in effects])

    def mix(values, correlation):
        return np.sqrt(1 - correlation) * values[1:] + np.sqrt(correlation) * values[0]

    for name, rho, overlap, share in SUMMARY_DESIGNS:
        z = mix(signals[share], rho) + mix(noise, overlap)
        model = LDScoreRegression().fit(
            [SummaryData(population.sumstats(row, n), panel) for row in z]
        )
        for record in pair_records(model, np.full((4, 4), rho), intercept=model.cross_intercept_):
            yield {"design": name, "overlap": overlap} | record
