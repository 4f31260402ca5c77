"""Text to instructions: the grammar, names and modifiers of PTX. Nothing here knows about AMD GPUs."""
