"""Will a policy survive? Its margins, the causes of its falls, and the requirements of a release check."""
