import math
import pickle

import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import LDPanel, SparsePro, SummaryData, SuSiE, enrichment_table, read_sumstats
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.datasets.annotated_loci import make_annotated_loci
from sklearn_gwas.datasets.population import make_population
from sklearn_gwas.finemap.calls import CallsLD
from sklearn_gwas.finemap.presence import effect_presence
from sklearn_gwas.finemap.windows import sliding_windows
from sklearn_gwas.io.plink import write_plink

both_models = pytest.mark.parametrize("model", [SuSiE, SparsePro])
N = 400_000
SMALL = {"window": 600_000, "step": 200_000}


@pytest.fixture(scope="module")
def population():
    return make_population(3_000, n_chromosomes=2, n_founders=100, random_state=0)


@pytest.fixture(scope="module")
def exact(population):
    return population.panel(blocks=300)


def study(population, panel, effects, **options):
    return SummaryData(population.sumstats(population.z_scores(effects, 0), N), panel, **options)


def effects_at(rows, size):
    effects = np.zeros(3_000)
    effects[rows] = size
    return effects


def sets_hold(fitted, data, effects):
    members = fitted.select()
    causal = members["variant_id"].isin(data.variants["variant_id"][effects != 0])
    return causal.groupby(members["set"]).any()


def test_windows_span_three_megabases_and_keep_each_variant_once(population, exact):
    data = study(population, exact, np.zeros(3_000))
    windows = sliding_windows(data, 3_000_000, 1_000_000)
    assert [row for window in windows for row in window.core] == list(range(3_000))
    chrom, megabase = data.variants["chrom"], (data.variants["pos"] - 1) // 10**6
    for window in windows:
        first = window.core[0]
        near = (chrom == chrom[first]) & ((megabase - megabase[first]).abs() <= 1)
        assert list(window.rows) == np.flatnonzero(near).tolist()


def test_a_region_is_one_window(population, exact):
    data = study(population, exact, effects_at([700], 10)).region("1:1-100000000")
    fitted = SparsePro().fit(data)
    assert fitted.windows_["n_variants"].tolist() == [1_500]
    assert fitted.pip_[700] > 0.05


def test_a_whole_chromosome_given_as_a_region_still_slides():
    wide = make_population(300, spacing_bp=50_000, n_founders=50, random_state=0)
    data = study(wide, wide.panel(), np.zeros(300)).region("1")
    assert len(sliding_windows(data, 3_000_000, 1_000_000)) > 10


@both_models
def test_signals_on_the_borders_of_windows_are_reported_once(model, population, exact):
    null = study(population, exact, np.zeros(3_000))
    borders = [window.core[0] for window in sliding_windows(null, 600_000, 200_000)][2::3]
    effects = effects_at(borders, 12)
    data = study(population, exact, effects)
    fitted = model(**SMALL).fit(data)
    assert (fitted.sets_["log_bayes_factor"] > 10).sum() == len(borders)
    assert fitted.select()["variant_id"].is_unique
    assert sets_hold(fitted, data, effects).mean() > 0.9
    np.testing.assert_allclose(fitted.select().groupby("set")["pip"].sum(), 1, atol=0.08)


@both_models
def test_a_signal_that_leaks_past_the_saved_ld_is_reported_once(model, population, tmp_path):
    panel = population.panel(2_000, blocks=300, random_state=1).save(tmp_path / "panel")
    effects = effects_at([299, 599, 900, 1200, 1799, 2100, 2399, 2700], 14)
    data = study(population, panel, effects)
    fitted = model().fit(data)
    assert fitted.sets_["truncated"].all()
    assert len(fitted.sets_) == 8
    assert sets_hold(fitted, data, effects).all()


@both_models
def test_calibration_empties_a_genome_without_signals(model, population, exact):
    data = study(population, exact, np.zeros(3_000))
    calibrated = model(**SMALL).fit(data)
    assert calibrated.pip_.sum() < model(calibrate=False, **SMALL).fit(data).pip_.sum() / 3
    assert calibrated.select().empty
    assert calibrated.windows_["note"].str.len().gt(0).all()


def test_presence_follows_the_share_of_loci_with_a_signal():
    doubtful, sizes = [np.array([1.0])], np.ones(101)
    alone = effect_presence(doubtful + [np.array([-1.0])] * 100, sizes)[0]
    among_signals = effect_presence(doubtful + [np.array([30.0])] * 100, sizes)[0]
    assert alone < 0.05 < 0.5 < among_signals


