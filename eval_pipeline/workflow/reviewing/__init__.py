"""What the review app's pages do."""
