"""Read and write catalogue files, parse their artists and dates, and join their rows to pictures."""
