"""Suggesting links that are missing."""
