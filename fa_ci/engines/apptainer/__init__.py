"""The Apptainer engine, for clusters on which nobody is root."""
