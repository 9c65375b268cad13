"""What the tasks' readers share: thinking, cues, numerals and options."""
