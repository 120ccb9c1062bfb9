"""The protocols that operations depend on. Adapters implement them and contain no business rules.

Every method is thread-safe, accepts batches (including empty ones), and raises `UnavailableError` if a retry
may succeed. No method returns a partial result.
"""
