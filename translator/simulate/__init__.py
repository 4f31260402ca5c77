"""Runs a launch on the CPU, as PTX or as Radeon assembly, and compares the two."""
