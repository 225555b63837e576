"""Rewriting a model, checking its answers, timing it and reporting the result."""
