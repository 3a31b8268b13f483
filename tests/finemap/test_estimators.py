import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_gwas import InputError, SparsePro, SummaryData, SuSiE
from sklearn_gwas.finemap.ld import DenseLD
from sklearn_gwas.finemap.loci import fit_sparsepro, fit_susie

both_models = pytest.mark.parametrize("model", [SuSiE, SparsePro])
N = 100_000


@pytest.fixture(scope="module")
def locus(draw_locus):
    z, factor = draw_locus(0, 200, {40: 9, 150: -8}, decay=0.97)
    return z, factor @ factor.T


@pytest.fixture(scope="module")
def data(locus):
    return SummaryData.from_arrays(*locus, N)


@both_models
def test_each_signal_gets_a_set_with_its_true_coverage_and_purity(model, data, locus):
    fitted = model().fit(data)
    members, effects = fitted.select(), fitted.effects_[0]
    assert len(fitted.sets_) == 2
    for causal, summary in zip([40, 150], fitted.sets_.itertuples(), strict=True):
        ids = members.loc[members["set"] == summary.set, "variant_id"]
        rows = pd.Index(data.variants["variant_id"]).get_indexer(ids)
        held = effects.presence[summary.effect] * effects.inclusion[summary.effect, rows]
        assert causal in rows
        assert held[:-1].sum() < 0.95 <= held.sum() == pytest.approx(summary.coverage)
        assert summary.purity == pytest.approx(np.abs(locus[1][np.ix_(rows, rows)]).min(), abs=1e-6)
    assert fitted.coef_[:100].sum() * np.sqrt(N) == pytest.approx(locus[0][40], abs=1)


@both_models
def test_the_bayes_factors_give_the_inclusion_probabilities(model, data):
    table = model().fit(data).bayes_factors()
    assert len(table) == 2 * 200
    for _, part in table.groupby("set"):
        np.testing.assert_allclose(softmax(part["log_bayes_factor"]), part["inclusion"], atol=1e-8)


@both_models
@given(seed=st.integers(0, 10**6))
def test_order_and_allele_coding_change_nothing(model, draw_locus, seed):
    z, factor = draw_locus(seed, 90, {20: 8, 28: -6, 70: 4}, decay=0.95)
    rng = np.random.default_rng(seed)
    order, signs = rng.permutation(90), rng.choice([-1, 1], 90)
    moved = factor[order] * signs[:, None]
    first, second = (
        model(calibrate=True).fit(SummaryData.from_arrays(z, f @ f.T, N, n_reference=math.inf))
        for z, f in [(z, factor), (z[order] * signs, moved)]
    )
    np.testing.assert_allclose(second.pip_, first.pip_[order], atol=1e-5)
    np.testing.assert_allclose(second.coef_, first.coef_[order] * signs, atol=1e-6)
    np.testing.assert_array_equal(second.get_support(), first.get_support()[order])


@both_models
def test_identical_variants_share_a_set(model):
    data = SummaryData.from_arrays(np.full(40, 9.0), np.ones((40, 40)), N, n_reference=math.inf)
    assert len(model().fit(data).select()) == 40


@both_models
def test_a_locus_without_a_set_says_why(model, data):
    def note(z, **options):
        fitted = model(**options).fit(SummaryData.from_arrays(z, np.eye(len(z)), N))
        assert fitted.select().dtypes.equals(model().fit(data).select().dtypes)
        assert fitted.select().empty
        return fitted.windows_["note"].item()

    noise = np.random.default_rng(0).standard_normal(200).clip(-2.5, 2.5)
    assert "No signal" in note(noise)
    assert "too weak" in note(np.r_[4.5, noise], calibrate=True, coverage=0.99)
    assert "too diffuse" in note(np.r_[9, 9, noise], n_effects=1)


def test_the_prior_per_allele_is_that_of_the_unstandardised_equations(locus):
    z, ld = locus
    se = np.random.default_rng(0).uniform(0.004, 0.02, len(z))
    variants = pd.DataFrame({"variant_id": np.arange(len(z)).astype(str), "se": se})
    data = SummaryData.from_arrays(z, ld, 10**9, variants=variants, n_reference=math.inf)
    fitted = SparsePro(1, standardize=False).fit(data)
    beta = z * se
    precision = 1 / se**2 + 1 / beta[np.abs(z).argmax()] ** 2
    mean = beta / se**2 / precision
    inclusion = softmax(precision * mean**2 / 2 - np.log(precision) / 2)
    np.testing.assert_allclose(fitted.pip_, inclusion, atol=1e-4)
    np.testing.assert_allclose(fitted.beta_, inclusion * mean, atol=1e-5)


