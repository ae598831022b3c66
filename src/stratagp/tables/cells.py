"""From a column of cells to numbers, dates, truth values or labels.

Errors name the column and the row by the series' name and index. A table's conventions travel
in its `attrs`: "decimal" ("." or ","), "day_first" (a bool), and what the reader inferred.
"""

import re
from typing import Literal, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

Kind = Literal["number", "date", "boolean", "category"]

_NO_LABEL = ["", "nan", "n/a", "#n/a", "null", "<na>"]
NO_VALUE = [*_NO_LABEL, "na", "n.a.", "none", "nat", "-", "--", "–", "—", "?", "."]
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_AMOUNT = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?"
_UNIT = r"(?:[^\W\d_]|[%°$€£¥])[^\s\d]*[23]?"
_QUANTITY = rf"^(?P<before>[$€£¥]?) ?(?P<amount>{_AMOUNT}) ?(?P<after>(?:{_UNIT})?)$"
_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\{group}\d{{3}})+)(?:\{point}\d*)?|\{point}\d+)"
_WITH_DECIMAL = {
    point: _NUMBER.format(point=point, group=group) + r"(?:[eE][+-]?\d+)?"
    for point, group in (".,", ",.")
}

_CLOCK = r"(?:[T ,]+\d{1,2}:\d\d.*)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?{_CLOCK}|[-/](?:0[1-9]|1[0-2]))"
_YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d){_CLOCK}"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*,? "
_NAMED = rf"(?:\d\d?[-. ]+{_MONTH}[-, ]+\d\d(?:\d\d)?|{_MONTH}[- ](?:\d\d?,? )?\d{{4}}){_CLOCK}"
_MONTH_ONLY = rf"(?:0?[1-9]|1[0-2])[-/](?:19|20)\d\d|{_MONTH}-\d\d"
_DATE = f"(?:(?:{_YEAR_FIRST})|(?:{_YEAR_LAST})|(?:{_WEEKDAY})?{_NAMED}|{_MONTH_ONLY})"


def refuse(cells: pd.Series, bad: object, problem: str) -> NoReturn:
    """Raise for the first cell that `bad` marks."""
    position = int(np.argmax(np.asarray(bad)))
    value = str(cells.iloc[position])[:40]
    raise ValueError(f"column {cells.name!r}, row {cells.index[position]}: {value!r} {problem}")


def _as_text(cells: pd.Series) -> pd.Series:
    """Trimmed text, with full-width and other compatibility characters made plain."""
    text = cells.astype("str").fillna("")
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC").str.replace("−", "-")
    return text.str.strip()


