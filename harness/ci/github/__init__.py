"""GitHub: the event of a job, the REST API, the approval label, the comment and the outputs."""
