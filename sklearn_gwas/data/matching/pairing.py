"""Find the variants of one table in another, and turn their effects to its alleles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching.alleles import Pairs, settle_strands
from sklearn_gwas.data.matching.locating import PANEL, equal_ids, found_share, locate
from sklearn_gwas.data.matching.reasons import Reason, drop, drop_duplicates
from sklearn_gwas.data.matching.sites import Sites, complement, is_base
from sklearn_gwas.io.sumstats.recognition import how_to_name


@dataclass(frozen=True)
class Pairing:
    """The rows that were found, one for each target and in the targets' order."""

    pairs: Pairs
    strand_unknown: Mask
    eaf: Floats  # of the target's effect allele; NaN if unknown or only the minor allele's is
    located: Pairs  # each row beside all targets at its site, whatever their alleles
    by_id: Mask
    shift: int | None  # adding this gives the targets' positions; None for another build
    share: float  # of the variants that could have been found, given the span of both tables
    notes: list[str]


def pair_variants(
    rows: Sites, targets: Sites, z: Floats, reasons: Indices, name: str = PANEL
) -> Pairing:
    """Pair by position and alleles, else by ID. ``reasons`` is updated for the rows that fail."""
    by_position, by_id, shift = locate(rows, targets, name)
    located = by_position + by_id
    lost = np.ones(len(rows), bool)
    lost[located.row] = False
    drop(reasons, lost, Reason.ABSENT)
    lost[:] = True
    lost[located.row[located.fits]] = False
    drop(reasons, lost, Reason.ALLELES)
    share = found_share(rows, targets, len(rows) - int(lost.sum()), shift is not None)

    pairs = located[located.fits & (reasons[located.row] == Reason.KEPT)]
    pairs = _best_pairs(pairs, rows, targets, reasons)
    effect, other = targets.effect[pairs.target], targets.other[pairs.target]
    own_effect, own_other = rows.effect[pairs.row], rows.other[pairs.row]
    palindromic = (is_base(effect) & (complement(effect) == other)) | (
        is_base(own_effect) & (complement(own_effect) == own_other)
    )
    notes = []
    own, theirs = rows.eaf[pairs.row], targets.eaf[pairs.target]
    expected = np.where(pairs.swapped, 1 - theirs, theirs)[~palindromic]
    if _is_minor_frequency(own[~palindromic], expected):
        own = np.full(len(own), np.nan)
        notes.append("The frequencies are the minor allele's, not the effect allele's: not used.")
    elif _is_minor_frequency(expected, own[~palindromic]) and targets.eaf.max() <= 0.5:
        theirs = np.full(len(own), np.nan)
    else:
        _refuse_mirrored(own[~palindromic], expected, name)
    pairs, unknown = settle_strands(pairs, palindromic, own, theirs)
    drop_duplicates(reasons, pairs.row, pairs.target, np.where(pairs.swapped, -1, 1) * z[pairs.row])
    kept = np.flatnonzero(reasons[pairs.row] == Reason.KEPT)
    kept = kept[np.argsort(pairs.target[kept], kind="stable")]

    if shift is None and (rows.locus > 0).any() and (targets.locus > 0).any():
        notes.append(f"The positions are not those of {name}, so variants were matched by ID.")
    elif shift:
        notes.append(f"The positions are 1 {'below' if shift > 0 else 'above'} those of {name}.")
    lost[:] = False
    lost[by_id.row[by_id.fits]] = True
    eaf = np.where(pairs.swapped, 1 - own, own)[kept]
    return Pairing(
        pairs[kept], unknown[kept], eaf, located, lost[pairs.row[kept]], shift, share, notes
    )


def _best_pairs(pairs: Pairs, rows: Sites, targets: Sites, reasons: Indices) -> Pairs:
    """One target for each row, and for each target the rows that fit it best."""
    # An insertion and a deletion at one site can have the same two alleles, A/AT and AT/A. Their
    # order tells them apart only if both tables keep to one order, as with REF and ALT.
    swapped = pairs.swapped[~pairs.indel]
    ordered = len(swapped) >= 20 and not 0.01 < swapped.mean() < 0.99
    if ordered:
        against = pairs.indel & (pairs.swapped != (swapped.mean() > 0.5))
        # Among indels, tools differ in their order where they agree among SNVs.
        if 0 < against.sum() <= max(0.1 * pairs.indel.sum(), 2):
            against[against] = ~equal_ids(rows, targets, pairs[against])
            others, pairs = pairs.row[against], pairs[~against]
            drop(reasons, others[~np.isin(others, pairs.row[pairs.indel])], Reason.ALLELES)
    in_order = pairs.indel & ordered & (pairs.swapped == (ordered and swapped.mean() > 0.5))
    contested = _is_repeated(pairs.row) | _is_repeated(pairs.target)
    if not contested.any():
        return pairs
    rivals = pairs[contested]
    score = 4 * ~rivals.flipped + 2 * equal_ids(rows, targets, rivals) + in_order[contested]
    best = score == pd.Series(score).groupby(rivals.row).transform("max").to_numpy()
    rivals, score = rivals[best], score[best]
    # A row that fits two copies of one SNV takes the first; any other tie is a real doubt.
    doubt = _is_repeated(rivals.row) & (rivals.indel | (rows.other[rivals.row] == 0))
    drop(reasons, rivals.row[doubt], Reason.AMBIGUOUS)
    first = ~pd.Index(rivals.row).duplicated() & (reasons[rivals.row] == Reason.KEPT)
    rivals, score = rivals[first], score[first]
    best = score == pd.Series(score).groupby(rivals.target).transform("max").to_numpy()
    drop(reasons, rivals.row[~best & rivals.indel], Reason.ALLELES)
    drop(reasons, rivals.row[~best], Reason.REPEAT)
    both = pairs[~contested] + rivals[best]
    return both[np.argsort(both.row, kind="stable")]


def _is_repeated(values: Indices) -> Mask:
    return (np.bincount(values) > 1)[values]


def _is_minor_frequency(own: Floats, expected: Floats) -> bool:
    """Whether frequencies stay below 0.5 for alleles that should often be the major one."""
    known = ~np.isnan(own + expected)
    major = expected[known] > 0.6
    return bool(not (own[known] > 0.501).any() and major.sum() >= 10 and major.mean() > 0.05)


def _refuse_mirrored(own: Floats, expected: Floats, name: str) -> None:
    telling = (np.abs(expected - 0.5) > 0.2) & ~np.isnan(own)
    mirrored = (np.abs(own - expected) > 0.3) & (np.abs(1 - own - expected) < 0.2)
    if telling.sum() >= 20 and mirrored[telling].mean() > 0.6:
        raise InputError(
            f"The frequencies of the effect alleles mirror those in {name}. Either the effects are "
            "for the other allele, as in the output of MungeSumstats: then name its column, as in "
            f"{how_to_name('effect_allele', 'A2')}. Or only the frequencies are: then say "
            f"{how_to_name('other_af')}."
        )
