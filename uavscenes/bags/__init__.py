"""ROS bags to arrays."""
