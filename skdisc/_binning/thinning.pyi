import numpy as np

from skdisc._binning.calibration import Segments

def thin_segments(
    given: Segments,
    out_bounds: np.ndarray,
    out: np.ndarray,
    used: np.ndarray,
    whole: np.ndarray,
    scratch: np.ndarray,
) -> None: ...
