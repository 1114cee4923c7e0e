"""The values that the API's calls take and give."""
