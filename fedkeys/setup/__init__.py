"""From settings to a coordinator, a fleet and a broker."""
