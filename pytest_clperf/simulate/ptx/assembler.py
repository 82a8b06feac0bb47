def assemble(*a): pass
