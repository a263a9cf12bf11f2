"""`compare`: whether runs at a finite n agree with the theory."""
