import math

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_gwas import SparsePro, SummaryData, SuSiE

CASES = ["sim_1causal", "sim_4causal", "height_rs4303813", "height_rs9614670"]


def load(shared, real_ld, program, case):
    answer = np.load(shared / "reference" / program / f"{case}.npz")
    ld = real_ld(answer["variant_index"])
    return SummaryData.from_arrays(answer["z"], ld, int(answer["n"]), n_reference=math.inf), answer


def our_sets(model, data):
    members = model.select().groupby("set")["variant_id"]
    return {frozenset(pd.Index(data.variants["variant_id"]).get_indexer(ids)) for _, ids in members}


def numbered_sets(numbers):
    return {frozenset(np.flatnonzero(numbers == k)) for k in range(numbers.max() + 1)}


@pytest.mark.parametrize("case", CASES)
def test_susie_gives_susiers_answers(shared, real_ld, case):
    data, answer = load(shared, real_ld, "susie", case)
    np.testing.assert_allclose(SuSiE().fit(data).pip_, answer["pip_default_tol"], atol=1e-3)
    model = SuSiE(tol=1e-8, max_iter=2000).fit(data)
    np.testing.assert_allclose(model.pip_, answer["pip"], atol=1e-5)
    assert our_sets(model, data) == {frozenset(np.flatnonzero(row)) for row in answer["cs_member"]}
    np.testing.assert_allclose(
        np.sort(model.sets_["purity"]), np.sort(answer["cs_min_abs_corr"]), atol=1e-5
    )
    np.testing.assert_allclose(
        np.sort(model.sets_["log_bayes_factor"]), np.sort(answer["lbf"][answer["cs_effect"]]), 1e-3
    )
    np.testing.assert_allclose(model.coef_, (answer["alpha"] * answer["mu"]).sum(0), atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_sparsepro_gives_the_authors_answers(shared, real_ld, case):
    data, answer = load(shared, real_ld, "sparsepro", case)
    model = SparsePro().fit(data)
    np.testing.assert_allclose(model.pip_, answer["pip"], atol=0.005)
    np.testing.assert_allclose(SparsePro(5).fit(data).pip_, answer["pip_k5"], atol=0.005)
    assert model.windows_["n_effects"].item() == answer["K"]
    assert model.windows_["heritability"].item() == pytest.approx(answer["h2"], rel=0.002)
    np.testing.assert_allclose(
        model.coef_, (answer["gamma"] * answer["beta_mu"]).sum(axis=1), atol=1e-4
    )
    # Their program trims a set even if it then holds less than 95%. The others are ours too.
    inclusion, theirs = model.effects_[0].inclusion.max(axis=0), numbered_sets(answer["cs"])
    ours = our_sets(model, data)
    assert all(any(members <= each for members in theirs) for each in ours)
    assert all(members in ours or inclusion[list(members)].sum() < 0.95 for members in theirs)


def test_annotations_give_the_authors_enrichment_and_pips(shared, real_ld):
    answer = np.load(shared / "reference" / "sparsepro" / "annotated.npz")
    data = SummaryData.from_arrays(
        answer["z"].ravel(),
        [real_ld(rows) for rows in answer["variant_index"]],
        int(answer["n"]),
        n_reference=math.inf,
        annotations=pd.DataFrame(answer["annotations"].reshape(-1, 3), columns=list("abc")),
    )
    model = SparsePro(5, annotation_threshold=1e-5).fit(data)
    table = model.enrichment_
    np.testing.assert_allclose(model.plain_pip_, answer["pip"].ravel(), atol=0.01)
    np.testing.assert_allclose(table["log_enrichment"], answer["w_marginal"], atol=0.01)
    np.testing.assert_allclose(table["se"], answer["w_marginal_se"], atol=0.006)
    assert np.flatnonzero(table["selected"]).tolist() == answer["selected"].tolist()
    assert table["joint_log_enrichment"][0] == pytest.approx(answer["w_selected"][0], abs=0.01)
    # Their ELBO has π in place of log π, which at one of the 50 loci stops them a sweep early.
    gaps = np.abs(model.pip_.reshape(50, -1) - answer["pip_selected"]).max(axis=1)
    [locus] = np.flatnonzero(gaps > 0.005)
    rows = np.arange(len(data.z)).reshape(50, -1)[locus]
    weights = np.exp(answer["w_selected"] * answer["annotations"][locus, :, 0])
    shorter = SparsePro(5, max_iter=model.windows_["n_iter"][locus] - 1)
    alone = SummaryData.from_arrays(data.z[rows], data.panel.ld(rows), data.n, n_reference=math.inf)
    with pytest.warns(ConvergenceWarning):
        shorter.fit(alone, prior_weights=weights)
    np.testing.assert_allclose(shorter.pip_, answer["pip_selected"][locus], atol=0.001)
