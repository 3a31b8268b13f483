"""The polygenic background of a gene: its variance τ, and the covariance that it adds.

The flanks have z ~ N(0, τU² + U). Up to a constant, −2 log L = log|I + τU| − τ·zᵀ(I + τU)⁻¹z, which
needs only U's eigenvalues and z's squares along them, block by block.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d
from scipy.optimize import brentq

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.data.genotype_source import spread_evenly
from sklearn_gwas.genes.lowrank import low_rank_root
from sklearn_gwas.genes.region import Region, Term
from sklearn_gwas.genes.spectrum import spectral_measure

_LARGEST_RANK = 700
_SMALLEST_EIGENVALUE = 1e-8
_SMALLEST_TAU = 1e-7
_RIDGES = 0.3 * 0.7 ** np.arange(30)
_LARGEST_PANEL_SHARE = 0.4
_NEIGHBOURS = 31
_MOST_PROBES = 500
_PLAIN_LD = 20  # r² in units of its sampling noise


@dataclass(frozen=True)
class _Spectrum:
    """The eigenvalues d of one block, the squares of √U·z along them, and ‖z‖²."""

    values: Floats
    squares: Floats
    total: float


def _spectra(region: Region, rows: Indices, may_be_thin: bool = True) -> Iterator[_Spectrum]:
    """The spectrum of these variants or, where that would be slow, of their two halves."""
    z = region.z[rows] / math.sqrt(region.inflation)
    dtype: Any = np.float64 if region.as_given else np.float32
    ld, root = region.ld, None
    if ld.is_factor and ld.values.shape[1] < len(rows):
        root = ld.values[rows].astype(dtype, copy=False)
    elif may_be_thin and not ld.is_factor and len(rows) > _LARGEST_RANK:
        root = low_rank_root(ld.values, rows, len(rows) // 2 if region.as_given else _LARGEST_RANK)
    if (len(rows) if root is None else root.shape[1]) > _LARGEST_RANK and not region.as_given:
        for half in np.array_split(rows, 2):
            yield from _spectra(region, half, may_be_thin=False)
        return
    if root is None:
        values, squares = spectral_measure(ld.between(rows, rows).astype(dtype, copy=False), z)
        squares *= values
    else:
        root = root.astype(dtype, copy=False)
        values, squares = spectral_measure(root.T @ root, z.astype(dtype) @ root)
    kept = values > _SMALLEST_EIGENVALUE
    values, squares = values[kept], squares[kept]
    # The published likelihood ignores the part of z that lies outside the range of U.
    yield _Spectrum(values, squares, (squares / values if region.as_given else z**2).sum())


def _flank_spectra(region: Region) -> list[_Spectrum]:
    cuts = np.flatnonzero(np.diff(region.blocks[region.flanks])) + 1
    spectra = []
    for rows in [region.flanks] if region.as_given else np.split(region.flanks, cuts):
        # A whole block that holds none of the gene is the same for the gene's neighbours.
        key = (region.keys[rows].tobytes(), region.z[rows].tobytes(), region.inflation)
        if key not in region.shared:
            region.shared[key] = list(_spectra(region, rows))
        spectra += region.shared[key]
    return spectra


@kernel
def _excess(
    tau: float, ridge: float, values: Floats, squares: Floats, total: float, per_genome: float
) -> float:
    """zᵀ(I + μΣ)⁻²z less its expectation under τ, for the population's LD Σ.

    A panel's (I + ridge·U)⁻¹ estimates (I + μΣ)⁻¹, where μ = ridge·(1 − df/genomes). With exact LD
    and ``ridge == tau`` this is twice the slope of the log likelihood.
    """
    df = df_slope = fit = fit_slope = 0.0
    for i in range(len(values)):
        shrink = 1 / (1 + ridge * values[i])
        df += ridge * values[i] * shrink
        df_slope += values[i] * shrink**2
        fit += ridge * squares[i] * shrink
        fit_slope += squares[i] * shrink**2
    mu = ridge * (1 - df * per_genome)
    mu_slope = 1 - (df + ridge * df_slope) * per_genome
    noise = df_slope / mu_slope
    return total - fit - mu * fit_slope / mu_slope - noise - tau * (df / mu - noise) / mu


def _largest_ridge(spectrum: _Spectrum, per_genome: float) -> float:
    """Past this, the weights lean on small eigenvalues, which a panel or a cut block gets wrong."""
    used = (1 - (1 + _RIDGES[:, None] * spectrum.values) ** -2.0).sum(axis=1) * per_genome
    return _RIDGES[np.count_nonzero(used[:-1] > _LARGEST_PANEL_SHARE)]


def estimate_tau(region: Region) -> float:
    """τ from the flanks' z-scores, between 0 and the value at which they explain the trait."""
    if not len(region.flanks):
        return 0.0
    spectra, per_genome = _flank_spectra(region), region.spurious_r2
    is_exact = region.as_given or (region.is_closed and len(spectra) == 1 and not per_genome)
    limits = [math.inf if is_exact else _largest_ridge(part, per_genome) for part in spectra]

    def slope(tau: float) -> float:
        return sum(
            _excess(tau, min(tau, limit), part.values, part.squares, part.total, per_genome)
            for part, limit in zip(spectra, limits, strict=True)
        )

    def deviance(tau: float) -> float:
        return sum(
            (np.log1p(tau * part.values) + tau**2 * part.squares / (1 + tau * part.values)).sum()
            - tau * part.total
            for part in spectra
        )

    rank = sum(len(part.values) for part in spectra)
    bound = region.n / region.inflation / (rank if region.as_given else len(region.flanks))
    peaks, before, rising = [], 0.0, True
    for tau in np.geomspace(min(_SMALLEST_TAU, bound), bound, 40):
        was_rising, rising = rising, slope(tau) > 0
        if was_rising and not rising:
            peaks.append(brentq(slope, before, tau, rtol=1e-9) if before else 0.0)
            # Further peaks come from the smallest eigenvalues, where any error in the LD shows.
            if not region.as_given:
                return region.inflation * peaks[0]
        before = tau
    return region.inflation * min([*peaks, bound] if rising else peaks, key=deviance)


