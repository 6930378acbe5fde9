"""Build, repair and prove sets of wheels. The command line and `tt_wheels.api` are the public interface."""
