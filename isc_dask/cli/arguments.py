"""The commands and their options. Only the standard library is imported here."""

import argparse
import csv
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from isc_dask.cli.terminal import say, warn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        warn(f"isc-dask: error: {message} (see {self.prog} --help)")
        sys.exit(2)

    def print_help(self, file: Any = None) -> None:
        say(*self.format_help().splitlines())


class _Version(argparse.Action):
    def __call__(self, *unused: Any) -> NoReturn:  # type: ignore[override]
        from importlib.metadata import version

        say(f"isc-dask {version('isc-dask')}")
        sys.exit(0)


def _names(text: str) -> list[str]:
    """Split at commas, as a row of a CSV file: "a,b" in double quotes is one name."""
    try:
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error as error:
        raise argparse.ArgumentTypeError("put a name with a line end in double quotes") from error


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, got {text!r}")
    return int(text)


def _threshold(text: str) -> str | float | dict[str, float]:
    try:
        if "=" not in text:
            return text if text == "auto" else float(text)
        pairs = (item.rpartition("=") for item in _names(text))
        return {name.strip(): float(number) for name, _, number in pairs}
    except ValueError as error:
        message = f"expected auto, a number, or COLUMN=NUMBER,...; got {text!r}"
        raise argparse.ArgumentTypeError(message) from error


def _cofactors(text: str) -> Any:
    return text == "auto" if text in ("auto", "none") else _threshold(text)


def _level_columns(text: str) -> tuple[int, list[str]]:
    level, _, names = text.partition(":")
    if not names:
        raise argparse.ArgumentTypeError(f"expected LEVEL:COLUMN,...; got {text!r}")
    return _positive(level), _names(names)


