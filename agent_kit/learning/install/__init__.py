"""Install approved candidates in the hosts' instruction files, remove them again, and verify their effect."""
