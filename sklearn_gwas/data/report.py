"""What was read, kept, changed and dropped, and whether the panel fits."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.data.check.mending import MEDIAN_CHI_SQUARE, Action
from sklearn_gwas.data.check.study import SEVERE_CONFOUNDING, Checked, Verdict
from sklearn_gwas.data.matching import Match
from sklearn_gwas.data.panel import LDPanel

GENOME_WIDE_Z = 5.4513  # p = 5e-8
_POOR_FIT = 1.8
_ACTIONS = {
    Action.KEPT: "",
    Action.FLIPPED: "sign flipped to agree with its proxies",
    Action.OTHER_STRAND: "A/T or C/G put on the other strand by LD",
    Action.OUTLIER: "set aside: contradicts its proxies",
    Action.LOW_N: "set aside: under half the sample size of its block",
    Action.EXCLUDED: "set aside: in an excluded region",
    Action.UNKNOWN_STRAND: "A/T or C/G of unknown strand",
}
_NAMES = ["variant_id", "chrom", "pos"]


@dataclass(frozen=True, repr=False)
class Report:
    """The fate of every row, and the fit of the panel. ``print`` gives it in plain words.

    Attributes
    ----------
    counts : dict
        The ``rows`` given, ``dropped`` and ``kept``; among the kept, those ``swapped`` to the
        panel's effect allele, ``strand_flipped``, matched ``by_id``, ``flipped`` by the check and
        ``set_aside``. ``report["kept"]`` is short for ``report.counts["kept"]``.
    dropped : DataFrame
        The rows that are not in ``data.variants``, each with its ``reason``.
    changed : DataFrame
        The variants that were mended or set aside: ``z`` as given, the ``expected_z`` from their
        proxies and the ``action``. The index is the row of ``data.variants``.
    blocks : DataFrame
        Each block's ``n_variants``, largest |z|, ``phi`` and ``mismatch``.
    mismatch : float
        How much more than the LD allows variants differ from their proxies; up to 1 is a good fit.
    lambda_gc, intercept, intercept_se : float
        The genomic inflation factor, and the LD-score intercept with its standard error.
    confounding : float
        The variance by which z is corrected; 1 if there is no evidence of inflation.
    n_reference : float or None
        As in :class:`SummaryData`.
    notes, warnings : list of str
    """

    counts: dict[str, int]
    dropped: pd.DataFrame
    changed: pd.DataFrame
    blocks: pd.DataFrame
    mismatch: float
    lambda_gc: float
    intercept: float
    intercept_se: float
    confounding: float
    n_reference: float | None
    notes: list[str]
    warnings: list[str]

    def __getitem__(self, name: str) -> int:
        return self.counts[name]

    @property
    def set_aside(self) -> pd.DataFrame:
        """The rows of ``changed`` that take no part in any fit."""
        return self.changed[self.changed["action"].cat.codes >= Action.OUTLIER]

    @property
    def verdict(self) -> str:
        """Whether the panel fits, in one sentence."""
        if self.n_reference == math.inf:
            return "z and LD were taken as they are, with no check or correction."
        if math.isnan(self.mismatch):
            return "Too few variants have close proxies to tell how well the panel fits."
        score = f"(mismatch {self.mismatch:.2f}, where up to 1 is expected)"
        if self.mismatch < _POOR_FIT * self.confounding:
            return f"The panel fits the study {score}."
        return f"The panel fits the study poorly {score}; a closer ancestry would give more power."

    def lines(self) -> list[str]:
        """The report as sentences, without its warnings."""
        counts = self.counts
        lines = [
            *self.notes,
            f"Kept {counts['kept']:,} of {counts['rows']:,} variants, "
            f"{counts['swapped']:,} of them with their alleles swapped to the panel's.",
            *(f"Dropped {n:,}: {why}." for why, n in _tally(self.dropped["reason"])),
            *(f"Checked {n:,}: {what}." for what, n in _tally(self.changed["action"])),
            self.verdict,
        ]
        if self.n_reference not in (None, math.inf):
            phi = self.blocks["phi"]
            lines.append(
                f"The LD is from {self.n_reference:,.0f} genomes, so z is divided by √φ: "
                f"φ is {phi.median():.2f} in the median block and {phi.max():.2f} at most."
            )
        inflation = f"λ_GC is {self.lambda_gc:.2f}"
        if not math.isnan(self.intercept):
            inflation += (
                f" and the LD-score intercept {self.intercept:.2f} ± {self.intercept_se:.2f}"
            )
        if self.confounding > 1:
            inflation += (
                f"; z is divided by √{self.confounding:.2f} for inflation that is not signal"
            )
        return [*lines, f"{inflation}."]

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *(f"Warning: {text}" for text in self.warnings)])

    __repr__ = __str__


def _tally(labels: pd.Series) -> list[tuple[str, int]]:
    return [(str(label), n) for label, n in labels.value_counts().items() if n]


def make_report(
    match: Match,
    variants: pd.DataFrame,
    checked: Checked,
    verdict: Verdict,
    panel: LDPanel,
    n_reference: float | None,
    notes: list[str],
) -> Report:
    """The report on matched ``variants``, whose z is as it was before the check."""
    action, z = checked.action, variants["z"].to_numpy()
    unknown, usable = action == Action.UNKNOWN_STRAND, action < Action.OUTLIER
    touched = np.flatnonzero((action != Action.KEPT) & ~unknown)
    changed = variants.iloc[touched][[*_NAMES, "z"]].assign(
        expected_z=checked.expected[touched],
        action=pd.Categorical.from_codes(action[touched], list(_ACTIONS.values())),
    )
    changed.index = pd.Index(touched - np.cumsum(unknown)[touched])
    dropped = match.dropped
    if unknown.any():
        lost = variants[unknown]
        lost = lost[dropped.columns.intersection(lost.columns)].assign(
            reason=_ACTIONS[Action.UNKNOWN_STRAND],
            panel_pos=panel.variants["pos"].array[lost["panel_index"]],
        )
        dropped = pd.concat([dropped.astype({"reason": str}), lost], ignore_index=True)
    counts = {name: n for name, n in match.counts.items() if name != "strand_unknown"} | {
        "kept": int((~unknown).sum()),
        "swapped": int(variants["swapped"].to_numpy()[~unknown].sum()),
        "dropped": len(dropped),
        "flipped": int((action == Action.FLIPPED).sum()),
        "set_aside": int((~usable & ~unknown).sum()),
    }
    return Report(
        counts,
        dropped,
        changed,
        _block_table(variants["block"].to_numpy(), z, checked.noise, verdict, panel),
        verdict.mismatch,
        float(np.median(z**2) / MEDIAN_CHI_SQUARE),
        verdict.intercept,
        verdict.intercept_se,
        verdict.confounding,
        n_reference,
        match.notes,
        [*match.warnings, *notes, *_changed_leads(variants, checked), *_inflation(verdict)],
    )


def _block_table(
    block: Floats, z: Floats, noise: Floats, verdict: Verdict, panel: LDPanel
) -> pd.DataFrame:
    blocks, starts, sizes = np.unique(block, return_index=True, return_counts=True)
    table = panel.blocks.iloc[blocks][["chrom", "start", "end"]].assign(
        n_variants=sizes,
        max_abs_z=np.maximum.reduceat(np.abs(z), starts),
        phi=np.add.reduceat(noise, starts) / sizes,
        mismatch=verdict.block_mismatch.reindex(blocks).to_numpy(),
    )
    return table.set_axis(pd.Index(blocks, name="block"))


def _inflation(verdict: Verdict) -> list[str]:
    if verdict.confounding <= SEVERE_CONFOUNDING:
        return []
    return [
        f"z is inflated {verdict.confounding:.1f}-fold, by relatives or population structure in "
        "the study, or by a panel of another ancestry. z is corrected, but the error rates were "
        "measured only for milder cases. Run the GWAS with a mixed model or principal components."
    ]


def _changed_leads(variants: pd.DataFrame, checked: Checked) -> list[str]:
    """A warning that names each significant variant that led its block and was touched."""
    size = variants["z"].abs()
    strong = size[size > GENOME_WIDE_Z]
    block = variants["block"].to_numpy()[strong.index]
    leads = strong.index[strong == strong.groupby(block).transform("max")]
    named = [
        f"{variants['variant_id'].iloc[j]} (|z| = {size[j]:.1f}; {_ACTIONS[checked.action[j]]})"
        for j in leads
        if checked.action[j] not in (Action.KEPT, Action.EXCLUDED)
    ]
    if not named:
        return []
    more = f", and {len(named) - 10:,} more in the report" if len(named) > 10 else ""
    return [f"The check changed or left out lead variants: {', '.join(named[:10])}{more}."]
