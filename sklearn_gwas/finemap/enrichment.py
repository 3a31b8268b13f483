"""Which annotations the causal variants are enriched in, and the prior that follows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc, logsumexp, rel_entr

from sklearn_gwas.core.arrays import Floats, Mask
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.summary import SummaryData

COLUMNS = {
    "annotation": str,
    "binary": bool,
    "background": float,
    "observed": float,
    "fold": float,
    "log_enrichment": float,
    "se": float,
    "p": float,
    "joint_log_enrichment": float,
    "joint_se": float,
    "selected": bool,
}
_PRIOR_PRECISION = 1 / 5**2  # of each weight: enough to keep it finite
_JOINT_LEVEL = 0.01
_MOST_EM_STEPS = 100
_ROWS_PER_CHUNK = 2**15


def enrichment_table(
    probabilities: Any,
    annotations: SummaryData | pd.DataFrame,
    *,
    groups: Any = None,
    threshold: float = 1e-6,
    effects: sparse.csr_array | None = None,
) -> pd.DataFrame:
    """How much more often the causal variants carry each annotation than variants at large.

    Parameters
    ----------
    probabilities : array of shape (n_variants,)
        Posterior inclusion probabilities, or a mask of selected variants. NaN leaves a variant out.
    annotations : SummaryData or DataFrame
        Data with annotations, whose usable variants are the background; or one row a variant and
        a binary or continuous column for each annotation. A missing value counts as 0 in a binary
        column and as the mean in any other.
    groups : array of shape (n_variants,), optional
        Labels of variants that stand in for one another, such as a knockoff model's ``groups_``.
        A group then counts at most once, which the p-values need where selections come in clumps.
    threshold : float, default=1e-6
        The p-value below which an annotation may be selected.
    effects : sparse array of shape (n_effects, n_variants), optional
        The probabilities, effect by effect, under a flat prior. With them the joint estimates are
        iterated to the maximum of the likelihood; one step understates the enrichment.

    Returns
    -------
    DataFrame
        One row an annotation. ``background`` and ``observed`` are its means over all variants and
        over the causal ones, and ``fold`` their ratio if it is ``binary``. ``log_enrichment`` is
        the log relative risk of being causal (for each standard deviation, if continuous), with
        its ``se`` and the G-test's ``p``. An annotation is ``selected`` if it passes the threshold
        and still matters beside the others that do; ``joint_log_enrichment`` and ``joint_se`` come
        from one model of the selected ones.
    """
    check_number(threshold, "threshold", 0, 1, "(]")
    mass = np.array(probabilities, float)
    if isinstance(annotations, SummaryData):
        if annotations.annotations is None:
            raise InputError("The data have no annotations: give them to SummaryData.")
        if mass.shape == annotations.usable.shape:
            mass[~annotations.usable] = np.nan
        annotations = annotations.annotations
    if not isinstance(annotations, pd.DataFrame) or mass.shape != (len(annotations),):
        raise InputError("annotations must be a DataFrame with one row for each probability.")
    kept = ~np.isnan(mass)
    if not kept.any() or not ((mass[kept] >= 0) & (mass[kept] <= 1)).all():
        raise InputError("probabilities must lie between 0 and 1.")
    if groups is not None:
        if np.shape(groups) != mass.shape:
            raise InputError("groups must have one label for each probability.")
        codes, _ = pd.factorize(np.asarray(groups), use_na_sentinel=False)
        mass /= np.maximum(np.bincount(codes, np.nan_to_num(mass)), 1)[codes]
    mass = mass[kept]
    rows = [
        {"annotation": str(name), **_marginal(mass, *_values(column[kept]))}
        for name, column in annotations.items()
    ]
    table = pd.DataFrame(rows, columns=list(COLUMNS)).assign(selected=False).astype(COLUMNS)
    chosen = np.flatnonzero(table["p"] < threshold)
    if len(chosen):
        design = _design(annotations.iloc[kept, chosen])
        effects = None if effects is None else effects[:, np.flatnonzero(kept)]
        weights, covariance = _fit_jointly(mass, design, effects)
        needed = _prune(weights, covariance)
        if len(needed) < len(chosen):
            weights, covariance = _fit_jointly(mass, design[:, needed], effects)
        table.loc[chosen[needed], "joint_log_enrichment"] = weights
        table.loc[chosen[needed], "joint_se"] = np.sqrt(np.diag(covariance))
        table.loc[chosen[needed], "selected"] = True
    return table


def empty_table() -> pd.DataFrame:
    """The enrichment table of no annotations."""
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in COLUMNS.items()})


def annotation_log_prior(table: pd.DataFrame, annotations: pd.DataFrame, kept: Mask) -> Floats:
    """Each variant's log prior, up to a constant, from the table made for the ``kept`` ones."""
    chosen = np.flatnonzero(table["selected"])
    log_prior = np.zeros(len(kept))
    weights = table["joint_log_enrichment"].to_numpy()[chosen]
    log_prior[kept] = _design(annotations.iloc[kept, chosen]) @ weights
    return log_prior


def _values(column: pd.Series) -> tuple[Floats, bool]:
    """An annotation without missing values, and whether it is binary."""
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(f"The annotation {column.name} must hold numbers, or True and False.")
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise InputError(f"The annotation {column.name} holds an infinite value.")
    missing = np.isnan(values)
    binary = bool(((values == 0) | (values == 1) | missing).all())
    return np.where(missing, 0 if binary else values[~missing].mean(), values), binary


