import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.io.annotations import read_annotations

VARIANTS = pd.DataFrame(
    {"variant_id": ["rs1", "rs2", "rs3", "rs4"], "chrom": list("112X"), "pos": [100, 200, 100, 50]}
)


def annotate(folder, files, variants=VARIANTS):
    for name, text in files.items():
        data = text.encode()
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    paths = [folder / name for name in files if not name.endswith(".bim")]
    table = read_annotations(paths)(variants)
    assert table.pop("variant_id").tolist() == variants["variant_id"].tolist()
    return table.to_dict("list")


def test_a_table_is_matched_by_id_and_unlisted_variants_are_filled(tmp_path):
    text = "snp;coding;score;open\nrs3;1;0,5;TRUE\nRS1;0;1,5;false\nrs9;1;9,5;TRUE\n"
    assert annotate(tmp_path, {"a.csv": text}) == {
        "coding": [0, 0, 1, 0],
        "score": [1.5, 1, 0.5, 1],
        "open": [0, 0, 1, 0],
    }


def test_categories_become_binary_annotations(tmp_path):
    assert annotate(tmp_path, {"a.tsv": "SNP\tkind\nrs1\tintron\nrs2\tstop\nrs4\tintron\n"}) == {
        "kind=intron": [1, 0, 0, 1],
        "kind=stop": [0, 1, 0, 0],
    }


def test_ldsc_files_of_several_chromosomes_are_joined(tmp_path):
    header = "CHR\tBP\tSNP\tCM\tbase\tDHS\n"
    files = {
        "a.1.annot.gz": header + "1\t100\trs1\t0\t1\t0\n1\t200\t1:200\t0\t1\t1\n",
        "a.2.annot.gz": header + "2\t100\trs3\t0\t1\t1\n",
    }
    assert annotate(tmp_path, files) == {"base": [1, 1, 1, 0], "DHS": [0, 1, 1, 0]}


def test_positions_of_another_build_are_not_matched(tmp_path):
    text = "CHR BP SNP A\n1 150 rs1 1\n1 200 rs7 1\n"
    assert annotate(tmp_path, {"a.annot": text}) == {"A": [1, 0, 0, 0]}


def test_a_thin_annot_takes_its_variants_from_the_bim(tmp_path):
    with pytest.raises(InputError, match=r"a\.bim"):
        annotate(tmp_path, {"a.annot.gz": "ANNOT\n0\n1\n"})
    files = {"a.annot.gz": "ANNOT\n0\n1\n", "a.bim": "1 rs1 0 100 A C\n2 rs3 0 100 A C\n"}
    assert annotate(tmp_path, files) == {"ANNOT": [0, 0, 1, 0]}


def test_bed_is_zero_based_and_half_open(tmp_path):
    text = "track name=peaks\nchr1\t100\t200\nchr2\t99\t100\nchr23\t0\t49\nchr7\t0\t999\n"
    assert annotate(tmp_path, {"peaks.bed": text}) == {"peaks": [0, 1, 1, 0]}


def test_bedgraph_values_and_id_lists(tmp_path):
    files = {"gerp.bedGraph": "chr1 0 150 2\nchr1 150 250 4\n", "eqtl.txt": "rs2\nrs4\n"}
    assert annotate(tmp_path, files) == {"gerp": [2, 4, 3, 3], "eqtl": [0, 1, 0, 1]}


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 40), st.integers(0, 20)), max_size=8))
def test_overlapping_intervals_agree_with_a_plain_search(tmp_path, intervals):
    intervals = [(1, 4, 1), *intervals]
    chrom, pos = np.repeat([1, 2], 60), np.tile(np.arange(1, 61), 2)
    variants = pd.DataFrame({"variant_id": np.arange(120), "chrom": chrom.astype(str), "pos": pos})
    text = "".join(f"chr{c}\t{start}\t{start + size}\n" for c, start, size in intervals)
    expected = [
        any(c == own and start < p <= start + size for c, start, size in intervals)
        for own, p in zip(chrom, pos, strict=True)
    ]
    assert annotate(tmp_path, {"a.bed": text}, variants) == {"a": expected}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tsv": "SNP\tA\nrs8\t1\n"}, "No variant has a value"),
        ({"a.tsv": "SNP\tA\nrs1\t1\nrs2\t0\nrs3\t1?\n"}, "among its numbers"),
        ({"a.tsv": "rs1\t0\t1\nrs2\t1\t1\n"}, "needs a header"),
        ({"a.bed": "chr1\t300\t200\n"}, "chromosome, start and end"),
        ({"a.tsv": "SNP\tA\nrs1\t1\n", "b.tsv": "SNP\tA\nrs1\t0\n"}, "different values"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        annotate(tmp_path, files)


def test_one_file_without_a_match_is_reported(tmp_path):
    with pytest.warns(DataWarning, match="annotation far"):
        annotate(tmp_path, {"near.bed": "1\t0\t150\n", "far.bed": "9\t0\t150\n"})


def test_spellings_of_a_category_are_one_and_a_bedgraph_may_lack_values(tmp_path):
    variants = pd.DataFrame({"variant_id": ["rs1", "rs2", "rs3"], "chrom": "1", "pos": [5, 15, 25]})
    files = {
        "kinds.tsv": "SNP\tkind\nrs1\tIntron\nrs2\tintron.\nrs3\texon\n",
        "score.bedgraph": "chr1\t0\t10\t2\nchr1\t10\t20\tNA\nchr1\t20\t30\t4\n",
    }
    assert annotate(tmp_path, files, variants) == {
        "kind=exon": [0, 0, 1],
        "kind=Intron": [1, 1, 0],
        "score": [2, 3, 4],
    }
