"""Starting and configuring a broker."""
