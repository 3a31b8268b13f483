import pandas as pd
import pytest

from sklearn_gwas.cli import main
from sklearn_gwas.datasets import make_population, make_study
from sklearn_gwas.io.plink import write_plink
from sklearn_gwas.io.writing import write_table


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder with genotypes ``ld.bed``, the saved ``panel``, and the traits a, b and c."""
    folder = tmp_path_factory.mktemp("study")
    population = make_population(1_500, spacing_bp=15_000, n_founders=150, random_state=0)
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(400)]})
    write_plink(folder / "ld", population.variants, people, population.genotypes(400, 0))
    for seed, name in enumerate("abc"):
        study = make_study(population, n_causal=20, effect_size=8, random_state=seed)
        table = study.sumstats.sample(frac=1 - seed / 10, random_state=seed)
        write_table(table, folder / f"{name}.tsv.gz")
    assert main(["panel", str(folder / "ld.bed"), "-o", str(folder / "panel")]) == 0
    return folder


@pytest.fixture(scope="session")
def select_words(files):
    """The arguments that select on some of the traits."""

    def words(traits, out, *more):
        paths = [files / f"{name}.tsv.gz" for name in traits]
        return list(map(str, ["select", *paths, "--ld", files / "panel", "-o", out, *more]))

    return words


@pytest.fixture(scope="session")
def expected(select_words, tmp_path_factory):
    """Each trait's ``selected.tsv`` from a run of its own."""
    tables = {}
    for name in "abc":
        out = tmp_path_factory.mktemp(name)
        assert main(select_words(name, out, "--jobs", 1)) == 0
        tables[name] = (out / "selected.tsv").read_text()
        assert tables[name].count("\n") > 10
    return tables
