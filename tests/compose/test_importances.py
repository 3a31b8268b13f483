import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import Bunch

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.importance import base
from sklearn_gwas.importance.regressor import pseudo_rows


def favour_the_first(z, ld, n):
    return z**2 + 5 * (np.arange(len(z)) < len(z) // 6)


def break_ties_by_position(z, ld, n):
    return np.floor(np.abs(z) / 4) - 1e-6 * np.arange(len(z))


class Spy(sg.BaseImportance):
    def importance(self, block):
        self.seen.append(block)
        return block.z


class Noisy(sg.BaseImportance):
    def importance(self, block):
        return block.rng.random(block.z.shape)


def blocks_seen(knockoffs):
    spy = Spy()
    spy.seen = []
    spy.fit(knockoffs)
    return spy.seen


def importances(model, knockoffs):
    return np.asarray(model.fit_transform(knockoffs))


@pytest.fixture(scope="module")
def exchangeable(exact):
    sampler = sg.GhostKnockoffSampler(n_draws=2, random_state=0, representatives=False)
    return sampler.fit_transform(exact)


@pytest.mark.parametrize("function", [favour_the_first, break_ties_by_position])
def test_a_biased_model_gives_null_originals_no_advantage(function, trait):
    knockoffs = sg.GhostKnockoffSampler(random_state=0).fit_transform(trait(np.zeros(900), 0))
    unguarded = function(np.nan_to_num(knockoffs.z[0]).ravel(), None, 0).reshape(6, -1)
    assert np.mean(unguarded.argmax(axis=0) == 0) > 0.35
    winners = importances(sg.FunctionImportance(function), knockoffs).argmax(axis=1)
    assert np.mean(winners == 0) == pytest.approx(1 / 6, abs=0.03)


def test_biased_models_keep_the_fdr(panel):
    models = [sg.FunctionImportance(f) for f in (favour_the_first, break_ties_by_position)]
    sampler = sg.GhostKnockoffSampler(n_draws=1)
    table = sg.compare_importances(
        models, panel, n_traits=12, effect_size=8, sampler=sampler, random_state=0
    )
    assert (table["fdr"] < 0.1 + 2 * table["fdr_se"]).all()
    assert (table["power"] > 0.2).all()


def test_labels_are_hidden_by_group_and_restored(exchangeable):
    z, block = exchangeable.z, blocks_seen(exchangeable)[0]
    label = np.abs(block.z - z[0, 0]).argmin(axis=0)
    assert set(label) == set(range(6))
    assert (pd.Series(label).groupby(block.groups).nunique() == 1).all()
    np.testing.assert_allclose(importances(sg.MarginalImportance(), exchangeable), z**2, atol=1e-3)


def test_the_leak_of_a_strong_effect_follows_it(population):
    ld = population.panel(blocks=900).ld(np.arange(100))
    data = sg.SummaryData.from_arrays(120 * ld[50], ld, 100_000)
    blocks = blocks_seen(sg.GhostKnockoffSampler(n_draws=300, random_state=0).fit_transform(data))
    # The copy that holds the effect lies D·b above the others, whichever label it has.
    leads = [block.z[block.z[:, 50].argmax()] - block.z.mean(axis=0) for block in blocks]
    others = blocks[0].groups != blocks[0].groups[50]
    found, expected = np.mean(leads, axis=0)[others], 120 * blocks[0].d[50, others] * 5 / 6
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(found, expected, atol=0.2)


def test_the_block_gives_one_covariance_in_three_ways(knockoffs):
    first, second = blocks_seen(knockoffs)[:2]
    full = np.kron(np.eye(6), first.d) + np.kron(np.ones((6, 6)), first.ld - first.d)
    np.testing.assert_allclose(first.covariance(), full, atol=1e-12)
    np.testing.assert_allclose(first.covariance_times(first.z).ravel(), full @ first.z.ravel())
    assert second.covariance() is first.covariance()
    assert not first.covariance().flags.writeable


def test_annotations_reach_the_model_and_a_missing_variant_does_not(trait, effects):
    data = trait(effects, 2, annotations=pd.DataFrame({"row": np.arange(900)}))
    part = data.take(np.arange(0, 900, 3))
    seen = blocks_seen(sg.GhostKnockoffSampler(n_draws=1).fit_transform(part))
    rows = np.concatenate([block.annotations["row"] for block in seen])
    np.testing.assert_array_equal(rows, np.arange(0, 900, 3)[part.usable])
    assert sum(block.z.shape[1] for block in seen) == len(rows)


@pytest.mark.parametrize(
    "model", [Noisy(), sg.RegressorImportance(ExtraTreesRegressor(1, max_depth=2), min_z=5)]
)
def test_randomness_follows_the_samplers_seed(model, data):
    def run(seed, n_jobs):
        sampler = sg.GhostKnockoffSampler(n_draws=1, random_state=seed, n_jobs=n_jobs)
        return importances(clone(model), sampler.fit_transform(data))

    np.testing.assert_array_equal(run(0, 1), run(0, 2))
    assert not np.array_equal(run(0, 1), run(1, 1))


def test_worker_processes_take_a_lambda(knockoffs):
    with joblib.parallel_config("loky"):
        found = importances(sg.FunctionImportance(lambda z, ld, n: z**2, n_jobs=2), knockoffs)
    np.testing.assert_array_equal(found, importances(sg.MarginalImportance(), knockoffs))


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda z, ld, n: z[:-1], "shape"),
        (lambda z, ld, n: z.reshape(6, -1).T, "shape"),
        (lambda z, ld, n: None, "shape"),
        (lambda z, ld, n: np.append(z[1:], np.nan), "NaN"),
        (lambda z, ld, n: np.append(z[1:], np.inf), "infinite"),
        (lambda z, ld, n: ["high"] * len(z), "not numbers"),
    ],
)
def test_a_bad_answer_names_the_model_and_the_block(function, fault, knockoffs):
    with pytest.raises(sg.InputError, match=rf"(?s)FunctionImportance.*{fault}.* in block 0 "):
        sg.FunctionImportance(function).fit(knockoffs)


