"""One spec for each operator of the library, and the library's path."""
