"""The order of the stages, and what is cached between them."""
