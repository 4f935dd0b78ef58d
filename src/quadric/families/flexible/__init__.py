"""The flexible model: a blend of Gaussian models of fixed functions of the row."""
