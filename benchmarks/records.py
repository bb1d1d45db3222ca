"""What a run measured, as plain records."""

from dataclasses import dataclass, field

# A training job counts only if our held-out loss is at most this times the rival's.
LOSS_ALLOWANCE = 1.01


@dataclass
class Timing:
    """One side of a job. `seconds` is None if it was skipped, and `note` then says why."""

    name: str
    settings: str = ""
    seconds: float | None = None
    loss: float | None = None
    agrees: bool = True  # with our result
    sets_ratio: bool = True
    note: str = ""


@dataclass
class Result:
    job: str
    title: str
    workload: str
    must: float
    goal: float
    ours: Timing
    rivals: list[Timing] = field(default_factory=list)
    copy_seconds: float | None = None  # to move as many bytes as our call reads and writes

    @property
    def rival(self) -> Timing | None:
        """The fastest of the rivals that set the ratio."""
        timed = [rival for rival in self.rivals if rival.sets_ratio and rival.seconds]
        return min(timed, key=lambda rival: rival.seconds or 0, default=None)

    @property
    def ratio(self) -> float | None:
        return None if self.rival is None else self.ratio_to(self.rival)

    def ratio_to(self, rival: Timing) -> float | None:
        return rival.seconds / self.ours.seconds if rival.seconds and self.ours.seconds else None

    @property
    def times_copy(self) -> float | None:
        seconds = self.ours.seconds
        return seconds / self.copy_seconds if seconds and self.copy_seconds else None

    @property
    def disagrees(self) -> bool:
        return not all(rival.agrees for rival in self.rivals)

    @property
    def verdict(self) -> str:
        rival, ratio, loss = self.rival, self.ratio, self.ours.loss
        if self.disagrees:
            return "void: results differ"
        if rival is None or ratio is None:
            return "no rival"
        if loss is not None and rival.loss is not None and not loss <= LOSS_ALLOWANCE * rival.loss:
            return "void: loss too high"
        if ratio >= self.goal:
            return "meets goal"
        return "meets must" if ratio >= self.must else "below must"
