"""Plays seeded scenes that mix emergencies with nuisances, and counts the emergencies that went unheard.

python -m benchmarks.emergencies --scenes 10000
"""

import argparse
from collections import Counter

from tests.scenes import play


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, total = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.scenes):
        outcome = play(seed)
        total += outcome
        if failed := [name for name in outcome if name.startswith("FAILED")]:
            print(f"seed {seed}: {', '.join(failed)}", flush=True)
    for name, count in sorted(total.items()):
        print(f"{count:7,} {name}")
    raise SystemExit(any(name.startswith("FAILED") for name in total))


if __name__ == "__main__":
    main()
