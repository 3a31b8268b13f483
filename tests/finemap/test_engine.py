from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, rel_entr, softmax

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.finemap.engine import fit_single_effects
from sklearn_gwas.finemap.ld import DenseLD, FactorLD, KnockoffLD
from sklearn_gwas.finemap.single_effect import best_shrinkage

SEEDS = st.integers(0, 10**6)
VARIANCES = st.sampled_from([None, np.array([50.0, 25, 16, 12])])


def plain_elbo(fit, z, ld):
    """The expected log likelihood less the divergence from the prior, from the definition."""
    diagonal, means = fit.covariance_parts()
    covariance = np.diag(diagonal) - means.T @ means
    elbo = z @ fit.mean - (fit.mean @ ld @ fit.mean + np.sum(covariance * ld)) / 2
    for k in fit.active:
        posterior = fit.shrinkage[k]
        prior = posterior / (1 - posterior)
        normal = np.log(prior / posterior) + (posterior + fit.conditional_means[k] ** 2) / prior - 1
        elbo -= rel_entr(fit.inclusion[k], 1 / len(z)).sum() + fit.inclusion[k] @ normal / 2
    return elbo


def enumerate_posterior(z, ld, variances):
    """The exact PIPs, mean, covariance and log evidence, over every placing of the effects."""
    size = len(z)
    placings = list(product(range(size), repeat=len(variances)))
    logs, means, moments = [], [], []
    for placing in placings:
        prior = np.diag(np.bincount(placing, variances, size))
        covariance = np.linalg.solve(np.eye(size) + prior @ ld, prior)
        logs.append((z @ covariance @ z - np.linalg.slogdet(np.eye(size) + prior @ ld)[1]) / 2)
        means.append(covariance @ z)
        moments.append(covariance + np.outer(means[-1], means[-1]))
    weights = softmax(logs)
    pip = weights @ [np.isin(range(size), placing) for placing in placings]
    mean = weights @ means
    covariance = np.tensordot(weights, moments, 1) - np.outer(mean, mean)
    return pip, mean, covariance, logsumexp(logs) - np.log(len(placings))


@given(SEEDS, VARIANCES)
def test_the_elbo_is_the_true_one_and_never_falls(draw_locus, seed, variances):
    z, factor = draw_locus(seed, 80, {10: 6, 16: -5, 60: 3})
    ld = factor @ factor.T
    options = {"prior_variances": variances, "tol": 1e-9}
    trace = fit_single_effects(z, ld, 4, **options).elbo
    assert (np.diff(trace) > -1e-9).all()
    for sweeps in (1, 2, len(trace)):
        fit = fit_single_effects(z, ld, 4, max_iter=sweeps, **options)
        assert fit.elbo[-1] == pytest.approx(plain_elbo(fit, z, ld), abs=1e-6)


@given(SEEDS, VARIANCES)
def test_skipping_small_changes_keeps_the_true_elbo_rising(draw_locus, seed, variances):
    z, factor = draw_locus(seed, 300, {10: 6, 16: -5, 160: 3})
    ld = factor @ factor.T
    fit = fit_single_effects(z, ld, 4, prior_variances=variances)
    steps = range(1, min(len(fit.elbo), 12) + 1)
    fits = [fit_single_effects(z, ld, 4, prior_variances=variances, max_iter=i) for i in steps]
    true = [plain_elbo(each, z, ld) for each in fits]
    assert (np.diff(true) > -1e-6).all()
    np.testing.assert_allclose(fit.elbo[: len(true)], true, atol=1e-4)


def test_one_effect_is_exact(draw_locus):
    z, factor = draw_locus(0, 12, {4: 3})
    ld = factor @ factor.T
    fit = fit_single_effects(z, ld, 1, prior_variances=[20.0])
    pip, mean, covariance, evidence = enumerate_posterior(z, ld, [20.0])
    diagonal, means = fit.covariance_parts()
    np.testing.assert_allclose(fit.pip, pip, atol=1e-9)
    np.testing.assert_allclose(fit.mean, mean, atol=1e-9)
    np.testing.assert_allclose(np.diag(diagonal) - means.T @ means, covariance, atol=1e-9)
    assert fit.elbo[-1] == pytest.approx(evidence)


@pytest.mark.parametrize("seed", range(5))
def test_two_effects_are_close_to_enumeration(draw_locus, seed):
    z, factor = draw_locus(seed, 16, {2: 8, 13: -8}, decay=0.8)
    ld = factor @ factor.T
    fit = fit_single_effects(z, ld, 2, prior_variances=[50.0, 50.0], tol=1e-8)
    pip, _, _, evidence = enumerate_posterior(z, ld, [50.0, 50.0])
    np.testing.assert_allclose(fit.pip, pip, atol=0.02)
    # The approximation keeps one of the two orders of the effects.
    assert evidence - 0.2 < fit.elbo[-1] + np.log(2) <= evidence


@given(SEEDS, st.floats(0.7, 1.5), st.floats(0, 8))
def test_the_prior_variance_is_the_best_on_a_grid(seed, spread, signal):
    rng = np.random.default_rng(seed)
    residual = spread * rng.standard_normal(500)
    residual[0] = signal
    prior = rng.dirichlet(np.ones(500))

    def evidence(s):
        return logsumexp(s * residual**2 / 2, b=prior) + np.log1p(-s) / 2

    best = max(map(evidence, np.linspace(0, 0.995, 100)))
    assert evidence(best_shrinkage(residual, prior, 0.0)) >= best - 1e-8


def test_every_form_of_the_ld_gives_the_same_fit(draw_locus):
    z, factor = draw_locus(1, 101, {10: 7, 60: 6})
    ld = factor @ factor.T
    expected = fit_single_effects(z, ld).pip
    inside = np.pad(ld, 3)[3:-3, 3:-3]
    for form in (FactorLD(factor), np.asfortranarray(ld), ld.astype(np.float32), inside):
        np.testing.assert_allclose(fit_single_effects(z, form).pip, expected, atol=1e-5)


def test_the_knockoff_covariance_is_the_full_matrix(draw_locus):
    _, factor = draw_locus(2, 9, {0: 0})
    ld = factor @ factor.T
    d = 0.1 * ld**2
    full = np.kron(np.eye(3), d) + np.kron(np.ones((3, 3)), ld - d)
    rows, weights = np.array([1, 4, 19, 22, 26]), np.array([1.0, -2, 3, 2, 0.5])
    np.testing.assert_allclose(KnockoffLD(ld, d, 3).combine(rows, weights), weights @ full[rows])
    np.testing.assert_allclose(KnockoffLD(ld, d, 3).among(rows), DenseLD(full).among(rows))


def test_rows_without_an_effect_are_never_read(draw_locus):
    z, factor = draw_locus(3, 200, {50: 30})
    ld = factor @ factor.T
    z = 30 * ld[50]
    ld[np.arange(200) != 50] = np.nan
    assert fit_single_effects(z, ld).pip[50] == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [
        {"z": [1, np.nan]},
        {"z": [1, 2, 3]},
        {"ld": np.ones((2, 3))},
        {"prior_weights": [0, 0]},
        {"prior_variances": [1.0]},
        {"n_effects": 0},
    ],
)
def test_bad_arrays_are_refused(options):
    with pytest.raises(InputError):
        fit_single_effects(**{"z": [1, 2], "ld": np.eye(2)} | options)
