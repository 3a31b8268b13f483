import math
import pickle

import numpy as np
import pytest
from scipy.linalg import toeplitz
from sklearn.base import clone

import sklearn_gwas as sg

N, BLOCK = 20_000, 25
LD = [toeplitz(r ** np.arange(BLOCK)) for r in np.linspace(0, 0.92, 40)] * 5
ROOTS = np.linalg.cholesky(LD)
M = BLOCK * len(LD)


def z_scores(seed, rho=0.5, overlap=0.4, heritability=0.3, n=N):
    rng = np.random.default_rng(seed)
    effects, noise = (
        rng.multivariate_normal([0, 0], [[1, r], [r, 1]], (len(LD), BLOCK)) for r in (rho, overlap)
    )
    signal = (np.array(LD) @ effects).reshape(M, 2).T * np.sqrt(heritability * n / M)
    return signal + (ROOTS @ noise).reshape(M, 2).T


def summaries(z, n=N):
    return [sg.SummaryData.from_arrays(row, LD, n, n_reference=math.inf) for row in z]


@pytest.fixture(scope="module")
def pair():
    return summaries(z_scores(0))


def test_one_trait_is_weighted_least_squares(pair):
    model = sg.LDScoreRegression().fit(pair[0])
    scores, squares = (np.array(LD) ** 2).sum(axis=2).ravel(), pair[0].z ** 2
    x, line = N * scores / M, [0, 1]
    for _ in range(20):
        line = np.polyfit(x, squares, 1, w=1 / np.polyval(line, x) / np.sqrt(scores))
    np.testing.assert_allclose([*model.heritability_, *model.intercept_], line, rtol=1e-3)
    weights = 1 / np.polyval(line, x) / np.sqrt(scores)
    kept = np.arange(M) // BLOCK != np.arange(200)[:, None]
    slopes = [np.polyfit(x[rows], squares[rows], 1, w=weights[rows])[0] for rows in kept]
    assert model.heritability_se_[0] == pytest.approx(np.sqrt(199 * np.var(slopes)), rel=1e-2)
    assert model.select().empty and "intercept" in model.select()


def test_shared_people_go_to_the_intercept():
    models = [
        sg.LDScoreRegression().fit(summaries(z_scores(seed, -0.4, 0.6))) for seed in range(10)
    ]
    errors = np.array([model.correlation_[0, 1] + 0.4 for model in models])
    se = np.array([model.correlation_se_[0, 1] for model in models])
    assert abs(errors.mean()) < 0.06 and 0.5 < np.sqrt(np.mean((errors / se) ** 2)) < 1.5
    assert np.mean([m.cross_intercept_[0, 1] for m in models]) == pytest.approx(0.6, abs=0.08)
    assert np.mean([m.heritability_ for m in models]) == pytest.approx(0.3, abs=0.02)


def test_each_variant_has_its_own_sample_size():
    n = np.where(np.arange(M) % 3, N // 4, 4 * N)
    model = sg.LDScoreRegression().fit(summaries(z_scores(1, n=n), n))
    np.testing.assert_allclose(model.heritability_, 0.3, atol=0.04)


def test_traits_are_named_and_matched_by_variant(pair):
    traits = {"a": pair[0].take(np.arange(M) % 3 > 0), "b": pair[0].take(slice(500, None))}
    model = pickle.loads(pickle.dumps(clone(sg.LDScoreRegression()).fit(traits)))
    assert model.correlation_[0, 1] == pytest.approx(1, abs=0.002)
    assert model.select()[["trait_1", "trait_2"]].to_numpy().tolist() == [["a", "b"]]
    assert model.interval_.shape == (2, 2, 2)


def test_max_chi_square_leaves_out_a_huge_locus(pair):
    z = pair[0].z.copy()
    z[-BLOCK:] += 60 * LD[-1][10]
    plain, capped = (sg.LDScoreRegression(max_chi_square=c).fit(summaries([z])) for c in (None, 80))
    assert plain.heritability_[0] > 0.4 > capped.heritability_[0] > 0.25


def test_no_signal_gives_nan_with_the_reason(pair):
    with pytest.warns(sg.DataWarning, match="1: no detectable genetic signal"):
        model = sg.LDScoreRegression().fit([pair[0], *summaries(z_scores(2, heritability=0)[:1])])
    assert np.isnan(model.correlation_[0, 1]) and model.select().empty


def test_bad_input_is_named(pair):
    other = sg.SummaryData.from_arrays(np.zeros(M), LD[::-1], N, n_reference=math.inf)
    halves = [pair[0].take(slice(2500)), pair[1].take(slice(2500, None))]
    for X, message in [
        (np.ones((5, 5)), "takes SummaryData"),
        ([], "takes SummaryData"),
        ([pair[0], other], "different LD panels"),
        (pair[0].take(slice(50)), "in 2 LD blocks"),
        (halves, "share 0 variants"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            sg.LDScoreRegression().fit(X)


def test_height_on_chromosome_22(shared):
    panel = sg.LDPanel.from_genotypes(shared / "data" / "1000G_eur_chr22.bed")
    table = sg.read_sumstats(shared / "data" / "ukb_height_chr22.fastGWA.gz")
    model = sg.LDScoreRegression().fit(sg.SummaryData(table, panel))
    # Height has a SNP heritability of about 0.5, and this is about 1.3% of the genome.
    assert 0.003 < model.heritability_[0] < 0.012 and model.traits_["note"][0] == ""
