"""Synthetic flights with true geometry, for the demo, tests and benchmarks."""

from .bag import write_bag
from .flight import Flight
from .release import write_release
from .scene_map import write_map
from .world import World

__all__ = ["Flight", "World", "write_bag", "write_map", "write_release"]
