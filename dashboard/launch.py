"""Starts Streamlit, with nothing that calls out."""

from __future__ import annotations

import os
from pathlib import Path

from streamlit import net_util
from streamlit.web import cli

from toolscope.render.colours import ACCENT

from . import source

# As environment variables, which beat Streamlit's files, and which a release without the option ignores.
_FIXED = {
    "SERVER_HEADLESS": "true",
    "SERVER_SHOW_EMAIL_PROMPT": "false",
    "SERVER_FILE_WATCHER_TYPE": "none",
    "SERVER_ENABLE_CORS": "true",
    "SERVER_ENABLE_AGENT_API": "false",
    "BROWSER_GATHER_USAGE_STATS": "false",
    "CLIENT_DISABLE_DATA_EXPORT": "true",  # Streamlit's own CSV can hold formulas
    "CLIENT_TOOLBAR_MODE": "minimal",
    "CLIENT_SHOW_ERROR_DETAILS": "none",
    "CLIENT_SHOW_ERROR_LINKS": "false",
    "GLOBAL_DEVELOPMENT_MODE": "false",
    "LOGGER_HIDE_WELCOME_MESSAGE": "true",
    "RUNNER_MAGIC_ENABLED": "false",
}
_DEFAULTS = {
    "LOGGER_LEVEL": "warning",
    "THEME_LIGHT_PRIMARY_COLOR": ACCENT,
    "THEME_DARK_PRIMARY_COLOR": ACCENT,
}


def serve(address: str, port: int, *, any_host_name: bool) -> None:
    os.environ["STREAMLIT_SERVER_ADDRESS"] = address
    if not any_host_name:
        # With no login, a page on another site could otherwise reach us by pointing its name at loopback.
        os.environ.setdefault("STREAMLIT_SERVER_ALLOWED_HOSTS", f"localhost {address}")
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(f"STREAMLIT_{name}", value)
    os.environ.update({f"STREAMLIT_{name}": value for name, value in _FIXED.items()})
    # To judge a request from another origin, Streamlit would ask an outside service for this machine's address.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    # A .streamlit folder in the user's project belongs to their own app, so leave once the settings are read.
    source.opened()
    here = Path(__file__).parent
    os.chdir(here)
    cli.main(["run", str(here / "app.py"), f"--server.port={port}"], standalone_mode=False)
