"""Construct each block's knockoffs once for a panel, and keep them for every trait."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.checks import check_choice, check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.linalg import inverse, rearranged
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.cache import Arrays
from sklearn_gwas.data.neighbours import Neighbours
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.working import PanelBlock, with_floor
from sklearn_gwas.io.knockoff_files import ImportedKnockoffs
from sklearn_gwas.knockoffs.factors import Factors
from sklearn_gwas.knockoffs.groups import choose_representatives, cluster_variants
from sklearn_gwas.knockoffs.roots import DenseRoot, Root, SparseRoot
from sklearn_gwas.knockoffs.solvers import solve_equi, solve_maxent, solve_sdp

EIGENVALUE_FLOOR = 0.005
LARGEST_BLOCK = 12_000
_MOST_KNOCKOFFS = 100
# Power hardly changes once D is this close to the optimum.
_CLOSE_ENOUGH = 0.04


@dataclass(frozen=True)
class Recipe:
    """The sampler's parameters that a construction depends on."""

    n_knockoffs: int = 5
    group_cutoff: float = 0.5
    method: str = "maxent"
    representatives: bool = True

    @classmethod
    def checked(
        cls, n_knockoffs: Any, group_cutoff: Any, method: Any, representatives: Any
    ) -> Self:
        check_choice(method, "method", ("maxent", "sdp", "equi"))
        if not isinstance(representatives, bool | np.bool_):
            raise InputError(f"representatives must be True or False; got {representatives!r}.")
        return cls(
            check_count(n_knockoffs, "n_knockoffs", 1, _MOST_KNOCKOFFS),
            check_number(group_cutoff, "group_cutoff", 0, 1, "[]"),
            str(method),
            bool(representatives),
        )

    def factors(self, ld: Floats, groups: Indices) -> Factors:
        """The construction for positive definite LD."""
        return self._solved(DenseRoot.of(ld), ld, lambda: inverse(ld), groups)

    def sparse_factors(self, model: Neighbours, groups: Indices) -> Factors:
        """The construction for a sparse model of LD, which factors no matrix of all variants."""
        model, ld = model.standardised()
        return self._solved(SparseRoot.of(model), ld, model.precision, groups)

    def _solved(
        self, root: Root, ld: Floats, precision: Callable[[], Floats], groups: Indices
    ) -> Factors:
        chosen = np.arange(len(ld))
        if self.representatives:
            chosen = chosen[choose_representatives(ld, precision(), groups)]
        ld = rearranged(ld, chosen)
        problem = ld, groups[chosen], self.n_knockoffs
        if self.method == "maxent":
            s = solve_maxent(*problem, tol=_CLOSE_ENOUGH)
        else:
            s = solve_sdp(*problem) if self.method == "sdp" else solve_equi(*problem)
        return Factors.of(root, groups, chosen, ld, s, self.n_knockoffs)


@dataclass(frozen=True)
class Construction:
    """A handle on one block's factors, which are read from the cache or computed."""

    block: PanelBlock
    recipe: Recipe
    imported: ImportedKnockoffs | None

    @classmethod
    def of(cls, panel: LDPanel, block: PanelBlock, recipe: Recipe) -> Self:
        if block.size > LARGEST_BLOCK:
            raise InputError(
                f"Knockoffs take blocks of up to {LARGEST_BLOCK:,} variants, and block "
                f"{block.index} has {block.size:,}. Cut the LD into smaller blocks."
            )
        imported = panel.imported_knockoffs(block.index) if recipe == Recipe() else None
        return cls(block, recipe, imported)

    def load(self) -> Factors:
        return Factors.from_arrays(self._arrays(False))

    def groups(self) -> Indices:
        return self._arrays(False)["groups"]

    def save(self) -> None:
        """Write all that a later run needs of this block beside its panel."""
        self.block.model(save=True)
        self._arrays(True)

    def _arrays(self, save: bool) -> Arrays:
        kind = ("knockoffs", 2, self.block.n_genomes, *vars(self.recipe).values())
        return self.block.cache.load(kind, lambda: self._compute().arrays(), save)

    def _compute(self) -> Factors:
        ld = self.block.window.matrix()
        given = None if self.imported is None else self.imported.read()
        if given is not None and given.n_knockoffs == self.recipe.n_knockoffs:
            ld, chosen = with_floor(ld.astype(float), 1e-5), given.representatives
            solved = rearranged(ld, chosen), given.S, given.n_knockoffs
            return Factors.of(DenseRoot.of(ld), given.groups, chosen, *solved)
        groups = cluster_variants(ld, self.recipe.group_cutoff)
        if self.block.n_genomes is not None:
            return self.recipe.sparse_factors(self.block.model(ld)[0], groups)
        return self.recipe.factors(self.block.regularised_ld(EIGENVALUE_FLOOR, ld), groups)


def save_constructions(
    panel: LDPanel, *, n_jobs: int | None = None, as_published: bool = False, **recipe: Any
) -> None:
    """Write the knockoff constructions beside a saved panel, where every later fit finds them.

    A run that was killed resumes where it stopped.

    Parameters
    ----------
    panel : LDPanel
        From :meth:`LDPanel.save` or :meth:`LDPanel.open`.
    n_jobs : int, optional
        Cores to use.
    as_published : bool
        Save those for ``n_reference=math.inf`` instead.
    **recipe
        ``n_knockoffs``, ``group_cutoff``, ``method`` or ``representatives``, as in the sampler.
    """
    if panel.path is None:
        raise InputError("Constructions are kept beside a saved panel. Call panel.save first.")
    checked = Recipe.checked(**vars(Recipe(**recipe)))
    n_reference = None if panel.in_sample or as_published else panel.n_samples
    indices = range(len(panel.blocks))
    tasks = (Construction.of(panel, PanelBlock.of(panel, b, n_reference), checked) for b in indices)
    for _ in run_blocks(
        Construction.save,
        tasks,
        n_jobs=n_jobs,
        description="Knockoffs",
        total=len(indices),
        variants_on_disk=panel.source.on_disk(len(panel.variants)),
    ):
        pass
