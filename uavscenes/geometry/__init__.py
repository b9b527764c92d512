"""Poses, cameras, projection and geodesy. Nothing here touches a file."""
