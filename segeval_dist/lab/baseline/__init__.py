"""`segeval baseline`: a first map from the sonar's texture (Martin 2006)."""
