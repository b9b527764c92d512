"""Pictures of the data. None needs a display."""
