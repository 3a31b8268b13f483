"""The lasso on summary statistics, by batch screening (BASIL).

It minimises ½βᵀAβ − βᵀz + ½·ridge·‖β‖² + λ·Σ penalty·|β| over several copies of p variants. A is
never formed: its entry is ``ld`` within a copy and ``shared`` between two. z has the shape
(draws, copies, p), and a variant whose ``penalty`` is infinite never enters.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.jit import kernel

_PATH_RATIO = 0.6
_FIRST_BATCH = 24
# Shares of the penalty from which a variant joins the problem, and a copy the strong set.
_WORTH_A_ROW, _WORTH_SCREENING = 0.93, 0.75
_PATH_TOLERANCE, _TOLERANCE = 1e-2, 1e-7
_MOST_SWEEPS = 20_000


class Gram(NamedTuple):
    """Σ and Σ − D among some variants. ``times`` gives Aβ at all variants, for β on those."""

    ld: Floats
    shared: Floats
    times: Callable[[Floats], Floats]


class Solution(NamedTuple):
    """β and the residual z − Aβ of the variants at ``places``. All others have no effect."""

    places: Indices
    beta: Floats
    residual: Floats
    converged: bool


def basil(
    z: Floats,
    ld: Floats,
    shared: Floats,
    lam: float,
    ridge: float,
    penalty: Floats,
    start: Floats | None = None,
) -> Solution:
    """The solution for matrices at hand. ``start`` is the one before more variants joined."""
    z = np.ascontiguousarray(z, float)
    beta, residual = np.zeros(z.shape) if start is None else start, np.empty(z.shape)
    flat = len(z), -1
    arrays = z.reshape(flat), beta.reshape(flat), residual.reshape(flat)
    converged = _fit_paths(*arrays, penalty, float(lam), float(ridge), ld, shared)
    return Solution(np.arange(len(penalty)), beta, residual, converged)


def screened_basil(
    z: Floats, gram: Callable[[Indices], Gram], lam: float, ridge: float, penalty: Floats
) -> Solution:
    """The same, with matrices only among the variants that come near to entering."""
    nothing = np.zeros((*z.shape[:2], 0))
    found = Solution(np.arange(0), nothing, nothing, True)
    residual = z
    while found.converged:
        closeness = np.abs(residual).max(axis=(0, 1)) / (lam * penalty)
        closeness[found.places] = 1
        if closeness.max() <= 1:
            break
        places = (closeness > _WORTH_A_ROW).nonzero()[0]
        ld, shared, times = gram(places)
        start = np.zeros((*z.shape[:2], len(places)))
        start[..., places.searchsorted(found.places)] = found.beta
        solved = basil(z.take(places, axis=2), ld, shared, lam, ridge, penalty[places], start)
        found = solved._replace(places=places)
        residual = z - times(found.beta.astype(z.dtype))
    return found


@kernel
def _fit_paths(
    all_z: Floats,
    all_beta: Floats,
    all_residual: Floats,
    penalty: Floats,
    target: float,
    ridge: float,
    ld: Floats,
    shared: Floats,
) -> bool:
    converged, p, n = True, len(ld), all_z.shape[1]
    inverse_penalty = np.empty(n)  # 0 once a coordinate is in the strong set
    members = np.empty(n, np.int64)
    for draw in range(len(all_z)):
        z, beta, residual = all_z[draw], all_beta[draw], all_residual[draw]
        size, step = n * 0, 1  # a literal 0 would compile _screen twice
        for start in range(0, n, p):
            for j in range(p):
                inverse_penalty[start + j] = 0 if beta[start + j] else 1 / penalty[j]
                members[size] = start + j
                size += beta[start + j] != 0
        _residual(z, members[:size], beta, ld, shared, residual)
        top = _largest_outside(residual, inverse_penalty)
        if top <= target:
            continue
        n_steps = 1 if size else int(np.log(target / top) / np.log(_PATH_RATIO)) + 1
        while step <= n_steps:
            size = _screen(residual, inverse_penalty, members, size, _WORTH_SCREENING * target)
            strong = members[:size]
            block, filled = np.empty((size, size)), np.zeros(size, np.bool_)
            b, r, limit = np.empty(size), np.empty(size), np.empty(size)
            variant = np.empty(size, np.int64)
            while step <= n_steps:
                lam = top * (target / top) ** (step / n_steps)
                tolerance = _TOLERANCE if step == n_steps else _PATH_TOLERANCE
                for a in range(size):
                    i = strong[a]
                    variant[a] = i % p
                    b[a], r[a], limit[a] = beta[i], residual[i], lam * penalty[variant[a]]
                while True:
                    wanted = _descend(block, filled, b, r, limit, ridge, tolerance)
                    if wanted < 0:
                        break
                    j = variant[wanted]
                    for a in range(size):
                        k = variant[a]
                        same_copy = strong[a] - k == strong[wanted] - j
                        block[wanted, a] = ld[j, k] if same_copy else shared[j, k]
                    filled[wanted] = True
                converged &= wanted == -1
                if wanted != -1:  # the rest of the path would only repeat the failure
                    step = n_steps
                for a in range(size):
                    beta[strong[a]] = b[a]
                _residual(z, strong, beta, ld, shared, residual)
                if wanted == -1 and _largest_outside(residual, inverse_penalty) > lam:  # KKT check
                    break
                step += 1
    return converged


@kernel
def _largest_outside(residual: Floats, inverse_penalty: Floats) -> float:
    largest = 0.0
    for i in range(len(residual)):
        largest = max(largest, abs(residual[i]) * inverse_penalty[i])
    return largest


@kernel
def _screen(
    residual: Floats, inverse_penalty: Floats, members: Indices, size: int, floor: float
) -> int:
    """Add the outside coordinates with the largest gradients, about doubling the strong set."""
    low, high = floor, _largest_outside(residual, inverse_penalty)
    batch, cutoff = max(size, _FIRST_BATCH), floor
    for _ in range(12):
        count = 0
        for i in range(len(residual)):
            count += abs(residual[i]) * inverse_penalty[i] > cutoff
        if count < batch:
            high = cutoff
        else:
            low = cutoff
        if high == floor or batch <= count <= 2 * batch:
            break
        cutoff = (low + high) / 2
    for i in range(len(residual)):
        if abs(residual[i]) * inverse_penalty[i] > low:
            members[size], inverse_penalty[i] = i, 0
            size += 1
    return size


@kernel
def _residual(
    z: Floats, strong: Indices, beta: Floats, ld: Floats, shared: Floats, out: Floats
) -> None:
    p = len(ld)
    common = np.zeros(p)
    for i in range(len(z)):
        out[i] = z[i]
    for i in strong:
        if beta[i]:
            j = i % p
            own, other, copy, weight = ld[j], shared[j], out[i - j :], beta[i]
            for k in range(p):
                common[k] += weight * other[k]
                copy[k] -= weight * (np.float64(own[k]) - other[k])
    for start in range(0, len(z), p):
        copy = out[start:]
        for k in range(p):
            copy[k] -= common[k]


@kernel
def _descend(
    block: Floats, filled: Mask, b: Floats, r: Floats, limit: Floats, ridge: float, tolerance: float
) -> int:
    """Coordinate descent on the strong set.

    Returns -1 at the optimum, -2 if it is not reached, or a coordinate whose row must be filled.
    """
    credit = 0.0
    for _ in range(_MOST_SWEEPS):
        wanted, worst = -1, 0.0
        for a in range(len(b)):
            excess = np.inf if b[a] else abs(r[a]) - limit[a]
            if not filled[a] and excess > worst:
                wanted, worst = a, excess
        if worst == np.inf:
            return wanted
        change, n_active = 0.0, 0
        for a in range(len(b)):
            if filled[a]:
                pull = r[a] + block[a, a] * b[a]
                shrunk = max(abs(pull) - limit[a], 0.0) / (block[a, a] + ridge)
                delta = (shrunk if pull > 0 else -shrunk) - b[a]
                n_active += shrunk > 0
                if delta:
                    _move(block[a], b, r, a, delta)
                    change = max(change, abs(delta))
        if wanted >= 0 and abs(r[wanted]) > limit[wanted]:
            return wanted
        if change < tolerance and wanted < 0:
            return -1
        # Descent crawls among variants in tight LD. Newton's step gets as much work as it does.
        credit += 3 * n_active * len(b)
        while credit > n_active**3 > 1:
            credit -= n_active**3
            if _newton(block, b, r, limit, ridge):
                break
    return -2


@kernel
def _move(row: Floats, b: Floats, r: Floats, a: int, delta: float) -> None:
    b[a] += delta
    for c in range(len(r)):
        r[c] -= delta * row[c]


@kernel
def _newton(block: Floats, b: Floats, r: Floats, limit: Floats, ridge: float) -> bool:
    """Go towards the optimum for the present signs. False if a coefficient reached 0 first."""
    active, n = np.empty(len(b), np.int64), 0
    for a in range(len(b)):
        active[n] = a
        n += b[a] != 0
    lower, step = np.empty((n, n)), np.empty(n)
    for i in range(n):
        a, row = active[i], lower[i]
        step[i] = r[a] - ridge * b[a] - (limit[a] if b[a] > 0 else -limit[a])
        for j in range(i + 1):
            total, other = block[a, active[j]], lower[j]
            for k in range(j):
                total -= row[k] * other[k]
            if j < i:
                row[j] = total / other[j]
                step[i] -= row[j] * step[j]
            else:
                row[i] = np.sqrt(max(total + ridge, 1e-6))
        step[i] /= row[i]
    length, blocking = 1.0, -1
    for i in range(n - 1, -1, -1):
        step[i] /= lower[i, i]
        for k in range(i):
            step[k] -= lower[i, k] * step[i]
        if step[i] * b[active[i]] < 0 and -b[active[i]] / step[i] < length:
            length, blocking = -b[active[i]] / step[i], i
    for i in range(n):
        a = active[i]
        _move(block[a], b, r, a, -b[a] if i == blocking else length * step[i])
    return blocking < 0
