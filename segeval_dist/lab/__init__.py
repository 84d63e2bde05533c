"""What makes maps rather than scores them."""
