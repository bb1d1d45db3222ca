"""What every estimator shares: input, output, fields, threads and saved state."""
