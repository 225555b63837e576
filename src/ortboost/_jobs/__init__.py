"""The jobs behind `ortboost predict` and `ortboost explain`, and the engines that run them."""

# Without PyArrow, this import fails with the command that installs it.
import ortboost._tables  # noqa: F401
