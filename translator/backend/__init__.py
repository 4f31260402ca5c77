"""IR to assembly and objects, by LLVM in a process of its own, and what can be read from them."""
