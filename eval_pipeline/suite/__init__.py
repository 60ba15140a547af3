"""suite.yaml and the label schema."""
