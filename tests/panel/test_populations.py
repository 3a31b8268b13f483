import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import InputError, LDMismatchError, LDPanel
from sklearn_gwas.cli import main
from sklearn_gwas.data.populations import check_population, population_notes
from sklearn_gwas.io.genotypes import write_plink

NAMES, SIZE, P = ["AFR", "EAS", "EUR"], 60, 600


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Three populations at Fst = 0.1, with a sample file laid out as that of 1000 Genomes."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pool")
    ancestral = rng.uniform(0.2, 0.8, P)
    eaf = rng.beta(9 * ancestral, 9 * (1 - ancestral), (3, P)).clip(0.1, 0.9)
    group = rng.permutation(np.repeat(range(3), SIZE))
    variants = pd.DataFrame({"pos": 20_000 * np.arange(1, P + 1)}).assign(
        variant_id=".", chrom="1", effect_allele="A", other_allele="G"
    )
    people = pd.DataFrame({"person_id": [f"HG{i}" for i in range(3 * SIZE)]})
    bed = write_plink(folder / "pool", variants, people, rng.binomial(2, eaf[group]).T)
    rows = [f"HG{i}\t{NAMES[k]}{i % 2}\t{NAMES[k]}\tmale\n" for i, k in enumerate(group)]
    (folder / "all.panel").write_text("sample\tpop\tsuper_pop\tgender\t\t\n" + "".join(rows[::-1]))
    return bed, folder / "all.panel", dict(zip(NAMES, eaf, strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_the_population_that_fits_is_named(pool, tmp_path, name):
    bed, samples, eaf = pool
    panel = LDPanel.from_genotypes(bed, samples=samples).save(tmp_path / "panel")
    study = np.where(np.arange(P) % 2, eaf[name], 1 - eaf[name])[::-1]
    notes = " ".join(population_notes(panel, np.arange(P)[::-1], study))
    assert "pools 3 populations (AFR 33%, EAS 33%, EUR 33%)" in notes and f"fit {name}" in notes
    with pytest.raises(LDMismatchError, match=f"--population {name}"):
        check_population(panel, np.arange(P)[::-1], study)
    own = LDPanel.from_genotypes(bed, samples=samples, population=name.lower())
    assert own.n_samples == SIZE and own.populations is None
    assert np.corrcoef(own.variants["eaf"], eaf[name])[0, 1] > 0.95


def test_the_commands_notice_a_pool(pool, tmp_path, capsys):
    bed, samples, eaf = pool
    z = np.random.default_rng(0).normal(size=P)
    study = LDPanel.from_genotypes(bed).variants.assign(eaf=eaf["EUR"], z=z, n=10_000)
    study.to_csv(tmp_path / "study.csv", index=False)

    def run(*words):
        status = main([*map(str, words), "--samples", str(samples)])
        return status, capsys.readouterr().err

    assert "pools 3 populations" in run("panel", bed, "-o", tmp_path / "panel", "--ld-only")[1]
    check = "check", tmp_path / "study.csv", "--ld", bed
    status, message = run(*check)
    assert status == 1 and "--population EUR" in message
    assert run(*check, "--population", "EUR") == (0, "")
    assert run(*check, "--population", "all")[0] == 0


def test_a_pool_is_noticed_without_labels(pool):
    panel = LDPanel.from_genotypes(pool[0])
    assert panel.populations.sizes == [SIZE] * 3
    with pytest.raises(LDMismatchError, match=r"3 groups of different ancestry.*--samples"):
        check_population(panel, np.arange(P), pool[2]["EUR"])


def test_a_pool_is_allowed_if_meant_or_if_it_may_fit(pool):
    bed, samples, eaf = pool
    panel, rows = LDPanel.from_genotypes(bed, samples=samples), np.arange(P)
    assert "None of them" in check_population(panel, rows, sum(eaf.values()) / 3)[0]
    for unknown in (None, np.full(P, np.nan)):
        assert "too few allele frequencies" in check_population(panel, rows, unknown)[0]
    meant = LDPanel.from_genotypes(bed, samples=samples, population="all")
    assert "fit EUR" in check_population(meant, rows, eaf["EUR"])[0]
    assert check_population(LDPanel.from_genotypes(bed, in_sample=True), rows, eaf["EUR"]) == []


def test_one_population_gets_no_note(panel):
    assert population_notes(panel, np.arange(len(panel.variants)), panel.variants["eaf"]) == []


def test_choosing_populations(pool):
    bed, samples, _ = pool
    both = LDPanel.from_genotypes(bed, samples=samples, population="EUR0,EUR1,AFR")
    assert both.n_samples == 2 * SIZE
    with pytest.raises(InputError, match=r"There are: .*EUR"):
        LDPanel.from_genotypes(bed, samples=samples, population="European")
    with pytest.raises(InputError, match="--samples"):
        LDPanel.from_genotypes(bed, population="EUR")


def test_a_psam_file_names_the_populations_itself(pool, plink, tmp_path):
    plink("plink2", pool[0], "--make-pgen --out out")
    table = pd.read_csv(pool[1], sep="\t")[::-1][["sample", "super_pop", "pop"]]
    table.to_csv(tmp_path / "out.psam", sep="\t", index=False, header=["#IID", "SuperPop", "Pop"])
    assert LDPanel.from_genotypes(tmp_path / "out").populations.names == NAMES
    assert LDPanel.from_genotypes(tmp_path / "out", population="EUR").n_samples == SIZE
