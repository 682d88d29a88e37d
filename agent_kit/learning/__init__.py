"""Turn finished sessions into rules and skills that the user approved."""
