"""Turn z and LD given as arrays, and annotations in any form, into the tables of a study."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.matching import Match
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.source import MatrixSource

type Annotations = pd.DataFrame | Floats | Callable[[pd.DataFrame], pd.DataFrame] | None

_TOLERANCE = 1e-3
_TILE = 200


def _numbers(values: Any, name: str, dtype: Any = float) -> Floats:
    try:
        return np.array(values, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _correlations(matrix: Any) -> Floats:
    single = getattr(matrix, "dtype", None) == np.float32
    ld = _numbers(matrix, "ld", np.float32 if single else float)
    if ld.ndim != 2 or ld.shape[0] != ld.shape[1] or not ld.size:
        raise InputError(f"ld must be a square matrix, or a list of them; got shape {ld.shape}.")
    largest, asymmetry = np.max(list(_tile_extremes(ld)), axis=0)
    if not np.isfinite(asymmetry):
        raise InputError("ld holds NaN or infinity. Leave out the variants that do not vary.")
    if np.abs(ld.diagonal() - 1).max() > 20 * _TOLERANCE or largest > 1.02:
        raise InputError("ld must hold correlations: a diagonal of 1, and entries from -1 to 1.")
    if asymmetry > _TOLERANCE:
        raise InputError("ld is not symmetric. Give the whole matrix, not one triangle.")
    return ld


def _tile_extremes(ld: Floats) -> Iterator[tuple[float, float]]:
    """Each upper tile's largest size and gap from its mirror image. Tiles stay in the cache."""
    spans = [slice(start, start + _TILE) for start in range(0, len(ld), _TILE)]
    for rows, columns in combinations_with_replacement(spans, 2):
        tile = ld[rows, columns].copy()
        largest = np.abs(tile).max()
        with np.errstate(invalid="ignore"):
            tile -= ld[columns, rows].copy().T
        yield largest, np.abs(tile, out=tile).max()


def panel_and_match(
    z: Any, ld: Any, n: Any, n_genomes: float | None, variants: pd.DataFrame | None
) -> tuple[LDPanel, Match]:
    """A panel of the given LD, and the table in which each z keeps its place."""
    z, n = _numbers(z, "z"), _numbers(n, "n")
    if z.ndim != 1 or not len(z):
        raise InputError(f"z must be a vector with one entry a variant; got shape {z.shape}.")
    if not np.isfinite(z).all():
        bad = np.flatnonzero(~np.isfinite(z))
        raise InputError(
            f"z is NaN or infinite for {len(bad):,} variants, the first at index {bad[0]}. "
            "Leave them out of z and ld."
        )
    if n.shape not in ((), z.shape) or not (np.isfinite(n) & (n > 2)).all():
        raise InputError("n must be the sample size, above 2: one number, or one for each variant.")
    is_list = isinstance(ld, list | tuple) and len(ld) and np.ndim(ld[0]) == 2
    matrices = [_correlations(m) for m in (ld if is_list or getattr(ld, "ndim", 2) == 3 else [ld])]
    edges = np.cumsum([0, *map(len, matrices)])
    if edges[-1] != len(z):
        raise InputError(f"z has {len(z):,} variants, but ld has {edges[-1]:,}.")
    table = _variant_table(variants, len(z))
    size = None if n_genomes is None else round(n_genomes)
    panel = LDPanel(MatrixSource(matrices), table, edges, n_samples=size)
    return panel, unchanged_match(table.assign(z=z, n=n, panel_index=np.arange(len(z))))


def _variant_table(variants: pd.DataFrame | None, size: int) -> pd.DataFrame:
    table = pd.DataFrame(index=range(size)) if variants is None else pd.DataFrame(variants)
    if len(table) != size:
        raise InputError(f"z has {size:,} variants, but variants has {len(table):,} rows.")
    table = table.reset_index(drop=True).drop(columns="block", errors="ignore")
    names = ["variant_id", "chrom", "pos", "effect_allele", "other_allele"]
    missing = {name: pd.array([None] * size, "string") for name in names if name not in table}
    table = table.assign(**missing)[[*names, *table.columns.difference(names, sort=False)]]
    position = pd.to_numeric(table["pos"]).astype("Int64")
    chrom = table["chrom"].astype("string").str.replace(r"(?i)^chr", "", regex=True)
    if position.notna().all():
        chrom, position = chrom.fillna("0"), position.astype(np.int64)
        same = (chrom == chrom.shift()).to_numpy(bool, na_value=False)
        if (position.diff()[same] < 0).any() or (~same).sum() != chrom.nunique():
            raise InputError("variants must be in genome order. Sort them, with z and ld.")
    elif position.notna().any():
        raise InputError("variants must give a position for every variant, or for none.")
    numbered = pd.Series(np.arange(size)).astype("string")
    identifiers = table["variant_id"].astype("string").fillna(numbered).astype(str)
    return table.assign(variant_id=identifiers, chrom=chrom, pos=position)


def unchanged_match(table: pd.DataFrame) -> Match:
    """The match of variants that already are the panel's own."""
    counts = {"rows": len(table), "kept": len(table), "strand_flipped": 0, "by_id": 0}
    dropped = table.iloc[:0].drop(columns="panel_index").assign(reason="", panel_pos=0)
    return Match(table.assign(swapped=False, strand_unknown=False), dropped, counts, {}, [], [])


def align_annotations(annotations: Annotations, variants: pd.DataFrame) -> pd.DataFrame | None:
    """Numbers with one row for each of ``variants``, found by ID or else taken in order."""
    if annotations is None:
        return None
    in_order = callable(annotations)
    table = pd.DataFrame(annotations(variants) if callable(annotations) else annotations)
    if "variant_id" in table:
        table = table.set_index("variant_id")
    in_order |= pd.api.types.is_integer_dtype(table.index) and table.index.name != "variant_id"
    identifiers = variants["variant_id"].astype(str)
    if in_order or np.array_equal(table.index.astype(str), identifiers):
        if len(table) != len(variants):
            raise InputError(
                f"annotations has {len(table):,} rows for {len(variants):,} variants. "
                "Give it a variant_id column."
            )
    else:
        table.index = table.index.astype(str)
        if not identifiers.isin(table.index).any():
            raise InputError("No variant_id of the annotations is among the matched variants.")
        table = table[~table.index.duplicated()].reindex(identifiers)
    values = _numbers(table, "annotations")
    if np.isinf(values).any():
        raise InputError("annotations must be finite.")
    table = pd.DataFrame(values, columns=table.columns.astype(str))
    # A variant that is not listed lies outside a category, and has the mean of a score.
    binary = (table.isna() | table.isin([0, 1])).all()
    return table.fillna(table.mean().where(~binary, 0))
