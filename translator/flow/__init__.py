"""Instructions to typed values in blocks: the graph, SSA form, and where the warp is together."""
