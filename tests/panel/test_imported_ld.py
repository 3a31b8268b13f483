"""LD matrices, written by PLINK 1.9 itself or from each format's documented layout."""

import pickle

import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import DataWarning, InputError, LDPanel
from sklearn_gwas.data.loading import load_panel
from tests.panel.published import write_cit_lasso_block, write_polyfun, write_prs_cs

WIDE = "--ld-window 99999 --ld-window-kb 1000 --ld-window-r2 0"


def load(path, **options):
    return load_panel(path, n_samples=103, **options)


def check(cohort, panel, tmp_path, atol=2e-6):
    """The panel has all of the cohort's variants and LD, also in a worker and when saved."""
    assert panel.variants["variant_id"].equals(cohort.variants["variant_id"])
    cohort.check(panel, atol)
    cohort.check(panel.save(tmp_path / "saved"), atol)
    window = pickle.dumps(panel.window(np.arange(40)))
    assert len(window) < 4_000
    assert np.array_equal(pickle.loads(window).matrix(np.float64), panel.ld(np.arange(40)))


@pytest.mark.parametrize(
    "alleles", ["", "--keep-allele-order", "--make-just-bim", "--keep-allele-order --make-just-bim"]
)
@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ("square", "out.ld"),
        ("square0 spaces gz", "out.ld.gz"),
        ("triangle", "out.ld"),
        ("bin", "out.ld.bin"),
        ("triangle bin4", "out.ld.bin"),
        (WIDE, "out.ld"),
    ],
)
def test_plink_1_whichever_allele_it_counted(small, plink, tmp_path, shape, name, alleles):
    assert 10 < (small.dosages.mean(axis=1) > 1).sum() < 110
    plink("plink1.9", small.bed, f"--r {shape} {alleles} --out out")
    check(small, load(tmp_path / name), tmp_path)


def test_plink_1_region_and_variants_that_do_not_vary(small, plink, tmp_path):
    dosages = small.dosages.copy()
    dosages[3] = 0
    bed = small.write(tmp_path / "in", dosages=dosages)
    plink("plink1.9", bed, "--chr 1 --r square --make-just-bim --out out")
    panel = load(tmp_path / "out")
    assert len(panel.variants) == (small.variants["chrom"] == "1").sum() - 1
    small.check(panel, 2e-6)
    plink("plink1.9", bed, "--chr 1 --r square --out bare")
    with pytest.raises(InputError, match="--make-just-bim"):
        load(tmp_path / "bare.ld")


def test_a_matrix_gives_the_blocks_that_its_genotypes_give(cohort, panel, plink, tmp_path):
    plink("plink1.9", cohort.bed, "--r bin4 --keep-allele-order --out out")
    imported = load(tmp_path / "out.ld.bin")
    assert imported.blocks.equals(panel.blocks) and np.array_equal(imported.margins, panel.margins)
    pd.testing.assert_frame_equal(imported.variants, panel.variants)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--r2 square", "r²"),
        ("--r2", "r²"),
        ("--r", "unknown, not 0"),
        ("--r --ld-window-r2 0", "less than LD reaches"),
        ("--r square --keep keep", "which allele"),
    ],
)
def test_plink_1_output_that_cannot_serve(small, plink, tmp_path, words, message):
    small.people[:80].to_csv(tmp_path / "keep", sep=" ", header=False, index=False)
    plink("plink1.9", small.bed, f"{words} --out out")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "out.ld")


def test_alleles_are_never_guessed(small, tmp_path):
    np.savetxt(tmp_path / "out.ld", small.ld)
    with pytest.raises(InputError, match="names no alleles"):
        load(tmp_path / "out.ld")
    bim = small.bed.with_suffix(".bim")
    with pytest.raises(InputError, match="which allele"):
        load(tmp_path / "out.ld", variants=bim)
    check(small, load(tmp_path / "out.ld", variants=bim, alleles_as_listed=True), tmp_path)


def test_the_sample_size_is_needed(small, tmp_path):
    np.save(path := tmp_path / "ld.npy", small.ld)
    with pytest.raises(InputError, match=r"n_samples=.*in_sample=True"):
        load_panel(path, variants=small.variants)
    assert LDPanel.from_matrix(path, variants=small.variants, n_samples=103).n_samples == 103
    own = LDPanel.from_matrix(path, variants=small.variants, in_sample=True)
    assert own.save(tmp_path / "saved").in_sample and own.imported_knockoffs(0) is None


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
def test_a_bare_matrix_in_any_order(small, tmp_path, separator, decimal):
    order = np.random.default_rng(0).permutation(len(small.ld))
    matrix = pd.DataFrame(small.ld[np.ix_(order, order)])
    matrix.to_csv(tmp_path / "ld.csv", sep=separator, decimal=decimal, header=False, index=False)
    small.variants.iloc[order].to_csv(tmp_path / "variants.csv", sep=separator, index=False)
    check(small, load(tmp_path / "ld.csv", variants=tmp_path / "variants.csv"), tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ld: ld[:-1], "truncated"),
        (lambda ld: ld[:-1, :-1], "not a matrix of the"),
        (lambda ld: ld**2, "r²"),
        (lambda ld: ld * 2, "diagonal"),
        (lambda ld: np.where(np.eye(len(ld), k=-1), 3, ld), "not correlations"),
    ],
)
def test_bad_matrices_leave_no_output(small, tmp_path, change, message):
    np.savetxt(tmp_path / "ld.txt", change(small.ld))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "ld.txt", variants=small.variants).save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def major_signs(cohort):
    return np.where(cohort.dosages.mean(axis=1) > 1, 1, -1)


