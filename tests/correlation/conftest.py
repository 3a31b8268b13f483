import pytest

from sklearn_gwas.datasets.correlated_traits import StructuredPopulation, make_correlated_traits


@pytest.fixture(scope="session")
def simulate():
    population = StructuredPopulation(200, ploidy=2, random_state=0)

    def simulate(n=600, setting="Ib", **changes):
        settings = {"heritability": 0.5, "correlation": 0.6, "n_causal": (10, 100)}
        settings |= {"population": population, "random_state": 0}
        return make_correlated_traits(n, setting, **settings | changes)

    return simulate


@pytest.fixture(scope="session")
def study(simulate):
    return simulate()
