"""The places where commands can run. `fa_ci.engine_table` lists them, and each has a folder here."""
