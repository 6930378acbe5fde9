sizes: []
