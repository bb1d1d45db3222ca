import os
import sys

# Pinning OpenBLAS to one processor's code would slow the rivals. It reads these on import.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from benchmarks import accuracy, speed  # noqa: E402

if sys.argv[1:2] == ["accuracy"]:
    sys.exit(accuracy.main(sys.argv[2:]))
sys.exit(speed.main(sys.argv[1:]))
