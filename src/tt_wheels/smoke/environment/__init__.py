"""The venv under test, and what is kept from one venv to the next."""
