"""What `ovcheck new` and `ovcheck ops` tell the user about operators."""
