import numpy as np
import pytest

import sklearn_gwas as sg
from sklearn_gwas import metrics
from sklearn_gwas.datasets import make_population, make_regions_study

SELECTED = np.array([1, 1, 0, 1, 1, 0, 0], bool)
CAUSAL = np.array([1, 0, 0, 0, 0, 1, 1], bool)
GROUPS = np.array([5, 5, 5, 2, 2, 7, 9])


def test_the_metrics_of_a_small_example():
    assert metrics.precision(SELECTED, CAUSAL) == 1 / 4
    assert metrics.recall(SELECTED, CAUSAL) == metrics.power(SELECTED, CAUSAL, GROUPS) == 1 / 3
    assert metrics.false_discovery_proportion(SELECTED, CAUSAL) == 3 / 4
    assert metrics.false_discovery_proportion(SELECTED, CAUSAL, GROUPS) == 1 / 2
    assert metrics.false_discovery_proportion(SELECTED, CAUSAL, [0, 0, 0, 0, 1, 2, 3]) == 1 / 4
    assert metrics.false_discovery_proportion(SELECTED, CAUSAL, GROUPS, by_group=True) == 1 / 2
    assert metrics.false_discovery_proportion(np.zeros(7, bool), CAUSAL, GROUPS) == 0
    assert list(metrics.size(SELECTED, [0, 1, 1, 0, 0, 2, 3])) == [3, 1]


def test_purity_is_the_smallest_r2_also_for_sets_that_interleave():
    ld = 0.8 ** np.abs(np.subtract.outer(np.arange(7), np.arange(7)))
    data = sg.SummaryData.from_arrays(np.zeros(7), ld, 1_000)
    found = metrics.purity(SELECTED, [0, 1, 1, 0, 0, 2, 3], data)
    np.testing.assert_allclose(found, [0.8**8, 1], rtol=1e-5)


def test_indices_are_not_taken_for_masks():
    with pytest.raises(sg.InputError, match="boolean masks"):
        metrics.precision(np.flatnonzero(SELECTED), CAUSAL)


def test_citlasso_beats_marginal_testing_in_the_papers_simulation():
    """A genetic variance of 0.4 is the paper's 1.2 against noise of standard deviation 3."""
    population = make_population(3_000, spacing_bp=4_400, random_state=0)
    study = make_regions_study(
        population, n_regions=100, n_reference=1_000, genetic_variance=0.4, random_state=0
    )
    data, causal = study.data, study.causal
    assert len(data.panel.blocks) == 100
    assert data.variants["chrom"][causal].nunique() == causal.sum() == 50
    assert data.z[causal].mean() == pytest.approx(np.sqrt(10_000 * 0.4 / 3.4 / 50), rel=0.08)
    ours, marginal = (
        sg.CITLasso(random_state=0).fit(data).get_support(),
        metrics.marginal_sets(data),
    )
    assert metrics.precision(ours, causal) > metrics.precision(marginal[0], causal)
    assert metrics.recall(ours, causal) > metrics.recall(marginal[0], causal)
