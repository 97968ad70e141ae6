"""The wording and drawing of figures, for the terminal, the HTML file and the dashboard."""
