"""PyTorch datasets: thin views of `Frame`."""
