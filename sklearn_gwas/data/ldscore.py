"""LD scores, and regression on them with a block jackknife."""

from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats


def ld_scores(ld: Floats, n_genomes: float | None) -> Floats:
    """Each variant's sum of r² over its block, less what sampling ``n_genomes`` adds to it."""
    scores = np.einsum("ij,ij->i", ld, ld).astype(float)
    return scores if n_genomes is None else scores - (len(ld) - scores) / max(n_genomes - 2, 1)


@dataclass(frozen=True)
class Line:
    """A fitted ``(intercept, slope)``, and the same without each stretch of variants in turn."""

    estimate: Floats
    deleted: Floats

    @property
    def standard_error(self) -> Floats:
        return jackknife_error(self.deleted)


def jackknife_error(deleted: Floats) -> Floats:
    """The standard error from the estimates that each leave out one stretch, along axis 0."""
    return np.sqrt((len(deleted) - 1) * deleted.var(axis=0))


def fit_line(response: Floats, scores: Floats, weights: Floats, n_stretches: int = 200) -> Line:
    """Weighted least squares on variants in genome order. NaN where the scores do not vary."""
    starts = np.arange(count := min(n_stretches, len(scores))) * len(scores) // count
    weighted = weights * scores
    terms = (weights, weighted, weights * response, weighted * scores, weighted * response)
    sums = np.array([np.add.reduceat(term, starts) for term in terms])
    total = sums.sum(axis=1, keepdims=True)
    w, x, y, xx, xy = np.hstack([total, total - sums])
    spread = w * xx - x * x
    with np.errstate(invalid="ignore", divide="ignore"):
        slope = (w * xy - x * y) / np.where(spread > 1e-9 * w * xx, spread, np.nan)
        lines = np.column_stack([(y - slope * x) / w, slope])
    return Line(lines[0], lines[1:])


def chi_square_line(z: Floats, scores: Floats, n: float) -> Line:
    """LD score regression of one trait, weighted against overcounting and unequal variance."""
    kept = z * z < max(80, n / 1000)
    if kept.sum() < 3:
        return Line(np.full(2, np.nan), np.full((2, 2), np.nan))
    chi_square, scores = z[kept] ** 2, scores[kept]
    floored = scores.clip(1)
    intercept, slope = 1.0, (chi_square.mean() - 1) / floored.mean()
    for _ in range(2):
        expected = np.fmax(intercept, 0.5) + np.fmax(slope, 0) * floored
        n_stretches = int(np.clip(len(scores) // 200, 10, 200))
        line = fit_line(chi_square, scores, 1 / (floored * expected**2), n_stretches)
        intercept, slope = line.estimate
    return line
