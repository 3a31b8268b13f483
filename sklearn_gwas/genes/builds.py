"""Find out whether genes and variants are on the same genome."""

import warnings

import numpy as np
import pandas as pd

from sklearn_gwas.core.errors import DataWarning, InputError

# Well-known variants and the human genes that hold them, whatever the build.
_LANDMARKS = {
    "ABCG2": "rs2231142",
    "ALDH2": "rs671",
    "APOE": "rs429358 rs7412",
    "BDNF": "rs6265",
    "CDKAL1": "rs7756992 rs7754840",
    "CFH": "rs1061170 rs800292",
    "CHRNA5": "rs16969968",
    "COMT": "rs4680 rs4633 rs4818",
    "FTO": "rs9939609 rs1421085",
    "FUT2": "rs601338 rs602662",
    "GCKR": "rs1260326 rs780094",
    "HFE": "rs1800562 rs1799945",
    "HMGCR": "rs12916 rs3846662",
    "KCNJ11": "rs5219 rs5215",
    "LDLR": "rs6511720 rs688",
    "LPL": "rs328",
    "MTHFR": "rs1801133 rs1801131",
    "MYH9": "rs4821480 rs2413396",
    "NOS3": "rs1799983",
    "PNPLA3": "rs738409 rs2281135 rs2896019",
    "PPARG": "rs1801282",
    "PTPN22": "rs2476601",
    "SERPINA1": "rs28929474",
    "SLC30A8": "rs13266634",
    "TCF7L2": "rs7903146 rs12255372",
    "TCN2": "rs1801198",
    "TLR4": "rs4986790",
    "TMPRSS6": "rs855791 rs4820268 rs2413450",
    "TP53": "rs1042522",
}
_SLACK = 20_000
_REMEDY = "Use a gene file on the genome build of the LD panel."


def check_same_genome(genes: pd.DataFrame, variants: pd.DataFrame) -> None:
    """Refuse genes whose chromosome names or build are plainly not those of ``variants``.

    Parameters
    ----------
    genes : DataFrame
        As `read_genes` returns.
    variants : DataFrame
        ``variant_id, chrom, pos`` of all the data. Those without a position are passed over.
    """
    variants = variants[["variant_id", "chrom", "pos"]].dropna(subset="pos")
    if variants.empty:
        raise InputError("Genes need the variants' positions, and none has one.")
    ours, theirs = variants["chrom"].unique(), genes["chrom"].unique()
    if not set(ours) & set(theirs):
        raise InputError(
            f"The genes are on chromosomes {', '.join(theirs[:5])} and the variants on "
            f"{', '.join(map(str, ours[:5]))}: none is shared. Name the chromosomes alike in both."
        )
    _check_landmarks(genes, variants)
    _check_coverage(genes, variants)


def _check_landmarks(genes: pd.DataFrame, variants: pd.DataFrame) -> None:
    homes = {rsid: gene for gene, rsids in _LANDMARKS.items() for rsid in rsids.split()}
    known = variants.loc[variants["variant_id"].isin(list(homes)), ["variant_id", "chrom", "pos"]]
    known = known.assign(gene=[homes[rsid] for rsid in known["variant_id"]])
    pairs = known.astype({"gene": str, "chrom": str}).merge(genes, on=["gene", "chrom"])
    pairs["away"] = np.maximum(pairs["start"] - pairs["pos"], pairs["pos"] - pairs["end"])
    nearest = pairs.sort_values("away").drop_duplicates("gene")
    if len(nearest) and (nearest["away"] > _SLACK).mean() >= 0.5:
        worst = nearest.iloc[-1]
        raise InputError(
            f"The genes and the variants are on different genome builds: {worst['variant_id']} "
            f"lies in {worst['gene']}, but here they are {worst['away']:,} bp apart. {_REMEDY}"
        )


def _check_coverage(genes: pd.DataFrame, variants: pd.DataFrame) -> None:
    """Warn where many genes that should hold variants hold none."""
    expected = empty = filled = 0
    for chrom, column in variants.groupby("chrom", sort=False, observed=True)["pos"]:
        positions = np.sort(column.to_numpy(np.int64))
        start, end = genes.loc[genes["chrom"] == chrom, ["start", "end"]].to_numpy().T
        counts = np.searchsorted(positions, end, "right") - np.searchsorted(positions, start)
        span = positions[-1] - positions[0] + 1
        should = (end - start) * len(positions) / span >= 5
        if span < 20_000_000:  # a locus, not a chromosome: the genes beyond it say nothing
            should &= (start <= positions[-1]) & (end >= positions[0])
        expected, empty = expected + should.sum(), empty + (counts[should] == 0).sum()
        filled += int(np.count_nonzero(counts))
    if not filled or empty >= max(3, 0.2 * expected):
        found = f"{empty:,} of {expected:,} long genes hold no" if filled else "No gene holds a"
        warnings.warn(
            f"{found} variant: the genes may be on another build. {_REMEDY}",
            DataWarning,
            stacklevel=4,
        )
