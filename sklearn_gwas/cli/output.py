"""The output folder that every command writes."""

import json
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.atomic import atomic_file, atomic_folder

if TYPE_CHECKING:
    import pandas as pd

    from sklearn_gwas.data.summary import SummaryData

RECORD, REPORT = "run.json", "report.html"
_PACKAGES = ["sklearn-gwas", "numpy", "scipy", "pandas", "numba", "scikit-learn"]


@dataclass(frozen=True)
class Outcome:
    """What a command found.

    ``lines`` say it in words. ``tables`` are by file name, the findings first. The fitted
    ``models`` and the ``studies`` that they saw give the report its figures and its checks.
    """

    lines: list[str]
    tables: dict[str, pd.DataFrame]
    models: list[Any] = field(default_factory=list)
    studies: dict[str, SummaryData] = field(default_factory=dict)

    def text(self) -> str:
        """The reports of the studies, then the findings."""
        reports = [line for data in self.studies.values() for line in data.report.lines()]
        return "\n".join([*reports, *self.lines])


@dataclass(frozen=True)
class Run:
    """A command and its parameters, as ``Run("select", locals())`` at the command's start."""

    command: str
    parameters: dict[str, Any]

    def __post_init__(self) -> None:
        flat: dict[str, Any] = {}
        for name, value in self.parameters.items():
            flat |= vars(value) if is_dataclass(value) else {name: value}
        object.__setattr__(self, "parameters", flat)
        if flat["out"] is not None:
            check_folder(flat["out"])

    def inputs(self) -> Iterator[Path]:
        """The paths that the command reads."""
        for name, value in self.parameters.items():
            values = value if isinstance(value, list | tuple) else [value]
            yield from (path for path in values if isinstance(path, Path) and name != "out")

    def record(self) -> dict[str, Any]:
        """The versions and parameters, as JSON holds them."""
        versions = {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
        parameters = json.loads(json.dumps(self.parameters, default=str))
        return {"command": self.command, "versions": versions, "parameters": parameters}

    def write(self, outcome: Outcome, folder: Path | None, **more: Any) -> str:
        """Write the tables, report and record, all or nothing, and return what to tell the user."""
        from sklearn_gwas.io.writing import write_table

        if folder is None:
            return outcome.text()
        tables = outcome.tables | _study_tables(outcome.studies)
        taken = {path.resolve() for path in self.inputs()}
        for name in [*tables, REPORT, RECORD]:
            if (folder / name).resolve() in taken:
                raise InputError(f"The input {folder / name} would be overwritten. Change -o.")
        record = self.record() | more
        with atomic_folder(folder) as draft:
            for name, table in tables.items():
                write_table(table, draft / name)
            self.write_report(outcome, draft)
            record["files"] = {file.name: file.stat().st_size for file in sorted(draft.iterdir())}
            (draft / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        written = f"{folder / next(iter(tables))}, {folder / REPORT} and the files beside them"
        return f"{outcome.text()}\nWrote {written}."

    def write_report(self, outcome: Outcome, folder: Path) -> None:
        """Write only the report."""
        from sklearn_gwas.plot.report import report_page

        page = report_page(self.record(), **vars(outcome))
        with atomic_file(folder / REPORT) as draft:
            # A file's name may hold bytes that are not UTF-8.
            draft.write_text(page, encoding="utf-8", errors="replace")

    def finish(self, outcome: Outcome) -> None:
        """Write the outcome to the command's folder, and print it."""
        print(self.write(outcome, self.parameters["out"]))


def check_folder(folder: Path) -> None:
    """Refuse an output folder that cannot be one, before any long work."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, and -o names a folder.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"The folder {existing} cannot be written. Change -o.")


def _study_tables(studies: dict[str, SummaryData]) -> dict[str, pd.DataFrame]:
    """The dropped and changed variants and the blocks. Several studies share each table."""
    import pandas as pd

    def joined(part: str) -> pd.DataFrame:
        parts = {name: getattr(data.report, part) for name, data in studies.items()}
        if len(parts) == 1:
            return next(iter(parts.values()))
        return pd.concat(parts, names=["study"]).reset_index(level=0)

    names = {"dropped.tsv.gz": "dropped", "changed.tsv": "changed", "blocks.tsv": "blocks"}
    return {name: joined(part) for name, part in names.items() if studies}