def plink_2_log(cohort, folder, words, name):
    (folder / "out.log").write_text(
        f"PLINK v2.0.0\nOptions in effect:\n  --bfile {cohort.bed.with_suffix('')}\n  --out out\n"
        f"  --r-unphased {words}\n\n103 samples (0 females, 0 males, 103 ambiguous; 103 founders)\n"
        f"--r-unphased: Matrix written to {name} .\n"
    )


@pytest.mark.parametrize("words", ["square", "square ref-based", "triangle bin4"])
def test_plink_2_matrix(small, tmp_path, words):
    name = "out.unphased.vcor1" + ".bin" * ("bin4" in words)
    signs = np.ones(len(small.ld)) if "ref-based" in words else major_signs(small)
    ld = small.ld * np.outer(signs, signs)
    if "bin4" in words:
        ld[np.tril_indices(len(ld))].astype("<f4").tofile(tmp_path / name)
    else:
        np.savetxt(tmp_path / name, ld, delimiter="\t")
    small.variants["variant_id"].to_csv(tmp_path / f"{name}.vars", header=False, index=False)
    plink_2_log(small, tmp_path, words, name)
    check(small, load(tmp_path / name), tmp_path)


def test_plink_2_pairs(small, tmp_path):
    signs, variants = major_signs(small), small.variants
    sites = variants[["chrom", "pos", "variant_id"]].set_axis(["CHROM", "POS", "ID"], axis=1)
    sites["MAJ"] = variants["effect_allele"].where(signs > 0, variants["other_allele"])
    chrom = variants["chrom"].to_numpy()
    a, b = np.nonzero(np.triu(chrom[:, None] == chrom, 1))
    ends = [sites.iloc[k].add_suffix(s).reset_index(drop=True) for k, s in ((a, "_A"), (b, "_B"))]
    pairs = pd.concat(ends, axis=1).assign(UNPHASED_R=small.ld[a, b] * signs[a] * signs[b])
    pairs = pairs.rename(columns={"CHROM_A": "#CHROM_A"})
    bim = small.bed.with_suffix(".bim")
    pairs.to_csv(tmp_path / "out.vcor", sep="\t", index=False)
    check(small, load(tmp_path / "out.vcor", variants=bim), tmp_path)
    pairs[pairs["UNPHASED_R"] ** 2 >= 0.2].to_csv(tmp_path / "high.vcor", sep="\t", index=False)
    with pytest.raises(InputError, match="unknown, not 0"):
        load(tmp_path / "high.vcor", variants=bim)


def test_polyfun_windows_join_into_one_panel(cohort, tmp_path):
    write_polyfun(cohort, tmp_path)
    check(cohort, load(tmp_path), tmp_path)
    assert len(load(tmp_path / "chr2_0").variants) == 450
    (tmp_path / "blocks.bed").write_text("1\t0\t900000000\n")
    with pytest.warns(DataWarning, match="wider than the LD"):
        cohort.check(load(tmp_path / "chr1_*", blocks=tmp_path / "blocks.bed"))
    (tmp_path / "chr1_0.npz").write_bytes((tmp_path / "chr1_0.npz").read_bytes()[:-99])
    with pytest.raises(InputError, match="truncated"):
        load(tmp_path)


def published_blocks(cohort):
    for chrom, table in cohort.variants.groupby("chrom"):
        yield from ((chrom, rows) for rows in np.split(table.index.to_numpy(), [25]))


def test_prs_cs(small, tmp_path):
    info = write_prs_cs(small, tmp_path, [*published_blocks(small), ("2", np.arange(0))])
    panel = load(tmp_path)
    check(small, panel, tmp_path)
    assert panel.edges[:-1].tolist() == [rows[0] for _, rows in published_blocks(small)]
    common = load(tmp_path, min_maf=0.2)
    assert len(common.variants) == info["MAF"].between(0.2, 0.8).sum()
    small.check(common)


def test_cit_lasso_panel_with_its_knockoff_matrices(small, tmp_path):
    truth = []
    for chrom, rows in published_blocks(small):
        groups = np.arange(len(rows)) % 6
        d = small.ld[np.ix_(rows, rows)] * (groups[:, None] == groups) / 10
        chosen = np.arange(3, 12)
        truth.append((groups, chosen, d[np.ix_(chosen, chosen)], d))
        write_cit_lasso_block(small, tmp_path / "EUR", chrom, rows, *truth[-1])
    panel = load(tmp_path / "EUR")
    check(small, panel, tmp_path)
    for each in (panel, LDPanel.open(tmp_path / "saved")):
        for block, expected in enumerate(truth):
            found = pickle.loads(pickle.dumps(each.imported_knockoffs(block))).read()
            assert found.n_knockoffs == 5
            arrays = found.groups, found.representatives, found.S, found.D
            for array, wanted in zip(arrays, expected, strict=True):
                np.testing.assert_allclose(array, wanted, atol=1e-7)
    (tmp_path / "blocks.bed").write_text(f"1\t0\t{small.variants['pos'][10]}\n")
    recut = load(tmp_path / "EUR", blocks=tmp_path / "blocks.bed")
    assert [recut.imported_knockoffs(k) is None for k in range(5)] == [True] * 2 + [False] * 3
