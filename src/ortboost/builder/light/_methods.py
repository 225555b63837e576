"""The class that holds a method for each operator.

`_chain` fills it. The build writes `_methods.pyi`, which lists them for editors.
"""


class OperatorMethods:
    """A method for each operator. The receiver supplies the inputs."""
