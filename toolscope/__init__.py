"""toolscope."""
