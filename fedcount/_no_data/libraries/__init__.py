"""What is known of each library: which of its calls are safe, and what a skipped one leaves."""
