"""PLINK 2, VCF and BGEN, written by PLINK itself or from their specifications."""

import pickle
import sys

import numpy as np
import pytest

from sklearn_gwas import InputError, LDPanel
from sklearn_gwas.core.errors import MissingExtraError
from sklearn_gwas.data.loading import load_panel
from sklearn_gwas.io import vcf
from sklearn_gwas.io.genotypes import open_genotypes

EXPORTS = {
    "out.pgen": "--make-pgen",
    "out.pvar.zst": "--make-pgen vzs",
    "out.vcf": "--export vcf",
    "out.vcf.gz": "--export vcf bgz",
    "out.bcf": "--export bcf",
    "out.bgen": "--export bgen-1.2 ref-first bits=8",
    "out.sample": "--export bgen-1.3 ref-first",
}
HEADER = (
    "##fileformat=VCFv4.2\n##contig=<ID=chr1>\n##contig=<ID=chrX>\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\td\n"
)


def write_vcf(path, *records):
    path.write_text(HEADER + "".join("\t".join(record.split()) + "\n" for record in records))
    return path


def all_dosages(path):
    genotypes = open_genotypes(path)
    rows, people = np.arange(len(genotypes.variants)), np.arange(len(genotypes.people))
    return genotypes.variants, genotypes.reader.read(rows, people)


@pytest.mark.parametrize("name", EXPORTS)
def test_every_format_gives_the_same_panel(small, plink, tmp_path, name):
    dosages = small.dosages.copy()
    dosages[::7, ::11] = np.nan
    bed = small.write(tmp_path / "in", dosages=dosages)
    plink("plink2", bed, f"{EXPORTS[name]} --out out")
    keep = small.people[5:95]
    panel, expected = load_panel(tmp_path / name, keep=keep), load_panel(bed, keep=keep)
    assert panel.variants.equals(expected.variants) and panel.blocks.equals(expected.blocks)
    assert panel.source.seekable == ("vcf" not in name and "bcf" not in name)
    rows = np.arange(len(panel.variants))
    window = pickle.dumps(panel.window(rows))
    vcf._PARSED.clear()  # as in a new worker
    assert np.array_equal(pickle.loads(window).matrix(), expected.window(rows).matrix())


@pytest.mark.parametrize("words", ["bgen-1.1", "bgen-1.2"])
def test_bgen_counts_the_allele_that_it_names(small, plink, tmp_path, words):
    plink("plink2", small.bed, f"--export {words} --out out")
    panel = load_panel(tmp_path / "out.bgen")
    assert panel.variants["effect_allele"].equals(small.variants["other_allele"])
    np.testing.assert_allclose(panel.variants["eaf"], 1 - small.dosages.mean(axis=1) / 2)
    small.check(panel)


@pytest.mark.parametrize("name", ["out.pgen", "out.vcf", "out.vcf.gz", "out.bcf", "out.bgen"])
def test_truncated_files(small, plink, tmp_path, name):
    plink("plink2", small.bed, f"{EXPORTS[name]} --out out")
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        load_panel(tmp_path / name)


def test_vcf_calls_dosages_and_several_alleles(tmp_path):
    path = write_vcf(
        tmp_path / "calls.vcf",
        "chr1 10 rs1 a g . . . GT 0/0 0|1 1/1 ./.",
        "chr1 20 rs2 A C,T . . . GT 0/2 1/2 1/1 2/2",
        "chr1 30 . A AT . . . GT:DS 0/0:0.25 0/1:1.125 1/1:. 0/0:0",
        "chr1 40 rs4 A . . . . GT 0/0 0/0 0/0 0/0",
        "chrX 50 rs5 C T . . . GT 1 0 0/1 .",
    )
    variants, dosages = all_dosages(path)
    assert variants["effect_allele"].tolist() == ["G", "C", "T", "AT", "T"]
    assert variants["chrom"].tolist() == ["1"] * 4 + ["X"]
    truth = [[0, 1, 2, np.nan], [0, 1, 2, 0], [1, 1, 0, 2], [0.25, 1.125, 2, 0], [2, 0, 1, np.nan]]
    np.testing.assert_array_equal(dosages, truth)


@pytest.mark.parametrize(
    ("words", "record"),
    [
        ("", "chr1 20 rs2 A C,T . . . GT 0/2 1/2 1/1 2/2"),
        ("dosage=DS", "chr1 20 rs2 A T . . . GT:DS 0/0:0.25 0/1:1.125 1/1:1.75 0/0:0"),
    ],
    ids=["several_alleles", "dosages"],
)
def test_pgen_reads_as_its_vcf_does(plink, tmp_path, words, record):
    around = "chr1 {0} rs{0} A G . . . GT 0/0 0/1 1/1 ./."
    path = write_vcf(tmp_path / "in.vcf", around.format(10), record, around.format(30))
    plink("plink2", None, f"--vcf in.vcf {words} --make-pgen --out out")
    (variants, dosages), expected = all_dosages(tmp_path / "out.pgen"), all_dosages(path)
    assert variants.equals(expected[0])
    np.testing.assert_array_equal(dosages, expected[1])


@pytest.mark.parametrize("phased", [False, True])
def test_bgen_probabilities_become_dosages(tmp_path, phased):
    from bgen import BgenWriter

    rng = np.random.default_rng(0)
    chances = rng.dirichlet([1, 1], (6, 2)).reshape(6, 4) if phased else rng.dirichlet([1] * 3, 6)
    with BgenWriter(tmp_path / "out.bgen", 6, list("abcdef")) as file:
        file.add_variant("v", "rs1", "01", 5, ["A", "G"], chances, phased=phased, bit_depth=16)
    variants, dosages = all_dosages(tmp_path / "out.bgen")
    assert variants.iloc[0].tolist() == ["rs1", "1", 5, "G", "A"]
    np.testing.assert_allclose(dosages[0], chances @ ([0, 1, 0, 1] if phased else [0, 1, 2]), 1e-3)


def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    with pytest.raises(MissingExtraError, match=r"\[vcf\]"):
        LDPanel.from_genotypes(write_vcf(tmp_path / "calls.vcf"))
