"""The regression on one variant, of unknown identity, that each step of the engine solves.

With a prior variance V and the shrinkage s = V / (1 + V), a variant whose residual z-score is r
has the log Bayes factor (s·r² + log(1 − s)) / 2.
"""

import numpy as np

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.jit import kernel

_LONGEST_STEP = 0.15
_MOST_STEPS = 60


@kernel
def _exp(x: float) -> float:
    """exp(x) for x ≤ 0, to ten digits and 0 below −40. Unlike libm's, it vectorises."""
    y = max(x, -40.0) / 256
    tail = 1 / 120 + y * (1 / 720 + y * (1 / 5040 + y / 40320))
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * tail))))
    for _ in range(8):
        y *= y
    return y if x > -40 else 0.0


@kernel
def _largest(values: Floats) -> float:
    """The maximum, in four independent chains."""
    a = b = c = d = values[-1]
    for j in range(0, len(values) - 3, 4):
        a, b = max(a, values[j]), max(b, values[j + 1])
        c, d = max(c, values[j + 2]), max(d, values[j + 3])
    for j in range(len(values) // 4 * 4, len(values)):
        a = max(a, values[j])
    return max(max(a, b), max(c, d))


@kernel
def _climb(gaps: Floats, top: float, prior: Floats, shrinkage: float) -> tuple[float, float]:
    """The local maximum of the log Bayes factor uphill of ``shrinkage``, and its height.

    ``gaps`` is r² less its maximum ``top``. A maximum solves s = 1 − 1 / E[r²]. Iterating that map
    never passes a solution; Newton's steps, kept short and inside a bracket, get there sooner.
    """
    low, high = -1.0, 1.0
    best, height = 0.0, -np.inf
    for _ in range(_MOST_STEPS):
        total, first, second = 1e-300, 0.0, 0.0
        for j in range(len(gaps)):
            weight = prior[j] * _exp(0.5 * shrinkage * gaps[j])
            total += weight
            first += weight * gaps[j]
            second += weight * gaps[j] * gaps[j]
        value = np.log(total) + 0.5 * (shrinkage * top + np.log1p(-shrinkage))
        if value > height:
            best, height = shrinkage, value
        mean = max(top + first / total, 1e-12)
        step = 1 - 1 / mean - shrinkage
        if step > 0:
            low = shrinkage
        else:
            high = shrinkage
        slope = 1 - (second / total - (first / total) ** 2) / (2 * mean * mean)
        longest = max(abs(step), _LONGEST_STEP)
        step = min(max(step / max(slope, 1e-6), -longest), longest)
        if abs(step) < 1e-6 * (1 - shrinkage) or high == 0:
            break
        shrinkage = max(shrinkage + step, 0.0)
        if not low < shrinkage < high:
            shrinkage = (max(low, 0.0) + high) / 2
    return best, height


@kernel
def best_shrinkage(residual: Floats, prior: Floats, previous: float) -> float:
    """The shrinkage with the largest Bayes factor; 0 if no effect explains the data best."""
    gaps = np.empty(len(residual))
    for j in range(len(gaps)):
        gaps[j] = residual[j] * residual[j]
    top = _largest(gaps)
    if not 1 < top < 1e15:
        return 0.0
    for j in range(len(gaps)):
        gaps[j] -= top
    # One variant's signal and a diffuse excess can each make a maximum.
    upper, upper_height = _climb(gaps, top, prior, 1 - 1 / top)
    nearest, nearest_height = _climb(gaps, top, prior, previous)
    if max(upper_height, nearest_height) <= 1e-10:
        return 0.0
    return upper if upper_height > nearest_height else nearest


@kernel
def update_effect(
    residual: Floats, shrinkage: Floats, log_odds: Floats, inclusion: Floats, effect: Floats
) -> float:
    """Write the inclusion probabilities and the mean effect, and return the log Bayes factor.

    ``log_odds`` is each variant's log prior plus log(1 − s) / 2.
    """
    for j in range(len(residual)):
        inclusion[j] = log_odds[j] + 0.5 * shrinkage[j] * residual[j] * residual[j]
    top = _largest(inclusion)
    total = 0.0
    for j in range(len(residual)):
        inclusion[j] = _exp(inclusion[j] - top)
        total += inclusion[j]
    for j in range(len(residual)):
        inclusion[j] /= total
        effect[j] = inclusion[j] * shrinkage[j] * residual[j]
    return top + np.log(total)
