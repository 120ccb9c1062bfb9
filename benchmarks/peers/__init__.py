"""Scripts that run the compared systems in a separate virtual environment."""
