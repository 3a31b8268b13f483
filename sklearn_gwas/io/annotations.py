"""Functional annotations from tables, BED files and LDSC ``.annot`` files."""

import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.io.cells import series_numbers
from sklearn_gwas.io.layout import find_layout
from sklearn_gwas.io.tables import header_key, normalise_chrom, read_table

_ROLES = {
    "variant_id": ("VARIANTID", "SNP", "RSID", "SNPID", "ID", "VARIANT", "MARKERNAME", "MARKER"),
    "chrom": ("CHR", "CHROM", "CHROMOSOME", "SEQNAMES"),
    "pos": ("BP", "POS", "POSITION", "BASEPAIRLOCATION"),
    "start": ("START", "CHROMSTART"),
    "end": ("END", "STOP", "CHROMEND"),
}
_NAMES = [name for names in _ROLES.values() for name in names]
_NOT_ANNOTATIONS = {*_NAMES, "CM", "A1", "A2", "REF", "ALT", "EFFECTALLELE", "OTHERALLELE"}
_TRUTH = {"TRUE": 1.0, "T": 1.0, "YES": 1.0, "Y": 1.0, "FALSE": 0.0, "F": 0.0, "NO": 0.0, "N": 0.0}
_MOST_CATEGORIES = 50


@dataclass(frozen=True)
class AnnotationFiles:
    """Annotation files, to be matched to variants. Made by :func:`read_annotations`."""

    paths: tuple[Path, ...]

    def __call__(self, variants: pd.DataFrame) -> pd.DataFrame:
        """``variant_id`` and a column for each annotation, with a row for each of ``variants``."""
        columns: dict[str, Floats] = {}
        for path in self.paths:
            for name, values in _annotate(path, variants).items():
                if name in columns:
                    values = _merge(columns[name], values, name, path)
                columns[name] = values
        known = {name: ~np.isnan(values) for name, values in columns.items()}
        unmatched = [name for name in columns if not known[name].any()]
        message = (
            "No variant has a value for the annotation {}. Check that its file names variants "
            "and chromosomes as the summary statistics do, in the same genome build."
        ).format(", ".join(unmatched[:5]))
        if len(unmatched) == len(columns):
            raise InputError(message)
        if unmatched:
            warnings.warn(message, DataWarning, stacklevel=2)
        for name, values in columns.items():
            listed = values[known[name]]
            values[~known[name]] = 0 if np.isin(listed, (0, 1)).all() else listed.mean()
        identifiers = variants["variant_id"].to_numpy()
        return pd.DataFrame({"variant_id": identifiers, **columns}, copy=False)


