"""Tables as people save them: from a file to cells, and from cells to numbers."""

from stratagp.tables.files import read_table

__all__ = ["read_table"]
