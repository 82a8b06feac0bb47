"""Fresh processes, the other checkout, and the loop that asks them for more evidence."""