def read_annotations(paths: FilePath | Iterable[FilePath]) -> AnnotationFiles:
    """Annotations for the ``annotations`` parameter of ``SummaryData``.

    Each file is read when the variants are known, and only their rows are kept. It may be:

    - a table with variant IDs, or chromosomes and positions, and a column for each annotation.
      LDSC's ``.annot`` is one. A column of text gives one annotation for each category;
    - a thin ``.annot``, with the ``.bim`` of the same name beside it;
    - a BED file (0-based, half-open): one binary annotation, named after the file. A
      ``.bedgraph`` gives the values of its fourth column;
    - a list of variant IDs: one binary annotation, named after the file.

    Files with the same columns, such as one for each chromosome, are joined. A variant that no
    file lists gets 0 for a binary annotation and the mean for any other.

    Parameters
    ----------
    paths : path or iterable of paths
        A file's name may be a pattern with ``*``.

    Returns
    -------
    callable
        Takes a table with ``variant_id``, ``chrom`` and ``pos``, and returns its annotations.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    listed = [file for path in given for file in _expand(Path(path).expanduser())]
    if not listed:
        raise InputError("Name at least one annotation file.")
    for path in listed:
        find_layout(path, header=False)  # a wrong path should not wait for the GWAS to be read
    return AnnotationFiles(tuple(listed))


def _expand(path: Path) -> list[Path]:
    is_pattern = "*" in path.name and not path.exists()
    return (sorted(path.parent.glob(path.name)) if is_pattern else []) or [path]


def _merge(earlier: Floats, later: Floats, name: str, path: Path) -> Floats:
    if (np.abs(earlier - later) > 0).any():
        raise InputError(
            f"{path} and an earlier file give different values for the annotation {name}. "
            "Rename one of them."
        )
    return np.where(np.isnan(earlier), later, earlier)


def _annotate(path: Path, variants: pd.DataFrame) -> dict[str, Floats]:
    """One file's annotations, NaN for the variants that it does not list."""
    plain = Path(re.sub(r"(?i)\.(gz|bgz|zst|bz2|xz|zip)$", "", str(path)))
    kind = plain.suffix.lower()
    as_text: list[str | int] = [*_ROLES["variant_id"], *_ROLES["chrom"], 0]
    table = read_table(path, header=None, look_for=_NAMES, text=as_text)
    keys = {header_key(name): name for name in reversed(table.columns)}
    roles = {
        role: table[found[0]]
        for role, names in _ROLES.items()
        if (found := [keys[name] for name in names if name in keys])
    }
    if roles.keys() >= {"chrom", "start", "end"}:
        rest = table.drop(columns=[roles[role].name for role in ("chrom", "start", "end")])
        table = pd.concat([roles["chrom"], roles["start"], roles["end"], rest], axis=1)
    elif "variant_id" in roles or roles.keys() >= {"chrom", "pos"}:
        return _from_table(table, _matching_rows(roles, variants), path, plain.stem)
    elif kind == ".annot":
        table = read_table(path)
        roles = _bim_columns(plain.with_suffix(".bim"), path, len(table))
        return _from_table(table, _matching_rows(roles, variants), path, plain.stem)
    elif table.shape[1] == 1:
        rows = _matching_rows({"variant_id": table.iloc[:, 0]}, variants)
        return _from_table(table.iloc[:, :0], rows, path, plain.stem)
    elif not _is_intervals(table, kind):
        raise InputError(
            f"{path} is neither a BED file nor a table of annotations. A table needs a header, "
            "with a column SNP or variant_id, or the columns CHR and BP."
        )
    return {plain.stem: _from_intervals(table, variants, path, kind in (".bedgraph", ".bg"))}


def _is_intervals(table: pd.DataFrame, kind: str) -> bool:
    if table.shape[1] < 3:
        return False
    named_so = kind in (".bed", ".bedgraph", ".bg", ".narrowpeak", ".broadpeak")
    return named_so or table[0].nunique() < len(table) or table[0].str.match("(?i)chr").all()


def _bim_columns(bim: Path, path: Path, n_rows: int) -> dict[str, pd.Series]:
    if not bim.is_file():
        raise InputError(
            f"{path} names no variants. Put the .bim file that it was made for at {bim}, "
            "or add a column SNP."
        )
    table = read_table(bim, header=False, text=[0, 1])
    if table.shape != (n_rows, 6):
        raise InputError(f"{path} has {n_rows:,} rows, so {bim} needs as many, of six columns.")
    return {"chrom": table[0], "variant_id": table[1], "pos": table[3]}


def _first_match(listed: pd.Series, wanted: pd.Series) -> Indices:
    """For each wanted key the first row of ``listed`` that has it, or -1."""
    usable = np.flatnonzero(listed.notna() & ~listed.duplicated())
    return np.append(usable, -1)[pd.Index(listed.iloc[usable]).get_indexer(wanted)]


def _sites(chrom: pd.Series, pos: pd.Series, names: pd.Index) -> pd.Series:
    """One number for each chromosome and position."""
    codes = names.get_indexer(normalise_chrom(chrom))
    return pd.Series(np.where(codes < 0, np.nan, codes * 2.0**32 + series_numbers(pos)))


def _matching_rows(roles: dict[str, pd.Series], variants: pd.DataFrame) -> Indices:
    """The file's row for each variant, or -1: by ID, then by position if the builds agree."""
    rows = np.full(len(variants), -1)
    if "variant_id" in roles:
        listed, wanted = roles["variant_id"], variants["variant_id"]
        rows = _first_match(
            listed.astype("string").str.lower(), wanted.astype("string").str.lower()
        )
    if roles.keys() >= {"chrom", "pos"} and {"chrom", "pos"} <= set(variants) and (rows < 0).any():
        names = pd.Index(normalise_chrom(variants["chrom"]).dropna().unique())
        listed = _sites(roles["chrom"], roles["pos"], names)
        wanted = _sites(variants["chrom"], variants["pos"], names)
        agree = listed.to_numpy()[rows[rows >= 0]] == wanted.to_numpy()[rows >= 0]
        if agree.sum() >= 0.9 * len(agree):
            rows = np.where(rows < 0, _first_match(listed, wanted), rows)
    return rows


