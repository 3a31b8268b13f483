import pickle
import shutil

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from sklearn_gwas import DataWarning, InputError, LDPanel
from sklearn_gwas.data import genotype_source
from sklearn_gwas.data.bit_products import call_products
from sklearn_gwas.data.loading import load_panel
from sklearn_gwas.io.genotypes import open_genotypes


def everything(panel):
    return panel.ld(np.arange(len(panel.variants)))


def filled(dosages):
    return np.where(np.isnan(dosages), np.nanmean(dosages, axis=1, keepdims=True), dosages)


def test_ld_and_frequencies_are_numpys(cohort, panel):
    assert panel.n_samples == 103 and not panel.in_sample and panel.path is None
    np.testing.assert_allclose(everything(panel), cohort.ld, atol=1e-6)
    np.testing.assert_allclose(panel.variants["eaf"], cohort.dosages.mean(axis=1) / 2)


@given(st.sets(st.integers(0, 599), max_size=40))
def test_a_pair_has_the_same_ld_in_every_window(panel, rows):
    rows = np.array(sorted(rows), int)
    assert np.array_equal(panel.ld(rows), panel.ld(np.arange(600))[np.ix_(rows, rows)])
    factor = panel.window(rows).factor(np.float64)
    np.testing.assert_allclose(factor @ factor.T, panel.ld(rows), atol=1e-6)


@pytest.mark.parametrize("rows", [[3, 2], [1, 1], [-1], [10**6], [0.5], [[1]], [False, True]])
def test_rows_must_be_increasing_numbers(panel, rows):
    with pytest.raises(InputError, match="increasing row numbers"):
        panel.ld(rows)


def test_missing_calls_and_frequency_filters(small, tmp_path):
    dosages = small.dosages.copy()
    dosages[np.random.default_rng(0).random(dosages.shape) < 0.03] = np.nan
    dosages[0], dosages[1], dosages[2, :50] = 1, np.nan, np.nan
    bed = small.write(tmp_path / "holes", dosages=dosages)
    panel = LDPanel.from_genotypes(bed, min_maf=0.1)
    eaf = np.nanmean(dosages[3:], axis=1) / 2
    kept = 3 + np.flatnonzero(np.minimum(eaf, 1 - eaf) >= 0.1)
    assert panel.variants["variant_id"].tolist() == small.variants["variant_id"][kept].tolist()
    np.testing.assert_allclose(everything(panel), np.corrcoef(filled(dosages[kept])), atol=1e-6)
    with pytest.warns(DataWarning, match="max_missing"):
        LDPanel.from_genotypes(bed, max_missing=0.02)
    with pytest.raises(InputError, match="No variant"):
        LDPanel.from_genotypes(small.write(tmp_path / "flat", rows=[0, 1], dosages=dosages))


def test_unsorted_variants_are_sorted_and_unplaced_ones_dropped(small, tmp_path):
    bed = small.write(tmp_path / "mixed", np.random.default_rng(0).permutation(len(small.ld)))
    bim = pd.read_csv(bed.with_suffix(".bim"), sep="\t", header=None)
    bim[0] = "chr" + bim[0].astype(str)
    bim.loc[0, [0, 3]] = "0", 0
    bim.to_csv(bed.with_suffix(".bim"), sep=" ", header=False, index=False, lineterminator="\r\n")
    panel = LDPanel.from_genotypes(bed)
    in_order = small.variants["variant_id"]
    assert panel.variants["variant_id"].tolist() == in_order[in_order != bim[1][0]].tolist()
    small.check(panel)


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"p{i}\n" for i in range(60, 10, -1)),
        "".join(f"f{i} p{i}\n" for i in range(11, 61)),
        "".join(f"p{i},\n" for i in range(11, 61)),
        "#IID\tSEX\n" + "".join(f"p{i}\t1\n" for i in range(11, 61)),
        "\ufeffMy list\r\n\r\nfid;iid\r\n" + "".join(f"f{i};p{i}\r\n" for i in range(11, 61)),
    ],
    ids=["ids", "plink", "trailing_comma", "psam", "spreadsheet"],
)
def test_keep_from_a_file_equals_keep_from_a_list(small, tmp_path, text):
    (tmp_path / "keep").write_bytes(text.encode())
    panel = LDPanel.from_genotypes(small.bed, keep=tmp_path / "keep")
    listed = LDPanel.from_genotypes(small.bed, keep=[f"p{i}" for i in range(11, 61)])
    assert panel.fingerprint == listed.fingerprint and panel.n_samples == 50
    dosages = small.dosages[:, 11:61]
    truth = np.corrcoef(dosages[dosages.std(axis=1) > 0])
    np.testing.assert_allclose(everything(panel), truth, atol=1e-6)


def test_keep_that_hardly_matches(small):
    with pytest.raises(InputError, match="names nobody"):
        LDPanel.from_genotypes(small.bed, keep=["HG00096"])
    with pytest.raises(InputError, match="at least two people"):
        LDPanel.from_genotypes(small.bed, keep=["p1"])
    with pytest.warns(DataWarning, match="Only 10 of the 100"):
        LDPanel.from_genotypes(small.bed, keep=[f"p{i}" for i in range(93, 193)])


