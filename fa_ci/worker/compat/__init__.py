"""All knowledge of Triton's private API. A failure here is fa-ci's, never the package's."""
