"""`segeval fuse`: several classifiers as one, by evidence theory (Martin 2006)."""
