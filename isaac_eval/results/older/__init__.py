"""All that is known of the forms in which earlier releases stored a run. The other modules see only today's form."""
