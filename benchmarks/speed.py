"""Time every feature beside its peer, and write the tables of docs/performance.md."""

import argparse
from importlib import import_module

from timing import RESULTS, WORK, timing_table

TOPICS = ["select", "growth", "finemap", "genes", "correlation", "search", "reading", "panel"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    WORK.mkdir(exist_ok=True)
    for topic in parser.parse_args().only:
        rows = []
        print(f"\n{topic}\n{timing_table([])}", end="")
        for entry in import_module(f"speed_{topic}").measure():
            rows.append(entry)
            print(timing_table(rows).splitlines()[-1], flush=True)
        (RESULTS / f"speed_{topic}.md").write_text(timing_table(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
