"""Reading lines, writing whole files, and passing records between processes."""
