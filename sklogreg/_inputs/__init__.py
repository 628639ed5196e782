"""From data as users hold it to rows that the kernels can trust."""
