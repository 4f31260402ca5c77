"""Many kernels at once: their reports, the table of them, and what has changed in it."""
