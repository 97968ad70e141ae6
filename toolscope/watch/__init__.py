"""Follows coding agents' logs as they grow, through the same readers, fold and alerter as everything else."""
