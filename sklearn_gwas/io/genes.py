"""Gene coordinates, and tables that link variants to genes."""

import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.core.checks import check_choice
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import as_text, normalise_chrom, to_numbers
from sklearn_gwas.io.layout import header_key, is_blank, is_comment, read_chunks, split_line
from sklearn_gwas.io.tables import read_table

_GENE_NAMES = ("gene", "gene_name", "symbol", "gene_symbol", "hgnc_symbol", "name", "gene_id")
_GENE_HEADER = {
    "gene": (*_GENE_NAMES, "Gene stable ID"),
    "chrom": ("chrom", "chr", "chromosome", "seqnames", "Chromosome/scaffold name"),
    "start": ("start", "chromStart", "txStart", "start_position", "Gene start (bp)"),
    "end": ("end", "stop", "chromEnd", "txEnd", "end_position", "Gene end (bp)"),
}
_LINK_HEADER = {
    "variant_id": ("variant_id", "SNP", "rsid", "variant"),
    "gene": _GENE_NAMES,
    "score": ("score", "cS2G", "weight"),
}
# The columns of chromosome, start, end and strand; those of the name, best first; the first base.
_POSITIONAL = {
    "bed": (0, 1, 2, 5, (3,), 0),
    "magma": (1, 2, 3, 4, (5, 0), 1),
    "refflat": (2, 4, 5, 3, (0,), 0),
}
_FEATURE_LINE = re.compile(rb'(?m)^([^\t\n]*\t){3}("?\d+"?\t){2}[^\t\n]*\t"?[-+.?]"?\t"?[.012]"?\t')
_ATTRIBUTE = re.compile(r'(\w+)(?:=([^;]*)| +"([^"]*)"| +([^;" ]+))')
_HUMAN_REFSEQ = {f"NC_{number:06}": str(number) for number in range(1, 25)} | {"NC_012920": "MT"}


def read_genes(
    path: FilePath, *, format: str = "auto", gene_type: str | None = None
) -> pd.DataFrame:
    """Read gene coordinates. Overlapping transcripts of one gene become one row.

    Parameters
    ----------
    path : path
        The file, compressed or not.
    format : {"auto", "gtf", "gff3", "bed", "magma", "refflat"}
        By default the content decides. A table whose header names ``gene, chrom, start, end`` is
        read too, as 1-based unless its file or column names are those of BED or refFlat.
    gene_type : str, optional
        Keep one biotype of a GTF or GFF3 file, such as ``"protein_coding"``.

    Returns
    -------
    DataFrame
        ``gene, chrom, start, end``, 1-based and inclusive, in the file's order. A name that the
        file puts in separate places has a row for each.
    """
    check_choice(format, "format", ["auto", "gtf", "gff3", *_POSITIONAL])
    opening = next(read_chunks(path, 2**20), b"")
    if format in ("gtf", "gff3") or (format == "auto" and _FEATURE_LINE.search(opening)):
        return gene_table(_read_features(path, gene_type), str(path))
    if gene_type is not None:
        raise InputError(f"gene_type needs a GTF or GFF3 file: {path} gives no biotypes.")
    table = read_table(path, header=None, look_for=sum(_GENE_HEADER.values(), ()), text=True)
    if isinstance(table.columns[0], str):
        columns = _find_columns(table, _GENE_HEADER, ("chrom", "start", "end"), path)
        ucsc = header_key(columns["start"].name) in ("CHROMSTART", "TXSTART")
        is_bed = format == "auto" and ".bed" in Path(path).name.lower()
        first_base = 0 if ucsc or is_bed or format in ("bed", "refflat") else 1
    else:
        chrom, start, end, _, names, first_base = _POSITIONAL[_find_format(table, format, path)]
        columns = {"chrom": table[chrom], "start": table[start], "end": table[end]}
        if named := [j for j in names if j in table]:
            columns["gene"] = table[named[0]].fillna(table[named[-1]])
    genes = pd.DataFrame({"gene": None} | columns)
    return _merge_transcripts(gene_table(genes, str(path), first_base))


