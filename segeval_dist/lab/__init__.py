"""What makes maps, or tests the measures, and the synthetic surveys."""
