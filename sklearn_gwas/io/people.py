"""Sample files, lists of people and covariates, lined up with the people of a genotype file."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import MISSING, series_numbers
from sklearn_gwas.io.tables import header_key, read_table

_PERSON = ["IID", "ID2", "PERSONID", "INDIVIDUALID", "SAMPLEID", "SAMPLENAME", "SAMPLE", "EID"]
_PERSON += ["ID", "ID1"]
_FAMILY = ["FID", "FAMILYID", "ID1"]
# Coarse groupings first.
_POPULATION = ["SUPERPOP", "SUPERPOPULATION", "SUPERPOPULATIONCODE", "ANCESTRY"]
_POPULATION += ["POP", "POPULATION", "POPULATIONCODE"]
_NOT_COVARIATES = ("SID", "PAT", "MAT", "MISSING")
_PLINK_MISSING = -9
_MOST_LEVELS = 200


def read_people(path: FilePath) -> pd.DataFrame:
    """A table of people as text: ``person_id``, ``family_id`` if given, and its other columns.

    Without a header, one column is the person's ID, and two or more start with the family's.
    """
    names = _PERSON + _FAMILY + _POPULATION
    table = read_table(path, header=None, look_for=names, text=True, missing=[""])
    if not isinstance(table.columns[0], str):
        table = table.dropna(axis=1, how="all")  # left by a separator at the end of each line
        ids = ["family_id", "person_id"][-table.shape[1] :]
        return table.rename(columns=dict(zip(table.columns, ids, strict=False)))
    table = _name_ids(table)
    if "person_id" not in table:
        raise InputError(f"{path} has no column of people's IDs. Name it IID.")
    # The second line of an Oxford sample file gives each column's type.
    types = table.iloc[0].isin(["0", "D", "C", "P", "B"]).all() and table["person_id"][0] == "0"
    return table.iloc[int(types) :].reset_index(drop=True)


def _name_ids(table: pd.DataFrame) -> pd.DataFrame:
    keys = {header_key(name): name for name in table.columns}
    names = {}
    for new, known in (("person_id", _PERSON), ("family_id", _FAMILY)):
        if key := next((key for key in known if key in keys), None):
            names[keys.pop(key)] = new
    return table.rename(columns=names)


def find_people(people: pd.DataFrame, table: pd.DataFrame, name: object) -> Indices:
    """For each of ``people``, their row of ``table`` or -1. ``name`` is the table's in errors."""

    def joined(ids: pd.DataFrame) -> pd.Series:
        return ids["family_id"].astype(str) + "_" + ids["person_id"].astype(str)

    own, listed = people["person_id"].astype(str), table["person_id"].astype(str)
    readings = [(own, listed)]
    if "family_id" in table:
        # PLINK joins the two IDs when it writes a VCF or BGEN file.
        readings.append((own, joined(table)))
        if own.duplicated().any() or listed.duplicated().any():
            readings.insert(0, (joined(people), joined(table)))
    for keys, known in readings:
        first = np.flatnonzero(~known.duplicated())
        rows = pd.Index(known.iloc[first]).get_indexer(keys)
        if (rows < 0).all():
            continue
        twice = known[known.duplicated() & ~table.duplicated() & known.isin(keys)]
        if len(twice):
            raise InputError(f"{name} has two different rows for {twice.iloc[0]}. Remove one.")
        if (shared := keys[(rows >= 0) & keys.duplicated()]).size:
            raise InputError(
                f"Several people in the genotypes have the ID {shared.iloc[0]}. "
                f"Give {name} the columns FID and IID."
            )
        return np.where(rows < 0, -1, first[rows])
    raise InputError(
        f"{name} names nobody in the genotypes. Its IDs are such as {listed.head(2).tolist()}, "
        f"and theirs such as {own.head(2).tolist()}."
    )


def listed_people(keep: FilePath | Iterable[Any]) -> pd.DataFrame:
    """The table of a file of IDs, a DataFrame of them, or the IDs themselves."""
    if isinstance(keep, str | PathLike):
        return read_people(keep)
    if isinstance(keep, pd.DataFrame):
        if "person_id" not in (table := _name_ids(keep)):
            raise InputError("A DataFrame of people needs their IDs in a column named IID.")
        return table.reset_index(drop=True)
    return pd.DataFrame({"person_id": [str(person) for person in keep]}, dtype=str)


def population_labels(people: pd.DataFrame, samples: FilePath | None) -> pd.DataFrame:
    """Each person's populations, coarsest first, from ``samples`` or the genotypes' own file."""
    table = people if samples is None else read_people(samples)
    keys = {header_key(name): name for name in table.columns}
    labels = table[[keys[key] for key in _POPULATION if key in keys]]
    labels = labels.mask(labels.isin(MISSING))
    if samples is None:
        return labels
    if labels.empty:
        raise InputError(f"{samples} needs a header with a column named population or super_pop.")
    return labels.reindex(find_people(people, table, samples)).reset_index(drop=True)


def values_by_person(values: Any, people: pd.DataFrame, name: str, *, named: bool = True) -> Floats:
    """A trait or covariates as ``(len(people), k)`` floats, NaN where unknown.

    A file, or a pandas object that has IDs, is matched by ID if the people are ``named``; anything
    else must be in their order. A column of text becomes indicators of its levels.
    """
    if isinstance(values, str | PathLike):
        name, table = str(values), read_people(values)
        table = table.drop(columns=[c for c in table if header_key(c) in _NOT_COVARIATES])
        table = table.mask(table.isin([*MISSING, str(_PLINK_MISSING)]))
    else:
        if not isinstance(values, pd.Series | pd.DataFrame) and np.ndim(values) not in (1, 2):
            raise InputError(f"{name} must have one row a person; got shape {np.shape(values)}.")
        table = pd.DataFrame(values)
        table = table if isinstance(values, pd.Series) else _name_ids(table)
        if named and "person_id" not in table and _holds_ids(table.index, people):
            table = table.assign(person_id=table.index)
    table = table.reset_index(drop=True)
    if named and "person_id" in table:
        table = table.reindex(find_people(people, table, name))
    elif len(table) != len(people):
        raise InputError(f"{name} has {len(table):,} rows for {len(people):,} people.")
    table = table.drop(columns=["person_id", "family_id"], errors="ignore")
    if table.shape[1] == 0:
        raise InputError(f"{name} has no columns of values. With a header, name the IDs IID.")
    return np.column_stack([_numbers(column, name) for _, column in table.items()])


def _holds_ids(index: pd.Index, people: pd.DataFrame) -> bool:
    if isinstance(index, pd.RangeIndex):
        return False
    if not pd.api.types.is_integer_dtype(index) or len(index) != len(people):
        return True
    return bool(index.astype(str).isin(people["person_id"]).all())


def _numbers(column: pd.Series, name: str) -> Floats:
    known = column.notna().to_numpy()
    if not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = series_numbers(column.infer_objects())
        odd = known & ~np.isfinite(numbers)
        if not odd.any():
            return numbers
        if odd.sum() < 0.8 * known.sum():
            raise InputError(
                f"Column {column.name} of {name} holds {column[odd].iloc[0]!r} among its numbers. "
                "Write NA for a missing value."
            )
    labels = column.astype(str).str.normalize("NFKC").str.strip().str.removesuffix(".")
    codes, levels = pd.factorize(labels.str.casefold().where(known))
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"Column {column.name} of {name} is text with {len(levels):,} levels; the limit is "
            f"{_MOST_LEVELS}. Remove it, or name it IID if it holds the people's IDs."
        )
    return np.where(known[:, None], codes[:, None] == np.arange(len(levels)), np.nan)
