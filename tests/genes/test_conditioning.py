import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.pipeline import make_pipeline

import sklearn_gwas as sg
from sklearn_gwas.datasets.gene_regions import make_gene_region
from sklearn_gwas.finemap.engine import fit_single_effects
from sklearn_gwas.genes.background import taucor
from sklearn_gwas.genes.statistics import gene_log_p


def conditioned(step, z, ld, gene, n=100_000, n_reference=math.inf):
    """The consecutive variants ``gene`` after one step, with all the others as their flanks."""
    variants = pd.DataFrame({"chrom": "1", "pos": np.arange(len(z)) + 1})
    data = sg.SummaryData.from_arrays(z, ld, n, n_reference=n_reference, variants=variants)
    genes = pd.DataFrame({"gene": ["g"], "chrom": "1", "start": gene[0] + 1, "end": gene[-1] + 1})
    return make_pipeline(sg.GeneRegions(genes), step).fit_transform(data).gene("g")


@pytest.mark.parametrize(
    "name", ["small", "large", "no_background", "gene_signal", "height_rs9614670"]
)
def test_the_published_method_matches_its_authors(name, peer_case):
    case, step = peer_case(f"taucor/{name}"), sg.TauCOR()
    given = case["z"], case["ld"], case["gene_index"], int(case["n"])
    gene = conditioned(step, *given)
    for tau, covariance in (step.tau_[0], gene.covariance), taucor(*given, n_reference=math.inf):
        assert tau == pytest.approx(case["tau_eps"], rel=1e-6, abs=1e-9)
        np.testing.assert_allclose(covariance, case["corrected_eps"], rtol=1e-5, atol=1e-8)
    np.testing.assert_array_equal(gene.z, case["z"][case["gene_index"]])
    assert step.heritability_ == pytest.approx(step.tau_ * len(case["region_index"]) / case["n"])


def test_tau_maximises_the_likelihood_within_its_bounds(exact_ld):
    ld, gene = exact_ld[:600:4, :600:4], np.arange(70, 80)
    z = make_gene_region(ld, gene, n_causal=140, people_per_variant=2, random_state=0).z[0]
    flanks = np.delete(np.arange(150), gene)
    u = ld[np.ix_(flanks, flanks)]

    def deviance(tau):
        return -stats.multivariate_normal.logpdf(z[flanks], cov=tau * u @ u + u)

    best = optimize.minimize_scalar(deviance, bounds=(0, 10)).x
    assert taucor(z, ld, gene, 1e5)[0] == pytest.approx(best, rel=1e-3)
    assert taucor(z, ld, gene, 14)[0] == pytest.approx(14 / 140)


@pytest.mark.parametrize("tau", [0, 0.1, 1])
@pytest.mark.parametrize("n_genomes", [None, 300])
def test_tau_is_recovered(tau, n_genomes, population):
    rng, gene = np.random.default_rng(0), np.arange(600, 610)
    ld = population.panel(n_genomes, blocks=1_200, random_state=0).ld(np.arange(1_200))
    draws = [population.z_scores(rng.normal(0, tau**0.5, 1_200), rng) for _ in range(6)]
    found = [taucor(z, ld, gene, 1e5, n_reference=n_genomes)[0] for z in draws]
    assert np.mean(found) == pytest.approx(tau, rel=0.25, abs=0.01)


def test_tau_stays_far_from_the_bound_that_the_published_one_reaches(peer_case):
    case = peer_case("taucor/height_rs9614670")
    assert case["tau_eps"] == pytest.approx(case["n"] / case["rank_eps"])
    assert 0 < taucor(case["z"], case["ld"], case["gene_index"], 4e5, n_reference=378)[0] < 2


@given(st.integers(0, 999), st.sampled_from([None, 500, math.inf]))
def test_taucor_never_lowers_a_burden_or_skat_p_value(exact_ld, population, seed, n_reference):
    rows, gene = slice(seed, seed + 120), np.arange(50, 70)
    ld, eaf = exact_ld[rows, rows], population.variants["eaf"].to_numpy()[rows][gene]
    z = make_gene_region(ld, gene, rho=0.3, people_per_variant=1, random_state=seed).z[0]
    covariance = taucor(z, ld, gene, 1e5, n_reference=n_reference)[1]
    for test in "burden", "skat":
        before, after = (
            gene_log_p(z[gene], matrix, test, eaf=eaf, n_reference=n_reference)
            for matrix in (ld[50:70, 50:70], covariance)
        )
        assert after >= before - 1e-7


@pytest.mark.parametrize("step", [sg.TauCOR(), sg.FineMapCOR(), sg.COJO(), sg.PolygenePruning()])
def test_quiet_flanks_change_nothing(step, exact_ld):
    ld, gene = exact_ld[:200, :200], np.arange(90, 110)
    z = 0.5 * make_gene_region(ld, gene, heritability=0, random_state=0).z[0]
    found = conditioned(step, z, ld, gene)
    assert getattr(step, "tau_", [0]) == [0]
    np.testing.assert_array_equal(found.z, z[gene])
    np.testing.assert_allclose(found.covariance, ld[90:110, 90:110], atol=1e-12)


