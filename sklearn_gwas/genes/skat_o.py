"""The exact p-value of the best of SKAT-O's mixtures.

With scores s, the statistics are Q_ρ = (1 − ρ)‖s‖² + ρ(Σs)². Given the standardised burden η,
‖s‖² is a noncentral quadratic form, and all the Q_ρ stay below their quantiles if it stays below
one bound. That leaves one integral over η.
"""

import math
from itertools import pairwise

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.genes.tails import form_quantile, log_form_tail, log_normal_tail

RHO = np.array([0, 0.01, 0.04, 0.09, 0.16, 0.25, 0.5, 1])
_NONE = np.empty(0)
_ROUGH_STEP = 0.25
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(5)


def log_skat_o(scores: Floats, values: Floats, vectors: Floats) -> float:
    """log p for weighted scores whose covariance has these eigenvalues and eigenvectors."""
    squares, total = scores @ scores / values[0], scores.sum() ** 2 / values[0]
    values = values / values[0]
    loadings = np.sqrt(values) * vectors.sum(axis=0)
    variance = loadings @ loadings
    if len(values) == 1 or variance < 1e-9:
        return log_form_tail(squares, values, _NONE, 0.12)
    spectra = [values] + [
        np.linalg.eigvalsh(np.diag((1 - rho) * values) + rho * np.outer(loadings, loadings))
        for rho in RHO[1:-1]
    ]
    spectra = [spectrum.clip(0) for spectrum in spectra] + [np.array([variance])]
    least = min(
        log_form_tail((1 - rho) * squares + rho * total, spectrum, _NONE, 0.12)
        for rho, spectrum in zip(RHO, spectra, strict=True)
    )
    if least > -1e-6:
        return least
    quantiles = np.array([form_quantile(least, spectrum) for spectrum in spectra])
    along = np.sqrt(values / variance) * loadings
    rest, axes = np.linalg.eigh(np.diag(values) - np.outer(along, along))
    heights, slopes = quantiles[:-1] / (1 - RHO[:-1]), variance * RHO[:-1] / (1 - RHO[:-1])
    edge = math.sqrt(quantiles[-1] / variance)
    nodes, weights = _quadrature(heights, slopes, along @ along, edge)
    bounds = (heights - slopes * nodes[:, None] ** 2).min(axis=1)
    inside = _integrate(nodes, weights, bounds, rest.clip(0), (along @ axes) ** 2, least)
    # The union of eight events of equal probability lies between one and eight times that.
    ratio = inside + math.exp(float(log_normal_tail(edge)) - least)
    return min(least + math.log(min(max(ratio, 1), len(RHO))), 0.0)


def _quadrature(heights: Floats, slopes: Floats, pull: float, edge: float) -> tuple[Floats, Floats]:
    """Gauss's rule on (0, edge), in panels that shrink towards where the burden alone rejects."""
    certain = min(edge, math.sqrt((heights / (slopes + pull)).min()))
    gaps = np.cumsum(np.minimum(0.02 * 3.0 ** np.arange(5), 1) / max(1, certain / 4))
    even = np.linspace(0, certain, 2 + min(int(certain / 1.2), 100))
    near = certain - gaps[gaps < certain]
    cuts = np.unique(np.r_[0, even[even < near.min(initial=certain)], near, certain])
    beyond = certain + gaps[1::2]
    cuts = np.unique(np.r_[cuts, beyond[beyond < edge], edge])
    low, high = np.array(list(pairwise(cuts))).T[:, :, None]
    half = (high - low) / 2
    return (low + half * (1 + _NODES)).ravel(), (half * _NODE_WEIGHTS).ravel()


@kernel
def _integrate(
    nodes: Floats, weights: Floats, bounds: Floats, rest: Floats, shifts: Floats, unit: float
) -> float:
    """2∫ P(‖s‖² > bound | η) φ(η) dη in units of exp(unit). ``rest[0]`` is the one that is 0."""
    total = 0.0
    for k in range(len(nodes)):
        square = nodes[k] ** 2
        bound = bounds[k] - square * shifts[0]
        tail = log_form_tail(bound, rest[1:], square * shifts[1:], _ROUGH_STEP)
        total += weights[k] * math.exp(tail - square / 2 - unit)
    return total * math.sqrt(2 / math.pi)
