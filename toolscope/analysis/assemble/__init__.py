"""Turns a task's records into contexts of calls, in order, with each call counted once."""
