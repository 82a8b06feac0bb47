"""The target's driver, as a server that the recorder asks. See docs/devices.md.

It runs in a process of its own, which loads no OpenCL driver.
"""
