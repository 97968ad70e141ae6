"""Reads log files into a store, and remembers them so that the next import reads only what is new."""
