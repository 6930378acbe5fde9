from ttnn._ttnn import linked_libraries as linked_libraries
