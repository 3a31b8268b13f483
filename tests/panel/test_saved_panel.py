import errno
import json
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_gwas import InputError, LDPanel
from sklearn_gwas.data import genotype_source, store_writer
from sklearn_gwas.data import panel as panel_module
from sklearn_gwas.data.loading import load_panel
from sklearn_gwas.io.genotypes import write_plink


@pytest.fixture(scope="module")
def saved(panel, tmp_path_factory):
    return panel.save(tmp_path_factory.mktemp("saved") / "panel")


@pytest.fixture
def copy(saved, tmp_path):
    return Path(shutil.copytree(saved.path, tmp_path / "copy"))


@pytest.fixture
def computed(monkeypatch):
    """The blocks that a save computes. It is interrupted at block number ``stop_at``."""
    record, pack = SimpleNamespace(count=0, stop_at=None), store_writer._packed_rows

    def counted(task):
        if record.count == record.stop_at:
            raise KeyboardInterrupt
        record.count += 1
        return pack(task)

    monkeypatch.setattr(store_writer, "_packed_rows", counted)
    return record


def content(folder):
    return {f.name: f.read_bytes() for f in folder.iterdir() if not f.name.startswith(".")}


def test_a_saved_panel_equals_its_source(panel, saved):
    assert saved.variants.equals(panel.variants) and saved.blocks.equals(panel.blocks)
    assert (saved.n_samples, saved.in_sample) == (103, False)
    assert np.array_equal(saved.margins, panel.margins)
    for first, stop in [*panel.blocks[["first", "stop"]].to_numpy(), *panel.margins]:
        assert np.array_equal(saved.ld(np.arange(first, stop)), panel.ld(np.arange(first, stop)))
    assert sorted(content(saved.path)) == ["ld.npy", "panel.json", "variants.parquet"]
    assert np.load(saved.path / "ld.npy", mmap_mode="r").dtype == np.float32


@given(st.sets(st.integers(0, 1_500), min_size=1, max_size=60), st.integers(0, 59))
def test_covered_rows_have_their_ld_and_other_pairs_are_zero(panel, saved, rows, core):
    rows, core = np.array(sorted(rows)), core % len(rows)
    ld, truth = saved.ld(rows), panel.ld(rows)
    assert ((ld == truth) | (ld == 0)).all() and np.array_equal(ld, ld.T)
    span = saved.covered(rows, slice(core, core + 1))
    assert span.start <= core < span.stop
    assert np.array_equal(ld[span, span], truth[span, span])
    assert panel.covered(rows, slice(core, core + 1)) == slice(0, len(rows))


def test_a_band_holds_every_pair_within_it(panel, saved, tmp_path, monkeypatch):
    banded = panel.save(tmp_path / "band", band=1_500_000)
    rows = np.flatnonzero(panel.variants["chrom"] == "1")
    pos = panel.variants["pos"].to_numpy()[rows]
    near = np.abs(pos[:, None] - pos) <= 1_500_000
    assert np.array_equal(banded.ld(rows)[near], panel.ld(rows)[near])
    assert not np.array_equal(saved.ld(rows)[near], panel.ld(rows)[near])
    monkeypatch.setattr(panel_module, "MAX_WINDOW_SIZE", 700)
    with pytest.raises(InputError, match="narrower band"):
        panel.save(tmp_path / "wide", band=1e9)
    assert not (tmp_path / "wide").exists()


def test_panels_and_windows_travel_as_paths(saved):
    assert len(pickle.dumps(saved)) < 400
    assert pickle.loads(pickle.dumps(saved)).fingerprint == saved.fingerprint
    window = pickle.dumps(saved.window(np.arange(300)))
    assert len(window) < 300 * 30
    assert np.array_equal(pickle.loads(window).matrix(), saved.ld(np.arange(300)))


