"""Runs a launch on the CPU, as PTX or as gfx11 assembly, and compares the two."""
