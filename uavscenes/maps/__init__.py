"""3D maps: finding, reading and rendering them."""
