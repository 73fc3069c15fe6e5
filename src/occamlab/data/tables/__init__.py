"""Tables as people save them: files to cells, cells to typed columns, columns to inputs."""
