"""`Forest`, and the arrays and tables that it takes."""
