"""What `segeval serve` serves. It only reads."""
