"""One tap for each library that draws. Each has `install`, and `seed` for `--inject-seed`."""
