"""Run a command on each of several traits: side by side, past failures, and resumably."""

import json
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sklearn_gwas.cli.messages import EXPECTED_ERRORS, describe
from sklearn_gwas.cli.output import RECORD, Outcome, Run
from sklearn_gwas.core.errors import InputError

if TYPE_CHECKING:
    from sklearn_gwas.data.panel import LDPanel

Analysis = Callable[[Path, "LDPanel", int], Outcome]
_COMPRESSED = {".gz", ".bgz", ".bz2", ".xz", ".zst", ".zip"}
_NO_BEARING = {"sumstats", "out", "jobs", "scheduler"}


def trait_names(paths: list[Path]) -> list[str]:
    """A different, safe folder name for each file: its stem, or more where those are the same."""
    stems = [Path(p.stem if p.suffix.lower() in _COMPRESSED else p.name).stem for p in paths]
    folders = [f"{p.resolve().parent.name}_{stem}" for p, stem in zip(paths, stems, strict=True)]
    for names in (stems, [path.name for path in paths], folders):
        names = [name.lstrip(".") or "trait" for name in names]
        if len({name.casefold() for name in names}) == len(names):
            return names
    repeated = Counter(name.casefold() for name in stems).most_common(1)[0][0]
    raise InputError(f"Several files would share the folder {repeated}. Give each once, or rename.")


def require_files(paths: list[Path]) -> None:
    """Refuse a mistyped path before the panel is built. Among several, it fails on its own."""
    if not any(path.exists() for path in paths):
        raise InputError(f"{paths[0]} does not exist." if paths else "Give a file to analyse.")


def for_each_trait(run: Run, analyse: Analysis, panel: LDPanel) -> None:
    """Write ``analyse(path, panel, jobs)`` for each of the run's ``sumstats``.

    One trait goes to the output folder, and has all the cores. Several get a subfolder and a
    process each, so ``analyse`` must pickle.
    """
    from joblib import Parallel, delayed

    paths, jobs = run.parameters["sumstats"], run.parameters["jobs"]
    if len(paths) == 1:
        return run.finish(analyse(paths[0], panel, jobs))
    traits = [
        _Trait(replace(run, parameters=run.parameters | {"sumstats": [path]}), name)
        for path, name in zip(paths, trait_names(paths), strict=True)
    ]
    waiting = [trait for trait in traits if not trait.is_done(panel)]
    if len(waiting) < len(traits):
        print(f"{len(traits) - len(waiting):,} of {len(traits):,} traits are done already.")
    results = Parallel(jobs, return_as="generator", batch_size=1)(
        delayed(trait.attempt)(analyse, panel) for trait in waiting
    )
    failed = []
    for trait, (text, problems, succeeded) in zip(waiting, results, strict=True):
        print(f"== {trait.name}\n{text}".rstrip(), flush=True)
        for problem in problems:
            print(f"{trait.name}: {problem}", file=sys.stderr)
        failed += [] if succeeded else [trait.name]
    if failed:
        raise InputError(f"{len(failed):,} of {len(traits):,} traits failed: {', '.join(failed)}.")


@dataclass(frozen=True)
class _Trait:
    run: Run
    name: str

    @property
    def folder(self) -> Path | None:
        out = self.run.parameters["out"]
        return None if out is None else out / self.name

    def key(self, panel: LDPanel) -> str:
        """A digest of all that the result depends on."""
        from sklearn_gwas.data.source import fingerprint

        record = self.run.record()
        options = {k: v for k, v in record["parameters"].items() if k not in _NO_BEARING}
        files = [(str(path.resolve()), path.stat()) for path in self.run.inputs() if path.is_file()]
        stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in files]
        return fingerprint(self.run.command, record["versions"], options, stamps, panel.fingerprint)

    def is_done(self, panel: LDPanel) -> bool:
        if self.folder is None:
            return False
        try:
            record: Any = json.loads((self.folder / RECORD).read_bytes())
            sizes = {name: (self.folder / name).stat().st_size for name in record["files"]}
            return bool(record["key"] == self.key(panel) and sizes == record["files"])
        except OSError, ValueError, KeyError:
            return False

    def attempt(self, analyse: Analysis, panel: LDPanel) -> tuple[str, list[str], bool]:
        """What to print, the warnings and errors, and whether the results were written."""
        text, errors = "", []
        with warnings.catch_warnings(record=True) as caught:
            try:
                key = self.key(panel)
                outcome = analyse(self.run.parameters["sumstats"][0], panel, 1)
                text = self.run.write(outcome, self.folder, key=key)
            except EXPECTED_ERRORS as error:
                errors = [f"Error: {describe(error)}"]
            except Exception as error:  # even a fault of ours must not cost the other traits
                errors = [f"Error: {error!r}"]
        return text, [*(f"Warning: {warning.message}" for warning in caught), *errors], not errors
