"""The web page: its HTML template, scripts and styles."""
