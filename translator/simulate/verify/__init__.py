"""Runs a launch on both executors, and names the first place where they part. docs/verify.md has the method."""
