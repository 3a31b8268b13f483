import json

import numpy as np
import pandas as pd
import pytest

import sklearn_gwas as sg
from sklearn_gwas.cli import main
from sklearn_gwas.datasets import make_population
from sklearn_gwas.io.genotypes import write_plink

QUICK = ["--n-splits", "4", "--jobs", "1"]


def people(count):
    return pd.DataFrame({"family_id": "0", "person_id": [f"p{i}" for i in range(count)]})


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.fixture
def folder(tmp_path, monkeypatch, study):
    monkeypatch.chdir(tmp_path)
    variants = pd.DataFrame({"variant_id": [f"v{j}" for j in range(200)], "pos": range(1, 201)})
    variants = variants.assign(chrom="1", effect_allele="A", other_allele="G")
    write_plink(tmp_path / "g", variants, people(600), study.genotypes.T)
    table = pd.DataFrame(study.traits, columns=["a", "=b"]).assign(IID=people(600)["person_id"])
    table.loc[:9, "a"], table.loc[10:19, "=b"] = np.nan, -9
    table[["IID", "a", "=b"]][::-1].to_csv("traits.csv", index=False, na_rep="NA")
    return tmp_path


def test_genotypes_give_the_estimators_result(folder, study, capsys):
    assert main(["correlate", "g", "traits.csv", "-o", "out", *QUICK]) == 0
    traits = study.traits.copy()
    traits[:10, 0] = traits[10:20, 1] = np.nan
    model = sg.SplitSmoothCorrelation(4, random_state=0).fit(study.genotypes, traits)
    pair = read("out/correlations.tsv").iloc[0]
    assert [pair["trait_1"], pair["trait_2"]] == ["a", "'=b"]
    np.testing.assert_allclose([pair["lower"], pair["upper"]], model.interval_[0, 1], atol=1e-4)
    assert read("out/heritability.tsv")["n"].tolist() == [590, 590]
    splits = read("out/splits.tsv").query("trait_1 != trait_2")
    np.testing.assert_allclose(splits["covariance"], model.split_covariances_[:, 0, 1], rtol=1e-3)
    strongest = read("out/variants.tsv.gz").query("trait == 'a'").nlargest(1, "effect").iloc[0]
    assert strongest["variant_id"] == f"v{model.coef_[0].argmax()}"
    assert f"genetic correlation {model.correlation_[0, 1]:.2f}" in capsys.readouterr().out
    assert json.loads((folder / "out/run.json").read_text())["parameters"]["seed"] == 0


def test_people_traits_covariates_and_groups_can_be_chosen(folder, capsys):
    ids = people(600)[["person_id"]].rename(columns={"person_id": "IID"})
    ids[:400].to_csv("keep.txt", index=False)
    ids.assign(cage=ids.index // 4).to_csv("cages.txt", index=False)
    ids.assign(age=ids.index % 7)[:300].to_csv("ages.txt", index=False)
    options = ["--keep", "keep.txt", "--groups", "cages.txt", "--covariates", "ages.txt"]
    assert (
        main(["correlate", "g.bed", "traits.csv", "-o", "o", "--trait", "a", *options, *QUICK]) == 0
    )
    assert read("o/heritability.tsv")[["trait", "n"]].to_numpy().tolist() == [["a", 290]]
    out, errors = capsys.readouterr()
    assert "98 groups" in out and "second trait" in out and "100 people lack" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("g typo.csv", "typo.csv"),
        ("typo traits.csv", "typo does not exist"),
        ("g", "no trait values"),
        ("traits.csv g", "and then one table"),
        ("traits.csv traits.csv", "summary statistics with --ld"),
        ("g traits.csv --n 100", "--n applies to summary statistics"),
        ("traits.csv --ld g --groups x", "--groups applies to genotypes"),
        ("traits.csv typo.gz --ld g", "typo.gz does not exist"),
        ("g traits.csv --confidence 95", "confidence must be"),
    ],
)
def test_bad_input_ends_with_one_message(folder, capsys, arguments, message):
    assert main(["correlate", *arguments.split(), "-o", "out"]) == 1
    assert message in capsys.readouterr().err and not (folder / "out").exists()


def test_summary_statistics_are_aligned_and_regressed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    population = make_population(3000, n_chromosomes=30, random_state=0)
    rng = np.random.default_rng(0)
    write_plink(tmp_path / "ld", population.variants, people(400), population.genotypes(400, 0))
    effects = rng.multivariate_normal([0, 0], [[0.3, -0.24], [-0.24, 0.3]], 3000).T
    first, second = (population.sumstats(population.z_scores(b, rng), 50_000) for b in effects)
    first.to_csv("first.tsv", sep="\t", index=False)
    swapped = {"effect_allele": "other_allele", "other_allele": "effect_allele"}
    turned = second.rename(columns=swapped).assign(z=-second["z"], eaf=1 - second["eaf"])
    turned[::-1].to_csv("second.tsv.gz", sep="\t", index=False)
    assert main(["correlate", "first.tsv", "second.tsv.gz", "--ld", "ld.bed", "-o", "out"]) == 0
    panel = sg.LDPanel.from_genotypes("ld.bed")
    model = sg.LDScoreRegression().fit([sg.SummaryData(x, panel) for x in (first, second)])
    pair = read("out/correlations.tsv").iloc[0]
    assert [pair["trait_1"], pair["trait_2"]] == ["first", "second"]
    assert pair["correlation"] == pytest.approx(model.correlation_[0, 1], abs=1e-4)
    assert pair["correlation"] == pytest.approx(-0.8, abs=3 * pair["se"]) and pair["upper"] < 0
