"""The steps that assets, verbs and pages all call."""
