"""Errors that the user can fix. The command prints these without a traceback."""


class LeveretError(Exception):
    """Base class of every error that Leveret raises deliberately."""


class SettingsError(LeveretError, ValueError):
    """An option, or a combination of options, is invalid."""


class NotFittedError(SettingsError):
    """The operation requires a model that has been trained."""


class ModelError(LeveretError, ValueError):
    """A model file is corrupt or has an unsupported format."""


class DivergedError(LeveretError, ArithmeticError):
    """Training produced values that are not finite."""


class DataError(LeveretError, ValueError):
    """The input data is invalid or cannot be read.

    Parameters
    ----------
    message : str
        What is wrong and how to fix it, without the location.
    source : str, default=""
        Name of the file or in-memory input; empty if unknown.
    line : int, default=0
        Line or row number, starting at 1; 0 if unknown.
    column : int, default=0
        Position within the line, starting at 1; 0 if unknown.
    byte_offset : int, default=0
        File offset at which line 1 starts. It is nonzero only if a worker read a part of the file.

    Attributes
    ----------
    message, source, line, column, byte_offset
        The parameters, unchanged.

    Examples
    --------
    >>> from leveret import DataError
    >>> error = DataError("the label is missing", "train.vw", line=3)
    >>> print(error)
    train.vw, line 3: the label is missing
    >>> error.line
    3
    """

    def __init__(
        self, message: str, source: str = "", line: int = 0, column: int = 0, byte_offset: int = 0
    ) -> None:
        super().__init__(message, source, line, column, byte_offset)
        self.message = message
        self.source = source
        self.line = line
        self.column = column
        self.byte_offset = byte_offset

    def __str__(self) -> str:
        location = [self.source] if self.source else []
        if self.line:
            location.append(f"line {self.line}")
        if self.column:
            location.append(f"column {self.column}")
        return f"{', '.join(location)}: {self.message}" if location else self.message


class EmptyDatasetError(DataError):
    """The input contains no examples."""


class ClusterError(LeveretError, RuntimeError):
    """The scheduler or the workers are unreachable, or fail repeatedly."""
