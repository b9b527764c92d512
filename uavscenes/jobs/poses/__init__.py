"""Poses for a flight of your own, from a reconstruction or an odometry."""
