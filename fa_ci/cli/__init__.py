"""A module per command. The only place where errors become exit codes."""
