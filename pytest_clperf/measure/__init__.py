"""Warm-up, the sampling loop and when to stop. Sees a device only as a `Subject`."""
