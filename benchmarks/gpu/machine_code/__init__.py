"""How many instructions each CUDA operator issues, counted from its machine code without a GPU."""
