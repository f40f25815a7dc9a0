"""Float32 CPU kernels for the few operations that PyTorch runs far below the processor's speed.

Numba compiles them on first use and keeps them on disk. `atdsr.fast.backends` imports them only
when a CPU needs one, so GPU runs never load Numba.
"""
