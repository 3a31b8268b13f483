"""Published panels of a cohort, written from each one's documented layout."""

import h5py
import numpy as np
from scipy import sparse


def write_polyfun(cohort, folder):
    """Overlapping windows of 450 variants."""
    names = ["rsid", "chromosome", "position", "allele1", "allele2"]
    for chrom, table in cohort.variants.set_axis(names, axis=1).groupby("chromosome"):
        for start in range(0, len(table), 150):
            window = table[start : start + 450]
            half = np.tril(cohort.ld[np.ix_(window.index, window.index)]) - np.eye(len(window)) / 2
            half = sparse.coo_matrix(half.astype(np.float32))
            sparse.save_npz(folder / f"chr{chrom}_{start}.npz", half, compressed=False)
            window.to_csv(folder / f"chr{chrom}_{start}.gz", sep="\t", index=False)


def write_prs_cs(cohort, folder, blocks):
    """``blocks`` are pairs of a chromosome and its rows."""
    info = cohort.variants.set_axis(["SNP", "CHR", "BP", "A1", "A2"], axis=1)
    info = info[["CHR", "SNP", "BP", "A1", "A2"]].assign(MAF=cohort.dosages.mean(axis=1) / 2)
    info.to_csv(folder / "snpinfo_1kg_hm3", sep="\t", index=False)
    for chrom, rows in blocks:
        with h5py.File(folder / f"ldblk_1kg_chr{chrom}.hdf5", "a") as file:
            block = file.create_group(f"blk_{len(file) + 1}")
            block["ldblk"] = cohort.ld[np.ix_(rows, rows)]
            block["snplist"] = info["SNP"][rows].to_numpy().astype("S12")
    return info


def write_cit_lasso_block(cohort, folder, chrom, rows, groups, chosen, s, d):
    """One block, with the matrix ``s`` of the ``chosen`` representatives and ``d`` of all."""
    order = np.argsort(-groups, kind="stable")  # the files are sorted by group
    stored = np.flatnonzero(np.isin(order, chosen))
    among_chosen = np.searchsorted(chosen, order[stored])
    (folder := folder / f"chr{chrom}").mkdir(parents=True, exist_ok=True)
    with h5py.File(folder / f"LD_start{rows[0]}_end{rows[-1]}.h5", "w") as file:
        file["Sigma"] = cohort.ld[np.ix_(rows[order], rows[order])]
        file["D"], file["S"] = d[np.ix_(order, order)], s[np.ix_(among_chosen, among_chosen)]
        file["groups"], file["group_reps"] = groups.max() + 1 - groups[order], stored + 1
    info = cohort.variants.set_axis(["rsid", "chr", "pos_hg19", "alt", "ref"], axis=1)
    info = info.assign(AF=cohort.dosages.mean(axis=1) / 2).iloc[rows[order]]
    info.to_csv(folder / f"Info_start{rows[0]}_end{rows[-1]}.csv", index=False)
