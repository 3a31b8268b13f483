"""One cohort and one set of blocks give one selection, whatever the format."""

import numpy as np
import pytest

from sklearn_gwas import CITLasso, GhostKnockoffSampler, LDPanel, SummaryData
from sklearn_gwas.data.loading import load_panel
from sklearn_gwas.knockoffs.construction import Recipe
from tests.panel.conftest import make_cohort
from tests.panel.published import write_cit_lasso_block, write_polyfun, write_prs_cs

N_PEOPLE = 1_000


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return make_cohort(tmp_path_factory.mktemp("cohort"), 400, N_PEOPLE)


@pytest.fixture(scope="module")
def blocks(cohort):
    return [(chrom, table.index.to_numpy()) for chrom, table in cohort.variants.groupby("chrom")]


@pytest.fixture(scope="module")
def sumstats(cohort):
    rng = np.random.default_rng(0)
    effects = np.zeros(len(cohort.ld))
    effects[10::30] = 10
    calls = cohort.dosages - cohort.dosages.mean(axis=1, keepdims=True)
    noise = calls @ rng.normal(size=N_PEOPLE) / np.linalg.norm(calls, axis=1)
    return cohort.variants.assign(z=cohort.ld @ effects + noise, n=100_000.0)


def selection(sumstats, panel):
    data = SummaryData(sumstats, panel)
    return CITLasso(n_draws=3, random_state=0).fit(data).select()


@pytest.fixture(scope="module")
def expected(cohort, sumstats):
    selected = selection(sumstats, LDPanel.from_genotypes(cohort.bed))
    assert len(selected) >= 8
    return selected


def assert_same(found, expected):
    assert found["variant_id"].tolist() == expected["variant_id"].tolist()
    np.testing.assert_allclose(found["qvalue"], expected["qvalue"], atol=1e-9)


@pytest.mark.parametrize(
    ("program", "words", "name"),
    [
        ("plink2", "--make-pgen", "out.pgen"),
        ("plink2", "--export vcf bgz", "out.vcf.gz"),
        ("plink2", "--export bgen-1.2 bits=8", "out.bgen"),
        ("plink1.9", "--make-bed", "out.bed"),
        ("plink1.9", "--r square bin4", "out.ld.bin"),
        ("plink1.9", "--r square", "out.ld"),
    ],
)
def test_files_from_plink(cohort, sumstats, expected, plink, tmp_path, program, words, name):
    plink(program, cohort.bed, f"{words} --out out")
    panel = load_panel(tmp_path / name, n_samples=N_PEOPLE if ".ld" in name else None)
    assert_same(selection(sumstats, panel), expected)
    assert_same(selection(sumstats, panel.save(tmp_path / "saved")), expected)


@pytest.mark.parametrize("publisher", ["PolyFun", "PRS-CS"])
def test_published_panels(cohort, blocks, sumstats, expected, tmp_path, publisher):
    if publisher == "PolyFun":
        write_polyfun(cohort, tmp_path)
    else:
        write_prs_cs(cohort, tmp_path, blocks)
    assert_same(selection(sumstats, load_panel(tmp_path, n_samples=N_PEOPLE)), expected)


def test_imported_knockoff_matrices_are_used(cohort, blocks, sumstats, tmp_path, monkeypatch):
    """Each chromosome is given runs of 20 as groups, which no clustering would find."""
    given = []
    for chrom, rows in blocks:
        given.append(groups := np.arange(len(rows)) // 20)
        d = cohort.ld[np.ix_(rows, rows)] * (groups[:, None] == groups) / 100
        write_cit_lasso_block(cohort, tmp_path, chrom, rows, groups, np.arange(len(rows)), d, d)
    monkeypatch.delattr(Recipe, "factors")
    panel = load_panel(tmp_path, n_samples=N_PEOPLE)
    for each in (panel, panel.save(tmp_path / "saved")):
        data = SummaryData(sumstats, each, min_copies=0)
        groups = GhostKnockoffSampler(random_state=0).fit(data).groups_
        starts = np.diff(np.concatenate(given)[data.variants["panel_index"]]) != 0
        assert np.array_equal(np.diff(groups) != 0, starts)
