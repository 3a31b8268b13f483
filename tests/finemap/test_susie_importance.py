import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.datasets import make_population, make_study
from sklearn_gwas.finemap.engine import fit_single_effects
from sklearn_gwas.importance.base import KnockoffBlock


@pytest.fixture(scope="module")
def study():
    population = make_population(2_000, spacing_bp=10_000, n_founders=100, random_state=0)
    return make_study(population, n_causal=25, effect_size=7, random_state=0)


def cit_susie(n_jobs=None, **options):
    sampler = sg.GhostKnockoffSampler(n_draws=3, random_state=0, n_jobs=n_jobs)
    return make_pipeline(sampler, sg.SuSiEImportance(**options), sg.KnockoffFilter())


@pytest.mark.parametrize("statistic", ["effect", "pip"])
def test_it_is_susie_on_the_full_covariance(draw_locus, statistic):
    _, factor = draw_locus(0, 30, {0: 0}, decay=0.5)
    ld, rng = factor @ factor.T, np.random.default_rng(0)
    block = KnockoffBlock(np.zeros((3, 30)), ld, 0.2 * np.eye(30), np.arange(30), None, 1e5, rng)
    full = block.covariance()
    block.z[:] = rng.multivariate_normal(20 * full[5] - 15 * full[50], full).reshape(3, 30)
    plain = fit_single_effects(block.z.ravel(), full, tol=1e-6)
    found = sg.SuSiEImportance(statistic=statistic, tol=1e-6, max_iter=100).importance(block)
    expected = plain.pip if statistic == "pip" else np.abs(plain.mean)
    np.testing.assert_allclose(found.ravel(), expected, atol=0.011)
    assert set(np.argsort(-found.ravel())[:2]) == {5, 50}


def test_cit_susie_finds_causal_groups_whatever_the_cores(study):
    fitted = cit_susie().fit(study.data)[-1]
    selected = fitted.get_support()
    assert metrics.power(selected, study.causal, fitted.groups_) > 0.6
    assert metrics.false_discovery_proportion(selected, study.causal, fitted.groups_) < 0.2
    np.testing.assert_array_equal(cit_susie(2).fit(study.data)[-1].qvalues_, fitted.qvalues_)


def test_bad_parameters_and_a_missing_sampler_are_named(study):
    with pytest.raises(sg.InputError, match="statistic"):
        cit_susie(statistic="beta").fit(study.data)
    with pytest.raises(sg.InputError, match="GhostKnockoffSampler"):
        sg.SuSiEImportance().fit(study.data)
