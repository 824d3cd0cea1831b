"""The process that ``fedmill agent run`` becomes."""

import logging
import queue
import signal
import sys
from pathlib import Path

from fedmill_client.agent.presence import LOG_FORMAT
from fedmill_client.agent.service import Agent
from fedmill_client.errors import FedmillError


def main() -> None:
    logging.basicConfig(format=LOG_FORMAT)
    # Of the ways to wake a thread, only this queue is safe in a signal's handler.
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.put(number))
    signal.signal(signal.SIGHUP, lambda *_: None)  # It asks for a re-reading, which the agent does by itself.
    try:
        with Agent(Path(sys.argv[1])):
            signals.get()
    except (FedmillError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
