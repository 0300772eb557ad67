"""Time and peak memory: against peer libraries, through each interface, and by input size.

Run it on an idle machine, after a run that has filled Numba's cache. Memory is read from /proc, so
it needs Linux.
"""

import argparse
from functools import partial
from pathlib import Path

from timings import interfaces, peers, scaling

PART_NAMES = ("peers", "interfaces", "scaling", "largest")


def main(sales_paths=(), only_part=None, options_by_part=None):
    """`options_by_part` maps a part's name to keyword arguments, such as sizes, of its function."""
    parts = {
        "peers": partial(peers.main, sales_paths),
        "interfaces": interfaces.main,
        "scaling": scaling.main,
        "largest": scaling.measure_largest_file,
    }
    results = {}
    for name in [only_part] if only_part else PART_NAMES:
        print(f"\n{name}", flush=True)
        results[name] = parts[name](**(options_by_part or {}).get(name, {}))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sales_paths", metavar="SALES", nargs="*", type=Path, help="files on which to time the fit"
    )
    parser.add_argument("--only", choices=PART_NAMES, dest="only_part")
    main(**vars(parser.parse_args()))
