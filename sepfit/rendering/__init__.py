"""Tables, charts and HTML pages, for both packages."""
