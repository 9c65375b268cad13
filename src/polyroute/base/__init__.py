"""What every package stands on: errors, components, safe files and worker processes."""
