"""Find facts and rules that repeat or contradict each other, and facts that name missing files."""
