"""z-scores from whatever statistics a file has."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy.special import log_ndtr, ndtri_exp

from sklearn_gwas.core.arrays import Floats, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import tidy_numbers, to_numbers
from sklearn_gwas.io.sumstats.recognition import how_to_name

_LN10 = np.log(10)
_ENOUGH_ROWS = 30  # to judge what a column holds
_UNDERFLOW = -ndtri_exp(np.array([-299, -325]) * _LN10)  # where programs stop writing p-values


def log_of_p(cells: Any, decimal: str) -> Floats:
    """The natural logarithm of p-values given as text, which may be too small for a float."""
    p = to_numbers(cells, decimal)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_p = np.log(p)
        if (tiny := np.flatnonzero((p >= 0) & (p < 1e-300))).size:
            texts = pc.utf8_lower(tidy_numbers(cells.take(tiny), decimal)).to_pylist()
            parts = np.array([(*text.split("e"), "0")[:2] for text in texts], dtype=float)
            log_p[tiny] = np.log(parts[:, 0]) + parts[:, 1] * _LN10
    if np.count_nonzero(np.isnan(p)) > cells.null_count:
        # A bound, such as <2e-16, counts as 0: the variant is a signal of unknown size.
        log_p[np.asarray(pc.starts_with(cells, "<").fill_null(False))] = -np.inf
    return log_p


def _size_of_z(log_p: Floats) -> Floats:
    return np.abs(ndtri_exp(np.where(log_p <= 0, log_p, np.nan) - np.log(2)))


def fill_gaps(*choices: Floats | None) -> Any:
    """For each row, the first of several values that is not NaN; None if there is no choice."""
    best = None
    for values in choices:
        if values is not None:
            best = values if best is None else np.where(np.isnan(best), values, best)
    return best


def z_scores(values: Mapping[str, Floats]) -> tuple[dict[str, Floats], Mask]:
    """``z``, with ``beta`` and ``se`` if known, and the rows where the p-value overruled these."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.log(values["odds_ratio"]) if "odds_ratio" in values else None
        beta, log_p = fill_gaps(values.get("beta"), ratio), _log_p(values)
        stated = {"beta": beta, "se": values.get("se")}
        found = {k: np.where(np.isfinite(v), v, np.nan) for k, v in stated.items() if v is not None}
        z = values.get("z", np.full(len(next(iter(values.values()))), np.nan))
        overruled = np.zeros(len(z), bool)
        if len(found) == 2 and np.isnan(z).any():
            wald = np.where(found["se"] > 0, found["beta"] / found["se"], np.nan)
            if log_p is not None:
                size = _size_of_z(log_p)
                overruled = np.isnan(z) & _disagree(wald, size, log_p)
                wald = np.where(overruled, np.copysign(size, wald), wald)
            z = fill_gaps(z, wald)
        z = fill_gaps(z, values.get("t"))
        sign = fill_gaps(beta, values.get("sign"))
        if sign is not None and (gaps := np.flatnonzero(np.isnan(z) & ~np.isnan(sign))).size:
            size = fill_gaps(
                np.full(len(gaps), np.nan),
                np.sqrt(values["chisq"][gaps]) if "chisq" in values else None,
                None if log_p is None else _size_of_z(log_p[gaps]),
            )
            # An effect that was rounded to 0 has lost its sign, which matters unless z is small.
            z[gaps] = np.where((sign[gaps] == 0) & (size > 0.5), np.nan, np.sign(sign[gaps]) * size)
    return {"z": z, **found}, overruled


def _log_p(values: Mapping[str, Floats]) -> Floats | None:
    """``p`` is already a logarithm. Tools write log10 p with either sign."""
    decimal = -np.abs(values["log10_p"]) * _LN10 if "log10_p" in values else None
    return fill_gaps(decimal, values.get("ln_p"), values.get("p"))


