"""Comparing two models' answers, and timing them against each other."""
