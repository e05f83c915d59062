"""What the stages of a run share: where it runs, how commands are started, and how it is recorded."""
