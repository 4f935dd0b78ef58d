"""Fits that go over the rows more than once."""
