"""Before any scoring: drafting a campaign, checking it, converting its layers, and merging its experts."""
