import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Lasso, LassoCV
from sklearn.preprocessing import scale

from sklearn_gwas import plug_in_lasso
from sklearn_gwas.correlation.cohort import Cohort
from sklearn_gwas.correlation.genotypes import StandardGenotypes
from sklearn_gwas.correlation.lasso import IndividualLasso
from sklearn_gwas.datasets.correlated_traits import StructuredPopulation


def test_linear_lasso_is_scikit_learns(study):
    people = np.arange(0, 600, 2)
    cohort = Cohort.from_arrays(study.genotypes, study.traits)
    lasso = IndividualLasso(cohort, 0, people, tol=1e-4).solve(0.04)
    X, y = scale(study.genotypes.astype(float))[people], scale(study.traits[:, 0])[people]
    coef = np.zeros(200)
    coef[lasso.variants] = lasso.coef
    np.testing.assert_allclose(
        coef, Lasso(0.04, tol=1e-10, max_iter=10**5).fit(X, y).coef_, atol=1e-3
    )


def test_logistic_lasso_is_optimal_with_a_covariate(study):
    age = np.random.default_rng(0).normal(size=600)
    y = (study.traits[:, 0] + age > 1 + study.traits[:, 0].mean()).astype(float)
    cohort = Cohort.from_arrays(study.genotypes, y, age)
    lasso = IndividualLasso(cohort, 0, np.arange(600), tol=1e-3).solve(0.02)
    X, fixed = scale(study.genotypes.astype(float)), np.column_stack([np.ones(600), age])
    offset, free = X[:, lasso.variants] @ lasso.coef, np.zeros(2)
    for _ in range(20):
        risk = expit(offset + fixed @ free)
        free += np.linalg.solve(fixed.T * risk * (1 - risk) @ fixed, fixed.T @ (y - risk))
    gradient = X.T @ (y - risk) / 600
    assert len(lasso.variants) > 5 and np.abs(gradient).max() < 0.0202
    np.testing.assert_allclose(gradient[lasso.variants], 0.02 * np.sign(lasso.coef), atol=2e-4)


def test_no_variant_is_overlooked_among_many():
    rng = np.random.default_rng(0)
    genotypes = rng.integers(3, size=(80, 8000), dtype=np.int8)
    y = genotypes[:, :5].sum(axis=1) + rng.normal(size=80)
    lasso = IndividualLasso(Cohort.from_arrays(genotypes, y), 0, np.arange(80)).solve(0.03)
    X = scale(genotypes.astype(float))
    residual = scale(y) - X[:, lasso.variants] @ lasso.coef
    assert np.abs(X.T @ residual).max() / 80 < 0.03 * 1.1


@pytest.mark.parametrize("kind", ["int8", "nan", "dosage"])
def test_missing_calls_get_the_mean(study, kind):
    values = study.genotypes.astype(float) * (0.93 if kind == "dosage" else 1)
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    values[:, 0] = np.where(np.isnan(values[:, 0]), np.nan, 1)
    given = np.nan_to_num(values, nan=-127).astype(np.int8) if kind == "int8" else values
    expected = scale(np.where(np.isnan(values), np.nanmean(values, axis=0), values))
    found = StandardGenotypes.from_array(given).take(np.arange(200), np.arange(600))
    np.testing.assert_allclose(found.T, expected, atol=0.04)


def test_plug_in_lasso_is_close_to_scikit_learns(study):
    X = scale(study.genotypes.astype(float))
    lasso = LassoCV(alphas=np.geomspace(0.2, 0.01, 15), cv=5)
    expected = np.cov([lasso.fit(X, y).predict(X) for y in study.traits.T])
    covariance, correlation = plug_in_lasso(study.genotypes, study.traits, random_state=0)
    np.testing.assert_allclose(covariance, expected, rtol=0.12)
    assert correlation[0, 1] == pytest.approx(
        expected[0, 1] / expected.diagonal().prod() ** 0.5, abs=0.04
    )


@pytest.mark.parametrize("ploidy", [1, 2])
def test_the_simulators_truth_is_that_of_a_large_sample(simulate, ploidy):
    population = StructuredPopulation(50, ploidy=ploidy, random_state=1)
    study = simulate(40_000, population=population, correlation=-0.6, environmental_correlation=0.4)
    values = study.genotypes @ study.effects
    np.testing.assert_allclose(np.cov(values.T), study.covariance, atol=0.015)
    np.testing.assert_allclose(
        np.cov((study.traits - values).T), [[0.5, 0.2], [0.2, 0.5]], atol=0.015
    )
    assert study.correlation[0, 1] < -0.3


@pytest.mark.parametrize(
    ("setting", "counts"), [("Ia", [100, 100, 50]), ("Ic", [100, 10, 5]), ("IIb", [10, 10, 0])]
)
def test_settings_share_the_papers_numbers_of_variants(simulate, setting, counts):
    causal = simulate(10, setting, correlation=0).effects != 0
    assert [*causal.sum(axis=0), causal.all(axis=1).sum()] == counts
