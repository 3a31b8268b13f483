"""The matrix D that sets knockoffs apart from their originals.

D is block-diagonal over the groups, with 0 ⪯ D ⪯ (M+1)/M·Σ for M knockoffs.
"""

import warnings
from itertools import pairwise

import numpy as np
import scipy.linalg
import scipy.sparse

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.core.linalg import inverse, rearranged
from sklearn_gwas.knockoffs.groups import group_order
from sklearn_gwas.knockoffs.small_matrices import add_product, cut, invert

_FIRST_PACE, _SPEED_UP = 0.3, 1.6
_MOST_CROWDING = 1e3
_LARGEST_SDP = 1_000
_INTERIOR_POINT_UP_TO = 40


def solve_maxent(
    ld: Floats, groups: Indices, n_knockoffs: int, *, tol: float = 1e-6, max_iter: int = 500
) -> Floats:
    """Maximise log det((M+1)/M·Σ − D) + M·log det D, by closed-form steps on one group at a time.

    It stops when a sweep changes the diagonal of D by less than ``tol`` of itself, on average.
    """
    order, edges = group_order(groups)
    share = n_knockoffs / (n_knockoffs + 1)
    bound = rearranged(ld, order) / share
    d = np.zeros_like(bound)
    width = max(48, len(ld) // 12)
    cuts = np.append(np.unique(edges[:-1] // width, return_index=True)[1], len(edges) - 1)
    runs = [edges[a : b + 1] for a, b in pairwise(cuts.tolist())]
    precision, pace, change = inverse(bound), _FIRST_PACE, np.inf
    for _ in range(max_iter):
        trial = _swept(precision, d, runs, share, pace)
        following = _inverse_with_room(bound, trial, n_knockoffs)
        if following is None:
            pace /= 2
            continue
        change = np.abs(1 - d.diagonal() / trial.diagonal()).mean() / pace
        d, precision, pace = trial, following, min(1.0, pace * _SPEED_UP)
        if change < tol:
            break
    else:
        from sklearn.exceptions import ConvergenceWarning

        message = f"Maximum-entropy knockoffs still changed by {change:.1g} a sweep."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return rearranged((d + d.T) / 2, np.argsort(order))


def _inverse_with_room(bound: Floats, d: Floats, n_knockoffs: int) -> Floats | None:
    """The inverse of ``bound - d``, or None if the groups have left each other almost no room.

    Along a chain of LD, steps that are each the best can shrink the room exponentially.
    """
    try:
        precision = inverse(bound - d)
    except np.linalg.LinAlgError:
        return None
    # At the optimum each of these sums is M.
    crowding = np.einsum("ij,ij->i", precision, d).max()
    return precision if crowding < _MOST_CROWDING * n_knockoffs else None


def _swept(precision: Floats, d: Floats, runs: list[Indices], share: float, pace: float) -> Floats:
    """D after each group in turn has gone ``pace`` of the way to its best.

    Groups are updated in runs, so that the rest of the inverse follows by one product a run.
    """
    precision, d = precision.copy(), d.copy()
    for edges in runs:
        a, b = edges[0], edges[-1]
        local, updated = precision[a:b, a:b].copy(), d[a:b, a:b].copy()
        _update_groups(local, updated, edges - a, share, pace)
        step = updated - d[a:b, a:b]
        d[a:b, a:b] = updated
        if b < len(d):
            link = precision[a:b, b:]
            precision[b:, b:] += link.T @ ((step + step @ local @ step) @ link)
    return d


@kernel
def _update_groups(precision: Floats, d: Floats, edges: Indices, share: float, pace: float) -> None:
    for g in range(len(edges) - 1):
        a, b = edges[g], edges[g + 1]
        size = b - a
        slack, step = cut(precision, a, b, a, b), np.empty((size, size))
        invert(slack)
        for i in range(size):
            for j in range(size):
                room = slack[i, j] + d[a + i, a + j]
                step[i, j] = pace * (share * room - d[a + i, a + j])
                d[a + i, a + j] += step[i, j]
                slack[i, j] -= step[i, j]
        invert(slack)
        core = add_product(add_product(slack, step, np.zeros((size, size))), step, step.copy())
        link = cut(precision, a, b, edges[0], len(d))
        add_product(link, add_product(core, link, np.zeros(link.shape)), precision)


def largest_feasible(d: Floats, ld: Floats, n_knockoffs: int, margin: float = 0.0) -> Floats:
    """``d``, shrunk if need be until it is at most ``1 - margin`` times (M+1)/M·Σ."""
    largest = scipy.linalg.eigvalsh(d, ld, subset_by_index=[len(d) - 1] * 2)[0]
    return d * min(1, (1 - margin) * (n_knockoffs + 1) / n_knockoffs / largest)


def solve_equi(ld: Floats, groups: Indices, n_knockoffs: int) -> Floats:
    """The largest multiple, up to 1, of the LD within groups."""
    return largest_feasible(ld * (groups == groups[:, None]), ld, n_knockoffs)


def solve_sdp(ld: Floats, groups: Indices, n_knockoffs: int) -> Floats:
    """Minimise the sum over groups of the mean |Σ − D| within each, with cvxpy."""
    import cvxpy as cp

    if len(ld) > _LARGEST_SDP:
        raise InputError(
            f'method="sdp" takes up to {_LARGEST_SDP:,} representatives a block, and one has '
            f'{len(ld):,}. Use method="maxent".'
        )
    rows, columns = np.nonzero(groups == groups[:, None])
    pair = np.minimum(rows, columns) * len(ld) + np.maximum(rows, columns)
    entry = np.unique(pair, return_inverse=True)[1]
    free = cp.Variable(int(entry.max()) + 1)
    spread = scipy.sparse.csr_array(
        (np.ones(len(rows)), (rows * len(ld) + columns, entry)), (ld.size, free.size)
    )
    d = cp.reshape(spread @ free, ld.shape, order="C")
    sizes = np.bincount(rows)[rows]
    cost = cp.abs(ld[rows, columns] - free[entry]) @ (1 / sizes**2)
    problem = cp.Problem(cp.Minimize(cost), [d >> 0, (n_knockoffs + 1) / n_knockoffs * ld - d >> 0])
    problem.solve(solver=cp.CLARABEL if len(ld) <= _INTERIOR_POINT_UP_TO else cp.SCS)
    if free.value is None:
        raise InputError(f'The SDP could not be solved ({problem.status}). Use method="maxent".')
    # Solvers meet their constraints only to a tolerance.
    solution = np.asarray(d.value)
    solution = solution + (1e-7 - min(np.linalg.eigvalsh(solution)[0], 0)) * np.eye(len(ld))
    return largest_feasible(solution, ld, n_knockoffs)