def test_a_models_own_error_is_kept_and_located(knockoffs):
    with pytest.raises(ZeroDivisionError, match=r"(?s)FunctionImportance.*in block 0 "):
        sg.FunctionImportance(lambda z, ld, n: 1 // 0).fit(knockoffs)


def test_too_large_a_matrix_is_refused_only_where_it_is_formed(knockoffs, monkeypatch):
    monkeypatch.setattr(base, "_MOST_ROWS", 100)
    with pytest.raises(sg.InputError, match="covariance_times"):
        sg.FunctionImportance(favour_the_first).fit(knockoffs)
    assert importances(sg.MarginalImportance(), knockoffs).any()


def test_the_rows_have_the_blocks_moments(knockoffs):
    block = blocks_seen(knockoffs)[0]
    X, y = pseudo_rows(block.z, block.ld, block.d, 0.01, block.rng)
    expected = block.covariance() + 0.01 * np.eye(block.z.size)
    np.testing.assert_allclose(X.T @ X / len(X), expected, atol=1e-5)
    np.testing.assert_allclose(X.T @ y / len(X), block.z.ravel(), atol=1e-6)
    np.testing.assert_allclose([*X.mean(axis=0), y.mean()], 0, atol=1e-9)


def test_scikit_learns_lasso_gives_what_basil_does(exchangeable):
    alpha = 1.5 / np.sqrt(exchangeable.data.n)
    model = sg.RegressorImportance(Lasso(alpha, tol=1e-10, max_iter=10**5), min_z=0)
    expected = importances(sg.SummaryLassoBASIL(alpha), exchangeable)
    assert np.count_nonzero(expected) > 20
    np.testing.assert_allclose(importances(model, exchangeable), expected, atol=2e-6)


@pytest.mark.parametrize(
    "regressor",
    [
        make_pipeline(StandardScaler(), Lasso(0.01)),
        GridSearchCV(Ridge(), {"alpha": [100]}, cv=2),
        DecisionTreeRegressor(max_depth=5),
    ],
)
def test_other_regressors_find_causal_groups(regressor, data, effects):
    sampler = sg.GhostKnockoffSampler(n_draws=1, random_state=0)
    model = sg.RegressorImportance(regressor, min_z=3.5)
    found = make_pipeline(sampler, model, sg.KnockoffFilter(0.2)).fit(data)[-1]
    assert metrics.power(found.get_support(), effects != 0, found.groups_) > 0.4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sg.RegressorImportance(KNeighborsRegressor()), "neither coef_"),
        (sg.RegressorImportance(LogisticRegression()), "must be a scikit-learn regressor"),
        (sg.RegressorImportance(Lasso), "must be a scikit-learn regressor"),
        (sg.RegressorImportance(favour_the_first), "FunctionImportance"),
        (sg.RegressorImportance(Lasso(), min_z=-1), "min_z"),
        (sg.FunctionImportance(Lasso()), "RegressorImportance"),
        (sg.SummaryLassoBASIL(penalty_factor="coding"), "not among the annotations"),
        (sg.SummaryLassoBASIL(penalty_factor=[1, 2]), "each of the 900"),
        (sg.SummaryLassoBASIL(penalty_factor=["a"] * 900), "a number"),
        (sg.SummaryLassoBASIL(penalty_factor=np.arange(900) % 2), "0/1 annotation"),
        (sg.SummaryLassoBASIL(penalty_factor=np.full(900, np.nan)), "positive"),
    ],
)
def test_a_wrong_parameter_is_named(model, message, knockoffs):
    with pytest.raises(sg.InputError, match=message):
        model.fit(knockoffs)


