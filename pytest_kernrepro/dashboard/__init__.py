"""The history as a static site. `site.write` is the way in."""