def _centre(values: Floats, binary: bool) -> Floats:
    return (values - values.mean()) / (1 if binary else values.std() or 1)


def _design(annotations: pd.DataFrame) -> Floats:
    design = np.empty(annotations.shape, np.float32)
    for j, (_, column) in enumerate(annotations.items()):
        design[:, j] = _centre(*_values(column))
    return design


def _marginal(mass: Floats, values: Floats, binary: bool) -> dict[str, Any]:
    total = mass.sum()
    background, observed = values.mean(), mass @ values / total if total else np.nan
    row = {"binary": binary, "background": background, "observed": observed}
    if not total or values.min() == values.max():
        return row
    if not binary:
        weights, information, gain = _fit_weights(mass, _centre(values, False)[:, None])
        se = information[0, 0] ** -0.5
        return row | {"log_enrichment": weights[0], "se": se, "p": chdtrc(1, 2 * max(gain, 0))}
    sizes = np.array([len(values) - values.sum(), values.sum()])
    causal = np.array([mass @ (1 - values), mass @ values])
    counts = np.array([causal, np.maximum(sizes - causal, 0)])
    g = 2 * rel_entr(counts, np.outer(counts.sum(axis=1), sizes) / len(values)).sum()
    with np.errstate(divide="ignore"):
        return row | {
            "fold": observed / background,
            "log_enrichment": np.diff(np.log(causal / sizes))[0],
            "se": np.sqrt(max((1 / causal - 1 / sizes).sum(), 0)),
            "p": chdtrc(1, max(g, 0)),
        }


def _project(design: Floats, weights: Floats) -> Floats:
    return np.concatenate([design[span] @ weights for span in _chunks(design)])


def _moments(mass: Floats, design: Floats) -> tuple[Floats, Floats]:
    """The sums of the rows and of their outer products, weighted by ``mass``."""
    first, second = np.zeros(design.shape[1]), np.zeros((design.shape[1],) * 2)
    for span in _chunks(design):
        first += mass[span] @ design[span]
        second += (design[span].T * mass[span]) @ design[span]
    return first, second


def _chunks(design: Floats) -> list[slice]:
    """Runs of rows, so that the whole design is never held in double precision."""
    return [slice(i, i + _ROWS_PER_CHUNK) for i in range(0, len(design), _ROWS_PER_CHUNK)]


def _fit_weights(
    mass: Floats, design: Floats, start: Floats | None = None
) -> tuple[Floats, Floats, float]:
    """Maximise Σ mass · log softmax(design · w) under a weak normal prior, by Newton's method.

    Returns w, its information matrix, and how far the objective rose from ``start``, or from 0.
    """
    total, size = mass.sum(), design.shape[1]

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        log_prior = _project(design, weights)
        log_prior -= logsumexp(log_prior)
        return mass @ log_prior - _PRIOR_PRECISION * weights @ weights / 2, np.exp(log_prior)

    observed, _ = _moments(mass, design)
    weights = np.zeros(size) if start is None else start
    bottom, prior = evaluate(weights)
    height = bottom
    for _ in range(100):
        mean, second = _moments(prior, design)
        information = total * (second - np.outer(mean, mean)) + _PRIOR_PRECISION * np.eye(size)
        gradient = observed - total * mean - _PRIOR_PRECISION * weights
        step = np.linalg.solve(information, gradient)
        if gradient @ step < 1e-8:
            break
        for _ in range(40):
            reached, prior = evaluate(weights + step)
            if reached >= height:
                break
            step /= 2
        weights, height = weights + step, reached
    return weights, information, height - bottom


def _fit_jointly(
    mass: Floats, design: Floats, effects: sparse.csr_array | None
) -> tuple[Floats, Floats]:
    """The weights and their covariance: one M-step or, with ``effects``, EM to the end."""
    weights, information, _ = _fit_weights(mass, design)
    if effects is None:
        return weights, np.linalg.inv(information)
    totals = effects.sum(axis=1)
    for _ in range(_MOST_EM_STEPS):
        tilt = np.exp(_project(design, weights).clip(-100, 100))
        norms = effects @ tilt
        mass = tilt * (effects.T @ (totals / norms))
        weights, information, gain = _fit_weights(mass, design, weights)
        if gain < 1e-4:
            break
    # Louis's formula: doubt about which variant carries an effect is information lost.
    means = np.array([effects @ (tilt * column) / norms for column in design.T])
    lost = _moments(mass, design)[1] - (means * totals) @ means.T
    sizes, axes = np.linalg.eigh(information - lost)
    return weights, axes / np.maximum(sizes, _PRIOR_PRECISION) @ axes.T


def _prune(weights: Floats, covariance: Floats) -> list[int]:
    """Drop the weakest annotation, conditioning the rest on its absence, until each matters."""
    left = list(range(len(weights)))
    while len(left) > 1:
        wald = weights[left] ** 2 / np.diag(covariance)[left]
        if chdtrc(1, wald.min()) < _JOINT_LEVEL:
            break
        j = left.pop(int(wald.argmin()))
        slope = covariance[j] / covariance[j, j]
        weights = weights - slope * weights[j]
        covariance = covariance - np.outer(slope, covariance[j])
    return left
