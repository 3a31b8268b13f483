import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_gwas import InputError
from sklearn_gwas.data.matching import match_variants
from sklearn_gwas.io.chain import read_chain
from tests.sumstats.studies import PALINDROMES, PLAIN, flip, make_panel, make_study, swap

PANEL = make_panel()
STUDY = make_study(PANEL)
MIXED = make_panel(pairs=PLAIN + PALINDROMES)
PALINDROMIC = (MIXED["effect_allele"] + MIXED["other_allele"]).isin(PALINDROMES).to_numpy()


def some(seed, share=0.5):
    return np.random.default_rng(seed).random(len(PANEL)) < share


def changed(table, row, **cells):
    table = table.copy()
    for name, value in cells.items():
        table.loc[row, name] = value
    return table


def with_rows(table, *rows):
    """The table and further variants at one site, each given as its two alleles and z."""
    site = {"chrom": "1", "pos": 77, "n": 10_000.0}
    more = [site | {"effect_allele": a, "other_allele": b, "z": z} for a, b, z in rows]
    return pd.concat([table, pd.DataFrame(more)], ignore_index=True)


def at_site(match):
    found = match.variants[match.variants["pos"] == 77]
    return found[["effect_allele", "other_allele", "z"]].values.tolist()


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**16),
    swapped=st.sampled_from([0, 0.4, 1]),
    flipped=st.sampled_from([0, 0.3, 1]),
    without=st.sampled_from(["", "variant_id", "chrom pos", "other_allele", "eaf"]),
    spelling=st.sampled_from([str, str.lower]),
)
def test_z_is_for_the_panels_allele_however_it_was_stated(
    seed, swapped, flipped, without, spelling
):
    study = flip(swap(STUDY, some(seed, swapped)), some(seed + 1, flipped))
    study = study.assign(effect_allele=study["effect_allele"].map(spelling))
    study = study.assign(chrom="chr" + study["chrom"].replace("X", "23"))
    study = study.drop(columns=without.split()).sample(frac=0.9, random_state=seed)
    before = study.copy()
    match = match_variants(study, PANEL, n_reference=500)

    rows = np.sort(study.index)
    assert match.variants["panel_index"].tolist() == rows.tolist()
    names = [name for name in STUDY if name != "eaf" or without != "eaf"]
    pd.testing.assert_frame_equal(
        match.variants[names], STUDY.loc[rows, names].reset_index(drop=True)
    )
    assert match.variants["swapped"].tolist() == some(seed, swapped)[rows].tolist()
    assert match.counts["strand_flipped"] == some(seed + 1, flipped)[rows].sum()
    assert match.dropped.empty and not match.warnings and study.equals(before)


@pytest.mark.parametrize("other_strand", [False, True])
def test_palindromes_follow_the_strand_of_the_other_variants(other_strand):
    study = make_study(MIXED)
    match = match_variants(flip(swap(study, some(0)), other_strand).drop(columns="eaf"), MIXED)
    assert match.variants["z"].tolist() == study["z"].tolist()
    assert not match.counts["strand_unknown"]


@pytest.mark.parametrize("flipped", [some(2), some(2) & PALINDROMIC], ids=["mixed", "harmonised"])
def test_on_mixed_strands_frequencies_settle_palindromes_or_they_are_marked(flipped):
    study = make_study(MIXED)
    noisy = study.assign(eaf=study["eaf"] + np.random.default_rng(0).normal(0, 0.015, len(study)))
    found = match_variants(flip(swap(noisy, some(1)), flipped), MIXED).variants
    unknown = found["strand_unknown"].to_numpy()
    assert found["z"][~unknown].tolist() == study["z"][~unknown].tolist()
    near_half = (MIXED["eaf"] - 0.5).abs()
    assert unknown[PALINDROMIC & (near_half < 0.1)].all()
    assert not unknown[~PALINDROMIC | (near_half > 0.16)].any()


def test_on_mixed_strands_without_frequencies_every_palindrome_is_marked():
    study = flip(make_study(MIXED), some(2)).drop(columns="eaf")
    assert match_variants(study, MIXED).variants["strand_unknown"].tolist() == PALINDROMIC.tolist()


def test_each_allele_of_a_multi_allelic_site_finds_its_own():
    panel = with_rows(PANEL, ("C", "A", 0), ("G", "A", 0), ("AT", "A", 0))
    study = with_rows(STUDY, ("A", "G", 1), ("T", "A", 2), ("AT", "A", 3), ("C", "A", 4))
    match = match_variants(study, panel)
    assert at_site(match) == [["C", "A", 4], ["G", "A", -1], ["AT", "A", 3]]
    assert match.dropped_counts == {"alleles differ from the panel's": 1}


