import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.data.cache import clear_memory
from sklearn_gwas.knockoffs.construction import Construction
from tests.knockoffs.problems import chain_ld, seeds


def test_citlasso_is_the_three_steps_and_finds_the_truth(study):
    steps = sg.GhostKnockoffSampler(random_state=0), sg.SummaryLassoBASIL(), sg.KnockoffFilter()
    pipe = make_pipeline(*steps).fit(study.data)
    model = sg.CITLasso(random_state=0).fit(study.data)
    assert model.select().equals(pipe[-1].select())
    assert np.array_equal(model.groups_, pipe[0].groups_)
    assert metrics.power(model.get_support(), study.causal, model.groups_) > 0.75
    assert (
        metrics.false_discovery_proportion(model.get_support(), study.causal, model.groups_) < 0.2
    )


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_n_jobs_changes_nothing(study, backend):
    alone = sg.CITLasso(random_state=3).fit(study.data)
    clear_memory()
    with parallel_config(backend):
        data = sg.SummaryData(study.sumstats, study.panel, n_jobs=2)
        shared = sg.CITLasso(random_state=3, n_jobs=2).fit(data)
    assert np.array_equal(alone.qvalues_, shared.qvalues_)
    assert np.array_equal(alone.w_, shared.w_)
    assert not np.array_equal(alone.w_, sg.CITLasso(random_state=4).fit(data).w_)


@settings(max_examples=6)
@given(seeds, st.sampled_from([None, 400]))
def test_the_coding_of_alleles_changes_nothing(seed, n_reference):
    rng = np.random.default_rng(seed)
    ld, signs = chain_ld(rng, 60), rng.choice([-1, 1], 60)
    z = ld[::12].sum(axis=0) * 7 + np.linalg.cholesky(ld) @ rng.standard_normal(60)

    def fitted(z, ld):
        data = sg.SummaryData.from_arrays(z, ld, 1e4, n_reference=n_reference)
        return sg.CITLasso(random_state=0).fit(data).w_

    w = fitted(z, ld)
    assert w.any()
    np.testing.assert_allclose(fitted(z * signs, ld * signs * signs[:, None]), w, atol=1e-5)


@settings(max_examples=4)
@given(seeds, st.sampled_from([4.0, 12.0]), st.sampled_from(["variant", "group"]))
def test_the_fdr_holds_over_generated_ld_and_signals(seed, size, level):
    rng = np.random.default_rng(seed)
    blocks = [chain_ld(rng, 200) for _ in range(3)]
    roots, proportions, found = [np.linalg.cholesky(ld) for ld in blocks], [], 0
    for _ in range(15):
        effects = rng.normal(0, size, (3, 200)) * (rng.random((3, 200)) < 0.04)
        z = [r @ (r.T @ b + rng.standard_normal(200)) for r, b in zip(roots, effects, strict=True)]
        data = sg.SummaryData.from_arrays(np.concatenate(z), blocks, 1e5)
        model = sg.CITLasso(0.2, level=level, n_draws=3, random_state=rng).fit(data)
        selected, causal = model.get_support(), effects.ravel() != 0
        found += selected.sum()
        proportions.append(
            metrics.false_discovery_proportion(
                selected, causal, model.groups_, by_group=level == "group"
            )
        )
    assert found > 30
    assert np.mean(proportions) <= 0.2 + 2 * np.std(proportions) / np.sqrt(15)


@pytest.mark.parametrize("method", ["sdp", "equi"])
def test_the_other_constructions_find_strong_signals(method):
    rng = np.random.default_rng(0)
    blocks = [chain_ld(rng, 12) for _ in range(6)]
    z = np.concatenate([30 * ld[5] + np.linalg.cholesky(ld) @ rng.normal(size=12) for ld in blocks])
    data = sg.SummaryData.from_arrays(z, blocks, 1e5, n_reference=math.inf)
    model = sg.CITLasso(0.2, method=method, random_state=0).fit(data)
    assert metrics.power(model.get_support(), np.arange(72) % 12 == 5, model.groups_) > 0.6


def test_one_construction_serves_traits_that_lack_variants(study, monkeypatch):
    whole = sg.CITLasso(random_state=0).fit(study.data)
    monkeypatch.setattr(Construction, "_compute", lambda self: pytest.fail("constructed again"))
    kept = np.random.default_rng(0).random(len(study.sumstats)) < 0.7
    kept[study.data.variants["panel_index"][study.causal]] = True
    data = sg.SummaryData(study.sumstats[kept], study.panel)
    part = sg.CITLasso(random_state=0).fit(data)
    ids = study.data.variants["variant_id"][whole.get_support() & study.causal]
    assert ids.isin(part.select()["variant_id"]).mean() > 0.8


def test_tasks_carry_the_panels_path_and_no_ld(study, tmp_path):
    data = sg.SummaryData(study.sumstats, study.panel.save(tmp_path / "panel"))
    for task in sg.GhostKnockoffSampler().fit_transform(data).tasks():
        assert len(pickle.dumps(task)) < 3_000 + 100 * task.working.source.size


@pytest.mark.parametrize(
    "parameters",
    [
        {"fdr": 1.5},
        {"fdr": "0.1"},
        {"level": "gene"},
        {"aggregate": "evalues"},
        {"decoys": "none"},
        {"n_knockoffs": 0},
        {"n_draws": 2.5},
        {"group_cutoff": -1},
        {"method": "mvr"},
        {"alpha": -1},
        {"ridge": math.nan},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_wrong_parameter_is_named(study, parameters):
    with pytest.raises(sg.InputError, match=next(iter(parameters))):
        sg.CITLasso(**parameters).fit(study.data)


@pytest.fixture(scope="module")
def height(shared):
    panel = sg.LDPanel.from_genotypes(shared / "data" / "1000G_eur_chr22.bed")
    return sg.SummaryData(sg.read_sumstats(shared / "data" / "ukb_height_chr22.fastGWA.gz"), panel)


def test_height_has_more_loci_than_marginal_testing_finds(height):
    hits, loci = metrics.marginal_sets(height)
    assert (hits.sum(), loci.max()) == (363, 8)
    assert len(height.report.changed) <= len(height.z) / 1_000
    assert sg.CITLasso(random_state=0).fit(height).select()["locus"].max() > 8


_MISSED = pytest.mark.xfail(reason="The default misses this target: see docs/validation.md.")


@pytest.mark.parametrize("n_draws", [pytest.param(11, marks=_MISSED), 31])
def test_two_seeds_agree_on_the_height_data(height, n_draws):
    """With fewer seeds, luck decides."""
    models = (sg.CITLasso(n_draws=n_draws, random_state=seed).fit(height) for seed in range(20))
    found = [model.get_support() for model in models]
    jaccard = [(a & b).sum() / (a | b).sum() for k, a in enumerate(found) for b in found[:k]]
    assert np.mean(jaccard) >= 0.8
