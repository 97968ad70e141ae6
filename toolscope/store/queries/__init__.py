"""All the SQL that reports and pages run. It keeps to what both DuckDB and ClickHouse take."""

from toolscope.store.queries.selection import Filter, Selection

__all__ = ["Filter", "Selection"]