def test_an_insertion_is_not_taken_for_the_deletion_at_its_site():
    both = with_rows(PANEL, ("AT", "A", 0), ("A", "AT", 0))
    study = with_rows(STUDY, ("A", "AT", 1), ("AT", "A", 2))
    assert at_site(match_variants(study, both)) == [["AT", "A", 2], ["A", "AT", 1]]
    assert at_site(match_variants(swap(study, True), both)) == [["AT", "A", 2], ["A", "AT", 1]]
    assert at_site(match_variants(study[:-1], both[:-1])) == []
    unordered = swap(study, np.r_[some(0), False, False])
    assert match_variants(unordered, both).dropped_counts == {"fits several variants": 2}
    assert at_site(match_variants(unordered[:-1], both[:-1])) == [["AT", "A", -1]]


@pytest.mark.parametrize(("short", "long"), [("D", "I"), ("D", "I2"), ("-", "TG"), ("R", "I")])
def test_symbols_for_an_indel_match_by_length(short, long):
    study = with_rows(swap(STUDY, some(0)), (short, long, 1))
    match = match_variants(study, with_rows(PANEL, ("ATG", "A", 0)))
    assert at_site(match) == [["ATG", "A", -1]]


def test_a_lone_allele_must_pick_one_variant():
    panel = with_rows(PANEL, ("C", "A", 0), ("G", "A", 0))
    study = with_rows(STUDY, ("G", None, 1), ("A", None, 2)).drop(columns="other_allele")
    match = match_variants(study, panel)
    assert at_site(match) == [["G", "A", 1]]
    assert match.dropped_counts == {"fits several variants": 1}


def test_duplicates_are_kept_once_if_they_agree_and_dropped_if_not():
    study = pd.concat([STUDY, swap(STUDY[:1], True), STUDY[1:2].assign(z=3.0)])
    match = match_variants(study, PANEL)
    assert match.variants["panel_index"][:2].tolist() == [0, 2]
    assert match.dropped_counts == {"duplicates that disagree": 2, "repeated row": 1}


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"z": np.nan}, "no z-score"),
        ({"z": -np.inf}, "infinite z-score (a p-value of 0)"),
        ({"n": np.nan}, "no sample size"),
        ({"info": 0.59}, "badly imputed"),
        ({"effect_allele": None}, "no effect allele"),
        ({"chrom": "9"}, "chromosome not in the panel"),
        ({"pos": 5, "variant_id": "new"}, "not in the panel"),
        ({"other_allele": "ACC"}, "alleles differ from the panel's"),
        ({"eaf": (STUDY["eaf"][7] + 0.5) % 1}, "allele frequency far from the panel's"),
    ],
)
def test_a_dropped_variant_has_its_reason(cells, reason):
    match = match_variants(changed(STUDY, 7, **cells), PANEL, n_reference=500)
    assert match.dropped["reason"].tolist() == [reason] and match.dropped_counts == {reason: 1}
    assert match.counts["kept"] == 399 and 7 not in match.variants["panel_index"].tolist()


def test_a_variant_too_rare_for_a_small_panel_is_dropped():
    panel = changed(PANEL, 7, eaf=0.998)
    study = make_study(panel)
    assert match_variants(study, panel, n_reference=500).dropped_counts == {
        "too rare in the panel": 1
    }
    assert match_variants(study, panel, n_reference=5_000).dropped.empty
    assert match_variants(study, panel).dropped.empty


def test_another_build_is_matched_by_id_and_keeps_its_positions():
    study = swap(STUDY, some(0)).assign(pos=STUDY["pos"] + 30_000)
    # One position falls on another variant, with the same alleles.
    alleles = PANEL["effect_allele"] + PANEL["other_allele"]
    study.loc[0, "pos"] = PANEL["pos"][alleles == alleles[0]].iloc[1]
    match = match_variants(changed(study, 9, info=0.1), PANEL)
    assert match.variants["z"].tolist() == STUDY["z"].drop(9).tolist()
    assert match.variants["pos"].tolist() == study["pos"].drop(9).tolist()
    assert match.dropped["panel_pos"].tolist() == [PANEL["pos"][9]]
    assert "matched by ID" in match.notes[-1]


def test_results_carry_the_users_ids():
    study = STUDY.assign(variant_id="mine_" + STUDY["variant_id"])
    assert match_variants(study, PANEL).variants["variant_id"].equals(study["variant_id"])


def test_positions_that_count_from_zero_are_recognised():
    match = match_variants(STUDY.assign(pos=STUDY["pos"] - 1, variant_id=None), PANEL)
    assert match.counts["kept"] == 400 and "1 below" in match.notes[-1]


def test_another_build_without_ids_is_refused_though_some_positions_coincide():
    def named_by_position(table):
        return table.assign(variant_id=table["chrom"] + ":" + table["pos"].astype(str))

    study = STUDY.assign(pos=STUDY["pos"] + 30_000 * (STUDY.index >= 12))
    with pytest.raises(InputError, match=r"different genome builds.*chain="):
        match_variants(named_by_position(study), named_by_position(PANEL))


