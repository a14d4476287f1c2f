"""`fedkeys serve`: a page in `page/` that makes a browser a phone, and the gateway between it and the broker."""
