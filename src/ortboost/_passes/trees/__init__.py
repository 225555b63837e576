"""Replacing the standard tree operators with ours, and writing ours back."""
