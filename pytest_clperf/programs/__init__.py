"""Programs and CTest's tests, as suites for the gate."""
