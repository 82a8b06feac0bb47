"""Find the first commit that is slower than a good one."""
