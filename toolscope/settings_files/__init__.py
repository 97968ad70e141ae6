"""The settings files of Claude Code and Codex: where they are, what they hold, and how to change one value."""
