"""Physics whose models differ from env to env in any value, and whose bodies can be read and pushed."""
