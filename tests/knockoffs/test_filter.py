import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sklearn_gwas as sg
from sklearn_gwas.knockoffs.importances import Entries, Importances
from tests.knockoffs.problems import copies, seeds

P = 120
targets = st.sampled_from([0.1, 0.2, 0.5])


@pytest.fixture(scope="module")
def data():
    return sg.SummaryData.from_arrays(np.zeros(P), np.eye(P), 1_000)


def generated(data, seed, m, n_draws=1):
    """Importances of shape (draws, copies, p), of which a third favour the original."""
    rng = np.random.default_rng(seed)
    values = rng.exponential(size=(n_draws, m + 1, P))
    values[:, 0, : P // 3] += rng.exponential(6, P // 3)
    groups = np.unique(np.sort(rng.integers(P, size=P)), return_inverse=True)[1]
    draw, variant = np.divmod(np.arange(n_draws * P), P)
    entries = Entries(draw, variant, values[draw, :, variant])
    return values, Importances(entries, groups, n_draws, 0, data, data)


def statistics(values):
    ranked = np.sort(values, axis=0)
    return values.argmax(axis=0), ranked[-1] - np.median(ranked[:-1], axis=0)


def threshold_filter(values, groups, fdr, n_decoy_ranks):
    """The filter by its definition: the smallest threshold whose estimate passes."""
    kappa, tau = statistics(values)
    trailing = (values < values[0]).sum(axis=0) < n_decoy_ranks
    for t in np.sort(tau):
        above = tau >= t
        false = (np.bincount(groups[above]).max() + (trailing & above).sum()) / n_decoy_ranks
        if false <= (fdr + 1e-12) * (above & (kappa == 0)).sum():
            return above & (kappa == 0), false
    return np.zeros(len(tau), bool), np.inf


def by_group(values, groups):
    return values @ (groups[:, None] == np.arange(groups.max() + 1))


@given(seed=seeds, m=copies, fdr=targets, decoys=st.sampled_from(["all", "trailing"]))
def test_qvalues_agree_with_the_threshold(data, seed, m, fdr, decoys):
    (values,), importances = generated(data, seed, m)
    fitted = sg.KnockoffFilter(fdr, decoys=decoys).fit(importances)
    ranks = 4 if (m, decoys) == (5, "trailing") else m
    expected = threshold_filter(values, importances.groups, fdr, ranks)[0]
    assert np.array_equal(fitted.get_support(), expected)
    assert np.array_equal(fitted.qvalues_ <= fdr + 1e-12, expected)
    kappa, tau = statistics(values)
    assert np.array_equal(fitted.kappa_[0], kappa)
    np.testing.assert_allclose(fitted.tau_[0], tau)
    np.testing.assert_allclose(fitted.w_, tau * (kappa == 0))


@given(seed=seeds, m=copies, fdr=targets)
def test_the_group_filter_sums_importances_and_selects_whole_groups(data, seed, m, fdr):
    (values,), importances = generated(data, seed, m)
    groups = importances.groups
    expected = threshold_filter(by_group(values, groups), np.arange(groups.max() + 1), fdr, m)[0]
    fitted = sg.KnockoffFilter(fdr, "group", decoys="all").fit(importances)
    assert np.array_equal(fitted.get_support(), expected[groups])


@given(seed=seeds, n_draws=st.sampled_from([3, 4, 11]), fdr=targets)
def test_a_majority_of_the_draws_selects(data, seed, n_draws, fdr):
    values, importances = generated(data, seed, 2, n_draws)
    share = np.mean([threshold_filter(v, importances.groups, fdr, 2)[0] for v in values], axis=0)
    fitted = sg.KnockoffFilter(fdr).fit(importances)
    np.testing.assert_allclose(fitted.frequency_, share)
    assert np.array_equal(fitted.get_support(), share > 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_aggregated_by_evalues(data, seed):
    values, importances = generated(data, seed, 5, 5)
    groups, size = importances.groups, importances.groups.max() + 1
    draws = [threshold_filter(by_group(v, groups), np.arange(size), 0.1, 5) for v in values]
    e = np.mean([size * selected / false for selected, false in draws], axis=0)
    ordered = np.sort(e)[::-1]
    count = np.flatnonzero(ordered >= size / (0.2 * np.arange(1, size + 1))).max()
    fitted = sg.KnockoffFilter(0.05, "group", decoys="all").fit(importances)
    assert np.array_equal(fitted.get_support(fdr=0.2), (e >= ordered[count])[groups])


@pytest.mark.parametrize("level", ["variant", "group"])
def test_ties_do_not_favour_the_original(data, level):
    entries = Entries(np.zeros(P, int), np.arange(P), np.tile([1.0, 1, 1, 0, 0, 0], (P, 1)))
    fitted = sg.KnockoffFilter(level=level).fit(
        Importances(entries, np.arange(P), 1, 0, data, data)
    )
    assert np.bincount(fitted.kappa_[0]) == pytest.approx([P / 3] * 3, abs=15)


def test_no_discovery_is_a_result_that_says_why(data, study):
    empty = sg.CITLasso(random_state=0).fit(data).select()
    assert empty.empty
    assert "at least 3 independent signals" in empty.attrs["note"]
    assert list(empty) == list(sg.CITLasso(n_draws=1).fit(study.data).select())


def test_sets_loci_and_purity_describe_the_selection(study):
    data = study.data
    model = sg.CITLasso(level="group", random_state=0).fit(data)
    selected = model.select()
    assert selected["set_size"].max() > 2
    for _, members in selected.groupby("set"):
        ld = data.panel.ld(data.variants["panel_index"][members.index].to_numpy())
        assert len(set(model.groups_[members.index])) == 1
        assert set(members["set_size"]) == {len(members)}
        np.testing.assert_allclose(members["purity"], (ld**2).min(), atol=1e-5)
    assert np.array_equal(np.diff(selected["locus"]), np.diff(selected["pos"]) >= 1e6)
    assert list(model.transform(data).variants["variant_id"]) == list(selected["variant_id"])
