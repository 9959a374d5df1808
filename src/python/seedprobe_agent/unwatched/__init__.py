"""Notices the use of anything that may draw where no tap can see."""
