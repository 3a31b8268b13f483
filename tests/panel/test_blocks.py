from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_gwas import InputError, LDPanel
from sklearn_gwas.data import blocks
from sklearn_gwas.io.intervals import read_block_boundaries


def test_blocks_tile_the_genome_within_chromosomes(panel):
    table = panel.blocks
    assert table["first"].tolist() == [0, *table["stop"][:-1]]
    assert table["stop"].iloc[-1] == len(panel.variants)
    assert table["n_variants"].between(150, 375).all()
    for block in table.itertuples():
        own = panel.variants[block.first : block.stop]
        assert set(own["chrom"]) == {block.chrom}
        assert (own["pos"].min(), own["pos"].max()) == (block.start, block.end)


def test_automatic_cuts_fall_between_independent_stretches(cohort, tmp_path):
    rng = np.random.default_rng(0)
    sizes = [190, 205, 180, 215]
    templates = np.repeat(rng.binomial(2, 0.5, (4, 103)), sizes, axis=0)
    noise = rng.binomial(2, 0.5, templates.shape)
    dosages = np.where(rng.random(templates.shape) < 0.8, templates, noise)
    bed = cohort.write(tmp_path / "stretches", slice(sum(sizes)), dosages=dosages)
    assert LDPanel.from_genotypes(bed).blocks["n_variants"].tolist() == sizes


@given(st.lists(st.integers(1, 9), min_size=3, max_size=10))
def test_the_cuts_are_the_cheapest_of_all(costs):
    p, cost = len(costs), np.array([0.0, *costs])
    stops = np.arange(1, p + 1)
    found = [*sorted(blocks._cheapest_cuts(cost, np.maximum(stops - 4, 0), stops - 2))]
    allowed = [
        [*cuts, p]
        for k in range(p)
        for cuts in combinations(range(1, p), k)
        if all(2 <= b - a <= 4 for a, b in pairwise([0, *cuts, p]))
    ]
    assert found in allowed
    assert cost[found].sum() == min(cost[cuts].sum() for cuts in allowed)


def test_a_file_is_followed_and_the_rest_is_cut_automatically(cohort, panel, tmp_path):
    pos = cohort.variants["pos"]
    (tmp_path / "blocks.bed").write_text(
        f"chr \t start \t stop\nchr1 \t {pos[10]} \t None\nchr1 \t None \t {pos[500]}\n"
        f"chr1 \t {pos[500]} \t {pos[700] + 1}\nchr9 \t 1 \t 1000\n"
    )
    edges = LDPanel.from_genotypes(cohort.bed, blocks=tmp_path / "blocks.bed").edges
    second = panel.blocks["first"][panel.blocks["chrom"] == "2"]
    assert edges.tolist() == [0, 10, 500, 701, *second, len(pos)]


@pytest.mark.parametrize(
    ("text", "message"),
    [("7\t1\t100\n", "none of the panel's"), ("1\t5\n", "three columns"), ("1 9 5\n", "start and")],
)
def test_bad_block_files(small, tmp_path, text, message):
    (tmp_path / "blocks.bed").write_text(text)
    with pytest.raises(InputError, match=message):
        LDPanel.from_genotypes(small.bed, blocks=tmp_path / "blocks.bed")


def test_a_block_past_the_limit_is_refused(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_SIZE", 500)
    (tmp_path / "blocks.bed").write_text("1\t0\t900000000\n")
    with pytest.raises(InputError, match="the limit is 500"):
        LDPanel.from_genotypes(cohort.bed, blocks=tmp_path / "blocks.bed")


@pytest.mark.parametrize(
    ("name", "count"),
    [("ldetect_EUR_GRCh37", 1703), ("ldetect_AFR_GRCh37", 2582), ("pyrho_EUR_GRCh38", 1336)],
)
def test_published_block_files(shared, name, count):
    table = read_block_boundaries(shared / "data" / "blocks" / f"{name}.bed")
    assert len(table.drop_duplicates()) == count
