"""Score how badly z and LD disagree, and name the likely cause of what cannot be rescued."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import LDMismatchError
from sklearn_gwas.core.linalg import cholesky, solve
from sklearn_gwas.data.check.block import BlockTask, Findings
from sklearn_gwas.data.check.mending import MEDIAN_CHI_SQUARE, Action
from sklearn_gwas.data.working import with_floor

WORST_MISMATCH = 4.0
_MOST_MENDED = 0.05
_TIGHT = 0.3
_FEWEST = 10
_RIDGE = 0.005
_PIECE = 1_000
_AS_GIVEN = "n_reference=math.inf (--as-published) skips this check, and voids the error rates."


def mismatch_scores(
    z: Floats, found: Findings, usable: Mask, block: Indices
) -> tuple[float, pd.Series]:
    """How much more than the LD allows variants differ from their proxies: overall and by block.

    It is about 1 for a panel that fits, and NaN where few variants have proxies.
    """
    tight = usable & (found.variance < _TIGHT)
    squares = ((z - found.expected) ** 2 / found.variance / found.noise)[tight] / MEDIAN_CHI_SQUARE
    blocks = pd.Series(squares).groupby(block[tight])
    overall = float(np.median(squares)) if len(squares) >= _FEWEST else np.nan
    return overall, blocks.median()[blocks.size() >= _FEWEST]


def refuse_mismatch(mismatch: float, action: Indices, tasks: Iterable[BlockTask]) -> None:
    """Raise if no correction can make up for the disagreement."""
    mended = np.isin(action, (Action.FLIPPED, Action.OUTLIER))
    if mismatch > WORST_MISMATCH:
        finding = f"variants differ from their proxies {mismatch:.0f} times more than the LD allows"
    elif mended.mean() > _MOST_MENDED and mended.sum() >= _FEWEST:
        finding = f"{mended.mean():.0%} of the variants contradict their proxies"
    else:
        return
    raise LDMismatchError(
        f"The z-scores do not fit this LD: {finding}. {_likely_cause(tasks)} {_AS_GIVEN}"
    )


def _likely_cause(tasks: Iterable[BlockTask]) -> str:
    pairs, any_negative, exact = [], False, False
    for task in islice(tasks, 50):
        known = np.flatnonzero(~np.isnan(task.z))[:_PIECE]
        ld = np.triu(task.source.window.matrix()[np.ix_(known, known)], 1)
        proxy = np.abs(ld).argmax(axis=1)
        r, z = ld[np.arange(len(known)), proxy], task.z[known]
        pairs.append(np.column_stack([np.abs(r), z, np.sign(r) * z[proxy]]))
        any_negative |= bool((ld < 0).any())
        exact = task.source.n_genomes is None
    r, own, other = np.concatenate(pairs).T
    closest = r >= min(0.9, np.quantile(r, 0.7))
    own, other = own[closest], other[closest]
    sizes_agree = pd.Series(np.abs(own)).corr(pd.Series(np.abs(other)), method="spearman")
    signs_agree = (own * other > 0)[np.abs(own) >= np.median(np.abs(own))].mean()
    if sizes_agree < 0.2 and signs_agree < 0.65:
        return (
            "Variants in near-perfect LD have unrelated z, so the LD is likely in another order "
            "than the variants, or of another region."
        )
    only_signs = signs_agree < 0.9 and sizes_agree > 0.6
    if only_signs and not any_negative:
        return "The LD has no negative entry, so it is likely r² or |r|. Give the signed r."
    if only_signs:
        return (
            "The sizes of z agree with the LD but the signs do not, so z and the LD likely count "
            "different alleles. Check which column is the effect allele, in both."
        )
    return "The likely cause is a panel of another ancestry than the study's." + exact * (
        " If the LD is from a reference panel, give its size as n_reference."
    )


def refuse_inexact(z: Floats, ld: Floats) -> None:
    """Raise if z has much weight where LD that is said to be exact has next to no variance."""
    weight = 0.0
    known = np.flatnonzero(~np.isnan(z))
    for piece in np.array_split(known, len(known) // _PIECE + 1) if len(known) else []:
        upper = cholesky(with_floor(ld[np.ix_(piece, piece)].astype(float), _RIDGE), 0)
        weight += _RIDGE * np.sum(solve(upper, z[piece]) ** 2)
    # Under exact LD the mean is below a quarter a variant, and an effect b adds ridge times b².
    if weight > 0.5 * len(known) + 20 + 4 * _RIDGE * np.nanmax(z**2, initial=0):
        raise LDMismatchError(
            "The z-scores plainly disagree with this LD, so it is neither exact nor in-sample. "
            f"Give the number of genomes that it was computed from as n_reference. {_AS_GIVEN}"
        )
