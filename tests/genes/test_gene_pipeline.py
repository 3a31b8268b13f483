import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas.genes.statistics import TESTS, gene_log_p

STEPS = [sg.TauCOR, sg.FineMapCOR, sg.COJO, sg.PolygenePruning]


def results(data, genes, *steps, test="skat_o", **regions):
    regions = sg.GeneRegions(genes, **{"flank": 400_000} | regions)
    return make_pipeline(regions, *steps, sg.GeneTest(test)).fit_transform(data)


@pytest.mark.parametrize("step", [sg.TauCOR, sg.FineMapCOR, sg.PolygenePruning])
def test_the_causal_gene_is_selected(step, study, genes):
    pipe = make_pipeline(sg.GeneRegions(genes), step(), sg.GeneTest("acat_o")).fit(study)
    chosen = pipe[-1].select()
    assert chosen["gene"][0] == "F"
    assert sorted(chosen["gene"]) == genes["gene"][pipe[-1].get_support()].tolist()
    assert list(pipe[-1].select(1e-300)) == list(chosen)
    assert {f"pvalue_{test}" for test in TESTS} < set(chosen)


@pytest.mark.parametrize("test", [*TESTS, "acat_o"])
def test_the_pipeline_agrees_with_the_function_on_arrays(test, study, genes):
    gene = make_pipeline(sg.GeneRegions(genes), sg.TauCOR()).fit_transform(study).gene("C")
    known = {"eaf": gene.variants["eaf"], "positions": gene.variants["pos"].astype(float)}
    plain = gene_log_p(gene.z, gene.covariance, test, n_reference=300, **known)
    found = results(study, genes[2:3], sg.TauCOR(), test=test, flank=1_500_000)["pvalue"][0]
    assert found == pytest.approx(np.exp(plain), rel=1e-3, nan_ok=True)


def test_flanks_cross_blocks_and_genes_overlap(study, population):
    at = population.variants["pos"].to_numpy()
    genes = pd.DataFrame({"gene": ["a", "b"], "chrom": "chr1", "start": at[[240, 245]]})
    genes["end"] = at[[259, 249]]
    regions = sg.GeneRegions(genes, 100_000).fit_transform(study)
    assert study.usable[200:300].all()
    assert regions.genes["n_variants"].tolist() == [20, 5]
    around = (at >= at[240] - 100_000) & (at <= at[259] + 100_000)
    assert regions.genes["n_flanking"][0] == around.sum() - 20
    across = study.panel.ld(np.arange(240, 260))
    assert np.abs(across[:10, 10:]).max() > 0.3
    np.testing.assert_allclose(regions.gene("a").covariance, across, atol=1e-5)
    assert sg.GeneRegions(genes, padding=at[260] - at[259]).fit(study).genes_["n_variants"][0] > 20


@pytest.mark.parametrize("step", STEPS)
def test_awkward_genes_are_rows_with_reasons(step, study, population):
    at = population.variants["pos"].to_numpy()
    rows = [("none", "1", 1, 9), ("elsewhere", "2", 1, 10**9), ("one", "1", at[5], at[5])]
    genes = pd.DataFrame([*rows, ("all", "1", 1, 10**9)], columns=["gene", "chrom", "start", "end"])
    table = results(study, genes, step(), test="acat_o")
    reasons = ["no variants", "no variants", "one variant", "no flanking variants to condition on"]
    assert table["reason"].tolist() == reasons
    assert table["pvalue"].isna().tolist() == [True, True, False, False]
    assert "does not apply" in results(study, genes, test="flm")["reason"][2]
    with pytest.warns(sg.DataWarning, match="No gene holds a variant"):
        assert results(study, genes[:1], step())["reason"].tolist() == ["no variants"]


@pytest.mark.parametrize("step", STEPS)
def test_a_gene_depends_on_neither_its_neighbours_nor_the_workers(step, study, genes):
    whole = results(study, genes, step())
    some = results(study, genes[7:3:-1], step(n_jobs=2))
    np.testing.assert_allclose(some["neg_log10_p"], whole["neg_log10_p"][7:3:-1], rtol=1e-3)


@pytest.mark.parametrize("step", STEPS)
def test_tasks_and_results_can_travel_to_other_processes(step, study, genes, monkeypatch):
    def run_elsewhere(work, tasks, **options):
        for task in tasks:
            yield pickle.loads(pickle.dumps(work(pickle.loads(pickle.dumps(task)))))

    here = results(study, genes[4:7], step())
    monkeypatch.setattr("sklearn_gwas.genes.surroundings.run_blocks", run_elsewhere)
    pd.testing.assert_frame_equal(results(study, genes[4:7], step()), here)


def test_the_files_allele_coding_changes_nothing(study, genes):
    table = study.variants.drop(columns=["panel_index", "block"])
    other = table.assign(z=-table["z"], eaf=1 - table["eaf"])
    other = other.assign(effect_allele=table["other_allele"], other_allele=table["effect_allele"])
    mixed = pd.concat([table[::2], other[1::2]]).sort_index()
    found, wanted = (
        results(sg.SummaryData(sumstats, study.panel), genes, sg.TauCOR(), test="acat_o")
        for sumstats in (mixed, table)
    )
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-5)


@pytest.mark.parametrize("step", STEPS)
def test_a_saved_panel_marks_the_windows_that_it_cuts(step, study, genes, tmp_path):
    table = study.variants.drop(columns=["panel_index", "block"])
    wanted = results(study, genes, step(), test="pca", flank=900_000)
    for band in 2_000_000, 0:
        saved = sg.SummaryData(table, study.panel.save(tmp_path / str(band), band=band))
        found = results(saved, genes, step(), test="pca", flank=900_000)
        assert found["ld_cut"].any() == (not band)
        if band:
            np.testing.assert_allclose(found["neg_log10_p"], wanted["neg_log10_p"], 0.01, 0.01)
        assert step is sg.COJO or found["gene"][found["pvalue"].argmin()] == "F"


