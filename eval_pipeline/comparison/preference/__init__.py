"""Which of two runs' outputs a judge prefers, and whether people agree."""
