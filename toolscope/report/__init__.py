"""The figures of reports, comparisons and checks, as plain data put together from the store's queries."""
