"""What the readers need for tracking tasks: the motion's command, where its file lies, and the usual settings."""
