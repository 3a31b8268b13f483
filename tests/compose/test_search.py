import math
import pickle
from collections import Counter

import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.data import cache
from sklearn_gwas.knockoffs.factors import Factors

ALPHAS = np.array([1, 2.5, 12]) / np.sqrt(100_000)


def around(model, **options):
    sampler = sg.GhostKnockoffSampler(n_draws=3, random_state=0)
    return make_pipeline(sampler, model, sg.KnockoffFilter(), **options)


def test_cohorts_add_up_to_the_study(data, knockoffs):
    for whole in (data, knockoffs):
        first, second = whole[np.arange(5)], whole[np.arange(5, 20), ...]
        np.testing.assert_allclose(first.z / 2 + second.z * np.sqrt(0.75), whole.z, atol=2e-3)
    assert (data[:5].n, data[:5].shape, len(knockoffs[:5])) == (25_000, (5, 900), 5)
    np.testing.assert_array_equal(data[5:][:3].z, data[[7, 6, 5]].z)
    np.testing.assert_array_equal(data[np.arange(20) < 3].z, data[:3].z)


def test_cohorts_are_independent_studies(population):
    panel, ld = population.panel(blocks=900), population.panel(blocks=900).ld(np.arange(900))
    data = sg.SummaryData(population.sumstats(population.z_scores(np.zeros(900), 0), 1e5), panel)
    values, vectors = np.linalg.eigh(ld)
    white = [data[k].z @ (vectors / np.sqrt(values.clip(0.1)))[:, values > 0.1] for k in range(4)]
    np.testing.assert_allclose(np.cov(white), np.eye(4), atol=0.17)


def test_held_out_knockoffs_are_independent_of_the_others(trait):
    knockoffs = sg.GhostKnockoffSampler(random_state=0).fit_transform(trait(np.zeros(900), 0))
    train, test = (
        np.nan_to_num(part.z[:, 1:]).ravel() for part in (knockoffs[:16], knockoffs[16:])
    )
    np.testing.assert_allclose(np.cov(train, test), np.eye(2), atol=0.1)


@pytest.mark.parametrize("key", [[], [1, 1], (slice(3), 0), slice(30, 40)])
def test_wrong_rows_are_refused(key, data):
    with pytest.raises(sg.InputError, match="pseudo-cohort"):
        data[key]


def test_a_search_stands_between_sampler_and_filter(data, effects):
    search = GridSearchCV(sg.SummaryLassoBASIL(), {"alpha": ALPHAS, "ridge": [0.01, 1]}, cv=3)
    pipe = around(search).fit(data)
    assert search.best_params_ == {"alpha": ALPHAS[1], "ridge": 0.01}
    plain = around(sg.SummaryLassoBASIL(**search.best_params_)).fit(data)
    np.testing.assert_array_equal(pipe[-1].qvalues_, plain[-1].qvalues_)
    assert metrics.power(pipe[-1].get_support(), effects != 0, pipe[-1].groups_) > 0.6
    assert pipe.score(data) == plain.score(data)


def test_other_searches_and_splitters(data, knockoffs):
    space = {"alpha": loguniform(ALPHAS[0], ALPHAS[-1])}
    folds = KFold(3, shuffle=True, random_state=0)
    search = RandomizedSearchCV(sg.SummaryLassoBASIL(), space, n_iter=3, cv=folds, random_state=0)
    best = around(search).fit(data)[1].best_estimator_
    assert cross_val_score(best, knockoffs, cv=folds).mean() == pytest.approx(search.best_score_)
    assert search.best_score_ > 0


def test_the_whole_pipeline_is_searched(data, tmp_path):
    grid = {"ghostknockoffsampler__group_cutoff": [0.5, 0.8], "knockofffilter__fdr": [0.001, 0.2]}
    search = GridSearchCV(around(sg.SummaryLassoBASIL(), memory=str(tmp_path)), grid, cv=3)
    scores = search.fit(data).cv_results_["mean_test_score"]
    assert (scores[::2] == 0).all() and (scores[1::2] > 0.003).all()
    assert len(search.best_estimator_[-1].select()) > 15


def test_a_search_builds_each_thing_once(data, monkeypatch):
    built, load = Counter(), cache.Cache.load

    def counting(self, kind, compute, save=False):
        return load(self, kind, lambda: built.update([kind[0]]) or compute(), save)

    cache.clear_memory()
    monkeypatch.setattr(cache.Cache, "load", counting)
    around(GridSearchCV(sg.SummaryLassoBASIL(), {"alpha": ALPHAS}, cv=4)).fit(data)
    assert built == {"neighbours": 9, "knockoffs": 9, "cohorts": 9, "draws": 9 * 4 * 2}
    built.clear()
    grid = {"ghostknockoffsampler__group_cutoff": [0.5, 0.7]}
    GridSearchCV(around(sg.SummaryLassoBASIL()), grid, cv=4).fit(data)
    assert (built["knockoffs"], built["cohorts"], built["neighbours"]) == (9, 0, 0)