@both_models
def test_prior_weights_decide_between_identical_variants(model):
    data = SummaryData.from_arrays([9.0, 9.0], np.ones((2, 2)), N, n_reference=math.inf)
    np.testing.assert_allclose(model(1).fit(data, prior_weights=[3, 1]).pip_, [0.75, 0.25])


@pytest.mark.parametrize("fit", [fit_susie, fit_sparsepro])
def test_refining_sees_through_a_variant_that_tags_two_causal_ones(fit):
    ld = np.array([[1, 0.4, 0.8], [0.4, 1, 0.8], [0.8, 0.8, 1]])
    ld = np.block([[ld, np.zeros((3, 500))], [np.zeros((500, 3)), np.eye(500)]])
    z = 13 * ld[0] + 12 * ld[1]
    plain = fit(z, DenseLD(ld), N, n_effects=2).effects
    refined = fit(z, DenseLD(ld), N, n_effects=2, refine=True).effects
    assert plain.pip[2] > 0.9
    np.testing.assert_allclose(refined.pip[:3], [1, 1, 0], atol=0.01)
    assert refined.elbo[-1] > plain.elbo[-1]


def test_automatic_k_grows_when_one_clump_hides_several_effects():
    ld = np.full((50, 50), 0.3) + 0.7 * np.eye(50)
    data = SummaryData.from_arrays(15 * ld[:4].sum(axis=0), ld, N)
    assert SparsePro(calibrate=False).fit(data).windows_["n_effects"].item() == 1
    assert SparsePro().fit(data).get_support(indices=True).tolist() == [0, 1, 2, 3]


@both_models
def test_ld_that_no_population_can_have_gives_a_warning_and_no_sets(model):
    ld = np.full((30, 30), -0.9) + 1.9 * np.eye(30)
    data = SummaryData.from_arrays(np.full(30, 8.0), ld, N, n_reference=math.inf)
    with pytest.warns(ConvergenceWarning):
        fitted = model(5).fit(data)
    assert "diverged" in fitted.windows_["note"].item()
    assert not fitted.pip_.any()


@both_models
def test_the_estimator_works_as_scikit_learn_expects(model, data, tmp_path):
    with pytest.raises(NotFittedError):
        model().select()
    z = data.z.copy()
    pipe = make_pipeline(model(), "passthrough", memory=str(tmp_path)).fit(data)
    fitted = pickle.loads(pickle.dumps(pipe[0]))
    chosen = data.variants["variant_id"][fitted.get_support()].tolist()
    assert sorted(chosen) == sorted(fitted.select()["variant_id"])
    assert pipe[:1].transform(data).variants["variant_id"].tolist() == chosen
    later = data.take(np.arange(100, 200))
    kept = FrozenEstimator(fitted).fit(later, None).transform(later).variants["variant_id"]
    assert kept.tolist() == fitted.select().query("set == 2")["variant_id"].sort_values().tolist()
    assert len(clone(fitted).set_params(n_effects=1).fit(data).sets_) == 1
    np.testing.assert_array_equal(data.z, z)


@both_models
@pytest.mark.parametrize(
    "options",
    [{"n_effects": 0}, {"coverage": 95}, {"calibrate": "no"}, {"window": 3}, {"refine": 1.5}],
)
def test_bad_parameters_are_named(model, data, options):
    with pytest.raises(InputError, match=next(iter(options))):
        model(**options).fit(data)


@both_models
def test_bad_data_are_refused(model, data):
    with pytest.raises(InputError, match="takes a SummaryData"):
        model().fit(data.z)
    with pytest.raises(InputError, match="prior_weights"):
        model().fit(data, prior_weights=-np.ones(200))


@pytest.mark.parametrize(
    ("upper", "lower", "message"),
    [(0, np.nan, "NaN"), (np.inf, np.inf, "infinity"), (-2, -2, "-1 to 1"), (0, 0.1, "symmetric")],
)
def test_one_bad_entry_of_a_large_matrix_is_found(upper, lower, message):
    ld = np.eye(450)
    ld[3, 449], ld[449, 3] = upper, lower
    with pytest.raises(InputError, match=message):
        SummaryData.from_arrays(np.zeros(450), ld, N)


def test_matrices_that_differ_in_one_pair_are_different_panels(locus):
    z, ld = locus
    other = ld.copy()
    other[0, 199] = other[199, 0] = -ld[0, 199]
    panels = [SummaryData.from_arrays(z, m, N, n_reference=math.inf).panel for m in (ld, ld, other)]
    assert panels[0].fingerprint == panels[1].fingerprint != panels[2].fingerprint
