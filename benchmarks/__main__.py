import os
import sys

# Pinning OpenBLAS to one processor's code would slow the rivals. It reads these on import.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from benchmarks.speed import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
