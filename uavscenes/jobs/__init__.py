"""Long jobs over many frames, on one runner."""
