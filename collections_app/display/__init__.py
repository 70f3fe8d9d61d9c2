"""What pages and PDFs say about a collection. Nothing here writes."""
