"""The machine that runs PTX a warp at a time. It is Python, which LLVM compiles."""
