from skdisc._linear.hogwild import ThreadCopies
from skdisc._linear.learner import Step
from skdisc._linear.state import SgdState
from skdisc._training.batches import Batch

def train(
    state: SgdState, batch: Batch, start: int, stop: int, step: Step, copies: ThreadCopies | None
) -> tuple[float, float]: ...
