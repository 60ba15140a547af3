"""`python -m eval_pipeline`."""

from eval_pipeline.cli import main

main()
