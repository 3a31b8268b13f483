"""The matched and the dropped variants of one trait, and what to tell the user of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import FilePath, Floats, Indices, Mask
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching.coverage import lost_signals, refuse_top_hits
from sklearn_gwas.data.matching.pairing import Pairing, pair_variants
from sklearn_gwas.data.matching.reasons import WORDS, Reason, count_reasons, drop, unusable_rows
from sklearn_gwas.data.matching.sites import (
    MIN_INFO,
    Coding,
    Sites,
    check_sumstats,
    numbers,
    position,
)
from sklearn_gwas.io.chain import read_chain
from sklearn_gwas.io.sumstats.reader import counts_in_words

_LIKELY_CAUSES = {
    Reason.ALLELES: "alleles that are coded differently, or a wrong allele column",
    Reason.CONFLICT: "a file with several traits or tests for each variant",
    Reason.FREQUENCY: "a panel of another ancestry, or a wrong frequency column",
    Reason.LOW_INFO: "poor imputation, or an info column that means something else",
    Reason.NO_N: "gaps in the column of sample sizes",
    Reason.NOT_LIFTED: "a chain file for other builds",
}


@dataclass(frozen=True)
class Match:
    """Summary statistics in the panel's order and for its effect alleles.

    Attributes
    ----------
    variants : DataFrame
        The user's ``variant_id, chrom, pos``, or the panel's where the user has none; the panel's
        ``effect_allele, other_allele``; ``z, n`` and, if given, ``beta, se, eaf``;
        ``panel_index``; ``swapped``, true where the sign of z was changed; and
        ``strand_unknown``, true for A/T and C/G variants whose sign may still be wrong.
    dropped : DataFrame
        The other rows without ``beta`` and ``se``, with their ``reason`` and, where known,
        ``panel_pos`` in the panel's build. Chromosomes, alleles and reasons are categorical.
    counts : dict
        The ``rows`` given and ``dropped``; those ``kept``, and among them those ``swapped``,
        ``strand_flipped``, ``strand_unknown`` and matched ``by_id``.
    dropped_counts : dict
        The number of rows dropped for each reason.
    notes : list of str
        What was read and done.
    warnings : list of str
        What the user should hear without asking.
    """

    variants: pd.DataFrame
    dropped: pd.DataFrame
    counts: dict[str, int]
    dropped_counts: dict[str, int]
    notes: list[str]
    warnings: list[str]


def match_variants(
    sumstats: pd.DataFrame,
    panel_variants: pd.DataFrame,
    *,
    n_reference: float | None = None,
    chain: FilePath | None = None,
    min_info: float = MIN_INFO,
    min_copies: float = 3,
    max_frequency_gap: float = 0.2,
) -> Match:
    """Find each variant in the panel, by position and alleles or else by ID.

    Parameters
    ----------
    sumstats : DataFrame
        As `read_sumstats` gives it. It is not changed.
    panel_variants : DataFrame
        ``LDPanel.variants``.
    n_reference : float, optional
        The number of genomes in the panel; None if its LD is exact or the study's own.
    chain : path, optional
        A UCSC chain file from the build of ``sumstats`` to that of the panel.
    min_info : float, default=0.6
        Drop variants whose imputation quality, in column ``info``, is lower.
    min_copies : float, default=3
        Drop variants whose minor allele has fewer copies among the ``n_reference`` genomes.
    max_frequency_gap : float, default=0.2
        Drop variants whose frequency differs from the panel's by more than this, plus three
        standard errors of the panel's frequency.

    Returns
    -------
    Match

    Raises
    ------
    InputError
        If the table lacks z, N or alleles, holds top hits only, is in another build without
        IDs to match by, or has nothing in common with the panel.
    """
    check_sumstats(sumstats)
    check_number(min_info, "min_info", 0, 1, "[]")
    check_number(min_copies, "min_copies", ends="[)")
    check_number(max_frequency_gap, "max_frequency_gap", 0, 1, "(]")
    if panel_variants.empty:
        raise InputError("The panel has no variants.")
    coding = Coding()
    panel, own = Sites.of(panel_variants, coding), Sites.of(sumstats, coding)
    rows = own if chain is None else own.lifted(read_chain(chain))
    z = numbers(sumstats, "z")
    reasons = unusable_rows(sumstats, own.effect, min_info)
    pairing = pair_variants(rows, panel, z, reasons)
    _explain_absence(reasons, own, rows, panel)
    _check_frequencies(reasons, pairing, panel, n_reference, min_copies, max_frequency_gap)

    kept = reasons[pairing.pairs.row] == Reason.KEPT
    pairs, dropped_counts = pairing.pairs[kept], count_reasons(reasons)
    if not kept.any():
        raise InputError(
            "The summary statistics and the panel have no usable variant in common "
            f"({counts_in_words(dropped_counts)}). {_examples(own, panel)}"
        )
    refuse_top_hits(z[pairs.row], len(panel))
    counts = {
        "rows": len(sumstats),
        "kept": len(pairs.row),
        "swapped": int(pairs.swapped.sum()),
        "strand_flipped": int(pairs.flipped.sum()),
        "strand_unknown": int(pairing.strand_unknown[kept].sum()),
        "by_id": int(pairing.by_id[kept].sum()),
        "dropped": len(sumstats) - len(pairs.row),
    }
    notes = [*sumstats.attrs.get("notes", []), *pairing.notes]
    if chain is not None:
        notes.append("The positions were lifted to the panel's build for matching.")
    panel_locus = _panel_loci(rows, panel, pairing)
    warnings = [
        *_few_matches(pairing, reasons, own, panel),
        *lost_signals(own, own.locus if own.locus.any() else panel_locus, z, reasons),
    ]
    variants = _kept_table(sumstats, own, panel, pairing, kept)
    lost = reasons != Reason.KEPT
    known = _dropped_columns(own, lost, reasons[lost], panel_locus[lost])
    del own, rows, pairing, panel_locus  # the copy of the dropped rows is the largest of all
    names = [name for name in sumstats if name not in ("beta", "se")]
    copies = {name: known[name] if name in known else sumstats[name].array[lost] for name in names}
    dropped = pd.DataFrame(copies | known, copy=False)
    return Match(variants, dropped, counts, dropped_counts, notes, warnings)


def _explain_absence(reasons: Indices, own: Sites, rows: Sites, panel: Sites) -> None:
    absent = reasons == Reason.ABSENT
    reasons[absent & (own.locus > 0) & (rows.locus == 0)] = Reason.NOT_LIFTED
    if panel.chrom.any():
        covered = np.bincount(panel.chrom, minlength=len(panel.coding.chromosomes.codes)) > 0
        covered[0] = True
        reasons[absent & ~covered[rows.chrom]] = Reason.OTHER_CHROMOSOME


def _check_frequencies(
    reasons: Indices,
    pairing: Pairing,
    panel: Sites,
    n_reference: float | None,
    min_copies: float,
    max_gap: float,
) -> None:
    row, theirs = pairing.pairs.row, panel.eaf[pairing.pairs.target]
    gap = np.abs(pairing.eaf - theirs)
    gap = np.where(pairing.strand_unknown, np.fmin(gap, np.abs(1 - pairing.eaf - theirs)), gap)
    copies = 2 * (n_reference or np.inf)
    drop(
        reasons, row[gap > max_gap + 3 * np.sqrt(theirs * (1 - theirs) / copies)], Reason.FREQUENCY
    )
    frequency = np.where(np.isnan(theirs), pairing.eaf, theirs)
    if np.isfinite(copies):
        rare = np.rint(np.minimum(frequency, 1 - frequency) * copies) < min_copies
        drop(reasons, row[rare], Reason.RARE)


def _examples(own: Sites, panel: Sites) -> str:
    def first(sites: Sites) -> str:
        row = np.arange(1)
        chrom = sites.coding.chromosomes.decode(sites.chrom[row])[0]
        place = f" at {chrom}:{position(sites.locus[0])}" if sites.locus[0] else ""
        alleles = sites.coding.alleles.decode(np.r_[sites.effect[row], sites.other[row]]).dropna()
        return f"{sites.ids_at(row)[0].as_py() or 'a variant'}{place} ({'/'.join(alleles)})"

    return f"They start with {first(own)}, and the panel with {first(panel)}."


def _few_matches(pairing: Pairing, reasons: Indices, own: Sites, panel: Sites) -> list[str]:
    warnings = []
    if pairing.share < 0.5:
        cause = (
            "IDs of different kinds or ages"
            if pairing.shift is None
            else "different genotyping arrays, or positions in more than one build"
        )
        warnings.append(
            f"Only {pairing.share:.0%} of the variants that could match the panel do. "
            f"The likely cause is {cause}. {_examples(own, panel)}"
        )
    n_kept = np.count_nonzero(reasons == Reason.KEPT)
    located = np.zeros(len(reasons), bool)
    located[pairing.located.row] = True
    for reason, cause in _LIKELY_CAUSES.items():
        count = np.count_nonzero((reasons == reason) & (located | (reason == Reason.NOT_LIFTED)))
        if count > max((0.03 if reason == Reason.FREQUENCY else 0.2) * n_kept, 5):
            warnings.append(
                f"{count:,} variants were dropped ({WORDS[reason]}), and {n_kept:,} kept. "
                f"The likely cause is {cause}."
            )
    return warnings


def _panel_loci(rows: Sites, panel: Sites, pairing: Pairing) -> Indices:
    """Each row's place in the panel's build, or 0."""
    locus = np.zeros_like(rows.locus)
    if pairing.shift is not None:
        np.add(rows.locus, pairing.shift, out=locus, where=rows.locus > 0)
    locus[pairing.located.row] = panel.locus[pairing.located.target]
    return locus


def _kept_table(
    sumstats: pd.DataFrame, own: Sites, panel: Sites, pairing: Pairing, kept: Mask
) -> pd.DataFrame:
    pairs = pairing.pairs[kept]
    row, target, coding = pairs.row, pairs.target, own.coding
    placed, sign = own.locus[row] > 0, np.where(pairs.swapped, -1.0, 1.0)
    ids = own.ids_at(row)
    columns: dict[str, Any] = {
        "variant_id": (
            pc.coalesce(ids, panel.ids_at(target)) if ids.null_count else ids
        ).to_pandas(),
        "chrom": coding.chromosomes.decode(np.where(placed, own.chrom[row], panel.chrom[target])),
        "pos": position(np.where(placed, own.locus[row], panel.locus[target])),
        "effect_allele": coding.alleles.decode(panel.effect[target]),
        "other_allele": coding.alleles.decode(panel.other[target]),
    }
    factors: dict[str, Floats | float] = {"z": sign, "n": 1.0, "beta": sign, "se": 1.0}
    columns |= {k: f * numbers(sumstats, k)[row] for k, f in factors.items() if k in sumstats}
    if not np.isnan(pairing.eaf[kept]).all():
        columns["eaf"] = pairing.eaf[kept]
    columns |= {
        "panel_index": target,
        "swapped": pairs.swapped,
        "strand_unknown": pairing.strand_unknown[kept],
    }
    return pd.DataFrame(columns, copy=False)


def _dropped_columns(own: Sites, lost: Mask, reasons: Indices, locus: Indices) -> dict[str, Any]:
    words = pd.Categorical.from_codes(reasons.view(np.int8), [WORDS[r] for r in Reason])
    return {
        "chrom": own.coding.chromosomes.categories(own.chrom[lost]),
        "effect_allele": own.coding.alleles.categories(own.effect[lost]),
        "other_allele": own.coding.alleles.categories(own.other[lost]),
        "reason": words.set_categories(list(count_reasons(reasons))),
        "panel_pos": pd.arrays.IntegerArray(position(locus), locus == 0),
    }
