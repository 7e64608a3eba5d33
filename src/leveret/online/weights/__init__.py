"""Weight tables, and the scratch memory that points into them."""