def chain(size, r=0.8):
    return r ** np.abs(np.arange(size)[:, None] - np.arange(size))


def test_cojo_conditions_on_the_causal_variants():
    ld, gene, causal = chain(60), np.arange(25, 35), [10, 22, 37]
    z = (
        ld[:, causal] @ [12, -15, 18]
        + make_gene_region(ld, gene, heritability=0, random_state=0).z[0]
    )
    step = sg.COJO()
    found = conditioned(step, z, ld, gene)
    assert (step.conditioned_on_["pos"] - 1).tolist() == causal
    cross = ld[gene][:, causal]
    slopes = cross @ np.linalg.inv(ld[causal][:, causal])
    np.testing.assert_allclose(found.z, z[gene] - slopes @ z[causal])
    np.testing.assert_allclose(found.covariance, ld[gene][:, gene] - slopes @ cross.T)
    conditioned(step.set_params(max_variants=1), z, ld, gene)
    assert step.conditioned_on_["pos"].tolist() == [38]


def test_cojo_drops_a_first_choice_that_only_tagged_two_others():
    ld = np.eye(4)
    ld[1, [0, 2]] = ld[[0, 2], 1] = 0.6
    step = sg.COJO()
    conditioned(step, ld @ [20, 0, 20, 0], ld, [3])
    assert step.conditioned_on_["pos"].tolist() == [1, 3]


def test_cojo_never_selects_a_collinear_set(exact_ld):
    """LD that was cut to a band contradicts z, which invites ever closer proxies."""
    away = np.abs(np.arange(400)[:, None] - np.arange(400))
    ld, step = exact_ld[250:650, 250:650], sg.COJO(max_variants=200)
    banded = ld * (away < 60)
    conditioned(step, 15 * ld[(ld**2).sum(axis=1).argmax()], banded, np.arange(5))
    chosen = step.conditioned_on_["pos"].to_numpy(int) - 1
    assert len(chosen) > 1
    assert np.diag(np.linalg.inv(banded[np.ix_(chosen, chosen)])).max() <= 10


def test_pruning_drops_the_echoes_of_stronger_variants():
    ld, gene, step = chain(30, 0.9), np.arange(10, 20), sg.PolygenePruning()
    assert conditioned(step, 9 * ld[9], ld, gene).variants["pos"].tolist() == list(range(14, 21))
    assert step.pruned_["pos"].tolist() == [11, 12, 13]  # 0.9⁶ > 0.5 > 0.9⁸
    assert len(conditioned(step, 9 * ld[11], ld, gene).z) == 10


@pytest.mark.parametrize("n_reference", [math.inf, 500])
def test_fine_mapping_removes_an_effect_only_if_it_is_outside(n_reference):
    ld, gene = chain(200, 0.9), np.arange(100, 110)
    noise = make_gene_region(ld, gene, heritability=0, random_state=0).z[0]

    def log_p(step, causal):
        found = conditioned(step, 12 * ld[causal] + noise, ld, gene, n_reference=n_reference)
        return gene_log_p(found.z, found.covariance, "skat")

    assert log_p(sg.FineMapCOR(), 99) > math.log(0.01) > 0.5 * log_p(sg.TauCOR(), 99)
    assert log_p(sg.FineMapCOR(), 100) < math.log(1e-15)


def test_doubt_about_an_effects_place_is_added_to_the_covariance():
    ld, gene = chain(40, 0.95), np.arange(20, 25)
    z = 0.9 * 7 * (ld[16] + ld[17]) / 2
    step = sg.FineMapCOR(1, gene_prior=5 / 40)
    found = conditioned(step, z, ld, gene)
    fit = fit_single_effects(z, ld, 1, tol=0.01)
    diagonal, means = fit.covariance_parts()
    cross = ld[gene] * ~np.isin(np.arange(40), gene)
    added = cross @ (np.diag(diagonal) - means.T @ means) @ cross.T
    np.testing.assert_allclose(found.z, z[gene] - cross @ fit.mean, atol=0.01)
    np.testing.assert_allclose(found.covariance, ld[gene][:, gene] + added, atol=0.03)
    assert added.min() > 0.3


def test_the_simulator_follows_the_paper():
    ld, gene = chain(50), np.arange(20, 30)
    drawn = make_gene_region(
        ld, gene, rho=0.3, people_per_variant=2, n_draws=20_000, random_state=0
    )
    assert drawn.tau == pytest.approx(2 * 50 * 0.5 / 10)
    assert drawn.causal[:, gene].sum(axis=1).mean() == pytest.approx(3, rel=0.02)
    assert drawn.causal.sum(axis=1).mean() == pytest.approx(10, rel=0.02)
    assert drawn.effects[drawn.causal].var() == pytest.approx(drawn.tau, rel=0.02)
    np.testing.assert_allclose(np.cov((drawn.z - drawn.effects @ ld).T), ld, atol=0.05)
    with pytest.raises(sg.InputError, match="too large for the 10 variants of the gene"):
        make_gene_region(ld, gene, rho=1, n_causal=11)
