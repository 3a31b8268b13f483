from itertools import combinations
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats
from scipy.spatial import KDTree

import sklearn_gwas as sg
from sklearn_gwas.plot.drawing import plain, thin


@pytest.fixture
def ax():
    figure = Figure((8, 5))
    FigureCanvasAgg(figure)
    return figure.add_subplot()


def marked(ax, label):
    """The x and y of the points whose legend entry starts with ``label``."""
    (line,) = [line for line in ax.lines if line.get_label().startswith(label)]
    return line.get_xydata().T


def apart(texts):
    texts[0].figure.canvas.draw()
    return not any(a.overlaps(b) for a, b in combinations(map(Text.get_window_extent, texts), 2))


PLOTS = {
    "manhattan": lambda f: [f.knockoffs.pipeline_],
    "locus": lambda f: [f.finemap, f.knockoffs],
    "expected_z": lambda f: [f.data],
    "enrichment": lambda f: [f.finemap],
    "conditioning": lambda f: [f.before, f.after],
    "studies": lambda f: [f.meta],
    "correlations": lambda f: [f.correlation],
}


@pytest.mark.parametrize("name", sg.plot.__all__)
def test_a_plot_returns_its_axes_and_draws_odd_names(name, fits, ax):
    assert getattr(sg.plot, name)(*PLOTS[name](fits), ax=ax) is ax
    ax.figure.canvas.draw()
    assert not any(is_math_text(text.get_text()) for text in ax.figure.findobj(Text))


@pytest.mark.parametrize("name", sg.plot.__all__)
def test_a_plot_names_what_it_takes(name):
    with pytest.raises(sg.InputError, match=r"This plot takes .*; got SuSiE"):
        getattr(sg.plot, name)(sg.SuSiE())


def test_a_plot_makes_its_own_figure(fits):
    plt.switch_backend("agg")
    ax = sg.plot.expected_z(fits.data)
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)


def test_names_stay_on_one_short_line():
    assert plain("a\nb\x00") == "a b "
    assert plain("x" * 100 + "_2019") == "x" * 11 + "…" + "x" * 7 + "_2019"


def test_thinning_keeps_a_point_near_each_of_a_million(ax):
    x, y = np.random.default_rng(0).standard_normal((2, 1_000_000))
    x[0], y[1] = 9, np.nan
    rows = thin(x, y, ax)
    assert 0 in rows and 1 not in rows and len(rows) < 40_000
    places = np.c_[x / np.ptp(x), y / np.ptp(y[2:])] * ax.bbox.size * 72 / ax.figure.dpi
    assert KDTree(places[rows]).query(places[2:5_000])[0].max() < 2.5


def test_manhattan_sets_apart_what_marginal_testing_misses(fits, ax):
    selected = fits.knockoffs.select()
    selected["marginal_locus"] = selected["locus"] % 3 > 0
    sg.plot.manhattan(fits.knockoffs, selected, ax=ax)
    for label, known in ("Loci that marginal", True), ("Loci that it misses", False):
        x, w = marked(ax, label)
        np.testing.assert_array_equal(w, selected.loc[selected["marginal_locus"] == known, "w"])
        assert len(x) > 1 and (np.diff(x) > 0).all()


def test_crowded_loci_get_names_that_do_not_touch(fits, ax, odd):
    selected = fits.data.variants.iloc[-60:].assign(w=1.0, locus=range(60), marginal_locus=True)
    sg.plot.manhattan(fits.knockoffs, selected.assign(nearest_gene=odd), n_labels=60, ax=ax)
    assert 20 < len(ax.texts) < 60 and apart(ax.texts)
    assert all(ax.bbox.contains(*text.get_window_extent().max) for text in ax.texts)


def test_many_chromosomes_get_names_that_do_not_touch(ax):
    variants = pd.DataFrame(
        {"chrom": np.arange(1_000).repeat(2).astype(str), "pos": [1, 900] * 1_000}
    )
    model = SimpleNamespace(w_=np.zeros(2_000), data_=SimpleNamespace(variants=variants))
    nothing = pd.DataFrame(columns=["variant_id", "w", "locus", "marginal_locus"])
    sg.plot.manhattan(model, nothing, ax=ax)
    assert len(ax.get_xticklabels()) > 10 and apart(ax.get_xticklabels())


def test_locus_colours_a_set_alike_in_every_panel(fits, ax):
    lead = fits.finemap.sets_.iloc[0]
    region = f"{lead['chrom']}:{max(lead['start'] - 99_000, 1)}-{lead['end'] + 99_000}"
    part = sg.SuSiE().fit(fits.data.region(region))
    members = part.select().query("set == 1").sort_values("pos")
    panels = sg.plot.locus(part, fits.knockoffs, region=region, ax=ax).child_axes
    w = pd.Series(fits.knockoffs.w_, fits.data.variants["variant_id"])[members["variant_id"]]
    heights = -np.log10(2 * stats.norm.sf(members["z"].abs())), members["pip"], w
    for panel, y in zip(panels, heights, strict=True):
        np.testing.assert_allclose(marked(panel, "Set 1"), [members["pos"] / 1e6, y])
    with pytest.raises(sg.InputError, match="no variant in 9:1-2"):
        sg.plot.locus(part, region="9:1-2")


