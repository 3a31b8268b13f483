import json
import math

import numpy as np
import pandas as pd
import pytest

import sklearn_gwas as sg
from sklearn_gwas.cli import main
from sklearn_gwas.datasets import make_population
from sklearn_gwas.io.plink import write_plink
from sklearn_gwas.io.splitting import split_table

N = 50_000
CAUSAL = [100, 450]


@pytest.fixture(scope="module")
def population():
    return make_population(600, spacing_bp=8_000, n_founders=100, random_state=0)


def trait(population, causal, seed=0):
    effects = np.zeros(600)
    effects[causal] = 10
    return population.sumstats(population.z_scores(effects, seed), N)


@pytest.fixture(scope="module")
def files(population, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finemap")
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(800)]})
    write_plink(folder / "panel", population.variants, people, population.genotypes(800, 0))
    trait(population, CAUSAL).to_csv(folder / "trait.tsv", sep="\t", index=False)
    return folder


@pytest.fixture
def run(files, tmp_path):
    def run(*options, sumstats=files / "trait.tsv", ld=files / "panel.bed"):
        words = ["finemap", sumstats, "--ld", ld, "-o", tmp_path / "out", "--jobs", 1, *options]
        return main(list(map(str, words)))

    return run


@pytest.fixture
def table(tmp_path):
    return lambda name: pd.read_csv(tmp_path / "out" / name, sep="\t")


@pytest.mark.parametrize(("name", "model"), [("sparsepro", sg.SparsePro), ("susie", sg.SuSiE)])
def test_the_command_gives_what_the_estimator_does(run, table, files, tmp_path, name, model):
    assert run("--model", name) == 0
    panel = sg.LDPanel.from_genotypes(files / "panel.bed")
    fitted = model().fit(sg.SummaryData(sg.read_sumstats(files / "trait.tsv"), panel))
    np.testing.assert_allclose(table("variants.tsv.gz")["pip"], fitted.pip_, atol=1e-5)
    members = table("credible_sets.tsv")["variant_id"].tolist()
    assert members == fitted.select()["variant_id"].tolist()
    assert {"v101", "v451"} <= set(members)
    assert set(table("bayes_factors.tsv.gz")["set"]) == set(table("sets.tsv")["set"]) == {1, 2}
    assert json.loads((tmp_path / "out/run.json").read_text())["parameters"]["model"] == name


def test_a_region_is_one_window_and_sets_get_their_genes(run, table, population, tmp_path):
    pos = population.variants["pos"]
    (tmp_path / "genes.bed").write_text(f"1\t{pos[100]}\t{pos[101]}\tNEAR\n1\t1\t9\tFAR\n")
    assert run("--region", f"chr1:1-{pos[400]}", "--genes", tmp_path / "genes.bed") == 0
    assert len(table("windows.tsv")) == 1
    assert set(table("credible_sets.tsv")["nearest_gene"]) == {"NEAR"}


def test_a_locus_without_a_set_says_why(run, table, population, capsys):
    assert run("--region", "1:{}-{}".format(*population.variants["pos"][[250, 300]])) == 0
    assert "No signal stands out" in capsys.readouterr().out
    assert table("credible_sets.tsv").empty


def test_annotations_reach_the_prior(run, table, tmp_path):
    (tmp_path / "coding.txt").write_text("v101\nv451\nv7\n")
    assert run("--annotations", tmp_path / "cod*.txt", "--annotation-threshold", 0.5) == 0
    assert table("enrichment.tsv").query("selected")["annotation"].tolist() == ["coding"]
    variants = table("variants.tsv.gz").set_index("variant_id").loc[["v101", "v451"]]
    assert variants["pip"].sum() > variants["plain_pip"].sum()


