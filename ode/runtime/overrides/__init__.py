"""Every use of a private hook of Faust or aiokafka, each with its reason. Both are pinned for this package's sake."""
