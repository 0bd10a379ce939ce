"""From raw parallel files to a report, by running fairseq's commands and ours."""
