import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sklearn_gwas import DataWarning, InputError, MetaAnalysis, meta_analyze
from sklearn_gwas.data.matching import match_variants
from sklearn_gwas.data.meta.overlap import optimal_weights, truncated_correlation
from tests.sumstats.studies import PALINDROMES, PLAIN, flip, make_panel, swap

VARIANTS = make_panel(100_000)


def overlapping(people, size=20_000, effect=0, seed=0):
    """A study for each range of people, counted in thousands."""
    rng, variants = np.random.default_rng(seed), VARIANTS[:: len(VARIANTS) // size]
    parts = rng.normal(effect, 1, (max(stop for _, stop in people), size))
    return [
        variants.assign(z=parts[a:b].sum(axis=0) / np.sqrt(b - a), n=1000.0 * (b - a))
        for a, b in people
    ]


@pytest.mark.parametrize("shared_people", [0, 2, 5, 9, 10])
def test_the_null_variance_is_one_at_any_overlap(shared_people):
    people = [(0, 10), (10 - shared_people, 20 - shared_people), (3, 7)]
    meta = MetaAnalysis().fit(overlapping(people, 100_000))
    assert meta.sumstats_["z"].var() == pytest.approx(1, abs=0.02)
    assert meta.correlation_[0, 1] == pytest.approx(shared_people / 10, abs=0.015)


def test_the_null_variance_is_one_whichever_studies_have_a_variant():
    studies = overlapping([(0, 10), (5, 15), (0, 3)], 100_000)
    studies = [study.sample(frac=0.6, random_state=k) for k, study in enumerate(studies)]
    table = meta_analyze(studies)
    assert set(table["variant_id"]) == set(pd.concat(studies)["variant_id"])
    np.testing.assert_allclose(table.groupby("n_studies")["z"].var(), 1, atol=0.02)


def test_the_truncation_is_that_of_a_simulation():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 400_000)
    seen = np.corrcoef(z[(np.abs(z) <= 1.96).all(axis=1)].T)[0, 1]
    assert truncated_correlation(0.5, 1.96) == pytest.approx(seen, abs=0.004)
    assert seen < 0.42


def test_the_weights_are_those_of_another_solver():
    shares = np.random.default_rng(1).random((8, 40)) < np.linspace(0.05, 0.6, 8)[:, None]
    n = shares.sum(axis=1) * np.linspace(2, 0.5, 8)
    correlation = np.corrcoef(np.c_[shares, -1.0 * shares])
    root = np.linalg.cholesky(correlation)
    expected = nnls(root.T, np.linalg.solve(root, np.sqrt(n)))[0]
    assert (expected == 0).any()
    np.testing.assert_allclose(
        optimal_weights(correlation, n), expected / expected.sum(), atol=1e-5
    )


def test_independent_studies_combine_as_one_study_of_all_their_people():
    *studies, pooled = overlapping([(0, 2), (2, 9), (0, 9)])
    table = meta_analyze(studies, correlation="independent")
    np.testing.assert_allclose(table["z"], pooled["z"], atol=1e-5)
    np.testing.assert_allclose(table["n"], 9_000, rtol=1e-6)


def test_the_effective_size_predicts_the_combined_signal():
    people, effect = [(0, 10), (5, 15)], 0.5
    meta = MetaAnalysis().fit(overlapping(people, 100_000))
    assert meta.n_effective_ == pytest.approx(20_000 / 1.5, rel=0.02)
    table = meta.transform(overlapping(people, effect=effect))
    assert table["z"].mean() == pytest.approx(effect * np.sqrt(table["n"][0] / 1000), rel=0.02)


