"""The functions behind `tt_wheels.api`. Each has a module, so that a command imports only what it needs."""
