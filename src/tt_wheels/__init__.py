"""Build, repair and prove sets of wheels. The command line is the only public interface."""
