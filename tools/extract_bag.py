#!/usr/bin/env python3
"""The same as `uavscenes extract`."""

from uavscenes.cli import main

if __name__ == "__main__":
    main("extract")
