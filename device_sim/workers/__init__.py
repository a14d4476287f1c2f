"""Where training and scoring run: in processes, in threads or on Ray."""
