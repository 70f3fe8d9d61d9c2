"""Reports: pages of rows in, one file out."""
