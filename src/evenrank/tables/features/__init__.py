"""Items and users as classes: the values of each feature or attribute."""
