import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import Lasso, OrthogonalMatchingPursuit, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_gwas import DataWarning, InputError, SplitSmoothCorrelation
from sklearn_gwas.correlation.cohort import Cohort
from sklearn_gwas.correlation.kinship import Kinship
from sklearn_gwas.correlation.selection import Selection
from sklearn_gwas.datasets.correlated_traits import StructuredPopulation


def fit(genotypes, traits, covariates=None, groups=None, **parameters):
    model = SplitSmoothCorrelation(**{"n_splits": 4, "random_state": 0} | parameters)
    return model.fit(genotypes, traits, covariates=covariates, groups=groups)


def assert_recovers(model, study, largest_se=0.1):
    se = model.correlation_se_[0, 1]
    assert se < largest_se
    assert model.correlation_[0, 1] == pytest.approx(study.correlation[0, 1], abs=3 * se)


@pytest.fixture(scope="module")
def model(study):
    return fit(study.genotypes, study.traits)


@pytest.mark.filterwarnings("ignore::sklearn_gwas.DataWarning")
@parametrize_with_checks([SplitSmoothCorrelation(n_splits=2, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_results(model, study):
    assert_recovers(model, study)
    np.testing.assert_allclose(model.heritability_, 0.5, atol=0.12)
    assert model.split_covariances_.shape == model.split_correlations_.shape == (8, 2, 2)
    lower, upper = model.interval_[0, 1]
    assert 0 < lower < model.correlation_[0, 1] < upper < 1
    assert model.select()[["lower", "upper"]].to_numpy().tolist() == [[lower, upper]]
    values = pickle.loads(pickle.dumps(model)).transform(study.genotypes)
    assert np.corrcoef(values[:, 0], study.genotypes @ study.effects[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize("aggregate", ["median", "mean"])
def test_published_estimate_is_plain_least_squares(study, monkeypatch, aggregate):
    chosen, choose = [], Selection.choose

    def record(self, trait, people, *rest):
        chosen.append((people, choose(self, trait, people, *rest)))
        return chosen[-1][1]

    monkeypatch.setattr(Selection, "choose", record)
    model = fit(study.genotypes, study.traits, method="published", aggregate=aggregate)
    fitted = []
    for number, (selecting, variants) in enumerate(chosen):
        X = np.delete(study.genotypes[:, variants], selecting, axis=0)
        X, y = np.c_[np.ones(300), X], np.delete(study.traits[:, number % 2], selecting)
        fitted.append(X @ np.linalg.lstsq(X, y)[0])
    pairs = np.reshape(fitted, (8, 2, 300))
    np.testing.assert_allclose(model.split_covariances_, [np.cov(x) for x in pairs], rtol=1e-3)
    values = [np.corrcoef(x)[0, 1] for x in pairs]
    assert model.correlation_[0, 1] == pytest.approx(getattr(np, aggregate)(values), abs=1e-3)
    np.testing.assert_allclose(
        model.interval_[0, 1], np.quantile(values, [0.025, 0.975]), atol=1e-3
    )
    assert not np.intersect1d(chosen[0][0], chosen[2][0]).size


@pytest.mark.parametrize("setting", ["Ia", "Ib"])
def test_correction_removes_the_bias_and_intervals_cover(simulate, setting):
    errors, published, errors_se = [], [], []
    for seed in range(24):
        study = simulate(
            500, setting, heritability=0.4, environmental_correlation=-0.5, random_state=seed
        )
        model = fit(study.genotypes, study.traits, random_state=seed)
        plain = np.median(model.published_covariances_, axis=0)
        errors.append(model.correlation_[0, 1] - study.correlation[0, 1])
        published.append(plain[0, 1] / plain.diagonal().prod() ** 0.5 - study.correlation[0, 1])
        errors_se.append(errors[-1] / model.correlation_se_[0, 1])
    assert abs(np.mean(errors)) < 0.05 and np.mean(published) < -0.12
    assert 0.6 < np.sqrt(np.mean(np.square(errors_se))) < 1.35


def test_the_remainder_restores_what_the_selector_missed(simulate):
    study, selector = simulate(1000, "Ia"), SelectKBest(f_regression, k=3)
    whole, part = (
        fit(study.genotypes, study.traits, selector=selector, remainder=on) for on in (True, False)
    )
    np.testing.assert_allclose(whole.heritability_, 0.5, atol=0.15)
    assert part.heritability_.max() < 0.25


def test_environment_alone_gives_nan_with_the_reason(simulate):
    study = simulate(heritability=0, environmental_correlation=0.9)
    with pytest.warns(DataWarning, match="no detectable genetic signal"):
        model = fit(study.genotypes, study.traits)
    assert np.isnan(model.correlation_).all() and np.isnan(model.interval_).all()
    assert "no detectable" in model.pairs_["note"][0]
    assert model.select().empty and list(model.select()) == list(model.pairs_)


def test_one_useless_trait_spoils_no_other_pair(study):
    traits = pd.DataFrame(study.traits, columns=["a", "b"]).assign(flat=1.0, rare=np.nan)
    traits.loc[:2, "rare"] = [1, 2, 3]
    with pytest.warns(DataWarning, match="flat: does not vary.*rare: measured in only 3"):
        model = fit(study.genotypes, traits)
    assert_recovers(model, study)
    assert model.select()[["trait_1", "trait_2"]].to_numpy().tolist() == [["a", "b"]]


def test_units_and_signs_carry_through(study, model):
    changed = fit(study.genotypes, study.traits * [-1000, 1e-3] + 5)
    np.testing.assert_allclose(changed.interval_[0, 1], -model.interval_[0, 1, ::-1], atol=0.02)
    assert changed.covariance_[0, 0] == pytest.approx(1e6 * model.covariance_[0, 0], rel=1e-3)


def test_a_trait_with_itself_stays_within_bounds(study):
    model = fit(study.genotypes, study.traits[:, [0, 0, 0]] * [1, 1, -1])
    np.testing.assert_allclose(model.correlation_[0], [1, 1, -1], atol=0.01)
    assert np.abs(model.interval_).max() <= 1


@pytest.mark.parametrize("each", [600, 900])
def test_different_or_overlapping_people(simulate, each):
    study = simulate(1200, environmental_correlation=-0.8)
    traits = study.traits.copy()
    traits[each:, 0] = traits[:-each, 1] = np.nan
    assert_recovers(fit(study.genotypes, traits), study)


def test_binary_traits_on_haploid_genotypes(simulate):
    study = simulate(1500, population=StructuredPopulation(200, random_state=0))
    model = fit(study.genotypes.astype(bool), study.traits > np.median(study.traits, axis=0))
    assert_recovers(model, study)
    assert model.traits_["binary"].all()


def test_duplicate_constant_and_missing_genotypes_leave_the_input_alone(study):
    X = np.c_[study.genotypes, study.genotypes, np.ones(600), np.full(600, np.nan)]
    X[:50, :20] = X[:50, 200:220] = np.nan
    before = X.copy()
    assert_recovers(fit(X, study.traits), study)
    np.testing.assert_array_equal(X, before)


def test_covariates_are_regressed_out(study):
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"age": rng.normal(size=600), "site": rng.choice(list("abc"), 600)})
    shift = (2 * covariates["age"] + 3 * (covariates["site"] == "b")).to_numpy()
    traits = study.traits + np.outer(shift, [1, -1])
    covariates.loc[0, "site"] = None
    with pytest.warns(DataWarning, match="1 people lack a covariate"):
        model = fit(study.genotypes, traits, covariates)
    assert_recovers(model, study)
    np.testing.assert_allclose(model.heritability_, 0.5, atol=0.12)


def test_groups_keep_a_shared_environment_out(simulate):
    population = StructuredPopulation(2000, random_state=0)
    groups = np.arange(900) // 3
    clones = population.sample(300, 0)[0][groups]
    study = simulate(setting="IIb", correlation=0, population=population, genotypes=clones)
    traits = study.traits + 0.7 * np.random.default_rng(0).normal(size=(300, 1))[groups]
    with pytest.warns(DataWarning, match="close relative"):
        assert fit(clones, traits).interval_[0, 1, 0] > 0.25
    with_groups = fit(clones, traits, groups=groups, remainder=False)
    assert_recovers(with_groups, study, largest_se=0.2)


@pytest.mark.parametrize("grouped", [False, True])
def test_splits_have_their_fraction_and_whole_groups(study, grouped):
    groups = np.arange(600) // (6 if grouped else 1)
    cohort = Cohort.from_arrays(study.genotypes, study.traits, groups=groups)
    for mirrored in (False, True):
        first, second = cohort.split(0.3, np.random.default_rng(0), mirrored)
        assert (len(first), len(second)) == (180, 420)
        assert not np.intersect1d(groups[first], groups[second]).size


@pytest.mark.parametrize("screening", ["marginal", "ridge"])
def test_screening_is_right_and_blind_to_the_other_part(study, screening):
    people, traits = np.arange(300), study.traits.copy()
    traits[300:] = traits[:299:-1]
    kept = []
    for y in (study.traits, traits):
        cohort = Cohort.from_arrays(study.genotypes, y)
        kinship = Kinship.from_genotypes(cohort.genotypes, np.random.default_rng(0))
        kept.append(Selection(cohort, None, screening, 20, kinship).screen(0, people))
    X, y = StandardScaler().fit_transform(study.genotypes)[:300], traits[:300, 0]
    if screening == "ridge":
        y = np.linalg.solve(X @ X.T / 200 + np.eye(300), y - y.mean())
    expected = np.sort(np.argsort(-np.abs(X.T @ (y - y.mean())))[:20])
    np.testing.assert_array_equal(kept, [expected, expected])


@pytest.mark.parametrize(
    "parameters",
    [
        {"selector": Lasso(0.05)},
        {
            "selector": make_pipeline(
                StandardScaler(), OrthogonalMatchingPursuit(n_nonzero_coefs=15)
            )
        },
        {"screening": "marginal", "n_screened": 40},
        {"screening": "ridge", "n_screened": 40},
        {"fraction": 0.3, "aggregate": "mean"},
        {"tune_each_split": True},
    ],
)
def test_options(study, parameters):
    assert_recovers(fit(study.genotypes, study.traits, **parameters), study, largest_se=0.12)


def test_a_selector_of_classes_gets_classes(study):
    traits = study.traits > np.median(study.traits, axis=0)
    model = fit(study.genotypes, traits, selector=SelectKBest(f_classif, k=12))
    assert_recovers(model, study, largest_se=0.2)
    assert model.traits_["n_selected"].tolist() == [12, 12]


def test_the_seed_fixes_the_result_whatever_the_jobs(study, model):
    with parallel_config(backend="threading"):
        again = clone(model).set_params(n_jobs=2).fit(study.genotypes, study.traits)
    np.testing.assert_array_equal(again.interval_, model.interval_)
    other = fit(study.genotypes, study.traits, random_state=1)
    assert other.correlation_[0, 1] != model.correlation_[0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fraction": 1}, "fraction must be"),
        ({"method": "paper"}, "method must be"),
        ({"remainder": "no"}, "remainder must be"),
        ({"selector": "lasso"}, "scikit-learn estimator"),
        ({"selector": KNeighborsRegressor()}, "SelectFromModel"),
        ({"selector": RidgeClassifier()}, "is a classifier"),
        ({"groups": np.arange(600) % 2}, "at least 4 groups"),
        ({"covariates": [f"id{i}" for i in range(600)]}, "column of IDs"),
        ({"traits": np.ones((599, 2))}, "600 people and traits for 599"),
        ({"traits": np.ones((600, 51))}, "limit is 50"),
        ({"traits": pd.DataFrame({"IID": ["a"] * 600, "y": 1.0})}, "IID"),
        ({"genotypes": np.resize([0, 1, 2, -9], (600, 5))}, "hold -9"),
    ],
)
def test_bad_input_is_named(study, arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**{"genotypes": study.genotypes, "traits": study.traits} | arguments)


def test_tables_in_different_orders_are_refused(study):
    with pytest.raises(InputError, match="different orders"):
        fit(pd.DataFrame(study.genotypes), pd.DataFrame(study.traits)[::-1])


def test_shrinking_the_remainder_lowers_the_error_and_spares_equal_traits(simulate):
    population = StructuredPopulation(3000, random_state=0)
    settings = {"population": population, "correlation": 0, "heritability": 0.4}
    study = simulate(500, "IIb", n_traits=10, **settings)
    model = fit(study.genotypes, study.traits[:, [*range(10), 0]], aggregate="mean")
    pairs = np.triu_indices(10, 1)
    shrunk, unshrunk = (
        np.sqrt(np.mean((covariance[pairs] - study.covariance[pairs]) ** 2))
        for covariance in (model.covariance_, model.split_covariances_.mean(axis=0))
    )
    assert shrunk < 0.9 * unshrunk
    assert model.covariance_[0, -1] == pytest.approx(model.covariance_[0, 0], rel=1e-3)
