"""How much noise a finite LD panel adds to the z-scores around strong effects.

The error in the panel's LD, times the effects b, acts as extra noise: the variance of z about
``ld @ b`` is φ = 1 + bᵀΣb / n_reference. Every method divides z by √φ.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices

_SMALLEST_FREE_VARIANCE = 0.05
_MOST_EFFECTS = 200
_UNSHAPED_ERROR = 0.25


@dataclass(frozen=True)
class StrongEffects:
    """A sparse least-squares fit of z on columns of LD.

    ``columns`` has one row for each of ``indices``, so the fitted z is ``effects @ columns``.
    ``variance`` estimates bᵀΣb on the z scale, to which each effect adds its entry of ``gains``.
    ``inflation`` is φ, and ``noise`` is each variant's own φ, which is smaller where the columns
    were shrunk.
    """

    indices: Indices
    effects: Floats
    columns: Floats
    variance: float
    inflation: float
    noise: Floats
    gains: Floats


def strong_effects(
    z: Floats,
    column: Callable[[int], Floats],
    n_reference: float | None,
    *,
    threshold: float = 3.5,
    background: float = 0.0,
    own_noise: Floats | float = 0.0,
    trust: Callable[[int, Floats], tuple[Floats, Floats]] | None = None,
) -> StrongEffects:
    """Add variants one by one while their conditional z stands out from the panel's noise.

    Parameters
    ----------
    z : array of shape (p,)
        NaN marks a variant to pass over.
    column : callable
        Gives the LD of variant ``j`` with all ``p`` variants; the whole matrix is never needed.
    n_reference : float or None
        The genomes behind the LD. With None or infinity, φ is 1.
    threshold : float
        The conditional z, in units of the noise, that an effect must exceed.
    background : float
        Further noise that an effect must stand out from.
    own_noise : float or array of shape (p,)
        The same, but not shared with variants in LD.
    trust : callable, optional
        Gives column ``j`` shrunk, and the share of the panel's noise that each entry keeps.
    """
    per_genome = 0.0 if n_reference is None else 1 / n_reference
    absent = np.isnan(z)
    free = np.where(absent, 0.0, 1.0)
    residual = np.where(absent, 0.0, z).astype(float, copy=False)
    chosen: list[int] = []
    gains: list[float] = []
    columns, basis = np.empty((0, len(z))), np.empty((0, len(z)))
    noise = np.ones(len(z))
    # Shrunk columns leave errors that do not follow the LD, and would be chased among proxies.
    unshaped = 0.0 if trust is None else _UNSHAPED_ERROR
    largest_gain = 4 * np.max(residual**2, initial=0) + 20**2  # more is a sign of divergence
    while len(z) and len(chosen) < _MOST_EFFECTS:
        gain = residual**2 / np.where(free > _SMALLEST_FREE_VARIANCE, free, np.inf)
        unshared = (own_noise + unshaped * (noise - 1)) / free.clip(_SMALLEST_FREE_VARIANCE)
        evidence = gain / (background + noise + unshared)
        j = int(evidence.argmax())
        if evidence[j] <= threshold**2 or gain[j] > largest_gain:
            break
        ld, share = (column(j), 1.0) if trust is None else trust(j, column(j))
        known = basis[:, j] @ basis
        # No valid LD exceeds this bound, and without it LD that contradicts itself diverges.
        bound = np.where(absent, np.inf, np.sqrt(free.clip(0)))
        direction = ((ld - known) / np.sqrt(free[j])).clip(-bound, bound)
        columns = np.vstack([columns, known + direction * np.sqrt(free[j])])
        residual -= direction * (residual[j] / np.sqrt(free[j]))
        free -= direction**2
        basis = np.vstack([basis, direction])
        gains.append(gain[j] - noise[j])
        noise += share * (gains[-1] * per_genome)
        chosen.append(j)
    indices = np.array(chosen, np.int64)
    effects = np.linalg.solve(columns[:, indices].T, z[indices]) if chosen else np.empty(0)
    variance = float(sum(gains))
    inflation = 1 + variance * per_genome
    return StrongEffects(indices, effects, columns, variance, inflation, noise, np.array(gains))
