"""Tables in; labels and models out."""
