"""The errors that a user can fix. Each message names the place, the cause and the next step."""


class RanwatchError(Exception):
    """The root: the command line prints its message, with no traceback."""


class CaptureError(RanwatchError):
    """A capture cannot be read, or does not fit the model."""


class BundleError(RanwatchError):
    """A model bundle is missing, damaged or of an unknown format."""


class TrainingError(RanwatchError):
    """The data cannot give a sound model."""


class WriteError(RanwatchError, OSError):
    """A file or a folder cannot be written."""


class BrokerError(RanwatchError):
    """Kafka cannot be reached, or refuses what we need of it."""


class Unreachable(BrokerError):
    """Kafka does not answer. What was asked for may well be there."""
