"""Runs a Triton program with no GPU, and keeps its launches. docs/record.md is the manual."""
