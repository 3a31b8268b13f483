"""The last step of CIT-Lasso."""

import math
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.checks import check_choice, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.steps import SummaryEstimator, expect
from sklearn_gwas.data import findings
from sklearn_gwas.data.scoring import align, explained_variance, joint_effects
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.knockoffs.draws import Draws, passes
from sklearn_gwas.knockoffs.importances import Importances

_REFIT_RIDGE = 0.01


class KnockoffFilter(TransformerMixin, SummaryEstimator):
    """Select the variants that beat their knockoffs, at a false discovery rate.

    A discovery is false if its group holds no causal variant.

    Parameters
    ----------
    fdr : float
        The target false discovery rate.
    level : {"variant", "group"}
        Select the leading variants within groups, or whole groups.
    aggregate : {"auto", "median", "evalues"}
        How the draws are combined. "auto" takes the median q-value for variants. For groups it
        takes e-values, which keep the guarantee of a single draw.
    decoys : {"trailing", "all"}
        The lost contests from which false discoveries are estimated: those where the original is
        among the last copies, which true signals seldom are, or all of them, as in the paper.

    Attributes
    ----------
    qvalues_ : array of shape (p,)
        The smallest ``fdr`` that selects each variant. With e-values, that holds for the e-values
        made for this ``fdr``; ``select(fdr)`` makes them anew.
    w_ : array of shape (p,)
        The median over the draws of W: τ where the original wins, and otherwise 0.
    frequency_ : array of shape (p,)
        The share of the draws that select each variant on their own.
    kappa_, tau_ : arrays of shape (n_draws, p)
        The winning copy, 0 for the original and -1 where all are equal, and its lead.
    groups_ : array of shape (p,)
    data_ : SummaryData
        The study that was fitted.
    """

    def __init__(
        self,
        fdr: float = 0.1,
        level: str = "variant",
        *,
        aggregate: str = "auto",
        decoys: str = "trailing",
    ) -> None:
        self.fdr = fdr
        self.level = level
        self.aggregate = aggregate
        self.decoys = decoys

    def check_parameters(self) -> None:
        """Refuse wrong parameters now, rather than after the earlier steps' work."""
        check_number(self.fdr, "fdr", 0, 1)
        check_choice(self.level, "level", ("variant", "group"))
        check_choice(self.aggregate, "aggregate", ("auto", "median", "evalues"))
        check_choice(self.decoys, "decoys", ("trailing", "all"))
        if (self.level, self.aggregate) == ("variant", "evalues"):
            raise InputError('aggregate="evalues" needs level="group".')

    def fit(self, X: Importances, y: None = None) -> Self:
        """Compute every variant's q-value."""
        self.check_parameters()
        importances = self._importances(X)
        m = importances.n_knockoffs
        by_group, several = self.level == "group", importances.n_draws > 1
        self._n_decoy_ranks = m if self.decoys == "all" else max(m - m // 3, 1)
        self._by_evalues = self.aggregate == "evalues" or (
            self.aggregate == "auto" and by_group and several
        )
        self._draws = Draws.of(importances, by_group, self._n_decoy_ranks)
        self.data_, self.groups_, self._fdr = importances.study, importances.groups, self.fdr
        self.w_, self.frequency_ = self._draws.median_w(), self._draws.frequency(self.fdr)
        self.qvalues_ = self._qvalues(self.fdr)
        return self

    @property
    def kappa_(self) -> Indices:
        """The winning copy."""
        check_is_fitted(self, "qvalues_")
        return self._draws.spread([draw.found.kappa for draw in self._draws.draws], -1)

    @property
    def tau_(self) -> Floats:
        """The winner's lead over the median of the other copies."""
        check_is_fitted(self, "qvalues_")
        return self._draws.spread([draw.found.tau for draw in self._draws.draws], 0.0)

    def get_support(self, indices: bool = False, *, fdr: float | None = None) -> Mask | Indices:
        """The selected variants, as a mask over ``data.variants`` or as its rows."""
        support = passes(*self._at(fdr))
        return np.flatnonzero(support) if indices else support

    def select(self, fdr: float | None = None) -> pd.DataFrame:
        """The selected variants in genome order, at the fitted ``fdr`` or at another.

        Returns
        -------
        DataFrame
            The variant and its ``z``; ``w``, ``qvalue`` and ``frequency``; its catching ``set``,
            with ``set_size`` and ``purity``; its ``locus``, and whether marginal testing finds that
            (``marginal_locus``); ``phi``; and a stronger or similar neighbour that no fit saw
            (``beside_dropped``). If it is empty, ``attrs["note"]`` says why.
        """
        qvalues, fdr = self._at(fdr)
        data, rows = self.data_, np.flatnonzero(passes(qvalues, fdr))
        sets = pd.factorize(self.groups_[rows])[0] + 1
        loci = findings.number_loci(data, rows)
        known = np.bincount(loci, findings.near_significant(data, rows)) > 0
        table = data.variants.iloc[rows][[*findings.VARIANT_COLUMNS, "z"]].assign(
            w=self.w_[rows],
            qvalue=qvalues[rows],
            frequency=self._draws.frequency(fdr)[rows],
            set=sets,
            set_size=np.bincount(sets)[sets],
            purity=findings.purities(data, rows, sets),
            locus=loci,
            marginal_locus=known[loci],
            phi=data.phi[rows],
            beside_dropped=findings.beside_dropped(data, rows),
        )
        table.attrs = {} if len(rows) else {"note": self._why_none(fdr)}
        return table

    def transform(self, X: Importances) -> SummaryData:
        """The summary data of the selected variants."""
        support, data = self.get_support(), self._importances(X).data
        rows = align(self.data_, data)[0][support]
        return data.take(rows[rows >= 0])

    def score(self, X: Importances, y: None = None) -> float:
        """The share of the trait's variance in ``X`` that the selected variants explain.

        Their joint effects are those in the fitted study, so on other data it is out of sample.
        """
        support, data = self.get_support(), self._importances(X).data
        effects = joint_effects(self.data_, support, _REFIT_RIDGE)
        return explained_variance(effects, self.data_, data)

    def _importances(self, X: Any) -> Importances:
        remedy = "Put an importance model, such as SummaryLassoBASIL, right before it."
        importances = expect(X, Importances, self, remedy)
        if not importances.n_knockoffs:
            raise InputError(
                "KnockoffFilter was given importances without knockoffs. Put a "
                "GhostKnockoffSampler before the importance model."
            )
        return importances

    def _qvalues(self, fdr: float) -> Floats:
        draws = self._draws
        qvalues = draws.evalue_qvalues(fdr) if self._by_evalues else draws.median_qvalues()
        return np.where(self.data_.usable, qvalues, 1.0)

    def _at(self, fdr: float | None) -> tuple[Floats, float]:
        check_is_fitted(self, "qvalues_")
        fdr = self._fdr if fdr is None else check_number(fdr, "fdr", 0, 1)
        return self._qvalues(fdr) if self._by_evalues and fdr != self._fdr else self.qvalues_, fdr

    def _why_none(self, fdr: float) -> str:
        fewest = math.ceil(1 / (self._n_decoy_ranks * fdr) - 1e-9)
        note = (
            f"Nothing is selected at an FDR of {fdr:g}. The filter needs at least {fewest} "
            "independent signals that clearly beat their knockoffs before it can report any."
        )
        if (smallest := self.qvalues_.min()) < 1:
            note += f" The smallest q-value is {smallest:.2g}."
        if hits := int(findings.significant(self.data_).sum()):
            return (
                f"{note} {hits:,} variants have p < 5e-8: analyse more of the genome at once, "
                "raise n_knockoffs, or fine-map their loci."
            )
        return f"{note} No variant has p < 5e-8 either."
