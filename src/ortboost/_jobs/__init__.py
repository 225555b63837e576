"""The job behind `ortboost predict`, and the engines that run it."""

# Without PyArrow, this import fails with the command that installs it.
import ortboost._tables  # noqa: F401
