"""The tables that describe a fine-mapping fit."""

from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.findings import VARIANT_COLUMNS, beside_dropped
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.finemap.signals import Joined, Signal, WeighedFit
from sklearn_gwas.finemap.windows import Window

_SOME_EVIDENCE = 1.0  # log Bayes factor
_NOISY_PANEL = 1.5


def _span(variants: pd.DataFrame, firsts: Indices, lasts: Indices) -> dict[str, Any]:
    positions = variants["pos"].array
    chrom = variants["chrom"].array[firsts]
    return {"chrom": chrom, "start": positions[firsts], "end": positions[lasts]}


def _each(items: list[Any], kind: type, read: Any) -> Floats:
    return np.array([read(item) for item in items], kind)


def set_table(
    data: SummaryData, windows: list[Window], fits: dict[int, WeighedFit], signals: list[Signal]
) -> pd.DataFrame:
    """One row for each credible set."""

    def evidence(signal: Signal) -> float:
        return fits[signal.window].fit.effects.effect_log_bayes_factors[signal.credible_set.effect]

    leads = _each(signals, int, lambda s: s.rows[0])
    ends = (
        _each(signals, int, lambda s: s.rows.min()),
        _each(signals, int, lambda s: s.rows.max()),
    )
    return pd.DataFrame(
        {
            "set": np.arange(1, len(signals) + 1),
            **_span(data.variants, *ends),
            "lead_variant": data.variants["variant_id"].array[leads],
            "lead_z": data.z[leads],
            "size": _each(signals, int, lambda s: len(s.rows)),
            "coverage": _each(signals, float, lambda s: s.credible_set.coverage),
            "purity": _each(signals, float, lambda s: s.credible_set.purity),
            "log_bayes_factor": _each(signals, float, evidence),
            "window": _each(signals, int, lambda s: s.window),
            "effect": _each(signals, int, lambda s: s.credible_set.effect),
            "truncated": _each(signals, bool, lambda s: windows[s.window].truncated),
            "converged": _each(signals, bool, lambda s: fits[s.window].fit.effects.converged),
        },
        copy=False,
    )


def member_table(
    data: SummaryData,
    signals: list[Signal],
    fits: dict[int, WeighedFit],
    per_variant: dict[str, Floats],
) -> pd.DataFrame:
    """One row for each member of each set, the most probable first."""
    variants, sizes = data.variants, [len(signal.rows) for signal in signals]
    rows = np.concatenate([np.empty(0, int), *(signal.rows for signal in signals)])
    shares = [
        fits[s.window].inclusion[s.credible_set.effect, s.credible_set.members] for s in signals
    ]
    return pd.DataFrame(
        {
            "set": np.repeat(np.arange(1, len(signals) + 1), sizes),
            **{name: variants[name].array[rows] for name in VARIANT_COLUMNS},
            **{name: values[rows] for name, values in per_variant.items()},
            "inclusion": np.concatenate([np.empty(0), *shares]),
            "coverage": np.repeat(_each(signals, float, lambda s: s.credible_set.coverage), sizes),
            "purity": np.repeat(_each(signals, float, lambda s: s.credible_set.purity), sizes),
            "beside_dropped": _beside_dropped(data, rows),
        },
        copy=False,
    )


def _beside_dropped(data: SummaryData, rows: Indices) -> Any:
    if data.report.dropped.empty and data.report.changed.empty:  # the search outlasts a small fit
        return pd.array([None] * len(rows), dtype="string")
    return beside_dropped(data, rows)


def window_table(
    data: SummaryData,
    windows: list[Window],
    fits: dict[int, WeighedFit],
    joined: Joined,
    coverage: float,
) -> pd.DataFrame:
    """One row for each window, with the reason where it reports no set."""

    def each_fit(kind: type, read: Any, unfitted: Any) -> Floats:
        return np.array([read(fits[i].fit) if i in fits else unfitted for i in numbers], kind)

    numbers = range(len(windows))
    n_sets = np.bincount(_each(joined.signals, int, lambda s: s.window), minlength=len(windows))
    shared = {signal.window for signal in joined.repeats}
    ends = _each(windows, int, lambda w: w.core[0]), _each(windows, int, lambda w: w.core[-1])
    notes = ["" if n_sets[i] else _why_no_set(fits.get(i), i in shared, coverage) for i in numbers]
    return pd.DataFrame(
        {
            "window": np.arange(len(windows)),
            **_span(data.variants, *ends),
            "n_variants": _each(windows, int, lambda w: len(w.core)),
            "max_abs_z": each_fit(float, lambda f: np.abs(data.z[f.rows[f.core]]).max(), np.nan),
            "n_effects": each_fit(int, lambda f: len(f.pure_mass), 0),
            "n_sets": n_sets,
            "inflation": each_fit(float, lambda f: f.inflation, np.nan),
            "heritability": each_fit(float, lambda f: f.heritability, np.nan),
            "elbo": each_fit(float, lambda f: f.effects.elbo[-1], np.nan),
            "n_iter": each_fit(int, lambda f: len(f.effects.elbo), 0),
            "converged": each_fit(bool, lambda f: f.effects.converged, True),
            "truncated": _each(windows, bool, lambda w: w.truncated),
            "note": notes,
        },
        copy=False,
    )


def _why_no_set(weighed: WeighedFit | None, shared: bool, coverage: float) -> str:
    if weighed is None:
        return "No variant here is usable."
    fit = weighed.fit
    if fit.effects.diverged:
        return "The fit diverged: the z-scores contradict the LD."
    if shared:
        return "Its signal is reported by a neighbouring window."
    evidence = fit.effects.effect_log_bayes_factors
    supported = evidence > _SOME_EVIDENCE
    here = supported & (fit.effects.inclusion[:, fit.core].sum(axis=1) >= 0.5)
    noise = ""
    if fit.inflation > _NOISY_PANEL:
        noise = f" A larger panel would help: this one inflates the noise {fit.inflation:.1f}-fold."
    if not here.any():
        flanks = "The only signals lie in the flanks, which neighbouring windows report."
        return (flanks if supported.any() else "No signal stands out from the noise.") + noise
    best = np.flatnonzero(here)[evidence[here].argmax()]
    if weighed.presence[best] < coverage:
        real = np.floor(100 * weighed.presence[best])
        return f"The strongest signal is too weak: its chance of being real is {real:.0f}%.{noise}"
    held = np.floor(100 * weighed.presence[best] * fit.pure_mass[best])
    return (
        f"The strongest signal is too diffuse: the variants in LD at its top hold {held:.0f}% of "
        f"it, and a set needs {100 * coverage:g}%.{noise}"
    )
