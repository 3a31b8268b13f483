"""COJO's stepwise selection among the flanks, and conditioning on what it selects."""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.genes.region import Region, Term

_MOST_STEPS = 200


def _select(region: Region, threshold: float, collinearity: float, most: int) -> Indices:
    """The keys of the ``most`` strongest flanking variants whose joint χ² exceeds ``threshold``.

    Each step adds the strongest variant given the others, then drops those that it made needless;
    a dropped variant does not return. Each χ² is divided by the finite-panel factor.
    """
    z, ld = region.z, region.ld.operator
    candidate = region.outside
    chosen: list[int] = []
    columns, joint = np.empty((0, len(z))), np.empty(0)
    for _ in range(_MOST_STEPS):
        precision = np.linalg.inv(columns[:, chosen])
        effects = precision @ z[chosen]
        noise = region.inflation + effects @ z[chosen] * region.spurious_r2
        joint = effects**2 / np.diag(precision)
        # A variant's own effect adds no noise to its own test.
        weak = joint <= threshold * (noise - joint * region.spurious_r2)
        if weak.any():
            weakest = int(joint.argmin())
            del chosen[weakest]
            columns, joint = np.delete(columns, weakest, axis=0), np.delete(joint, weakest)
            continue
        slopes = precision @ columns
        free = 1 - np.einsum("kj,kj->j", columns, slopes)
        # Neither the new variant nor any chosen one may become nearly determined by the rest.
        room = 1 / (1 - collinearity) - np.diag(precision)
        allowed = candidate & (free > 1 - collinearity)
        allowed &= (slopes**2 < room[:, None] * free).all(axis=0)
        gain = (z - effects @ columns) ** 2 / np.where(allowed, free, np.inf)
        # Rounding must not decide between perfect proxies.
        best = int(np.argmax(gain >= gain.max() * (1 - 1e-9)))
        if gain[best] <= threshold * noise:
            break
        candidate[best] = False
        chosen.append(best)
        columns, joint = np.vstack([columns, ld.column(best)]), np.append(joint, gain[best])
    return region.keys[np.sort(np.array(chosen, np.int64)[np.argsort(-joint)[:most]])]


@dataclass(frozen=True)
class Conditioned:
    """Conditions z on the variants ``keys``, and drops the gene's that they nearly determine."""

    keys: Indices
    collinearity: float

    def __call__(self, region: Region) -> Region:
        leads = region.find(self.keys)[0]
        if not len(leads):
            return region
        whiten = np.linalg.inv(np.linalg.cholesky(region.ld.between(leads, leads).astype(float)))
        explained = ((whiten @ region.ld.between(leads, region.gene)) ** 2).sum(axis=0)
        rest = region.without_effects(leads, whiten.T @ (whiten @ region.z[leads]))
        rest = rest.with_term(Term(leads, np.zeros(len(leads)), np.sqrt(region.inflation) * whiten))
        return replace(rest, gene=region.gene[explained <= self.collinearity])


def fit_stepwise(region: Region, threshold: float, collinearity: float, most: int) -> Conditioned:
    """Select among the flanks, to condition on the result."""
    return Conditioned(_select(region, threshold, collinearity, most), collinearity)
