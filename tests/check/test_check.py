import math

import numpy as np
import pytest
from bed_reader import open_bed

import sklearn_gwas as sg
from sklearn_gwas.data.check.leaks import LENGTHS, distant_exposure
from sklearn_gwas.data.inflation import strong_effects
from sklearn_gwas.datasets import Population, make_population

P, N = 3_000, 200_000


@pytest.fixture(scope="module")
def population():
    return make_population(P, n_chromosomes=3, random_state=0)


@pytest.fixture(scope="module")
def panel(population):
    return population.panel(500, random_state=1)


@pytest.fixture(scope="module")
def tight(population):
    """Variants with at least three close proxies, far from each other."""
    ld = population.panel(blocks=1_000).ld(np.arange(P))
    candidates = np.flatnonzero((ld**2 > 0.85).sum(axis=1) > 3)
    return candidates[np.unique(candidates // 250, return_index=True)[1]]


def scores(population, effects=(), seed=0, noise=1.0):
    dense = np.zeros(P)
    dense[list(dict(effects))] = list(dict(effects).values())
    return population.z_scores(dense, seed, noise)


def checked(population, panel, z, n=N, **options):
    return sg.SummaryData(population.sumstats(z, N).assign(n=n), panel, **options)


def test_clean_data_are_left_alone(population, panel, tight):
    for seed in range(4):
        data = checked(population, panel, scores(population, dict.fromkeys(tight, 15), seed))
        assert len(data.report.changed) <= P / 1_000
        assert not data.report.warnings
        assert data.report.verdict.startswith("The panel fits the study (")


def test_a_flipped_lead_is_mended_and_named(population, panel, tight):
    z = scores(population, {tight[2]: 12})
    lead = np.abs(z).argmax()
    z[lead] *= -1
    name = population.variants["variant_id"][lead]
    with pytest.warns(sg.DataWarning, match=f"lead variants: {name} "):
        data = checked(population, panel, z)
    row = data.report.changed.query("variant_id == @name")
    assert row["action"].str.contains("flipped").all()
    assert data.z[row.index] == -z[lead]


def test_an_outlier_is_set_aside_and_never_selected(population, panel, tight):
    z = scores(population, dict.fromkeys(tight[1:], 9))
    z[tight[0]] = 14
    with pytest.warns(sg.DataWarning, match="set aside"):
        data = checked(population, panel, z)
    aside = data.variants["panel_index"] == tight[0]
    assert not data.usable[aside].any()
    assert sg.CITLasso(random_state=0).fit(data).qvalues_[aside] == 1


def test_two_real_opposite_effects_in_ld_are_left_alone(population, panel):
    ld = population.panel(blocks=1_000).ld(np.arange(1_000))
    pairs = np.argwhere(np.triu((ld > 0.4) & (ld < 0.8)))
    for seed, (a, b) in enumerate(pairs[:: len(pairs) // 8]):
        data = checked(population, panel, scores(population, {a: 12, b: -12}, seed))
        assert not data.variants["panel_index"][data.report.changed.index].isin([a, b]).any()


def test_the_flip_that_susier_finds_is_found(shared):
    case = np.load(shared / "reference" / "susie" / "sim_1causal_flipped.npz")
    dosages = open_bed(shared / "data" / "1000G_eur_chr22.bed").read()[:, case["variant_index"]]
    ld = np.corrcoef(np.where(np.isnan(dosages), np.nanmean(dosages, axis=0), dosages).T)
    data = sg.SummaryData.from_arrays(case["z"], ld, float(case["n"]))
    assert list(data.report.changed.index) == [case["flipped_index"]]
    assert case["kriging01_loglr"].argmax() == case["flipped_index"]
    assert np.corrcoef(data.expected_z, case["kriging01_mean"])[0, 1] > 0.85


def test_phi_follows_the_signal_and_the_panel(population, panel, tight):
    z = scores(population, {tight[1]: 40})
    data = checked(population, panel, z)
    lead = np.abs(data.z).argmax()
    assert data.phi[lead] == pytest.approx(1 + 40**2 / 500, rel=0.3)
    assert np.median(data.phi[data.variants["chrom"] == "3"]) < 1.02
    assert data.report.blocks["phi"].idxmax() == data.variants["block"][lead]
    assert checked(population, panel, z, n_reference=math.inf).phi.max() == 1
    exact = population.panel(blocks=1_000)
    assert checked(population, exact, z, n_reference=None).phi.max() < 1.01


def test_strong_effects_are_least_squares(population):
    ld = population.panel(blocks=1_000).ld(np.arange(1_000))
    z = scores(population, {100: 20, 130: -15, 700: 12})[:1_000]
    fit = strong_effects(z, ld.__getitem__, 400, threshold=4.5)
    expected = np.linalg.solve(ld[np.ix_(fit.indices, fit.indices)], z[fit.indices])
    np.testing.assert_allclose(fit.effects, expected, rtol=1e-6)
    assert fit.inflation == pytest.approx(1 + expected @ z[fit.indices] / 400, rel=0.02)


def test_distant_exposure_is_the_plain_sum():
    rng = np.random.default_rng(0)
    places, gains = np.sort(rng.uniform(0, 5e6, 200)), rng.random(200) * (rng.random(200) < 0.2)
    low, high = places[::10] - 3e5, places[9::10] + 3e5
    distant = (places < low.repeat(10)[:, None]) | (places > high.repeat(10)[:, None])
    expected = (np.exp(-np.abs(places[:, None] - places) / LENGTHS[:, None]) * distant) @ gains
    found = distant_exposure(places, gains, np.arange(0, 200, 10), low, high)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-9)


def test_confounding_is_corrected_and_polygenic_signal_is_not(population, panel):
    inflated = checked(population, panel, scores(population, noise=1.6)).report
    assert inflated.confounding == pytest.approx(1.6, abs=0.3)
    assert inflated.lambda_gc == pytest.approx(1.6, abs=0.3)
    effects = np.random.default_rng(0).normal(0, 0.4, P)
    polygenic = checked(population, panel, population.z_scores(effects, 0)).report
    assert polygenic.lambda_gc > 1.6
    assert polygenic.confounding < 1.15


def test_severe_inflation_is_said_aloud(population, panel):
    with pytest.warns(sg.DataWarning, match="mixed model"):
        report = checked(population, panel, scores(population, noise=3)).report
    assert report.confounding == pytest.approx(3, abs=0.7)


def test_variants_of_far_fewer_people_are_set_aside(population, panel, tight):
    share = np.where(np.arange(P) % 10 == 0, 0.2, 1.0)
    z = np.sqrt(share) * scores(population, {tight[1]: 25})
    z += np.sqrt(1 - share) * scores(population, seed=1)
    data = checked(population, panel, z, n=N * share)
    assert np.array_equal(data.usable, data.variants["n"] == N)


def test_an_excluded_region_is_never_selected(population, panel, tight):
    z = scores(population, dict.fromkeys(tight, 10))
    chroms = [
        set(sg.CITLasso(random_state=0).fit(data).select()["chrom"])
        for data in (checked(population, panel, z), checked(population, panel, z, exclude="chr2"))
    ]
    assert chroms == [{"1", "2", "3"}, {"1", "3"}]


@pytest.mark.filterwarnings("ignore:The top signal")
def test_findings_beside_a_dropped_variant_are_flagged(population, tight):
    z, kept = scores(population, dict.fromkeys(tight, 12)), np.arange(P) != tight[3]
    panel = Population(population.founders[kept], population.variants[kept]).panel(
        500, random_state=0
    )
    selected = sg.CITLasso(random_state=0).fit(checked(population, panel, z)).select()
    lost = population.variants.iloc[tight[3]]
    flagged = selected.dropna(subset="beside_dropped")
    assert set(flagged["beside_dropped"]) == {lost["variant_id"]}
    assert (flagged["pos"] - lost["pos"]).abs().max() <= 100_000


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (np.square, "r²"),
        (lambda ld: ld[::-1, ::-1], "another order"),
        (lambda ld: ld * np.outer(*[np.resize([1, -1, -1], len(ld))] * 2), "different alleles"),
    ],
)
def test_ld_that_cannot_be_rescued_is_refused_with_its_cause(population, panel, spoil, cause):
    z, ld = scores(population, {300: 8})[:1_000], panel.ld(np.arange(1_000))
    with pytest.raises(sg.LDMismatchError, match=cause):
        sg.SummaryData.from_arrays(z, spoil(ld), N, n_reference=500)


def test_a_wrong_ancestry_is_refused(population, panel):
    """In the study's own ancestry, the panel's tight LD is loose."""
    other = Population(population.founders, population.variants, tract_cm=0.003)
    with pytest.raises(sg.LDMismatchError, match="ancestry"):
        checked(population, panel, scores(other))


def test_a_small_panel_given_as_exact_asks_for_its_size(population):
    ld = population.panel(100, random_state=0).ld(np.arange(600))
    with pytest.raises(sg.LDMismatchError, match="n_reference"):
        sg.SummaryData.from_arrays(scores(population, {300: 8})[:600], ld, N)


@pytest.mark.parametrize(
    ("z", "ld", "message"),
    [
        ([1, np.nan], np.eye(2), "NaN"),
        ([1, 2], np.eye(3), "2 variants, but ld has 3"),
        ([1, 2], np.ones((2, 3)), "square"),
        ([1, 2], 2 * np.eye(2), "correlations"),
        ([1, 2], [[1, 0.5], [0, 1]], "symmetric"),
    ],
)
def test_bad_arrays_are_refused(z, ld, message):
    with pytest.raises(sg.InputError, match=message):
        sg.SummaryData.from_arrays(z, ld, 1_000)
