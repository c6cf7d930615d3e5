"""For teachers: the stencil that a class receives, and the grading of what it hands in."""
