"""A token bucket, for limits on requests and on log lines alike."""

import threading
import time


class TokenBucket:
    """Begins full, and refills by ``rate`` a second. Safe to share between threads."""

    def __init__(self, rate: float, burst: float) -> None:
        self.rate, self._burst = rate, burst
        self._level, self._measured_at = burst, time.monotonic()
        self._lock = threading.Lock()

    def take(self, amount: float = 1) -> float:
        """Returns 0 if it was taken, or else the seconds until it can be. More than a burst costs a burst."""
        with self._lock:
            now, amount = time.monotonic(), min(amount, self._burst)
            level = min(self._burst, self._level + (now - self._measured_at) * self.rate)
            if level < amount:
                return (amount - level) / self.rate
            self._level, self._measured_at = level - amount, now
            return 0