def gene_table(genes: pd.DataFrame, source: str = "genes", first_base: int = 1) -> pd.DataFrame:
    """A checked ``gene, chrom, start, end`` table. A gene without a name gets its coordinates."""
    if not isinstance(genes, pd.DataFrame) or not set(_GENE_HEADER) <= set(genes.columns):
        raise InputError(
            f"{source} must be a DataFrame with the columns gene, chrom, start and end, as "
            "read_genes returns."
        )
    if genes.empty:
        raise InputError(f"{source} holds no gene.")
    genes = genes.reset_index(drop=True)
    accession = genes["chrom"].astype("string").str.partition(".")[0].map(_HUMAN_REFSEQ)
    chrom = normalise_chrom(accession.astype(object).fillna(genes["chrom"]))
    start, end = _positions(genes["start"]) + 1 - first_base, _positions(genes["end"])
    wrong = chrom.isna().to_numpy() | ~((start >= 0) & (start <= end + 1 - first_base))
    if wrong.any():
        cells = ", ".join(map(str, genes.loc[wrong.argmax(), list(_GENE_HEADER)]))
        raise InputError(
            f"Gene {wrong.argmax() + 1:,} of {source} ({cells}) needs a chromosome, and whole "
            "numbers for its start and end, with the start first."
        )
    table = pd.DataFrame({"chrom": chrom, "start": start, "end": np.maximum(start, end)})
    table = table.astype({"start": np.int64, "end": np.int64})
    place = chrom + ":" + table["start"].astype(str) + "-" + table["end"].astype(str)
    table.insert(0, "gene", as_text(genes["gene"]).to_pandas().fillna(place))
    return table


def read_variant_genes(paths: FilePath | Iterable[FilePath]) -> pd.DataFrame:
    """Read links from variants to genes, such as cS2G's ``SNP GENE cS2G`` files.

    Parameters
    ----------
    paths : path or iterable of paths
        Tables with a variant column (``variant_id``, ``SNP`` or ``rsid``), a ``gene`` column and,
        optionally, a score (``score``, ``cS2G`` or ``weight``).

    Returns
    -------
    DataFrame
        ``variant_id, gene, score``. The score is 1 where a file has none.
    """
    parts = []
    for path in [paths] if isinstance(paths, str | PathLike) else paths:
        ids = _LINK_HEADER["variant_id"] + _GENE_NAMES
        table = read_table(path, look_for=ids + _LINK_HEADER["score"], text=ids)
        links = pd.DataFrame(_find_columns(table, _LINK_HEADER, ("variant_id", "gene"), path))
        score = pd.to_numeric(links.get("score", 1.0), errors="coerce")
        links = links.assign(score=score).dropna(subset=["variant_id", "gene"])
        if links.empty:
            raise InputError(f"{path} has no row with both a variant and a gene.")
        wrong = links[~links["score"].between(0, np.inf, inclusive="left")]
        if len(wrong):
            raise InputError(
                f"The link of {wrong['variant_id'].iloc[0]} to {wrong['gene'].iloc[0]} in {path} "
                "needs a score of at least 0."
            )
        parts.append(links.astype({"score": float}))
    if not parts:
        raise InputError("No variant-to-gene file was given.")
    return pd.concat(parts, ignore_index=True)


def _find_columns(
    table: pd.DataFrame, header: dict[str, tuple[str, ...]], needed: Iterable[str], path: FilePath
) -> dict[str, pd.Series]:
    present = {header_key(name): name for name in table.columns}
    found = {}
    for column, names in header.items():
        if keys := [key for key in map(header_key, names) if key in present]:
            found[column] = table[present[keys[0]]]
        elif column in needed:
            raise InputError(
                f"{path} has no {column} column: its header is {', '.join(map(str, table))}. "
                f"Name the column {' or '.join(names[:3])}."
            )
    return found


def _positions(cells: pd.Series) -> np.ndarray:
    """Whole numbers as floats, and NaN for anything else."""
    values = to_numbers(as_text(cells), whole=True)
    return np.where((values == np.floor(values)) & (np.abs(values) < 2**53), values, np.nan)


