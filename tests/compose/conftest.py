import numpy as np
import pytest

import sklearn_gwas as sg
from sklearn_gwas.datasets import make_population, make_study


@pytest.fixture(scope="session")
def population():
    return make_population(900, spacing_bp=20_000, n_founders=100, random_state=0)


@pytest.fixture(scope="session")
def panel(population):
    return population.panel(500, blocks=100, random_state=1)


@pytest.fixture(scope="session")
def trait(population, panel):
    """Draws a study of 100,000 people, with effects on the z scale, against the shared panel."""

    def draw(effects, seed, **options):
        sumstats = population.sumstats(population.z_scores(effects, seed), 100_000)
        return sg.SummaryData(sumstats, panel, **options)

    return draw


@pytest.fixture(scope="session")
def effects():
    effects = np.zeros(900)
    effects[20::30] = np.resize([6, -5, 7], 30)
    return effects


@pytest.fixture(scope="session")
def data(trait, effects):
    return trait(effects, 2)


@pytest.fixture(scope="session")
def knockoffs(data):
    return sg.GhostKnockoffSampler(n_draws=3, random_state=0).fit_transform(data)


@pytest.fixture(scope="session")
def exact():
    """One block whose LD is exact, so that no correction stands between z and a solver."""
    population = make_population(60, spacing_bp=20_000, n_founders=100, random_state=0)
    return make_study(population, n_causal=3, n_reference=None, random_state=3).data
