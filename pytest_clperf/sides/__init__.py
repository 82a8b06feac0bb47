"""The other side of a comparison: its checkout, its build, its Python and its isolation."""
