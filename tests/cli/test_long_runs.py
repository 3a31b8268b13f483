import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import sklearn_gwas
from sklearn_gwas.cli import main

PROGRAM = [
    sys.executable,
    "-c",
    "import sys; from sklearn_gwas.cli import program; sys.exit(program())",
]


def results(out):
    return {path.parent.name: path.read_text() for path in out.glob("[!.]*/selected.tsv")}


def start(words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*PROGRAM, *words], **pipes, **options)


def test_one_bad_trait_does_not_stop_the_others(select_words, expected, tmp_path, capsys):
    assert main(select_words("axbc", tmp_path, "--jobs", 2)) == 1
    assert results(tmp_path) == expected
    assert "1 of 4 traits failed: x." in capsys.readouterr().err


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_with_the_same_result(select_words, expected, tmp_path, capsys, stop):
    words = select_words("abc", tmp_path, "--jobs", 1)
    with start(words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not (tmp_path / "a").exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(stop)
        error = process.communicate()[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert "Traceback" not in error
    assert results(tmp_path).items() < expected.items()
    written = (tmp_path / "a" / "selected.tsv").stat().st_mtime_ns
    assert main(words) == 0
    assert "of 3 traits are done already" in capsys.readouterr().out
    assert results(tmp_path) == expected
    assert (tmp_path / "a" / "selected.tsv").stat().st_mtime_ns == written


def test_other_parameters_or_a_lost_table_run_a_trait_again(select_words, expected, tmp_path):
    assert main(select_words("abc", tmp_path, "--jobs", 1, "--fdr", 0.3)) == 0
    assert results(tmp_path) != expected
    assert main(select_words("abc", tmp_path, "--jobs", 1)) == 0
    (tmp_path / "b" / "selected.tsv").unlink()
    assert main(select_words("abc", tmp_path, "--jobs", 1)) == 0
    assert results(tmp_path) == expected


@pytest.mark.parametrize("ld", ["panel", "ld.bed"])
def test_processes_give_the_result_of_one_core(files, expected, tmp_path, monkeypatch, ld):
    monkeypatch.setattr("sklearn_gwas.core.runner._VARIANTS_TIMES_WORKERS_FOR_PROCESSES", 1)
    words = "select", files / "a.tsv.gz", "--ld", files / ld, "-o", tmp_path, "--jobs", 2
    assert main(list(map(str, words))) == 0
    assert (tmp_path / "selected.tsv").read_text() == expected["a"]


def test_a_killed_local_worker_ends_with_one_message(select_words, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sklearn_gwas.cli.select._analyse", lambda *_: os._exit(1))
    assert main(select_words("ab", tmp_path, "--jobs", 2)) == 1
    assert capsys.readouterr().err.startswith("Error: A worker process was killed")


def test_several_jobs_share_one_panel(select_words, expected, tmp_path):
    jobs = [start(select_words(name, tmp_path / name)) for name in "abc"]
    assert [job.communicate()[1] for job in jobs] == [""] * 3
    assert results(tmp_path) == expected


def test_a_full_disk_keeps_the_earlier_results(select_words, expected, tmp_path):
    assert main(select_words("a", tmp_path / "a")) == 0
    before = sorted((tmp_path / "a").iterdir())

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8_000, 8_000))

    process = start(select_words("b", tmp_path / "a"), preexec_fn=limit_files)
    assert process.communicate()[1] == "Error: File too large.\n"
    assert process.returncode == 1
    assert results(tmp_path) == {"a": expected["a"]}
    assert sorted((tmp_path / "a").iterdir()) == before


def test_an_install_where_nothing_can_be_cached_still_runs(files, tmp_path):
    """Files in place of the cache folders stop root too, which permissions would not."""
    package = tmp_path / "sklearn_gwas"
    source = Path(sklearn_gwas.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for init in package.rglob("__init__.py"):
        init.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG", "NUMBA"))}
    environment["HOME"] = str(tmp_path / "home")
    words = ["check", str(files / "a.tsv.gz"), "--ld", str(files / "panel")]
    process = start(words, cwd=tmp_path, env=environment)
    output, error = process.communicate()
    assert (process.returncode, error) == (0, "")
    assert "The panel fits" in output


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


def test_blocks_and_traits_on_a_cluster_equal_the_local_results(
    cluster, select_words, expected, tmp_path
):
    address = cluster.scheduler_address
    assert main(select_words("a", tmp_path / "a", "--scheduler", address)) == 0
    assert main(select_words("bc", tmp_path, "--scheduler", address)) == 0
    assert results(tmp_path) == expected
    with Client(address, set_as_default=False) as client:
        assert any(client.run(lambda: "sklearn_gwas.core.lasso" in sys.modules).values())


def test_a_worker_that_is_killed_midway_changes_nothing(cluster, select_words, expected, tmp_path):
    def die_in_the_first_block(marker):
        from sklearn_gwas.knockoffs.construction import Construction

        load = Construction.load

        def load_or_die(self):
            try:
                Path(marker).touch(exist_ok=False)
            except FileExistsError:
                return load(self)
            os.kill(os.getpid(), signal.SIGKILL)

        Construction.load = load_or_die

    with Client(cluster.scheduler_address, set_as_default=False) as client:
        client.run(die_in_the_first_block, str(tmp_path / "died"))
    assert main(select_words("a", tmp_path / "a", "--scheduler", cluster.scheduler_address)) == 0
    assert (tmp_path / "died").exists()
    assert results(tmp_path) == {"a": expected["a"]}
