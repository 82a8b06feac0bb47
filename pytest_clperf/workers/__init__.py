"""Fresh processes, their messages, and taking turns."""
