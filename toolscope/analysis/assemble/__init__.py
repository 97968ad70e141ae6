"""From records as they arrived to each task's calls, in contexts. One call is one record, by this rule:

1. Records with one id, in one trace or task, are one record (`identity.py`).
2. Reports that share an id from the provider are one call, whatever their route. A task that nobody named
   joins the task that has its calls (`log_tasks.py`, `correlation.py`, `overlaps.py`, `duplicates.py`).
3. Where a log has no such ids, its content stands in: a run that repeats the start of another is that run, and
   one that takes another course is a second run (`runs.py`).
4. Only what is left is paired by nearness: the same usage or the same tool, at the same time, by another route.

A file's name, the order of arrival and the hash key decide nothing.
"""
