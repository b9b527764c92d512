"""A 3D map, rendered into the frames of runs."""
