"""Kernels for NVIDIA GPUs, in Triton. They are used only where `ATDSR_TRITON=1` is set."""
