"""Users' rows, labels and parameters, checked and lined up."""
