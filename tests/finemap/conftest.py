import numpy as np
import pytest
from bed_reader import open_bed


@pytest.fixture(scope="session")
def real_ld(shared):
    """The LD among rows of the 1000 Genomes panel, computed without the package."""
    with open_bed(shared / "data" / "1000G_eur_chr22.bed") as bed:
        dosages = bed.read(dtype="float64")
    dosages = np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages)
    return lambda rows: np.corrcoef(dosages[:, rows].T)


@pytest.fixture(scope="session")
def draw_locus():
    """z-scores for given effects, and the factor of their LD, which decays along the locus."""

    def draw(seed, size, effects, n_people=400, decay=0.9):
        rng = np.random.default_rng(seed)
        factor = rng.standard_normal((size, n_people))
        for j in range(1, size):
            factor[j] = decay * factor[j - 1] + np.sqrt(1 - decay**2) * factor[j]
        factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        signal = np.array(list(effects.values())) @ factor[list(effects)]
        return factor @ (signal + rng.standard_normal(n_people)), factor

    return draw
