"""The script that Streamlit runs for every view."""

from toolscope.dashboard.shell import run

run()
