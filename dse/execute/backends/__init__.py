"""Where ops run: CUDA streams, or a thread for each stream."""
