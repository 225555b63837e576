"""From a model to a faster one: rewrite, verify, measure and report."""
