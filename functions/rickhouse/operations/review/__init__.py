"""The review queue: listing candidate pairs, applying decisions, and undoing them."""
