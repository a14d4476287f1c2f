"""`fedkeys type`: a line to type on, with a phone keyboard's suggestions."""
