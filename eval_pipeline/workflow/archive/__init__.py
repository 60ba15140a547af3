"""What is stored, over time and in other shapes."""
