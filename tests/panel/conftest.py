import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import LDPanel
from sklearn_gwas.datasets.population import make_population
from sklearn_gwas.io.genotypes import write_plink


@dataclass(frozen=True)
class Cohort:
    """Genotypes on disk, with their LD as NumPy gives it."""

    bed: Path
    variants: pd.DataFrame
    people: pd.DataFrame
    dosages: np.ndarray
    ld: np.ndarray

    def write(self, prefix, rows=slice(None), people=slice(None), dosages=None):
        dosages = (self.dosages if dosages is None else dosages)[rows][:, people]
        return write_plink(prefix, self.variants.iloc[rows], self.people.iloc[people], dosages)

    def check(self, panel, atol=1e-6):
        """Every block of the panel has this cohort's LD, for the alleles that it names."""
        rows = pd.Index(self.variants["variant_id"]).get_indexer(panel.variants["variant_id"])
        own = self.variants.iloc[rows].reset_index(drop=True)
        assert (rows >= 0).all()
        assert own[["chrom", "pos"]].equals(panel.variants[["chrom", "pos"]])
        same = (own["effect_allele"] == panel.variants["effect_allele"]).to_numpy()
        assert (same | (own["other_allele"] == panel.variants["effect_allele"])).all()
        signs = np.where(same, 1, -1)
        for first, stop in panel.blocks[["first", "stop"]].to_numpy():
            block = np.arange(first, stop)
            truth = self.ld[np.ix_(rows[block], rows[block])] * np.outer(signs[block], signs[block])
            np.testing.assert_allclose(panel.ld(block), truth, atol=atol)


def make_cohort(folder, n_variants, n_people):
    population = make_population(n_variants, n_chromosomes=2, n_founders=100, random_state=1)
    dosages = population.genotypes(n_people, random_state=2).astype(float)
    varies = dosages.std(axis=1) > 0
    variants = population.variants[varies].drop(columns=["cm", "eaf"]).reset_index(drop=True)
    names = np.arange(n_people).astype(str)
    people = pd.DataFrame({"family_id": "f" + names, "person_id": "p" + names})
    bed = write_plink(folder / "cohort", variants, people, dosages[varies])
    return Cohort(bed, variants, people, dosages[varies], np.corrcoef(dosages[varies]))


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    """Two chromosomes of a few blocks each. The number of people does not fill the last byte."""
    return make_cohort(tmp_path_factory.mktemp("cohort"), 1_600, 103)


@pytest.fixture(scope="package")
def small(tmp_path_factory):
    """Two chromosomes of one block each."""
    return make_cohort(tmp_path_factory.mktemp("small"), 120, 103)


@pytest.fixture(scope="package")
def panel(cohort):
    return LDPanel.from_genotypes(cohort.bed)


@pytest.fixture
def plink(tmp_path):
    """Run ``plink1.9`` or ``plink2`` in the test's folder."""

    def run(program, bed, words):
        if shutil.which(program) is None:
            pytest.skip(f"needs {program}")
        source = ["--bfile", str(bed.with_suffix(""))] if bed else []
        command = [program, *source, *words.split(), "--memory", "640", "--threads", "1"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