def test_a_penalty_on_the_wrong_scale_gets_a_hint(knockoffs):
    with pytest.warns(sg.DataWarning, match=r"3/√n = 0\.0095"):
        sg.RegressorImportance(Lasso()).fit(knockoffs)


def test_penalty_factors_weigh_a_variant_and_its_copies_alike(exchangeable):
    factor, n = np.random.default_rng(0).uniform(0.3, 1.5, 60), exchangeable.data.n
    model = sg.SummaryLassoBASIL(2 / np.sqrt(n), penalty_factor=factor).fit(exchangeable)
    beta, block = model.coef_[0] * np.sqrt(n), blocks_seen(exchangeable)[0]
    gradient = (exchangeable.z[0] - block.covariance_times(beta) - 0.01 * beta) / (2 * factor)
    assert beta[1:].any()
    np.testing.assert_allclose(gradient[beta != 0], np.sign(beta[beta != 0]), atol=1e-3)
    assert np.abs(gradient).max() < 1.001


def test_an_informative_annotation_gains_power(trait, effects):
    prior = pd.DataFrame({"prior": np.where((effects != 0) | (np.arange(900) % 10 == 3), 0.6, 1)})
    studies = [
        Bunch(data=trait(effects / 2, k, annotations=prior), causal=effects != 0) for k in range(4)
    ]
    models = {"none": sg.SummaryLassoBASIL(), "prior": sg.SummaryLassoBASIL(penalty_factor="prior")}
    power = sg.compare_importances(models, studies, random_state=0)["power"]
    assert power["prior"] > power["none"] + 0.1


def test_models_are_compared_on_the_same_knockoffs(panel):
    models = {
        "marginal": sg.MarginalImportance(),
        "the same": sg.FunctionImportance(lambda z, ld, n: z**2),
        "lasso": sg.SummaryLassoBASIL(),
        "noise": Noisy(),
    }
    options = {"n_traits": 3, "sampler": sg.GhostKnockoffSampler(n_draws=3), "random_state": 0}
    table = sg.compare_importances(models, panel, **options)
    assert list(table.index) == list(models)
    assert (table.pop("seconds") > 0).all()
    assert table.loc["marginal"].tolist() == table.loc["the same"].tolist()
    assert table.loc["lasso", "power"] > 0.5 > 0.05 > table.loc["noise", "power"]
    again = sg.compare_importances([sg.SummaryLassoBASIL()], panel, **options)
    assert again.loc["SummaryLassoBASIL()", "power"] == table.loc["lasso", "power"]
    assert not hasattr(models["lasso"], "alpha_")


def test_a_comparison_names_its_wrong_input(panel, data):
    lasso = sg.SummaryLassoBASIL()
    for models, source, message in [
        ([Lasso()], panel, "RegressorImportance"),
        ([], panel, "importance models"),
        ([lasso, lasso], panel, "Name them"),
        ([lasso], data, r"data\.panel"),
        ([lasso], "panel.bed", "LDPanel"),
        ([lasso], [], "no study"),
    ]:
        with pytest.raises(sg.InputError, match=message):
            sg.compare_importances(models, source)
