"""From a `CudaSource` to a launch. None of it needs a GPU. Read `kernel.py` first."""