def test_variant_sets_are_tested_apart_and_combined(study, genes):
    table = study.variants.drop(columns=["panel_index", "block"])
    kinds = np.array(["coding", "noncoding", "noncoding"])[np.arange(len(table)) % 3]
    annotations = pd.get_dummies(pd.DataFrame({"kind": kinds}), prefix_sep="=", dtype=int)
    annotations = annotations.assign(variant_id=table["variant_id"], rare=0)
    data = sg.SummaryData(table, study.panel, annotations=annotations)
    both = results(data, genes, test="skat", variant_sets="kind")
    coding = results(data.take(kinds == "coding"), genes, test="skat")
    np.testing.assert_allclose(both["pvalue_skat_kind=coding"], coding["pvalue"], rtol=1e-3)
    cauchy = (1 / np.tan(np.pi * both.filter(like="pvalue_"))).mean(axis=1)
    np.testing.assert_allclose(both["pvalue"], np.arctan2(1, cauchy) / np.pi)
    united = results(data, genes, variant_sets={"all": ["kind=coding", "kind=noncoding"]})
    np.testing.assert_allclose(united["pvalue"], results(data, genes)["pvalue"])
    assert set(results(data, genes, variant_sets="rare")["reason"]) == {"no variant in any set"}
    with pytest.raises(sg.InputError, match="'exon' is none"):
        results(data, genes, variant_sets="exon")


def test_a_test_of_ones_own_sees_the_corrected_covariance(study, genes):
    def variance(gene):
        return 0.5 / np.diag(gene.covariance).mean()

    assert results(study, genes, test=variance)["pvalue"].tolist() == pytest.approx([0.5] * 12)
    assert results(study, genes, sg.TauCOR(), test=variance)["pvalue"].mean() < 0.49
    assert "pvalue_variance" in results(study, genes, test=[variance, "burden"])


@pytest.mark.parametrize("step", STEPS)
def test_scikit_learn_handles_the_steps(step, study, genes, tmp_path):
    before = genes.copy()
    pipe = make_pipeline(sg.GeneRegions(genes, 200_000), step(), sg.GeneTest())
    wanted = clone(pipe).fit(study)[-1].results_
    pipe.set_params(memory=str(tmp_path)).fit(study).fit(study)
    frozen = make_pipeline(*(FrozenEstimator(part) for part in pipe[:-1]), sg.GeneTest())
    copy = pickle.loads(pickle.dumps(pipe))
    for found in pipe[-1].results_, copy.transform(study), frozen.fit_transform(study, None):
        pd.testing.assert_frame_equal(found, wanted)
    pd.testing.assert_frame_equal(genes, before)


def test_fitted_steps_carry_over_to_held_out_cohorts(study, genes):
    pipe = make_pipeline(sg.GeneRegions(genes), sg.TauCOR(), sg.GeneTest()).fit(study[:10])
    fitted, quarter = pipe[:-1].transform(study[:10]), pipe[:-1].transform(study[15:])
    plain = pipe[0].transform(study).gene("C").covariance
    added, held_out = (regions.gene("C").covariance - plain for regions in (fitted, quarter))
    assert added.trace() > 1
    np.testing.assert_allclose(held_out, added / 2, atol=1e-4)


def test_mistakes_are_named(study, genes):
    regions = sg.GeneRegions(genes).fit_transform(study)
    for step in sg.TauCOR(), sg.GeneTest():
        with pytest.raises(sg.InputError, match=r"Put GeneRegions\(genes\) before it"):
            step.fit(study)
        with pytest.raises(NotFittedError):
            step.transform(regions)
    for step in sg.COJO(2), sg.PolygenePruning(-1), sg.FineMapCOR(0), sg.GeneTest(alpha=5):
        with pytest.raises(sg.InputError, match="must be"):
            step.fit(regions)
    with pytest.raises(sg.InputError, match="other genes"):
        sg.COJO().fit(regions).transform(sg.GeneRegions(genes[:3]).fit_transform(study))
    with pytest.raises(sg.InputError, match="positions"):
        sg.GeneRegions(genes).fit(sg.SummaryData.from_arrays(np.ones(3), np.eye(3), 100))
    with pytest.raises(sg.InputError, match="none is shared"):
        sg.GeneRegions(genes.assign(chrom="CM000663.2")).fit(study)


def test_real_height_is_polygenic_with_a_few_genes_left(shared):
    panel = sg.LDPanel.from_genotypes(shared / "data" / "1000G_eur_chr22.bed")
    sumstats = sg.read_sumstats(shared / "data" / "ukb_height_chr22.fastGWA.gz")
    data = sg.SummaryData(sumstats, panel)
    starts = np.arange(17_500_000, 51_000_000, 500_000)
    genes = pd.DataFrame({"gene": starts, "chrom": 22, "start": starts, "end": starts + 60_000})
    before = results(data, genes, test="acat_o")
    after = results(data, genes, sg.TauCOR(), test="acat_o", flank=1_500_000)
    assert 0.01 < after["tau"].min() < after["tau"].max() < 1  # the bound is about 300
    assert before["pvalue"].median() < 0.2 < 0.35 < after["pvalue"].median() < 0.7
    assert 1 <= (after["pvalue"] < 2.5e-6).sum() < (before["pvalue"] < 2.5e-6).sum()
