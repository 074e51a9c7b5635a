"""Where a TIM leaves the platform: the clients of RSUs, the signer and the SDX, and delivery through them."""
