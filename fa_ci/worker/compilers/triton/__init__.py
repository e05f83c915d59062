"""Turns Triton's launches into compilations. A failure in here is fa-ci's, never the package's."""
