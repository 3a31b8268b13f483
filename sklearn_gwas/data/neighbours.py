"""A sparse model of LD: each variant is regressed on the few earlier ones that predict it.

A panel with fewer genomes than variants predicts every variant perfectly from the others, which
no study bears out. Keeping only the neighbours that the panel has evidence for gives conditional
variances that hold in new data, and a sparse inverse (a Vecchia approximation).
"""

from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.links import Links

MOST_NEIGHBOURS = 32
_FARTHEST = 1_500
# A neighbour needs a chi-square above this, plus a toll that grows with its distance in variants.
_EVIDENCE = 4.0
_TOLL = _EVIDENCE + (1.5 * np.log1p(abs(np.arange(-_FARTHEST, _FARTHEST + 1)))).astype(np.float32)
# The degrees of freedom that one chosen neighbour costs.
_OPTIMISM = 3.0
_SMALLEST_NOISE = 0.002


@dataclass(frozen=True)
class Neighbours:
    """z is ``links.times(z)`` plus independent noise of this ``variance``."""

    links: Links
    variance: Floats

    def predict(self, z: Floats) -> Floats:
        """What the neighbours say of each variant."""
        return self.links.times(z)

    def given_others(self, z: Floats, present: Mask) -> tuple[Floats, Floats]:
        """The mean and variance of each present variant, given all other present ones."""
        return _given_others(*self.links, self.variance, z, present)

    def ld(self) -> Floats:
        """The model's correlation matrix."""
        return self.standardised()[1]

    def standardised(self) -> tuple[Neighbours, Floats]:
        """The same model for variants of unit variance, and its correlation matrix."""
        order = np.argsort(self.links.targets, kind="stable")
        targets, sources, weights = links = Links(*(array[order] for array in self.links))
        ld = _covariance(*links, self.variance)
        scale = 1 / np.sqrt(ld.diagonal())
        ld *= scale
        ld *= scale[:, None]
        weights = (weights * scale[targets] / scale[sources]).astype(np.float32)
        return Neighbours(Links(targets, sources, weights), self.variance * scale**2), ld

    def precision(self) -> Floats:
        """The inverse of the model's covariance."""
        p = len(self.variance)
        rows = np.zeros((p, p))
        rows[self.links.targets, self.links.sources] = -self.links.weights
        rows.flat[:: p + 1] = 1
        rows /= self.variance[:, None]
        rows -= self.links.transposed().times(rows)
        return rows

    def reach(self, ld: Floats) -> Floats:
        """The LD score of each standardised residual: how polygenic signal raises its variance."""
        left = self.links.times(ld)
        left -= ld
        return np.einsum("ij,ij->i", left, left) / self.variance

    def without(self, absent: Mask, ld: Floats, n_genomes: float) -> Neighbours:
        """The model of the other variants. Only those that leant on an absent one are refitted."""
        leaning = np.zeros(len(absent), bool)
        leaning[self.links.targets[absent.take(self.links.sources)]] = True
        leaning &= ~absent
        if not leaning.any():
            return self
        kept, variance = ~leaning.take(self.links.targets), self.variance.copy()
        links, variance[leaning] = _fit(ld, leaning, ~absent, n_genomes, 0)
        parts = zip(self.links, links, strict=True)
        return Neighbours(
            Links(*(np.concatenate([old[kept], new]) for old, new in parts)), variance
        )


def fit_neighbours(
    ld: Floats, n_genomes: float, targets: Mask | None = None, allowed: Mask | None = None
) -> Neighbours:
    """Regress each variant on earlier ones, or ``targets`` on ``allowed`` ones on both sides."""
    variance, ahead = np.ones(len(ld)), _FARTHEST
    if targets is None or allowed is None:
        targets = allowed = np.ones(len(ld), bool)
        ahead = 0
    links, variance[targets] = _fit(ld, targets, allowed, n_genomes, ahead)
    return Neighbours(Links(*(array.copy() for array in links)), variance)


def _fit(
    ld: Floats, targets: Mask, allowed: Mask, n_genomes: float, ahead: int
) -> tuple[Links, Floats]:
    # Variants that are identical in the panel differ in about one genome more.
    noise = _SMALLEST_NOISE + 1 / n_genomes
    rows = targets.nonzero()[0]
    most = MOST_NEIGHBOURS * len(rows)
    links = Links(np.empty(most, np.uint16), np.empty(most, np.uint16), np.empty(most, np.float32))
    basis = np.empty((MOST_NEIGHBOURS + 3, min(len(ld), _FARTHEST + ahead + 1)), np.float32)
    variance, free = np.empty(len(rows)), allowed * np.float32(1 + noise)
    tolls = _TOLL / np.float32(n_genomes)
    scratch = basis, basis[-1].view(np.int32)
    count = _forward_select(
        ld, rows, free, tolls, ahead, noise, float(n_genomes), *scratch, *links, variance
    )
    return Links(*(array[:count] for array in links)), variance