def test_data_without_positions_are_plotted_by_row(ax):
    z = np.r_[np.zeros(30), 40.0, np.zeros(9)]
    data = sg.SummaryData.from_arrays(z, [np.eye(20)] * 2, 10_000)
    top, pips = sg.plot.locus(sg.SuSiE().fit(data), ax=ax).child_axes
    np.testing.assert_allclose(marked(pips, "Set 1"), [[30], [1]])
    assert marked(top, "Set 1")[1] == pytest.approx(349.1, abs=0.1)  # p is below any float
    assert 19 < pips.get_xlim()[0] < 20
    knockoffs = sg.CITLasso(n_draws=1, random_state=0).fit(data)
    assert sg.plot.manhattan(knockoffs, ax=ax.figure.add_subplot()).get_xlabel() == "Variant"


@pytest.mark.filterwarnings("ignore::sklearn_gwas.DataWarning")
def test_expected_z_shows_a_wrong_sign_as_it_was_given(shared, ax):
    panel = sg.LDPanel.from_genotypes(shared / "data" / "1000G_eur_chr22.bed")
    table = sg.read_sumstats(shared / "data" / "ukb_height_chr22.fastGWA.gz")
    table = table[table["pos"] > 45e6].drop(columns="beta")
    row = table["z"].abs().nlargest(2).index[1]
    table.loc[row, "z"] *= -1
    sg.plot.expected_z(sg.SummaryData(table, panel), ax=ax)
    (expected,), (given,) = marked(ax, "Sign flipped")
    assert abs(given) == abs(table.loc[row, "z"]) and expected == pytest.approx(-given, rel=0.1)


def test_enrichment_has_the_folds_on_its_axis(ax):
    table = pd.DataFrame(
        {"annotation": ["none", "b", "a"], "log_enrichment": np.log([np.nan, 0.5, 4])}
    ).assign(se=0.1, p=[np.nan, 0.1, 1e-9], selected=[False, False, True], binary=True)
    sg.plot.enrichment(table, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "none"]
    fold = ax.xaxis.get_major_formatter()
    assert [fold(marked(ax, name)[0][0]) for name in ("Selected", "Not")] == ["4", "1/2"]


def test_conditioning_shows_the_top_of_both_rankings_in_genome_order(ax):
    genes = pd.DataFrame({"gene": list("abcd"), "chrom": "1", "start": [40, 30, 20, 10]})
    before, after = (genes.assign(neg_log10_p=p) for p in ([50, 40, 9, np.nan], [1, 2, 8, np.nan]))
    sg.plot.conditioning(before, after, n_rows=2, ax=ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c", "a"]
    assert marked(ax, "Without")[0].tolist() == [9, 50]
    assert marked(ax, "With ")[0].tolist() == [8, 1]
    with pytest.raises(sg.InputError, match="same genes"):
        sg.plot.conditioning(before, after[::-1])


def test_studies_shows_correlations_and_weights(fits, ax):
    matrix, bars = sg.plot.studies(fits.meta, ax=ax).child_axes
    assert [text.get_text() for text in matrix.texts] == ["1.00", "0.60", "0.60", "1.00"]
    assert [bar.get_width() for bar in bars.patches] == pytest.approx([0.5, 0.5], abs=1e-4)


def test_correlations_shows_intervals_and_missing_pairs(fits, ax):
    texts = [
        t.get_text().replace("−", "-") for t in sg.plot.correlations(fits.correlation, ax=ax).texts
    ]
    pair = fits.correlation.pairs_.iloc[0]
    assert texts[:2] == [f"{pair.correlation:.2f}", f"[{pair.lower:.2f}, {pair.upper:.2f}]"]
    assert texts.count("none") == 3 and apart(ax.texts)


def test_many_traits_get_dots_and_names_that_do_not_touch(ax):
    interval = np.resize([-0.1, 0.9], (100, 100, 2))
    interval[7, 2, 0] = 0.1
    traits = pd.DataFrame({"trait": range(100)})
    model = SimpleNamespace(pairs_=None, traits_=traits, interval_=interval, confidence=0.95)
    model.correlation_ = interval.mean(axis=2)
    sg.plot.correlations(model, ax=ax)
    assert np.concatenate([line.get_xydata() for line in ax.lines]).tolist() == [[2, 7]]
    assert apart(ax.get_yticklabels())