def _filled(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The text of the cells that hold a value, and which those are."""
    text = _as_text(cells)
    present = ~text.str.lower().isin(NO_VALUE).to_numpy()
    return text[present], present


def _scattered(values: object, present: np.ndarray) -> np.ndarray:
    result = np.full(len(present), np.nan)
    result[present] = values
    return result


def _quantities(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The amount and the unit in each cell; the amount is empty where there is none."""
    if text.str.fullmatch(_AMOUNT).all():
        return text, text.str.slice(0, 0)
    text = text.str.replace(r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", regex=True)
    text = text.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    text = text.str.replace(r"^-([$€£¥]) ?", r"\1-", regex=True)
    parts = text.str.extract(_QUANTITY).fillna("")
    return parts["amount"], parts["before"] + parts["after"]


def decimal_mark(cells: pd.Series) -> str | None:
    """The mark that more of these cells can only be read with, if any."""
    amounts = _quantities(_as_text(cells))[0]
    point, comma = (amounts.str.fullmatch(_WITH_DECIMAL[mark]).sum() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def unit_of(cells: pd.Series) -> str:
    """The unit beside the first value."""
    if types.is_numeric_dtype(cells) or types.is_timedelta64_dtype(cells):
        return ""
    return "".join(_quantities(_filled(cells)[0].head(1))[1])


def holds_value(cells: pd.Series) -> pd.Series:
    """Which cells read as a number or a date."""
    text = _as_text(cells)
    return (_quantities(text)[0] != "") | text.str.fullmatch(_DATE)


def kind_of(cells: pd.Series) -> Kind:
    """What most of a column's cells are. The rest are then errors, never a change of kind."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if types.is_bool_dtype(cells):
        return "boolean"
    if types.is_datetime64_any_dtype(cells) or isinstance(cells.dtype, pd.PeriodDtype):
        return "date"
    if types.is_numeric_dtype(cells) or types.is_timedelta64_dtype(cells):
        return "number"
    text = _filled(cells)[0]
    text = text.iloc[:: 1 + len(text) // 2000]
    if text.empty:
        return "number"
    if text.str.lower().isin(_TRUTH).all():
        return "boolean"
    if text.str.fullmatch(_DATE).mean() >= 0.5:
        return "date"
    amounts, units = _quantities(text)
    units = units[amounts != ""]
    # A few labels such as 1st, 2nd and 3rd are categories; a common unit or many values are not.
    common = units.value_counts().max() if len(units) else 0
    numeric = common >= len(text) / 2 and (units == "").any()
    numeric |= len(units) >= len(text) / 2 and (units.nunique() == 1 or text.nunique() > 20)
    # So is a column of several numbers in which one or two words are common, such as "<0.1".
    plain = (amounts != "") & (text == amounts)
    numeric |= text[plain].nunique() > 2 * text[~plain].nunique()
    return "number" if numeric else "category"


def numbers(
    cells: pd.Series, *, advice: str = "", usual_mark: str = "."
) -> tuple[np.ndarray, str, str]:
    """The values, NaN where missing; the unit typed beside them, if any; the decimal mark."""
    unit, mark = "", "."
    if types.is_complex_dtype(cells):
        refuse(cells, True, "is a complex number")
    if types.is_timedelta64_dtype(cells):
        values = (cells / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    elif types.is_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        text, present = _filled(cells)
        amounts, units = _quantities(text)
        if (amounts == "").any():
            refuse(text, amounts == "", f"is not a number; correct or empty the cell{advice}")
        unit = units.mode().iloc[0] if len(units) else ""
        if (units != unit).any():
            others = f"are in {unit!r}" if unit else "are plain numbers"
            refuse(text, units != unit, f"does not fit the other cells, which {others}{advice}")
        mark = _mark(amounts, text, cells.attrs, usual_mark)
        plain = amounts.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        values = _scattered(plain.to_numpy(object).astype(float), present)
    if (huge := np.abs(values) > 1e100).any():
        refuse(cells, huge, "is infinity or too large: the limit is 1e100")
    return values, unit, mark


def _mark(amounts: pd.Series, text: pd.Series, conventions: dict, usual: str) -> str:
    mark = conventions.get("decimal") or decimal_mark(amounts) or conventions.get("likely_decimal")
    if mark is None:
        points_may_group = usual == "," or conventions.get("separator") == ";"
        doubtful = amounts.str.contains("[.,]" if points_may_group else ",")
        if (doubtful := doubtful & amounts.str.fullmatch(_WITH_DECIMAL["."])).any():
            fix = "give the decimal mark (--decimal)"
            refuse(text, doubtful, f"could have a decimal mark or a thousands separator; {fix}")
        mark = "."
    if not (valid := amounts.str.fullmatch(_WITH_DECIMAL[mark])).all():
        refuse(text, ~valid, f"is not a number with {mark!r} as its decimal mark")
    return mark


def days(cells: pd.Series, usual_order: bool | None = None) -> tuple[np.ndarray, bool | None]:
    """Days since 1970 in UTC, and whether the day is written before the month, if that is known."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if types.is_datetime64_any_dtype(cells):
        return _since_1970(pd.to_datetime(cells, utc=True)), None
    text, present = _filled(cells)
    if not (valid := text.str.fullmatch(_DATE)).all():
        refuse(text, ~valid, "is not a date; write it as 2024-01-31")
    written, day_first = _full_years(text.str.replace(f"^{_WEEKDAY}", "", regex=True)), None
    if (year_last := text.str.fullmatch(_YEAR_LAST)).any():
        day_first = _day_first(text[year_last], cells.attrs.get("day_first"), usual_order)
        # Naming the month leaves the parser no freedom to swap it with the day.
        written = written.str.replace(
            r"^(\d\d?)[-/.](\d\d?)[-/.](?=\d\d)", lambda m: _name_month(m, day_first), regex=True
        )
    stamps = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
    if stamps.isna().any():
        stamps = pd.to_datetime(written, format="mixed", utc=True, errors="coerce")
    if stamps.isna().any():
        refuse(text, stamps.isna(), "is not a valid date in the order that its column uses")
    return _scattered(_since_1970(stamps), present), day_first


def _full_years(text: pd.Series) -> pd.Series:
    """Two-digit years as 1950 to 2049; left to the parser, their century would follow the clock."""
    short = r"^(?P<start>\d\d?\D+(?:\d\d?\D)?|[A-Za-z]+-)(?P<year>\d\d)(?=$|[T ,])"
    years = text.str.extract(short)["year"].dropna().astype(int)
    if years.between(40, 49).any() and years.between(50, 59).any():
        refuse(text[text.str.match(short)], years.between(40, 59), "needs a four-digit year")
    return text.str.replace(
        short, lambda m: f"{m['start']}{1950 + (int(m['year']) - 50) % 100}", regex=True
    )


def _since_1970(stamps: pd.Series) -> np.ndarray:
    elapsed = stamps.dt.tz_localize(None).to_numpy() - np.datetime64("1970-01-01")
    return elapsed / np.timedelta64(1, "D")


def _name_month(match: re.Match[str], day_first: bool | None) -> str:
    day, month = match.groups() if day_first else match.groups()[::-1]
    names = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
    return f"{day} {names[int(month) - 1] if 1 <= int(month) <= 12 else '?'} "


def _day_first(text: pd.Series, stated: bool | None, usual: bool | None) -> bool | None:
    if stated is not None:
        return stated
    first, second = text.str.extract(r"^(\d+)\D(\d+)").astype(int).to_numpy().T
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).sum() >= (second > 12).sum())
    if text.str.match(r"\d+\.").all():  # Only the day-first convention writes dots.
        return True
    if usual is None and (first != second).any():
        fix = "say which (--day-first or --month-first), or write it as 2024-01-31"
        refuse(text, first != second, f"could start with the day or with the month; {fix}")
    return usual


def truths(cells: pd.Series) -> np.ndarray:
    text, present = _filled(cells)
    values = text.str.lower().map(_TRUTH | {"1": 1.0, "1.0": 1.0, "0": 0.0, "0.0": 0.0})
    if values.isna().any():
        refuse(text, values.isna(), "is neither true nor false")
    return _scattered(values.to_numpy(float), present)


def labels(cells: pd.Series) -> pd.Series:
    """Category labels in a standard spelling, empty where missing.

    Letter case is kept in labels of up to two characters, where it can carry meaning (AA, Aa, aa).
    """
    text = _as_text(cells).str.replace(r"^(-?\d+)\.0+$|^(.*[A-Za-z])\.$", r"\1\2", regex=True)
    lower = text.str.lower()
    return lower.where(text.str.len() > 2, text).where(~lower.isin(_NO_LABEL), "")
