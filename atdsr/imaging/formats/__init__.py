"""A module for each kind of image file, or for the library that knows it."""
