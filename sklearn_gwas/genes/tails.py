"""Tail probabilities as natural logarithms, so that none underflows."""

import cmath
import math

import numpy as np
from scipy import special

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel

_STEP = 0.12
# The contour leaves at 67.5° to the real axis: the middle of the sector where the integrand decays.
_BEND = math.tan(math.pi / 8)
_NONE = np.empty(0)


def log_quadratic_tail(q: float, eigenvalues: Floats) -> float:
    """log P(Σ λχ²₁ > q), with a relative error near 1e-8 in the probability, however small.

    The moment generating function is inverted by the trapezoid rule on a hyperbola through the
    saddlepoint, where the integrand neither oscillates nor cancels.

    Parameters
    ----------
    q : float
        The statistic.
    eigenvalues : array
        The λ. Those that are not positive are passed over.
    """
    eigenvalues = np.asarray(eigenvalues, float)
    if not (eigenvalues > 0).any() or not np.isfinite(eigenvalues).all() or not np.isfinite(q):
        raise InputError("q and the eigenvalues must be finite, with one eigenvalue above 0.")
    largest = eigenvalues.max()
    return log_form_tail(q / largest, eigenvalues[eigenvalues > 0] / largest, _NONE, _STEP)


@kernel
def _slopes(t: float, weights: Floats, shifts: Floats) -> tuple[float, float]:
    """The first two derivatives of the cumulant generating function."""
    first = second = 0.0
    for i in range(len(weights)):
        gain = 1 / (1 - 2 * t * weights[i])
        shift = shifts[i] * gain if len(shifts) else 0.0
        first += gain * (weights[i] + shift)
        second += 2 * gain**2 * weights[i] * (weights[i] + 2 * shift)
    return first, second


@kernel
def _saddlepoint(q: float, weights: Floats, shifts: Floats, upper: bool) -> tuple[float, float]:
    """Where K(t) − tq − log|t| is least on one side of 0, and its width there."""
    low, high = (0.0, 0.5 / weights.max()) if upper else (-1e300, -1 / q)
    t = high / 2 if upper else high
    width = 0.0
    for _ in range(200):
        first, second = _slopes(t, weights, shifts)
        slope, width = first - q - 1 / t, 1 / math.sqrt(second + 1 / t**2)
        if abs(slope) * width < 0.05:
            break
        low, high = (low, t) if slope > 0 else (t, high)
        t -= slope * width**2
        if not low < t < high:
            t = (low + high) / 2
    return t, width


@kernel
def log_form_tail(q: float, weights: Floats, shifts: Floats, step: float) -> float:
    """log P(Σ (√weights·x + √shifts)² > q) for standard normal x. ``shifts`` may be empty."""
    if q <= 1e-100 * weights.max():
        return 0.0
    upper = q >= _slopes(0.0, weights, shifts)[0]
    centre, width = _saddlepoint(q, weights, shifts, upper)
    peak = -centre * q
    rates, pulls = np.empty(len(weights)), np.zeros(len(weights))
    for i in range(len(weights)):
        gain = 1 / (1 - 2 * centre * weights[i])
        rates[i] = 2 * weights[i] * gain
        peak += 0.5 * math.log(gain)
        if len(shifts):
            peak += centre * shifts[i] * gain
            pulls[i] = shifts[i] * gain**2
    total = 0.5 / centre
    for node in range(1, 400):
        cosh, sinh = math.cosh(node * step), math.sinh(node * step)
        x, y = width * _BEND * (cosh - 1), width * sinh
        along = across = 0.0
        if len(shifts):
            for i in range(len(rates)):
                a, b = 1 - rates[i] * x, rates[i] * y
                along += pulls[i] * a / (a * a + b * b)
                across += pulls[i] * b / (a * a + b * b)
        # One logarithm serves the whole product, if the turns that its argument makes are counted.
        product, logarithm = 1 + 0j, 0j
        for i in range(len(rates)):
            below = product.imag < 0
            product *= complex(1 - rates[i] * x, -rates[i] * y)
            if below and product.imag >= 0:
                logarithm -= 2j * math.pi
            size = abs(product.real) + abs(product.imag)
            if not 1e-100 < size < 1e100:
                product, logarithm = product / size, logarithm + math.log(size)
        s = complex(x, y)
        exponent = s * complex(along - q, across) - 0.5 * (logarithm + cmath.log(product))
        term = cmath.exp(exponent) * complex(cosh, -_BEND * sinh) / (centre + s)
        total += term.real
        if abs(term) < math.exp(-2.5 / step) * abs(total):
            break
    log_side = min(peak + math.log(abs(total) * width * step / math.pi), 0.0)
    return log_side if upper else math.log1p(-math.exp(log_side))


