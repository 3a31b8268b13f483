import json

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas.cli import main
from sklearn_gwas.io.genotypes import write_plink


@pytest.fixture(scope="module")
def folder(tmp_path_factory, population, study, genes):
    folder = tmp_path_factory.mktemp("genes")
    people = pd.DataFrame({"family_id": "0", "person_id": [f"p{i}" for i in range(200)]})
    write_plink(folder / "panel", population.variants, people, population.genotypes(200, 0))
    sumstats = study.variants.drop(columns=["panel_index", "block"]).dropna(axis=1)
    sumstats.to_csv(folder / "trait.tsv", sep="\t", index=False)
    listed = pd.concat([genes, genes[:1].assign(gene="=FAR", chrom="9")])
    bed = listed.assign(start=listed["start"] - 1)[["chrom", "start", "end", "gene"]]
    bed.to_csv(folder / "genes.bed", sep="\t", header=False, index=False)
    kinds = np.resize(["synonymous", "missense", "intron"], len(sumstats))
    sumstats[["variant_id"]].assign(kind=kinds).to_csv(folder / "kinds.csv", index=False)
    return folder


@pytest.fixture
def run(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)

    def run(options=""):
        given = f"genes trait.tsv --ld panel.bed --genes genes.bed --jobs 1 {options}"
        return main([*given.split(), "-o", str(tmp_path)])

    return run


def read(folder, name):
    return pd.read_csv(folder / name, sep="\t")


def test_the_command_gives_the_estimators_p_values(run, genes, tmp_path, capsys):
    assert run("--test pca") == 0
    data = sg.SummaryData(sg.read_sumstats("trait.tsv"), sg.LDPanel.from_genotypes("panel.bed"))
    table = read(tmp_path, "genes.tsv")
    for column, step in ("pvalue_before", None), ("pvalue", sg.TauCOR()):
        pipe = make_pipeline(sg.GeneRegions(genes), step, sg.GeneTest("pca")).fit(data)
        np.testing.assert_allclose(table[column][:12], pipe[-1].pvalues_, rtol=1e-4)
    assert read(tmp_path, "selected.tsv")["gene"].tolist() == ["F"]
    assert table.loc[12, ["gene", "reason"]].tolist() == ["'=FAR", "no variants"]
    assert "Tested 12 of 13 genes" in capsys.readouterr().out
    assert json.loads((tmp_path / "run.json").read_text())["parameters"]["flank"] == 1_500_000


@pytest.mark.parametrize(
    ("options", "column", "more"),
    [
        ("finemap --gene-prior 0.5", "flank_effects", None),
        ("cojo --max-variants 1", "n_conditioned_on", "conditioned_on.tsv"),
        ("pruning --r2 0.2", "n_pruned", "pruned.tsv"),
    ],
)
def test_other_conditioning(options, column, more, run, tmp_path):
    assert run(f"--flank 300000 --conditioning {options}") == 0
    counts = read(tmp_path, "genes.tsv")[column]
    assert counts.sum() > 0
    assert more is None or len(read(tmp_path, more)) == counts.sum()


@pytest.mark.parametrize(("options", "n_sets"), [("", 3), ("--variant-set kind=intron", 1)])
def test_tests_and_sets_are_combined(options, n_sets, run, tmp_path):
    tests = "--test skat_o --test pca --conditioning none"
    assert run(f"{tests} --annotations kinds.csv {options}") == 0
    parts = read(tmp_path, "genes.tsv").filter(like="pvalue_")
    assert parts.shape[1] == 2 * n_sets
    assert "pvalue_pca_kind=intron" in parts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--r2 0.3", "--r2 does not apply with --conditioning taucor"),
        ("--variant-set kind", "Give that file too"),
        ("--flank=-5", "flank must be"),
        ("--alpha 5", "alpha must be"),
        ("--gene-type protein_coding", "needs a GTF or GFF3"),
    ],
)
def test_mistakes_end_with_one_message(options, message, run, tmp_path, capsys):
    assert run(options) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
