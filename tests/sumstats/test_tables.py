import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_gwas.io.tables import normalise_chrom, read_table, write_table


def written(frame, folder):
    write_table(pd.DataFrame(frame), folder / "out.tsv")
    return [
        line.split("\t") for line in (folder / "out.tsv").read_bytes().decode().split("\n")[:-1]
    ]


def test_floats_are_written_as_printf_does(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-12, 5, 20_000)
    edges = [10.0**k * f for k in range(-299, 6) for f in (1, 0.9999996, 0.9999994, -1.2, 1.001)]
    values = np.r_[values, np.round(values, 1) + 0.0, edges, 0, 999_999.4]
    assert [row[0] for row in written({"x": values}, tmp_path)[1:]] == [f"{x:.6g}" for x in values]


@settings(max_examples=40)
@given(st.lists(st.floats(), min_size=1))
def test_any_float_keeps_six_digits(tmp_path, values):
    cells = [row[0].replace("NA", "nan") for row in written({"x": values}, tmp_path)[1:]]
    np.testing.assert_allclose([float(cell) for cell in cells], values, rtol=5.01e-6)


def test_each_kind_of_column_is_written(tmp_path):
    frame = {
        "whole": [248_956_422.0, np.nan],
        "int": pd.array([2**60 + 1, None], "Int64"),
        "flag": [True, False],
        "maybe": pd.array([None, True], "boolean"),
        "long": ["é" * 500, None],
        "longer": ["A" * 90, "C" * 99],
        "kind": pd.Categorical(["a", None]),
        "mixed": [1, "b"],
        "list": [[1, 2], None],
        "none": None,
        "empty": "",
    }
    rows = dict(zip(frame, zip(*written(frame, tmp_path)[1:], strict=True), strict=True))
    assert rows == {
        "whole": ("248956422", "NA"),
        "int": (str(2**60 + 1), "NA"),
        "flag": ("True", "False"),
        "maybe": ("NA", "True"),
        "long": ("é" * 500, "NA"),
        "longer": ("A" * 90, "C" * 99),
        "kind": ("a", "NA"),
        "mixed": ("1", "b"),
        "list": ("[1, 2]", "NA"),
        "none": ("NA", "NA"),
        "empty": ("", ""),
    }


def test_text_stays_one_cell_and_no_formula(tmp_path):
    cells = ["=1+1", "@x", "-A1", " +b", "a\tb\nc\x01", 'say "x"', "-", "-1.5", "HLA-A"]
    write_table(pd.DataFrame({"=name": cells, "n": 1}), tmp_path / "out.tsv")
    expected = ["'=1+1", "'@x", "'-A1", "' +b", "a b c ", 'say "x"', "-", "-1.5", "HLA-A"]
    assert pd.read_csv(tmp_path / "out.tsv", sep="\t")["'=name"].tolist() == expected


def test_a_long_table_reads_back_and_its_bytes_repeat(tmp_path):
    frame = pd.DataFrame({"id": [f"rs{j}" for j in range(40_000)], "x": np.arange(40_000) / 4})
    frame = pd.concat([frame[:7], frame[7:]])
    for name in ("a.tsv.gz", "b.tsv.gz"):
        write_table(frame, tmp_path / name)
    assert (tmp_path / "a.tsv.gz").read_bytes() == (tmp_path / "b.tsv.gz").read_bytes()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.tsv.gz", sep="\t"), frame)
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.tsv.gz"), frame)
    write_table(frame[:0], tmp_path / "a.tsv.gz")
    assert gzip.decompress((tmp_path / "a.tsv.gz").read_bytes()) == b"id\tx\n"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(columns):
        raise OSError("no space")

    (tmp_path / "out.tsv").write_text("old")
    monkeypatch.setattr("sklearn_gwas.io.writing._lines", disk_full)
    with pytest.raises(OSError, match="no space"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / "out.tsv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "text",
    [
        "gene\tstart\tscore\nA 1\t1200\t0.5\n007\t30\tNA\n",
        "Genes, by start\n\ngene,start,score\nA 1,1200,0.5\n,,\n007,30,\n",
        "Genes;;\ngene;start;score\nA 1;1200;0,5\n007;30;#N/A\n",
        '#gene  start score\n"A 1"   1200   0.5\n# a note\n  007     30     .\n',
        "gene start score\nA 1\t1200\t0.5\n007\t30\tnan\n",
        "gene\tstart\tscore\t\nA 1\t1200\t0.5\t\n007\t30\t\t\n",
        '"gene" "start" "score"\n"1" "A 1" 1200 0.5\n"2" "007" 30 NA\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, text):
    table = read_table(saved(text), look_for=["gene", "start"], text=["gene"])
    expected = pd.DataFrame({"gene": ["A 1", "007"], "start": [1200, 30], "score": [0.5, np.nan]})
    pd.testing.assert_frame_equal(table[list(expected)], expected)


def test_a_header_is_found_only_where_there_is_one(saved):
    assert list(read_table(saved("chr start\nchr1 5\nchr1 9\n"), header=None)) == ["chr", "start"]
    assert read_table(saved("chr1 5\nchr1 9\n"), header=None)[1].tolist() == [5, 9]


def test_chromosomes_get_one_name_each():
    names = normalise_chrom(pd.Series(["chr01", 1.0, "Chr23", "x", "chrM", 26, "PAR1", None]))
    assert names[:7].tolist() == ["1", "1", "X", "X", "MT", "MT", "X"] and pd.isna(names[7])
