"""The checks that suit any wheel: one pytest file for each level."""
