import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import sklearn_gwas as sg
from sklearn_gwas.genes.skat_o import RHO
from sklearn_gwas.genes.statistics import TESTS, gene_log_p
from sklearn_gwas.genes.tails import form_quantile, log_quadratic_tail

NAMES = [*TESTS, "acat_o"]
CASES = [f"height_{m}" for m in (30, 80, 120)] + [f"moderate_{m}" for m in (10, 60, 150)]
CASES += [f"null_{m}" for m in (5, 40, 200)] + [f"strong_{m}" for m in (20, 100, 200)]


@pytest.mark.parametrize("name", CASES)
def test_p_values_match_sumfregat(name, peer_case):
    case = peer_case(f"gene_tests/{name}")
    given = {"se": case["se"], "positions": case["position"], "n": int(case["n"])}

    def ours(test, eaf=case["af"]):
        return gene_log_p(case["z"], case["ld"], test, eaf=eaf, n_reference=math.inf, **given)

    with np.errstate(divide="ignore"):
        peer = dict(zip(NAMES, np.log(case["p_plain"]), strict=True))
    for test in "burden", "pca", "acat_v":
        assert ours(test) == pytest.approx(peer[test], abs=1e-3)
    # The peer's FLM keeps the file's coding, as ours does when each counted allele is the minor.
    minor = np.minimum(case["af"], 1 - case["af"]).clip(max=0.499)
    assert ours("flm", minor) == pytest.approx(peer["flm"], abs=1e-3, nan_ok=True)
    # Its SKAT is a saddlepoint approximation, and its SKAT-O matches moments on top of that.
    assert ours("skat") == pytest.approx(peer["skat"], abs=0.15)
    hybrid = math.log(case["p_hybrid"][1])
    assert ours("skat_o") == pytest.approx(hybrid, abs=0.01 + 0.04 * abs(hybrid))
    parts = np.array([ours(test) for test in TESTS])
    cauchy = np.nanmean(1 / np.tan(np.pi * np.exp(parts)))
    assert ours("acat_o") == pytest.approx(stats.cauchy.logsf(cauchy), abs=1e-6)


@pytest.mark.parametrize("strength", [1.0, 3, 8, 30])
def test_skat_o_is_the_chance_of_its_smallest_p_value(strength, exact_ld):
    """Against importance sampling, which reaches p-values near 1e-300."""
    rng, size = np.random.default_rng(0), 5
    ld = exact_ld[100 : 100 + size, 100 : 100 + size]
    z = strength * ld @ [1, 0, 0.5, 0, -0.2]
    root = np.linalg.cholesky(ld + 1e-9 * np.eye(size))
    kernels = [(1 - rho) * np.eye(size) + rho for rho in RHO]
    forms = [root.T @ kernel @ root for kernel in kernels]
    spectra = [np.linalg.eigvalsh(form).clip(0) for form in forms]
    least = min(
        map(log_quadratic_tail, [z @ kernel @ z for kernel in kernels], spectra, strict=True)
    )
    limits = np.array([form_quantile(least, spectrum) for spectrum in spectra])
    # Each form is first reached along its leading eigenvector: draw around those points.
    tops = [np.linalg.eigh(form)[1][:, -1] for form in forms]
    centres = np.sqrt(limits / np.max(spectra, axis=1))[:, None] * tops
    centres = np.vstack([centres, -centres])
    x = rng.normal(size=(100_000, size)) + rng.choice(centres, 100_000)
    weights = -special.logsumexp(x @ centres.T - (centres**2).sum(axis=1) / 2, axis=1, b=1 / 16)
    reached = (np.stack([((x @ form) * x).sum(axis=1) for form in forms], 1) > limits).any(axis=1)
    sampled = special.logsumexp(weights[reached]) - math.log(len(x))
    assert gene_log_p(z, ld) == pytest.approx(sampled, abs=0.06)


def test_null_p_values_are_uniform_under_a_covariance(exact_ld, population):
    rng, rows = np.random.default_rng(0), slice(100, 220, 3)
    covariance = exact_ld[rows, rows] + 0.3 * exact_ld[rows, 220:] @ exact_ld[220:, rows]
    draws = rng.multivariate_normal(np.zeros(40), covariance, 250, method="eigh")
    eaf = population.variants["eaf"][rows]
    for test in TESTS:
        p = np.exp([gene_log_p(z, covariance, test, eaf=eaf) for z in draws])
        assert 12 <= np.count_nonzero(p < 0.1) <= 42, test
        if test != "acat_v":  # exact in the tail only
            assert stats.kstest(p, "uniform").pvalue > 0.001, test


@given(st.integers(0, 999), st.sampled_from([None, 500, math.inf]))
def test_allele_coding_changes_nothing(exact_ld, population, seed, n_reference):
    rng, rows = np.random.default_rng(seed), slice(seed, seed + 160, 4)
    ld, eaf = exact_ld[rows, rows], np.array(population.variants["eaf"][rows])
    eaf[3] = 0.5
    z, signs = ld @ rng.normal(size=40), rng.choice([-1, 1], 40)
    recoded = z * signs, ld * np.outer(signs, signs)
    for test in NAMES:
        one = gene_log_p(z, ld, test, eaf=eaf, n_reference=n_reference)
        other = gene_log_p(*recoded, test, eaf=0.5 + signs * (eaf - 0.5), n_reference=n_reference)
        assert one == pytest.approx(other, abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("z", [0.5, 3, 60])
@pytest.mark.parametrize("copies", [1, 4])
def test_one_variant_or_its_copies_give_its_own_p_value(z, copies):
    own = math.log(2) + special.log_ndtr(-z)
    for test in set(NAMES) - {"flm"}:
        found = gene_log_p(np.full(copies, 2.0 * z), np.full((copies, copies), 4.0), test)
        assert found == pytest.approx(own, abs=1e-6), test


def test_weights_are_equal_without_frequencies():
    z = np.array([1.0, -2, 3])
    assert gene_log_p(z, np.eye(3), "skat") == pytest.approx(stats.chi2.logsf(14, 3))
    assert gene_log_p(z, np.eye(3), "burden") == pytest.approx(stats.chi2.logsf(4 / 3, 1))


def test_a_test_of_ones_own():
    def sum_of_squares(gene):
        return stats.chi2.sf(gene.z @ np.linalg.solve(gene.covariance, gene.z), len(gene.z))

    assert gene_log_p([2, 4], 2 * np.eye(2), sum_of_squares) == pytest.approx(-5)
    with pytest.raises(sg.InputError, match="p-value of your test"):
        gene_log_p([2, 4], np.eye(2), lambda gene: 7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], np.eye(3)), "shape"),
        (([1, np.nan], np.eye(2)), "finite"),
        (([1, 2], np.eye(2), "SKATO"), "must be one of"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(sg.InputError, match=message):
        gene_log_p(*arguments)
