"""Values and the plan to LLVM IR, as text. Each instruction family has a module; `registry` lists their handlers."""
