"""Alerts: `incidents` finds them in a task's rows, `state` decides what to say, `alerter` delivers it."""
