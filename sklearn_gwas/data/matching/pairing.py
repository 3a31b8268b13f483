"""Find the variants of one table in another, and turn their effects to its alleles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching.alleles import Pairs, compare_alleles, settle_strands
from sklearn_gwas.data.matching.reasons import Reason, drop, drop_duplicates
from sklearn_gwas.data.matching.sites import POSITION_BITS, Sites, complement, is_base
from sklearn_gwas.io.cells import as_text
from sklearn_gwas.io.sumstats.recognition import how_to_name

_MOST_AT_ONE_SITE = 100  # a position or an ID that more variants share identifies none
_CHANCE_SHARE = 0.05  # positions of different builds coincide less often than this
_ROWS_AT_ONCE = 2**16
_IDS_AT_ONCE = 2**22  # each batch hashes the targets' IDs anew
_LIFT_IT = (
    "lift the positions over with chain= (--chain): a file such as hg38ToHg19.over.chain.gz, "
    "from the build of the summary statistics to that of the panel"
)
PANEL = "the panel"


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
    by_position, by_id, shift = _locate(rows, targets, name)
    located = by_position + by_id
    lost = np.ones(len(rows), bool)
    lost[located.row] = False
    drop(reasons, lost, Reason.ABSENT)
    lost[:] = True
    lost[located.row[located.fits]] = False
    drop(reasons, lost, Reason.ALLELES)
    share = _share(rows, targets, len(rows) - int(lost.sum()), shift is not None)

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


def _join(own: Indices, theirs: Indices) -> tuple[Indices, Indices]:
    """All pairs of a row and a target with one key, in the rows' order. 0 is no key."""
    order = np.argsort(theirs, kind="stable")
    keys = np.append(theirs[order], np.iinfo(theirs.dtype).max)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    keys, sizes = keys[starts], np.diff(starts, append=len(order))
    sizes[(sizes > _MOST_AT_ONE_SITE) | (keys == 0)] = 0
    found = []
    for start in range(0, max(len(own), 1), _ROWS_AT_ONCE):
        part = own[start : start + _ROWS_AT_ONCE]
        rising = np.argsort(part, kind="stable")  # searching in order stays within the cache
        group = np.empty_like(rising)
        group[rising] = np.searchsorted(keys, part[rising])
        count = sizes[group] * (keys[group] == part)
        row = np.repeat(np.arange(len(part)), count)
        offset = starts[group] - np.cumsum(count) + count
        found.append((row + start, order[offset[row] + np.arange(len(row))]))
    row, target = map(np.concatenate, zip(*found, strict=True))
    return row, target


def _by_position(rows: Sites, targets: Sites, shift: int = 0) -> Pairs:
    shifted = targets.locus - shift * (targets.locus > 0) if shift else targets.locus
    return compare_alleles(rows, targets, *_join(rows.locus, shifted))


def _by_id(rows: Sites, targets: Sites, done: Pairs | None = None) -> Pairs:
    """Pairs with one ID, among the rows and targets that ``done`` has not fitted."""
    open_rows, open_targets = np.ones(len(rows), bool), np.ones(len(targets), bool)
    if done is not None:
        open_rows[done.row[done.fits]] = open_targets[done.target[done.fits]] = False
    among = np.flatnonzero(open_targets & open_rows.any())
    coded = pc.dictionary_encode(pc.ascii_lower(targets.ids_at(among)))
    known = np.zeros(len(rows) if len(coded.dictionary) else 0, np.int32)
    if len(known) and rows.ids.null_count < len(rows):
        for start in range(0, len(rows), _IDS_AT_ONCE):
            ids = pc.ascii_lower(rows.ids.slice(start, _IDS_AT_ONCE))
            known[start : start + len(ids)] = pc.index_in(ids, coded.dictionary).fill_null(-1)
        known += 1
        known *= open_rows
    named = np.flatnonzero(known)
    row, target = _join(known[named], coded.indices.fill_null(-1).to_numpy() + 1)
    row, target = named[row], among[target]
    own, theirs = rows.chrom[row], targets.chrom[target]
    possible = (own == theirs) | (own == 0) | (theirs == 0)
    return compare_alleles(rows, targets, row[possible], target[possible])


def _count_rows(row: Indices) -> int:
    """The number of distinct rows among pairs, which come in the rows' order."""
    return int(np.count_nonzero(np.diff(row, prepend=-1)))


def _n_fitted(pairs: Pairs) -> int:
    return _count_rows(pairs.row[pairs.fits])


def _locate(rows: Sites, targets: Sites, name: str) -> tuple[Pairs, Pairs, int | None]:
    """The pairs by position, the further pairs by ID, and the shift between the positions."""
    by_position = _by_position(rows, targets)
    by_id = _by_id(rows, targets, by_position)
    if not (rows.locus > 0).any() or not (targets.locus > 0).any():
        return by_position, by_id, None
    # IDs such as "snp7" can be equal by accident, and then the alleles often are not.
    if _n_fitted(by_id) < 0.7 * _count_rows(by_id.row):
        by_id = by_id[rows.locus[by_id.row] == 0]
    moved = by_id[(rows.locus[by_id.row] > 0) & (targets.locus[by_id.target] > 0)]
    few = _could_be_chance(rows, targets, by_position)
    if few or _n_fitted(moved) > _n_fitted(by_position):
        for shift in (1, -1):
            shifted = _by_position(rows, targets, shift)
            count = _n_fitted(shifted)
            if count >= max(10, _n_fitted(moved)) and _share(rows, targets, count, True) > 0.25:
                return shifted, _by_id(rows, targets, shifted), shift
    trusted = not few or _ids_confirm(rows, targets, by_position)
    if trusted and _n_fitted(moved) <= _n_fitted(by_position):
        return by_position, by_id, 0
    by_id = _by_id(rows, targets)
    # IDs made of positions are equal by the same chance as those, and so prove nothing.
    telling = by_id[rows.locus[by_id.row] != targets.locus[by_id.target]]
    found = _n_fitted(telling)
    if _share(rows, targets, found, False) < 0.01 or found < 0.7 * _count_rows(telling.row):
        _refuse_positions(rows, targets, by_position, name)
    return by_position[np.arange(0)], by_id, None


