"""Keep both sides of a comparison as plain data, and launch them again without the project."""
