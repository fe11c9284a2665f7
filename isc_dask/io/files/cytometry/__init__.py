"""FCS files, read as cytometrists expect."""
