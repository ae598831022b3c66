"""One table as the targets of a latent model: standardised numbers, and the way back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stratagp.estimators.arguments import as_table
from stratagp.estimators.encoding import Encoder
from stratagp.estimators.latent.filling import Fill, labels_of, like, values_of, with_fills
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
    labels: tuple[tuple[Any, ...], ...]  # of each used column, as the user wrote them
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
        cells = (pd.DataFrame(table, copy=False).iloc[:, at] for at in encoder.places(table, ""))
        view = View(
            encoder, centre, unit, tuple(map(labels_of, encoder.used, cells, codes.T)), varies
        )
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
        values, stds = {}, {}
        for column, labels in zip(used, self.labels, strict=True):
            at = list(self.encoder.positions[column.name])
            values[column.name] = values_of(column, labels, mean[:, at])
            stds[column.name] = np.full(len(mean), np.nan) if labels else std[:, at[0]]
        return pd.DataFrame(values).infer_objects(), pd.DataFrame(stds)

    def filled(self, table: Any, y: Normals) -> tuple[Any, Any]:
        """A copy of the table with its gaps filled, and the standard deviation of each cell."""
        given = as_table(table)
        gaps = np.isnan(self.encoder.codes(given, "the model"))
        (values, stds), where = self.tables(y), self.encoder.places(given, "the model")
        spreads = np.zeros(given.shape)
        spreads[:, where] = np.where(gaps, stds, 0)
        each = zip(where, gaps.T, pd.DataFrame(values).items(), self.encoder.used, strict=True)
        fills = [
            Fill(at, rows, new[rows].tolist(), c) for at, rows, (_, new), c in each if rows.any()
        ]
        return with_fills(table, fills), like(table, spreads)
