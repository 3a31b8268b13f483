import pytest

from sklearn_gwas.datasets import make_population, make_study


@pytest.fixture(scope="session")
def study():
    population = make_population(1_500, spacing_bp=15_000, n_founders=150, random_state=0)
    return make_study(population, n_causal=25, effect_size=8, n_reference=800, random_state=0)
