"""Named problems, each with its evidence, its fix and what the fix would save."""
