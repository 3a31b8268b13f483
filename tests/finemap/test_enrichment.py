import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from scipy.stats import chi2_contingency
from scipy.stats.contingency import relative_risk

from sklearn_gwas import InputError, enrichment_table


def draw_causal(rng, log_odds, count):
    selected = np.zeros(len(log_odds), bool)
    selected[rng.choice(len(log_odds), count, replace=False, p=softmax(log_odds))] = True
    return selected


def test_a_selection_gives_the_relative_risk_and_the_g_test():
    inside = np.arange(1_000) < 100
    selected = np.isin(np.arange(1_000), np.r_[:12, 500:520])
    row = enrichment_table(selected, pd.DataFrame({"peak": inside})).iloc[0]
    risk = relative_risk(12, 100, 20, 900)
    g_test = chi2_contingency([[12, 88], [20, 880]], correction=False, lambda_="log-likelihood")
    assert row["fold"] == pytest.approx((12 / 32) / 0.1)
    assert np.exp(row["log_enrichment"]) == pytest.approx(risk.relative_risk)
    upper = np.exp(row["log_enrichment"] + 1.959964 * row["se"])
    assert upper == pytest.approx(risk.confidence_interval().high)
    assert row["p"] == pytest.approx(g_test.pvalue)


def test_a_continuous_annotation_is_estimated_for_each_standard_deviation():
    rng = np.random.default_rng(0)
    score = rng.standard_normal(40_000)
    annotations = pd.DataFrame({"score": 7 + 30 * score, "noise": rng.random(len(score))})
    table = enrichment_table(draw_causal(rng, 0.8 * score, 400), annotations)
    assert table["selected"].tolist() == [True, False]
    assert table["log_enrichment"][0] == pytest.approx(0.8, abs=0.15)
    assert table["se"][0] == pytest.approx(400**-0.5, rel=0.1)


def test_an_annotation_that_only_overlaps_a_real_one_is_not_selected():
    rng = np.random.default_rng(1)
    real = rng.random(50_000) < 0.1
    overlapping = np.where(rng.random(len(real)) < 0.6, real, rng.random(len(real)) < 0.1)
    annotations = pd.DataFrame({"overlapping": overlapping, "real": real, "copy": real})
    table = enrichment_table(draw_causal(rng, 1.5 * real, 600), annotations)
    assert (table["p"] < 1e-6).all()
    assert not table["selected"][0]
    assert table["selected"].sum() == 1
    assert table["joint_log_enrichment"].sum() == pytest.approx(1.5, abs=0.25)


def test_em_reaches_the_maximum_likelihood_and_its_curvature():
    rng = np.random.default_rng(2)
    inside = rng.random((800, 8)) < 0.2
    causal = (np.log(1 + 7 * inside) + rng.gumbel(size=inside.shape)).argmax(axis=1)
    # Each effect is known to lie on its causal variant or on one of two others.
    candidates = np.zeros(inside.shape)
    candidates[np.arange(800)[:, None], (causal[:, None] + [0, 1, 2]) % 8] = 1 / 3
    effects = sparse.block_diag([sparse.coo_array([row]) for row in candidates], "csr")
    values = inside.ravel()
    annotations = pd.DataFrame({"a": values})

    def loss(w):
        return 800 * logsumexp(w * values) - np.log(effects @ np.exp(w * values)).sum() + w * w / 50

    best = minimize(lambda w: loss(w[0]), [0.0]).x[0]
    curvature = (loss(best + 0.01) - 2 * loss(best) + loss(best - 0.01)) / 0.01**2
    row = enrichment_table(candidates.ravel(), annotations, effects=effects, threshold=0.01).iloc[0]
    assert row["joint_log_enrichment"] == pytest.approx(best, abs=0.01)
    assert row["joint_se"] == pytest.approx(curvature**-0.5, rel=0.02)
    assert row["log_enrichment"] < best - 0.5


def test_a_group_of_selected_variants_counts_once():
    annotations = pd.DataFrame({"peak": np.arange(1_000) < 20})
    selected = np.arange(1_000) < 10
    assert enrichment_table(selected, annotations)["p"][0] < 1e-10
    assert enrichment_table(selected, annotations, groups=np.arange(1_000) // 10)["p"][0] > 1e-3


def test_nothing_selected_and_constant_annotations_give_rows_without_estimates():
    annotations = pd.DataFrame({"base": 1, "peak": [0, 1, 0, 1]})
    assert enrichment_table(np.zeros(4, bool), annotations)["p"].isna().all()
    assert enrichment_table([0, 1, 0, 0], annotations)["p"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("probabilities", "values", "message"),
    [
        ([0, 1, 0], [0, 1], "one row for each"),
        ([0, 2], [0, 1], "between 0 and 1"),
        ([0, 1], ["x", "y"], "must hold numbers"),
        ([0, 1], [0, np.inf], "infinite"),
    ],
)
def test_bad_input_is_refused(probabilities, values, message):
    with pytest.raises(InputError, match=message):
        enrichment_table(probabilities, pd.DataFrame({"a": values}))
