"""What a site keeps of its rows, and the counts that it answers with."""
