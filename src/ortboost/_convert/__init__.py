"""Turning the models of trainers into ours."""

"""Trained models as `_native.Model`s, straight from their trainers."""
