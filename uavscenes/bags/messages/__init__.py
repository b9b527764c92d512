"""Serialised ROS messages to arrays."""
