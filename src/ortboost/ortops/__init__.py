"""The operator library and the operators in it."""