def test_saving_never_replaces_other_work_unasked(cohort, panel, saved, copy, tmp_path, computed):
    for precious in (tmp_path / "file", tmp_path / "folder" / "ld.npy"):
        precious.parent.mkdir(exist_ok=True)
        precious.write_text("mine")
        with pytest.raises(InputError, match="is not a panel"):
            panel.save(tmp_path / precious.relative_to(tmp_path).parts[0], overwrite=True)
        assert precious.read_text() == "mine"
    panel.save(copy)
    LDPanel.open(copy).save(copy)
    assert computed.count == 0
    other = LDPanel.from_genotypes(cohort.bed, keep=cohort.people["person_id"][:90])
    with pytest.raises(InputError, match="holds another panel"):
        other.save(copy)
    (copy / "README").write_text("mine")
    computed.stop_at = 2
    with pytest.raises(KeyboardInterrupt):
        other.save(copy, overwrite=True)
    cohort.check(LDPanel.open(copy))
    computed.stop_at = None
    assert other.save(copy, overwrite=True).n_samples == 90
    assert (copy / "README").read_text() == "mine"


def test_a_panel_replaced_while_in_use_is_not_misread(small, tmp_path):
    first = LDPanel.from_genotypes(small.bed).save(tmp_path / "panel")
    pickled = pickle.dumps(first)
    shuffled = np.random.default_rng(0).permuted(small.dosages, axis=1)
    second = LDPanel.from_genotypes(small.write(tmp_path / "other", dosages=shuffled))
    assert np.array_equal(second.save(first.path, overwrite=True).edges, first.edges)
    with pytest.raises(InputError, match="replaced while in use"):
        first.ld([0, 1])
    with pytest.raises(InputError, match="another panel"):
        pickle.loads(pickled)


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("name", ["ld.npy", "variants.parquet", "panel.json"])
@pytest.mark.parametrize(
    "change",
    [None, flip, lambda data: data[:-40], lambda data: b"", lambda data: bytes(len(data))],
    ids=["missing", "one_bit", "truncated", "empty", "zeros"],
)
def test_damage_is_named_and_building_again_mends_it(cohort, panel, saved, copy, name, change):
    file = copy / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(InputError, match="damaged"):
        cohort.check(load_panel(copy))
    panel.save(copy, overwrite=name == "panel.json")
    assert content(copy) == content(saved.path)


def test_a_newer_format_and_other_folders_are_refused(copy, tmp_path):
    manifest = json.loads((copy / "panel.json").read_text())
    (copy / "panel.json").write_text(json.dumps(manifest | {"format_version": 2}))
    for path, message in [(copy, "newer"), (tmp_path, "not a saved"), (copy / "x", "not exist")]:
        with pytest.raises(InputError, match=message):
            LDPanel.open(path)


KILLED_AT_THE_FOURTH_BLOCK = """
import os, signal, sys
from sklearn_gwas import LDPanel
from sklearn_gwas.data import store_writer
pack, done = store_writer._packed_rows, []
def counted(task):
    done.append(task)
    return pack(task) if len(done) < 4 else os.kill(os.getpid(), signal.SIGKILL)
store_writer._packed_rows = counted
LDPanel.from_genotypes(sys.argv[1]).save(sys.argv[2])
"""


def test_a_killed_build_resumes_to_the_same_bytes(cohort, panel, saved, tmp_path, computed):
    folder = tmp_path / "panel"
    job = subprocess.run([sys.executable, "-c", KILLED_AT_THE_FOURTH_BLOCK, cohort.bed, folder])
    assert job.returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="not finished"):
        load_panel(folder)
    panel.save(folder)
    assert 0 < computed.count <= len(panel.blocks) - 2
    assert content(folder) == content(saved.path)


@pytest.mark.parametrize("name", ["ld.npy", "variants.parquet", "panel.json"])
def test_a_build_stopped_while_moving_in(panel, saved, tmp_path, monkeypatch, computed, name):
    replace = Path.replace

    def stop(path, target):
        if path.name == name:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop)
        panel.save(tmp_path)
    with pytest.raises(InputError, match="not finished"):
        LDPanel.open(tmp_path)
    panel.save(tmp_path)
    assert content(tmp_path) == content(saved.path) and computed.count == len(panel.blocks)


def test_the_draft_of_another_panel_is_not_resumed(cohort, panel, saved, tmp_path, computed):
    shuffled = np.random.default_rng(0).permuted(cohort.dosages, axis=1)
    other = LDPanel.from_genotypes(cohort.write(tmp_path / "other", dosages=shuffled))
    computed.stop_at = 3
    with pytest.raises(KeyboardInterrupt):
        LDPanel(other.source, other.variants, panel.edges, n_samples=103).save(tmp_path / "panel")
    computed.stop_at = None
    assert content(panel.save(tmp_path / "panel").path) == content(saved.path)


