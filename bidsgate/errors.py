"""Errors that a user can act on. Each message names the file, the cause and the remedy.

The library raises, an experiment records the scan as refused or failed, and only the command line
exits, with the codes of the BIDS execution specification.
"""

from typing import Literal

TRY_AGAIN = 75
"""The exit code of a failure that may not recur, such as a timeout: EX_TEMPFAIL."""

# A mass is a tumour or a large stroke.
NotCoveredCause = Literal["mass", "cavity", "no FLAIR"]


class BidsgateError(Exception):
    """A fault in the input or the environment, as opposed to a bug."""

    exit_code = 65

    def __init__(self, message: str, exit_code: int | None = None) -> None:
        """`exit_code` is for an error that was recorded earlier, and is raised again."""
        super().__init__(message)
        self.exit_code = exit_code or self.exit_code


class InvalidDatasetError(BidsgateError):
    """The input is not a valid BIDS dataset."""

    exit_code = 16


class UnknownLevelError(BidsgateError):
    """The analysis level is not one of ours."""

    exit_code = 17


class NothingSelectedError(BidsgateError):
    """The labels and filters match no scan."""

    exit_code = 18


class MixedInvocationError(BidsgateError):
    """Arguments were given together with an invocation file."""

    exit_code = 19


class UsageError(BidsgateError, ValueError):
    """The options make no sense, whatever the data."""

    exit_code = 64


class OtherKindError(UsageError):
    """An experiment that was chosen cannot score this kind of tool."""


class UnreadLesionsError(OtherKindError):
    """An experiment paints lesions, and the tool reads no image in which their look is known."""


class DataError(BidsgateError, ValueError):
    """A file or an array cannot be used as it is."""

    exit_code = 65


class NeedsOptionError(DataError):
    """A file can be read in several ways, and the message names the option that chooses one."""


class UnsuitableScanError(DataError):
    """A sound scan on which a truth of this kind cannot be made, or could not be trusted."""


class NotCoveredError(UnsuitableScanError):
    """A scan of a kind that one experiment's figures do not hold for. The others go on with it."""

    def __init__(self, message: str, cause: NotCoveredCause) -> None:
        super().__init__(message)
        self.cause = cause


class MissingInputError(BidsgateError):
    """A file, a folder or a program is not there."""

    exit_code = 66


class CannotCreateError(BidsgateError):
    """The output may not, or cannot, be written there."""

    exit_code = 73


class StorageError(BidsgateError):
    """Writing failed part-way, as on a full disk."""

    exit_code = 74
