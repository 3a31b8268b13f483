"""What the timing scripts share: clocks, peak memory and the table."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "benchmarks" / "work"
SHARED = ROOT.parent / "shared"
RESULTS = ROOT / "docs" / "results"
CLI = str(Path(sys.executable).with_name("sklearn-gwas"))
RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")

# A forked child starts with its parent's peak memory, so a small interpreter does the forking.
_LAUNCHER = """
import os, resource, subprocess, sys, time
os.sched_setaffinity(0, map(int, sys.argv[1].split(",")))
start = time.perf_counter()
status = subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


def best_time(function, repeats=3):
    """The fastest of a few calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def run_command(*command, cores=1, first_core=0, env=None):
    """Wall seconds and peak megabytes, over all processes, of a command on ``cores`` cores."""
    allowed = sorted(os.sched_getaffinity(0))[first_core : first_core + cores]
    launcher = psutil.Popen(
        [sys.executable, "-S", "-c", _LAUNCHER, ",".join(map(str, allowed)), *map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
    )
    together = 0
    while True:
        try:
            output, errors = launcher.communicate(timeout=0.25)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                processes = launcher.children(recursive=True)
                together = max(together, sum(p.memory_info().rss for p in processes) / 2**20)
    if launcher.returncode:
        raise RuntimeError(f"{command} failed:\n{errors[-3000:]}")
    seconds, largest = map(float, output.split())
    return seconds, max(largest, together)


def run_r(*arguments):
    """The numbers that an R script prints, on one core."""
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    output = subprocess.check_output([RSCRIPT, *map(str, arguments)], env=one_thread)
    return [float(word) for word in output.split()]


def row(work, seconds, peak_mb=None, baseline=None, baseline_seconds=None, target=None):
    """One line of the timing table."""
    return {
        "work": work,
        "seconds": seconds,
        "peak_mb": peak_mb,
        "baseline": baseline,
        "baseline_seconds": baseline_seconds,
        "target": target,
    }


def markdown_table(header, rows):
    """A Markdown table of cells that are already text."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def _two_digits(value):
    return f"{float(f'{value:.2g}'):,g}"


def timing_table(rows):
    """The Markdown table of what ``measure()`` yields."""

    def cells(entry):
        peer = entry["baseline_seconds"]
        return [
            entry["work"],
            f"{entry['seconds']:.3g}",
            f"{entry['peak_mb']:,.0f}" if entry["peak_mb"] else "",
            f"{entry['baseline']}: {peer:.3g} s" if peer else "",
            f"{_two_digits(peer / entry['seconds'])}×" if peer else "",
            entry["target"] or "",
        ]

    header = ["Work", "Seconds", "Peak MB", "Beside", "Faster by", "Target"]
    return markdown_table(header, [cells(entry) for entry in rows])
