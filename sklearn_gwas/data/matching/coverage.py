"""Whether the variants that were matched still show the study's signals."""

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching.reasons import WORDS, Reason
from sklearn_gwas.data.matching.sites import Sites, position

SIGNIFICANT_Z = 5.4513  # p = 5e-8
_LOCUS_WIDTH = 500_000


def refuse_top_hits(z: Floats, n_known: float) -> None:
    """Refuse variants that were picked by p-value from among ``n_known``.

    All variants of a small panel can be significant, but then none is missing.
    """
    picked = len(z) < 0.9 * n_known and (len(z) >= 10 or n_known >= 100 * len(z) > 200)
    if picked and np.mean(np.abs(z) < 1.5) < 0.01:
        raise InputError(
            f"The summary statistics seem to hold top hits only: the median |z| of their "
            f"{len(z):,} variants is {np.median(np.abs(z)):.1f}, and those without signal "
            "are missing. Every method needs whole regions. Use the study's full results, not "
            "filtered by p-value."
        )


def lost_signals(sites: Sites, locus: Indices, z: Floats, reasons: Indices) -> list[str]:
    """A warning about dropped variants that are significant and beat every kept one near them."""
    strong = np.flatnonzero((z > SIGNIFICANT_Z) | (z < -SIGNIFICANT_Z))
    strong = strong[np.argsort(locus[strong], kind="stable")]
    where, size, kept = locus[strong], np.abs(z[strong]), reasons[strong] == Reason.KEPT
    lost = []
    for part in np.split(np.arange(len(strong)), np.flatnonzero(np.diff(where) > _LOCUS_WIDTH) + 1):
        if len(part) and not kept[part].all():
            near = slice(None) if where[part[0]] == 0 else part  # no place: it may be near any
            best_kept = size[near].max(initial=0, where=kept[near])
            top = part[np.argmax(size[part])]
            if size[top] > best_kept + 0.01:
                lost.append(top)
    if not lost:
        return []
    rows = strong[sorted(lost, key=lambda top: -size[top])[:3]]
    chrom = sites.coding.chromosomes.decode(sites.chrom[rows])
    names = sites.ids_at(rows).to_pandas()
    names = names.where(names.notna(), chrom + ":" + pd.Series(position(locus[rows])).astype(str))
    examples = "; ".join(
        f"{name}, |z| = {abs(z[row]):.1f}: {WORDS[Reason(reasons[row])]}"
        for name, row in zip(names, rows, strict=True)
    )
    return [
        f"The top signal of {len(lost):,} significant {'locus' if len(lost) == 1 else 'loci'} was "
        f"dropped ({examples}). A variant in LD with a dropped one can be reported in its place."
    ]
