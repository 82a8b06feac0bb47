"""Everything that touches pyopencl or the device."""
