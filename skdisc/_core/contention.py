"""Takes threads away from short parallel regions while other work holds the cores.

A region ends when its last thread arrives, and the others spin until then. If that thread has lost
its core, a region of microseconds takes a time slice of the scheduler, which is milliseconds.
"""

import math
from dataclasses import dataclass

# Times are in seconds. Waking a sleeping thread takes less than this, and a time slice more.
STALL = 1e-3
# A stall is a stray one after a calm this many times as long, as threads then still pay.
CALM_PER_STALL = 16
# Of a longer gap between calls only this counts as calm: the program may have been idle.
MAX_GAP = 5e-3
# A stall costs about twice its delay, since a thread spins on afterwards. Longer pauses make
# retries cheaper, and leave cores unused for longer once they are free.
PAUSE_PER_STALL = 32
GROWTH = 4
MAX_PAUSE = 2.0
# Threads save about one stall on this many entries, so less work does not risk one.
ENTRIES_PER_TRIAL = 1 << 22


@dataclass
class Backoff:
    """A cap on the threads, with exponential backoff. It is told the time, and reads no clock.

    The cap holds until `retry_at`, and until `entries_left` more entries have been handled.
    Threads share one without a lock, as a lost update only moves the next retry.
    """

    cap: int = 1
    entries_left: float = ENTRIES_PER_TRIAL
    retry_at: float = -math.inf
    pause: float = 0.0
    calm: float = 0.0
    last_reading: float = -math.inf

    def grant(self, wanted: int, n_entries: float, now: float) -> int:
        """The threads to try for work on `n_entries` entries."""
        self.entries_left -= n_entries
        if now < self.retry_at or self.entries_left > 0:
            return min(wanted, self.cap)
        return wanted

    def record(self, n_threads: int, delay: float, now: float) -> int:
        """Note that `n_threads` threads took `delay` to gather. Returns how many to use."""
        gap, self.last_reading = now - self.last_reading, now
        if delay < STALL:
            if n_threads > self.cap:  # a smaller team's calm says nothing about a retry
                self.calm += min(gap, MAX_GAP)
            return n_threads
        calm, self.calm = self.calm, 0.0
        if calm >= CALM_PER_STALL * delay:
            self.pause = 0.0
            return n_threads
        # A quarter at a time, so that one busy core out of many costs little.
        self.cap, self.entries_left = max(1, n_threads * 3 // 4), ENTRIES_PER_TRIAL
        self.pause = min(max(PAUSE_PER_STALL * delay, GROWTH * self.pause), MAX_PAUSE)
        self.retry_at = now + self.pause
        return self.cap
