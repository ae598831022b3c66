"""One table as the targets of a latent model: standardised numbers, and the way back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.encoding import Column, Encoder, as_table
from stratagp.layers import Normals
from stratagp.parts import spread
from stratagp.registry import register

_WIDE = 50  # columns
_FAR = 1e6  # standard deviations, beyond which a new value says no more


def _looks_like_one_signal(ranges: np.ndarray) -> bool:
    """Pixels and spectra: many columns of like range, whose quiet ones hold mostly noise."""
    low, high = np.quantile(ranges, [0.2, 1.0])
    return bool(len(ranges) >= _WIDE and high <= 4 * low)


@register
@dataclass(frozen=True)
class View:
    encoder: Encoder
    centre: np.ndarray  # of each number that the encoder gives
    scale: np.ndarray
    varies: np.ndarray  # A constant column would read as proof that there is no noise.

    @staticmethod
    def learn(table: Any, scale: str) -> tuple["View", np.ndarray]:
        table = as_table(table)
        encoder, codes = Encoder.learn(table, np.ones(len(table), bool), flags=False)
        numbers = encoder.with_gaps(codes)
        first = np.nanmin(numbers, axis=0)
        centre, ranges = first + np.nanmean(numbers - first, 0), np.nanmax(numbers, 0) - first
        varies = ranges > 1e-14 * np.abs(centre)
        # A column that is rarely set would otherwise throw those rows far out.
        unit = np.maximum(np.nanstd(numbers - first, axis=0), ranges / 12)
        if not varies.any():
            varies[0], unit = True, 1e-8 * spread(centre[None])
        elif scale == "common" or (scale == "auto" and _looks_like_one_signal(ranges[varies])):
            unit = np.full(len(unit), np.sqrt(np.mean(np.nanvar(numbers[:, varies], axis=0))))
        view = View(encoder, centre, unit, varies)
        return view, view._standard(numbers)

    def _standard(self, numbers: np.ndarray) -> np.ndarray:
        return ((numbers - self.centre)[:, self.varies] / self.scale[self.varies]).clip(-_FAR, _FAR)

    def read(self, table: Any, owner: str) -> np.ndarray:
        """Standardised numbers, with NaN for missing cells and unseen categories."""
        return self._standard(self.encoder.with_gaps(self.encoder.codes(table, owner)))

    def log_stretch(self, Y: np.ndarray) -> np.ndarray:
        """What a row's log density loses on the way back to the user's units."""
        return ~np.isnan(Y) @ np.log(self.scale[self.varies])

    def in_units(self, y: Normals) -> tuple[np.ndarray, np.ndarray]:
        """The means and standard deviations of the encoder's numbers."""
        mean, std = (
            np.tile(self.centre, (len(y.mean), 1)),
            np.zeros((len(y.mean), len(self.centre))),
        )
        mean[:, self.varies] += self.scale[self.varies] * y.mean
        std[:, self.varies] = self.scale[self.varies] * np.sqrt(y.variance)
        return mean, std

    def tables(self, y: Normals) -> tuple[Any, Any]:
        """Values and standard deviations of the used columns: frames, or arrays for an array."""
        (mean, std), used = self.in_units(y), self.encoder.used
        if not self.encoder.named and all(column.kind == "number" for column in used):
            return mean, std
        where = [list(self.encoder.positions[column.name]) for column in used]
        pairs = list(zip(used, where, strict=True))
        values = pd.DataFrame({c.name: _values(c, mean[:, at]) for c, at in pairs})
        labelled = ("category", "boolean")
        stds = {c.name: np.nan if c.kind in labelled else std[:, at[0]] for c, at in pairs}
        return values, pd.DataFrame(stds, values.index)

    def filled(self, table: Any, y: Normals) -> tuple[Any, Any]:
        """A copy of the table with its gaps filled, and the standard deviation of each cell."""
        given, polars = as_table(table), hasattr(table, "to_pandas")
        gaps = np.isnan(self.encoder.codes(given, "the model"))
        (values, stds), where = self.tables(y), self.encoder.places(given, "the model")
        spreads = np.zeros(given.shape)
        spreads[:, where] = np.where(gaps, stds, 0)
        if isinstance(given, np.ndarray) and isinstance(values, np.ndarray):
            filled = given.copy()
            filled[:, where] = np.where(gaps, values, given[:, where])
            return filled, spreads
        frame, values = pd.DataFrame(given).copy(), pd.DataFrame(values)
        for index, (column, at) in enumerate(zip(self.encoder.used, where, strict=True)):
            if (rows := gaps[:, index]).any():
                frame.isetitem(
                    at, _with_cells(frame.iloc[:, at], rows, values.iloc[:, index], column)
                )
        if not hasattr(table, "columns"):
            return frame.to_numpy(), spreads
        both = frame, pd.DataFrame(spreads, frame.index, frame.columns)
        return tuple(map(type(table), both)) if polars else both


def _values(column: Column, numbers: np.ndarray) -> Any:
    if column.levels:
        return np.array(column.levels)[numbers.argmax(axis=1)]
    if column.kind == "boolean":
        return numbers[:, 0] > 0.5
    if column.kind == "date":
        whole = all(np.asarray(column.fills) % 1 == 0)
        days = numbers[:, 0].clip(-7e5, 2.9e6)  # the years 53 to 9909
        return np.round(86_400 * (days.round() if whole else days)).astype("datetime64[s]")
    return numbers[:, 0]


def _with_cells(given: pd.Series, rows: np.ndarray, values: pd.Series, column: Column) -> pd.Series:
    """The column with these rows replaced, in the type and the spelling that it already has."""
    new, types = values[rows], pd.api.types
    if column.kind in ("category", "boolean"):
        seen = given[~rows].drop_duplicates()
        spelling = dict(zip(column.codes(seen)[::-1], seen.to_numpy(object)[::-1], strict=True))
        codes = column.codes(new)
        new = pd.Series(
            [spelling.get(*pair) for pair in zip(codes, new, strict=True)], dtype=object
        )
    elif types.is_timedelta64_dtype(given):
        new = pd.to_timedelta(new, unit="D").dt.as_unit(given.dt.unit)
    elif isinstance(given.dtype, pd.DatetimeTZDtype):
        new = new.dt.tz_localize("UTC").dt.tz_convert(given.dt.tz)
    elif column.kind == "number" and types.is_string_dtype(given[~rows]) and not rows.all():
        new = new.map(
            lambda value: (
                f"{value:.7g}".replace(".", column.decimal) + " " * bool(column.unit) + column.unit
            )
        )
    elif types.is_integer_dtype(given):
        new = new.round()
    cells = given.to_numpy(object, copy=True)
    cells[rows] = new.to_numpy(object)
    keeps_type = (
        not isinstance(given.dtype, pd.CategoricalDtype) or new.isin(given.cat.categories).all()
    )
    fits = keeps_type and not rows.all()
    return (
        pd.Series(cells, given.index).astype(given.dtype)
        if fits
        else pd.Series(cells, given.index).infer_objects()
    )
