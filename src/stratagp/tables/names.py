"""Finding columns by name, whatever their letter case or spacing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


def name_key(name: object) -> str:
    """Equal for `fly_ash`, `Fly Ash` and `flyAsh`."""
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def listed(names: Iterable[object], most: int = 12) -> str:
    shown = [repr(str(name)[:40]) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def find_columns(wanted: Sequence[str], present: Sequence[str]) -> list[int]:
    """The position in `present` of each wanted name. An exact match comes before a loose one."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(present):
        group, key = (exact, name) if name in wanted else (loose, name_key(name))
        group.setdefault(key, []).append(position)
    found = [exact.get(name) or loose.get(name_key(name), []) for name in wanted]
    if absent := [name for name, matches in zip(wanted, found, strict=True) if not matches]:
        raise ValueError(f"no column named {listed(absent)}; the columns are {listed(present)}")
    for name, matches in zip(wanted, found, strict=True):
        if len(matches) > 1 or found.count(matches) > 1:
            rivals = listed(present[position] for position in matches)
            raise ValueError(
                f"column {name!r} is ambiguous: {rivals} could stand for it or another"
            )
    return [matches[0] for matches in found]
