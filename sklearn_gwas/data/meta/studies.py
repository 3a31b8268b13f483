"""Line up the variants of several studies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching.coverage import refuse_top_hits
from sklearn_gwas.data.matching.pairing import pair_variants
from sklearn_gwas.data.matching.reasons import (
    WORDS,
    Reason,
    drop,
    drop_duplicates,
    unusable_rows,
)
from sklearn_gwas.data.matching.sites import (
    POSITION_BITS,
    Coding,
    Sites,
    check_sumstats,
    numbers,
    position,
)
from sklearn_gwas.io.cells import whole_numbers

_SHOWN = ["variant_id", "chrom", "pos", "effect_allele", "other_allele", "z"]


@dataclass(frozen=True)
class Studies:
    """Several studies on the union of their variants, all for one effect allele each."""

    variants: pd.DataFrame  # variant_id, chrom, pos, effect_allele, other_allele, and eaf if known
    z: Floats  # (studies, variants), NaN where a study lacks a variant
    n: Floats
    dropped: pd.DataFrame
    notes: list[str]


@dataclass(frozen=True)
class _Share:
    """One study's part of the union."""

    index: Indices
    z: Floats
    n: Floats
    eaf: Floats


def align_studies(tables: Mapping[str, pd.DataFrame], min_info: float) -> Studies:
    """Pair each study with the variants seen so far, and add those that are new."""
    coding, sites = Coding(), {}
    for name, table in tables.items():
        try:
            check_sumstats(table)
            refuse_top_hits(numbers(table, "z"), np.inf)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        sites[name] = Sites.of(table, coding)
    # The first study that has positions and both alleles sets the build and the effect alleles.
    order = sorted(tables, key=lambda k: (not sites[k].other.any(), not sites[k].locus.any()))
    union, shares, dropped, notes = _subset(sites[order[0]], np.arange(0)), {}, {}, []
    for name in order:
        table, own = tables[name], sites.pop(name)
        reasons = unusable_rows(table, own.effect, min_info)
        try:
            union, shares[name], said = _add_study(union, own, table, reasons)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        notes += [f"{name}: {note}" for note in said]
        lost = reasons != Reason.KEPT
        words = np.array([WORDS[reason] for reason in Reason], object)[reasons[lost]]
        dropped[name] = table.loc[lost].reindex(columns=_SHOWN).assign(study=name, reason=words)
    rank = _genome_order(union)
    place = np.argsort(rank)
    z, n = np.full((2, len(tables), len(union)), np.nan, np.float32)
    copies, people = np.zeros((2, len(union)))
    for k, name in enumerate(tables):
        share = shares.pop(name)
        index, known = place[share.index], ~np.isnan(share.eaf)
        z[k, index], n[k, index] = share.z, share.n
        copies[index[known]] += (share.n * share.eaf)[known]
        people[index[known]] += share.n[known]
    variants = _table(_subset(union, rank))
    if people.any():
        variants["eaf"] = copies / np.where(people > 0, people, np.nan)
    return Studies(variants, z, n, pd.concat(dropped.values(), ignore_index=True), notes)


def _add_study(
    union: Sites, own: Sites, table: pd.DataFrame, reasons: Indices
) -> tuple[Sites, _Share, list[str]]:
    z = numbers(table, "z")
    row, index, eaf, notes = np.arange(0), np.arange(0), np.empty(0), []
    sign, new = np.empty(0), reasons == Reason.KEPT
    if len(union):
        pairing = pair_variants(own, union, z, reasons, "the other studies")
        drop(reasons, pairing.pairs.row[pairing.strand_unknown], Reason.STRAND)
        pairs, notes = pairing.pairs[~pairing.strand_unknown], pairing.notes
        row, index, eaf = pairs.row, pairs.target, pairing.eaf[~pairing.strand_unknown]
        sign = np.where(pairs.swapped, -1.0, 1.0)
        new = np.isin(reasons, [Reason.ABSENT, Reason.ALLELES])
        if not len(row):
            raise InputError("It has no variant in common with the other studies.")
        # Positions of two builds must not meet in one table: the IDs alone stand for these rows.
        if pairing.shift is not None or union.locus.any():
            shifted = own.locus + (pairing.shift or 0)
            own = replace(own, locus=shifted * ((own.locus > 0) & (pairing.shift is not None)))
        if np.isnan(pairing.eaf).all():
            own = replace(own, eaf=np.full(len(own), np.nan))
        union = _fill_gaps(union, own, row, index)
    reasons[new] = Reason.KEPT
    added = _distinct_rows(own, z, reasons, new)
    if not len(added) + len(row):
        raise InputError("None of its rows is usable. Check its columns info and n.")
    share = _Share(
        np.r_[index, len(union) + np.arange(len(added))],
        np.r_[sign * z[row], z[added]].astype(np.float32),
        numbers(table, "n")[np.r_[row, added]].astype(np.float32),
        np.r_[eaf, own.eaf[added]].astype(np.float32),
    )
    return _concatenate(union, _subset(own, added)), share, notes


