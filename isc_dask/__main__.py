"""`python -m isc_dask` is the `isc-dask` command."""

import sys

from isc_dask.cli import main

if __name__ == "__main__":
    sys.exit(main())
