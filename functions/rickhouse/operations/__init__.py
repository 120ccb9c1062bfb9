"""The implementation of each operation, independent of the backend and the interface.

`dispatch.execute` is the entry point, and `context.Context` holds a request's dependencies.
"""