@contextmanager
def files_limited_to(size):
    """The system refuses to write further, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_ends_cleanly_and_loses_nothing(panel, saved, tmp_path, computed):
    half = (saved.path / "ld.npy").stat().st_size // 2
    with pytest.raises(InputError, match="Make room"), files_limited_to(half):
        panel.save(tmp_path)
    with pytest.raises(InputError, match="not finished"):
        LDPanel.open(tmp_path)
    assert content(panel.save(tmp_path).path) == content(saved.path)
    assert computed.count <= len(panel.blocks) + 2  # the torn block, and one still in the buffer


def test_workers_do_not_run_far_ahead_of_the_disk(panel, saved, tmp_path, monkeypatch, computed):
    compute, leads = store_writer._Build._compute, []

    def slowly(*arguments):
        for written, rows in enumerate(compute(*arguments)):
            time.sleep(0.02)
            leads.append(computed.count - written)
            yield rows

    monkeypatch.setattr(store_writer, "_BYTES_A_ROUND", 1)
    monkeypatch.setattr(store_writer._Build, "_compute", slowly)
    assert content(panel.save(tmp_path, n_jobs=2).path) == content(saved.path)
    assert leads == [1] * len(panel.blocks)


def test_too_little_room_is_refused_before_any_work(panel, tmp_path, monkeypatch, computed):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_000))
    with pytest.raises(InputError, match=r"it needs .* GB"):
        panel.save(tmp_path)
    assert computed.count == 0


def test_a_read_only_panel_is_used_and_never_written(cohort, panel, copy, monkeypatch):
    # Permissions do not bind the superuser, so the lock, a save's first write, refuses as well.
    def refuse(path):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(store_writer, "exclusive", refuse)
    files = [copy, *copy.iterdir()]
    for file in files:
        file.chmod(0o555)
    before = [file.stat().st_mtime_ns for file in files]
    cohort.check(LDPanel.open(copy))
    panel.save(copy)
    with pytest.raises(InputError, match=r"cannot be written \(Read-only"):
        panel.save(copy, band=1e6, overwrite=True)
    assert [file.stat().st_mtime_ns for file in files] == before
    copy.chmod(0o755)


def test_jobs_that_build_and_read_one_panel_share_the_work(cohort, panel, tmp_path, computed):
    with ThreadPoolExecutor(3) as jobs:
        list(jobs.map(lambda _: cohort.check(panel.save(tmp_path / "panel")), range(3)))
    assert computed.count == len(panel.blocks)


def test_processes_share_one_panel(cohort, saved, tmp_path):
    script = (
        "import sys; from sklearn_gwas import LDPanel; "
        "print(LDPanel.from_genotypes(sys.argv[1]).save(sys.argv[2]).ld(range(200)).sum())"
    )
    command = [sys.executable, "-c", script, cohort.bed, tmp_path]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert [float(job.communicate()[0]) for job in jobs] == [saved.ld(range(200)).sum()] * 2
    assert content(tmp_path) == content(saved.path)


@pytest.mark.parametrize(("n_variants", "n_people"), [(20_000, 40), (400, 20_000)])
def test_memory_follows_the_block(saved, tmp_path, monkeypatch, n_variants, n_people):
    """Far less than all the LD of a long genome, or all the dosages of a large cohort."""
    monkeypatch.setattr(genotype_source, "_CALLS_PER_PRODUCT", 2**18)
    monkeypatch.setattr(genotype_source, "_CALLS_PER_CHUNK", 2**17)
    monkeypatch.setattr("sklearn_gwas.io.dosages._CALLS_PER_READ", 2**17)
    variants = pd.DataFrame({"pos": 1_000 * np.arange(1, n_variants + 1)}).assign(
        variant_id=".", chrom="1", effect_allele="A", other_allele="G"
    )
    dosages = np.random.default_rng(0).integers(3, size=(n_variants, n_people), dtype=np.int8)
    people = pd.DataFrame({"person_id": np.arange(n_people).astype(str)})
    panel = LDPanel.from_genotypes(write_plink(tmp_path / "large", variants, people, dosages))
    tracemalloc.start()
    folder = panel.save(tmp_path / "panel").path
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < max((folder / "ld.npy").stat().st_size, 4 * dosages.size) / 2
