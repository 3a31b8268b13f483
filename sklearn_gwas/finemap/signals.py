"""Join the windows' results, so that each signal counts once."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import sparse

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.finemap.sets import CredibleSet, cut_sets
from sklearn_gwas.finemap.window_fit import WindowFit

_SAME_SIGNAL = 0.9  # |r| between two leads
_LEAST_ECHO = 0.2  # |r| that can carry a signal into a window that does not hold it
_STANDARD_ERRORS = 4.0
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class WeighedFit:
    """A window's fit, and the probability that each of its effects is real."""

    fit: WindowFit
    presence: Floats
    pip_is_maximum: bool

    @property
    def inclusion(self) -> Floats:
        """The probability that an effect is real and sits on each variant."""
        return self.presence[:, None] * self.fit.effects.inclusion

    def per_variant(self) -> Floats:
        """Two rows: the PIPs, and the posterior mean effects on the scale of score statistics."""
        inclusion = self.inclusion
        pip = inclusion.max(0, initial=0) if self.pip_is_maximum else 1 - (1 - inclusion).prod(0)
        mean = (inclusion * self.fit.effects.conditional_means).sum(axis=0)
        return np.array([pip, mean * np.sqrt(self.fit.noise_variance)])


@dataclass(frozen=True)
class Signal:
    """A credible set, its ``window``, and its members as ``rows`` of the data."""

    window: int
    credible_set: CredibleSet
    rows: Indices


@dataclass(frozen=True)
class Joined:
    """Each variant's PIP and mean effect, the signals in genome order, and those seen again."""

    pip: Floats
    mean: Floats
    signals: list[Signal]
    repeats: list[Signal]


def join_windows(data: SummaryData, fits: dict[int, WeighedFit], coverage: float) -> Joined:
    """Take a variant's results from the window that reports its set, or else from its own."""
    values = np.zeros((2, len(data.z)))
    found: list[Signal] = []
    for window, weighed in fits.items():
        fit = weighed.fit
        values[:, fit.rows[fit.core]] = weighed.per_variant()[:, fit.core]
        sets = cut_sets(weighed.inclusion, fit.runs, coverage) if fit.runs else []
        found += [Signal(window, each, fit.rows[each.members]) for each in sets]
    if len(fits) == 1 or data.positions is None:
        return Joined(values[0], values[1], _in_order(found), [])
    signals, repeats = _without_repeats(data, fits, found)
    for signal, window in [*repeats, *((signal, signal.window) for signal in signals)]:
        # One window speaks for all the variants of a signal, or its PIPs could sum to 2.
        rows = fits[window].fit.rows
        inside = np.intersect1d(signal.rows, rows)
        values[:, signal.rows] = 0
        values[:, inside] = fits[window].per_variant()[:, np.searchsorted(rows, inside)]
    return Joined(values[0], values[1], _in_order(signals), [signal for signal, _ in repeats])


def effect_matrix(fits: dict[int, WeighedFit], n_variants: int) -> sparse.csr_array:
    """A row for each effect, with its probability at each variant of its window's core."""
    rows, values = [np.empty(0, int)], [np.empty(0)]
    for weighed in fits.values():
        for inclusion in weighed.inclusion[:, weighed.fit.core]:
            if (kept := inclusion > _NEGLIGIBLE).any():
                rows.append(weighed.fit.rows[weighed.fit.core][kept])
                values.append(inclusion[kept])
    starts = np.cumsum([len(each) for each in rows])
    parts = np.concatenate(values), np.concatenate(rows), starts
    return sparse.csr_array(parts, shape=(len(starts) - 1, n_variants))


def _in_order(signals: list[Signal]) -> list[Signal]:
    return sorted(signals, key=lambda signal: signal.rows[0])


def _without_repeats(
    data: SummaryData, fits: dict[int, WeighedFit], found: list[Signal]
) -> tuple[list[Signal], list[tuple[Signal, int]]]:
    """The signals to report, and each repeat with the window that reports it instead."""

    def in_core(signal: Signal) -> Indices:
        fit = fits[signal.window].fit
        core = fit.rows[fit.core]
        return (core[0] <= signal.rows) & (signal.rows <= core[-1])

    # A set that lies wholly in a flank is for the neighbour to judge, which sees both its sides.
    found = _in_order([signal for signal in found if in_core(signal).any()])
    chrom = data.variants["chrom"].array
    z = data.adjusted_z
    spurious = _STANDARD_ERRORS / np.sqrt(data.n_reference or np.inf)
    signals: list[Signal] = []
    repeats: list[tuple[Signal, int]] = []
    for _, group in groupby(found, lambda signal: str(chrom[signal.rows[0]])):
        local = sorted(group, key=lambda s: (not in_core(s)[0], -abs(z[s.rows[0]])))
        leads, places = np.unique([signal.rows[0] for signal in local], return_inverse=True)
        ld = data.locus(leads).ld.matrix()[np.ix_(places, places)]
        owner: dict[int, int] = {}
        kept: list[int] = []
        for i, signal in enumerate(local):
            rivals = [owner[row] for row in signal.rows.tolist() if row in owner]
            rivals += [
                j
                for j in np.array(kept, int)[np.abs(ld[i, kept]) > max(_LEAST_ECHO, spurious)]
                if _is_echo(signal, local[j], ld[i, j], z, fits)
            ]
            others = [local[j].window for j in rivals if local[j].window != signal.window]
            if others:
                repeats.append((signal, others[0]))
            else:
                kept.append(i)
                owner |= dict.fromkeys(signal.rows.tolist(), i)
        signals += [local[i] for i in kept]
    return signals, repeats


def _is_echo(
    signal: Signal, source: Signal, r: float, z: Floats, fits: dict[int, WeighedFit]
) -> bool:
    """Whether the lead of ``source`` is a proxy, or explains a lead that was fitted without it."""
    if abs(r) > _SAME_SIGNAL:
        return True
    own, other, fitted = signal.rows[0], source.rows[0], fits[signal.window].fit.rows
    noise = np.sqrt((1 - r * r) * fits[source.window].fit.inflation)
    left = abs(z[own] - r * z[other])
    unseen = not fitted[0] <= other <= fitted[-1]
    return unseen and left < min(_STANDARD_ERRORS * noise, abs(z[own]))