def _real_shares(region: Region) -> Floats:
    """For each flanking variant, the share of its r² with the gene that is not sampling noise."""
    noise = region.spurious_r2
    if not noise:
        return np.ones(len(region.flanks))
    probes = region.gene[spread_evenly(len(region.gene), _MOST_PROBES)]
    r2 = region.ld.between(probes, region.flanks) ** 2
    mean = r2.mean(axis=0, dtype=float)
    real = 1 - noise * (1 - mean) / np.maximum(uniform_filter1d(mean, _NEIGHBOURS), noise)
    return np.where(r2.max(axis=0) > _PLAIN_LD * noise, 1, real)


@dataclass(frozen=True)
class Background:
    """Adds effects of variance ``tau``, in a study of ``n`` people, on all flanking variants."""

    tau: float
    n: float

    def __call__(self, region: Region) -> Region:
        if not self.tau or not len(region.flanks) or not len(region.gene):
            return region
        variances = self.tau * region.n / self.n * _real_shares(region)
        return region.with_term(Term(region.flanks, variances))


def fit_background(region: Region) -> Background:
    """Estimate the background of one region."""
    return Background(estimate_tau(region), region.n)


def taucor(
    z: ArrayLike, ld: ArrayLike, gene: ArrayLike, n: float, *, n_reference: float | None = None
) -> tuple[float, Floats]:
    """Estimate one gene's polygenic background, and add it to the gene's covariance.

    Parameters
    ----------
    z : array of shape (p,)
        The z-scores of the gene and its flanks, in genome order.
    ld : array of shape (p, p)
    gene : mask or indices
        The gene's variants.
    n : float
        The study's size, which bounds τ.
    n_reference : float, optional
        The genomes behind ``ld``: None if it is exact, ``math.inf`` for the published method.

    Returns
    -------
    tau : float
    covariance : array of shape (m, m)
        Of the gene's z-scores, in genome order.
    """
    region = Region.from_arrays(z, ld, gene, n, n_reference)
    background = fit_background(region)
    return background.tau, background(region).covariance(region.gene).values
