"""An exception for each weft_status. Its text is libweft's message."""


class Error(RuntimeError):
    """Any but InvalidArgumentError means that the communicator has failed for good."""


class InvalidArgumentError(Error, ValueError):
    """An argument or a setting is wrong. The communicator is as it was."""


class MismatchError(Error):
    """Ranks disagree on a collective or on the job."""


class PeerError(Error):
    """A rank or a reducer died, left or cannot be reached."""


class TimedOutError(Error):
    """A rank did not join, or stayed silent."""


class AbortedError(Error):
    """A rank or an operator aborted the communicator."""


class ResourcesError(Error):
    """The process is out of memory, threads or descriptors."""


class UnsupportedError(Error):
    """A version or a kind of memory that this library lacks."""


class SystemFailureError(Error):
    """The operating system or the fabric failed."""


BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: MismatchError,
    3: PeerError,
    4: TimedOutError,
    5: AbortedError,
    6: ResourcesError,
    7: UnsupportedError,
    8: SystemFailureError,
}
