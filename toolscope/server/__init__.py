"""`toolscope serve`: `app` takes requests, `ingest` measures them, and `watcher` folds and alerts."""
