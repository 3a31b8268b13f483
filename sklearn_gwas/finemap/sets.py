"""Credible sets, with their coverage and purity."""

from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.finemap.ld import LDOperator

_TIE = 1e-5
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class CredibleSet:
    """The variants among which one effect probably sits.

    ``members`` run from the most probable down, and ``coverage`` is their summed probability.
    ``purity`` is the smallest absolute correlation between two of them.
    """

    effect: int
    members: Indices
    coverage: float
    purity: float


@dataclass(frozen=True)
class PureRun:
    """An effect's most probable variants, as far as they stay pure.

    Sets can be cut from it after the LD is gone. ``purities[i]`` is the purity of the variants up
    to ``i``.
    """

    members: Indices
    purities: Floats


def pure_run(probabilities: Floats, ld: LDOperator, min_purity: float) -> PureRun:
    """Walk down from the most probable variant, reading little LD if the effect is diffuse."""
    size, likely = 16, np.flatnonzero(probabilities > _NEGLIGIBLE)
    while True:
        top = likely
        if size < len(likely):
            top = likely[np.argpartition(-probabilities[likely], size)[:size]]
        members = top[np.lexsort((top, -probabilities[top]))]
        weakest = np.where(np.tri(len(top), k=-1, dtype=bool), np.abs(ld.among(members)), 1)
        purities = np.minimum.accumulate(weakest.min(axis=1).astype(float))
        if purities[-1] < min_purity or size >= len(likely):
            pure = purities >= min_purity
            return PureRun(members[pure], purities[pure])
        size *= 2


def cut_sets(inclusion: Floats, runs: list[PureRun], coverage: float) -> list[CredibleSet]:
    """For each effect, the fewest variants that hold ``coverage`` of it, if they are pure.

    Variants that tie with the last member are members too, so their order does not matter.
    Effects with the same members give one set.
    """
    sets: dict[frozenset[int], CredibleSet] = {}
    for effect, (probabilities, run) in enumerate(zip(inclusion, runs, strict=True)):
        held = np.cumsum(probabilities[run.members])
        if held[-1] < coverage:
            continue
        last = run.members[np.searchsorted(held, coverage)]
        size = np.count_nonzero(probabilities >= probabilities[last] * (1 - _TIE))
        if size <= len(held):
            members = run.members[:size]
            found = CredibleSet(effect, members, min(held[size - 1], 1), run.purities[size - 1])
            sets.setdefault(frozenset(members.tolist()), found)
    return list(sets.values())
