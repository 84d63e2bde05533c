"""The report: plain HTML and CSS, so that it is small, prints well and needs no network."""