def _distinct_rows(own: Sites, z: Floats, reasons: Indices, new: Mask) -> Indices:
    """The new rows, without those that repeat a variant or cannot be told from any other."""
    row = np.flatnonzero(new)
    site, unplaced = own.locus[row], own.locus[row] == 0
    codes = pc.dictionary_encode(own.ids_at(row[unplaced])).indices.fill_null(-1).to_numpy()
    site[unplaced] = -1 - codes
    drop(reasons, row[site == 0], Reason.NO_PLACE)
    suspect = (site != 0) & pd.Index(site).duplicated(keep=False)
    row, site = row[suspect], site[suspect]
    effect, other = own.effect[row], own.other[row]
    # A/G and G/A are one variant, but A/AT and AT/A can be an insertion and a deletion.
    turned = (effect < other) & (other <= 4)
    keys = {
        "site": site,
        "a": np.where(turned, other, effect),
        "b": np.where(turned, effect, other),
    }
    variant = pd.DataFrame(keys).groupby(list(keys)).ngroup().to_numpy()
    drop_duplicates(reasons, row, variant, np.where(turned, -z[row], z[row]))
    return np.flatnonzero(new & (reasons == Reason.KEPT))


def _fill_gaps(union: Sites, own: Sites, row: Indices, index: Indices) -> Sites:
    """Give the union the IDs and positions that only this study has."""
    chrom, locus, ids = union.chrom.copy(), union.locus.copy(), union.ids
    gap = (locus[index] == 0) & (own.locus[row] > 0)
    chrom[index[gap]], locus[index[gap]] = own.chrom[row[gap]], own.locus[row[gap]]
    if ids.null_count:
        source = np.full(len(union), -1)
        source[index] = row
        ids = pc.coalesce(ids, own.ids_at(pa.array(source, mask=source < 0)))
    return replace(union, chrom=chrom, locus=locus, ids=ids)


_ARRAYS = ("chrom", "locus", "effect", "other", "eaf")


def _subset(sites: Sites, rows: Indices) -> Sites:
    return Sites(sites.coding, sites.ids_at(rows), *(getattr(sites, k)[rows] for k in _ARRAYS))


def _concatenate(a: Sites, b: Sites) -> Sites:
    arrays = (np.concatenate([getattr(a, name), getattr(b, name)]) for name in _ARRAYS)
    return Sites(a.coding, pa.concat_arrays([a.ids, b.ids]), *arrays)


def _genome_order(sites: Sites) -> Indices:
    names = [name or "~" for name in sites.coding.chromosomes.codes]
    ranks = np.argsort(np.argsort([name.zfill(20) if name.isdecimal() else name for name in names]))
    return np.argsort((ranks[sites.chrom] << POSITION_BITS) + position(sites.locus), kind="stable")


def _table(sites: Sites) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "variant_id": sites.ids.to_pandas(),
            "chrom": sites.coding.chromosomes.decode(sites.chrom),
            "pos": whole_numbers(np.where(sites.locus > 0, position(sites.locus), np.nan)),
            "effect_allele": sites.coding.alleles.decode(sites.effect),
            "other_allele": sites.coding.alleles.decode(sites.other),
        }
    )
