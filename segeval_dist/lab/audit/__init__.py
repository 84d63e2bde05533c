"""`segeval audit`: which measures can be trusted on a campaign (Fan et al. 2018)."""
