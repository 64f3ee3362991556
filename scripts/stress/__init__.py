"""Long runs that look for crashes and lost writes."""
