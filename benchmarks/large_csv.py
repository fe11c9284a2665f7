"""Time `isc-dask fit` on a large CSV file against Arrow's reader alone, and take its peak memory.

    python benchmarks/large_csv.py [--megabytes 1000] [--repeats 3] [--file KEPT.csv]

Each measurement is a whole process, imports included, and they take turns, so that the ratios
hold on a busy machine. Needs a Unix system.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from measuring import process

N_COLUMNS = 20

WRITE = f"""
import os, sys, pyarrow as pa, pyarrow.csv
from isc_dask.datasets import make_subspace_clusters
X, _, _ = make_subspace_clusters(10**8, {N_COLUMNS}, chunks=20_000, random_state=0)
names = [f"x{{column}}" for column in range({N_COLUMNS})]
with open(sys.argv[1], "wb") as file:
    for number in range(X.numblocks[0]):
        table = pa.table(list(X.blocks[number].compute().round(6).T), names)
        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=not number))
        if file.tell() >= float(sys.argv[2]) * 1e6:
            break
"""
COMMANDS = {
    "Arrow's reader": [
        "-c",
        "import sys, pyarrow.csv; sum(map(len, pyarrow.csv.open_csv(sys.argv[1])))",
    ],
    "read_table": ["-c", "import sys; from isc_dask import read_table; read_table(sys.argv[1])"],
    "isc-dask fit": ["-m", "isc_dask", "fit"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--file", type=Path, help="use this file, and make it if it is absent")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, small = options.file or Path(folder, "large.csv"), Path(folder, "small.csv")
        if not path.exists():
            process("-c", WRITE, path, options.megabytes)
        process("-c", WRITE, small, 0)
        process(*COMMANDS["isc-dask fit"], small)  # compiles the kernels
        print(f"{path.stat().st_size / 1e6:,.0f} MB; medians of {options.repeats}")
        rounds = [
            [process(*command, path) for command in COMMANDS.values()]
            for _ in range(options.repeats)
        ]
    print(f"{'':16}{'seconds':>9}{'peak MB':>9}{'x Arrow':>9}{'x read_table':>14}")
    for at, name in enumerate(COMMANDS):
        seconds, peak = map(statistics.median, zip(*(row[at] for row in rounds), strict=True))
        arrow, ours = (statistics.median(row[at][0] / row[i][0] for row in rounds) for i in (0, 1))
        print(f"{name:16}{seconds:9.2f}{peak:9.0f}{arrow:9.2f}{ours:14.2f}")


if __name__ == "__main__":
    main()
