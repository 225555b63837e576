"""Turning the models of trainers into ours."""
