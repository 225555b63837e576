"""ortboost beside the other ways to run a tree model. docs/benchmarks/peers.md gives the method."""
