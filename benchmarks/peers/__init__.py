"""ortboost beside the other ways to run a tree model. docs/benchmarks.md gives the method."""
