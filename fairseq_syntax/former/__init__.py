"""Modules under the names that they were released with. This folder is on the package's path."""
