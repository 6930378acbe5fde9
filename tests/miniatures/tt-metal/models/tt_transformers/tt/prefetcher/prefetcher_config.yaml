cores: 2
