"""`rollback`: undoing the changes of one writer. `steps.py` is the entry point."""