@kernel
def form_quantile(log_p: float, weights: Floats) -> float:
    """The q at which log P(Σ weights·χ²₁ > q) is ``log_p``, by safeguarded secants."""
    none = np.empty(0)
    before, miss_before, low, high = 0.0, -log_p, 0.0, math.inf
    q = weights.sum() - 2 * log_p * weights.max()
    for _ in range(100):
        miss = log_form_tail(q, weights, none, 0.2) - log_p
        if abs(miss) < 1e-4 * min(1.0, -log_p) or high - low < 1e-10 * q:
            break
        low, high = (q, high) if miss > 0 else (low, q)
        guess = q - miss * (q - before) / (miss - miss_before)
        before, miss_before = q, miss
        q = guess if low < guess < min(high, 4 * q) else min((low + high) / 2, 2 * q)
    return q


def log_normal_tail(z: Floats | float) -> Floats:
    """The two-sided log p of a z-score."""
    return math.log(2) + special.log_ndtr(-np.abs(z))


def log_chi2_tail(q: float, df: int) -> float:
    """log P(χ² > q)."""
    p = special.chdtrc(df, q)
    return math.log(p) if p > 1e-290 else log_form_tail(float(q), np.ones(df), _NONE, _STEP)


def log_f_tail(f: float, df: float, residual_df: float) -> float:
    """log P(F > f)."""
    p = special.fdtrc(df, residual_df, f)
    if p > 1e-290:
        return math.log(p)
    # The incomplete beta function as a series in (1 − x)/x, whose terms fall fast this far out.
    a, b, odds = residual_df / 2, df / 2, df * f / residual_df
    lead = (1 - a - b) * math.log1p(odds) + (b - 1) * math.log(odds) - special.betaln(a, b)
    if odds < 1:
        k = np.arange(1, 30 + df)
        series = np.cumprod((b - k) / ((a + k) * odds))
        series = series[: np.abs(series).argmin() + 1]
    else:
        k = np.arange(60 + 4 * df)
        series = np.cumprod((a + b + k) / ((a + 1 + k) * (1 + odds)))
        lead += math.log(odds / (1 + odds))
    return lead - math.log(a) + math.log1p(series.sum())


def cauchy_combination(log_p: Floats) -> float:
    """Combine dependent p-values with equal weights (ACAT). NaNs are passed over.

    Parameters
    ----------
    log_p : array
        Natural logarithms, as is the result.
    """
    log_p = np.asarray(log_p, float)
    log_p = log_p[~np.isnan(log_p)]
    if len(log_p) < 2:
        return float(log_p[0]) if len(log_p) else math.nan
    least = log_p.min()
    if least == -math.inf:
        return -math.inf
    if least < -100:
        return float(least - math.log(np.exp(least - log_p).mean()))
    # A z rounded to 0 has p = 1, whose Cauchy quantile is infinite and would veto all the others.
    p = np.minimum(np.exp(log_p), 1 - 1e-4)
    return math.log(math.atan2(1, (1 / np.tan(np.pi * p)).mean()) / math.pi)