@both_models
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sets_hold_with_a_small_panel_only_when_it_is_allowed_for(model, population):
    rng = np.random.default_rng(0)
    effects = effects_at(rng.choice(3_000, 20, replace=False), rng.normal(0, 25, 20))
    panel = population.panel(500, blocks=300, random_state=0)
    data = study(population, panel, effects)
    held = sets_hold(model(**SMALL).fit(data), data, effects)
    assert len(held) >= 12
    assert held.mean() >= 0.9
    as_given = study(population, panel, effects, n_reference=math.inf)
    assert sets_hold(model(**SMALL).fit(as_given), as_given, effects).mean() < 0.7


def test_threads_and_pickled_tasks_change_nothing(population, monkeypatch):
    data = study(population, population.panel(300, blocks=300, random_state=0), effects_at([9], 9))
    expected = SparsePro().fit(data).pip_
    np.testing.assert_array_equal(SparsePro(n_jobs=2).fit(data).pip_, expected)

    def by_pickle(work, tasks, **_):
        return (pickle.loads(pickle.dumps(work(pickle.loads(pickle.dumps(t))))) for t in tasks)

    monkeypatch.setattr("sklearn_gwas.finemap.base.run_blocks", by_pickle)
    np.testing.assert_array_equal(SparsePro().fit(data).pip_, expected)


def test_annotations_move_the_pips_towards_the_causal_variants(population, exact):
    drawn = make_annotated_loci(population, n_causal=90, heritability=0.03, fold=8, random_state=0)
    data = SummaryData(drawn.sumstats, exact, annotations=drawn.annotations)
    options = {"annotation_threshold": 1e-3, "refine": False, **SMALL}
    fitted = SparsePro(**options).fit(data)
    selected = set(fitted.enrichment_.query("selected")["annotation"])
    assert selected
    assert selected <= set(drawn.enriched)
    causal = drawn.effects != 0
    assert fitted.pip_[causal].sum() > 1.1 * fitted.plain_pip_[causal].sum()
    unused = SparsePro(use_annotations=False, **options).fit(data)
    np.testing.assert_array_equal(unused.pip_, fitted.plain_pip_)
    pd.testing.assert_series_equal(
        enrichment_table(unused.pip_, data)["p"], unused.enrichment_["p"]
    )


@pytest.mark.parametrize(("missing", "error"), [(0, 1e-5), (0.05, 2e-3)])
def test_calls_in_bytes_give_the_panels_ld(population, tmp_path, missing, error):
    rng = np.random.default_rng(0)
    dosages = population.genotypes(401, 0)[:300].astype(np.float32)
    dosages[rng.random(dosages.shape) < missing] = np.nan
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(401)]})
    write_plink(tmp_path / "panel", population.variants[:300], people, dosages)
    panel = LDPanel.from_genotypes(tmp_path / "panel.bed")
    rows, some, weights = np.arange(1, 290), np.array([3, 50, 200]), np.array([0.5, -0.3, 0.2])
    calls, ld = CallsLD.of(panel.window(rows)), panel.ld(rows)
    np.testing.assert_allclose(calls.combine(some, weights), weights @ ld[some], atol=error)
    np.testing.assert_allclose(calls.among(some), ld[np.ix_(some, some)], atol=error)
    adjusted = LDPanel.from_genotypes(tmp_path / "panel.bed", covariates=rng.random((401, 1)))
    assert CallsLD.of(adjusted.window(rows)) is None


def test_a_set_names_the_dropped_variant_that_it_may_stand_in_for(population, exact):
    table = population.sumstats(population.z_scores(effects_at([700], 15), 0), N)
    table.loc[700, "other_allele"] = "TTT"
    with pytest.warns(DataWarning, match="v701"):
        members = SuSiE().fit(SummaryData(table, exact)).select()
    assert "v701" in members["beside_dropped"].dropna().tolist()


def test_a_window_too_large_for_a_matrix_is_refused(population, exact, monkeypatch):
    monkeypatch.setattr("sklearn_gwas.finemap.window_fit.MAX_MATRIX_VARIANTS", 100)
    with pytest.raises(InputError, match="narrower window"):
        SuSiE().fit(study(population, exact, np.zeros(3_000)))


def test_the_height_loci_get_sets(shared):
    panel = LDPanel.from_genotypes(shared / "data" / "1000G_eur_chr22.bed")
    data = SummaryData(read_sumstats(shared / "data" / "ukb_height_chr22.fastGWA.gz"), panel)
    fitted = SparsePro().fit(data)
    strongest = data.variants["pos"][np.abs(data.z).argmax()]
    assert (fitted.select()["pos"] - strongest).abs().min() < 50_000
    assert 6 <= len(fitted.sets_) <= 30
    assert fitted.windows_["converged"].all()
