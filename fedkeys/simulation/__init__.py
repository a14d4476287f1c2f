"""The driver for simulated time, behind `fedkeys run` and `simulate`."""
