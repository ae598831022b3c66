"""The command line. Options are declared here; the work is imported on use."""

import functools
import gc
import io
import sys
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from stratagp import __version__

app = typer.Typer(
    help="Gaussian processes: from a table to predictions with honest uncertainty.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


class ModelName(StrEnum):
    gp = "gp"
    deep = "deep"
    auto = "auto"


class SystemName(StrEnum):
    recurrent = "recurrent"
    narx = "narx"
    state_space = "state-space"


def _option(help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, **settings)


_LIKELIHOODS = (
    "For a numeric target: gaussian (the default), student_t, heteroscedastic, "
    "heteroscedastic_student_t, warped, poisson, negative_binomial or bernoulli."
)
_METHODS = "For --model gp: exact, sparse, vecchia, kalman, hilbert, fourier; by default chosen."
Chunked = Annotated[
    bool | None,
    _option("Read the table in chunks; by default if it is large.", "--chunked/--whole"),
]
Table = Annotated[Path, typer.Argument(help="A CSV, TSV, gzipped, Parquet or xlsx file.")]
Saved = Annotated[Path, typer.Argument(help="A model saved by 'stratagp fit'.")]
Written = Annotated[Path | None, _option("CSV file to write.", "--output", "-o")]
Ignore = Annotated[list[str] | None, _option("Column to leave out; repeatable.", metavar="NAME")]
Keep = Annotated[
    list[str] | None, _option("Column to copy to the output; repeatable.", metavar="NAME")
]
Categorical = Annotated[
    list[str] | None, _option("Column whose numbers are labels; repeatable.", metavar="NAME")
]
Seed = Annotated[int, _option("Random seed.", metavar="N", min=0, max=2**32 - 1)]
Level = Annotated[float, _option("Probability that an interval holds the target.")]
Sheet = Annotated[str | None, _option("The sheet of a workbook, if several fit.")]
Encoding = Annotated[str, _option("Encoding of a text file.", show_default="utf-8")]
Decimal = Annotated[str | None, _option("Decimal mark, '.' or ',', if the numbers leave it open.")]
DayFirst = Annotated[
    bool | None,
    _option("Order of dates like 01/02/2024, if they leave it open.", "--day-first/--month-first"),
]
Record = Annotated[str | None, _option("Column that tells several records apart.", metavar="NAME")]
Time = Annotated[
    str | None, _option("Column of times, to sort by and check the spacing.", metavar="NAME")
]


@functools.cache
def _commands(module: str = "commands") -> Any:
    # The libraries' objects live until exit; scanning them would add half a second to each run.
    gc.disable()
    commands = import_module(f"stratagp.cli.{module}")
    gc.freeze()
    gc.enable()
    return commands


def _show_version(asked: bool) -> None:
    if asked:
        print(f"stratagp {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, _option("Show the version.", "--version", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def fit(
    table: Table,
    target: Annotated[list[str], _option("Column to predict; repeat for several.", metavar="NAME")],
    output: Annotated[Path, _option("File for the model.", "--output", "-o")],
    model: Annotated[
        ModelName, _option("One Gaussian process, a deep one, or the best of many.")
    ] = ModelName.gp,
    likelihood: Annotated[str | None, _option(_LIKELIHOODS, metavar="NAME")] = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    weight: Annotated[str | None, _option("Column of row weights.", metavar="NAME")] = None,
    method: Annotated[str | None, _option(_METHODS, metavar="NAME")] = None,
    time_budget: Annotated[
        float | None, _option("For --model auto; 60 by default.", metavar="SECONDS")
    ] = None,
    group: Annotated[
        str | None, _option("Column whose groups are held out whole.", metavar="NAME")
    ] = None,
    time: Annotated[
        str | None, _option("For --model auto: the column of a series' time.", metavar="NAME")
    ] = None,
    report: Annotated[Path | None, _option("HTML page to write.", metavar="FILE")] = None,
    chunked: Chunked = None,
    scheduler: Annotated[
        str | None, _option("Dask scheduler whose workers do the fit.", metavar="ADDRESS")
    ] = None,
    checkpoint: Annotated[
        Path | None, _option("File to resume from; by default OUTPUT.checkpoint.", metavar="FILE")
    ] = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Fit a model to a table and save it: a classifier if the target is text."""
    run = _commands("fitting")
    source = run.Source(table, sheet, encoding, decimal, day_first)
    roles = run.Roles(target, ignore or [], categorical or [], weight, group)
    settings = {"likelihood": likelihood, "method": method, "time_budget": time_budget}
    estimator = run.Choice(model.value, seed, settings | {"time": time})
    run.fit(source, roles, estimator, output, report, checkpoint, chunked, scheduler)


@app.command()
def predict(
    model: Saved,
    table: Table,
    output: Written = None,
    level: Level = 0.95,
    keep: Keep = None,
    chunked: Chunked = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Print a CSV row for each row: mean, std and interval, or class and probabilities."""
    source = _commands().Source(table, sheet, encoding, decimal, day_first)
    _commands().predict(model, source, output, level, keep or [], chunked)


@app.command()
def evaluate(
    model: Saved,
    table: Table,
    level: Level = 0.95,
    plot: Annotated[Path | None, _option("Picture to write (.png, .svg or .pdf).")] = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Score a model on a table that holds the true targets."""
    source = _commands().Source(table, sheet, encoding, decimal, day_first)
    _commands().evaluate(model, source, level, plot)


@app.command()
def embed(
    table: Table,
    output: Written = None,
    plot: Annotated[Path | None, _option("Picture to write; by default beside the output.")] = None,
    dimensions: Annotated[
        int | None,
        _option("Latent dimensions; by default as many as needed.", metavar="N", min=2, max=100),
    ] = None,
    colour: Annotated[
        str | None,
        _option(
            "Column that colours the picture and is not learned from.",
            "--colour",
            "--color",
            metavar="NAME",
        ),
    ] = None,
    keep: Keep = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Print each row's latent coordinates with their uncertainty, and draw them."""
    source = _commands("latent").Source(table, sheet, encoding, decimal, day_first)
    roles = [colour] if colour else [], keep or [], ignore or [], categorical or []
    _commands("latent").embed(source, output, plot, dimensions, seed, *roles)


@app.command()
def impute(
    table: Table,
    output: Written = None,
    std: Annotated[Path | None, _option("CSV file for each cell's standard deviation.")] = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Print the table with its gaps filled, and every given value as it was."""
    source = _commands("latent").Source(table, sheet, encoding, decimal, day_first)
    _commands("latent").impute(source, output, std, seed, ignore or [], categorical or [])


@app.command()
def identify(
    table: Table,
    outputs: Annotated[list[str], _option("Columns that the system gives.", metavar="NAMES")],
    inputs: Annotated[
        list[str] | None, _option("Columns that drive it, if any.", metavar="NAMES")
    ] = None,
    output: Annotated[
        Path | None, _option("File for the model; by default the table's name.", "--output", "-o")
    ] = None,
    model: Annotated[SystemName, _option("The kind of model.")] = SystemName.recurrent,
    lags: Annotated[
        int | None, _option("Past steps that it sees; by default chosen.", metavar="N", min=1)
    ] = None,
    robust: Annotated[bool, _option("Expect outliers in the outputs.", "--robust")] = False,
    record: Record = None,
    time: Time = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Learn a dynamical system from rows in time order, and save it."""
    run = _commands("dynamics")
    source, layout = (
        run.Source(table, sheet, encoding, decimal, day_first),
        run.Layout(record, time),
    )
    settings = {"lags": lags, "robust": robust, "random_state": seed}
    run.identify(source, layout, output, inputs or [], outputs, model.value, settings)


@app.command()
def simulate(
    model: Annotated[Path, typer.Argument(help="A model saved by 'stratagp identify'.")],
    table: Table,
    output: Written = None,
    initial: Annotated[
        int | None, _option("Start from the outputs of this many rows.", metavar="N", min=0)
    ] = None,
    ahead: Annotated[
        int | None, _option("Predict each row from the outputs N steps before.", metavar="N", min=1)
    ] = None,
    steps: Annotated[
        int | None, _option("Without inputs: forecast N steps after the table.", metavar="N", min=1)
    ] = None,
    plot: Annotated[Path | None, _option("Picture to write (.png, .svg or .pdf).")] = None,
    level: Level = 0.95,
    keep: Keep = None,
    record: Record = None,
    time: Time = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Print the outputs that a table's inputs bring about: mean, std and interval."""
    run = _commands("dynamics")
    source, layout = (
        run.Source(table, sheet, encoding, decimal, day_first),
        run.Layout(record, time),
    )
    run.simulate(model, source, layout, output, plot, level, keep or [], initial, ahead, steps)


@app.command()
def suggest(
    space: Annotated[Path, _option("TOML file with the inputs and their ranges.", metavar="FILE")],
    target: Annotated[
        list[str], _option("Column to minimise, or NAME:max; up to three.", metavar="NAME")
    ],
    results: Annotated[
        Path | None,
        typer.Argument(help="The runs so far, if any: a CSV, TSV, Parquet or xlsx file."),
    ] = None,
    count: Annotated[
        int, _option("How many runs to suggest.", "--count", "-n", metavar="N", min=1, max=1000)
    ] = 1,
    maximize: Annotated[bool, _option("Maximise the targets.", "--maximize", "--maximise")] = False,
    constraint: Annotated[
        list[str] | None, _option("Such as 'impurity<=0.5'; repeatable.", metavar="RULE")
    ] = None,
    noisy: Annotated[
        bool, _option("Repeats differ: allow them, and judge by the model's mean.", "--noisy")
    ] = False,
    output: Written = None,
    plot: Annotated[Path | None, _option("Picture to write (.png, .svg or .pdf).")] = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
) -> None:
    """Print the next experiments to run, given the results so far."""
    run = _commands("suggest")
    source = run.Source(results, sheet, encoding, decimal, None) if results else None
    targets = [run.Goal.of_target(each, maximize) for each in target]
    limits = [run.Goal.of_constraint(each) for each in constraint or []]
    settings = {"noisy": noisy or None, "random_state": seed}
    run.suggest(source, space, targets, limits, count, output, plot, settings)


@app.command()
def inspect(model: Saved) -> None:
    """Describe a saved model."""
    _commands().inspect(model)


@app.command()
def demo(
    output: Annotated[Path, _option("Picture to write.", "--output", "-o")] = Path(
        "stratagp-demo.png"
    ),
) -> None:
    """Fit the diabetes data, print held-out scores and draw a picture."""
    _commands().demo(output)


def _repeated(words: list[str]) -> list[str]:
    """Reads `identify TABLE --inputs a b` as `--inputs a --inputs b`, which Typer needs."""
    if words[:1] != ["identify"] or words[1:2] == [] or words[1].startswith("-"):
        return words
    found = words[:2]
    for word in words[2:]:
        listing = found[-2] in ("--inputs", "--outputs") and not word.startswith("-")
        found += [found[-2], word] if listing else [word]
    return found


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe would get the locale's encoding.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(_repeated(sys.argv[1:]))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, MemoryError) as error:
        _fail(str(error))


def _fail(message: str) -> None:
    sys.exit(f"error: {' '.join(message.split())}")
