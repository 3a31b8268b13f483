"""Time every feature beside its peer, and write the tables of docs/performance.md."""

import argparse
import sys
from importlib import import_module

from timing import RESULTS, RSCRIPT, WORK, timing_table

TOPICS = ["select", "growth", "finemap", "genes", "correlation", "search", "reading", "panel"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    WORK.mkdir(exist_ok=True)
    if not RSCRIPT:
        print("Rscript is absent, so susieR, glmnet and SKAT are not timed.", file=sys.stderr)
    for topic in parser.parse_args().only:
        rows = []
        print(f"\n{topic}\n{timing_table([])}", end="")
        for entry in import_module(f"speed_{topic}").measure():
            rows.append(entry)
            print(timing_table(rows).splitlines()[-1], flush=True)
        (RESULTS / f"speed_{topic}.md").write_text(timing_table(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
