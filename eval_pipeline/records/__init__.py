"""What every stage passes on."""
