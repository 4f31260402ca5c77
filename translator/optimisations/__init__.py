"""The decisions that are about a loop or a function, and not about the code of an MMA."""
