#!/usr/bin/env python3
"""The same as `uavscenes project`."""

from uavscenes.cli import main

if __name__ == "__main__":
    main("project")
