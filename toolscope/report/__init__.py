"""What the report, the dashboard and the checks say, put together from the store's queries."""
