"""From GWAS summary statistics to causal variants, genes and genetic correlations."""

from importlib import import_module
from typing import Any

# Names load on first use, so that the command line starts without NumPy or scikit-learn.
_EXPORTS = {
    "core.errors": ["DataWarning", "InputError", "LDMismatchError"],
    "genes.conditioning": ["COJO", "FineMapCOR", "PolygenePruning", "TauCOR"],
    "genes.gene": ["Gene"],
    "genes.gene_regions": ["GeneRegions"],
    "genes.gene_test": ["GeneTest"],
    "genes.naming": ["link_sets", "nearest_genes"],
    "io.genes": ["read_genes", "read_variant_genes"],
    "io.sumstats": ["read_sumstats"],
    "correlation.individuals": ["read_individuals"],
    "correlation.ld_score": ["LDScoreRegression"],
    "correlation.plug_in": ["plug_in_lasso"],
    "correlation.split_smooth": ["SplitSmoothCorrelation"],
    "data.meta": ["MetaAnalysis", "meta_analyze"],
    "data.panel": ["LDPanel"],
    "data.summary": ["SummaryData"],
    "finemap.enrichment": ["enrichment_table"],
    "finemap.sparsepro": ["SparsePro"],
    "finemap.susie": ["SuSiE"],
    "importance.susie": ["SuSiEImportance"],
    "importance.base": ["BaseImportance", "KnockoffBlock"],
    "importance.compare": ["compare_importances"],
    "importance.function": ["FunctionImportance"],
    "importance.marginal": ["MarginalImportance"],
    "importance.regressor": ["RegressorImportance"],
    "importance.lasso": ["SummaryLassoBASIL"],
    "knockoffs.construction": ["save_constructions"],
    "knockoffs.filter": ["KnockoffFilter"],
    "knockoffs.sampler": ["GhostKnockoffSampler"],
    "presets": ["CITLasso"],
    "core.runner": ["show_progress"],
    "io.annotations": ["read_annotations"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
_MODULES = ["datasets", "metrics", "plot"]
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
