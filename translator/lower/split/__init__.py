"""Shared memory that is more than the target has: a window of it in LDS, and the rest in a slice of global memory."""
