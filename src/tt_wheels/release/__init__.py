"""What a finished set is stored, described and shipped as."""
