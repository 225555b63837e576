"""The rows that a model is checked and timed on: a user's own, or made-up ones."""
