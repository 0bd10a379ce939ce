"""Tags and placeholders, which are taken out before translating and put back afterwards."""
