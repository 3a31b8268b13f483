"""A sparse model of LD: each variant is regressed on the few earlier ones that predict it.

A panel with fewer genomes than variants predicts every variant perfectly from the others, which
no study bears out. Keeping only the neighbours that the panel has evidence for gives conditional
variances that hold in new data, and a sparse inverse (a Vecchia approximation).
"""

from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.jit import kernel

MOST_NEIGHBOURS = 32
_FARTHEST = 1_500
# A neighbour needs a chi-square above this, plus a toll that grows with its distance in variants.
_EVIDENCE = 4.0
_TOLL = (1.5 * np.log1p(np.abs(np.arange(-_FARTHEST, _FARTHEST + 1)))).astype(np.float32)
# The degrees of freedom that one chosen neighbour costs.
_OPTIMISM = 3.0
_SMALLEST_NOISE = 0.002


@dataclass(frozen=True)
class Neighbours:
    """Variant ``j`` is ``weight[j, :count[j]] @ z[index[j, :count[j]]]`` plus ``variance[j]``."""

    index: Indices
    weight: Floats
    count: Indices
    variance: Floats

    def predict(self, z: Floats) -> Floats:
        """What the neighbours say of each variant."""
        return _gather(self.index, self.weight, self.count, z)

    def precision_times(self, z: Floats, present: Mask) -> Floats:
        """The inverse LD of the present variants, times ``z``."""
        scaled = np.where(present, (z - self.predict(z)) / self.variance, 0.0)
        return scaled - _scatter(self.index, self.weight, self.count, scaled)

    def precision_diagonal(self, present: Mask) -> Floats:
        """One over each variant's variance given all other present ones."""
        own = np.where(present, 1 / self.variance, 0.0)
        return own + _scatter(self.index, self.weight**2, self.count, own)

    def ld(self) -> Floats:
        """The model's correlation matrix."""
        ld = _dense(self.index, self.weight, self.count, self.variance)
        scale = 1 / np.sqrt(ld.diagonal())
        ld *= scale
        ld *= scale[:, None]
        return ld

    def reach(self, ld: Floats) -> Floats:
        """The LD score of each standardised residual: how polygenic signal raises its variance."""
        return _residual_scores(self.index, self.weight, self.count, ld) / self.variance

    def without(self, absent: Mask, ld: Floats, n_genomes: float) -> "Neighbours":
        """The model of the other variants. Only those that leant on an absent one are refitted."""
        if not absent.any():
            return self
        leaning = _gather(self.index, np.abs(self.weight), self.count, absent.astype(float)) > 0
        model = Neighbours(*(np.array(array) for array in vars(self).values()))
        _fit(model, ld, np.flatnonzero(leaning & ~absent), ~absent, n_genomes, 0)
        return model


def fit_neighbours(
    ld: Floats, n_genomes: float, targets: Mask | None = None, allowed: Mask | None = None
) -> Neighbours:
    """Regress each variant on earlier ones, or ``targets`` on ``allowed`` ones on both sides."""
    p = len(ld)
    model = Neighbours(
        np.zeros((p, MOST_NEIGHBOURS), np.int16),
        np.zeros((p, MOST_NEIGHBOURS), np.float32),
        np.zeros(p, np.int16),
        np.ones(p),
    )
    if targets is None or allowed is None:
        _fit(model, ld, np.arange(p), np.ones(p, bool), n_genomes, 0)
    else:
        _fit(model, ld, np.flatnonzero(targets), allowed, n_genomes, _FARTHEST)
    return model


def _fit(
    model: Neighbours, ld: Floats, targets: Indices, allowed: Mask, n_genomes: float, ahead: int
) -> None:
    # Variants that are identical in the panel differ in about one genome more.
    noise = _SMALLEST_NOISE + 1 / n_genomes
    free = np.where(allowed, 1 + noise, 0).astype(np.float32)
    tolls = (_EVIDENCE + _TOLL) / np.float32(n_genomes)
    arrays = vars(model).values()
    _forward_select(ld, targets, free, tolls, ahead, noise, *arrays)
    spent = np.minimum(_OPTIMISM * model.count[targets] / n_genomes, 0.8)
    model.variance[targets] *= (1 + spent) / (1 - spent)


@kernel
def _forward_select(
    ld: Floats,
    targets: Indices,
    free_at_first: Floats,
    tolls: Floats,
    ahead: int,
    noise: float,
    index: Indices,
    weight: Floats,
    count: Indices,
    variance: Floats,
) -> None:
    size = min(len(ld), _FARTHEST + ahead + 1)
    basis = np.empty((MOST_NEIGHBOURS + 3, size), np.float32)
    left, free, gain = basis[-1], basis[-2], basis[-3]
    gain_bits = gain.view(np.int32)  # the maximum of integers vectorises; that of floats does not
    least = np.float32(noise / 2)
    for j in targets:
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
            index[j, k], weight[j, k] = low + best, step
            k += 1
        for a in range(k - 1, -1, -1):
            for b in range(a + 1, k):
                weight[j, a] -= basis[a, index[j, b] - low] * weight[j, b]
            weight[j, a] /= basis[a, index[j, a] - low]
        count[j], variance[j] = k, unexplained


@kernel
def _gather(index: Indices, weight: Floats, count: Indices, z: Floats) -> Floats:
    out = np.zeros(len(z))
    for j in range(len(z)):
        for k in range(count[j]):
            out[j] += weight[j, k] * z[index[j, k]]
    return out


@kernel
def _scatter(index: Indices, weight: Floats, count: Indices, z: Floats) -> Floats:
    out = np.zeros(len(z))
    for j in range(len(z)):
        for k in range(count[j]):
            out[index[j, k]] += weight[j, k] * z[j]
    return out


@kernel
def _dense(index: Indices, weight: Floats, count: Indices, variance: Floats) -> Floats:
    ld = np.zeros((len(count), len(count)))
    for j in range(len(count)):
        row = ld[j]
        for k in range(count[j]):
            neighbour, share = ld[index[j, k]], weight[j, k]
            for i in range(j):
                row[i] += share * neighbour[i]
        row[j] = variance[j]
        for k in range(count[j]):
            row[j] += weight[j, k] * row[index[j, k]]
        for i in range(j):
            ld[i, j] = row[i]
    return ld


@kernel
def _residual_scores(index: Indices, weight: Floats, count: Indices, ld: Floats) -> Floats:
    scores = np.zeros(len(ld))
    left = np.empty(len(ld), np.float32)
    for j in range(len(ld)):
        for i in range(len(ld)):
            left[i] = ld[j, i]
        for k in range(count[j]):
            neighbour, share = ld[index[j, k]], weight[j, k]
            for i in range(len(ld)):
                left[i] -= share * neighbour[i]
        total = np.float32(0)
        for i in range(len(ld)):
            total += left[i] * left[i]
        scores[j] = total
    return scores
