"""From settings to a coordinator, a fleet, a model and a broker."""