def test_each_gene_is_a_locus_and_one_that_fails_costs_no_other(run, table, population, tmp_path):
    genes = {
        "../A": trait(population, [100]),
        "NA": trait(population, [450], 1)[300:],
        "null": trait(population, [], 2),
        "=lost": trait(population, [])[:50].assign(chrom="2", variant_id="x"),
    }
    rows = pd.concat(genes, names=["Gene ID"]).reset_index(0).sort_values("pos", kind="stable")
    rows.to_csv(tmp_path / "eqtl.csv", sep=";", decimal=",", index=False)
    assert run("--by", "gene_id", sumstats=tmp_path / "eqtl.csv") == 0
    traits, members = (
        pd.read_csv(tmp_path / "out" / name, sep="\t", index_col="trait", keep_default_na=False)
        for name in ("traits.tsv", "credible_sets.tsv")
    )
    assert traits["n_sets"].to_dict() == {"../A": "1", "NA": "1", "null": "0", "'=lost": "NA"}
    assert "No signal" in traits["note"]["null"]
    assert {("../A", "v101"), ("NA", "v451")} <= set(members["variant_id"].items())
    assert len(table("windows.tsv")) == 3


def test_splitting_joins_the_rows_of_a_value_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("sklearn_gwas.io.tables._CHUNK_BYTES", 500)
    whole = pd.DataFrame({"SNP": [f"rs{j}" for j in range(600)], "gene": list("abc") * 200, "Z": 1})
    whole.to_csv(tmp_path / "all.txt", sep=" ", index=False)
    parts = split_table(tmp_path / "all.txt", "gene", tmp_path)
    assert list(parts) == ["a", "b", "c"]
    assert pd.read_csv(parts["b"], sep="\t")["SNP"].tolist() == whole["SNP"][1::3].tolist()


@pytest.mark.parametrize(("places", "header"), [([], False), ([], True), (["chrom", "pos"], True)])
def test_a_z_file_and_its_matrix_are_one_locus(run, table, population, tmp_path, places, header):
    order = np.random.default_rng(0).permutation(200)
    locus = trait(population, [100]).iloc[order]
    ld = population.panel().ld(np.arange(200))[np.ix_(order, order)]
    locus[["variant_id", *places, "z"]].to_csv(tmp_path / "locus.z", index=False, header=header)
    np.savetxt(tmp_path / "locus.ld", ld, "%.6f")
    paths = {"sumstats": tmp_path / "locus.z", "ld": tmp_path / "locus.ld"}
    assert run("--aligned", "--n", N, "--as-published", **paths) == 0
    expected = sg.SparsePro().fit(
        sg.SummaryData.from_arrays(locus["z"], ld, N, n_reference=math.inf)
    )
    pips = table("variants.tsv.gz").set_index("variant_id")["pip"][locus["variant_id"]]
    np.testing.assert_allclose(pips, expected.pip_, atol=1e-3)
    assert run("--aligned", "--n", N, "--in-sample", **paths) == 0
    assert "v101" in table("credible_sets.tsv")["variant_id"].tolist()


@pytest.mark.parametrize(
    ("z", "options", "message"),
    [
        ("SNP Z\nrs1 1\nrs2 2\n", ["--n", N], "--n-samples"),
        ("SNP Z\nrs1 1\nrs2 2\n", ["--in-sample"], "--n."),
        ("SNP Z\nrs1 1\nrs2 NA\nrs3 2\n", ["--n", N, "--in-sample"], "stay in step"),
        ("SNP Z\nrs1 1\nrs2 2\nrs3 2\n", ["--n", N, "--in-sample"], "not a matrix of the 3"),
        ("SNP Z\nrs1 1\nrs2 2\n", ["--n", N, "--in-sample", "--min-maf", 0.1], "--min-maf"),
    ],
)
def test_a_z_file_that_does_not_go_with_its_matrix_is_refused(
    run, tmp_path, capsys, z, options, message
):
    (tmp_path / "z").write_text(z)
    (tmp_path / "ld").write_text("1 0.5\n0.5 1\n")
    assert run("--aligned", *options, sumstats=tmp_path / "z", ld=tmp_path / "ld") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--coverage", 95], "coverage"),
        (["--by", "gene"], "has no column gene"),
        (["--by", "gene", "--region", "1"], "--region does not apply"),
        (["--model", "susie", "--per-allele"], "--per-allele does not apply"),
        (["--annotations", "absent.bed"], "absent.bed does not exist"),
        (["--region", "2:1-5"], "No matched variant"),
    ],
)
def test_bad_options_end_with_one_message(run, tmp_path, capsys, options, message):
    assert run(*options) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