def _find_format(table: pd.DataFrame, format: str, path: FilePath) -> str:
    """The one headerless format that most rows fit."""

    def fits(name: str) -> bool:
        chrom, start, end, strand, *_ = _POSITIONAL[name]
        if end not in table:
            return False
        rows = ~(_positions(table[chrom]) > 99) & (
            _positions(table[start]) <= _positions(table[end])
        )
        if name != "bed" and strand in table:
            rows &= table[strand].fillna("+").isin(["+", "-"]).to_numpy()
        return name == format or bool(rows.mean() > 0.5)

    fitting = [name for name in _POSITIONAL if format in ("auto", name) and fits(name)]
    if len(fitting) > 1:
        name = Path(path).name.lower().replace(".loc", ".magma")
        fitting = [format for format in fitting if f".{format}" in name] or fitting
    if len(fitting) > 1:
        raise InputError(
            f"{path} can be read as {' or as '.join(fitting)}. Give its format, or end its name "
            "in .bed or .loc."
        )
    if not fitting:
        raise InputError(
            f"{path} is not a gene file: it needs the columns of GTF or GFF3 (separated by tabs), "
            "BED, MAGMA or refFlat, or a header with gene, chrom, start and end."
        )
    return fitting[0]


def _merge_transcripts(genes: pd.DataFrame) -> pd.DataFrame:
    ordered = genes.sort_values(["gene", "chrom", "start"])
    keys = [ordered["gene"], ordered["chrom"]]
    reached = ordered["end"].groupby(keys).cummax().groupby(keys).shift()
    place = (~(ordered["start"] <= reached)).cumsum().sort_index()
    return _spans(genes, [place])


def _spans(rows: pd.DataFrame, keys: list) -> pd.DataFrame:
    spans = {"gene": "first", "chrom": "first", "start": "min", "end": "max"}
    return rows.groupby(keys, sort=False).agg(spans).reset_index(drop=True)


def _feature_lines(path: FilePath) -> Iterator[list[str]]:
    started, number = False, 0
    for chunk in read_chunks(path, 2**23):
        for line in chunk.decode(errors="replace").removesuffix("\n").split("\n"):
            number += 1
            if line.startswith(("##FASTA", ">")):
                return
            cells = line.split("\t")
            if len(cells) > 8 and cells[3].isdecimal() and cells[4].isdecimal() and line[0] != "#":
                quoted = line[0] == '"' or cells[8].startswith('"')
                started = True
                yield split_line(line, "\t") if quoted else cells
            elif _FEATURE_LINE.match(line.encode()) and not is_comment(line):
                started = True
                yield split_line(line, "\t")
            elif started and not is_blank(line) and not is_comment(line):
                raise InputError(
                    f"Line {number:,} of {path} lacks the nine tab-separated cells of GTF and "
                    f"GFF3: {line[:80]!r}. If it is the last, the file is truncated."
                )


def _read_features(path: FilePath, gene_type: str | None) -> pd.DataFrame:
    """The gene rows or, in a file without any, the span of each gene's other rows."""
    genes: list[tuple] = []
    others: list[tuple] = []
    for chrom, _, kind, start, end, _, _, _, text, *_ in _feature_lines(path):
        kind = kind.strip().lower()
        is_gene = kind.endswith("gene")
        if genes and not is_gene:
            continue
        found = {key.lower(): "".join(value).strip() for key, *value in _ATTRIBUTE.findall(text)}
        own = ("name", "id") if is_gene else ()
        keys = ("gene_name", *own[:1], "gene", "gene_id", *own[1:])
        if name := next(filter(None, map(found.get, keys)), None):
            biotype = next(
                filter(None, map(found.get, ("gene_type", "gene_biotype", "biotype"))), ""
            )
            key = found.get("gene_id") or (found.get("id") if is_gene else None) or name
            row = (key, chrom, unquote(name), chrom, int(start), int(end), biotype)
            (genes if is_gene else others).append(row)
        elif is_gene:
            genes.append((f"{start}-{end}", chrom, None, chrom, int(start), int(end), ""))
    rows = pd.DataFrame(genes or others, columns=["key", "sequence", *_GENE_HEADER, "type"])
    if gene_type is not None:
        if gene_type not in set(rows["type"]):
            known = ", ".join(filter(None, rows["type"].value_counts().index[:8])) or "none"
            raise InputError(f"{path} has no gene of type {gene_type!r}. Its types: {known}.")
        rows = rows[rows["type"] == gene_type]
    return _spans(rows, ["key", "sequence"])
