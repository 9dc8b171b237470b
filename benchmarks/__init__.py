"""Speed, memory and accuracy beside peers. Not part of the wheel."""
