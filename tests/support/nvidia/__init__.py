"""NVIDIA's tools, as they run without a GPU."""
