"""From class moments to class densities, with and without each row."""