def _from_table(table: pd.DataFrame, rows: Indices, path: Path, stem: str) -> dict[str, Floats]:
    names = [
        name
        for name in table.columns
        if header_key(name) not in _NOT_ANNOTATIONS and not name.startswith("Unnamed: ")
    ]
    if not names:
        return {stem: np.where(rows < 0, np.nan, 1).astype(np.float32)}
    return {
        label: np.where(rows < 0, np.nan, values[rows]).astype(np.float32)
        for name in names
        for label, values in _as_numbers(table[name], path).items()
    }


def _as_numbers(column: pd.Series, path: Path) -> dict[str, Floats]:
    name, numbers = str(column.name), series_numbers(column)
    unread = column.notna().to_numpy() & ~np.isfinite(numbers)
    if not unread.any():
        return {name: numbers}
    if 2 * unread.sum() <= column.count() or np.isinf(numbers).any():
        raise InputError(
            f"The annotation {name} in {path} holds {str(column[unread].iloc[0])!r} among its "
            "numbers. Write a finite number, or NA."
        )
    codes, levels = _categories(column)
    if all(level.upper() in _TRUTH for level in levels):
        return {name: np.array([*(_TRUTH[level.upper()] for level in levels), np.nan])[codes]}
    if len(levels) > _MOST_CATEGORIES:
        warnings.warn(
            f"The column {name} of {path} is left out: it holds over {_MOST_CATEGORIES} "
            "different texts.",
            DataWarning,
            stacklevel=2,
        )
        return {}
    return {f"{name}={level}": codes == i for i, level in enumerate(levels)}


def _categories(column: pd.Series) -> tuple[Indices, list[str]]:
    """Codes, -1 where missing, and sorted names. ``Intron``, ``intron`` and ``intron.`` are one."""
    codes, texts = pd.factorize(column, sort=True)
    keys = texts.str.normalize("NFKC").str.casefold().str.rstrip(".")
    _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
    return np.append(merged, -1)[codes], list(texts[firsts])


def _from_intervals(
    table: pd.DataFrame, variants: pd.DataFrame, path: Path, has_values: bool
) -> Floats:
    if has_values and table.shape[1] > 3:
        table = table[table.iloc[:, 3].notna()]
    starts, ends = series_numbers(table.iloc[:, 1]), series_numbers(table.iloc[:, 2])
    valid = (starts >= 0) & (starts <= ends) & (ends < 2**32) & table.iloc[:, 0].notna()
    valid &= (np.floor(starts) == starts) & (np.floor(ends) == ends)
    values = np.ones(len(table))
    if has_values:
        values = series_numbers(table.iloc[:, min(3, table.shape[1] - 1)])
        valid &= np.isfinite(values) & (table.shape[1] > 3)
    if not valid.all():
        row = " ".join(map(str, table[~valid].iloc[0, :4]))
        needs = "chromosome, start, end and value" if has_values else "chromosome, start and end"
        raise InputError(f"Each row of {path} must begin with a {needs}, unlike {row!r}.")
    if not {"chrom", "pos"} <= set(variants) or variants["pos"].isna().all():
        raise InputError(f"{path} holds intervals, but the variants have no positions.")
    names = pd.Index(normalise_chrom(variants["chrom"]).dropna().unique())
    firsts = _sites(table.iloc[:, 0], pd.Series(starts + 1), names).to_numpy()
    order = np.argsort(firsts)[: np.count_nonzero(~np.isnan(firsts))]
    if not len(order):
        return np.full(len(variants), np.nan, np.float32)
    lasts = (firsts + (ends - starts - 1))[order]
    # Of the intervals that start at or before a site, the one that reaches furthest decides.
    furthest = np.where(lasts == np.maximum.accumulate(lasts), np.arange(len(order)), 0)
    sites = _sites(variants["chrom"], variants["pos"], names).to_numpy()
    before = np.searchsorted(firsts[order], sites, side="right") - 1
    chosen = np.maximum.accumulate(furthest)[before]
    inside = (before >= 0) & (sites <= lasts[chosen])
    return np.where(inside, values[order[chosen]], np.nan).astype(np.float32)
