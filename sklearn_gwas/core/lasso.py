"""The lasso on summary statistics, by batch screening (BASIL).

It minimises ½βᵀAβ − βᵀz + ½·ridge·‖β‖² + λ·Σ penalty·|β| over several copies of p variants. A is
never formed: its entry is ``ld`` within a copy and ``shared`` between two.
"""

from typing import NamedTuple

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.jit import kernel

_PATH_RATIO = 0.6
_FIRST_BATCH = 24
_WORTH_SCREENING = 0.75
_PATH_TOLERANCE, _TOLERANCE = 1e-2, 1e-7
_MOST_SWEEPS = 20_000


class Gram(NamedTuple):
    """Rows of Σ and of Σ − D. Those that are not yet ``known`` are made when a variant enters.

    For them, Σ = UᵀU and Σ − D = UᵀKU, where U is ``upper`` and K is ``kept`` padded with zeros.
    """

    ld: Floats
    shared: Floats
    known: Mask
    upper: Floats
    kept: Floats

    @classmethod
    def dense(cls, ld: Floats, shared: Floats) -> "Gram":
        nothing = np.empty((0, 0), ld.dtype)
        return cls(ld, shared, np.ones(len(ld), bool), nothing, nothing)

    @classmethod
    def factored(cls, upper: Floats, kept: Floats) -> "Gram":
        unknown = np.zeros(len(upper), bool)
        return cls(np.empty_like(upper), np.empty_like(upper), unknown, upper, kept)


def basil(
    z: Floats, gram: Gram, lam: float, ridge: float, penalty: Floats
) -> tuple[Floats, Floats, bool]:
    """β, the residual z − Aβ, and whether all converged, for z of shape (draws, copies, p).

    A variant whose ``penalty`` is infinite never enters.
    """
    z = np.ascontiguousarray(z, float)
    beta, residual = np.zeros(z.shape), z.copy()
    flat_z, flat_beta, flat_residual = (array.reshape(len(z), -1) for array in (z, beta, residual))
    converged = _fit_paths(
        flat_z,
        flat_beta,
        flat_residual,
        np.tile(penalty, z.shape[1]),
        float(lam),
        float(ridge),
        *gram,
    )
    return beta, residual, converged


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
    known: Mask,
    upper: Floats,
    kept: Floats,
) -> bool:
    converged = True
    for draw in range(len(all_z)):
        z, beta, residual = all_z[draw], all_beta[draw], all_residual[draw]
        inverse_penalty = np.empty(len(z))  # 0 once a coordinate is in the strong set
        for i in range(len(z)):
            inverse_penalty[i] = 1 / penalty[i]
        top = _largest_outside(residual, inverse_penalty)
        n_steps = int(np.log(target / top) / np.log(_PATH_RATIO)) + 1 if top > target else 0
        members = np.empty(len(z), np.int64)
        size, step = len(z) * 0, 1  # a literal 0 would compile _screen twice
        while step <= n_steps:
            size = _screen(residual, inverse_penalty, members, size, _WORTH_SCREENING * target)
            strong = members[:size]
            block, filled = np.empty((size, size)), np.zeros(size, np.bool_)
            b, r, limit = np.empty(size), np.empty(size), np.empty(size)
            while step <= n_steps:
                lam = top * (target / top) ** (step / n_steps)
                tolerance = _TOLERANCE if step == n_steps else _PATH_TOLERANCE
                for a in range(size):
                    i = strong[a]
                    b[a], r[a], limit[a] = beta[i], residual[i], lam * penalty[i]
                while True:
                    wanted = _descend(block, filled, b, r, limit, ridge, tolerance)
                    if wanted < 0:
                        break
                    j = strong[wanted] % len(ld)
                    if not known[j]:
                        _make_rows(j, upper, kept, ld[j], shared[j])
                        known[j] = True
                    for a in range(size):
                        k = strong[a] % len(ld)
                        same_copy = strong[a] - k == strong[wanted] - j
                        block[wanted, a] = ld[j, k] if same_copy else shared[j, k]
                    filled[wanted] = True
                converged &= wanted == -1
                if wanted != -1:  # the rest of the path would only repeat the failure
                    step = n_steps
                for a in range(size):
                    beta[strong[a]] = b[a]
                _residual(z, strong, b, ld, shared, residual)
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
def _make_rows(j: int, upper: Floats, kept: Floats, ld: Floats, shared: Floats) -> None:
    pull = np.zeros(len(upper), upper.dtype)
    for i in range(len(ld)):
        ld[i] = shared[i] = 0
    for k in range(min(j + 1, len(kept))):
        weight, row = upper[k, j], kept[k]
        for i in range(len(kept)):
            pull[i] += weight * row[i]
    for k in range(max(j + 1, len(kept))):
        start = k - k % 16  # whole vectors; the extra entries are zeros
        row, own, other = upper[k, start:], ld[start:], shared[start:]
        weight, pulled = upper[k, j], pull[k]
        for i in range(len(row)):
            own[i] += weight * row[i]
            other[i] += pulled * row[i]


@kernel
def _residual(
    z: Floats, strong: Indices, b: Floats, ld: Floats, shared: Floats, out: Floats
) -> None:
    p = len(ld)
    common = np.zeros(p)
    for i in range(len(z)):
        out[i] = z[i]
    for a in range(len(b)):
        if b[a]:
            j = strong[a] % p
            own, other, copy, weight = ld[j], shared[j], out[strong[a] - j :], b[a]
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
