"""What SuSiE and SparsePro share as estimators."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.core.steps import SummaryEstimator, expect
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.finemap.loci import LocusPosterior
from sklearn_gwas.finemap.presence import effect_presence
from sklearn_gwas.finemap.signals import Joined, WeighedFit, join_windows
from sklearn_gwas.finemap.tables import member_table, set_table, window_table
from sklearn_gwas.finemap.window_fit import WindowTask, fit_window
from sklearn_gwas.finemap.windows import Window, sliding_windows


@dataclass(frozen=True)
class WindowEffects:
    """The effects of one window, in the form that colocalisation tools take.

    Attributes
    ----------
    rows : array of shape (p,)
        The window's usable variants, as rows of ``data.variants``.
    inclusion : array of shape (n_effects, p)
        The probability that each effect sits on each variant, given that it is real.
    log_bayes_factors : array of shape (n_effects, p)
        The natural log of the evidence for each effect at each variant, given the other effects.
    presence : array of shape (n_effects,)
        The probability that each effect is real; 1 without calibration.
    elbo : array of shape (n_iter,)
        The evidence lower bound after each sweep.
    """

    rows: Indices
    inclusion: Floats
    log_bayes_factors: Floats
    presence: Floats
    elbo: Floats


class FineMapper(TransformerMixin, SummaryEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A sum of single effects, fitted in windows."""

    coverage: float
    min_purity: float
    calibrate: bool | str
    window: int
    step: int
    tol: float
    max_iter: int
    n_jobs: int | None
    _published_pip_is_maximum = False

    @abstractmethod
    def _model(self, data: SummaryData, calibrated: bool) -> Callable[..., LocusPosterior]:
        """The function that fits one window."""

    def _calibrates(self, data: SummaryData, windows: list[Window]) -> bool:
        return data.n_reference != math.inf if self.calibrate == "auto" else bool(self.calibrate)

    def check_parameters(self) -> None:
        """Refuse wrong parameters before any work."""
        check_number(self.coverage, "coverage", 0, 1)
        check_number(self.min_purity, "min_purity", 0, 1, "[]")
        check_choice(self.calibrate, "calibrate", ["auto", True, False])
        check_number(self.tol, "tol")
        check_count(self.max_iter, "max_iter")
        step = check_number(self.step, "step", 1_000, 1e10, "[]")
        check_number(self.window, "window", step, 1e10, "[]")

    def _check_data(self, X: Any) -> SummaryData:
        remedy = (
            "It takes a SummaryData: SummaryData(sumstats, panel) or SummaryData.from_arrays(z, "
            "ld, n). Put no knockoff step before it; with knockoffs, use SuSiEImportance."
        )
        return expect(X, SummaryData, self, remedy)

    def _windows(self, X: Any) -> list[Window]:
        """Check the data and the parameters, and plan the windows."""
        self.check_parameters()
        return sliding_windows(self._check_data(X), int(self.window), int(self.step))

    def _fit_windows(
        self, data: SummaryData, windows: list[Window], **columns: Floats | None
    ) -> tuple[dict[int, WeighedFit], Joined]:
        """Fit every window that has a usable variant. ``columns`` have a value for each variant."""
        calibrated, usable, excess = self._calibrates(data, windows), data.usable, data.excess_noise
        model = self._model(data, calibrated)
        given = {name: values for name, values in columns.items() if values is not None}
        weights = given.get("prior_weights", usable) * usable
        fitted = {i: w for i, w in enumerate(windows) if weights[w.core.start : w.core.stop].any()}

        def tasks() -> Iterator[WindowTask]:
            for window in fitted.values():
                rows = window.rows.start + np.flatnonzero(
                    usable[window.rows.start : window.rows.stop]
                )
                # The excess peaks beside strong effects, whose LD the window holds and fits.
                yield WindowTask(
                    replace(data.locus(rows), excess=float(excess[rows].mean())),
                    window,
                    model,
                    {name: values[rows] for name, values in given.items()},
                    data.panel.n_samples,
                    self.coverage,
                    self.min_purity,
                )

        fits = list(
            run_blocks(
                fit_window,
                tasks(),
                n_jobs=self.n_jobs,
                description="Fine-mapping",
                total=len(fitted),
                variants_on_disk=data.panel.source.on_disk(len(usable)),
            )
        )
        presence = [np.ones(len(fit.pure_mass)) for fit in fits]
        if calibrated and fits:
            sizes = np.array([weights[w.rows.start : w.rows.stop].sum() for w in fitted.values()])
            presence = effect_presence([f.effects.effect_log_bayes_factors for f in fits], sizes)
        is_maximum = self._published_pip_is_maximum and not calibrated
        weighed = {
            i: WeighedFit(fit, real, is_maximum)
            for i, fit, real in zip(fitted, fits, presence, strict=True)
        }
        return weighed, join_windows(data, weighed, self.coverage)

    def _store(
        self, data: SummaryData, windows: list[Window], fits: dict[int, WeighedFit], joined: Joined
    ) -> None:
        self.coef_ = joined.mean / np.sqrt(data.n - 1)
        self.beta_ = np.full(len(data.z), np.nan)
        if "se" in data.variants:
            se = data.variants["se"].to_numpy(float, na_value=np.nan)
            self.beta_ = self.coef_ * se * np.sqrt(data.z**2 + data.n - 2)
        self.windows_ = window_table(data, windows, fits, joined, self.coverage)
        self.sets_ = set_table(data, windows, fits, joined.signals)
        reporting = fits if len(windows) == 1 else {signal.window for signal in joined.signals}
        self._fits = {i: fits[i] for i in sorted(reporting)}
        self._signals, self.data_ = joined.signals, data
        self.pip_ = joined.pip
        if unsettled := sum(not each.fit.effects.converged for each in fits.values()):
            warnings.warn(
                f"{type(self).__name__} did not converge in {unsettled:,} of {len(windows):,} "
                f"windows (max_iter={self.max_iter}); windows_ marks them. The usual cause is LD "
                "that does not match the z-scores.",
                ConvergenceWarning,
                stacklevel=3,
            )

    @property
    def effects_(self) -> dict[int, WindowEffects]:
        """By window, the effects of a single locus or of each window that reports a set."""
        check_is_fitted(self)
        return {
            i: WindowEffects(
                each.fit.rows,
                each.fit.effects.inclusion,
                each.fit.effects.log_bayes_factors,
                each.presence,
                each.fit.effects.elbo,
            )
            for i, each in self._fits.items()
        }

    def select(self) -> pd.DataFrame:
        """The members of the credible sets, each set's most probable variant first.

        Returns
        -------
        DataFrame
            ``set`` (from 1, in genome order), the variant's description, ``z``, ``pip``, ``coef``,
            ``beta``, its ``inclusion`` in this set's effect, and the set's ``coverage`` and
            ``purity``; and a stronger or similar neighbour that no fit saw (``beside_dropped``).
            If it is empty, ``windows_["note"]`` says why.
        """
        check_is_fitted(self)
        values = {"z": self.data_.z, "pip": self.pip_, "coef": self.coef_, "beta": self.beta_}
        return member_table(self.data_, self._signals, self._fits, values)

    def bayes_factors(self) -> pd.DataFrame:
        """For the effect behind each set, the evidence at every variant of its window.

        Returns
        -------
        DataFrame
            ``set``, ``variant_id``, ``chrom``, ``pos``, ``inclusion`` and ``log_bayes_factor``.
        """
        effects = self.effects_
        parts = [(effects[s.window], s.credible_set.effect) for s in self._signals]
        rows = np.concatenate([np.empty(0, int), *(each.rows for each, _ in parts)])
        sizes = [len(each.rows) for each, _ in parts]
        return pd.DataFrame(
            {
                "set": np.repeat(np.arange(1, len(parts) + 1), sizes),
                **{
                    name: self.data_.variants[name].array[rows]
                    for name in ("variant_id", "chrom", "pos")
                },
                "inclusion": np.concatenate([[], *(each.inclusion[k] for each, k in parts)]),
                "log_bayes_factor": np.concatenate(
                    [[], *(each.log_bayes_factors[k] for each, k in parts)]
                ),
            }
        )

    def get_support(self, indices: bool = False) -> Mask:
        """The mask, or the ``indices``, of the variants that are in a credible set."""
        check_is_fitted(self)
        support = np.zeros(len(self.pip_), bool)
        for signal in self._signals:
            support[signal.rows] = True
        return np.flatnonzero(support) if indices else support

    def transform(self, X: SummaryData) -> SummaryData:
        """The variants of ``X`` that are in a fitted credible set."""
        rows = self.get_support(indices=True)
        chosen, variants = self.data_.variants.iloc[rows], self._check_data(X).variants
        if X.panel.fingerprint == self.data_.panel.fingerprint:
            return X.take(variants["panel_index"].isin(chosen["panel_index"]).to_numpy())
        return X.take(variants["variant_id"].isin(chosen["variant_id"]).to_numpy())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pip_")


def checked_weights(weights: Any, data: SummaryData) -> Floats | None:
    """Prior weights as one number for each variant, or None."""
    if weights is None:
        return None
    values = np.asarray(weights, float)
    if values.shape == data.z.shape:
        values = np.where(data.usable, values, 0)
    if values.shape != data.z.shape or not (values >= 0).all() or not 0 < values.sum() < np.inf:
        raise InputError(
            f"prior_weights needs a number for each of the {len(data.z):,} rows of data.variants: "
            "none missing or negative, and not all 0."
        )
    return values
