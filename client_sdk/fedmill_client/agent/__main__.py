"""The process that ``fedmill agent run`` becomes."""

import logging
import os
import queue
import signal
import sys
from contextlib import suppress
from pathlib import Path

from fedmill_client.agent.presence import LOG_FORMAT
from fedmill_client.agent.service import Agent
from fedmill_client.errors import FedmillError

LOOK_SECONDS = 5.0

log = logging.getLogger("fedmill_client.agent")


def main() -> None:
    logging.basicConfig(format=LOG_FORMAT)
    # Of the ways to wake a thread, only this queue is safe in a signal's handler.
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.put(number))
    signal.signal(signal.SIGHUP, lambda *_: None)  # It asks for a re-reading, which the agent does by itself.
    try:
        with Agent(Path(sys.argv[1])) as agent:
            is_stopped = _serve(agent, signals)
    except (FedmillError, OSError) as error:
        sys.exit(f"error: {error}")
    if not is_stopped:
        # From here a signal ends the process by itself, so that the new start loses none.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: os._exit(0))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        if signals.empty():
            os.execv(sys.executable, sys.orig_argv)


def _serve(agent: Agent, signals: queue.SimpleQueue[int]) -> bool:
    """True at a signal. False once it is idle with SciPy, which a privacy account brings and nothing unloads."""
    is_lean_at_first = "scipy" not in sys.modules
    while True:
        with suppress(queue.Empty):
            signals.get(timeout=LOOK_SECONDS)
            return True
        if is_lean_at_first and "scipy" in sys.modules and agent.may_start_anew():
            log.info("starting anew, to give back the memory that the privacy account took")
            return False


if __name__ == "__main__":
    main()