def _disagree(wald: Floats, size: Floats, log_p: Floats) -> Mask:
    """Where beta/SE and the p-value differ by more than the rounding of the p-value explains."""
    differ = (np.abs(size - np.abs(wald)) > 0.02 + 0.01 * size) & (wald != 0)
    rows = np.flatnonzero(differ)
    mantissa = 10 ** (log_p[rows] / _LN10 % 1 + 1e-12)
    implied = mantissa * np.exp(
        np.minimum(log_ndtr(-np.abs(wald[rows])) + np.log(2) - log_p[rows], 9)
    )
    one_digit = np.abs(mantissa - np.rint(mantissa)) < 1e-6
    differ[rows] = np.abs(implied - mantissa) > np.where(one_digit, 0.5, 0.05)
    return differ


def restore_capped(z: Floats, wald: Floats) -> Floats:
    """Go back to beta/SE where the p-value that overruled it was the least the file can hold."""
    size, beyond = np.abs(z), np.abs(wald) > np.abs(z)
    at_top = beyond & (size == size.max())
    shared = at_top & (len(np.unique(np.abs(wald[at_top]))) > 1)
    return np.where(shared | (beyond & (size > _UNDERFLOW[0]) & (size < _UNDERFLOW[1])), wald, z)


def check_statistics(values: Mapping[str, Floats], names: Mapping[str, str], path: Any) -> None:
    """Refuse columns that plainly do not hold what their names say."""

    def most(role: str, condition: Any, share: float) -> bool:
        known = values[role][np.isfinite(values[role])] if role in values else np.empty(0)
        return len(known) >= _ENOUGH_ROWS and np.mean(condition(known)) > share

    def refuse(role: str, finding: str, instead: str) -> InputError:
        return InputError(
            f"Column {names[role]} of {path} {finding}. "
            f"If it is {instead}, say so with {how_to_name(instead, names[role])}."
        )

    if most("odds_ratio", lambda x: x < 0, 0.05):
        raise refuse("odds_ratio", "has negative values, so it is no odds ratio", "beta")
    if most("beta", lambda x: x > 0, 0.999) and abs(np.nanmedian(values["beta"]) - 1) < 0.05:
        raise refuse("beta", "is positive and centred on 1, like an odds ratio", "odds_ratio")
    if most("p", lambda x: x > 0, 0.02):
        raise refuse("p", "has values above 1, so it is no p-value", "log10_p")
    with np.errstate(divide="ignore", invalid="ignore"):
        role = "beta" if "beta" in values else "odds_ratio"
        if role not in values:
            return
        beta = values[role] if role == "beta" else np.log(values[role])
        if "z" in values:
            signs = np.sign(values["z"] * beta)
            if np.sum(signs < 0) > max(0.1 * np.sum(signs > 0), 5):
                raise InputError(
                    f"Columns {names['z']} and {names[role]} of {path} often differ in sign. "
                    f"Ignore the one that is not for the effect allele, as with "
                    f"{how_to_name('z', None)}."
                )
        elif "se" in values and (log_p := _log_p(values)) is not None:
            sizes = np.minimum([np.abs(beta / values["se"]), _size_of_z(log_p)], 40)
            sizes = sizes[:, ~np.isnan(sizes).any(axis=0) & (beta != 0)]
            apart = np.abs(sizes[0] - sizes[1]) > 0.2
            if apart.sum() > max(_ENOUGH_ROWS, len(apart) / 2) and not _related(sizes):
                source = next(role for role in ("log10_p", "ln_p", "p") if role in values)
                raise InputError(
                    f"The p-values in column {names[source]} of {path} are unrelated to "
                    f"{names[role]} and {names['se']}. Ignore the column that is wrong, with "
                    f"{how_to_name(source, None)} or {how_to_name('se', None)}."
                )


def _related(sizes: Floats) -> bool:
    ranks = np.argsort(np.argsort(sizes, axis=1), axis=1)
    return bool(np.ptp(sizes, axis=1).all() and np.min(np.corrcoef(ranks)) > 0.5)
