"""The learners, and the choice among them. Each is a function from a `Task` to a `Result`."""
