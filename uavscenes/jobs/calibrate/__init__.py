"""A better `map_camera`, from the run's own images and poses."""
