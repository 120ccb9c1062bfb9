"""Entities, value types and errors. This package imports no other Rickhouse package."""
