"""Making and scoring cases with injected lesions, for the experiments that share them."""
