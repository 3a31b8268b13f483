import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

import sklearn_gwas as sg
from sklearn_gwas.datasets.population import make_population


@pytest.fixture(scope="session")
def peer_case(shared):
    """Loads one of the peers' cases, with the LD that it was computed from."""
    bed = open_bed(shared / "data" / "1000G_eur_chr22.bed")

    def load(name):
        case = dict(np.load(shared / "reference" / f"{name}.npz"))
        calls = bed.read(np.s_[:, case["variant_index"]], dtype="float64")
        calls = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)
        return case | {"ld": np.corrcoef(calls.T)}

    return load


@pytest.fixture(scope="session")
def population():
    return make_population(1_200, random_state=0)


@pytest.fixture(scope="session")
def exact_ld(population):
    return population.panel(blocks=1_200).ld(np.arange(1_200))


@pytest.fixture(scope="session")
def genes(population):
    """Twelve genes of 40 variants, with 60 between one and the next."""
    positions = population.variants["pos"].to_numpy()
    table = {"gene": list("ABCDEFGHIJKL"), "start": positions[30::100], "end": positions[69::100]}
    return pd.DataFrame(table).assign(chrom="1")


@pytest.fixture(scope="session")
def study(population):
    """A weak background everywhere and one strong effect in gene F, with a panel of 300."""
    effects = np.random.default_rng(0).normal(0, 0.3, 1_200)
    effects[530 + np.abs(population.variants["eaf"][530:570] - 0.5).argmin()] = 14
    sumstats = population.sumstats(population.z_scores(effects, 1), 200_000)
    return sg.SummaryData(sumstats, population.panel(300, blocks=250, random_state=2))
