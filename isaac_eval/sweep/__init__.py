"""Many runs at once: who scores which, in this process or on Ray."""
