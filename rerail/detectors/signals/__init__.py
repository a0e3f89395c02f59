"""What is measured on each step, before any detector looks at it."""
