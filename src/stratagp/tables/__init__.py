"""Tables as people save them: from a file to cells, and from cells to numbers."""

from stratagp.tables.files import read_table
from stratagp.tables.scan import Scan, scan_table

__all__ = ["Scan", "read_table", "scan_table"]