def test_another_build_is_refused_against_a_dense_panel():
    dense = make_panel(20_000, chromosomes=["1"]).assign(pos=4 * np.arange(1, 20_001))
    study = make_study(make_panel(2_000, 5, chromosomes=["1"]))
    study = study.assign(pos=np.random.default_rng(0).choice(80_000, 2_000), variant_id=None)
    with pytest.raises(InputError, match="different genome builds"):
        match_variants(study, dense)


CHAIN = """\
chain 9 chr1 9000000 + 0 5000100 chr1 9000000 + 500 5000500 1
1100000 100 0
3900000

chain 9 chr2 9000000 + 0 5000000 chr2 9000000 - 1000 5001000 2
5000000

chain 9 chrX 9000000 + 10 5000010 chrX 9000000 + 0 5000000 3
5000000
"""


def test_a_chain_lifts_as_the_liftover_package_does(saved):
    from liftover import ChainFile

    path = saved(CHAIN, "a.chain")
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    theirs, ours = ChainFile(str(path.with_suffix(".gz")), one_based=True), read_chain(path)
    pos = np.array([1, 10, 11, 1_100_000, 1_100_001, 1_100_100, 1_100_101, 5_000_000, 5_000_101])
    for chrom in ("1", "2", "X"):
        expected = [(theirs[chrom][int(p)] or [(chrom, 0, "+")])[0] for p in pos]
        _, lifted, turned = ours.lift(chrom, pos)
        assert lifted.tolist() == [hit[1] for hit in expected]
        assert turned.tolist() == [hit[2] == "-" for hit in expected]


def test_a_chain_lifts_positions_and_strands_for_matching_only(saved):
    study = changed(make_study(MIXED).drop(columns=["variant_id", "eaf"]), 0, pos=1_100_050)
    pos, chrom = MIXED["pos"], MIXED["chrom"]
    lifted = [pos + np.where(pos > 1_100_000, 400, 500), 9_000_000 - 1000 - pos + 1]
    panel = flip(MIXED, chrom == "2").assign(
        pos=np.select([chrom == "1", chrom == "2"], lifted, pos - 10)
    )
    match = match_variants(study, panel, chain=saved(CHAIN, "a.chain"))
    assert match.variants[["pos", "z"]].values.tolist() == study[["pos", "z"]][1:].values.tolist()
    assert match.dropped_counts == {"no position in the panel's build": 1}


@pytest.mark.parametrize(("text", "cause"), [(CHAIN[:-8], "truncated"), ("a b\n", "chain format")])
def test_a_bad_chain_file_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        match_variants(STUDY, PANEL, chain=saved(text))


def test_losing_a_top_signal_is_said_aloud():
    study = changed(STUDY, 7, z=9.0, other_allele="ACC")
    (warning,) = match_variants(study, PANEL).warnings
    assert f"{STUDY['variant_id'][7]}, |z| = 9.0: alleles differ" in warning
    assert not match_variants(changed(study, 8, z=-10.0), PANEL).warnings


def test_matching_few_variants_is_said_aloud_with_a_likely_cause():
    moved = STUDY.assign(pos=STUDY["pos"] + 3 * some(0, 0.7), variant_id=None)
    assert "different genotyping arrays" in match_variants(moved, PANEL).warnings[0]
    foreign = STUDY.assign(eaf=STUDY["eaf"].where(some(0), STUDY["eaf"].to_numpy()[::-1]))
    assert "another ancestry" in match_variants(foreign, PANEL).warnings[0]


def test_minor_allele_frequencies_are_not_taken_for_the_effect_alleles():
    match = match_variants(STUDY.assign(eaf=np.minimum(STUDY["eaf"], 1 - STUDY["eaf"])), PANEL)
    assert match.dropped.empty and "eaf" not in match.variants


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        (STUDY[STUDY["z"].abs() > 1.96], "top hits only"),
        (STUDY[::140].assign(z=7.0), "top hits only"),
        (STUDY.assign(eaf=1 - STUDY["eaf"]), "mirror"),
        (STUDY.assign(chrom="9"), "no chromosome.*in common"),
        (STUDY.assign(effect_allele="1", other_allele="2", variant_id=None), "allele columns"),
        (STUDY.assign(chrom=None, variant_id="x" + STUDY["variant_id"]), "no usable variant"),
        (STUDY.assign(info=0.1), "badly imputed: 400"),
        (STUDY.assign(z=np.nan), "no z-scores"),
        (STUDY.assign(n=np.nan), "no sample size.*n=.*--n"),
        (STUDY.assign(effect_allele=None), "no effect_allele"),
        (STUDY.drop(columns=["variant_id", "pos"]), "need a variant_id"),
        (STUDY[:0], "no rows"),
        ("height.gz", "read_sumstats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_matched_is_refused_with_the_cause(study, cause):
    with pytest.raises(InputError, match=cause):
        match_variants(study, PANEL)


def test_a_small_panel_may_be_significant_throughout():
    assert match_variants(STUDY[:30].assign(z=8.0), PANEL[:30]).counts["kept"] == 30
