"""Reading lines and JSON, writing whole files, and passing records on in batches."""
