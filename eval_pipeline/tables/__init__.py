"""Reading users' files, and SQL expressions over them."""