def test_another_fdr_needs_no_refit(data, monkeypatch):
    pipe = around(sg.SummaryLassoBASIL())
    expected = pipe.set_params(knockofffilter__fdr=0.3).fit(data)[-1].select()
    pipe.set_params(knockofffilter__fdr=0.05).fit(data)
    monkeypatch.delattr(Factors, "sample")
    assert pipe[-1].select(fdr=0.3).equals(expected)
    assert len(pipe[-1].select()) < len(expected)


def test_a_fit_on_some_cohorts_is_fixed_at_fit(knockoffs):
    model = sg.SummaryLassoBASIL(ALPHAS[1]).fit(knockoffs[:16])
    later = pickle.loads(pickle.dumps(model)).set_params(alpha=1.0)
    assert model.coef_.shape == (3, 6, 900)
    np.testing.assert_array_equal(later.coef_, model.coef_)


def test_the_score_is_its_formula(exact):
    ld, test = exact.panel.ld(np.arange(60)), exact[16:]
    model = sg.SummaryLassoBASIL(ALPHAS[0]).fit(exact[:16])
    beta = model.coef_
    expected = 2 * beta @ test.z / np.sqrt(test.n) - beta @ ld @ beta
    assert model.score(test) == pytest.approx(expected, rel=5e-3)

    knockoffs = sg.GhostKnockoffSampler(random_state=0).fit_transform(exact)
    task = next(knockoffs.tasks())
    ld, d = task.construction.load().matrices(task.working.places)
    full = np.kron(np.eye(6), d) + np.kron(np.ones((6, 6)), ld - d)
    beta = model.fit(knockoffs[:16]).coef_[0].ravel()
    expected = 2 * beta @ knockoffs[16:].z[0].ravel() / np.sqrt(test.n) - beta @ full @ beta
    assert model.score(knockoffs[16:]) == pytest.approx(expected, rel=1e-3)


def test_the_score_tracks_the_true_r2(population, data, effects):
    ld, truth = population.panel(blocks=900).ld(np.arange(900)), effects / np.sqrt(data.n)
    search = GridSearchCV(sg.SummaryLassoBASIL(), {"alpha": ALPHAS}).fit(data)
    weights = [sg.SummaryLassoBASIL(alpha).fit(data[:16]).coef_ for alpha in ALPHAS]
    true = [2 * beta @ ld @ truth - beta @ ld @ beta for beta in weights]
    found = search.cv_results_["mean_test_score"]
    np.testing.assert_allclose(found, true, atol=0.15 * truth @ ld @ truth)
    assert true[search.best_index_] == pytest.approx(max(true), rel=0.02)


def test_noise_does_not_replicate_in_another_study(trait):
    first, second = (trait(np.zeros(900), seed) for seed in range(2))
    pipe = around(sg.SummaryLassoBASIL(1.5 * ALPHAS[0]))[:-1].fit(first)
    assert pipe.score(second) < 0 < pipe.score(first)


def test_a_small_panel_bounds_alpha(data, knockoffs, trait, effects):
    for X, bound in [(data, 15 / np.sqrt(500)), (knockoffs, 1)]:
        with pytest.warns(sg.DataWarning, match="raised to"):
            assert sg.SummaryLassoBASIL(1e-6).fit(X).alpha_ == pytest.approx(bound * ALPHAS[0])
    as_published = trait(effects, 2, n_reference=math.inf)
    assert sg.SummaryLassoBASIL(1e-3).fit(as_published).alpha_ == 1e-3


def test_steps_in_the_wrong_order_name_the_missing_one(data):
    sampler, lasso, last = around(sg.SummaryLassoBASIL())
    for steps, missing in [
        ([lasso, last], "GhostKnockoffSampler"),
        ([sampler, last], "importance model"),
        ([sampler, last, lasso], "importance model"),
        ([lasso, sampler, last], "first step"),
    ]:
        with pytest.raises(sg.InputError, match=missing):
            make_pipeline(*steps).fit(data)


def test_the_three_uses_on_real_data(shared):
    panel = sg.LDPanel.from_genotypes(shared / "data" / "1000G_eur_chr22.bed")
    height = sg.SummaryData(sg.read_sumstats(shared / "data/ukb_height_chr22.fastGWA.gz"), panel)
    alphas = np.array([1, 3, 12]) / np.sqrt(height.n)
    search = GridSearchCV(sg.SummaryLassoBASIL(), {"alpha": alphas}, cv=2)
    pipe = around(search).set_params(ghostknockoffsampler__n_draws=1).fit(height)
    assert search.best_index_ == 1
    chosen = pipe[-1].select(0.2)
    assert chosen["locus"][chosen["marginal_locus"]].nunique() >= 5
    pipe.set_params(gridsearchcv=sg.RegressorImportance(Lasso(alphas[1]))).fit(height)
    assert chosen["variant_id"].isin(pipe[-1].select(0.2)["variant_id"]).mean() > 0.6
