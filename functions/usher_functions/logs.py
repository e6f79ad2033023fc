"""Writes the log as JSON on standard output, one object a line."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime

from usher_core.model.errors import ClusterError
from usher_core.model.text import clean

log = logging.getLogger("usher")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            **getattr(record, "fields", {}),
            "detail": record.getMessage(),
        }
        if record.exc_info and (fault := record.exc_info[1]):
            line["error"] = describe(fault)
        return json.dumps(
            {key: clean(value) if isinstance(value, str) else value for key, value in line.items()}
        )


def describe(fault: BaseException) -> str:
    if isinstance(fault, ClusterError):
        return f"{type(fault).__name__}: {fault}"
    # The text of an unforeseen error may quote a spec, so only its location in the code is given.
    frames = traceback.extract_tb(fault.__traceback__)[-4:]
    return f"{type(fault).__name__} at " + " < ".join(f"{f.filename}:{f.lineno}" for f in reversed(frames))


def configure() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(JsonFormatter())
    for logger in (log, logging.getLogger("opentelemetry")):
        logger.handlers = [handler]
        logger.propagate = False
    log.setLevel(logging.INFO)
    # urllib3's warnings are left out, since the event's own line reports a failed request.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
