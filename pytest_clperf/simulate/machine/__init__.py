"""The machine that runs PTX a warp at a time. It is Python, compiled with LLVM when it is needed."""
