"""A tap for each library that draws: it reports the library's seedings and draws."""
