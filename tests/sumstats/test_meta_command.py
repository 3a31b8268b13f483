import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import meta_analyze, read_sumstats
from sklearn_gwas.cli import main

P = 15_000


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Two studies whose z correlate at 0.6. The second has no N, and its effects are for A2."""
    monkeypatch.chdir(tmp_path)
    z, noise = np.random.default_rng(0).normal(size=(2, P))
    sites = pd.DataFrame({"CHR": 1, "POS": 100 * np.arange(1, P + 1), "A1": "A", "A2": "G"})
    sites.assign(Z=z, N=10_000).to_csv("first.csv", index=False)
    sites.assign(Z=-0.6 * z - 0.8 * noise).to_csv("second.csv", index=False)


def run(words):
    return main(["meta", *words.split(), "-o", "out"])


def test_the_command_gives_what_python_gives(capsys):
    assert run("first.csv second.csv --n second.csv:10000 --column 2:effect_allele=A2") == 0
    second = read_sumstats("second.csv", n=10_000, columns={"effect_allele": "A2"})
    expected, found = (
        meta_analyze([read_sumstats("first.csv"), second]),
        read_sumstats("out/meta.tsv.gz"),
    )
    np.testing.assert_allclose(found[["z", "n"]], expected[["z", "n"]], rtol=1e-5)
    correlation = pd.read_csv("out/correlation.tsv", sep="\t", index_col=0).iloc[0, 1]
    assert correlation == pytest.approx(0.6, abs=0.03)
    shown = capsys.readouterr().out
    assert f"0.500 {correlation:.3f} 1.000" in " ".join(shown.split()) and "column A2" in shown


def test_a_file_given_twice_adds_nothing():
    assert run("first.csv first.csv") == 0
    found, first = read_sumstats("out/meta.tsv.gz"), read_sumstats("first.csv")
    np.testing.assert_allclose(found[["z", "n"]], first[["z", "n"]], rtol=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("first.csv", "two studies or more"),
        ("first.csv third.csv", "does not exist"),
        ("first.csv second.csv", "--n 2:SIZE"),
        ("first.csv second.csv --n 9000", "as in --n 2:9000"),
        ("first.csv second.csv --n 3:9000", "does not name one of the studies"),
        ("first.csv second.csv --n 2:9,000", "plain number"),
        ("first.csv second.csv --column 2:z=", "--column 2:ROLE=NAME"),
        ("first.csv second.csv --n 2:9000", "right effect allele"),
    ],
)
def test_bad_input_leaves_nothing(tmp_path, capsys, words, message):
    assert run(words) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