def _add_input(parser: argparse.ArgumentParser, *, fitting: bool) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="text, Parquet, Feather, Zarr, NumPy, ARFF, Excel, FCS, AnnData, FITS or VOTable; "
        "several files are several sites",
    )
    add = parser.add_argument_group("reading").add_argument
    names: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "A,B"}
    add("--columns", **names, help="use only these columns")
    add("--exclude", **names, default=[], help="leave these columns out")
    add("--id", **names, help="the columns that identify rows")
    add(
        "--missing",
        action="append",
        default=[],
        metavar="VALUE",
        help="a text or number that means missing, such as -200; repeat it for more",
    )
    add("--separator", metavar="CHAR", help="the field separator, 'tab' or 'whitespace'")
    add("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add("--header", type=int, metavar="N", help="header rows: 0, 1, or 2 for names above units")
    add("--skip-rows", type=int, metavar="N", help="lines above the header")
    add("--encoding", default="utf-8", metavar="NAME", help="of text files (default: utf-8)")
    add("--sheet", metavar="NAME", help="the sheet, table or data set of a file that has several")
    add("--layer", metavar="NAME", help="an AnnData's layer, in place of X")
    add("--obsm", metavar="NAME", help="an AnnData's obsm entry, such as X_pca")
    add("--spill-dir", metavar="FOLDER", help="for a large file's rows; workers must see it")

    add = parser.add_argument_group("cytometry (FCS files)").add_argument
    switch = argparse.BooleanOptionalAction
    default = "yes" if fitting else "as the model's files were read"
    add("--compensate", action=switch, help=f"apply the spillover matrix (default: {default})")
    add("--markers", action=switch, help=f"name columns by marker (default: {default})")
    if fitting:
        add("--keep-time", action="store_true", help="use the time channel too")
        add(
            "--arcsinh",
            type=_cofactors,
            default=True,
            metavar="VALUE",
            help="the scale of intensities: auto (default), none, a cofactor, or CD4=500,CD8=150",
        )


def _add_parameters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("clustering (none is needed)").add_argument
    add("--clusters", dest="n_clusters", type=_positive, metavar="N", help="how many to find")
    by_level: dict[str, Any] = {"type": _threshold, "action": "append", "metavar": "VALUE"}
    add(
        "--eps",
        **by_level,
        help="DBSCAN's radius in the data's units: auto, a number, or A=0.5,B=2. "
        "Given once it holds at every level; repeat it for one value per level",
    )
    add("--min-samples", **by_level, help="DBSCAN's least rows within that radius, likewise")
    add("--min-cluster-size", type=_positive, metavar="N", help="report no smaller cluster")
    add("--max-dimensions", type=_positive, metavar="N", help="the most columns in a cluster")
    add("--target-quality", type=float, metavar="Q", help="the strength to reach, from 0 to 1")
    steer: dict[str, Any] = {"type": _level_columns, "action": "append", "metavar": "LEVEL:A,B"}
    add("--include-at", **steer, help="use these columns at this level")
    add("--exclude-from", **steer, help="do not use these columns from this level on")
    add(
        "--strategy",
        choices=("merge", "exact"),
        help="merge (default) starts from what each site finds; exact ignores how rows are spread",
    )
    add("--align-sites", action="store_true", help="shift and scale each site to match the others")
    add(
        "--describe",
        type=_names,
        action="extend",
        metavar="A,B",
        help="show these columns in the profile, but do not search them",
    )
    add(
        "--no-categories",
        dest="categories",
        action="store_false",
        default=None,
        help="skip text and category columns",
    )


def _add_running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running (default: this machine's threads)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--scheduler", metavar="ADDRESS", help="a running Dask scheduler")
    add("--cluster", metavar="FILE", help="a TOML file that describes a cluster")


def _add_results(parser: argparse.ArgumentParser, *flags: tuple[str, ...]) -> None:
    meanings = {
        "--output": ("MODEL", "save the model, as a Zarr store"),
        "--labels": ("FILE", "write each row's label: .csv, .tsv, .csv.gz or .parquet"),
        "--profile": ("FILE", "write each label's share and quartiles, in the same formats"),
        "--gates": ("FILE", "write the rules as Gating-ML"),
        "--report": ("FILE", "write an HTML report"),
    }
    add = parser.add_argument_group("results").add_argument
    for spellings in flags:
        metavar, meaning = meanings[spellings[-1]]
        add(*spellings, metavar=metavar, help=meaning)
        if "--labels" in spellings:
            add(
                "--scores",
                action="store_true",
                help="add to the labels each one's probability, the row's score, and the column "
                "that is most unusual",
            )
    add("--overwrite", action="store_true", help="replace earlier results")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="isc-dask",
        description="Find clusters that hide in only some columns of a wide table.",
        epilog="Start with 'isc-dask demo', or 'isc-dask fit table.csv --labels labels.csv'.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, meaning: str, usage: str = "") -> argparse.ArgumentParser:
        own = commands.add_parser(
            name,
            help=meaning,
            description=f"{meaning[0].upper()}{meaning[1:]}.",
            prog=f"isc-dask {name}",
            usage=f"%(prog)s {usage}[options]",
            allow_abbrev=False,
        )
        own.add_argument("--traceback", action="store_true", help="show where an error arose")
        return own

    demo = command("demo", "make a table, fit it over several sites, and check the result")
    for option, default in {"rows": 100_000, "columns": 20, "clusters": 5, "sites": 4}.items():
        demo.add_argument(
            f"--{option}", type=_positive, default=default, metavar="N", help=f"default: {default}"
        )
    demo.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    _add_running(demo)

    described = ("--profile",), ("--gates",), ("--report",)
    fit = command("fit", "find the clusters in files", "INPUT... ")
    _add_results(fit, ("-o", "--output"), ("--labels",), *described)
    _add_input(fit, fitting=True)
    _add_parameters(fit)
    _add_running(fit)

    predict = command("predict", "label rows with a saved model", "MODEL INPUT... ")
    predict.add_argument("model", metavar="MODEL", help="what 'fit -o' saved")
    predict.add_argument(
        "--noise",
        choices=("keep", "nearest"),
        default="keep",
        help="keep noise as -1 (default), or give it the nearest cluster",
    )
    predict.add_argument("--site", metavar="NAME", help="whose rows these are, after --align-sites")
    _add_results(predict, ("-o", "--labels"))
    _add_input(predict, fitting=False)
    _add_running(predict)

    show = command("show", "print a saved model", "MODEL ")
    show.add_argument("model", metavar="MODEL", help="what 'fit -o' saved")
    show.add_argument("--json", action="store_true", help="print every cluster in full, as JSON")
    _add_results(show, *described)
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if getattr(arguments, "scores", False) and arguments.labels is None:
        parser.error("--scores needs --labels FILE")
    return arguments
