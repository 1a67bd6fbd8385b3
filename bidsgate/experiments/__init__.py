"""What each experiment makes and how it is scored, and the stages that run them."""
