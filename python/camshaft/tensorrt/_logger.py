import logging
import sys
from collections.abc import Callable

from . import _enums
from ._basics import Scoped

_SEVERITIES = {
    logging.DEBUG: _enums.Severity.VERBOSE,
    logging.INFO: _enums.Severity.INFO,
    logging.WARNING: _enums.Severity.WARNING,
}


class ILogger(Scoped):
    """A subclass defines `log`."""

    Severity = _enums.Severity
    INTERNAL_ERROR = _enums.Severity.INTERNAL_ERROR
    ERROR = _enums.Severity.ERROR
    WARNING = _enums.Severity.WARNING
    INFO = _enums.Severity.INFO
    VERBOSE = _enums.Severity.VERBOSE

    def log(self, severity: _enums.Severity, msg: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define log(severity, msg)")


class Logger(ILogger):
    """Prints to stderr."""

    def __init__(self, min_severity: _enums.Severity = _enums.Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: _enums.Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Camshaft] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def on_log_of(logger: ILogger) -> Callable[[int, str], None]:
    """For Camshaft's option `on_log`."""
    return lambda level, line: logger.log(_SEVERITIES[level], line)