def _could_be_chance(rows: Sites, targets: Sites, pairs: Pairs) -> bool:
    """Whether two builds could have these positions in common.

    With a dense table many coincide, but then the alleles at most of them differ.
    """
    fitted = _n_fitted(pairs)
    share = _share(rows, targets, fitted, True)
    sites = min(_count_rows(pairs.row), np.count_nonzero(np.bincount(pairs.target)))
    return share < _CHANCE_SHARE or (share < 5 * _CHANCE_SHARE and fitted < 0.6 * sites)


def _equal_ids(rows: Sites, targets: Sites, pairs: Pairs) -> Mask:
    equal = pc.equal(rows.ids_at(pairs.row), targets.ids_at(pairs.target))
    return equal.fill_null(False).to_numpy(zero_copy_only=False)


def _ids_confirm(rows: Sites, targets: Sites, pairs: Pairs) -> bool:
    """Whether rsIDs, which unlike ``chr:pos`` are the same in any build, bear out the positions."""
    confirmed = rows.ids_at(pairs.row[_equal_ids(rows, targets, pairs)])
    return 2 * (pc.sum(pc.starts_with(confirmed, "rs")).as_py() or 0) > _count_rows(pairs.row)


def _count_within(locus: Indices, others: Indices) -> int:
    """How many loci lie between the first and the last of ``others`` on their chromosome."""
    if not (others > 0).any():
        return 0
    size = (max(locus.max(), others.max()) >> POSITION_BITS) + 1
    low, high = np.full(size, np.iinfo(np.int64).max), np.zeros(size, np.int64)
    for start in range(0, len(others), _ROWS_AT_ONCE):
        part = others[start : start + _ROWS_AT_ONCE]
        np.minimum.at(low, part >> POSITION_BITS, part)
        np.maximum.at(high, part >> POSITION_BITS, part)
    low[0], count = 1, 0
    for start in range(0, len(locus), _ROWS_AT_ONCE):
        part = locus[start : start + _ROWS_AT_ONCE]
        chrom = part >> POSITION_BITS
        count += np.count_nonzero((part >= low[chrom]) & (part <= high[chrom]))
    return int(count)


def _share(rows: Sites, targets: Sites, found: int, same_build: bool) -> float:
    if same_build:
        sizes = _count_within(rows.locus, targets.locus), _count_within(targets.locus, rows.locus)
    else:
        sizes = len(rows), len(targets)
    return found / max(min(sizes), found, 1)


def _refuse_positions(rows: Sites, targets: Sites, pairs: Pairs, name: str) -> None:
    def extent(sites: Sites) -> str:
        first = np.flatnonzero(sites.locus > 0)[:1]
        names = sites.coding.chromosomes.decode(pd.unique(sites.chrom)[:25]).dropna()
        return f"chromosome {', '.join(names)}; an ID is {as_text(sites.ids.take(first))[0]}"

    if not np.isin(pd.unique(rows.locus >> POSITION_BITS), targets.chrom[targets.locus > 0]).any():
        raise InputError(
            f"The summary statistics ({extent(rows)}) have no chromosome, and so no variant, "
            f"in common with {name} ({extent(targets)})."
        )
    at_site = _count_rows(pairs.row)
    if _share(rows, targets, at_site, True) > 10 * _CHANCE_SHARE:
        raise InputError(
            f"{at_site:,} positions are those of {name}, but only {_n_fitted(pairs):,} variants "
            f"have its alleles. Check the allele columns, as with {how_to_name('other_allele')}: "
            "alleles must be coded alike, such as A, C, G and T rather than 1 and 2."
        )
    raise InputError(
        f"Only {_n_fitted(pairs):,} of {len(rows):,} variants have a position and alleles in "
        f"common with {name}, and the IDs do not match either. The two are probably in different "
        "genome builds (GRCh37 and GRCh38), or cover different regions. Add rsIDs to both, or "
        f"{_LIFT_IT if name == PANEL else 'lift all to one build first'}."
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
            against[against] = ~_equal_ids(rows, targets, pairs[against])
            others, pairs = pairs.row[against], pairs[~against]
            drop(reasons, others[~np.isin(others, pairs.row[pairs.indel])], Reason.ALLELES)
    in_order = pairs.indel & ordered & (pairs.swapped == (ordered and swapped.mean() > 0.5))
    contested = _is_repeated(pairs.row) | _is_repeated(pairs.target)
    if not contested.any():
        return pairs
    rivals = pairs[contested]
    score = 4 * ~rivals.flipped + 2 * _equal_ids(rows, targets, rivals) + in_order[contested]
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
    return not (own[known] > 0.501).any() and major.sum() >= 10 and major.mean() > 0.05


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
