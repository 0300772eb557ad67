"""The `sepreplay` command."""
