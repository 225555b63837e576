"""Timing tree models on several engines."""
