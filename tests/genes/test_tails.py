import math

import numpy as np
import pytest
from scipy import integrate, special, stats

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.genes.lowrank import low_rank_root
from sklearn_gwas.genes.spectrum import spectral_measure
from sklearn_gwas.genes.tails import (
    cauchy_combination,
    form_quantile,
    log_chi2_tail,
    log_f_tail,
    log_form_tail,
    log_quadratic_tail,
)


def test_quadratic_forms_match_contour_integration(shared):
    case = np.load(shared / "reference" / "gene_tests" / "quadform.npz")
    ours = list(map(log_quadratic_tail, case["q"], case["eigenvalues"], strict=True))
    np.testing.assert_allclose(np.exp(ours), case["p_contour"], rtol=1e-6)


@pytest.mark.parametrize("q", [0.5, 8, 60, 2_000, 4_100, 1e5])
def test_pairs_of_eigenvalues_have_a_closed_form(q):
    weights = np.array([3, 1, 0.2])
    factors = [np.prod(w / (w - weights[weights != w])) for w in weights]
    exact = special.logsumexp(-q / (2 * weights), b=factors)
    assert log_quadratic_tail(q, weights.repeat(2)) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("q", [1e-4, 1, 30, 1_400, 1e6])
def test_one_eigenvalue_is_a_normal_tail(q):
    exact = math.log(2) + special.log_ndtr(-math.sqrt(q))
    assert log_quadratic_tail(5 * q, np.array([5.0, 0])) == pytest.approx(exact, abs=1e-6)
    assert log_chi2_tail(q, 1) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("df", [3, 40, 2_000])
@pytest.mark.parametrize("p", [0.999, 0.5, 1e-5, 1e-300])
def test_equal_eigenvalues_are_chi_square(df, p):
    q = stats.chi2.isf(p, df)
    assert log_quadratic_tail(q, np.ones(df)) == pytest.approx(math.log(p), abs=1e-6)
    assert form_quantile(math.log(p), np.ones(df)) == pytest.approx(q, rel=1e-3)


@pytest.mark.parametrize("q", [2.0, 20.0, 200.0])
def test_shifted_forms_are_noncentral_chi_square(q):
    ours = log_form_tail(q, np.ones(4), np.array([1.0, 2, 0, 6]), 0.12)
    assert ours == pytest.approx(stats.ncx2.logsf(q, 4, 9), abs=1e-6)


@pytest.mark.parametrize(
    ("f", "df", "left"),
    [(3, 5, 100), (2_000, 1, 4e5), (90, 25, 4e5), (1e4, 1, 499), (900, 25, 475)],
)
def test_f_tails_hold_past_the_smallest_float(f, df, left):
    top = stats.f.logpdf(f, df, left)
    grid = f * (1 + np.r_[0, np.geomspace(1e-7, 10, 20_000)])
    area = integrate.trapezoid(np.exp(stats.f.logpdf(grid, df, left) - top), grid)
    assert log_f_tail(f, df, left) == pytest.approx(top + math.log(area), abs=1e-5)


def test_cauchy_combination():
    p = np.array([0.3, 0.02, 0.9])
    plain = stats.cauchy.sf(np.tan((0.5 - p) * np.pi).mean())
    assert cauchy_combination(np.log([*p, np.nan])) == pytest.approx(math.log(plain))
    for least in -30, -99, -101, -5_000:
        assert cauchy_combination([least, -1, 0]) == pytest.approx(least + math.log(3))
    assert math.isnan(cauchy_combination([np.nan]))


def test_a_form_needs_a_positive_eigenvalue():
    with pytest.raises(InputError, match="above 0"):
        log_quadratic_tail(1, np.zeros(3))


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (2, 2), (60, 60), (60, 7)])
def test_the_spectral_measure_is_that_of_an_eigendecomposition(size, rank):
    rng = np.random.default_rng(0)
    root, vector = rng.normal(size=(size, rank)), rng.normal(size=size)
    matrix = root @ root.T
    values, squares = spectral_measure(matrix, vector)
    np.testing.assert_allclose(np.sort(values), np.linalg.eigvalsh(matrix), atol=1e-9)
    plain = vector @ np.linalg.solve(np.eye(size) + matrix, vector)
    assert (squares / (1 + values)).sum() == pytest.approx(plain)


def test_a_thin_root_is_found_only_where_there_is_one():
    root = np.random.default_rng(0).normal(size=(400, 150))
    matrix, rows = root @ root.T, np.arange(50, 400)
    found = low_rank_root(matrix, rows, 200)
    assert found.shape == (350, 150)
    np.testing.assert_allclose(found @ found.T, matrix[50:, 50:], atol=1e-6)
    assert low_rank_root(matrix + np.eye(400), rows, 200) is None
    assert low_rank_root(matrix - 5 * np.eye(400), rows, 200) is None