@pytest.mark.parametrize("calls", [2**25, 2**11], ids=["whole", "in_spans_of_people"])
def test_covariates_are_projected_out(small, tmp_path, monkeypatch, calls):
    monkeypatch.setattr(genotype_source, "_CALLS_PER_PRODUCT", calls)
    table = small.people.set_axis(["FID", "IID"], axis=1).assign(
        PC1=small.dosages[:20].sum(axis=0), site=np.resize(["a", "b", "c"], 103)
    )
    design = np.column_stack([table["PC1"], pd.get_dummies(table["site"])]).astype(float)[1:]
    table.loc[0, "PC1"] = np.nan
    table.loc[[3, 4], "site"] = "A.", "\N{FULLWIDTH LATIN SMALL LETTER B}"
    table[::-1].to_csv(tmp_path / "covariates", sep="\t", index=False, na_rep="NA")
    panel = LDPanel.from_genotypes(small.bed, covariates=tmp_path / "covariates")
    dosages = small.dosages[:, 1:].T
    residuals = dosages - design @ np.linalg.lstsq(design, dosages)[0]
    np.testing.assert_allclose(everything(panel), np.corrcoef(residuals.T), atol=1e-6)
    np.testing.assert_allclose(everything(LDPanel.from_genotypes(small.bed)), small.ld, atol=1e-6)


def test_one_file_set_a_chromosome(cohort, panel, tmp_path):
    second = (cohort.variants["chrom"] == "2").to_numpy()
    beds = [
        cohort.write(tmp_path / "eur.2", second, people=slice(None, None, -1)),
        cohort.write(tmp_path / "eur.1", ~second),
    ]
    for path in (beds, tmp_path, tmp_path / "eur.*", tmp_path / "eur.*.bed"):
        joined = load_panel(path)
        assert joined.variants.equals(panel.variants) and joined.blocks.equals(panel.blocks)
    assert np.array_equal(everything(joined), everything(panel))
    with pytest.raises(InputError, match="same variants"):
        load_panel([*beds, cohort.bed])
    with pytest.raises(InputError, match="different people"):
        load_panel([beds[1], cohort.write(tmp_path / "few", second, people=slice(50))])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-9], "truncated"),
        (".bed", lambda data: b"chr1\t1\t100\n", "does not start as"),
        (".bim", lambda data: data[: data.rindex(b"\n", 0, -1) + 1], "do not belong together"),
        (".bim", lambda data: b"", "empty"),
        (".fam", None, "does not exist"),
        (".bed", None, "does not exist"),
    ],
)
def test_broken_file_sets(small, tmp_path, suffix, change, message):
    bed = small.write(tmp_path / "broken")
    file = bed.with_suffix(suffix)
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(InputError, match=message):
        load_panel(bed)


def test_genotypes_that_change_under_a_panel_are_noticed(small, tmp_path):
    panel = LDPanel.from_genotypes(bed := small.write(tmp_path / "a"))
    shutil.move(small.write(tmp_path / "b", people=slice(80)), bed)
    with pytest.raises(InputError, match="has changed"):
        panel.ld([0, 1])


def test_cloning_pickling_and_cores_change_nothing(cohort, panel):
    assert clone(panel) is panel
    assert joblib.hash(panel) == joblib.hash(LDPanel.from_genotypes(cohort.bed))
    for other in (pickle.loads(pickle.dumps(panel)), LDPanel.from_genotypes(cohort.bed, n_jobs=2)):
        assert other.fingerprint == panel.fingerprint
        assert np.array_equal(other.ld(np.arange(50)), panel.ld(np.arange(50)))
    assert len(pickle.dumps(panel.window(np.arange(400)))) < 400 * 60


def test_options_that_do_not_apply_are_refused(small, tmp_path):
    saved = load_panel(small.bed, blocks="auto", n_samples=None).save(tmp_path / "saved")
    assert load_panel(saved.path, blocks="auto", in_sample=False, n_jobs=2).path == saved.path
    for path, option in [
        (saved.path, {"in_sample": True}),
        (saved.path, {"keep": ["p1"]}),
        (small.bed, {"n_samples": 500}),
    ]:
        with pytest.raises(InputError, match="does not apply"):
            load_panel(path, **option)
    for option in ({"min_maf": 5}, {"in_sample": "no"}, {"blocks": 3}, {"max_missing": -1}):
        with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
            load_panel(small.bed, **option)
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(InputError, match="not a saved panel, genotypes"):
        load_panel(tmp_path / "notes.txt")


def test_real_genotypes_against_bed_reader(shared):
    from bed_reader import open_bed

    path = shared / "data" / "1000G_eur_chr22.bed"
    panel = LDPanel.from_genotypes(path, blocks=shared / "data/blocks/ldetect_EUR_GRCh37.bed")
    assert (len(panel.variants), len(panel.blocks), panel.n_samples) == (15_938, 24, 378)
    assert panel.populations is None
    dosages = open_bed(path).read(np.s_[:, 5_000:5_300], dtype="float64").T
    truth = np.corrcoef(filled(dosages))
    np.testing.assert_allclose(panel.ld(np.arange(5_000, 5_300)), truth, atol=1e-6)


@given(st.integers(1, 300), st.integers(2, 2_400), st.sampled_from([0, 0.1]), st.integers(0, 99))
def test_counting_bits_gives_the_matrix_product(p, n, missing, seed):
    rng = np.random.default_rng(seed)
    calls = np.where(rng.random((p, n)) < missing, np.nan, rng.integers(3, size=(p, n)))
    fill = rng.uniform(-1, 1, p)
    x = np.where(np.isnan(calls), fill[:, None], calls - 1)
    found = call_products(np.array_split(calls.astype(np.float32), 3), n, fill, float)
    np.testing.assert_allclose(np.tril(found), np.tril(x @ x.T), atol=1e-9)


@given(st.lists(st.integers(0, 1_499), max_size=40), st.lists(st.integers(0, 102), max_size=30))
def test_any_rows_and_people_of_a_bed_file(cohort, rows, people):
    rows, people = np.array(rows, int), np.array(people, int)
    found = open_genotypes(cohort.bed).reader.read(rows, people)
    assert np.array_equal(found, cohort.dosages[np.ix_(rows, people)])
