"""Before any scoring: drafting a campaign, checking it, and converting its layers."""
