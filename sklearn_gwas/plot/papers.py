"""The papers behind each estimator."""

from collections.abc import Iterable
from typing import Any

_CIT_LASSO = (
    "He Z. et al. (2024). In silico identification of putative causal genetic variants. bioRxiv. "
    "doi:10.1101/2024.02.28.582621"
)
_TAUCOR = (
    "Svishcheva G. R. et al. (2024). A new method for conditional gene-based analysis effectively "
    "accounts for the regional polygenic background. Genes. doi:10.3390/genes15091174"
)
_SUSIE = (
    "Wang G. et al. (2020). A simple new approach to variable selection in regression, with "
    "application to genetic fine mapping. Journal of the Royal Statistical Society B. "
    "doi:10.1111/rssb.12388"
)
_PAPERS = {
    "CITLasso": [_CIT_LASSO],
    "MetaAnalysis": [_CIT_LASSO],
    "SparsePro": [
        "Zhang W., Najafabadi H. and Li Y. (2023). SparsePro: an efficient fine-mapping method "
        "integrating summary statistics and functional annotations. PLoS Genetics. "
        "doi:10.1371/journal.pgen.1011104"
    ],
    "SuSiE": [
        _SUSIE,
        "Zou Y. et al. (2022). Fine-mapping from summary data with the “Sum of Single Effects” "
        "model. PLoS Genetics. doi:10.1371/journal.pgen.1010299",
    ],
    "TauCOR": [_TAUCOR],
    "FineMapCOR": [_TAUCOR, _SUSIE],
    "COJO": [
        "Yang J. et al. (2012). Conditional and joint multiple-SNP analysis of GWAS summary "
        "statistics identifies additional variants influencing complex traits. Nature Genetics. "
        "doi:10.1038/ng.2213"
    ],
    "GeneTest": [
        "Svishcheva G. R. et al. (2019). Gene-based association tests using GWAS summary "
        "statistics. Bioinformatics. doi:10.1093/bioinformatics/btz172"
    ],
    "SplitSmoothCorrelation": [
        "Mai T. T. (2023). Reliable genetic correlation estimation via multiple sample splitting "
        "and smoothing. bioRxiv. doi:10.1101/2023.01.15.524097"
    ],
    "LDScoreRegression": [
        "Bulik-Sullivan B. et al. (2015). An atlas of genetic correlations across human diseases "
        "and traits. Nature Genetics. doi:10.1038/ng.3406"
    ],
}


def papers_of(models: Iterable[Any]) -> list[str]:
    """What to cite for these estimators, each paper once."""
    return list(dict.fromkeys(p for model in models for p in _PAPERS.get(type(model).__name__, [])))
