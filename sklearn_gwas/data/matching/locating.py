"""Find variants by position or by ID, and tell whether two tables are in one genome build."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching.alleles import Pairs, compare_alleles
from sklearn_gwas.data.matching.sites import POSITION_BITS, Sites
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
    asking = np.flatnonzero(open_rows & (rows.ids.null_count < len(rows)))
    among = np.flatnonzero(open_targets & bool(len(asking)))
    coded = pc.dictionary_encode(pc.ascii_lower(targets.ids_at(among)))
    known = np.zeros(len(asking) if len(coded.dictionary) else 0, np.int32)
    for start in range(0, len(known), _IDS_AT_ONCE):
        ids = pc.ascii_lower(rows.ids_at(asking[start : start + _IDS_AT_ONCE]))
        known[start : start + len(ids)] = pc.index_in(ids, coded.dictionary).fill_null(-1)
        known[start : start + len(ids)] += 1
    named = np.flatnonzero(known)
    row, target = _join(known[named], coded.indices.fill_null(-1).to_numpy() + 1)
    row, target = asking[named[row]], among[target]
    own, theirs = rows.chrom[row], targets.chrom[target]
    possible = (own == theirs) | (own == 0) | (theirs == 0)
    return compare_alleles(rows, targets, row[possible], target[possible])


def _count_rows(row: Indices) -> int:
    """The number of distinct rows among pairs, which come in the rows' order."""
    return int(np.count_nonzero(np.diff(row, prepend=-1)))


def _n_fitted(pairs: Pairs) -> int:
    return _count_rows(pairs.row[pairs.fits])


def locate(rows: Sites, targets: Sites, name: str) -> tuple[Pairs, Pairs, int | None]:
    """The pairs by position, the further pairs by ID, and the shift between the positions."""
    by_position = _by_position(rows, targets)
    if not rows.locus.any() or not targets.locus.any():
        return by_position, _by_id(rows, targets), None
    few = _could_be_chance(rows, targets, by_position)
    trusted = not few or _ids_confirm(rows, targets, by_position)
    by_id = named = _by_id(rows, targets, by_position if trusted else None)
    # IDs such as "snp7" can be equal by accident, and then the alleles often are not.
    if _n_fitted(by_id) < 0.7 * _count_rows(by_id.row):
        by_id = by_id[rows.locus[by_id.row] == 0]
    moved = by_id[(rows.locus[by_id.row] > 0) & (targets.locus[by_id.target] > 0)]
    offsets = targets.locus[moved.target] - rows.locus[moved.row]
    if few or _n_fitted(moved) > _n_fitted(by_position):
        for shift in (1, -1):
            if np.count_nonzero(offsets == shift) < 0.5 * len(offsets) - 10:
                continue
            shifted = _by_position(rows, targets, shift)
            count = _n_fitted(shifted)
            if (
                count >= max(10, _n_fitted(moved))
                and found_share(rows, targets, count, True) > 0.25
            ):
                return shifted, _by_id(rows, targets, shifted), shift
    if trusted and _n_fitted(moved) <= _n_fitted(by_position):
        return by_position, by_id, 0
    by_id = _by_id(rows, targets) if trusted else named
    # IDs made of positions are equal by the same chance as those, and so prove nothing.
    telling = by_id[rows.locus[by_id.row] != targets.locus[by_id.target]]
    found = _n_fitted(telling)
    if found_share(rows, targets, found, False) < 0.01 or found < 0.7 * _count_rows(telling.row):
        _refuse_positions(rows, targets, by_position, name)
    return by_position[np.arange(0)], by_id, None


def _could_be_chance(rows: Sites, targets: Sites, pairs: Pairs) -> bool:
    """Whether two builds could have these positions in common.

    With a dense table many coincide, but then the alleles at most of them differ.
    """
    fitted = _n_fitted(pairs)
    share = found_share(rows, targets, fitted, True)
    sites = min(_count_rows(pairs.row), int(np.count_nonzero(np.bincount(pairs.target))))
    return share < _CHANCE_SHARE or (share < 5 * _CHANCE_SHARE and fitted < 0.6 * sites)


def equal_ids(rows: Sites, targets: Sites, pairs: Pairs) -> Mask:
    """Whether the row and the target of each pair have one ID."""
    equal = pc.equal(rows.ids_at(pairs.row), targets.ids_at(pairs.target))
    return equal.fill_null(False).to_numpy(zero_copy_only=False)


def _ids_confirm(rows: Sites, targets: Sites, pairs: Pairs) -> bool:
    """Whether rsIDs, which unlike ``chr:pos`` are the same in any build, bear out the positions."""
    confirmed = rows.ids_at(pairs.row[equal_ids(rows, targets, pairs)])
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
        count += int(np.count_nonzero((part >= low[chrom]) & (part <= high[chrom])))
    return count


def found_share(rows: Sites, targets: Sites, found: int, same_build: bool) -> float:
    """``found``, over the size of the smaller table within the span of the other."""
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
    if found_share(rows, targets, at_site, True) > 10 * _CHANCE_SHARE:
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