@kernel
def _forward_select(
    ld: Floats,
    rows: Indices,
    free_at_first: Floats,
    tolls: Floats,
    ahead: int,
    noise: float,
    n_genomes: float,
    basis: Floats,
    gain_bits: Indices,
    targets: Indices,
    sources: Indices,
    weights: Floats,
    variance: Floats,
) -> int:
    """``gain_bits`` is the last row of ``basis`` as integers, whose maximum vectorises."""
    gain, left, free = basis[-1], basis[-2], basis[-3]
    least, first = np.float32(noise / 2), 0
    for place in range(len(rows)):
        j = rows[place]
        low, high = max(0, j - _FARTHEST), min(len(ld), j + ahead)
        width = high - low
        row, start, toll = ld[j, low:high], free_at_first[low:high], tolls[_FARTHEST - j + low :]
        for i in range(width):
            left[i], free[i] = row[i], start[i]
        unexplained, k = np.float32(1 + noise), 0
        while k < MOST_NEIGHBOURS:
            for i in range(width):
                net = left[i] * left[i] / free[i] - toll[i] * unexplained
                gain[i] = net if free[i] > least else np.float32(0)
            top = np.int32(0)
            for i in range(width):
                top = max(top, gain_bits[i])
            if top <= 0:
                break
            best = width - 1
            while gain_bits[best] != top:
                best -= 1
            scale = np.float32(1) / np.sqrt(free[best])
            step = left[best] * scale
            if unexplained - step * step < least:  # only LD that is not positive definite does so
                free[best] = 0
                continue
            direction, row = basis[k], ld[low + best, low:high]
            for i in range(width):
                direction[i] = row[i]
            direction[best] += noise
            for m in range(k):
                earlier, overlap = basis[m], basis[m, best]
                for i in range(width):
                    direction[i] -= overlap * earlier[i]
            for i in range(width):
                direction[i] *= scale
                left[i] -= step * direction[i]
                free[i] -= direction[i] * direction[i]
            unexplained -= step * step
            targets[first + k], sources[first + k], weights[first + k] = j, low + best, step
            k += 1
        for a in range(k - 1, -1, -1):
            for b in range(a + 1, k):
                weights[first + a] -= basis[a, sources[first + b] - low] * weights[first + b]
            weights[first + a] /= basis[a, sources[first + a] - low]
        spent = min(_OPTIMISM * k / n_genomes, 0.8)
        variance[place] = unexplained * ((1 + spent) / (1 - spent))
        first += k
    return first


@kernel
def _given_others(
    targets: Indices, sources: Indices, weights: Floats, noise: Floats, z: Floats, present: Mask
) -> tuple[Floats, Floats]:
    scaled, pull, precision = np.empty(len(z)), np.empty(len(z)), np.empty(len(z))
    for j in range(len(z)):
        scaled[j] = z[j]
    for k in range(len(weights)):
        scaled[targets[k]] -= weights[k] * z[sources[k]]
    for j in range(len(z)):
        precision[j] = present[j] / noise[j]
        pull[j] = scaled[j] = scaled[j] * precision[j]
    for k in range(len(weights)):
        pull[sources[k]] -= weights[k] * scaled[targets[k]]
        precision[sources[k]] += weights[k] * weights[k] * present[targets[k]] / noise[targets[k]]
    mean, variance = pull, precision
    for j in range(len(z)):
        variance[j] = 1 / precision[j] if present[j] else 1.0
        mean[j] = z[j] - variance[j] * pull[j]
    return mean, variance


@kernel
def _covariance(targets: Indices, sources: Indices, weights: Floats, variance: Floats) -> Floats:
    ld, stop = np.empty((len(variance), len(variance))), 0
    for j in range(len(variance)):
        row, start = ld[j], stop
        for i in range(j):
            row[i] = 0
        while stop < len(targets) and targets[stop] == j:
            neighbour, share = ld[sources[stop]], weights[stop]
            for i in range(j):
                row[i] += share * neighbour[i]
            stop += 1
        row[j] = variance[j]
        for k in range(start, stop):
            row[j] += weights[k] * row[sources[k]]
        for i in range(j):
            ld[i, j] = row[i]
    return ld
