"""The timer, and everything that decides to measure again."""
