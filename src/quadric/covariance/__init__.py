"""The structures that a scatter or a covariance can have, and the algebra of each."""
