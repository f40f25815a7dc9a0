"""Float32 CPU kernels for the few operations that PyTorch runs far below the processor's speed.

Numba compiles them on first use and keeps them on disk. Import a kernel where it is called, so that GPU
runs never load Numba.
"""
