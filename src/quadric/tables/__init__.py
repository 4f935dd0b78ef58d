"""The only reader and writer of users' tables."""
