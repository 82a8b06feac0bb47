"""PTX, the code that the simulator runs: from its text to the instructions of the machine."""
