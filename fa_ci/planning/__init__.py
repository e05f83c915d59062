"""From a request and the configuration to jobs. Pure: nothing here looks at the machine."""
