import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas.cli import main
from sklearn_gwas.cli.traits import trait_names


def run(*words):
    return main(list(map(str, words)))


def test_the_command_and_the_pipeline_agree_on_height(shared, tmp_path):
    sumstats = shared / "data" / "ukb_height_chr22.fastGWA.gz"
    genotypes = shared / "data" / "1000G_eur_chr22.bed"
    assert run("select", sumstats, "--ld", genotypes, "-o", tmp_path) == 0
    data = sg.SummaryData(sg.read_sumstats(sumstats), sg.LDPanel.from_genotypes(genotypes))
    steps = sg.GhostKnockoffSampler(random_state=0), sg.SummaryLassoBASIL(), sg.KnockoffFilter()
    ours = make_pipeline(*steps).fit(data)[-1].select()
    written = pd.read_csv(tmp_path / "selected.tsv", sep="\t")
    assert len(ours) > 20
    assert list(written["variant_id"]) == list(ours["variant_id"])
    np.testing.assert_allclose(written["qvalue"], ours["qvalue"], rtol=1e-5)
    assert len(pd.read_csv(tmp_path / "variants.tsv.gz", sep="\t")) == len(data.z)
    assert json.loads((tmp_path / "run.json").read_text())["parameters"]["seed"] == 0


def test_the_demo_finds_most_of_the_truth(tmp_path, capsys):
    assert run("demo", "-o", tmp_path) == 0
    selected = pd.read_csv(tmp_path / "selected.tsv", sep="\t")
    truth = pd.read_csv(tmp_path / "input" / "causal.tsv", sep="\t")
    recall = truth["variant_id"].isin(selected["variant_id"]).mean()
    assert recall > 0.5
    assert f"CIT-Lasso against the truth: {recall:.0%}" in capsys.readouterr().out
    assert (tmp_path / "report.html").exists()


def test_check_gives_its_verdict_without_a_folder(files, capsys):
    assert run("check", files / "a.tsv.gz", "--ld", files / "ld.bed") == 0
    assert "The panel fits the study (" in capsys.readouterr().out


def test_no_discoveries_is_a_normal_result(files, tmp_path, capsys):
    table = pd.read_csv(files / "a.tsv.gz", sep="\t")
    table.assign(z=table["z"] / 10).to_csv(tmp_path / "weak.csv", index=False)
    assert run("select", tmp_path / "weak.csv", "--ld", files / "panel", "-o", tmp_path / "o") == 0
    assert "The filter needs at least" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "o" / "selected.tsv", sep="\t").empty


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", "does not exist"),
        ("truncated", "truncated"),
        ("truncated genotypes", "ld.bed"),
        ("disjoint", "panel"),
        ("--fdr 2", "fdr must be"),
        ("--jobs 0", "n_jobs must be"),
        ("--column A1", "ROLE=NAME"),
        ("--exclude here:there", "A region looks like"),
    ],
)
def test_bad_input_ends_with_one_message_and_no_output(files, tmp_path, capsys, fault, message):
    trait, ld, more = tmp_path / "trait.tsv.gz", files / "ld.bed", []
    if fault == "truncated":
        trait.write_bytes((files / "a.tsv.gz").read_bytes()[:9_000])
    elif fault == "disjoint":
        table = pd.read_csv(files / "a.tsv.gz", sep="\t")
        table.assign(chrom=9, variant_id="x" + table["variant_id"]).to_csv(trait, index=False)
    elif fault == "truncated genotypes":
        trait, ld = files / "a.tsv.gz", tmp_path / "ld.bed"
        for suffix, stop in ((".bed", 5_000), (".bim", None), (".fam", None)):
            ld.with_suffix(suffix).write_bytes((files / f"ld{suffix}").read_bytes()[:stop])
    elif fault != "missing":
        trait, more = files / "a.tsv.gz", fault.split()
    assert run("select", trait, "--ld", ld, "-o", tmp_path / "out", *more) == 1
    error = capsys.readouterr().err
    assert error.startswith("Error: ") and message in error and error.count("\n") == 1
    assert not list(tmp_path.glob("*out*"))


def test_an_input_is_never_overwritten(files, tmp_path):
    trait = tmp_path / "variants.tsv.gz"
    trait.write_bytes(original := (files / "a.tsv.gz").read_bytes())
    assert run("select", trait, "--ld", files / "panel", "-o", tmp_path) == 1
    assert trait.read_bytes() == original


def test_traits_get_different_folders(tmp_path):
    def names(*paths):
        return trait_names([tmp_path / path for path in paths])

    assert names("height.tsv.gz", "bmi.v2.txt") == ["height", "bmi.v2"]
    assert names("ukb/ldl.tsv", "finngen/ldl.tsv") == ["ukb_ldl", "finngen_ldl"]
    with pytest.raises(sg.InputError, match="share the folder"):
        names("ldl.tsv", "ldl.tsv")


def test_help_loads_no_numerical_library():
    code = (
        "import sys; from sklearn_gwas.cli import main; main(['select', '--help']);"
        "sys.exit('numpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and "--fdr" in done.stdout
