"""How the alleles of two records of a variant relate, and on which strand they are."""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.data.matching.sites import Sites, complement, is_base

_ENOUGH_VARIANTS = 20  # to show a file's strand
_STRAYS = 0.001  # the share of variants on the other strand in a file that still has one strand


@dataclass(frozen=True)
class Pairs:
    """Rows of one table beside targets in another."""

    row: Indices
    target: Indices
    fits: Mask  # the alleles are the same two, in any order and on either strand
    swapped: Mask
    flipped: Mask
    indel: Mask

    def __getitem__(self, which: Indices | Mask) -> Pairs:
        if which.dtype == bool and which.all():
            return self
        return Pairs(*(values[which] for values in vars(self).values()))

    def __add__(self, more: Pairs) -> Pairs:
        if not len(more.row):
            return self
        return Pairs(
            *map(np.concatenate, zip(vars(self).values(), vars(more).values(), strict=True))
        )


def compare_alleles(rows: Sites, targets: Sites, row: Indices, target: Indices) -> Pairs:
    """Relate the alleles of each pair. A/T and C/G variants are taken as written."""
    a, b = rows.effect[row], rows.other[row]
    x, y = targets.effect[target], targets.other[target]

    def orders(a: Indices, b: Indices) -> tuple[Mask, Mask]:
        same = (a == x) & ((b == y) | (b == 0) | (y == 0))
        swapped = ((a == y) & ((b == x) | (b == 0))) | ((y == 0) & (b == x))
        return same & (a > 0), swapped & (a > 0) & (x > 0) & ~same

    same, swapped = orders(a, b)
    lengths, symbolic = rows.coding.allele_lengths()
    longer = np.sign(lengths[a] - lengths[b]) * (b > 0)
    longer_there = np.sign(lengths[x] - lengths[y]) * (y > 0)
    if symbolic.any():
        by_length = (symbolic[a] | symbolic[b] | symbolic[x] | symbolic[y]) & ~same & ~swapped
        same |= by_length & (longer * longer_there > 0)
        swapped |= by_length & (longer * longer_there < 0)
    turned = orders(complement(a), complement(b))
    flipped = (turned[0] | turned[1]) & ~same & ~swapped & is_base(a) & (b <= 4) & (y <= 4)
    # A lone allele that fits only on the other strand is a third allele, unless many do.
    lone = (b == 0) | (y == 0)
    if np.sum(flipped & lone) < 0.02 * np.sum(lone):
        flipped &= ~lone
    indel = (longer != 0) | (longer_there != 0)
    return Pairs(
        row, target, same | swapped | flipped, swapped | (flipped & turned[1]), flipped, indel
    )


def settle_strands(
    pairs: Pairs, palindromic: Mask, own: Floats, theirs: Floats
) -> tuple[Pairs, Mask]:
    """Turn the A/T and C/G pairs that are on the other strand, and mark those left in doubt.

    ``own`` and ``theirs`` are the frequencies of the row's and the target's effect alleles.
    """
    witnesses = ~palindromic & ~pairs.indel
    own = np.where(pairs.swapped, 1 - own, own)
    opposed = (own > 0.5) != (theirs > 0.5)
    clarity = np.minimum(np.abs(own - 0.5), np.abs(theirs - 0.5))

    def share(among: Mask, marked: Mask) -> float:
        return float(np.count_nonzero(among & marked) / (np.count_nonzero(among) or 1))

    # The other variants show how far from 0.5 a frequency must be for its side to be trusted.
    margins = (m for m in (0.1, 0.2, 0.3, 0.4) if share(witnesses & (clarity > m), opposed) < 0.005)
    clear = palindromic & (clarity > next(margins, 1))
    flipped = share(witnesses, pairs.flipped)
    turn = palindromic & (flipped > 0.5)
    one_strand = witnesses.sum() >= _ENOUGH_VARIANTS and min(flipped, 1 - flipped) <= _STRAYS
    # Harmonising a file can mend the strand of every variant but these.
    contradicted = share(clear, opposed != turn) > 0.02 and np.sum(clear & (opposed != turn)) > 1
    unknown = np.zeros_like(palindromic)
    if contradicted or not one_strand:
        turn, unknown = np.where(clear, opposed, turn), palindromic & ~clear
    return replace(pairs, swapped=pairs.swapped ^ turn, flipped=pairs.flipped | turn), unknown
