"""The command `suggest`: the next experiments, from a sheet of those done so far."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratagp.cli.files import (
    Source,
    check_names,
    check_output,
    check_picture,
    note,
    select,
    with_kept,
    write_picture,
    write_table,
)
from stratagp.cli.space_file import codes_of, read_space
from stratagp.decisions.experiments.dimensions import Real
from stratagp.decisions.experiments.space import Space
from stratagp.decisions.optimisation.optimizer import Optimizer
from stratagp.tables import cells
from stratagp.tables.files import NoRowsError
from stratagp.tables.names import listed, name_key

_FAILED = ("failed", "fail", "failure", "error")


@dataclass(frozen=True)
class Goal:
    """A column, and what is wanted of it."""

    name: str
    high: bool  # whether it should be high, or above its limit
    limit: float | None = None

    @staticmethod
    def of_target(text: str, maximize: bool) -> "Goal":
        match = re.fullmatch(r"(?is)(.+):(min|max)", text)
        return Goal(match[1], match[2].lower() == "max") if match else Goal(text, maximize)

    @staticmethod
    def of_constraint(text: str) -> "Goal":
        match = re.fullmatch(
            r"(.+?)\s*([<>])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", text
        )
        if not match:
            raise ValueError(
                f"a constraint reads like 'impurity<=0.5' or 'yield>=80', not {text!r}"
            )
        return Goal(match[1], match[2] == ">", float(match[3]))

    def __str__(self) -> str:
        rule = f" {'>=' if self.high else '<='} {self.limit}"
        return self.name + rule * (self.limit is not None)

    def read(self, column: pd.Series) -> np.ndarray:
        """The optimiser's output: NaN while it is awaited, and infinite where the run failed."""
        failed = column.astype(str).str.strip().str.lower().isin(_FAILED).to_numpy()
        advice = ", or write 'failed' for a run that gave no result"
        values = cells.numbers(column.where(~failed), advice=advice)[0]
        if self.limit is not None:
            values = self.limit - values if self.high else values - self.limit
        return np.where(failed, np.inf, values)


def _tell(optimizer: Optimizer, table: pd.DataFrame, goals: list[Goal]) -> None:
    space, inputs = optimizer.space, select(table, optimizer.space.names)
    columns = [column for _, column in inputs.items()]
    codes = np.column_stack(list(map(codes_of, columns, space.dimensions)))
    Y = np.column_stack([goal.read(select(table, [goal.name]).iloc[:, 0]) for goal in goals])
    used = ~(np.isnan(codes).all(axis=1) & np.isnan(Y).all(axis=1))
    for column, own in zip(columns, codes.T, strict=True):
        if (gaps := used & np.isnan(own)).any():
            cells.refuse(column, gaps, "is empty; every run needs a value of each input")
    waiting = used & np.isnan(Y).any(axis=1) & ~np.isinf(Y).any(axis=1)
    results = pd.DataFrame(Y, columns=list(map(str, goals)))[used & ~waiting]
    optimizer.tell(list(map(space.point, codes[used & ~waiting])), results)
    optimizer.add_pending(list(map(space.point, codes[waiting])))
    outside = np.any(np.abs(space.places(codes) - 0.5) > 0.5 + 1e-9, axis=1)
    for rows, meaning in (
        (table.index[waiting], "without a result yet are taken to be under way"),
        (table.index[outside], "outside the space inform the model only"),
    ):
        if len(rows):
            numbers = ", ".join(map(str, rows[:12])) + ", ..." * (len(rows) > 12)
            note(f"Rows {meaning}: {'row' + 's' * (len(rows) > 1)} {numbers}.")


def _for_a_bench(space: Space) -> Space:
    """Continuous dimensions in steps of about a ten-thousandth, so that values can be typed."""

    def stepped(each: Any) -> Any:
        if each.size < math.inf or each.log:
            return each
        return replace(each, step=10.0 ** math.floor(math.log10(each.high - each.low) - 3.5))

    return replace(space, dimensions=tuple(map(stepped, space.dimensions)))


def _rounded(space: Space, new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Log dimensions to four digits or so, unless that would repeat a run."""
    short = new.copy()
    for at, each in enumerate(space.dimensions):
        if isinstance(each, Real) and each.size == math.inf:
            digits = 4 + max(0, -math.floor(math.log10(math.log(each.high / each.low))))
            values = [float(f"{value:.{digits}g}") for value in new[:, at]]
            short[:, at] = np.clip(values, each.low, each.high)
    repeats = pd.DataFrame(np.vstack([known, short])).duplicated().to_numpy()[len(known) :]
    return np.where(repeats[:, None], new, short)


def _progress(optimizer: Optimizer, targets: list[Goal]) -> str:
    aims = " and ".join(
        f"{'maximising' if each.high else 'minimising'} {each.name!r}" for each in targets
    )
    history, aims = optimizer.history, aims[0].upper() + aims[1:]
    if not (history.iloc[:, -1] == "").any():
        return f"{aims}. There are no results yet, so these runs fill the space."
    result = optimizer.result()
    if not result.feasible:
        return f"{aims}. No run has met the constraints yet."
    if len(targets) > 1:
        return f"{aims}. {len(result.x)} of {len(history)} runs are on the Pareto front."
    where = ", ".join(f"{name} = {value}" for name, value in result.x.items())
    value = f"{'about ' * optimizer.noisy}{result.fun:.6g}"
    return f"{aims}. The best of {len(history)} runs gives {value}, at {where}."


def suggest(
    source: Source | None,
    space_path: Path,
    targets: list[Goal],
    limits: list[Goal],
    count: int,
    output: Path | None,
    plot: Path | None,
    settings: dict[str, Any],
) -> None:
    for path in (output, plot):
        check_output(path, space_path, *([source.path] if source else []))
    check_names(output, plot)
    if plot:
        check_picture(plot)
    space, goals = _for_a_bench(read_space(space_path)), targets + limits
    names = list({name_key(goal.name): goal.name for goal in goals}.values())
    if both := [name for name in names if name_key(name) in map(name_key, space.names)]:
        raise ValueError(f"{listed(both)} is in the space, so it cannot be a result too")
    sizes: dict[str, Any] = {"n_objectives": len(targets), "n_constraints": len(limits)}
    optimizer = Optimizer(space, maximize=[each.high for each in targets], **sizes, **settings)
    try:
        if source:
            with source.open([*space.names, *names]) as table:
                _tell(optimizer, table, goals)
    except ValueError as error:
        if not isinstance(error.__cause__, NoRowsError):
            raise
    note(_progress(optimizer, targets))
    if plot and (optimizer.history.iloc[:, -1] == "").sum() < 2:
        note("There is no picture until two runs have results.")
    elif plot:
        from stratagp.plots import search_overview

        write_picture(search_overview(optimizer), plot)
    known = space.read_many([*optimizer.points, *optimizer.pending])
    points = optimizer.ask(count)
    if len(points) < count:
        note(f"Only {len(points)} points of the space are left; --noisy allows repeats.")
    table = space.frame(_rounded(space, space.read_many(points), known))
    write_table(with_kept(table, pd.DataFrame(index=table.index, columns=names)), output)