def test_a_study_given_twice_adds_nothing():
    a, b = overlapping([(0, 10), (7, 12)])
    alone = meta_analyze([a, swap(a, True)])
    np.testing.assert_allclose(alone[["z", "n"]], a[["z", "n"]], rtol=1e-5)
    once, twice = meta_analyze([a, b[500:]]), meta_analyze([a, b[500:], a])
    np.testing.assert_allclose(twice[["z", "n"]], once[["z", "n"]], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("without", ["", "variant_id", "chrom pos", "other_allele"])
@pytest.mark.parametrize("first", [True, False])
def test_alleles_are_aligned_between_studies(without, first):
    a, b = overlapping([(0, 10), (7, 12)], 1_000)
    rng = np.random.default_rng(0)
    other = flip(swap(b, rng.random(1_000) < 0.5), rng.random(1_000) < 0.2)
    other = other.drop(columns=without.split()).sample(frac=1, random_state=0)
    table = meta_analyze([other, a] if first else [a, other], correlation="independent")
    expected = (a["z"] * 10**0.5 + b["z"] * 5**0.5) / 15**0.5
    found = match_variants(table, a).variants
    np.testing.assert_allclose(found["z"], expected, atol=1e-5)
    assert table["pos"].tolist() == a["pos"].tolist()
    assert table["variant_id"].tolist() == a["variant_id"].tolist()


def test_a_palindrome_of_unknown_strand_counts_in_one_study_only():
    a = make_panel(pairs=PLAIN + PALINDROMES).drop(columns="eaf").assign(z=1.0, n=100)
    b = flip(a, np.arange(len(a)) % 2 == 0)
    meta = MetaAnalysis("independent").fit({"a": a, "b": b})
    palindromic = (a["effect_allele"] + a["other_allele"]).isin(PALINDROMES)
    np.testing.assert_allclose(meta.sumstats_["z"], np.where(palindromic, 1, 2**0.5), rtol=1e-6)
    assert meta.dropped_.value_counts(["study", "reason"]).to_dict() == {
        ("b", "A/T or C/G of unknown strand"): palindromic.sum()
    }


def test_positions_of_two_builds_never_meet_in_the_result():
    a, b = overlapping([(0, 1), (1, 2)], 1_000)
    b = b.assign(pos=b["pos"] + 7_777)
    table = meta_analyze([a[10:], b], correlation="independent")
    assert len(table) == 1_000 and table["pos"].dropna().tolist() == a["pos"][10:].tolist()
    with pytest.raises(InputError, match=r"study 2: .*genome builds.*lift all"):
        meta_analyze([a, b.assign(variant_id=None)])


def test_opposite_effect_alleles_are_noticed():
    a, b = overlapping([(0, 10), (5, 15)])
    with pytest.raises(InputError, match=r"correlation of -0\.[45].*effect allele"):
        meta_analyze([a, b.assign(z=-b["z"])])
    a, b = overlapping([(0, 10), (10, 20)])
    signal = 8.0 * (np.arange(len(a)) < 10)
    with pytest.warns(DataWarning, match="opposite signs"):
        meta_analyze([a.assign(z=a["z"] + signal), b.assign(z=b["z"] - signal)])


def test_few_variants_give_a_warning_and_too_few_an_error():
    with pytest.warns(DataWarning, match="uncertain"):
        meta_analyze(overlapping([(0, 2), (1, 3)], 1_000))
    with pytest.raises(InputError, match=r"cannot be estimated.*independent"):
        meta_analyze(overlapping([(0, 2), (1, 3)], 50))


def test_it_behaves_as_an_estimator():
    studies = dict(zip("ab", overlapping([(0, 4), (3, 5)]), strict=True))
    before = {name: study.copy() for name, study in studies.items()}
    with pytest.raises(NotFittedError):
        MetaAnalysis().transform(studies)
    pipe = clone(make_pipeline(MetaAnalysis())).set_params(metaanalysis__threshold=1.5)
    table = pipe.fit_transform(studies)
    again = pickle.loads(pickle.dumps(pipe)).transform({"b": studies["b"], "a": studies["a"]})
    pd.testing.assert_frame_equal(again, table)
    assert table.attrs["weights"] == pipe[0].studies_["weight"].tolist()
    assert table.attrs["correlation"] == pipe[0].correlation_.tolist()
    assert all(studies[name].equals(before[name]) for name in studies)


def test_bad_input_is_refused():
    a, b = overlapping([(0, 2), (1, 3)], 1_000)
    for tables, options, cause in [
        (a, {}, "list or dict"),
        ([a], {}, "2 to 200"),
        ([a] * 201, {}, "2 to 200"),
        ([a, "b.gz"], {}, "study 2: .*read_sumstats"),
        ({"a": a, "b": b.assign(n=np.nan)}, {}, "b: .*no sample size"),
        ([a, b[b["z"].abs() > 2]], {}, "study 2: .*top hits"),
        ([a, b], {"correlation": "none"}, "one of"),
        ([a, b], {"correlation": np.eye(3)}, "2 × 2"),
        ([a, b], {"correlation": [[1, 2], [2, 1]]}, "2 × 2"),
        ([a, b], {"correlation": [[1], "x"]}, "2 × 2"),
        ([a, b], {"threshold": 0}, "threshold"),
    ]:
        with pytest.raises(InputError, match=cause):
            meta_analyze(tables, **options)
