"""A quick slice of the validation grid."""

import math

import numpy as np
import pytest

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.datasets import make_population

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_gwas.DataWarning")


@pytest.fixture(scope="module")
def measure():
    population = make_population(5_000, n_chromosomes=5, spacing_bp=6_000, random_state=0)
    panel = population.panel(300, random_state=1)

    def mean_fdp_and_power(scale, *, flipped=0.0, noise=1.0, level="variant", **options):
        rng, results = np.random.default_rng(0), []
        for _ in range(8):
            effects = rng.normal(0, scale, 5_000) * (rng.random(5_000) < 0.006)
            z = population.z_scores(effects, rng, noise) * np.sign(rng.random(5_000) - flipped)
            data = sg.SummaryData(population.sumstats(z, 400_000), panel, **options)
            model = sg.CITLasso(level=level, random_state=rng).fit(data)
            judged = model.get_support(), effects[data.variants["panel_index"]] != 0, model.groups_
            false = metrics.false_discovery_proportion(*judged, by_group=level == "group")
            results.append((false, metrics.power(*judged)))
        return np.mean(results, axis=0)

    return mean_fdp_and_power


@pytest.mark.parametrize(
    "study",
    [
        {"scale": 30},
        {"scale": 30, "level": "group"},
        {"scale": 10, "flipped": 0.01},
        {"scale": 10, "noise": 2.0},
    ],
    ids=str,
)
def test_the_fdr_holds_with_the_correction_and_fails_without(measure, study):
    fdr, power = measure(**study)
    assert fdr <= 0.1
    assert power > 0.45
    assert measure(**study, n_reference=math.inf)[0] > 0.2
