"""From a `CudaSource` to a launch: its text, its grid and its arguments. None of it needs a GPU."""
