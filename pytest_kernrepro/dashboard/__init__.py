"""Writes the recorded results as a static site. The entry point is `site.write`."""
