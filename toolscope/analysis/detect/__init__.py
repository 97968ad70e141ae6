"""Finds loops, stalls, silent cuts and repeated work in one task."""
