"""Private. What providers share: where a service is, what its errors mean, and retries."""
