import errno
import os

import pytest

from sklearn_gwas import LDPanel
from sklearn_gwas.cli import main
from sklearn_gwas.data import cache
from sklearn_gwas.knockoffs.construction import Construction
from tests.panel.test_saved_panel import files_limited_to


def run(*words):
    return main(["panel", *map(str, words), "--jobs", "1"])


def content(folder):
    files = [f for f in folder.rglob("*") if f.is_file() and not f.name.startswith(".")]
    files.remove(folder / "report.html")  # it names the options of the last run
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.fixture(scope="module")
def whole(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "panel"
    assert run(small.bed, "-o", folder) == 0
    return folder


@pytest.fixture
def constructed(monkeypatch):
    """The blocks whose knockoffs are computed. ``failures`` are raised instead, by block."""
    blocks, failures, compute = [], {}, Construction._compute

    def counted(construction):
        if construction.block.index in failures:
            raise failures.pop(construction.block.index)
        blocks.append(construction.block.index)
        return compute(construction)

    cache.clear_memory()
    monkeypatch.setattr(Construction, "_compute", counted)
    return blocks, failures


def test_the_report_describes_the_panel(small, whole):
    assert f"The panel has {len(small.variants):,} variants" in (whole / "report.html").read_text(
        "utf-8"
    )


def test_select_finds_the_knockoffs_that_panel_saved(small, whole, tmp_path, constructed):
    small.check(LDPanel.open(whole))
    small.variants.assign(z=0.1 * small.ld[0], n=9_000).to_csv(tmp_path / "trait.csv", index=False)
    words = ["select", tmp_path / "trait.csv", "--ld", whole, "-o", tmp_path / "out"]
    assert main(list(map(str, words))) == 0
    assert constructed[0] == []


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "resumes"),
        (
            OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
            1,
            "No space left on device). Make room",
        ),
    ],
)
def test_knockoffs_resume(small, whole, tmp_path, capsys, constructed, failure, status, message):
    blocks, failures = constructed
    failures[1] = failure
    assert run(small.bed, "-o", tmp_path) == status
    assert message in capsys.readouterr().err
    cache.clear_memory()
    assert run(small.bed, "-o", tmp_path) == 0
    assert blocks == [0, 1] and content(tmp_path) == content(whole)


def test_a_full_disk_leaves_no_panel_that_opens(small, whole, tmp_path, capsys):
    with files_limited_to((whole / "ld.npy").stat().st_size // 2):
        assert run(small.bed, "-o", tmp_path / "panel") == 1
    assert run(tmp_path / "panel", "-o", tmp_path / "other") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "Make room" in first and "not finished" in second
    assert run(small.bed, "-o", tmp_path / "panel") == 0
    assert content(tmp_path / "panel") == content(whole)


def test_knockoffs_can_be_added_later(small, whole, tmp_path, constructed):
    assert run(small.bed, "-o", tmp_path, "--ld-only", "--population", "all") == 0
    assert constructed[0] == []
    assert run(tmp_path, "-o", tmp_path) == 0
    assert content(tmp_path) == content(whole)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--n-knockoffs 0", "n_knockoffs must"),
        ("--band=-1", "band must"),
        ("--n-samples 500", "does not apply"),
        ("--population EUR", "name no populations"),
        ("--keep absent.txt", "does not exist"),
    ],
)
def test_bad_options_leave_nothing(small, tmp_path, capsys, words, message):
    assert run(small.bed, "-o", tmp_path / "panel", *words.split()) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "panel").exists()
