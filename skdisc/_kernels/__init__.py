"""The compiled kernels. Callers validate and allocate; kernels fill."""
